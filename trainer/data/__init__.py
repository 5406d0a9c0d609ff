"""Training input: samplers, random values, transforms and the validation hold-out."""
