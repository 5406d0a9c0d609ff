"""`caffe time`."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from trainer.caffe.commands.glog import log_glog
from trainer.caffe.commands.scoring import open_net
from trainer.caffe.data.factory import DATA_LAYERS, DataLayerFactory
from trainer.caffe.net.builder import CaffeNet
from trainer.caffe.net.layer_graph import BuiltLayer
from trainer.caffe.net.layers import get_layer_traits
from trainer.caffe.net.parameters import ParameterStore
from trainer.caffe.proto.net_pb2 import Layer, Net, NetState
from trainer.engines.tensorflow.timing import compile_timed_passes

_MIN_REPEATS = 5

_Pass = Callable[[], object]


def time_net(net_filename: str, phase: int, iterations: int, state: NetState) -> None:
    """Log the forward and backward times of a net, and of each layer.

    The totals are those of the compiled net. Each layer is timed alone, so their sum is larger.
    """
    log = partial(log_glog, source="caffe.cpp:0")
    net = open_net(net_filename, phase, state)
    forward, forward_backward = _compile_passes(net, with_input_gradients=False)
    log("*** Benchmark begins ***")
    log(f"Testing for {iterations} iterations.")
    durations_ms = []
    for iteration in range(1, iterations + 1):
        durations_ms.append(_measure_mean_ms(forward_backward, 1))
        log(f"Iteration: {iteration} forward-backward time: {durations_ms[-1]:g} ms.")
    log("Average time per layer: ")
    for built in net.built_layers:
        forward_ms, backward_ms = _measure_layer_ms(net, built, iterations)
        log(f"{built.layer.name:>10}\tforward: {forward_ms:g} ms.")
        log(f"{built.layer.name:>10}\tbackward: {backward_ms:g} ms.")
    mean_ms = sum(durations_ms) / iterations
    forward_ms, backward_ms = _measure_passes_ms(forward, forward_backward, iterations)
    mean_forward_ms = mean_ms * forward_ms / (forward_ms + backward_ms)
    log(f"Average Forward pass: {mean_forward_ms:g} ms.")
    log(f"Average Backward pass: {mean_ms - mean_forward_ms:g} ms.")
    log(f"Average Forward-Backward: {mean_ms:g} ms.")
    log(f"Total Time: {sum(durations_ms):g} ms.")
    log("*** Benchmark ends ***")


def _measure_layer_ms(net: CaffeNet, built: BuiltLayer, iterations: int) -> tuple[float, float]:
    """Measure one layer's forward and backward times, in a net of its own."""
    if built.layer.type in DATA_LAYERS:
        index = [other for other in net.built_layers if other.layer.type in DATA_LAYERS].index(
            built
        )
        read_batch = partial(net.data_layers.layers[index].read_batches, np.arange(1))
        return _measure_mean_ms(read_batch, iterations), 0
    if not built.top_shapes and not get_layer_traits(built.layer).is_loss:
        return 0, 0
    bottoms = [f"bottom {index}" for index in range(len(built.bottom_shapes))]
    shapes = [{"dim": shape} for shape in built.bottom_shapes]
    definition = Net(
        state=net.definition.state,
        layer=[Layer(type="Input", top=bottoms, input_param={"shape": shapes}), built.layer],
    )
    definition.layer[1].bottom[:] = bottoms
    layer_net = CaffeNet(definition, ParameterStore(0), DataLayerFactory(0))
    return _measure_passes_ms(*_compile_passes(layer_net, with_input_gradients=True), iterations)


def _measure_passes_ms(
    forward: _Pass, forward_backward: _Pass, repeats: int
) -> tuple[float, float]:
    """Return the forward and backward times. The latter is a difference, so minima limit noise."""
    durations_ms = [
        (_measure_mean_ms(forward, 1), _measure_mean_ms(forward_backward, 1))
        for _ in range(max(repeats, _MIN_REPEATS))
    ]
    forward_ms, total_ms = map(min, zip(*durations_ms, strict=True))
    return min(forward_ms, total_ms), max(total_ms - forward_ms, 0)


def _compile_passes(net: CaffeNet, *, with_input_gradients: bool) -> tuple[_Pass, _Pass]:
    """Compile the forward pass and the forward-backward pass, on the net's first batch."""
    inputs = net.data_layers.compute_tops(net.data_layers.read_samples(np.arange(1)))
    return compile_timed_passes(net.model, inputs, with_input_gradients=with_input_gradients)


def _measure_mean_ms(function: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        function()
    return 1000 * (time.perf_counter() - start) / repeats
