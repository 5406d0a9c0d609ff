"""What an engine trains: a model with its data, loss and metrics."""
