"""Maps labels to classes."""
