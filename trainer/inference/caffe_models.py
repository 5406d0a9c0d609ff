"""Opens a Caffe net and its weights as a KerasClassifier."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from datatools.core.manifest import Shape
from datatools.formats import binaryproto
from datatools.sources.labels import class_files
from datatools.storage.preprocessor import Preprocessor
from trainer.caffe.data.factory import DATA_LAYERS, DataLayerFactory
from trainer.caffe.data.preprocessing import (
    ImageDataPreprocessor,
    LayerInput,
    describe_layer_input,
    find_data_layer,
)
from trainer.caffe.export.metadata import ExportMetadata, read_export_metadata
from trainer.caffe.net import definitions, outputs
from trainer.caffe.net.blobs import format_shape
from trainer.caffe.net.builder import CaffeNet
from trainer.caffe.net.deploy import build_deploy_net, convert_memory_data
from trainer.caffe.net.inference_net import InferenceNet
from trainer.caffe.net.layers import get_layer_traits
from trainer.caffe.net.parameters import ParameterStore
from trainer.caffe.proto import text_parser
from trainer.caffe.proto.net_pb2 import Layer, Net
from trainer.caffe.proto.weights import read_topology
from trainer.caffe.solver.recipe import split_weight_paths
from trainer.caffe.solver.weight_files import load_weights, resolve_caffemodel
from trainer.data.transforms import RandomCrop
from trainer.errors import RecipeError
from trainer.inference.caffe_blobs import BlobPredictor, is_fully_convolutional
from trainer.inference.options import ModelOptions
from trainer.inference.predictor import KerasClassifier, build_inference_model
from trainer.models.dtype_policies import scope_policy
from trainer.models.output_names import PROBABILITIES
from trainer.runs.record import Run
from trainer.utils.floats import round_float32

# For a net whose data is unknown, assume Caffe's `convert_imageset`.
_DEFAULT_PREPROCESSOR = Preprocessor(None, fit="squash", bit_depth=16, color_profile="ignored")


def open_prototxt(path: Path, options: ModelOptions) -> KerasClassifier:
    """Open a prototxt with `options.weights`, and with its metadata if `export` wrote it."""
    net = convert_memory_data(definitions.read_inference_net(path))
    metadata = read_export_metadata(text_parser.require_file(path))
    return open_classifier(net, str(options.weights), options, metadata=metadata)


def open_classifier(
    net: Net,
    weights: str,
    options: ModelOptions,
    run: Run | None = None,
    *,
    metadata: ExportMetadata | None = None,
) -> KerasClassifier:
    """Build a net with its data layer's transforms, and load its weights.

    Args:
        net: A deploy net, or a net with a data layer, in the test phase.
        weights: The caffemodel, or several separated by commas.
        options: Values that override those of the net, `run` and `metadata`.
        run: The solver's run that the net is from.
        metadata: What `export` recorded in the prototxt.

    Raises:
        RecipeError: The preprocessing is unknown, or the net does not take one image.
    """
    training_net = definitions.read_inference_net(options.like) if options.like else net
    data_layer = find_data_layer(training_net)
    includes_transforms = metadata is not None and metadata.includes_transforms
    has_transforms = includes_transforms or options.mean is not None or options.scale is not None
    if data_layer is None and (options.like or not has_transforms):
        raise RecipeError(
            "a deploy net does not hold its preprocessing. Pass --like with a prototxt that has "
            "its data layer, or --mean and --scale (--scale 1 if it has none)."
        )
    transform = (data_layer or Layer()).transform_param
    layer_input = _resolve_layer_input(data_layer, None if options.like else run, metadata)
    mean = _load_mean(options.mean or transform.mean_file or list(transform.mean_value))
    scale = round_float32(transform.scale) if options.scale is None else options.scale
    record_shape = mean.shape if mean is not None and mean.ndim == 3 else layer_input.shape

    caffe_net = _build_single_input_net(net, record_shape)
    is_size_free = not (data_layer or run or metadata or record_shape) and is_fully_convolutional(
        caffe_net
    )
    if is_size_free and options.resize:
        input_shape = (*caffe_net.built_layers[0].top_shapes[0][:2], *options.resize)
        caffe_net = _build_single_input_net(_replace_input_shape(net, input_shape), None)
    weight_files = split_weight_paths([weights])
    load_weights(caffe_net.parameters, weight_files, complete=True)
    crop_height, crop_width, channel_count = caffe_net.inputs[0].shape[1:]
    crop_size = crop_height, crop_width
    height, width = options.resize or (record_shape[1:] if record_shape else crop_size)
    is_cropped = (height, width) != crop_size
    if height < crop_height or width < crop_width or (is_cropped and crop_height != crop_width):
        raise RecipeError(
            f"the net takes {crop_height}x{crop_width}, which cannot be cropped from "
            f"{height}x{width}"
        )
    image_shape = channel_count, height, width
    if mean is not None and mean.shape not in ((1,), (channel_count,), image_shape):
        raise RecipeError(
            f"the mean has the shape {format_shape(mean.shape)} but the images are "
            f"{format_shape(image_shape)}"
        )

    def apply_transforms(images: Any) -> Any:
        if mean is not None:
            images = images - np.ascontiguousarray(np.moveaxis(mean, 0, -1))
        if is_cropped:
            images = RandomCrop(crop_height).apply(images, None)
        return images * scale

    model, class_output = _build_pixel_model(
        caffe_net,
        _read_training_nets(training_net, weight_files),
        apply_transforms,
        (height, width, channel_count),
        layer_input.dtype,
    )
    preprocessor = layer_input.preprocessing or _DEFAULT_PREPROCESSOR
    if options.resize and isinstance(preprocessor, ImageDataPreprocessor):
        preprocessor = replace(preprocessor, fit="squash")
    channels = "gray" if channel_count == 1 else options.channels or preprocessor.channels
    classifier_type: Callable[..., KerasClassifier] = KerasClassifier
    takes_any_size = is_size_free and not options.resize
    if takes_any_size or not all(get_layer_traits(layer).is_compilable for layer in net.layer):
        classifier_type = partial(BlobPredictor, net=caffe_net, takes_any_size=takes_any_size)
    classifier = classifier_type(
        model=model,
        network=caffe_net,
        apply_transforms=apply_transforms,
        classes=layer_input.classes,
        preprocessing=replace(preprocessor, size=(height, width), channels=channels),
        is_fit_assumed=layer_input.is_fit_assumed,
        run=run,
        data=layer_input.location,
        is_caffe=True,
        class_output=class_output,
        weights_file=resolve_caffemodel(weight_files[-1]),
    )
    return _apply_label_file(classifier, options.labels) if options.labels else classifier


def _apply_label_file(classifier: KerasClassifier, label_file: str | Path) -> KerasClassifier:
    classifier.require_classifier("--labels")
    class_count = len(classifier.class_names)
    classes = class_files.read_class_names(text_parser.require_file(label_file), class_count)
    if len(classes) != class_count:
        raise RecipeError(
            f"{label_file} has {len(classes)} names, but the net has {class_count} outputs"
        )
    return replace(classifier, classes=classes)


def _build_single_input_net(net: Net, record_shape: Sequence[int] | None) -> CaffeNet:
    """Build `net`, with an Input layer for any data layer. `record_shape` is C, H, W."""
    if (data_layer := find_data_layer(net)) is not None:
        if record_shape is None:
            raise RecipeError(
                f"{data_layer.data_param.source or 'the image list'} is needed for the images' "
                "size; use the deploy prototxt, with --like"
            )
        channel_count, height, width = record_shape
        crop_size = data_layer.transform_param.crop_size
        input_shape = 1, channel_count, crop_size or height, crop_size or width
        net = _convert_to_deploy_net(net, data_layer, input_shape)
    definition = outputs.expose_silenced_outputs(net)
    try:
        caffe_net = _build_unloaded_net(definition)
    except RecipeError:
        # The declared size may be a placeholder. Any other error is raised again.
        input_shapes = list(InferenceNet(definition, use_fillers=False).input_shapes.values())
        if len(input_shapes) != 1:
            raise
        caffe_net = _build_unloaded_net(_replace_input_shape(definition, input_shapes[0]))
    if len(caffe_net.inputs) != 1 or len(caffe_net.inputs[0].shape) != 4:
        raise RecipeError(
            "the net does not take one image, which `predict`, `eval` and `export` need"
        )
    return caffe_net


def _build_unloaded_net(definition: Net) -> CaffeNet:
    return CaffeNet(definition, ParameterStore(0, use_fillers=False), DataLayerFactory(0))


def _replace_input_shape(net: Net, shape: Sequence[int]) -> Net:
    resized = Net()
    resized.CopyFrom(net)
    for layer in resized.layer:
        if layer.type == "Input":
            layer.input_param.shape[0].dim[:] = shape
    return resized


def _resolve_layer_input(
    data_layer: Layer | None, run: Run | None, metadata: ExportMetadata | None
) -> LayerInput:
    """Describe the net's input. `run` and `metadata` override the database, which may change."""
    layer_input = describe_layer_input(data_layer)
    if run and run.data.preprocessing:
        return LayerInput.from_json(run.data.preprocessing, layer_input.location)
    if metadata is None:
        return layer_input
    layer_input = replace(layer_input, classes=metadata.classes or layer_input.classes)
    if isinstance(layer_input.preprocessing, ImageDataPreprocessor):
        return layer_input
    preprocessor, shape = metadata.preparation, layer_input.shape
    if shape is None and preprocessor.size and not metadata.includes_transforms:
        shape = (1 if preprocessor.channels == "gray" else 3, *preprocessor.size)
    return replace(layer_input, preprocessing=preprocessor, shape=shape, is_fit_assumed=False)


def _read_training_nets(training_net: Net, weight_files: list[str]) -> Iterator[Net]:
    """Yield definitions that may have the net's loss layers. A binary caffemodel includes one."""
    yield training_net
    for path in map(resolve_caffemodel, weight_files):
        if not h5py.is_hdf5(path):
            yield read_topology(path)


@scope_policy("float32")
def _build_pixel_model(
    caffe_net: CaffeNet,
    training_nets: Iterator[Net],
    apply_transforms: Callable[[Any], Any],
    shape: Shape,
    dtype: str,
) -> tuple[keras.Model, str | None]:
    """Return the model on raw pixels, and the name of its class probability output, if any."""
    network, net = caffe_net.build_inference_model(), caffe_net.definition
    names = [output.name for output in caffe_net.outputs]
    batch_size = caffe_net.built_layers[0].top_shapes[0][0]
    for output in caffe_net.outputs:
        if not output.shape or output.shape[0] % batch_size:
            raise RecipeError(
                f'the output "{output.name}" is {format_shape(output.shape)} for {batch_size} '
                "images, so it is not a per-image output; `trainer caffe test` computes it"
            )
    are_distributions = all(outputs.is_class_distribution(caffe_net, name) for name in names)
    first_shape = caffe_net.outputs[0].shape
    is_vector = first_shape[0] == batch_size and math.prod(first_shape[1:]) in first_shape[1:]
    are_logits = (
        outputs.find_softmax_loss(definition, net, names[0]) for definition in training_nets
    )
    if len(names) == 1 and is_vector and (are_distributions or any(are_logits)):
        activation = "softmax" if are_distributions else "linear"
        model = build_inference_model(
            network, apply_transforms, shape, dtype, output_activation=activation
        )
        return model, PROBABILITIES

    images = keras.Input(shape, dtype=dtype, name="images")
    tensors = keras.tree.flatten(network(apply_transforms(ops.cast(images, "float32"))))
    blobs = {}
    for output, tensor in zip(caffe_net.outputs, tensors, strict=True):
        # A Reshape may give each image several rows of the first axis.
        row_count = output.shape[0] // batch_size
        if row_count > 1:
            tensor = ops.reshape(tensor, (-1, row_count, *output.shape[1:]))
        blobs[output.name] = tensor
    main_head = None
    if are_distributions and len(names) > 1:
        main_head = outputs.find_main_head(next(training_nets), net, names)
    return keras.Model(images, blobs), main_head


def _convert_to_deploy_net(net: Net, data_layer: Layer, input_shape: tuple[int, ...]) -> Net:
    for candidate in (net, outputs.remove_silence_layers(net)):
        top_shapes = [
            [input_shape, (1,)][: len(layer.top)] if layer.type in DATA_LAYERS else []
            for layer in candidate.layer
        ]
        if (deploy_net := build_deploy_net(candidate, top_shapes)) is not None:
            return deploy_net
    raise RecipeError(f'only loss layers read the layer "{data_layer.name}"')


def _load_mean(path_or_values: Any) -> NDArray[np.float32] | None:
    """Read a C, H, W mean image, or convert one value or one for each channel. None if empty."""
    if not isinstance(path_or_values, str | Path):
        values = np.atleast_1d(np.asarray(path_or_values, np.float32))
        return values if values.size else None
    path = text_parser.require_file(path_or_values)
    if path.suffix.lower() != ".npy":
        return binaryproto.read_mean(path)
    try:
        array = np.asarray(np.load(path), np.float32)
    except ValueError, EOFError:
        raise RecipeError(f"{path} is damaged, or is not a NumPy array") from None
    return array[0] if array.ndim == 4 else array
