"""Infers the preprocessing of a data layer's images from its settings and its database."""

import itertools
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from datatools.errors import ContentError
from datatools.formats import datum
from datatools.formats.lmdb_reader import is_lmdb, open_lmdb
from datatools.images import resize
from datatools.sources import lmdb
from datatools.storage.preprocessor import Preprocessor
from datatools.utils.formatting import format_dimensions
from trainer.caffe.data import images
from trainer.caffe.proto.net_pb2 import Layer, Net

# The number of records that are compared to detect a database with several image sizes.
_SAMPLED_RECORD_COUNT = 16


@dataclass(frozen=True)
class ImageDataPreprocessor(Preprocessor):
    """Caffe's own preprocessing: `squash` is OpenCV's resize, and `crop` does not scale."""

    def preprocess_file(
        self, content: bytes, strict: bool = False
    ) -> tuple[NDArray[Any], bytes | None]:
        image = images.decode_image(content, is_color=self.channels != "gray")
        return self.preprocess_array(image), None

    def preprocess_array(self, image: NDArray[Any]) -> NDArray[Any]:
        assert self.size is not None
        if self.channels is not None:
            image = (resize.to_gray if self.channels == "gray" else resize.to_rgb)(image)
        (height, width), (target_height, target_width) = image.shape[:2], self.size
        if self.fit == "squash" and (height, width) != self.size:
            return images.resize_bilinear(image, target_height, target_width)
        if height < target_height or width < target_width:
            raise ContentError(
                "the image",
                f"is {format_dimensions((height, width))}, smaller than the net's crop of "
                f"{format_dimensions(self.size)}; pass --resize HxW",
            )
        top, left = (height - target_height) // 2, (width - target_width) // 2
        return image[top : top + target_height, left : left + target_width]


@dataclass(frozen=True)
class LayerInput:
    """The input of a data layer.

    Attributes:
        preprocessing: How an image file becomes such an input. None if that is unknown.
        shape: C, H, W before the layer's crop.
        location: The path of its database.
        is_fit_assumed: Whether the resize mode is a guess, because nothing records it.
    """

    preprocessing: Preprocessor | None = None
    shape: tuple[int, ...] | None = None
    dtype: str = "uint8"
    classes: tuple[str, ...] | None = None
    location: str | None = None
    is_fit_assumed: bool = True

    def to_json(self) -> dict[str, Any] | None:
        """Return the fields that a run stores, so that it no longer needs the database."""
        if self.location is None or self.preprocessing is None or self.shape is None:
            return None
        fields = self.preprocessing.to_metadata() | {
            "shape": [*self.shape[1:], self.shape[0]],
            "dtype": self.dtype,
            "classes": self.classes,
            "is_fit_assumed": self.is_fit_assumed,
            "is_resized": not isinstance(self.preprocessing, ImageDataPreprocessor),
        }
        json_fields: dict[str, Any] = json.loads(json.dumps(fields))
        return json_fields

    @classmethod
    def from_json(cls, fields: dict[str, Any], location: str | None) -> LayerInput:
        """Parse the result of `to_json`. `location` is the database's current path."""
        height, width, channel_count = fields["shape"]
        return cls(
            (Preprocessor if fields["is_resized"] else ImageDataPreprocessor).from_metadata(fields),
            (channel_count, height, width),
            fields["dtype"],
            fields["classes"] and tuple(fields["classes"]),
            location,
            fields["is_fit_assumed"],
        )


def find_data_layer(net: Net) -> Layer | None:
    """Return the first Data or ImageData layer of a net, if any."""
    return next((layer for layer in net.layer if layer.type in ("Data", "ImageData")), None)


def describe_net_preprocessing(net: Net) -> dict[str, Any] | None:
    """Return the preprocessing of a net's database as JSON, or None if it reads none."""
    return describe_layer_input(find_data_layer(net)).to_json()


def describe_layer_input(layer: Layer | None) -> LayerInput:
    """Infer the input of a Data or ImageData layer from its settings and its database."""
    if layer is None:
        return LayerInput()
    transform = layer.transform_param
    crop_size = 0 if transform.mean_file else transform.crop_size  # a mean image fixes the size
    if layer.type == "ImageData":
        settings = layer.image_data_param
        height, width = settings.new_height or crop_size, settings.new_width or crop_size
        preprocessing: Preprocessor = ImageDataPreprocessor(
            "bgr" if settings.is_color else "gray",
            fit="crop" if crop_size and not settings.new_height else "squash",
            bit_depth=16,
            color_profile="ignored",
        )
        channel_count = 3 if settings.is_color else 1
        shape = (channel_count, height, width) if height and width else None
        return LayerInput(preprocessing, shape, is_fit_assumed=not settings.new_height)
    path = Path(layer.data_param.source).expanduser()
    if not is_lmdb(path):
        return LayerInput()
    reader, manifest = open_lmdb(path), lmdb.find_owning_manifest(path)
    first_record, preprocessing = reader.read_first_record(), lmdb.infer_lmdb_preprocessor(path)
    channel_count, height, width = first_record.pixels.shape
    is_fit_assumed = manifest.fit is None if manifest else preprocessing.fit != "squash"
    if is_fit_assumed:
        preprocessing = replace(preprocessing, fit="squash")  # as Caffe's tools resize
    if first_record.is_encoded:
        channel_count = 3 if transform.force_color else 1 if transform.force_gray else channel_count
        preprocessing = replace(preprocessing, channels="bgr")
    if crop_size and manifest is None:
        sampled = itertools.islice(reader.items(), _SAMPLED_RECORD_COUNT)
        if len({datum.decode_datum(value)[0].shape[1:] for _, value in sampled}) > 1:
            height = width = crop_size
            preprocessing = ImageDataPreprocessor(
                preprocessing.channels, fit="crop", bit_depth=16, color_profile="ignored"
            )
    return LayerInput(
        replace(preprocessing, size=(height, width)),
        (channel_count, height, width),
        first_record.pixels.dtype.name,
        manifest.classes if manifest else None,
        str(path.absolute()),
        is_fit_assumed,
    )
