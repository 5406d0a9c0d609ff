"""Reading and atomically writing a data set's directory."""
