"""Buffers, and the layout of feature maps in them. Sizes and offsets are in floats."""

import enum
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trainer.kernels.graph import MapShape, Pair
from trainer.kernels.native.vectors import CACHE_LINE_SIZE, LANE_COUNT, Extent, Integer, Maps
from trainer.kernels.scheduler import FIRST_ITEM, ITEM_COUNT, TASK_INDEX, THREAD_INDEX

Floats = NDArray[np.float32]


def round_up(size: int, multiple: int = LANE_COUNT) -> int:
    return -(-size // multiple) * multiple


def allocate_zeros(size: int) -> Floats:
    """Return an array that starts at a cache line. A kernel may read one vector beyond its end."""
    memory = np.zeros(size + CACHE_LINE_SIZE + LANE_COUNT, np.float32)
    start = -memory.ctypes.data // memory.itemsize % CACHE_LINE_SIZE
    return memory[start : start + size]


class Scope(enum.Enum):
    """What a buffer has one part for."""

    PROGRAM = enum.auto()
    IMAGE = enum.auto()
    TASK = enum.auto()
    THREAD = enum.auto()


_PART_INDICES = {
    Scope.PROGRAM: 0,
    Scope.IMAGE: FIRST_ITEM,
    Scope.TASK: TASK_INDEX,
    Scope.THREAD: THREAD_INDEX,
}


@dataclass(eq=False)
class Buffer:
    """Memory that a program allocates once its launches are known.

    Attributes:
        scope: What it has one part for.
        part_size: The size of each part.
        zeros_key: If some elements are never written and must be 0, a value that identifies them.
            Only buffers with equal keys share memory.
        array: The memory, of shape (parts, part_size).
    """

    scope: Scope
    part_size: int
    zeros_key: Hashable = None
    array: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))

    @property
    def start(self) -> Address:
        """The start of the current part."""
        return Address(self, 0)


@dataclass(frozen=True, eq=False)
class Address:
    buffer: Buffer
    offset: Integer

    def __add__(self, offset: Integer) -> Self:
        return replace(self, offset=self.offset + offset)

    def resolve(self) -> Any:
        """Return the address in bytes, as an affine function of the scheduler's variables."""
        array = self.buffer.array
        part_start = array.ctypes.data + _PART_INDICES[self.buffer.scope] * array.strides[0]
        return part_start + self.offset * array.itemsize


@dataclass(frozen=True)
class Layout:
    """An image within margins, which serve as a convolution's padding and complete its tiles.

    Attributes:
        shape: The image's height, width and channels.
        pixel_size: The channel count with its padding, which is usually to whole vectors.
        origin: The margins above and to the left.
        limit: The height and width with the margins below and to the right.
    """

    shape: MapShape
    pixel_size: int
    origin: Pair
    limit: Pair

    @classmethod
    def from_shape(cls, shape: MapShape) -> Self:
        return cls(shape, round_up(shape[2]), (0, 0), shape[:2])

    def extend(self, origin: Pair, limit: Pair) -> Self:
        """Return a copy whose `origin` and `limit` are at least these."""
        return replace(
            self,
            origin=(max(self.origin[0], origin[0]), max(self.origin[1], origin[1])),
            limit=(max(self.limit[0], limit[0]), max(self.limit[1], limit[1])),
        )

    @property
    def is_contiguous(self) -> bool:
        """Whether it has no margins, and its pixels are padded to whole vectors."""
        return self == self.from_shape(self.shape)

    @property
    def row_size(self) -> int:
        return (self.origin[1] + self.limit[1]) * self.pixel_size

    @property
    def image_size(self) -> int:
        return (self.origin[0] + self.limit[0]) * self.row_size

    @property
    def extent(self) -> Extent:
        """The shape of a chunk's images, without the margins."""
        return Extent(ITEM_COUNT, *self.shape)


@dataclass(frozen=True)
class Tensor:
    """The feature maps of a batch."""

    layout: Layout
    buffer: Buffer

    @classmethod
    def create(cls, layout: Layout, *, has_zero_margins: bool = True) -> Self:
        """Declare a tensor. If `has_zero_margins`, no kernel may write to its margins."""
        zeros_key = layout if has_zero_margins and not layout.is_contiguous else None
        return cls(layout, Buffer(Scope.IMAGE, layout.image_size, zeros_key))

    @property
    def has_zero_margins(self) -> bool:
        return self.layout.is_contiguous or self.buffer.zeros_key is not None

    def get_maps(self, row: int = 0, column: int = 0, strides: Pair = (1, 1)) -> Maps:
        """Return the current chunk's pixels, from (`row`, `column`) in steps of `strides`."""
        layout = self.layout
        offset = (layout.origin[0] + row) * layout.row_size
        offset += (layout.origin[1] + column) * layout.pixel_size
        return Maps(
            self.buffer.start + offset,
            layout.image_size,
            strides[0] * layout.row_size,
            strides[1] * layout.pixel_size,
        )

    def get_array(self) -> Floats:
        """Return a view of shape (batch, height, width, channels), once it is allocated."""
        layout, array = self.layout, self.buffer.array
        (top, left), (height, width, channel_count) = layout.origin, layout.shape
        images = array.reshape(len(array), -1, left + layout.limit[1], layout.pixel_size)
        return images[:, top : top + height, left : left + width, :channel_count]
