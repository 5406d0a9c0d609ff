"""Caffe's solvers, as recipes and tasks."""
