"""Compiles the forward and backward passes that `trainer caffe time` measures."""

from collections.abc import Callable

import keras
import tensorflow as tf

from trainer.engines import call_overrides
from trainer.engines.inference import InferenceRunner


def compile_timed_passes(
    model: keras.Model, inputs: list[tf.Tensor], *, with_input_gradients: bool
) -> tuple[Callable[[], object], Callable[[], object]]:
    """Compile and warm up two passes of `model` in training mode.

    Args:
        model: A model that takes a list of inputs.
        inputs: The batch that every pass uses.
        with_input_gradients: Whether the backward pass also computes the gradients of `inputs`.

    Returns:
        A forward pass, and a forward and backward pass. Each blocks until the device is idle.
    """
    runner = InferenceRunner.for_model(model)
    optimized_model = runner.optimize_model(model)

    def run_forward(inputs: list[tf.Tensor]) -> object:
        return optimized_model(inputs, training=True)

    def run_forward_and_backward(inputs: list[tf.Tensor]) -> object:
        sources = [variable.value for variable in model.trainable_variables]
        if with_input_gradients:
            sources += inputs
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            outputs = run_forward(inputs)
        return outputs, tape.gradient(outputs, sources) if sources else None

    def compile_blocking_pass(
        run_pass: Callable[[list[tf.Tensor]], object],
    ) -> Callable[[], object]:
        compiled_pass = runner.compile(run_pass, optimized_model)
        tensors = list(map(tf.convert_to_tensor, inputs))
        compiled_pass(tensors)
        # GPU kernels run asynchronously.
        return lambda: (compiled_pass(tensors), tf.test.experimental.sync_devices())

    overrides = call_overrides.find_layer_overrides(optimized_model, runner.rewrites)
    with call_overrides.override_calls(overrides):
        return compile_blocking_pass(run_forward), compile_blocking_pass(run_forward_and_backward)
