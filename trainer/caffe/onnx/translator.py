"""Translates a validated deploy net and its weights to an ONNX graph."""

from collections.abc import Mapping, Sequence

from trainer.caffe.net.layers.normalization import can_fuse_scale
from trainer.caffe.onnx.graph import Dimension, Graph, Tensor
from trainer.caffe.onnx.layers import TRANSLATORS
from trainer.caffe.onnx.layers.context import LayerContext
from trainer.caffe.proto.net_pb2 import Layer, Net
from trainer.caffe.proto.weights import Blobs
from trainer.errors import RecipeError


def translate_net(
    net: Net,
    weights: Blobs,
    input_shapes: Mapping[str, Sequence[Dimension]],
    output_names: Sequence[str],
) -> Graph:
    """Translate a net. Nodes are named after their layers, and tensors after their blobs.

    Args:
        net: The `definition` of an `InferenceNet`, which has validated it.
        weights: Each layer's blobs, in Caffe's layout.
        input_shapes: The shape of each input blob, with a name for each dynamic axis.
        output_names: The blobs that become the graph's outputs.

    Raises:
        DynamicShapeError: A layer requires a static size where `input_shapes` leaves it dynamic.
        RecipeError: A layer has no translation.
    """
    blob_names = {name for layer in net.layer for name in layer.top}
    graph = Graph(blob_names | {layer.name for layer in net.layer})
    blobs = {name: Tensor(name, tuple(shape)) for name, shape in input_shapes.items()}
    graph.inputs = list(blobs.values())
    node_names = {""}
    pending = [layer for layer in net.layer if layer.type != "Input"]
    while pending:
        layer = pending.pop(0)
        fused_scale = pending.pop(0) if pending and can_fuse_scale(layer, pending[0]) else None
        graph.scope = layer.name
        bottoms = [blobs[name] for name in layer.bottom]
        tops = _translate_layer(LayerContext(graph, layer, bottoms, weights, fused_scale))
        blobs.update(zip(layer.top, tops, strict=False))
        if tops and layer.name not in node_names:  # Caffe allows repeated layer names.
            node_names.add(layer.name)
            next(
                node for node in reversed(graph.nodes) if tops[0] in node.outputs
            ).name = layer.name

    # In-place layers produce several versions of a blob. The name goes to the last one, unless an
    # input has it already.
    for name, tensor in blobs.items():
        if name not in input_shapes:
            tensor.name = name
    graph.outputs = [blobs[name] for name in output_names]
    return graph


def _translate_layer(context: LayerContext) -> list[Tensor]:
    """Return a layer's tops, each of which is a distinct output of one of the layer's nodes."""
    graph, layer = context.graph, context.layer
    if layer.type not in TRANSLATORS:
        raise _make_untranslatable_error(layer)
    first_index = len(graph.nodes)
    tops = TRANSLATORS[layer.type](context)
    produced = {tensor for node in graph.nodes[first_index:] for tensor in node.outputs}
    return [
        top if top in produced else graph.add_node("Identity", top)
        for top in ([tops] if isinstance(tops, Tensor) else tops)
    ]


def _make_untranslatable_error(layer: Layer) -> RecipeError:
    return RecipeError(
        f'layer "{layer.name}" has the type {layer.type}, which has no ONNX translation; export '
        "the deploy prototxt, which has an Input layer instead of data layers"
    )
