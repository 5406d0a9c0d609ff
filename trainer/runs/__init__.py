"""The files of a run: its record, metrics and checkpoints. Nothing here imports Keras."""
