"""The argument of a layer's build function: its settings, its bottoms and its parameters."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import keras
import numpy as np
from keras import ops

from trainer.caffe.net.blobs import NCHW_TO_NHWC, Blob, Shape, Tensor, reshape_keeping_batch_axis
from trainer.caffe.net.parameters import Parameter, ParameterStore
from trainer.caffe.proto.net_pb2 import Filler, Layer
from trainer.caffe_layers import Weight
from trainer.compat import keras as keras_compat


@dataclass
class LayerContext:
    """Everything that is needed to build one layer.

    Attributes:
        training: Whether the layer is in the TRAIN phase.
        fused_scale: The Scale layer that a BatchNorm layer also computes.
        parameter_counts: The number of parameters added so far, by layer name.
    """

    layer: Layer
    bottoms: list[Blob]
    training: bool
    parameters: ParameterStore
    fused_scale: Layer | None = None
    parameter_counts: Counter[str] = field(default_factory=Counter)

    @property
    def bottom(self) -> Blob:
        """The first bottom."""
        return self.bottoms[0]

    def add_parameter(
        self,
        shape: Shape,
        filler: Filler,
        axes: tuple[int, ...] | None = None,
        *,
        trainable: bool = True,
        owner: Layer | None = None,
    ) -> Parameter:
        """Declare the layer's next blob, which may be shared with an earlier layer or net.

        Args:
            shape: Its Caffe shape.
            filler: The initializer of a new blob.
            axes: The permutation from Caffe's layout to Keras's. The default is the identity.
            trainable: False for statistics, which the solver does not update.
            owner: The layer that the blob belongs to, if it is not `self.layer`.
        """
        layer = owner or self.layer
        index = self.parameter_counts[layer.name]
        self.parameter_counts[layer.name] += 1
        return self.parameters.get_or_create(
            layer, index, shape, filler, axes or tuple(range(len(shape))), trainable
        )

    def read_parameter(
        self, parameter: Parameter, shape: Shape, axes: tuple[int, ...] | None = None
    ) -> Tensor:
        """Return a parameter as a symbolic tensor: a blob of `shape`, transposed by `axes`."""
        axes = axes or tuple(range(len(shape)))
        anchor = self.bottom.tensor
        weight_layer = Weight(tuple(parameter.variable.shape))
        value = build_with_variables(weight_layer, anchor, [parameter])(anchor)
        if (parameter.shape, parameter.axes) == (shape, axes):
            return value
        in_caffe_order = ops.transpose(value, np.argsort(parameter.axes).tolist())
        return ops.transpose(ops.reshape(in_caffe_order, shape), axes)

    def add_parameter_tensor(self, shape: Shape, filler: Filler) -> Tensor:
        """Declare the layer's next blob, and return it as a symbolic tensor in Caffe's layout."""
        return self.read_parameter(self.add_parameter(shape, filler), shape)


LayerBuilder = Callable[[LayerContext], list[Blob]]


def build_with_variables(
    layer: keras.Layer, inputs: Tensor, parameters: list[Parameter]
) -> keras.Layer:
    """Build a Keras layer on the variables of `parameters`, so that nets can share them."""
    variables = [parameter.variable for parameter in parameters]
    keras_compat.build_with_variables(layer, inputs.shape, variables)
    return layer


def align_operand(operand: Tensor, shape: Shape, axis: int, target: Blob) -> Tensor:
    """Reshape an operand of Caffe `shape` to broadcast against `target`, starting at `axis`."""
    if not shape or (len(shape) == 1 and target.to_nhwc_axis(axis) == len(target.shape) - 1):
        return operand
    full_shape = (1,) * axis + shape + (1,) * (len(target.shape) - axis - len(shape))
    reshape = ops.reshape if axis else reshape_keeping_batch_axis
    operand = reshape(operand, full_shape)
    return ops.transpose(operand, NCHW_TO_NHWC) if len(full_shape) == 4 else operand
