"""Caffe's data tools as functions, with Caffe's arguments, keys and record bytes."""
