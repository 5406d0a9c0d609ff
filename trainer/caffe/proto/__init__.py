"""Caffe's schema, and its text and binary files."""
