"""Writes a Keras model as a Caffe net."""
