"""What a net's outputs are: class probabilities, or blobs to hand on unchanged."""

import math
from collections.abc import Sequence

from trainer.caffe.net.builder import CaffeNet
from trainer.caffe.proto.net_pb2 import Layer, Net

# Layers that keep every value, in the test phase.
_PASS_THROUGH = ("Flatten", "Reshape", "Split", "Dropout")


def find_producer(layers: Sequence[Layer], blob_name: str) -> Layer | None:
    """The last of `layers` that computed the values of a blob."""
    for layer in reversed(layers):
        if blob_name in layer.top:
            if layer.type not in _PASS_THROUGH or not layer.bottom:
                return layer
            blob_name = layer.bottom[0]
    return None


def is_class_distribution(built: CaffeNet, blob_name: str) -> bool:
    """Whether an output is one softmax for each image, and not one for each pixel or group."""
    producer = find_producer(built.definition.layer, blob_name)
    if producer is None or producer.type != "Softmax":
        return False
    shape = next(entry.top_shapes[0] for entry in built.built_layers if entry.layer == producer)
    value_count = math.prod(shape) // built.built_layers[0].top_shapes[0][0]
    return shape[producer.softmax_param.axis] == value_count


def find_softmax_loss(training_net: Net, net: Net, blob_name: str) -> Layer | None:
    """The SoftmaxWithLoss of `training_net` that was trained on a blob of `net`, if any."""
    producer = find_producer(net.layer, blob_name)
    layers = list(training_net.layer)
    for index, layer in enumerate(layers):
        if producer and layer.type == "SoftmaxWithLoss" and layer.bottom:
            trained = find_producer(layers[:index], layer.bottom[0])
            if trained and (trained.name, trained.type) == (producer.name, producer.type):
                return layer
    return None


def find_main_head(training_net: Net, net: Net, output_names: Sequence[str]) -> str | None:
    """Among softmax outputs that all predict one label, as GoogLeNet's do, the main one.

    Args:
        training_net: The net with its losses.
        net: Its deploy form.
        output_names: Outputs of `net`, each a softmax over classes.

    Returns:
        The last of those with the largest loss weight, or None if they predict different things.
    """
    losses = {}
    for name in output_names:
        softmax = find_producer(net.layer, name)
        assert softmax is not None
        if (loss := find_softmax_loss(training_net, net, softmax.bottom[0])) is None:
            return None
        losses[name] = loss
    if len({tuple(loss.bottom[1:]) for loss in losses.values()}) != 1:
        return None
    layers = list(training_net.layer)
    return max(
        losses, key=lambda name: ([*losses[name].loss_weight, 1][0], layers.index(losses[name]))
    )


def expose_silenced_outputs(net: Net) -> Net:
    """`net` without its Silence layers, if they would leave it no output at all."""
    return net if list_output_names(net) else remove_silence_layers(net)


def list_output_names(net: Net) -> list[str]:
    """The sorted names of the blobs that no layer reads."""
    unread: set[str] = set()
    for layer in net.layer:
        unread = unread - set(layer.bottom) | set(layer.top)
    return sorted(unread)


def remove_silence_layers(net: Net) -> Net:
    """A copy of `net` in which the blobs that only Silence read are outputs."""
    layers = [layer for layer in net.layer if layer.type != "Silence"]
    return Net(name=net.name, state=net.state, layer=layers)
