"""The properties of a layer type that validation, deployment and sharding depend on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from trainer.caffe.proto.net_pb2 import Layer


@dataclass(frozen=True, kw_only=True)
class LayerTraits:
    """The base class of `LayerType` and `DataLayerType`.

    Attributes:
        is_loss: Whether the first top has a default `loss_weight` of 1, and may be unnamed.
        is_metric: Whether the layer scores predictions without contributing to the loss.
        is_compilable: False if the shapes of the tops depend on the values of the bottoms.
        is_per_sample: Whether a layer's settings allow replicas to divide its batch.
        validate: Yields a description of each setting of a layer that is not supported.
    """

    is_loss: bool = False
    is_metric: bool = False
    is_compilable: bool = True
    is_per_sample: Callable[[Layer], bool] = lambda layer: True
    validate: Callable[[Layer], Iterable[str]] = lambda layer: ()

    @property
    def is_loss_or_metric(self) -> bool:
        """Whether the layer reduces predictions and targets to a score."""
        return self.is_loss or self.is_metric
