"""Scales samples of more than 8 bits to 8 bits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datatools.errors import ContentError
from datatools.images.samples import MAX_SAMPLE, Samples

# At inference, this fraction of an image's samples may exceed the recorded depth, and saturate.
_MAX_SATURATED_FRACTION = 0.01


class UnknownBitDepthError(Exception):
    """A file declares no bit depth, and that of its data set has not been measured yet."""


def measure_bit_depth(samples: Samples) -> int:
    """Return the number of bits that the largest sample needs, and at least 8."""
    return max(8, int(samples.values.max()).bit_length())


@dataclass(frozen=True)
class DepthScaling:
    """Chooses the sample value that becomes 255.

    Attributes:
        bit_depth: The depth of files that declare none. If None, each file's is measured.
        override: Whether `bit_depth` also replaces declared depths. Larger samples saturate.
        strict: Whether to raise instead of measuring one file or saturating without `override`.
    """

    bit_depth: int | None = None
    override: bool = False
    strict: bool = False

    def scale_samples(self, samples: Samples) -> NDArray[np.uint8]:
        """Return `samples.values` with 8 bits.

        Raises:
            ContentError: If samples exceed a `bit_depth` that is no override.
            UnknownBitDepthError: If `strict`, and neither the file nor `bit_depth` gives a depth.
        """
        max_value = self._select_max_value(samples)
        if max_value < MAX_SAMPLE and not samples.has_low_bytes:
            raise ContentError(
                "the image",
                f"is a planar, premultiplied or CMYK TIFF that uses {max_value.bit_length()} of "
                "its 16 bits, which Pillow cannot decode; save it as interleaved RGB",
            )
        values = np.minimum(samples.values.astype(np.uint32), max_value)
        scaled = values * 255 // max_value if max_value < 255 else (values << 8) // (max_value + 1)
        return scaled.astype(np.uint8)

    def _select_max_value(self, samples: Samples) -> int:
        if samples.declared_max and not self.override:
            return samples.declared_max
        if self.bit_depth is None and self.strict:
            raise UnknownBitDepthError
        max_value = (1 << (self.bit_depth or measure_bit_depth(samples))) - 1
        tolerance = 0 if self.strict else _MAX_SATURATED_FRACTION
        if not self.override and np.mean(samples.values > max_value) > tolerance:
            raise ContentError(
                "the image",
                f"has values up to {samples.values.max():,}, but the data set's bit depth of "
                f"{self.bit_depth} ends at {max_value:,}; rescale the file, or convert the data "
                f"set again with --bit-depth {measure_bit_depth(samples)}",
            )
        return max_value
