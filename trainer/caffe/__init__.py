"""Caffe's nets, solvers and weights, to and from Keras."""
