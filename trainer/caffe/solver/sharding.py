"""Divides a training net's batch among replicas, where that does not change its loss."""

from trainer.caffe.data.factory import get_source_settings
from trainer.caffe.net.builder import CaffeNet
from trainer.caffe.net.layer_graph import BuiltLayer
from trainer.caffe.net.layers import get_layer_traits
from trainer.caffe.proto.net_pb2 import Net
from trainer.errors import RecipeError
from trainer.utils.validation import require_divisible_batch


def divide_batch_sizes(net: Net, replicas: int) -> Net:
    """Return a copy of `net` whose data layers read one replica's share.

    Raises:
        RecipeError: A `batch_size` is not divisible by `replicas`.
    """
    divided = Net()
    divided.CopyFrom(net)
    for layer in divided.layer:
        if (settings := get_source_settings(layer)) is not None:
            require_divisible_batch(settings.batch_size, replicas)
            settings.batch_size //= replicas
    return divided


def require_per_sample_layers(net: CaffeNet) -> None:
    """Check that the net's loss is the mean of the losses of its samples.

    Raises:
        RecipeError: A layer depends on the whole batch.
    """
    batch_sizes = {layer.batch_size for layer in net.data_layers.data_set_layers}
    for built in net.built_layers:
        if not _is_per_sample(built, batch_sizes):
            raise RecipeError(
                f'layer "{built.layer.name}" ({built.layer.type}) works on the batch as a whole, '
                "so replicas cannot divide it. `trainer caffe train -gpu` gives each a whole batch."
            )


def _is_per_sample(built: BuiltLayer, batch_sizes: set[int]) -> bool:
    traits = get_layer_traits(built.layer)
    if not traits.is_per_sample(built.layer):
        return False
    if traits.is_loss_or_metric:
        return True
    keeps_batch_axis = all(shape and shape[0] in batch_sizes for shape in built.top_shapes)
    return keeps_batch_axis and not any(built.layer.loss_weight)
