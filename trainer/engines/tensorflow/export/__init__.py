"""Writes SavedModel, ONNX and LiteRT files."""
