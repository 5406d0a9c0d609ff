"""Zip and tar archives, which are read in place."""
