"""Builds a Keras model from a Caffe net."""
