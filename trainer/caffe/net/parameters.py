"""The learnable blobs of a set of nets, shared by layer name and by parameter name."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from datatools.formats.binaryproto import blob_to_array
from datatools.utils.formatting import pluralize
from datatools.utils.log import get_logger
from trainer.caffe.net import fillers
from trainer.caffe.net.blobs import Shape, format_shape
from trainer.caffe.proto.net_pb2 import PERMISSIVE, Filler, Layer, ParamSpec
from trainer.errors import RecipeError

logger = get_logger(__name__)

Array = NDArray[Any]


@dataclass(eq=False)
class Parameter:
    """A Keras variable that holds a Caffe blob of `shape`, transposed by `axes`."""

    variable: keras.Variable
    shape: Shape
    axes: tuple[int, ...]
    spec: ParamSpec

    def to_keras(self, blob: Array) -> Array:
        """Convert an array from Caffe's layout to the variable's."""
        return blob.reshape(self.shape).transpose(self.axes)

    def to_caffe(self, value: Array) -> Array:
        """Convert an array from the variable's layout to Caffe's."""
        return np.asarray(value).transpose(np.argsort(self.axes).tolist())

    @property
    def blob(self) -> Array:
        """The current value, in Caffe's layout."""
        return self.to_caffe(self.variable.numpy())


class ParameterStore:
    """Creates parameters from fillers with `seed`, and shares them between layers and nets.

    Args:
        seed: The seed of the fillers.
        use_fillers: False starts parameters at zero, which is faster if all will be loaded.
    """

    def __init__(self, seed: int, *, use_fillers: bool = True) -> None:
        self._seed, self._use_fillers = seed, use_fillers
        self.by_layer: dict[str, list[Parameter]] = {}
        # With `share_mode: PERMISSIVE`, layers may use one parameter with different shapes.
        self._shapes_by_layer: dict[str, list[Shape]] = {}
        self._by_name: dict[str, Parameter] = {}

    def list_unique(self) -> list[Parameter]:
        """List each parameter once, in the order of its first use."""
        return list(dict.fromkeys(p for parameters in self.by_layer.values() for p in parameters))

    def get_or_create(
        self,
        layer: Layer,
        index: int,
        shape: Shape,
        filler: Filler,
        axes: tuple[int, ...],
        trainable: bool,
    ) -> Parameter:
        """Return a layer's blob, creating it unless an earlier net or layer shares it.

        Args:
            layer: The layer that uses the blob.
            index: The blob's index in the layer.
            shape: Its Caffe shape.
            filler: The initializer of a new blob.
            axes: The permutation from Caffe's layout to that of a new variable.
            trainable: False for statistics, which the solver does not update.

        Raises:
            RecipeError: The shape or the multipliers conflict with those of a shared blob.
        """
        spec = layer.param[index] if index < len(layer.param) else ParamSpec()
        parameters = self.by_layer.setdefault(layer.name, [])
        parameter = parameters[index] if index < len(parameters) else self._by_name.get(spec.name)
        if parameter is None:
            parameter = self._create_parameter(layer, index, shape, filler, axes, spec, trainable)
        elif parameter.shape != shape and (
            spec.share_mode != PERMISSIVE or math.prod(shape) != math.prod(parameter.shape)
        ):
            raise RecipeError(
                f"blob {index} has shape {format_shape(shape)}, but is shared with a blob of "
                f"shape {format_shape(parameter.shape)}"
            )
        if index == len(parameters):
            parameters.append(parameter)
            self._shapes_by_layer.setdefault(layer.name, []).append(shape)
            if trainable:
                _merge_multipliers(parameter.spec, spec)
        if spec.name:
            self._by_name.setdefault(spec.name, parameter)
        return parameter

    def _create_parameter(
        self,
        layer: Layer,
        index: int,
        shape: Shape,
        filler: Filler,
        axes: tuple[int, ...],
        spec: ParamSpec,
        trainable: bool,
    ) -> Parameter:
        if not trainable and spec.HasField("lr_mult") and spec.lr_mult and len(layer.param) != 3:
            raise RecipeError(
                f"lr_mult={spec.lr_mult:g} of blob {index} must be 0, because the blob holds "
                "statistics that are not trainable"
            )
        blob = None
        if index < len(layer.blobs):
            stored = blob_to_array(layer.blobs[index])
            blob = _reshape_stored_blob(stored, shape, "the net's own file", index)
        elif self._use_fillers:
            blob = fillers.generate_values(filler, shape, self._seed, f"filler {layer.name}", index)
        variable = keras.Variable(
            "zeros" if blob is None else blob.transpose(axes),
            shape=tuple(shape[axis] for axis in axes),
            dtype="float32",
            trainable=trainable,
            name="blob",
        )
        return Parameter(variable, shape, axes, ParamSpec() if trainable else ParamSpec(lr_mult=0))

    def load_blobs(self, blobs: Mapping[str, Sequence[Array]], source: str | Path) -> set[str]:
        """Assign stored weights to the layers of the same names.

        Args:
            blobs: Each layer's blobs, by layer name.
            source: Where they came from, for messages.

        Returns:
            The names of the layers that were loaded.

        Raises:
            RecipeError: No layer name matches, or a layer's blobs differ in number or shape.
        """
        layer_names = [name for name in self.by_layer if blobs.get(name)]
        if self.by_layer and not layer_names:
            raise RecipeError(f"{source} has weights for none of this net's layers")
        for name in layer_names:
            try:
                self._load_layer_blobs(name, blobs[name], source)
            except RecipeError as error:
                raise RecipeError(
                    f'layer "{name}": {error}. Check that the weights are for this net. To train '
                    "the layer from its fillers, rename it."
                ) from None
        return set(layer_names)

    def _load_layer_blobs(
        self, layer_name: str, blobs: Sequence[Array], source: str | Path
    ) -> None:
        parameters = self.by_layer[layer_name]
        # An HDF5 snapshot omits the shared blobs that an earlier layer owns.
        missing = set(parameters[len(blobs) :]) - set(self._by_name.values())
        if len(blobs) > len(parameters) or missing:
            raise RecipeError(
                f"expected {pluralize(len(parameters), 'blob')}, but got {len(blobs)} in {source}"
            )
        for index, (parameter, blob) in enumerate(zip(parameters, blobs, strict=False)):
            if blob.size:
                shape = self._shapes_by_layer[layer_name][index]
                reshaped = _reshape_stored_blob(blob, shape, source, index)
                parameter.variable.assign(parameter.to_keras(reshaped))

    def get_layer_blobs(self, layer_name: str) -> list[Array]:
        """Return a layer's current weights, in Caffe's layout."""
        pairs = zip(self.by_layer[layer_name], self._shapes_by_layer[layer_name], strict=True)
        return [parameter.blob.reshape(shape) for parameter, shape in pairs]

    def report_unloaded(self, loaded_layer_names: set[str], *, strict: bool = False) -> None:
        """Log the layers whose weights were not loaded.

        Raises:
            RecipeError: There are such layers, and `strict` is set.
        """
        loaded = {parameter for name in loaded_layer_names for parameter in self.by_layer[name]}
        unloaded = [name for name, group in self.by_layer.items() if not loaded.issuperset(group)]
        if unloaded and strict:
            raise RecipeError(f"the caffemodel has no weights for {', '.join(unloaded)}")
        if unloaded:
            logger.info(
                "these layers have no stored weights, and start from their fillers: "
                f"{', '.join(unloaded)}"
            )


def _merge_multipliers(shared_spec: ParamSpec, spec: ParamSpec) -> None:
    """Copy `lr_mult` and `decay_mult` from `spec` into `shared_spec`, which must not conflict."""
    for name in ("lr_mult", "decay_mult"):
        if spec.HasField(name):
            value, shared_value = getattr(spec, name), getattr(shared_spec, name)
            if shared_spec.HasField(name) and shared_value != value:
                raise RecipeError(
                    f"{name}={value:g} conflicts with {name}={shared_value:g} of another layer "
                    f'that shares the parameter "{spec.name}"'
                )
            setattr(shared_spec, name, value)


def _reshape_stored_blob(blob: Array, shape: Shape, source: str | Path, index: int) -> Array:
    # Old files pad every shape to four axes.
    is_padded = blob.ndim == 4 and blob.shape == (1, 1, 1, 1, *shape)[-4:] and len(shape) <= 4
    if blob.shape != shape and not is_padded and not blob.size == math.prod(shape) == 1:
        raise RecipeError(
            f"blob {index} has shape {format_shape(shape)}, but {format_shape(blob.shape)} in "
            f"{source}"
        )
    return blob.reshape(shape)
