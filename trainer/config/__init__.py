"""Recipes, their overrides, and the options of a run."""
