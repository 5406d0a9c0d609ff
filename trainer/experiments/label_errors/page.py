"""Renders the page on which a user reviews the flagged records."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources

from PIL import Image

from datatools.conversion.corrections import format_row
from datatools.core.manifest import Channels
from datatools.inspection.pages import render_page
from datatools.inspection.target import InspectionTarget
from datatools.inspection.thumbnails import read_thumbnails
from datatools.storage.dataset import Dataset
from trainer.experiments.label_errors.results import LabelError, LabelErrorResult, read_keys

# These limits bound the page size at about 10 MB for photographs. `--csv` has no limit.
_MAX_RECORDS = 1000
_THUMBNAIL_SIDE = 176


def render_review_page(result: LabelErrorResult) -> bytes:
    """Return a self-contained HTML page in UTF-8, which saves a CSV for `convert --relabel`."""
    errors, classes = result.label_errors[:_MAX_RECORDS], result.dataset.manifest.classes
    # The script joins these cells, so that `format_row` alone decides how text is escaped.
    rows = [format_row([error.split, error.index, error.path, error.label]) for error in errors]
    script = (resources.files(__package__) / "templates/review.js").read_text(encoding="utf-8")
    return render_page(
        __package__,
        "review.html",
        result=result,
        errors=errors,
        thumbnails=_read_error_thumbnails(result.dataset, errors),
        labels={name: label for label, name in enumerate(classes)},
        script=script,
        script_digest=_compute_digest(script),
        script_data={
            "storageKey": f"label-errors {_compute_digest(repr((rows, classes)))}",
            "classes": classes,
            "classCells": [format_row([name]) for name in classes],
            "rows": rows,
        },
    )


def _compute_digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _read_error_thumbnails(
    dataset: Dataset, errors: Sequence[LabelError]
) -> dict[tuple[str, int], Image.Image]:
    """Return the thumbnails by split and index. An unknown channel order is shown as stored."""
    target = InspectionTarget(dataset.path, dataset)
    thumbnails: dict[tuple[str, int], Image.Image] = {}
    channels: Channels = None if dataset.manifest.channels else "rgb"
    for split in {error.split for error in errors}:
        keys = read_keys(dataset, split, {error.index for error in errors if error.split == split})
        images = read_thumbnails(
            target, dataset.get_lmdb_path(split), list(keys.values()), channels, _THUMBNAIL_SIDE
        )
        thumbnails |= {(split, index): images[key] for index, key in keys.items()}
    return thumbnails
