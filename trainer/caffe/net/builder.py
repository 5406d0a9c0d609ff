"""Builds a net's definition into a Keras graph, layer by layer."""

import math
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
from keras import ops

from trainer.caffe.data.base import DataLayer
from trainer.caffe.data.factory import DataLayerFactory
from trainer.caffe.data.image_layer import ImageLayer
from trainer.caffe.data.net_inputs import NetInputs
from trainer.caffe.net.blobs import Blob, Shape
from trainer.caffe.net.layer_graph import LayerGraph
from trainer.caffe.net.layers import get_layer_traits
from trainer.caffe.net.parameters import ParameterStore
from trainer.caffe.proto.net_pb2 import Layer, Net
from trainer.errors import RecipeError
from trainer.models import graph
from trainer.models.dtype_policies import scope_policy
from trainer.tasks.base import Tensors

_RESERVED_METRIC_NAMES = ("loss", "rate", "step")


@dataclass(frozen=True)
class NetOutput:
    """A blob that no layer reads."""

    name: str
    shape: Shape
    loss_weight: float

    @property
    def key(self) -> str:
        """Its name among the outputs of `CaffeNet.compute_objective`."""
        return f"{self.name}_output" if self.name in _RESERVED_METRIC_NAMES else self.name


class CaffeNet(LayerGraph):
    """A Caffe net as a Keras model.

    Args:
        definition: A validated net, filtered to one phase.
        parameters: Holds the weights. Nets that use one store share weights by layer name.
        data_layer_factory: Opens the net's data layers.

    Attributes:
        model: Maps the data layers' tops to `outputs`, in Caffe's axis order, and the total loss.
        inputs: The symbolic tops of the data layers.
        outputs: The blobs that no layer reads, sorted by name.

    Raises:
        RecipeError: A layer's settings or bottoms are invalid.
    """

    @scope_policy("float32")
    def __init__(
        self, definition: Net, parameters: ParameterStore, data_layer_factory: DataLayerFactory
    ) -> None:
        graph.raise_recursion_limit()
        self.inputs: list[Any] = []
        self._data_layer_factory = data_layer_factory
        self._data_layers: list[DataLayer] = []
        super().__init__(definition, parameters, self._add_data_layer)
        if not self.inputs:
            raise RecipeError(f"the net {definition.name} has no data layer in this phase")

        self.data_layers = NetInputs(self._data_layers)
        self.outputs = [
            NetOutput(name, self.blobs[name].shape, loss_weight)
            for name, loss_weight in sorted(self.output_loss_weights.items())
        ]
        self._output_tensors = [self.blobs[output.name].to_caffe_order() for output in self.outputs]
        self.has_loss = bool(self.loss_terms)
        if self.has_loss:
            loss = sum(self.loss_terms[1:], self.loss_terms[0])
        else:
            loss = ops.sum(self.inputs[0]) * 0
        # The inputs are outputs too, because Keras rejects an input that leads to no output.
        self.model = keras.Model(self.inputs, [*self._output_tensors, loss, *self.inputs])

    def compute_objective(self, model: keras.Model, batch: Tensors, training: bool) -> Tensors:
        """Compute the net's outputs and total loss. This is the `Objective` of a task.

        Args:
            model: `self.model`, or an engine's rewritten copy.
            batch: One sample of `data_layers`, which is one batch of each data layer.
            training: Ignored, because the phase was fixed when the net was built.

        Returns:
            `loss`, and each output by its key, with a leading axis of size 1.
        """
        self.require_compilable()
        # `training=True` only enables the Dropout layers that the phase includes.
        values = model(self.data_layers.compute_tops(batch), training=True)
        keys = [*(output.key for output in self.outputs), "loss"]
        return {key: ops.expand_dims(value, 0) for key, value in zip(keys, values, strict=False)}

    def require_compilable(self) -> None:
        """Raise a RecipeError if the net has a layer that cannot be trained or traced."""
        for layer in self.definition.layer:
            if not get_layer_traits(layer).is_compilable:
                raise RecipeError(
                    f'layer "{layer.name}" ({layer.type}) is for inference only; use `predict`, '
                    "`export --format onnx --raw`, `caffe extract_features` or `open_caffe_net`"
                )

    def build_inference_model(self) -> keras.Model:
        """Build a model from the inputs (N, H, W, C if they have four axes) to the outputs."""
        inputs, outputs = self.inputs, self._output_tensors
        return keras.Model(
            inputs[0] if len(inputs) == 1 else inputs, outputs[0] if len(outputs) == 1 else outputs
        )

    def describe_layers(self) -> list[dict[str, Any]]:
        """List each layer's `name`, `type`, output `shape` and number of `parameters`.

        Shapes are in Caffe's order, without the batch axis. Shared blobs are counted once.
        """
        rows, counted = [], set()
        for built in self.built_layers:
            parameters = self.parameters.by_layer.get(built.layer.name, ())
            uncounted = [parameter for parameter in parameters if parameter not in counted]
            counted.update(uncounted)
            rows.append(
                {
                    "name": built.layer.name,
                    "type": built.layer.type,
                    "shape": list(built.top_shapes[0][1:]) or [1] if built.top_shapes else None,
                    "parameters": sum(math.prod(parameter.shape) for parameter in uncounted),
                }
            )
        return rows

    def _add_data_layer(self, layer: Layer, training: bool) -> list[Blob]:
        data_layer = self._data_layer_factory.create(layer, training)
        self._data_layers.append(data_layer)
        tops = [Blob.create_symbolic(shape) for shape in data_layer.top_shapes]
        self.inputs += [blob.tensor for blob in tops]
        if isinstance(data_layer, ImageLayer) and len(tops) == 2:
            label_values = tuple(np.unique(data_layer.records.labels).tolist())
            tops[1] = replace(tops[1], label_values=label_values)
        return tops
