"""`trainer label-errors`: finds wrong labels by cross-validation, and writes them for review."""
