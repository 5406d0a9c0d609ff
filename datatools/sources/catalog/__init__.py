"""Reads the published files of catalog data sets."""
