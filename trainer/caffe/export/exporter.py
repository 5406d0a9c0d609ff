"""Writes a run's model as a deploy prototxt and a caffemodel."""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from google.protobuf import text_format
from numpy.typing import NDArray

from datatools.core.manifest import Shape
from datatools.core.targets import TargetSpec
from datatools.storage.preprocessor import Preprocessor
from trainer.caffe.data.factory import DataLayerFactory
from trainer.caffe.export.from_keras import translate_model
from trainer.caffe.export.metadata import ExportMetadata, add_export_metadata
from trainer.caffe.export.writer import OUTPUT_NAME, VALUES_NAME, NetWriter, Top
from trainer.caffe.net import definitions
from trainer.caffe.net.builder import CaffeNet
from trainer.caffe.net.parameters import ParameterStore
from trainer.caffe.proto import weights
from trainer.caffe.proto.net_pb2 import TEST
from trainer.data import transforms
from trainer.errors import RecipeError, RunError
from trainer.models import serialization
from trainer.models.output_activations import find_output_activation
from trainer.runs.directory import DEPLOY_FILENAME, KERAS_SUFFIX
from trainer.runs.record import Run
from trainer.tasks.heads import is_binary_output

PathsByRole = Mapping[str, Path]
"""The "prototxt", "caffemodel" and "labels" files of an export."""


def translate_run(
    run: Run, network: keras.Model, input_shape: Shape, mean_image: NDArray[np.float32]
) -> NetWriter:
    """Translate a Python recipe's evaluation transforms and model into one Caffe net.

    Args:
        run: The run that trained `network`.
        network: The float32 model, without the transforms.
        input_shape: The H, W, C of the run's records.
        mean_image: The run's H, W, C mean image.

    Returns:
        A net from raw pixels, in the stored channel order, to probabilities or values.

    Raises:
        RecipeError: Caffe cannot express a layer, a transform or test-time augmentation.
    """
    for field in ("test_flips", "test_shifts"):
        if getattr(run.recipe, field):
            raise RecipeError(
                f"Caffe has no layer that mirrors an image, so it cannot express {field}; "
                f"export another format, or train with --set {field}=false"
            )
    height, width, channel_count = input_shape
    net = NetWriter(Path(run.recipe_file or "net").stem)
    input_param = {"shape": [{"dim": [1, channel_count, height, width]}]}
    top = Top(net.add("data", "Input", [], input_param=input_param), input_shape)
    top = _add_transform_layers(net, top, run, mean_image)
    [scores] = keras.tree.flatten(translate_model(net, network, top))
    activation = run.output_activation or find_output_activation(network, top.shape)
    if activation == "sigmoid" and not run.output_activation:  # older runs used it as a logit
        activation = "linear"
    _add_output_layers(net, scores, activation, run.dataset.target_spec)
    return net


def write_translated_net(
    net: NetWriter, preprocessor: Preprocessor, class_names: Sequence[str], paths: PathsByRole
) -> None:
    """Write the result of `translate_run`.

    Args:
        net: The translated net.
        preprocessor: Turns an image into the net's input. `channels` is the net's channel order.
        class_names: One for each output.
        paths: The three files to write.
    """
    weights.write_model(paths["caffemodel"], net.definition, net.blobs)
    paths["labels"].write_bytes("".join(f"{name}\n" for name in class_names).encode())
    channel_count = net.definition.layer[0].input_param.shape[0].dim[1]
    order = f" in {(preprocessor.channels or 'stored').upper()} order" if channel_count > 1 else ""
    is_regression = VALUES_NAME in net.definition.layer[-1].top
    result = "each target's value" if is_regression else "each class's probability"
    header = f"# Takes pixels from 0 to 255{order}, and gives {result}.\n"
    definition = (header + text_format.MessageToString(net.definition, as_utf8=True)).encode()
    metadata = ExportMetadata(preprocessor, tuple(class_names), includes_transforms=True)
    _write_prototxt(definition, metadata, paths)


def copy_solver_files(
    run: Run, caffemodel: Path, metadata: ExportMetadata | None, paths: PathsByRole
) -> PathsByRole:
    """Copy the deploy net and the weights of a solver's run. The net omits `transform_param`.

    Args:
        run: A solver's run.
        caffemodel: Its weights. An unfinished run's deploy net is in the same directory.
        metadata: What to record in the prototxt, if anything.
        paths: The destinations.

    Returns:
        `paths` without the "labels", which are not written.

    Raises:
        RunError: The run has no deploy net.
    """
    directory = run.path if run.status == "finished" else caffemodel.parent
    deploy_path = directory / DEPLOY_FILENAME
    if not deploy_path.is_file():
        raise RunError(f"{run.path} has no {DEPLOY_FILENAME} to export")
    paths = {role: path for role, path in paths.items() if role != "labels"}
    shutil.copyfile(caffemodel, paths["caffemodel"])
    _write_prototxt(deploy_path.read_bytes(), metadata, paths)
    return paths


def require_no_custom_code(run: Run, model_file: Path) -> None:
    """Check that a Python recipe's run uses only built-in layers and transforms.

    Raises:
        RecipeError: It uses a custom layer, function or transform, which Caffe cannot express.
    """
    if model_file.suffix != KERAS_SUFFIX:
        raise RecipeError(
            f"Caffe cannot express a subclassed model or layer, and {run.path} has one"
        )
    if custom_objects := serialization.find_custom_objects(model_file):
        raise RecipeError(f"{custom_objects[0]}: Caffe cannot express the recipe's own code")
    for record in run.python_recipe.transforms:
        if transforms.deserialize_transform(record) is None:
            raise RecipeError(f"Caffe cannot express the transform {record.type}")


def load_exported_net(
    paths: PathsByRole, *, swap_channels: bool
) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Read an export back as a function from N, H, W, C pixels to its N, K output."""
    definition = definitions.read_net_in_phase(paths["prototxt"], TEST)
    net = CaffeNet(definition, ParameterStore(0), DataLayerFactory(0))
    net.parameters.load_blobs(weights.read_model(paths["caffemodel"]), "the export")
    model = net.build_inference_model()

    def compute_output(images: NDArray[Any]) -> NDArray[Any]:
        pixels = images[..., ::-1] if swap_channels else images
        return np.asarray(model(pixels.astype(np.float32))).reshape(len(images), -1)

    return compute_output


def _write_prototxt(definition: bytes, metadata: ExportMetadata | None, paths: PathsByRole) -> None:
    other_paths = {role: path for role, path in paths.items() if role != "prototxt"}
    paths["prototxt"].write_bytes(add_export_metadata(definition, metadata, other_paths))


def _add_output_layers(net: NetWriter, scores: Top, activation: str, target: TargetSpec) -> None:
    """Turn the network's `scores`, which end in `activation`, into the net's output."""
    if target.type == "regression":
        factors = np.array([std or 1 for std in target.std])
        values = net.add_channel_scale("destandardize", scores, factors, np.array(target.mean))
        net.rename_output(values, VALUES_NAME)
        return
    if is_binary_output(target, math.prod(scores.shape)):
        # The first class has the logit 0, or the probability 1 - p.
        settings = {"scale": -1, "shift": 1} if activation == "sigmoid" else {"scale": 0}
        first = Top(net.add("first_class", "Power", [scores], power_param=settings), (1,))
        scores = Top(net.add("both_classes", "Concat", [first, scores]), (2,))
    if activation == "linear":
        net.add_output(scores, "Sigmoid" if target.type == "multilabel" else "Softmax")
    else:
        net.rename_output(scores, OUTPUT_NAME)


def _add_transform_layers(
    net: NetWriter, top: Top, run: Run, mean_image: NDArray[np.float32]
) -> Top:
    """Add the run's transforms in evaluation mode, after a conversion to RGB if it is needed."""
    statistics = transforms.DatasetStatistics.from_metadata(mean_image, run.dataset)
    if run.dataset.channels == "bgr":
        settings = {"num_output": 3, "kernel_size": [1], "bias_term": False}
        kernel = np.eye(3)[::-1, :, None, None]
        name = net.add("to_rgb", "Convolution", [top], [kernel], convolution_param=settings)
        top = Top(name, top.shape)
    for record in run.python_recipe.transforms:
        match transforms.deserialize_transform(record):
            case transforms.Scale(factor):
                name = net.add("scale", "Power", [top], power_param={"scale": factor})
                top = Top(name, top.shape)
            case transforms.SubtractMean():
                bias = -statistics.mean_image.transpose(2, 0, 1)
                name = net.add("mean", "Bias", [top], [bias], bias_param={"num_axes": -1})
                top = Top(name, top.shape)
            case transforms.Normalize():
                scale = statistics.inverse_std
                top = net.add_channel_scale("normalize", top, scale, -scale * statistics.mean)
            case transforms.RandomCrop(int(size), padding, padding_mode=padding_mode):
                if size > min(top.shape[:2]):
                    if padding_mode == "reflect":
                        raise RecipeError("Caffe cannot express RandomCrop's reflected padding")
                    padding_model = keras.Sequential([keras.layers.ZeroPadding2D(padding)])
                    top = net.apply_padding(translate_model(net, padding_model, top))
                offsets = (top.shape[0] - size) // 2, (top.shape[1] - size) // 2
                top = net.crop(top, offsets, (size, size))
            case transforms.Transform(is_identity_in_evaluation=True):
                pass
            case _:
                raise RecipeError(f"Caffe cannot express the transform {record.type}")
    return top
