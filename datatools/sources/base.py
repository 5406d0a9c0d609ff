"""The reader protocol, and the index of a source that a reader builds without decoding images."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from datatools.core.error_policy import ErrorPolicy
from datatools.core.manifest import Channels, Manifest
from datatools.core.records import Batch
from datatools.core.targets import TargetType
from datatools.images.file_io import ImageInput

if TYPE_CHECKING:
    from datatools.storage.preprocessor import Preprocessor


class SourceItem(NamedTuple):
    """One image of a source, with its unparsed label."""

    name: bytes  # a record's key, or a file's path relative to the source
    label: str
    content: ImageInput
    location: str  # identifies the item in messages: "train.txt line 2: a.jpg"
    group: str = ""  # the value of `--group-column`


@dataclass(frozen=True, kw_only=True)
class SplitIndex:
    """The items of one split, and the properties that decide how they are converted.

    Attributes:
        path: The file or directory that holds the split.
        iterate_items: Returns a new iterator over the items, in source order.
        label_counts: The item count of each unparsed label.
        item_bytes: The size of a typical item, from which the job size is computed.
        input_paths: The files and directories that the conversion must not replace.
        classes: The class names in label order, if the source defines them.
        channels: The channel order of the items, or None if it is unknown.
        channel_count: The number of channels of the items.
        iterate_batches: Returns the raw records as they are stored, if they can be copied.
        load_items: For storage that is read sequentially. It yields the given items in storage
            order, with their content loaded.
        content_key: Changes whenever an item does, so that a cache need not read the items.
        applied_preprocessor: The preprocessing that produced the records, if it is known.
        manifest: The manifest of the source, if the source is a whole data set.
        holds_records: The items are records whose keys are retained, not image files.
        is_lmdb: `path` is an LMDB, which training can read without a conversion.
        has_original_files: The records are encoded files that datatools has never decoded.
        has_integer_labels: Every label is a class index, as in a Datum.
        has_directory_labels: Every label is the name of a directory. It is never a missing
            value, but may be a placeholder such as `images`.
        treats_numbers_as_indices: If all labels are numbers, they are class indices even where
            the classes have those numbers as names, as in a Caffe list.
        label_names: The headings of the label columns, if they have any.
        target_type: The target type, if the source declares multilabel or regression targets.
        group_column: The name of the column that the items' groups come from, if they have any.
    """

    path: Path
    iterate_items: Callable[[], Iterable[SourceItem]]
    label_counts: Counter[str]
    item_bytes: int
    input_paths: frozenset[str]
    classes: tuple[str, ...] | None = None
    channels: Channels = "bgr"
    channel_count: int = 3
    iterate_batches: Callable[[], Iterable[Batch]] | None = None
    load_items: Callable[[Iterable[SourceItem]], Iterable[SourceItem]] | None = None
    content_key: str | None = None
    applied_preprocessor: Preprocessor | None = None
    manifest: Manifest | None = None
    holds_records: bool = False
    is_lmdb: bool = False
    has_original_files: bool = False
    has_integer_labels: bool = False
    has_directory_labels: bool = False
    treats_numbers_as_indices: bool = False
    label_names: tuple[str, ...] = ()
    target_type: TargetType | None = None
    group_column: str | None = None

    @property
    def item_count(self) -> int:
        return self.label_counts.total()

    def find_label_location(self, label: str) -> str:
        """Return the location of the first item with `label`, for a message."""
        locations = (item.location for item in self.iterate_items() if item.label == label)
        return next(locations, str(self.path / label))


# By split name. The key is None if a path does not say which split it holds.
SplitIndexes = dict[str | None, SplitIndex]


@dataclass(frozen=True)
class SourceIndex:
    """The indexes of all splits of a source, and its origin for the manifest."""

    splits: dict[str, SplitIndex]
    origin: str
    is_verified: bool = False  # whether published checksums cover its files

    @property
    def manifest(self) -> Manifest | None:
        """The manifest of the last split that is read from a whole data set."""
        return next((s.manifest for s in reversed(self.splits.values()) if s.manifest), None)


@dataclass(frozen=True)
class ReaderContext:
    """The settings of a conversion that readers need.

    Attributes:
        output_directory: The destination. It is never read as input, even inside the source.
        error_policy: Receives each invalid file, line or record.
        root: The value of `--root`.
        label_column: The value of `--label-column`.
        channels: The value of `--channels`.
        image_column: The value of `--image-column`.
        axes: The value of `--axes`.
        image_shape: The value of `--image-shape`.
        pixel_range: The value of `--pixel-range`.
        has_class_file: Whether `--classes` is set, so that a source's own class file is ignored.
        target_type: The value of `--target-type`, or the type of the data set that is appended to.
        target_names: The target names of the data set that is appended to.
        group_column: The value of `--group-column`, or that data set's.
    """

    output_directory: Path
    error_policy: ErrorPolicy
    root: Path | None = None
    label_column: str | None = None
    channels: Channels = None
    image_column: str | None = None
    axes: str | None = None
    image_shape: tuple[int, ...] | None = None
    pixel_range: tuple[float, float] | Literal["keep"] | None = None
    has_class_file: bool = False
    target_type: TargetType | None = None
    target_names: tuple[str, ...] = ()
    group_column: str | None = None

    @property
    def has_vector_targets(self) -> bool:
        return self.target_type not in (None, "class")


class SourceReader(Protocol):
    """Indexes one type of source. Import heavy libraries inside `list_splits`."""

    @property
    def supported_options(self) -> frozenset[str]:
        """The fields of `ReaderContext` among `registry.READER_OPTIONS` that this reader uses."""

    def matches(self, path: Path, context: ReaderContext) -> bool:
        """Return whether the existing `path` is a source of this type."""

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        """Index each split at `path`.

        Raises:
            DataError: The source is invalid or its layout is ambiguous.
        """
