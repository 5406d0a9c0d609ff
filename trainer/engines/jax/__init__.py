"""The JAX engine, for one device. `startup` must run before Keras is imported."""
