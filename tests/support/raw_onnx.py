"""Writes Caffe nets with seeded weights, and exports them with `raw=True`."""

from pathlib import Path

import numpy as np
import onnxruntime

import trainer
from benchmarks.prototxt import make_layer
from trainer.caffe.proto import weights


def write_seeded_net(input_shapes, layers, directory=Path()):
    """Write `net.prototxt` and `net.caffemodel`, and return their paths."""
    prototxt, caffemodel = directory / "net.prototxt", directory / "net.caffemodel"
    inputs = "".join(
        make_layer("Input", "", name, f"[shape {{ dim: {list(shape)} }}]")
        for name, shape in input_shapes.items()
    )
    prototxt.write_text(inputs + layers)
    net, rng = trainer.open_caffe_net(prototxt), np.random.default_rng(0)
    batch_norm_names = {layer.name for layer in net.definition.layer if layer.type == "BatchNorm"}
    blobs = {
        name: [
            rng.uniform(*((0.5, 2) if name in batch_norm_names else (-1, 1)), array.shape)
            for array in arrays
        ]
        for name, arrays in net.get_blobs().items()
    }
    weights.write_model(caffemodel, net.definition, blobs)
    return prototxt, caffemodel


def export_seeded_net(input_shapes, layers, directory=Path()):
    """Return the original net and the path of its export."""
    prototxt, caffemodel = write_seeded_net(input_shapes, layers, directory)
    (path,) = trainer.export(
        prototxt, weights=caffemodel, format="onnx", raw=True, out=directory / "net.onnx"
    )
    return trainer.open_caffe_net(prototxt, caffemodel), path


def run_onnxruntime(path, inputs):
    """Return the outputs by name."""
    session = onnxruntime.InferenceSession(str(path))
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def run_opencv(cv2, path, inputs, output_names):
    """Return the outputs by name."""
    net = cv2.dnn.readNetFromONNX(str(path))
    for name, array in inputs.items():
        net.setInput(array, name)
    return dict(zip(output_names, net.forward(output_names), strict=True))
