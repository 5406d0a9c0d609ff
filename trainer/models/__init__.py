"""Builds, inspects, saves and initializes Keras models."""
