"""Guard values for the kernels' buffers, and a comparison of a rewritten model with plain Keras."""

import numpy as np

from trainer.kernels import memory

GUARD_SIZE = 256


class GuardedAllocator:
    """Surrounds each buffer with NaNs. A stray read spreads them, and a stray write erases one."""

    def __init__(self):
        self.arrays = []

    def __call__(self, size):
        self.arrays.append(np.full(size + 2 * GUARD_SIZE, np.nan, np.float32))
        self.arrays[-1][GUARD_SIZE:-GUARD_SIZE] = 0
        return self.arrays[-1][GUARD_SIZE:-GUARD_SIZE]

    def assert_guards_intact(self):
        assert self.arrays, "the kernels did not run"
        for array in self.arrays:
            assert np.isnan(array[:GUARD_SIZE]).all() and np.isnan(array[-GUARD_SIZE:]).all()


def install_guards(monkeypatch):
    allocator = GuardedAllocator()
    monkeypatch.setattr(memory, "allocate_zeros", allocator)
    return allocator


def force_kernels(monkeypatch):
    """Use the kernels for any work, however small, and return the guarded allocator."""
    from trainer.engines.tensorflow.rewrites import segment_layer, segments

    monkeypatch.setattr(segments, "_is_worthwhile", lambda segment: True)
    monkeypatch.setattr(segment_layer, "_repays_call", lambda *arguments: True)
    return install_guards(monkeypatch)


def assert_close(actual, expected, tolerance=3e-5):
    scale = max(1, np.abs(expected).max())
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False)


def run_forward_and_backward(network, model, images, training):
    """Return the outputs, the loss, all gradients and the updated weights."""
    import tensorflow as tf

    @tf.function(autograph=False)
    def compute_gradients(images):
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([images, *(variable.value for variable in model.trainable_variables)])
            outputs = tf.nest.flatten(network(images, training=training))
            outputs = tf.concat([tf.reshape(x, [-1]) for x in outputs], 0)
            output_weights = tf.sin(tf.range(tf.size(outputs), dtype="float32"))
            loss = tf.reduce_sum(outputs * output_weights) + sum(network.losses)
        return outputs, loss, *tape.gradient(loss, [images, *model.trainable_variables])

    return [*compute_gradients(images), *model.get_weights()]


def assert_same_training(model, rewritten, images, rng, modes=(True, False), tolerance=3e-5):
    """Compare outputs, gradients and moving statistics, from the same random weights."""
    initial_weights = [
        np.float32(rng.normal(size=w.shape) * np.prod(w.shape[:-1]) ** -0.5)
        if w.ndim > 1
        else np.float32(rng.uniform(0.3, 1.3, w.shape))
        for w in model.weights
    ]
    for training in modes:
        results = []
        for network in (model, rewritten):
            model.set_weights(initial_weights)
            results.append(run_forward_and_backward(network, model, images, training))
        for expected, actual in zip(*results, strict=True):
            assert_close(actual, expected, tolerance)
