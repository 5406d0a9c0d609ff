"""Files, progress, message formatting and worker processes."""
