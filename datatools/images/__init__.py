"""Image files to pixels and back. Arrays here are H, W, C, with colours in RGB order."""
