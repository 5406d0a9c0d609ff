"""Recipes that only the benchmarks train."""
