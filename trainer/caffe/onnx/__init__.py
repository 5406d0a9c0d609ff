"""Translates a Caffe net to ONNX, layer by layer, with its own blob names and axis order."""
