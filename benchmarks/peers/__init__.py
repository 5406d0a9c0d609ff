"""The programs that we are timed beside. Each runs in a process of its own."""
