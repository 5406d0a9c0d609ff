"""The options of `convert`, and their validation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from datatools.conversion.stratification import parse_split_fractions
from datatools.core.manifest import FITS, Fit
from datatools.core.targets import TARGET_TYPES, TargetType
from datatools.errors import DataError
from datatools.formats.registry import STORAGE_FORMATS
from datatools.images.resize import Size, validate_size
from datatools.sources.arrays.options import validate_array_options
from datatools.utils.environment import StrPath
from datatools.utils.formatting import format_dimensions


@dataclass(frozen=True, kw_only=True)
class ConversionOptions:
    """Each field is the option of `datatools convert` with that name; `files_from` is `--from`.

    Raises:
        DataError: A value is invalid, or two options contradict each other.
    """

    formats: str | Sequence[str] | None = None  # lmdb (the default), npz, folders
    out: StrPath | None = None
    name: str | None = None
    force: bool = False
    files_from: StrPath | None = None
    mirror: StrPath | None = None
    root: StrPath | None = None
    classes: StrPath | None = None
    label_column: str | None = None
    target_type: TargetType | None = None
    group_column: str | None = None
    channels: Literal["rgb", "bgr"] | None = None
    image_column: str | None = None
    axes: Literal["nhwc", "nchw"] | None = None
    image_shape: tuple[int, ...] | None = None  # H, W or H, W, C
    pixel_range: tuple[float, float] | Literal["keep"] | None = None
    resize: Size | None = None
    fit: Fit | None = None
    gray: bool = False
    bit_depth: int | None = None
    encoded: bool = False
    split: Mapping[str, float] | None = None
    shuffle: bool = False
    seed: int | None = None
    skip_bad: bool = False
    append: bool = False
    relabel: StrPath | None = None

    def __post_init__(self) -> None:
        formats = set(self.storage_formats)
        if not (formats and formats <= set(STORAGE_FORMATS)):
            raise DataError(
                f"formats must be among {', '.join(STORAGE_FORMATS)}, not {self.formats}"
            )
        if self.fit not in (None, *FITS):
            raise DataError(f"--fit must be one of {', '.join(FITS)}, not {self.fit}")
        if self.target_type not in (None, *TARGET_TYPES):
            raise DataError(
                f"--target-type must be one of {', '.join(TARGET_TYPES)}, not {self.target_type}"
            )
        if self.channels not in (None, "rgb", "bgr"):
            raise DataError(f"--channels must be rgb or bgr, not {self.channels}")
        if self.bit_depth not in (None, *range(1, 17)):
            raise DataError(f"--bit-depth must be an integer from 1 to 16, not {self.bit_depth!r}")
        validate_array_options(self.axes, self.image_shape, self.pixel_range)
        if self.resize is not None:
            validate_size(self.resize)
        if self.split is not None:
            parse_split_fractions(self.split)
        if self.fit and not (self.resize or self.append):
            raise DataError("--fit applies only with --resize")
        if self.seed is not None and not (self.split or self.shuffle):
            raise DataError("--seed applies only with --split or --shuffle")
        if self.encoded and "lmdb" not in formats and not self.append:
            raise DataError("--encoded applies only to an LMDB; add --lmdb")
        if self.append and self.force:
            raise DataError("--append keeps the data set and --force replaces it; pass only one")
        if self.append and self.relabel is not None:
            raise DataError("--relabel does not apply with --append; relabel before or after it")
        if self.files_from is not None and self.mirror is not None:
            raise DataError("--from downloads nothing, so --mirror does not apply")

    @property
    def storage_formats(self) -> list[str]:
        """`formats` as a list without repetitions."""
        formats = "lmdb" if self.formats is None else self.formats
        return [formats] if isinstance(formats, str) else list(dict.fromkeys(formats))

    def reject_options(self, field_names: Iterable[str], *, source_description: str) -> None:
        """Raise `DataError` if any of these options is set: the source does not support them."""
        for name in field_names:
            if getattr(self, name) not in (None, False):
                flag = "--from" if name == "files_from" else f"--{name.replace('_', '-')}"
                raise DataError(f"{flag} does not apply to {source_description}")

    def list_modifying_flags(self) -> list[str]:
        """Return the command-line flags of the set options that modify or reorder records."""
        values_by_flag = {
            f"--resize {format_dimensions(self.resize or ())}": self.resize,
            "--gray": self.gray,
            "--encoded": self.encoded,
            "--split": self.split,
            "--shuffle": self.shuffle,
            "--append": self.append,
            "--relabel": self.relabel is not None,
        }
        return [flag for flag, value in values_by_flag.items() if value]
