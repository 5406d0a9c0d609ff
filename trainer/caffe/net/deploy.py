"""Derives a deploy net, which has inputs and no losses, from a training or test net."""

from collections.abc import Iterable, Sequence

from trainer.caffe.data.factory import DATA_LAYERS, get_input_shapes
from trainer.caffe.net.blobs import Shape
from trainer.caffe.net.layers import get_layer_traits
from trainer.caffe.proto.net_pb2 import TEST, Layer, Net


def build_deploy_net(net: Net, top_shapes: Sequence[Sequence[Shape]]) -> Net | None:
    """Replace a net's data layers with Input layers, and remove its losses and metrics.

    Args:
        net: A validated net, filtered to one phase.
        top_shapes: The shapes of each layer's tops. Only those of data layers are used.

    Returns:
        A net whose outputs are the predictions that the losses read (as probabilities, for a
        softmax loss) and the blobs that no layer reads. None if only inputs would remain.
    """
    layers: list[Layer] = []
    required: set[str] = set()
    predictions: set[str] = set()
    consumed = _find_consumed_blobs(net.layer)
    consumed_in_inference = _find_consumed_blobs(
        layer for layer in net.layer if not get_layer_traits(layer).is_loss_or_metric
    )
    blob_names = {name for layer in net.layer for name in layer.top}
    logits_with_softmax_output = {
        name
        for layer in net.layer
        if layer.type == "Softmax" and consumed_in_inference.isdisjoint(layer.top)
        for name in layer.bottom
    }
    for layer, shapes in zip(reversed(net.layer), reversed(top_shapes), strict=True):
        traits = get_layer_traits(layer)
        if layer.type in DATA_LAYERS:
            for name, shape in zip(layer.top, shapes, strict=True):
                if name in required:
                    layers.append(Layer(name=name, type="Input", top=[name]))
                    layers[-1].input_param.shape.add(dim=shape)
        elif layer.type == "SoftmaxWithLoss":
            if (logits := layer.bottom[0]) not in logits_with_softmax_output:
                name = f"{logits}_prob" if "prob" in blob_names else "prob"
                layers.append(Layer(name=name, type="Softmax", bottom=[logits], top=[name]))
                layers[-1].softmax_param.CopyFrom(layer.softmax_param)
                blob_names.add(name)
                logits_with_softmax_output.add(logits)
            required.add(logits)
        elif traits.is_metric:
            required.update(layer.bottom[:1])
        elif traits.is_loss:
            prediction_names = _find_prediction_bottoms(net, layer)
            predictions.update(prediction_names)
            required.update(prediction_names)
        elif set(layer.top) & (required | set(layer.top) - consumed):
            layers.append(_strip_training_fields(layer))
            required.update(layer.bottom)
    if all(layer.type == "Input" for layer in layers):
        return None
    layers.reverse()
    layers += _create_output_layers(net, layers, predictions)
    return Net(name=net.name, state={"phase": TEST}, layer=layers)


def convert_memory_data(net: Net) -> Net:
    """Return a copy of `net` with Input layers for MemoryData, without unread labels."""
    converted, consumed = Net(), _find_consumed_blobs(net.layer)
    converted.CopyFrom(net)
    for layer in converted.layer:
        if layer.type == "MemoryData":
            if consumed.isdisjoint(layer.top[1:]):
                del layer.top[1:]
            shapes = [{"dim": shape} for shape in get_input_shapes(layer)]
            layer.CopyFrom(
                Layer(name=layer.name, type="Input", top=layer.top, input_param={"shape": shapes})
            )
    return converted


def _find_consumed_blobs(layers: Iterable[Layer]) -> set[str]:
    """Return the names of the blobs that `layers` read, other than in place."""
    return {name for layer in layers for name in layer.bottom if name not in layer.top}


def _find_prediction_bottoms(net: Net, loss: Layer) -> Sequence[str]:
    """Return the bottoms of a loss layer that are predictions, as opposed to targets."""
    if loss.type != "EuclideanLoss":
        return loss.bottom[: 2 if loss.type == "ContrastiveLoss" else 1]
    # This loss is symmetric, so its target may come first. The prediction is deeper in the graph.
    depths: dict[str, int] = {}
    for layer in net.layer:
        depth = 1 + max((depths.get(name, 0) for name in layer.bottom), default=0)
        depths |= dict.fromkeys(layer.top, depth)
    return sorted(loss.bottom, key=lambda name: -depths.get(name, 0))[:1]


def _create_output_layers(
    net: Net, deploy_layers: list[Layer], predictions: set[str]
) -> list[Layer]:
    """Create the layers that make all `predictions` outputs, and hide the blobs `net` silences."""
    produced = {name for layer in deploy_layers for name in layer.top}
    outputs = produced - _find_consumed_blobs(deploy_layers)
    silenced = {name for layer in net.layer if layer.type == "Silence" for name in layer.bottom}
    layers = [
        Layer(name=f"{name}_output", type="Split", bottom=[name], top=[f"{name}_output"])
        for name in sorted(predictions - outputs)
    ]
    if hidden := sorted((silenced & outputs) - predictions):
        layers.append(Layer(name="silence", type="Silence", bottom=hidden))
    return layers


def _strip_training_fields(layer: Layer) -> Layer:
    stripped = Layer()
    stripped.CopyFrom(layer)
    for field_name in ("loss_weight", "phase", "blobs"):
        stripped.ClearField(field_name)
    if stripped.batch_norm_param.HasField("use_global_stats"):
        stripped.batch_norm_param.ClearField("use_global_stats")
    return stripped
