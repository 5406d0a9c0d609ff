"""Computes the outputs of a frozen model once for each input, and caches them on disk."""
