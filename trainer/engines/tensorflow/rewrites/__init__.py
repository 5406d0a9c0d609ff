"""Faster equivalents of Keras layers and optimizers on a CPU."""
