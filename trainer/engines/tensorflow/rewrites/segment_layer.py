"""Calls the CPU kernels from a TensorFlow graph, once for each pass of a whole segment."""

import itertools
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

from trainer.compat.keras import GraphCall
from trainer.compat.tensorflow import is_watched_by_tape
from trainer.engines.tensorflow.rewrites import lowering
from trainer.engines.tensorflow.rewrites.fused_layers import FusedBatchNorm, generate_layer_name
from trainer.kernels.graph import Graph
from trainer.utils import hardware

if TYPE_CHECKING:
    from trainer.kernels.network import Network

_MIN_PRODUCT_COUNT = 10_000_000
_MIN_BATCH_SIZE = 4
_MAX_IDLE_NETWORK_COUNT = 4

_NetworkKey = tuple[Graph, int, tuple[bool, ...], int]
"""The arguments of `Network`."""


@dataclass(frozen=True)
class Segment:
    """Connected calls of a model, with the symbolic tensors that enter and leave them."""

    calls: list[GraphCall]
    inputs: list[Any]
    outputs: list[Any]
    product_count: int  # for one image


def replay_calls(calls: Iterable[GraphCall], tensors: dict[int, Any], **options: Any) -> None:
    """Repeat `calls` on `tensors`, which maps the ids of symbolic tensors, and add the results.

    A call's operation also receives `options`, if it is a batch normalization.
    """

    def substitute_tensor(value: Any) -> Any:
        return tensors[id(value)] if isinstance(value, keras.KerasTensor) else value

    for call in calls:
        args, kwargs = keras.tree.map_structure(substitute_tensor, (call.args, call.kwargs))
        if type(call.operation) is FusedBatchNorm:
            kwargs |= options
        outputs = keras.tree.flatten(call.operation(*args, **kwargs))
        tensors |= zip(map(id, call.outputs), outputs, strict=True)


class SegmentLayer(keras.Layer):
    """Computes a segment with the kernels, or with its own layers if the batch is too small."""

    def __init__(self, segment: Segment) -> None:
        super().__init__(dtype="float32", name=generate_layer_name())
        self._segment, self._pool = segment, _NetworkPool()
        operations = (call.operation for call in segment.calls)
        self.members = [x for x in operations if isinstance(x, keras.Layer)]  # for their weights
        self.built = True

    def compute_output_spec(self, inputs: Any, training: bool | None = None) -> list[Any]:
        return [keras.KerasTensor(x.shape) for x in self._segment.outputs]

    def call(self, inputs: list[tf.Tensor], training: bool | None = None) -> list[tf.Tensor]:
        segment, batch_size = self._segment, inputs[0].shape[0] or 0
        thread_count = (
            tf.config.threading.get_intra_op_parallelism_threads()
            or hardware.count_physical_cores()
        )
        is_broadcast = any(x.shape[0] != batch_size for x in inputs)
        if is_broadcast or not _repays_call(segment, batch_size, thread_count):
            tensors = dict(zip(map(id, segment.inputs), inputs, strict=True))
            replay_calls(segment.calls, tensors, training=training)
            return [tensors[id(x)] for x in segment.outputs]
        lowered = lowering.lower_segment(
            segment.calls, segment.inputs, segment.outputs, training=bool(training)
        )
        arguments = [*inputs, *lowered.parameters]
        needs_gradient = tuple(map(is_watched_by_tape, arguments))
        output_shapes = [(batch_size, *x.shape[1:]) for x in segment.outputs]
        statistics_shapes = [node.output_shape[2:] for _, node in lowered.norms for _ in range(2)]
        call_site = _CallSite(self._pool, (lowered.graph, batch_size, needs_gradient, thread_count))
        results = call_site.trace(arguments, output_shapes, statistics_shapes)
        statistics = itertools.batched(results[len(output_shapes) :], 2, strict=True)
        for (norm, node), (mean, variance) in zip(lowered.norms, statistics, strict=True):
            height, width, _ = node.output_shape
            norm.update_statistics(mean, variance, batch_size * height * width)
        return results[: len(output_shapes)]


def _repays_call(segment: Segment, batch_size: int, thread_count: int) -> bool:
    """Whether each thread has an image, and the work repays the call and Numba's import."""
    has_enough_images = batch_size >= max(thread_count, _MIN_BATCH_SIZE)
    return has_enough_images and batch_size * segment.product_count >= _MIN_PRODUCT_COUNT


class _NetworkPool:
    """The networks that hold no results, so that microbatches and replicas can share memory."""

    def __init__(self) -> None:
        self._idle: deque[tuple[_NetworkKey, Network]] = deque(maxlen=_MAX_IDLE_NETWORK_COUNT)
        self._lock = threading.Lock()

    def acquire(self, key: _NetworkKey) -> Network:
        with self._lock:
            for entry in self._idle:
                if entry[0] == key:
                    self._idle.remove(entry)
                    return entry[1]
        from trainer.kernels.network import Network  # loads Numba

        return Network(*key)

    def release(self, key: _NetworkKey, network: Network) -> None:
        with self._lock:
            self._idle.append((key, network))


class _CallSite:
    """One traced call. It holds a network from each forward pass to the backward pass."""

    def __init__(self, pool: _NetworkPool, key: _NetworkKey) -> None:
        self._pool, self._key, self._needs_gradient = pool, key, key[2]
        self._network: Network | None = None

    def trace(
        self, arguments: list[tf.Tensor], output_shapes: list[Any], statistics_shapes: list[Any]
    ) -> list[tf.Tensor]:
        """Add the forward pass to the graph, and return the outputs and then the statistics."""

        @tf.custom_gradient
        def trace_forward(*arguments: tf.Tensor) -> tuple[list[tf.Tensor], Any]:
            results = _call_python(self._run_forward, arguments, output_shapes + statistics_shapes)

            def trace_backward(*upstream: tf.Tensor) -> list[tf.Tensor | None]:
                shapes = [x.shape for x in itertools.compress(arguments, self._needs_gradient)]
                with tf.control_dependencies(results[:1]):
                    gradients = _call_python(
                        self._run_backward, upstream[: len(output_shapes)], shapes
                    )
                return [gradients.pop(0) if flag else None for flag in self._needs_gradient]

            return results, trace_backward

        return list(trace_forward(*arguments))

    def _run_forward(self, *arguments: Any) -> list[Any]:
        network = self._network or self._pool.acquire(self._key)
        results = network.run_forward(arguments)
        if any(self._needs_gradient):
            self._network = network
        else:
            self._pool.release(self._key, network)
        return results

    def _run_backward(self, *output_gradients: Any) -> list[Any]:
        network, self._network = self._network, None
        assert network, "the kernels compute one backward pass for each forward pass"
        gradients = network.run_backward(output_gradients)
        self._pool.release(self._key, network)
        return gradients


def _call_python(
    function: Any, arguments: Sequence[tf.Tensor], shapes: list[Any]
) -> list[tf.Tensor]:
    """The call is stateful, so TensorFlow runs such calls one at a time, in program order."""
    results = tf.nest.flatten(tf.numpy_function(function, arguments, [tf.float32] * len(shapes)))
    for result, shape in zip(results, shapes, strict=True):
        result.set_shape(shape)
    return list(results)
