"""`dataset.json`: what a data set holds and where it came from."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from datatools.core.label_history import LabelHistory
from datatools.core.targets import TARGET_TYPES, TargetSpec
from datatools.errors import DataError

FORMAT_VERSION = 2
MANIFEST_FILENAME = "dataset.json"
MEAN_FILENAME = "mean.binaryproto"

Shape = tuple[int, int, int]  # height, width, channels
# None: the records come from an LMDB that does not record its channel order.
Channels = Literal["gray", "rgb", "bgr"] | None
Fit = Literal["crop", "pad", "squash"]
# "ignored" is Caffe's decoding, which also disregards a file's declared depth and polarity.
ColorProfile = Literal["applied", "ignored"]
FITS: tuple[Fit, ...] = get_args(Fit)
# With `shape` and `channels`, these fields define the preprocessing of an image file.
PREPROCESSING_FIELDS = (
    "fit",
    "earlier_resizes",
    "bit_depth",
    "bit_depth_override",
    "color_profile",
)
_CLASS_TARGET = TargetSpec()


class Resize(NamedTuple):
    height: int
    width: int
    fit: Fit


@dataclass(frozen=True)
class SplitSummary:
    count: int
    fingerprint: str
    class_counts: tuple[int, ...]


@dataclass(frozen=True)
class Manifest:
    """The content of `dataset.json`.

    `mean` and `std` are per stored channel, over the training split, in pixel units. `classes`
    and each split's `class_counts` describe the tags of a multilabel target, and are empty for
    regression.
    """

    name: str
    shape: Shape
    channels: Channels
    classes: tuple[str, ...]
    splits: dict[str, SplitSummary]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resize: tuple[int, int] | None
    fit: Fit | None
    source: str
    verified: bool
    stored_as: tuple[str, ...]
    encoded: bool = False  # whether records hold image files
    skipped: int = 0  # bad files, lines and records that were left out on request
    earlier_resizes: tuple[Resize, ...] = ()  # those before `resize` that `fit` cannot express
    bit_depth: int | None = None  # of 16-bit files that declare none; None if there were none
    bit_depth_override: bool = False  # whether `bit_depth` replaces declared depths too
    color_profile: ColorProfile = "applied"
    target: TargetSpec = _CLASS_TARGET
    group_column: str | None = None  # set if the data set stores a group name for each record
    label_history: LabelHistory = field(default_factory=LabelHistory)

    def __post_init__(self) -> None:
        if self.target.is_class:
            object.__setattr__(self, "target", TargetSpec(names=self.classes))

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(json.dumps({"format": FORMAT_VERSION, **asdict(self)}))
        if not self.label_history:
            del fields["label_history"]
        return fields

    def to_bytes(self) -> bytes:
        return (json.dumps(self.to_json(), indent=2, ensure_ascii=False) + "\n").encode()

    def find_difference(self, other: Manifest) -> str | None:
        """Name the first property in which `other` differs, or return None if none does."""
        for name in ("name", "shape", "channels", "classes", "splits"):
            if getattr(self, name) != getattr(other, name):
                return "records" if name == "splits" else name
        if (self.target.type, self.target.names) != (other.target.type, other.target.names):
            return "target"
        resize_modes = {
            (manifest.fit or "crop", manifest.earlier_resizes) for manifest in (self, other)
        }
        return "fit" if len(resize_modes) > 1 else None


def describe_resizes(resizes: Iterable[Resize]) -> str:
    """Format resizes as in `squash to 32x32, then crop to 16x24`."""
    return ", then ".join(f"{fit} to {height}x{width}" for height, width, fit in resizes)


def is_safe_name(name: str) -> bool:
    """Whether `name` is a printable file name with no separator and no leading dot."""
    return name.isprintable() and name[:1] not in ("", ".") and not set(name) & set("/\\:")


def read_manifest(directory: Path) -> Manifest:
    """Read `dataset.json` in `directory`, and migrate it to the current format.

    Raises:
        DataError: The file is invalid, or has a later format than `FORMAT_VERSION`.
    """
    path = directory / MANIFEST_FILENAME
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields.pop("format")) == 1:
            fields |= {"earlier_resizes": [], "bit_depth": 16, "color_profile": "ignored"}
        elif version != FORMAT_VERSION:
            raise DataError(f"{path} has format {version}, which needs a later demitasse")
        # Not cattrs: its import would be a large part of the time of `datatools info`.
        splits = {
            name: SplitSummary(**_convert_lists_to_tuples(summary))
            for name, summary in fields.pop("splits").items()
        }
        fields["earlier_resizes"] = [Resize(*step) for step in fields["earlier_resizes"]]
        target = TargetSpec(**_convert_lists_to_tuples(fields.pop("target", {})))
        if target.type not in TARGET_TYPES:
            raise ValueError(f"its target type {target.type!r} is unknown")
        if history := fields.get("label_history"):
            fields["label_history"] = LabelHistory.from_json(history, splits["train"].count)
        manifest = Manifest(splits=splits, target=target, **_convert_lists_to_tuples(fields))
        # These names become paths, and `--force` deletes by them.
        if not all(map(is_safe_name, (manifest.name, *splits))):
            raise ValueError("its name or a split's name is not a plain file name")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(f"{path} is damaged, or is not a data set's manifest: {error}") from None
    return manifest


def _convert_lists_to_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
    }
