"""Preprocesses image files and records into stored pixels. Worker processes run this code."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from datatools.core.manifest import (
    PREPROCESSING_FIELDS,
    Channels,
    ColorProfile,
    Fit,
    Manifest,
    Resize,
)
from datatools.errors import ContentError
from datatools.formats import datum
from datatools.images import decoding, encoding, file_io, resize
from datatools.images.bit_depths import DepthScaling, UnknownBitDepthError, measure_bit_depth
from datatools.images.file_io import ImageInput
from datatools.images.resize import MAX_RECORD_PIXELS, Size
from datatools.utils.formatting import format_dimensions

_build_scaling = cache(DepthScaling)


class PreprocessedBatch(NamedTuple):
    """The result for several inputs. Those with an error or a mismatch have no pixels."""

    pixels: NDArray[Any]  # N, C, H, W in the stored channel order
    files: list[bytes]  # the same images as files, if they are stored encoded
    errors: dict[int, ContentError]  # by input index
    shape_mismatch: tuple[int, tuple[int, ...], str] | None  # its index, H, W, C and dtype
    needs_bit_depth: bool = False  # if true, the other fields are empty


@dataclass(frozen=True)
class Preprocessor:
    """The preprocessing from an image file to a record. `Manifest` describes the fields."""

    channels: Channels
    size: Size | None = None
    fit: Fit = "crop"
    encoded: bool = False
    bit_depth: int | None = None
    color_profile: ColorProfile = "applied"
    earlier_resizes: tuple[Resize, ...] = ()
    bit_depth_override: bool = False

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self:
        """The preprocessing that makes new images like a data set's records.

        Args:
            metadata: The fields of `dataset.json`, or a run's `data`.
        """
        height, width, _ = metadata["shape"]
        return cls(
            channels=metadata["channels"],
            size=(height, width),
            fit=metadata["fit"] or "crop",
            bit_depth=metadata["bit_depth"],
            color_profile=metadata["color_profile"],
            earlier_resizes=tuple(Resize(*step) for step in metadata.get("earlier_resizes", ())),
            bit_depth_override=metadata.get("bit_depth_override", False),
        )

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> Self:
        """Return the preprocessor that made a data set. `size` is None if it resized nothing."""
        preprocessor = cls.from_metadata(vars(manifest))
        return replace(preprocessor, size=manifest.resize, encoded=manifest.encoded)

    def to_metadata(self) -> dict[str, Any]:
        """Return the fields that an exported model stores."""
        return {name: getattr(self, name) for name in ("size", "channels", *PREPROCESSING_FIELDS)}

    @property
    def resizes(self) -> tuple[Resize, ...]:
        """Every resize, in order."""
        return (*self.earlier_resizes, Resize(*self.size, self.fit)) if self.size else ()

    def add_resize(self, size: Size | None, fit: Fit) -> Self:
        """Return a copy with a final resize, merged with the last if the geometry is the same."""
        if size is None:
            return self
        if self.size:
            has_same_aspect_ratio = self.size[0] * size[1] == self.size[1] * size[0]
            if has_same_aspect_ratio or self.fit == fit == "squash":
                return replace(self, size=size)
        return replace(self, size=size, fit=fit, earlier_resizes=self.resizes)

    def preprocess_file(
        self, content: bytes, strict: bool = False
    ) -> tuple[NDArray[Any], bytes | None]:
        """Decode and preprocess an image file.

        Args:
            content: The file's bytes.
            strict: See `DepthScaling`.

        Returns:
            H, W, C pixels in RGB order, and the file to store if `encoded`, or else None.

        Raises:
            ContentError: The file is invalid or too large.
        """
        scaling = None
        if self.color_profile == "applied":
            scaling = _build_scaling(self.bit_depth, self.bit_depth_override, strict)
        target_size = self.earlier_resizes[0][:2] if self.earlier_resizes else self.size
        decoded = decoding.decode_image(
            content, target_size=target_size, prefer_gray=self.channels == "gray", scaling=scaling
        )
        image = self.preprocess_array(decoded.pixels)
        if not self.encoded:
            return image, None
        if image is decoded.pixels and decoded.is_verbatim and decoded.format in ("JPEG", "PNG"):
            return image, content
        if decoded.format == "JPEG" and image.shape[:2] != decoded.pixels.shape[:2]:
            content = encoding.encode_image(image, "JPEG")
            return decoding.decode_image(content).pixels, content
        return image, encoding.encode_image(image, "PNG")

    def preprocess_record(
        self, value: bytes, channel_order: Channels, strict: bool = False
    ) -> tuple[NDArray[Any], bytes | None]:
        """Like `preprocess_file`, for a Datum whose raw pixels are in `channel_order`."""
        if (record := datum.parse_datum(value)).encoded:
            return self.preprocess_file(record.data, strict)
        image = datum.read_raw_pixels(record)[:: -1 if channel_order == "bgr" else 1].transpose(
            1, 2, 0
        )
        return self._preprocess_pixels(image)

    def _preprocess_pixels(self, image: NDArray[Any]) -> tuple[NDArray[Any], bytes | None]:
        if self.channels and image.shape[2] not in (1, 3):
            raise ContentError(
                "the image", f"has {image.shape[2]} channels, so it is neither gray nor colour"
            )
        if self.encoded and image.dtype != np.uint8:
            raise ContentError("the image", "holds floats, which --encoded cannot store")
        image = self.preprocess_array(image)
        return image, encoding.encode_image(image, "PNG") if self.encoded else None

    def preprocess_array(self, image: NDArray[Any]) -> NDArray[Any]:
        """Resize H, W, C pixels, and convert them to gray or RGB.

        Raises:
            ContentError: The image is over `MAX_RECORD_PIXELS`, and `size` is None.
        """
        for height, width, fit in self.earlier_resizes:
            image = resize.resize_image(image, (height, width), fit)
        if self.size:
            image = resize.resize_image(image, self.size, self.fit)
        elif image.shape[0] * image.shape[1] > MAX_RECORD_PIXELS:
            raise ContentError(
                "the image",
                f"is {format_dimensions(image.shape[:2])}, over the limit of "
                f"{MAX_RECORD_PIXELS:,} pixels "
                "for an image stored without --resize",
            )
        if self.channels is None:
            return image
        return resize.to_gray(image) if self.channels == "gray" else resize.to_rgb(image)

    def preprocess_batch(
        self,
        contents: list[ImageInput],
        channel_order: Channels,
        reference_batch: NDArray[Any] | None,
        strict: bool = False,
    ) -> PreprocessedBatch:
        """Preprocess several inputs, and collect their errors instead of raising them.

        Args:
            contents: The inputs.
            channel_order: The order of the raw pixels in the Datum messages.
            reference_batch: An N, C, H, W array. The first image of another shape or dtype ends
                the batch, as its `shape_mismatch`.
            strict: See `DepthScaling`.
        """
        images: list[NDArray[Any]] = []
        files, errors, shape_mismatch = [], {}, None
        expected_shape = (
            None
            if reference_batch is None
            else (*reference_batch.shape[2:], reference_batch.shape[1])
        )
        for index, content in enumerate(contents):
            try:
                if isinstance(content, bytes):
                    image, file = self.preprocess_record(content, channel_order, strict)
                elif isinstance(content, np.ndarray):
                    image, file = self._preprocess_pixels(content)
                else:
                    image, file = self.preprocess_file(_read_image_file(content), strict)
            except UnknownBitDepthError:
                return PreprocessedBatch(np.empty(0), [], {}, None, needs_bit_depth=True)
            except ContentError as error:
                # A copy, since the traceback would keep the decoded pixels in memory.
                errors[index] = ContentError(error.subject, error.reason)
                continue
            if reference_batch is not None and (
                image.shape != expected_shape or image.dtype != reference_batch.dtype
            ):
                shape_mismatch = index, image.shape, image.dtype.name
                break
            images.append(image)
            if file:
                files.append(file)
        if not images:
            return PreprocessedBatch(np.empty(0), files, errors, shape_mismatch)
        stored_pixels = np.array(images).transpose(0, 3, 1, 2)[
            :, :: -1 if self.channels == "bgr" else 1
        ]
        return PreprocessedBatch(np.ascontiguousarray(stored_pixels), files, errors, shape_mismatch)


def _read_image_file(file: str | file_io.EmbeddedFile) -> bytes:
    return file_io.read_file(file) if isinstance(file, str) else file.read_content()


def read_input_size(content: ImageInput) -> Size:
    """Return an input's height and width without decoding it, or raise `ContentError`."""
    if isinstance(content, np.ndarray):
        return content.shape[0], content.shape[1]
    if not isinstance(content, bytes):
        return decoding.read_image_size(_read_image_file(content))
    record = datum.parse_datum(content)
    return (
        decoding.read_image_size(record.data) if record.encoded else (record.height, record.width)
    )


def measure_max_bit_depth(contents: list[ImageInput]) -> int:
    """Return the largest bit depth in use among files that declare none, or 0 without any."""
    bit_depth = 0
    for content in contents:
        with suppress(ContentError):  # an invalid file is reported when it is preprocessed
            if isinstance(content, np.ndarray):
                continue
            if isinstance(content, bytes):
                record = datum.parse_datum(content)
                samples = decoding.decode_samples(record.data) if record.encoded else None
            else:
                samples = decoding.decode_samples(_read_image_file(content))
            if samples and not samples.declared_max:
                bit_depth = max(bit_depth, measure_bit_depth(samples))
    return bit_depth
