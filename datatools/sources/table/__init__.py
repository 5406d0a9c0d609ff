"""Reads Caffe lists and CSV tables."""
