"""Pretrained image encoders from the Hugging Face Hub or from a local directory."""
