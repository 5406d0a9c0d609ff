"""The values that pass from a source to the formats."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

from datatools.core.annotations import Annotations
from datatools.core.error_policy import ErrorPolicy
from datatools.core.label_history import LabelHistory
from datatools.core.manifest import Channels, Fit, Shape
from datatools.core.targets import TargetSpec
from datatools.errors import OptionRequiredError

# Large enough to amortise Python's overhead, small enough to stay in the processor's cache.
BATCH_BYTES = 1 << 22


def compute_batch_size(record_bytes: int) -> int:
    """Return the number of records of `record_bytes` that fit in `BATCH_BYTES`, at least 1."""
    return max(1, BATCH_BYTES // record_bytes)


@dataclass(frozen=True)
class Batch:
    """Consecutive records, both as Caffe stores them and as arrays."""

    keys: list[bytes]
    values: list[bytes]  # serialised Datum messages
    pixels: NDArray[Any]  # N, C, H, W in the stored channel order; uint8, or float32
    labels: NDArray[Any]  # all 0 if `annotations` has targets
    annotations: Annotations = field(default_factory=Annotations)

    @property
    def targets(self) -> NDArray[Any]:
        """The N, K multilabel or regression targets, or else the N labels."""
        return self.labels if self.annotations.targets is None else self.annotations.targets

    def select_records(self, indices: list[int]) -> Batch:
        return Batch(
            [self.keys[index] for index in indices],
            [self.values[index] for index in indices],
            self.pixels[indices],
            self.labels[indices],
            self.annotations.select_rows(indices),
        )


@dataclass(frozen=True)
class Split:
    """A split's batches in key order, to be read once. `count` serves only the progress bar."""

    batches: Iterable[Batch]
    count: int | None


class PreprocessingSpec(Protocol):
    """The preprocessing that a manifest records. It also has each of `PREPROCESSING_FIELDS`."""

    @property
    def size(self) -> tuple[int, int] | None: ...

    @property
    def fit(self) -> Fit: ...


@dataclass(frozen=True)
class Source:
    """Splits that are ready to be written, with the metadata for their manifest."""

    name: str
    shape: Shape
    channels: Channels
    classes: tuple[str, ...]
    splits: dict[str, Split]
    origin: str
    verified: bool
    # From an original image to a record. Its bit depth is final once every batch has been read.
    get_preprocessor: Callable[[], PreprocessingSpec] | None = None
    encoded: bool = False
    error_policy: ErrorPolicy = field(
        default_factory=ErrorPolicy
    )  # complete once every batch has been read
    input_paths: frozenset[str] = frozenset()  # files and directories that writing must not replace
    target: TargetSpec = field(default_factory=TargetSpec)
    group_column: str | None = None  # set if the batches have groups
    # Like `error_policy`, it is complete once every batch has been read.
    label_history: LabelHistory = field(default_factory=LabelHistory)


def to_nhwc_rgb(pixels: NDArray[Any], channels: Channels) -> NDArray[Any]:
    """View N, C, H, W pixels as N, H, W, C, in RGB order unless `channels` is None."""
    images = pixels.transpose(0, 2, 3, 1)
    return images[..., ::-1] if channels == "bgr" else images


def require_channel_order(channels: Channels, channel_count: int, source_name: object) -> None:
    """Check that three-channel records have a known channel order.

    Raises:
        OptionRequiredError: `channels` is None and `channel_count` is 3.
    """
    if channels is None and channel_count == 3:
        raise OptionRequiredError(
            f"{source_name} does not say whether its colours are RGB or BGR. "
            "Pass --channels bgr if convert_imageset made it, or "
            "--channels rgb if convert_cifar_data did."
        )
