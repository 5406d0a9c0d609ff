"""Upgrades a net from Caffe's V1 syntax (`layers`, `input_dim`) to the current one."""

from pathlib import Path
from typing import Any

from trainer.caffe.proto.net_pb2 import Layer, LegacyLayer, Net
from trainer.errors import RecipeError

_IRREGULAR_TYPE_NAMES = {
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "RELU": "ReLU",
    "TANH": "TanH",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "IM2COL": "Im2col",
    "ARGMAX": "ArgMax",
    "ABSVAL": "AbsVal",
    **{name: name for name in ("LRN", "BNLL", "MVN")},
}
_PARAM_SPEC_FIELDS = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}
TRANSFORM_FIELDS = ("scale", "mean_file", "crop_size", "mirror")


def upgrade_net(net: Net, path: Path) -> Net:
    """Upgrade `net` in place, and return it.

    Args:
        net: A parsed definition.
        path: The file that it came from, for messages.

    Raises:
        RecipeError: The net mixes both syntaxes, or its input shapes are inconsistent.
    """
    if net.layers and net.layer:
        raise RecipeError(f"{path} mixes `layer` with the older `layers`; use only one")
    for legacy_layer in net.layers:
        _upgrade_layer(legacy_layer, net.layer.add())
    if net.input and (net.input_shape or net.input_dim):
        if net.input_dim and (net.input_shape or len(net.input_dim) != 4 * len(net.input)):
            raise RecipeError(
                f"{path} needs one input_shape, or four input_dim, for each input "
                f"({len(net.input)}), but has {len(net.input_shape)} input_shape and "
                f"{len(net.input_dim)} input_dim"
            )
        input_layer = Layer(name="input", type="Input", top=net.input)
        input_layer.input_param.shape.extend(net.input_shape)
        for start in range(0, len(net.input_dim), 4):
            input_layer.input_param.shape.add(dim=net.input_dim[start : start + 4])
        net.layer.insert(0, input_layer)
    for name in ("layers", "input", "input_shape", "input_dim"):
        net.ClearField(name)
    return net


def upgrade_type_name(legacy_type: int) -> str:
    """Return the current name of a `LegacyLayer.Type`."""
    type_name = LegacyLayer.Type.Name(legacy_type)
    return _IRREGULAR_TYPE_NAMES.get(type_name, type_name.title().replace("_", ""))


def _upgrade_layer(legacy_layer: LegacyLayer, layer: Layer) -> None:
    layer.name = legacy_layer.name
    layer.type = upgrade_type_name(legacy_layer.type)
    for field, value in legacy_layer.ListFields():
        if field.name in _PARAM_SPEC_FIELDS:
            for index, item in enumerate(value):
                spec = layer.param[index] if index < len(layer.param) else layer.param.add()
                setattr(spec, _PARAM_SPEC_FIELDS[field.name], item)
        elif field.name not in ("name", "type"):
            getattr(layer, field.name).MergeFrom(value)
    settings: Any = {"Data": layer.data_param, "ImageData": layer.image_data_param}.get(layer.type)
    for name in TRANSFORM_FIELDS:
        if settings is not None and settings.HasField(name):
            setattr(layer.transform_param, name, getattr(settings, name))
            settings.ClearField(name)
