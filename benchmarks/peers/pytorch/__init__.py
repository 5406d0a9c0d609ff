"""Training in PyTorch at its best: channels last, fused optimizers, data on the device."""
