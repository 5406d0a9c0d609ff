"""Converts a source to a stored data set."""
