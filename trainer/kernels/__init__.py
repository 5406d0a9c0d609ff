"""Runs convolutions, and the layers between them, on a CPU with kernels that Numba compiles."""
