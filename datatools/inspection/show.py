"""`show`: a contact sheet of a split, or a mean image."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datatools.core.manifest import MEAN_FILENAME, Channels
from datatools.core.splits import require_split, select_main_split
from datatools.core.targets import TargetSpec
from datatools.errors import DataError
from datatools.formats import binaryproto
from datatools.formats.annotations import read_annotations
from datatools.formats.lmdb_reader import open_lmdb
from datatools.images.quantization import UINT8_RANGE, compute_value_range
from datatools.inspection.contact_sheet import MAX_THUMBNAIL_SIDE, ClassRow, draw_contact_sheet
from datatools.inspection.fonts import load_font
from datatools.inspection.target import InspectionTarget, resolve_target
from datatools.inspection.thumbnails import (
    make_thumbnail,
    read_thumbnails,
    resolve_pixel_order,
    upscale_image,
)
from datatools.storage.mean_image import compute_lmdb_mean
from datatools.utils import filesystem
from datatools.utils.environment import StrPath
from datatools.utils.log import get_logger
from datatools.utils.progress import Progress

logger = get_logger(__name__)

_MAX_THUMBNAILS = 2000
_MEAN_IMAGE_SIDE = 512
_RANGES_PER_OUTPUT = 8
_FORMATS_BY_SUFFIX = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def show(
    path: StrPath,
    out: StrPath | None = None,
    *,
    split: str | None = None,
    per_class: int = 10,
    mean: bool = False,
    channels: Channels = None,
    font: StrPath | None = None,
) -> Image.Image:
    """Draw the first images of each class of a split, or the mean image.

    A multilabel data set has a row for each tag. A regression data set has rows for the quantiles
    of each output.

    Args:
        path: A data set, an LMDB, a directory of LMDBs or a mean file.
        out: A `.png` or `.jpg` file to which the image is also saved.
        split: The split to show; `train` by default.
        per_class: The number of images in each class's row.
        mean: Whether to draw the mean image instead.
        channels: "rgb" or "bgr", if the files do not record the channel order.
        font: A font file for the class names.

    Returns:
        A Pillow image.

    Raises:
        DataError: An argument is invalid, `path` cannot be read, or the channel order is unknown.
    """
    output_path = None if out is None else Path(out).expanduser()
    if output_path and output_path.suffix.lower() not in _FORMATS_BY_SUFFIX:
        raise DataError(f"{output_path} must end in .png or .jpg")
    if per_class < 1:
        raise DataError(f"per_class must be at least 1, not {per_class}")
    target = resolve_target(path)
    if mean or target.is_mean:
        image = _render_mean_image(target, split, channels)
    else:
        custom_font = None if font is None else load_font(str(Path(font).expanduser()))
        split, lmdb_path = _select_split(target, split)
        title = f"{target.name}, {split}" if target.dataset else target.name
        image = draw_contact_sheet(
            title, _read_class_rows(target, split, lmdb_path, per_class, channels), custom_font
        )
    if output_path:
        with filesystem.write_atomically(output_path) as temporary_path:
            image.save(
                temporary_path,
                _FORMATS_BY_SUFFIX[output_path.suffix.lower()],
                compress_level=1,
                quality=92,
            )
    return image


def _select_split(target: InspectionTarget, split: str | None) -> tuple[str, Path]:
    lmdb_paths = target.find_lmdb_paths()
    split = split or select_main_split(lmdb_paths)
    require_split(split, lmdb_paths, target.path)
    return split, lmdb_paths[split]


def _render_mean_image(
    target: InspectionTarget, split: str | None, channels: Channels
) -> Image.Image:
    if target.is_mean or (target.is_dataset and split is None):
        mean = binaryproto.read_mean(target.path if target.is_mean else target.path / MEAN_FILENAME)
        channel_order = resolve_pixel_order(target, mean, channels)
    else:
        _, lmdb_path = _select_split(target, split)
        channel_order = resolve_pixel_order(
            target, open_lmdb(lmdb_path).read_first_record(), channels
        )
        mean = compute_lmdb_mean(lmdb_path)
    if not np.isfinite(mean).all():
        raise DataError(f"the mean of {target.path} holds a value that is not a finite number")
    low, high = compute_value_range([mean])
    # A mean on the scale of 0 to 255 is shown unchanged. Any other is rescaled to that range.
    value_range = UINT8_RANGE if low >= 0 and 1 < high <= 255 else (low, high)
    image = make_thumbnail(mean, channel_order, value_range, max(_MEAN_IMAGE_SIDE, *mean.shape))
    return upscale_image(image, _MEAN_IMAGE_SIDE)


def _read_class_rows(
    target: InspectionTarget, split: str, lmdb_path: Path, per_class: int, channels: Channels
) -> list[ClassRow]:
    # Fail before the slow scan if the channel order is unknown.
    resolve_pixel_order(target, open_lmdb(lmdb_path).read_first_record(), channels)
    if (targets := read_annotations(lmdb_path).targets) is None:
        keys_by_label = _read_first_keys_by_label(target, split, lmdb_path, per_class)
        row_names = list(target.classes)
    else:
        rows = _select_target_rows(target.target_spec, targets, per_class)
        all_keys = list(open_lmdb(lmdb_path).iterate_keys())
        keys_by_label = _limit_thumbnails(
            {n: [all_keys[index] for index in indices] for n, (_, indices) in enumerate(rows)}
        )
        row_names = [name for name, _ in rows]
    keys = [key for keys in keys_by_label.values() for key in keys]
    thumbnails = read_thumbnails(target, lmdb_path, keys, channels, MAX_THUMBNAIL_SIDE)
    names = {label: name for label, name in enumerate(row_names) if name != str(label)}
    return [
        ClassRow(label, names.get(label, ""), [thumbnails[key] for key in keys_by_label[label]])
        for label in keys_by_label
    ]


def _select_target_rows(
    spec: TargetSpec, targets: NDArray[np.float32], row_length: int
) -> list[tuple[str, list[int]]]:
    """Return the name and the record indices of a row for each tag, or for each range of values."""
    rows = []
    for name, values in zip(spec.names, targets.T, strict=True):
        if spec.type == "multilabel":
            rows.append((name, np.flatnonzero(values)[:row_length].tolist()))
            continue
        order = np.argsort(values, kind="stable")
        for indices in np.array_split(order, min(_RANGES_PER_OUTPUT, len(order))):
            ranks = np.linspace(0, len(indices) - 1, min(row_length, len(indices))).round()
            low, high = values[indices[[0, -1]]]
            rows.append((f"{low:.4g} to {high:.4g}: {name}", indices[ranks.astype(int)].tolist()))
    return rows


def _read_first_keys_by_label(
    target: InspectionTarget, split: str, lmdb_path: Path, per_class: int
) -> dict[int, list[bytes]]:
    """Return the first `per_class` keys of each label, and `_MAX_THUMBNAILS` at most in total."""
    per_class = min(per_class, _MAX_THUMBNAILS)
    class_counts = target.dataset.manifest.splits[split].class_counts if target.dataset else ()
    # With class counts the scan can stop early. A bare LMDB has none, so it is read completely.
    remaining_count = sum(min(count, per_class) for count in class_counts)
    keys: dict[int, list[bytes]] = {label: [] for label in range(len(class_counts))}
    reader = open_lmdb(lmdb_path)
    with Progress(lmdb_path.name, reader.count, " records") as progress:
        for key, _, label in reader.iterate_labeled_items():
            progress.advance(1)
            if len(row := keys.setdefault(label, [])) < per_class:
                row.append(key)
                if (remaining_count := remaining_count - 1) == 0:
                    break
    return _limit_thumbnails(keys)


def _limit_thumbnails(keys: dict[int, list[bytes]]) -> dict[int, list[bytes]]:
    labels = sorted(keys)[:_MAX_THUMBNAILS]
    max_per_class = _MAX_THUMBNAILS // len(labels)
    if len(labels) < len(keys) or any(len(row) > max_per_class for row in keys.values()):
        logger.info(
            f"a sheet holds {_MAX_THUMBNAILS:,} images, so this shows {max_per_class:,} for "
            f"each of {len(labels):,} of the {len(keys):,} classes"
        )
    return {label: keys[label][:max_per_class] for label in labels}
