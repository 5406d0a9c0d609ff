"""The supported data layer types, and how each is created from its definition."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from datatools.utils.log import get_logger
from trainer.caffe.data import images
from trainer.caffe.data.base import DataLayer
from trainer.caffe.data.filler_layer import FillerLayer
from trainer.caffe.data.hdf5_layer import HDF5Layer
from trainer.caffe.data.image_layer import ImageLayer
from trainer.caffe.data.images import Images
from trainer.caffe.net.blobs import Shape, format_shape
from trainer.caffe.net.layer_traits import LayerTraits
from trainer.caffe.proto import legacy, text_parser
from trainer.caffe.proto.net_pb2 import Data, Filler, HDF5Data, ImageData, Layer
from trainer.data import rng
from trainer.data.samplers import InOrder, Shuffled
from trainer.errors import RecipeError

logger = get_logger(__name__)


@dataclass
class DataLayerFactory:
    """Creates data layers with `seed`. An LMDB that several layers read is loaded once."""

    seed: int
    _lmdb_cache: dict[tuple[object, ...], Images] = field(default_factory=dict)

    def create(self, layer: Layer, training: bool) -> DataLayer:
        """Create a layer whose type is in `DATA_LAYERS`.

        Args:
            layer: Its definition.
            training: Whether it is in the TRAIN phase.

        Raises:
            RecipeError: The layer's settings are invalid.
            DataError: Its database or list cannot be read.
        """
        return DATA_LAYERS[layer.type].create(self, layer, training)

    def create_lmdb_layer(self, layer: Layer, training: bool) -> DataLayer:
        settings, transform = layer.data_param, layer.transform_param
        _log_ignored_fields(layer.name, settings, ("rand_skip", "force_encoded_color"))
        path = Path(settings.source).expanduser()
        key = (
            path.resolve(),
            transform.force_color,
            transform.force_gray,
            bool(transform.crop_size),
            bool(transform.mean_file),
        )
        if key not in self._lmdb_cache:
            self._lmdb_cache[key] = images.open_lmdb_images(path, transform)
        records = self._lmdb_cache[key]
        return ImageLayer(layer, records, settings.batch_size, training, self.seed, InOrder())

    def create_image_list_layer(self, layer: Layer, training: bool) -> DataLayer:
        settings = layer.image_data_param
        _log_ignored_fields(layer.name, settings)
        if bool(settings.new_height) != bool(settings.new_width):
            raise RecipeError(
                f"new_height={settings.new_height} and new_width={settings.new_width} must both "
                "be set, or both be 0"
            )
        root = os.path.expanduser(settings.root_folder)  # noqa: PTH111
        records = images.open_list_images(text_parser.require_file(settings.source), root, settings)
        skip = int(rng.generate_bits(self.seed, f"skip {layer.name}")) % (settings.rand_skip or 1)
        sampler = Shuffled() if settings.shuffle else InOrder()
        return ImageLayer(layer, records, settings.batch_size, training, self.seed, sampler, skip)

    def create_dummy_data_layer(self, layer: Layer, training: bool) -> DataLayer:
        settings = layer.dummy_data_param
        shapes = [tuple(shape.dim) for shape in settings.shape]
        if not shapes:
            sizes_by_axis = (
                _broadcast_to_tops(layer, getattr(settings, name), name)
                for name in ("num", "channels", "height", "width")
            )
            shapes = list(zip(*sizes_by_axis, strict=True))
        return self._create_filler_layer(layer, shapes, settings.data_filler or [Filler()])

    def create_input_layer(self, layer: Layer, training: bool) -> DataLayer:
        return self._create_filler_layer(layer, get_input_shapes(layer), [Filler()])

    def create_hdf5_layer(self, layer: Layer, training: bool) -> DataLayer:
        return HDF5Layer(layer, self.seed)

    def _create_filler_layer(
        self, layer: Layer, shapes: list[Shape], fillers: Sequence[Filler]
    ) -> DataLayer:
        for shape in shapes:
            if min(shape, default=1) < 1:
                raise RecipeError(f"every dim of shape={format_shape(shape)} must be at least 1")
        return FillerLayer(
            layer.name,
            _broadcast_to_tops(layer, shapes, "shape"),
            _broadcast_to_tops(layer, fillers, "data_filler"),
            self.seed,
        )


@dataclass(frozen=True)
class DataLayerType(LayerTraits):
    """A layer type without bottoms. `create` has the arguments of `DataLayerFactory.create`."""

    create: Callable[[DataLayerFactory, Layer, bool], DataLayer]


def _validate_backend(layer: Layer) -> Iterator[str]:
    if layer.data_param.backend != Data.LMDB:
        yield "the backend LEVELDB, which is Caffe's default (make an LMDB, and set backend: LMDB)"


def _validate_hdf5_data(layer: Layer) -> Iterator[str]:
    if layer.HasField("transform_param"):
        yield "transform_param in an HDF5Data layer, which Caffe refuses too"


DATA_LAYERS = {
    "Data": DataLayerType(DataLayerFactory.create_lmdb_layer, validate=_validate_backend),
    "ImageData": DataLayerType(DataLayerFactory.create_image_list_layer),
    "DummyData": DataLayerType(
        DataLayerFactory.create_dummy_data_layer, is_per_sample=lambda layer: False
    ),
    "Input": DataLayerType(DataLayerFactory.create_input_layer, is_per_sample=lambda layer: False),
    "MemoryData": DataLayerType(
        DataLayerFactory.create_input_layer, is_per_sample=lambda layer: False
    ),
    "HDF5Data": DataLayerType(DataLayerFactory.create_hdf5_layer, validate=_validate_hdf5_data),
}


def get_source_settings(layer: Layer) -> Data | ImageData | HDF5Data | None:
    """Return the message with the `source` and `batch_size` of a layer that reads a data set."""
    settings_by_type: dict[str, Data | ImageData | HDF5Data] = {
        "Data": layer.data_param,
        "ImageData": layer.image_data_param,
        "HDF5Data": layer.hdf5_data_param,
    }
    return settings_by_type.get(layer.type)


def get_input_shapes(layer: Layer) -> list[Shape]:
    """Return the shape that an Input or MemoryData layer declares for each top.

    Raises:
        RecipeError: The number of shapes does not match the number of tops.
    """
    if layer.type == "Input":
        shapes = [tuple(shape.dim) for shape in layer.input_param.shape]
        return _broadcast_to_tops(layer, shapes, "shape")
    settings = layer.memory_data_param
    shape = (settings.batch_size, settings.channels, settings.height, settings.width)
    return [shape, shape[:1]][: len(layer.top)]


def _broadcast_to_tops[T](layer: Layer, values: Sequence[T], field_name: str) -> list[T]:
    if len(values) not in (1, len(layer.top)):
        raise RecipeError(
            f"expected one {field_name}, or one for each top ({len(layer.top)}), but got "
            f"{len(values)}"
        )
    return list(values) * (len(layer.top) // len(values))


def _log_ignored_fields(layer_name: str, settings: Any, extra_fields: Sequence[str] = ()) -> None:
    field_names = (*legacy.TRANSFORM_FIELDS, *extra_fields)
    if ignored := [name for name in field_names if settings.HasField(name)]:
        logger.info(
            f'layer "{layer_name}": as in Caffe 1.0, these fields have no effect here: '
            f"{', '.join(ignored)}"
        )
