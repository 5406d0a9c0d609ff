"""Initializes a model from a weights file, layer by layer."""

import re
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import h5py
import keras

from datatools.utils.log import get_logger
from trainer.errors import RecipeError, RunError
from trainer.models import graph, keras_hdf5, serialization
from trainer.models.layer_matching import (
    StoredLayer,
    TargetLayer,
    get_normalized_class_name,
    has_automatic_name,
    is_renamed,
    match_layers,
    match_layers_as_legacy,
    normalize_name,
)
from trainer.models.weight_formats import identify_foreign_format, is_keras_archive
from trainer.runs.directory import KERAS_SUFFIX, WEIGHTS_SUFFIX

logger = get_logger(__name__)

LayerReader = Callable[[Path], list[StoredLayer]]
"""Reads a file's layers. The `type_key` of each is the name of the equivalent Keras class."""


def load_pretrained_weights(
    model: keras.Model, file: Path, read_caffemodel: LayerReader, *, is_legacy: bool = False
) -> None:
    """Load the matching layers of a weights file into `model`, and log those that are skipped.

    Args:
        model: The built model. Its layers that have no match keep their initial values.
        file: A `.keras`, `.h5` or `.weights.h5` file, or a binary caffemodel.
        read_caffemodel: Reads `file` if it is in no other known format.
        is_legacy: Whether to match layers as runs from version 0.3.0 or earlier did.

    Raises:
        RecipeError: The file has another format, or has weights for none of the layers.
        RunError: The file is damaged.
    """
    if is_legacy and file.name.endswith(WEIGHTS_SUFFIX):
        with serialization.translate_read_errors(file):
            model.load_weights(file)
        return
    targets, stored_layers = _read_weights_file(file, model, read_caffemodel)
    matches = (match_layers_as_legacy if is_legacy else match_layers)(targets, stored_layers)
    skipped = []
    for target, source in zip(targets, matches, strict=True):
        name = target.layer.name
        arrays = source.get_weights(target.layer) if source else []
        expected_shapes = [tuple(weight.shape) for weight in target.weights]
        stored_shapes = [tuple(array.shape) for array in arrays]
        if source is None and not has_automatic_name(target.layer):
            skipped.append(f"{name} (the file has no layer of that name)")
        elif source is None or expected_shapes != stored_shapes:
            stored_shape = stored_shapes[0] if stored_shapes else "nothing"
            skipped.append(f"{name} (it has {expected_shapes[0]}, and the file {stored_shape})")
        elif is_renamed(target.layer, source) and not is_legacy:
            skipped.append(f"{name} (the file calls its counterpart {source.name})")
        else:
            for weight, array in zip(target.weights, arrays, strict=True):
                weight.assign(array)
    if len(skipped) == len(targets):
        raise RecipeError(
            f"{file} has weights for none of the model's layers: {'; '.join(skipped[:3])}"
        )
    if not is_legacy:
        graph.refresh_weight_copies(model)
    logger.info(f"loaded {len(targets) - len(skipped)} of {len(targets)} layers from {file}")
    for description in skipped:
        logger.info(f"not loaded: {description}")


def _read_weights_file(
    file: Path, model: keras.Model, read_caffemodel: LayerReader
) -> tuple[list[TargetLayer], list[StoredLayer]]:
    """Return the model's layers and the file's, with the type keys that the format supports."""
    if h5py.is_hdf5(file):
        return _read_hdf5_file(file, model)
    if is_keras_archive(file):
        if file.suffix != KERAS_SUFFIX:
            raise RecipeError(
                f"{file} is a Keras model, which Keras loads only as {file.stem}{KERAS_SUFFIX}. "
                "Rename it."
            )
    elif format_name := identify_foreign_format(file):
        raise RecipeError(
            f"{file} is {format_name}, but weights must be a run's directory, a Keras file "
            "(.keras, .h5 or .weights.h5) or a caffemodel. Convert it to one of these."
        )
    if file.suffix in (".h5", ".hdf5"):
        raise RunError(f"{file} is damaged, or is not an HDF5 file")
    targets = [
        TargetLayer(layer, type(layer).__name__, layer.weights)
        for layer in _list_layers_with_weights(model)
    ]
    is_keras = file.suffix == KERAS_SUFFIX
    return targets, _read_keras_archive(file, model) if is_keras else read_caffemodel(file)


def _list_layers_with_weights(model: keras.Model) -> list[keras.Layer]:
    return [layer for layer in graph.flatten_submodels(model) if layer.weights]


def _read_hdf5_file(file: Path, model: keras.Model) -> tuple[list[TargetLayer], list[StoredLayer]]:
    """HDF5 files omit the layer classes, so a type key is derived from ranks or group paths."""
    with serialization.translate_read_errors(file):
        saved_layers = keras_hdf5.read_layers(file)
    if not saved_layers:
        raise RecipeError(
            f"{file} is an HDF5 file with no Keras weights. If it is Caffe's, which does not "
            "record the layer types, use a binary caffemodel."
        )
    owners = graph.find_weight_owners(model)
    paths = [layer.path for layer in saved_layers if layer.path is not None]
    target_keys: Sequence[Hashable]
    stored_keys: Sequence[Hashable]
    if not paths:
        target_keys = [tuple(len(weight.shape) for weight in weights) for _, weights in owners]
        stored_keys = [tuple(array.ndim for array in layer.arrays) for layer in saved_layers]
    elif all(re.fullmatch("layers/[^/]+", path) for path in paths):  # Named after the classes.
        target_keys = [get_normalized_class_name(layer) for layer, _ in owners]
        stored_keys = [normalize_name(path.removeprefix("layers/")) for path in paths]
    else:  # The file has no order between nested layers, so only equal paths match.
        model_paths = keras_hdf5.find_group_paths(model, [layer for layer, _ in owners])
        target_keys, stored_keys = [model_paths.get(id(layer)) for layer, _ in owners], paths
    targets = [
        TargetLayer(layer, key, weights)
        for (layer, weights), key in zip(owners, target_keys, strict=True)
    ]
    return targets, [
        StoredLayer.from_arrays(layer.name, key, layer.arrays)
        for layer, key in zip(saved_layers, stored_keys, strict=True)
    ]


def _read_keras_archive(file: Path, model: keras.Model) -> list[StoredLayer]:
    def to_stored_layer(layer: keras.Layer) -> StoredLayer:
        return StoredLayer(layer.name, type(layer).__name__, lambda _: layer.get_weights())

    classes = serialization.get_layer_classes(model)
    for custom_object in serialization.find_custom_objects(file):
        if custom_object.class_name not in classes:
            raise RecipeError(
                f"{file} holds {custom_object}, which this recipe's model does not define"
            )
    source_model = serialization.load_model(file, classes)
    return list(map(to_stored_layer, _list_layers_with_weights(source_model)))
