"""Exports a model to another format, and verifies the result."""
