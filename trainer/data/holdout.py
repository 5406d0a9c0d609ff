"""Selects the training records that a recipe's `validation` holds out.

The selection starts from `split_stratified`, which depends only on the labels, and moves records
so that duplicates and the groups of `--group-column` are in the same part, and so that tags and
regression targets are balanced. A run stores which records moved. It therefore keeps its hold-out
even where the matcher, which computes in floating point, would find other duplicates.
After `convert --relabel`, the selection uses the original labels, so that it does not change.
"""

import base64
import zlib

import numpy as np
from numpy.typing import NDArray

from datatools.core.label_history import LabelHistory
from datatools.core.stratification import compute_strata
from datatools.duplicates.assignment import assign_groups
from datatools.formats.annotations import read_annotations
from datatools.storage.dataset import Dataset
from trainer.data import rng
from trainer.data.samplers import Indices
from trainer.errors import RunError
from trainer.runs.record import Run
from trainer.runs.schema import Trace


def split_validation(
    dataset: Dataset,
    labels: NDArray[np.int32],
    fraction: float,
    stored_run: Run | None,
    reference: Trace | None = None,
) -> tuple[Indices, Indices]:
    """Return the indices of the training and validation records in the training split.

    Args:
        dataset: The data set, which has no val split.
        labels: The labels of its training split.
        fraction: The fraction of the records to hold out.
        stored_run: The run whose hold-out is requested, or None for a new run.
        reference: The trace that `reproduce` compares with, used if `stored_run` is None.

    Raises:
        RunError: The stored hold-out is damaged.
    """
    if record := stored_run or reference:
        is_moved = _decode_moved_mask(record.hold_out, len(labels))
        is_held_out = _compute_stratified_mask(labels, fraction) ^ is_moved
    else:
        strata, is_present = _restore_original_labels(labels, dataset.manifest.label_history)
        if (targets := read_annotations(dataset.get_lmdb_path("train")).targets) is not None:
            strata = compute_strata(targets, dataset.manifest.target.type)
        is_held_out = _compute_stratified_mask(strata, fraction)
        if is_held_out.any() and not is_held_out.all():
            is_held_out = _keep_groups_together(dataset, strata, is_held_out, is_present)
        is_held_out = is_held_out[is_present]
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def split_stratified(labels: NDArray[np.int32], fraction: float) -> tuple[Indices, Indices]:
    """Return training and validation indices, with `fraction` of each class in validation.

    The selection ignores the run's seed, so that runs are compared on the same records.
    """
    is_held_out = _compute_stratified_mask(labels, fraction)
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def encode_hold_out(
    labels: NDArray[np.int32], fraction: float, training_indices: Indices
) -> str | None:
    """Return the value of `Run.hold_out`: the records that moved, or None if none did.

    Args:
        labels: The labels of the training split.
        fraction: The recipe's `validation`.
        training_indices: The records that are trained on.
    """
    if len(training_indices) == len(labels):
        return None
    is_held_out = np.ones(len(labels), bool)
    is_held_out[training_indices] = False
    is_moved = is_held_out ^ _compute_stratified_mask(labels, fraction)
    if not is_moved.any():
        return None
    return base64.b64encode(zlib.compress(np.packbits(is_moved).tobytes())).decode()


def _compute_stratified_mask(labels: NDArray[np.int32], fraction: float) -> NDArray[np.bool_]:
    """Select evenly spaced records from an order that is by class, and random within a class."""
    record_count = len(labels)
    order = np.lexsort((rng.generate_bits(0, "validation", np.arange(record_count)), labels))
    held_out_count = round(record_count * fraction)
    ranks = (2 * np.arange(held_out_count) + 1) * record_count // (2 * held_out_count or 1)
    is_held_out = np.zeros(record_count, bool)
    is_held_out[order[ranks]] = True
    return is_held_out


def _restore_original_labels(
    labels: NDArray[np.int32], history: LabelHistory
) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Return the labels before `--relabel`, and which of those records were not dropped."""
    is_present = np.ones(len(labels) + len(history.dropped), bool)
    is_present[list(history.dropped)] = False
    original_labels = np.empty(len(is_present), np.int32)
    original_labels[is_present] = labels
    changes = history.relabeled | history.dropped
    original_labels[list(changes)] = list(changes.values())
    return original_labels, is_present


def _keep_groups_together(
    dataset: Dataset,
    labels: NDArray[np.int32],
    is_held_out: NDArray[np.bool_],
    is_present: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    from datatools.duplicates.groups import get_group_ids  # a stored run never needs the matcher

    group_ids = get_group_ids(dataset)
    train_ids = -1 - np.arange(len(labels))  # a dropped record is a group of its own
    train_ids[is_present] = group_ids.pop("train")
    # A copy of a test image stays in training, or the test split would select the checkpoint.
    is_shared = np.isin(train_ids, np.concatenate([train_ids[:0], *group_ids.values()]))
    return assign_groups(labels, train_ids, is_held_out.astype(np.intp), is_shared).astype(bool)


def _decode_moved_mask(encoded: str | None, record_count: int) -> NDArray[np.bool_]:
    if encoded is None:
        return np.zeros(record_count, bool)
    try:
        packed = zlib.decompress(base64.b64decode(encoded))
    except (ValueError, TypeError, zlib.error) as error:
        raise RunError(
            f"hold_out in the run's record or the reference is damaged ({error}). "
            "Restore that file, or start a new run."
        ) from None
    # `count` pads or truncates. Changed data is reported by its fingerprint, not here.
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=record_count).astype(bool)
