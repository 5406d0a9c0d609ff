"""Hardware, signals, validation, imports and source digests."""
