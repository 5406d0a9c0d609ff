"""`reproduce`: trains again, and reports whether and why the result differs."""
