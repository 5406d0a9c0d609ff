"""Applies a net's layers in order, to symbolic tensors or to values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from keras import ops

from datatools.utils.formatting import pluralize
from trainer.caffe.data.factory import DATA_LAYERS
from trainer.caffe.net.blobs import Blob, Shape
from trainer.caffe.net.layers import LAYERS, UNLIMITED, get_layer_traits
from trainer.caffe.net.layers.context import LayerContext
from trainer.caffe.net.layers.normalization import can_fuse_scale
from trainer.caffe.net.parameters import ParameterStore
from trainer.caffe.proto.net_pb2 import TRAIN, Layer, Net
from trainer.errors import RecipeError
from trainer.models import graph
from trainer.models.dtype_policies import scope_policy


@dataclass(frozen=True)
class BuiltLayer:
    """A layer's definition, with the Caffe shapes of its bottoms and tops."""

    layer: Layer
    bottom_shapes: list[Shape]
    top_shapes: list[Shape]


class LayerGraph:
    """The blobs that result from applying every layer of a net.

    Args:
        definition: A validated net, filtered to one phase.
        parameters: Holds the weights. Nets that use one store share weights by layer name.
        create_data_tops: Returns a data layer's tops, given whether it is in the TRAIN phase.
        retained_names: If given, the tensor of any other blob is freed after its last use.

    Attributes:
        blobs: The last value of each blob, by name.
        output_loss_weights: The loss weight of each blob that no layer reads.
        loss_terms: The weighted sum of each blob that has a loss weight.

    Raises:
        RecipeError: A layer's settings or bottoms are invalid.
    """

    @scope_policy("float32")
    def __init__(
        self,
        definition: Net,
        parameters: ParameterStore,
        create_data_tops: Callable[[Layer, bool], list[Blob]],
        retained_names: set[str] | None = None,
    ) -> None:
        if len(definition.layer) > graph.MAX_DEPTH:
            raise RecipeError(
                f"the net has {len(definition.layer):,} layers, over the limit of "
                f"{graph.MAX_DEPTH:,}"
            )
        self.definition, self.parameters = definition, parameters
        self.built_layers: list[BuiltLayer] = []
        self.blobs: dict[str, Blob] = {}
        self.output_loss_weights: dict[str, float] = {}
        self.loss_terms: list[Any] = []
        self._create_data_tops = create_data_tops
        self._weighted_layer_names: set[str] = set()
        pending = list(definition.layer)
        last_reads = {name: index for index, layer in enumerate(pending) for name in layer.bottom}
        while pending:
            layer = pending.pop(0)
            fused_scale = pending.pop(0) if pending and can_fuse_scale(layer, pending[0]) else None
            with _prefix_errors_with_layer(layer):
                self._add_layer(layer, fused_scale)
            if retained_names is not None:
                for name in set(layer.bottom) - retained_names:
                    if last_reads[name] < len(self.built_layers):
                        self.blobs[name] = self.blobs[name].with_tensor(None)

    def get_blobs(self) -> dict[str, list[Any]]:
        """Return the current weights by layer name, in Caffe's axis order."""
        names = sorted(self._weighted_layer_names)
        return {name: self.parameters.get_layer_blobs(name) for name in names}

    def _add_layer(self, layer: Layer, fused_scale: Layer | None) -> None:
        phase = layer.phase if layer.HasField("phase") else self.definition.state.phase
        bottoms = self._consume_bottoms(layer)
        if layer.type in DATA_LAYERS:
            tops = self._create_data_tops(layer, phase == TRAIN)
        else:
            layer_type = LAYERS[layer.type]
            _require_blob_count("bottom", len(layer.bottom), layer_type.bottom_range)
            _require_blob_count("top", len(layer.top), layer_type.top_range)
            context = LayerContext(layer, bottoms, phase == TRAIN, self.parameters, fused_scale)
            tops = layer_type.build(context)
            self._register_weighted_layers(context)
        loss_weights = _get_loss_weights(layer)
        for blob, loss_weight in zip(tops, loss_weights, strict=False):
            if loss_weight:
                self.loss_terms.append(ops.sum(blob.tensor) * loss_weight)
        for index, (name, blob) in enumerate(zip(layer.top, tops, strict=False)):
            is_in_place = list(layer.bottom[index : index + 1]) == [name]
            if name in self.blobs and not is_in_place:
                raise RecipeError(f'top="{name}" is already produced by an earlier layer')
            self.blobs[name], self.output_loss_weights[name] = blob, loss_weights[index]
        top_shapes = [blob.shape for blob in tops[: len(layer.top)]]
        self.built_layers.append(BuiltLayer(layer, [blob.shape for blob in bottoms], top_shapes))
        if fused_scale:
            self.built_layers.append(BuiltLayer(fused_scale, top_shapes, top_shapes))

    def _consume_bottoms(self, layer: Layer) -> list[Blob]:
        """Return a layer's bottoms, and remove them from the net's outputs."""
        if layer.propagate_down and len(layer.propagate_down) != len(layer.bottom):
            raise RecipeError(
                f"expected one propagate_down for each of {pluralize(len(layer.bottom), 'bottom')}"
                f", but got {len(layer.propagate_down)}"
            )
        bottoms = []
        for index, name in enumerate(layer.bottom):
            if name not in self.blobs:
                raise RecipeError(f'bottom="{name}" is not a top of any earlier layer')
            blob = self.blobs[name]
            if layer.propagate_down and not layer.propagate_down[index]:
                blob = replace(blob, tensor=ops.stop_gradient(blob.tensor))
            bottoms.append(blob)
            self.output_loss_weights.pop(name, None)
        return bottoms

    def _register_weighted_layers(self, context: LayerContext) -> None:
        """Record the layers that `context` created parameters for, and check their blob counts."""
        for name, count in context.parameter_counts.items():
            if name in self._weighted_layer_names:
                raise RecipeError(f'name="{name}" is already used by an earlier layer with weights')
            if count != (shared_count := len(self.parameters.by_layer[name])):
                raise RecipeError(
                    f"the layer has {pluralize(count, 'blob')} here, but {shared_count} in the "
                    "training net"
                )
            self._weighted_layer_names.add(name)
        layer = context.layer
        if len(layer.param) > (count := context.parameter_counts[layer.name]):
            raise RecipeError(
                f"param is given {pluralize(len(layer.param), 'time')}, but the layer has "
                f"{pluralize(count, 'blob')}"
            )


def _get_loss_weights(layer: Layer) -> list[float]:
    """Return each top's loss weight. A loss layer that names no top has an implicit one."""
    is_loss = get_layer_traits(layer).is_loss
    top_count = len(layer.top) or int(is_loss)
    if not layer.loss_weight:
        return [float(is_loss and index == 0) for index in range(top_count)]
    if len(layer.loss_weight) != top_count:
        raise RecipeError(
            f"expected one loss_weight for each of {pluralize(top_count, 'top')}, but got "
            f"{len(layer.loss_weight)}"
        )
    return list(layer.loss_weight)


def _require_blob_count(field_name: str, count: int, count_range: tuple[int, int]) -> None:
    min_count, max_count = count_range
    if min_count <= count <= max_count:
        return
    if max_count == UNLIMITED:
        expected = f"at least {pluralize(min_count, field_name)}"
    elif max_count > min_count:
        expected = f"{min_count} to {max_count} {field_name}s"
    else:
        expected = pluralize(min_count, field_name)
    raise RecipeError(f"expected {expected}, but got {count}")


@contextmanager
def _prefix_errors_with_layer(layer: Layer) -> Iterator[None]:
    try:
        yield
    except RecipeError as error:
        raise RecipeError(f'layer "{layer.name}" ({layer.type}): {error}') from None
