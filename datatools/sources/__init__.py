"""Readers that index the inputs of a conversion. `registry.READERS` lists them."""
