"""Detects appended records that a data set already contains."""

import hashlib

import numpy as np

from datatools.core.keys import extract_filename
from datatools.core.records import Batch
from datatools.core.statistics import Fingerprint, compute_image_digests
from datatools.errors import OptionRequiredError
from datatools.formats.annotations import iterate_annotated_batches
from datatools.storage.dataset import Dataset
from datatools.utils.progress import Progress


class RecordIndex:
    """The digests of all records of a data set."""

    def __init__(self, dataset: Dataset) -> None:
        """Read every record, and raise `DataError` if a split does not match its fingerprint."""
        self._record_digests: set[bytes] = set()
        self._labels_by_file_id: dict[bytes, int | bytes] = {}
        for split, summary in dataset.manifest.splits.items():
            fingerprint = Fingerprint()
            with Progress(f"checking {split}", summary.count, " records") as progress:
                for batch in iterate_annotated_batches(dataset.get_lmdb_path(split)):
                    fingerprint.add_batch(batch)
                    self._record_digests.update(_compute_record_digests(batch))
                    self._labels_by_file_id.update(
                        zip(_compute_file_ids(batch), _list_label_ids(batch), strict=True)
                    )
                    progress.advance(len(batch.keys))
            dataset.require_fingerprint(split, str(fingerprint))

    def select_new_records(self, batch: Batch, classes: tuple[str, ...]) -> Batch:
        """Remove the records that the data set already contains.

        Args:
            batch: The records to append.
            classes: The class names, for messages.

        Returns:
            The remaining records.

        Raises:
            OptionRequiredError: The data set has one of the files under another label.
        """
        digests = _compute_record_digests(batch)
        indices = [n for n, digest in enumerate(digests) if digest not in self._record_digests]
        batch = batch.select_records(indices)
        # An image that was moved to another class directory would be stored under both labels.
        file_ids = _compute_file_ids(batch)
        for key, file_id, label in zip(batch.keys, file_ids, _list_label_ids(batch), strict=True):
            stored_label = self._labels_by_file_id.get(file_id, label)
            if stored_label != label and (name := extract_filename(key)):
                conflict = (
                    f"is labelled {classes[label]}, but the data set has the same image as "
                    f"{classes[stored_label]}"
                    if isinstance(label, int) and isinstance(stored_label, int)
                    else "is in the data set already, with other targets"
                )
                raise OptionRequiredError(
                    f"{name.decode(errors='replace')} {conflict}. To correct labels, convert "
                    "everything again with --force."
                )
        return batch


def _list_label_ids(batch: Batch) -> list[int] | list[bytes]:
    """Return each record's label, or a digest of its targets that new tags do not change."""
    if batch.annotations.targets is None:
        labels: list[int] = batch.labels.tolist()
        return labels
    rows = (np.trim_zeros(row, "b").tobytes() for row in batch.annotations.targets)
    return [hashlib.sha256(row).digest()[:16] for row in rows]


def _compute_file_ids(batch: Batch) -> list[bytes]:
    """Identify each record by its image and base filename, regardless of directory and label."""
    basenames = (extract_filename(key).rpartition(b"/")[2] for key in batch.keys)
    pairs = zip(compute_image_digests(batch), basenames, strict=True)
    return [digest + basename for digest, basename in pairs]


def _compute_record_digests(batch: Batch) -> list[bytes]:
    """Hash the filename, image and label of each record."""
    records = zip(batch.keys, batch.values, _list_label_ids(batch), strict=True)
    return [
        hashlib.sha256(b"%b%b%r" % (value, extract_filename(key), label_id)).digest()[:16]
        for key, value, label_id in records
    ]
