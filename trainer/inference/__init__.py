"""Uses a trained model: evaluation, prediction and export."""
