"""Raw ONNX exports of Caffe nets with seeded weights: the conversion and a forward pass.

OPENCV4_PATH names a directory made by `pip install --target DIR "opencv-python-headless<5"`.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from google.protobuf import text_format

from benchmarks import caffe_nets as nets
from benchmarks.commands import Command, build_caffe_command, build_module_command, run_command
from benchmarks.harness import (
    Benchmark,
    BenchmarkConfig,
    Measurement,
    make_command_contender,
    run_interleaved,
)
from benchmarks.prototxt import make_layer
from benchmarks.results import ComparisonRow, Target
from trainer.engines import startup

_FORWARD_SCRIPT = Path(__file__).parents[1] / "peers" / "forward_pass.py"
_TARGET_RATIOS = {"OpenCV 4": 1, "Caffe": 2}


def time_onnx_export(
    title: str, make_net: Callable[[], str], shape: tuple[int, ...], config: BenchmarkConfig
) -> Iterator[ComparisonRow]:
    directory, rounds = config.make_directory(), config.get_round_count(2)
    runtimes = {
        "ONNX Runtime": [sys.executable, str(_FORWARD_SCRIPT), "onnxruntime"],
        "Caffe": [*build_caffe_command("python"), str(_FORWARD_SCRIPT), "caffe"],
    }
    if opencv_path := os.environ.get("OPENCV4_PATH"):
        python = ["env", f"PYTHONPATH={Path(opencv_path).absolute()}", sys.executable]
        runtimes["OpenCV 4"] = [*python, str(_FORWARD_SCRIPT), "opencv"]
    _write_deploy_files(make_net(), shape, directory)
    export_command: Command = [
        *build_module_command("trainer"),
        *("export", directory / "net.prototxt", "--weights", directory / "net.caffemodel"),
        *("--format", "onnx", "--raw", "--out", directory / "net.onnx"),
    ]
    contender = make_command_contender(export_command)
    (conversion,) = run_interleaved(rounds, {"`trainer export --raw`": contender}).values()
    yield ComparisonRow(f"{title} to ONNX", conversion, target=Target(seconds=10))

    contenders = {
        name: partial(_measure_forward_pass, [*command, *map(str, shape)], directory)
        for name, command in runtimes.items()
    }
    onnx_summary, *peer_summaries = run_interleaved(rounds, contenders).values()
    for peer in peer_summaries:
        target = Target(ratio=_TARGET_RATIOS[peer.name])
        yield ComparisonRow(
            f"{title} forward pass, against {peer.name}", onnx_summary, peer, target
        )


def _write_deploy_files(prototxt: str, shape: tuple[int, ...], directory: Path) -> None:
    startup.start_default_runtime()
    from trainer.caffe.data.factory import DataLayerFactory
    from trainer.caffe.net.builder import CaffeNet
    from trainer.caffe.net.deploy import build_deploy_net
    from trainer.caffe.net.parameters import ParameterStore
    from trainer.caffe.proto import net_pb2, weights

    net = text_format.Parse(make_layer("Input", "", "data label") + prototxt, net_pb2.Net())
    deploy_net = build_deploy_net(net, [[shape, shape[:1]]] * len(net.layer))
    assert deploy_net is not None
    blobs = CaffeNet(deploy_net, ParameterStore(0), DataLayerFactory(0)).get_blobs()
    for layer in deploy_net.layer:
        if layer.type == "BatchNorm":  # The initial variance of 0 would overflow the activations.
            mean, variance, count = blobs[layer.name]
            blobs[layer.name] = [mean, np.full_like(variance, 2), np.ones_like(count)]
    weights.write_model(directory / "net.caffemodel", deploy_net, blobs)
    deploy_net.ClearField("state")
    (directory / "net.prototxt").write_text(text_format.MessageToString(deploy_net))


def _measure_forward_pass(command: Command, directory: Path, _round_index: int) -> Measurement:
    return Measurement(float(run_command(command, directory).stdout))


BENCHMARKS: dict[str, Benchmark] = {
    "lenet": partial(time_onnx_export, "LeNet", nets.make_lenet, (1, 1, 28, 28)),
    "alexnet": partial(time_onnx_export, "AlexNet", nets.make_alexnet, (1, 3, 227, 227)),
    "resnet152": partial(time_onnx_export, "ResNet-152", nets.make_resnet152, (1, 3, 224, 224)),
}
