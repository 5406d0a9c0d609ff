"""Post-training int8 quantization of an exported ONNX or LiteRT file."""
