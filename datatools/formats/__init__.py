"""How records and means are stored on disk."""
