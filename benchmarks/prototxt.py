"""Builds the prototxt of Caffe layers, for the benchmarks and the tests."""

import re

_PARAMETER_FIELDS = {
    "InnerProduct": "inner_product",
    "BatchNorm": "batch_norm",
    "Deconvolution": "convolution",
    "DummyData": "dummy_data",
    "ImageData": "image_data",
    "SoftmaxWithLoss": "loss",
    "SigmoidCrossEntropyLoss": "loss",
    "HingeLoss": "hinge_loss",
    "ContrastiveLoss": "contrastive_loss",
}
_XAVIER = 'weight_filler { type: "xavier" }'


def make_layer(layer_type: str, bottoms: str, tops: str, settings: str = "", name: str = "") -> str:
    """Return the prototxt of one layer.

    Args:
        layer_type: Caffe's type name.
        bottoms: The input blobs, separated by spaces.
        tops: The output blobs, separated by spaces.
        settings: Further fields. A leading `[...]` goes into the type's `*_param` message.
        name: The layer's name. By default it is derived from the first top.
    """
    field = _PARAMETER_FIELDS.get(layer_type, layer_type.lower())
    settings = re.sub(r"^\[(.*)\]", rf"{field}_param {{ \1 }}", settings, flags=re.DOTALL)
    blob_fields = [f'bottom: "{bottom}"' for bottom in bottoms.split()] + [
        f'top: "{top}"' for top in tops.split()
    ]
    name = name or (tops.split() or [layer_type])[0] + (f"_{layer_type}" if tops == bottoms else "")
    return f'layer {{ name: "{name}" type: "{layer_type}" {" ".join(blob_fields)} {settings} }}\n'


def make_data_layer(source: object, batch_size: int, transform: str = "", phase: str = "") -> str:
    include_rule = f"include {{ phase: {phase} }}" if phase else ""
    settings = f'[source: "{source}" backend: LMDB batch_size: {batch_size}]'
    return make_layer(
        "Data", "", "data label", f"{settings} transform_param {{ {transform} }} {include_rule}"
    )


def make_conv(
    bottom: str,
    top: str,
    filters: int,
    kernel_size: int,
    conv_settings: str = "",
    layer_settings: str = "",
) -> str:
    parameters = f"num_output: {filters} kernel_size: {kernel_size} {conv_settings} {_XAVIER}"
    return make_layer("Convolution", bottom, top, f"[{parameters}] {layer_settings}")


def make_dense(bottom: str, top: str, units: int, layer_settings: str = "") -> str:
    return make_layer(
        "InnerProduct", bottom, top, f"[num_output: {units} {_XAVIER}] {layer_settings}"
    )


def make_pool(
    bottom: str, top: str, method: str, kernel_size: int, stride: int, pad: int = 0
) -> str:
    return make_layer(
        "Pooling",
        bottom,
        top,
        f"[pool: {method} kernel_size: {kernel_size} stride: {stride} pad: {pad}]",
    )


def make_in_place_layers(blob: str, *layer_types: str) -> str:
    return "".join(
        make_layer(layer_type, blob, blob, "[bias_term: true]" if layer_type == "Scale" else "")
        for layer_type in layer_types
    )


def make_loss_and_accuracy(scores_blob: str) -> str:
    accuracy = make_layer("Accuracy", f"{scores_blob} label", "accuracy", "include { phase: TEST }")
    return accuracy + make_layer("SoftmaxWithLoss", f"{scores_blob} label", "loss")
