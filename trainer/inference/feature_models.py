"""Builds the model from raw pixels to one layer's output, for `embed`."""

from difflib import get_close_matches
from typing import Any

import keras
from keras import ops

from datatools.utils.formatting import format_truncated_list
from trainer.caffe.net.builder import CaffeNet
from trainer.errors import RunError
from trainer.inference.predictor import KerasClassifier
from trainer.models import graph
from trainer.models.dtype_policies import scope_policy
from trainer.models.frozen_prefix import trace_calls

_MAX_LISTED_NAMES = 8


@scope_policy("float32")
def create_feature_classifier(classifier: KerasClassifier, layer: str | None) -> KerasClassifier:
    """Return a model with the input of `classifier`, whose one output is `embeddings`.

    Args:
        classifier: A run's model or a Caffe net. Its test-time augmentation is not applied.
        layer: See `compute_embeddings`.

    Raises:
        RunError: The model has no such layer, or is not a graph of layers.
    """
    network = classifier.network
    if isinstance(network, CaffeNet):
        if layer is not None:
            blob = network.blobs[_require_name(layer, list(network.blobs), "blob")]
            feature_network = keras.Model(network.inputs[0], blob.to_caffe_order())
        else:
            feature_network = _cut_before_head(network.build_inference_model())
    elif not graph.is_graph_model(network):
        raise RunError("`embed` needs a functional or Sequential model, and this one is a subclass")
    else:
        feature_network = _cut_before_head(network) if layer is None else _cut_after(network, layer)
    images = keras.Input(classifier.shape, dtype=classifier.dtype)
    features = feature_network(classifier.apply_transforms(ops.cast(images, "float32")))
    return KerasClassifier(
        model=keras.Model(images, {"embeddings": ops.cast(features, "float32")}),
        classes=None,
        preprocessing=classifier.preprocessing,
        run=None,
        data=None,
        is_caffe=classifier.is_caffe,
        class_output=None,
    )


def _cut_before_head(network: keras.Model) -> keras.Model:
    images, calls, _ = trace_calls(network)
    heads = [call for call in calls if _has_kernel(call.operation)]
    if not heads:
        raise RunError("the model has no dense or convolutional layer; pass --layer NAME")
    features = heads[-1].inputs[0]
    if spatial_axes := tuple(range(1, len(features.shape) - 1)):
        features = ops.mean(features, spatial_axes)
    return keras.Model(images, keras.layers.Identity()(features))


def _has_kernel(operation: Any) -> bool:
    return any(len(weight.shape) > 1 for weight in getattr(operation, "weights", ()))


def _cut_after(network: keras.Model, layer: str) -> keras.Model:
    """For a layer that is called several times, use the last call."""
    images, calls, _ = trace_calls(network, is_opaque=lambda model: model.name == layer)
    outputs = {call.operation.name: call.outputs[0] for call in calls}
    return keras.Model(images, outputs[_require_name(layer, list(outputs), "layer")])


def _require_name(name: str, names: list[str], noun: str) -> str:
    if name not in names:
        candidates = get_close_matches(name, names) or names[::-1]
        listed_names = format_truncated_list(candidates, _MAX_LISTED_NAMES, "or")
        raise RunError(f'--layer "{name}" is not a {noun} of the model; try {listed_names}')
    return name
