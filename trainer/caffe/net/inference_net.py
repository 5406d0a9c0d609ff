"""Runs a net forward on arrays of any size that it accepts, and returns any of its blobs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import ArrayLike, NDArray

from trainer.caffe.data.base import DataLayer
from trainer.caffe.data.factory import DataLayerFactory, get_input_shapes
from trainer.caffe.net import outputs
from trainer.caffe.net.blobs import Blob, Shape, format_shape
from trainer.caffe.net.deploy import convert_memory_data
from trainer.caffe.net.layer_graph import LayerGraph
from trainer.caffe.net.parameters import ParameterStore
from trainer.caffe.proto.net_pb2 import Layer, Net
from trainer.caffe.proto.text_parser import suggest_name
from trainer.errors import RecipeError

Array = NDArray[np.float32]

# The height and width for a net that cannot be built at the size that it declares.
_FALLBACK_IMAGE_SIZE = 512


class InferenceNet:
    """A Caffe net that runs its layers one by one, so no size is fixed in advance.

    Args:
        definition: A validated net, filtered to the TEST phase.
        load_weights: Assigns the stored weights.
        use_fillers: False skips the fillers, if `load_weights` assigns all weights.

    Attributes:
        definition: The net, with Input layers for MemoryData.
        input_shapes: The shape of each input as the net declares it, by name. A placeholder size
            at which the net cannot run is replaced by one at which it can.
        output_names: The sorted names of the blobs that no layer reads. If there are none, the
            blobs that only Silence layers read.
        blob_shapes: The shape of every blob for `input_shapes`, by name.

    Raises:
        RecipeError: A layer is invalid, or the weights do not match the net.
    """

    def __init__(
        self,
        definition: Net,
        load_weights: Callable[[ParameterStore], object] | None = None,
        *,
        use_fillers: bool = True,
    ) -> None:
        self.definition = outputs.expose_silenced_outputs(convert_memory_data(definition))
        self.output_names = outputs.list_output_names(self.definition)
        self._data_layers: dict[tuple[str, ...], DataLayer] = {}
        self._batch_index = 0
        self.input_shapes = {
            name: shape
            for layer in self.definition.layer
            if layer.type == "Input"
            for name, shape in zip(layer.top, get_input_shapes(layer), strict=True)
        }
        self._graph = self._create_parameters(use_fillers)
        self.blob_shapes = {name: blob.shape for name, blob in self._graph.blobs.items()}
        if load_weights:
            load_weights(self._graph.parameters)

    def forward(
        self, blobs: str | Iterable[str] | None = None, **inputs: ArrayLike
    ) -> dict[str, Array]:
        """Run the net, as pycaffe's `Net.forward` does. A data layer reads its next batch.

        Args:
            blobs: The names of blobs to return besides the outputs. A blob that layers change in
                place has its last value.
            **inputs: An array for each input, in Caffe's axis order (N, C, H, W for images). The
                batch size is free, and so are the height and width if the layers allow it.

        Returns:
            The outputs and `blobs` by name, as float32 arrays in Caffe's axis order.

        Raises:
            RecipeError: A name is unknown, an input is missing, or the net cannot take its shape.
        """
        return self.compute_blobs(inputs, [blobs] if isinstance(blobs, str) else blobs or ())

    def compute_blobs(
        self, inputs: Mapping[str, ArrayLike], blob_names: Iterable[str] = ()
    ) -> dict[str, Array]:
        """Like `forward`, but take the inputs as a mapping, in which any name is allowed."""
        names = list(dict.fromkeys([*self.output_names, *blob_names]))
        self.require_blobs(names)
        arrays = self._convert_inputs(inputs)

        def create_data_tops(layer: Layer, training: bool) -> list[Blob]:
            if layer.type == "Input":
                return [
                    Blob.from_caffe_order(ops.convert_to_tensor(arrays[name]), arrays[name].shape)
                    for name in layer.top
                ]
            data_layer = self._data_layers[tuple(layer.top)]
            batch = data_layer.read_batches(np.array([self._batch_index]))
            tops = data_layer.compute_tops({key: values[0] for key, values in batch.items()})
            return list(map(Blob, tops, data_layer.top_shapes, strict=True))

        try:
            graph = LayerGraph(
                self.definition, self._graph.parameters, create_data_tops, set(names)
            )
        except RecipeError as error:
            shapes = {name: array.shape for name, array in arrays.items()}
            raise RecipeError(
                f"the net cannot take {_format_shapes(shapes)}; it declares "
                f"{_format_shapes(self.input_shapes)}: {error}"
            ) from None
        self._batch_index += 1
        return {
            name: np.array(ops.convert_to_numpy(graph.blobs[name].to_caffe_order()), np.float32)
            for name in names
        }

    def require_blobs(self, names: Iterable[str]) -> None:
        """Raise a RecipeError if the net has no blob of one of `names`."""
        for name in names:
            if name not in self.blob_shapes:
                hint = suggest_name(name, self.blob_shapes)
                raise RecipeError(
                    f'the net has no blob "{name}"{hint}; its blobs are named by `top`, and its '
                    f"outputs are {self.output_names}"
                )

    def get_blobs(self) -> dict[str, list[Any]]:
        """Return the weights by layer name, in Caffe's axis order."""
        return self._graph.get_blobs()

    def set_blobs(self, blobs: Mapping[str, Sequence[ArrayLike]]) -> None:
        """Replace the weights of some layers.

        Args:
            blobs: All arrays of each of those layers, by layer name, in Caffe's axis order.

        Raises:
            RecipeError: A layer has no weights, or has others in number or shape.
        """
        parameters = self._graph.parameters
        if unknown := sorted(set(blobs) - set(parameters.by_layer)):
            raise RecipeError(f"the net has no layers with weights named {unknown}")
        arrays = {name: [np.asarray(x, np.float32) for x in group] for name, group in blobs.items()}
        parameters.load_blobs(arrays, "`blobs`")

    def _create_parameters(self, use_fillers: bool) -> LayerGraph:
        try:
            return self._build_symbolic_graph(ParameterStore(0, use_fillers=use_fillers))
        except RecipeError as error:
            self.input_shapes = {
                name: _replace_placeholder(shape) for name, shape in self.input_shapes.items()
            }
            try:
                return self._build_symbolic_graph(ParameterStore(0, use_fillers=use_fillers))
            except RecipeError:
                raise error from None

    def _build_symbolic_graph(self, parameters: ParameterStore) -> LayerGraph:
        factory = DataLayerFactory(0)

        def create_data_tops(layer: Layer, training: bool) -> list[Blob]:
            if layer.type == "Input":
                shapes = [self.input_shapes[name] for name in layer.top]
                if invalid := [shape for shape in shapes if min(shape, default=1) < 1]:
                    raise RecipeError(
                        f"every dim of shape={format_shape(invalid[0])} must be at least 1"
                    )
            else:
                self._data_layers[tuple(layer.top)] = data_layer = factory.create(layer, training)
                shapes = data_layer.top_shapes
            return list(map(Blob.create_symbolic, shapes))

        return LayerGraph(self.definition, parameters, create_data_tops)

    def _convert_inputs(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        if set(inputs) != set(self.input_shapes):
            raise RecipeError(
                f"expected the inputs {list(self.input_shapes)}, but got {list(inputs)}"
            )
        arrays = {}
        for name, declared in self.input_shapes.items():
            try:
                arrays[name] = array = np.asarray(inputs[name], np.float32)
            except (TypeError, ValueError) as error:
                raise RecipeError(
                    f'the input "{name}" is not an array of numbers: {error}'
                ) from None
            if array.ndim != len(declared) or not array.size:
                raise RecipeError(
                    f'the input "{name}" has shape {format_shape(array.shape)}, but must be a '
                    f"non-empty array with {len(declared)} axes, such as {format_shape(declared)}"
                )
        return arrays


def _replace_placeholder(shape: Shape) -> Shape:
    batch_size = tuple(max(size, 1) for size in shape[:1])
    if len(shape) != 4:
        return (*batch_size, *shape[1:])
    return (*batch_size, shape[1], _FALLBACK_IMAGE_SIZE, _FALLBACK_IMAGE_SIZE)


def _format_shapes(shapes: Mapping[str, Shape]) -> str:
    return ", ".join(f"{name}={format_shape(shape)}" for name, shape in shapes.items())
