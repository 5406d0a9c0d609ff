"""The TensorFlow engine. `startup` must run before Keras or any other module here is imported."""
