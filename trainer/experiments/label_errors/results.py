"""The result of `find_label_errors`, and its JSON and CSV forms."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.conversion.corrections import KEEP, RELABEL, format_row
from datatools.core.keys import extract_filename
from datatools.formats.lmdb_reader import open_lmdb
from datatools.storage.dataset import Dataset
from trainer.experiments.label_errors.scoring import score_labels

_MIN_RELABEL_SCORE = 0.5  # Below it, the current label is more likely right than wrong.


@dataclass(frozen=True, slots=True)
class LabelError:
    """A record whose label is probably wrong.

    Attributes:
        split: The record's split.
        index: Its index in that split, from 0.
        path: Its file, relative to the source, or None if it did not come from one.
        label: The name of its current class.
        suggested_label: The name of the class that the model predicts.
        score: The estimated probability that `label` is wrong.
    """

    split: str
    index: int
    path: str | None
    label: str
    suggested_label: str
    score: float

    @property
    def action(self) -> str:
        """`relabel` if the suggestion may be applied without a review, and otherwise `keep`.

        A model's own predictions as val or test labels would inflate its scores.
        """
        return RELABEL if self.split == "train" and self.score >= _MIN_RELABEL_SCORE else KEEP


@dataclass(frozen=True, eq=False)
class LabelErrorResult:
    """What `find_label_errors` found.

    Attributes:
        label_errors: The flagged records, most likely first.
        dataset: The data set that was scored.
        folds: The number of folds.
        accuracy: The fraction of the training records whose held-out prediction is their label.
        probabilities: The N, K held-out class probabilities of each split.
    """

    label_errors: tuple[LabelError, ...] = field(repr=False)
    dataset: Dataset = field(repr=False)
    folds: int
    accuracy: float
    probabilities: dict[str, NDArray[np.float32]] = field(repr=False)

    @property
    def record_counts(self) -> dict[str, int]:
        """The number of scored records in each split."""
        return {split: len(rows) for split, rows in self.probabilities.items()}

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "data": self.dataset.location,
            "folds": self.folds,
            "accuracy": self.accuracy,
            "record_counts": self.record_counts,
            "label_errors": list(map(asdict, self.label_errors)),
        }

    def to_csv(self) -> bytes:
        """Return a file for `convert --relabel`, with a row for each flagged record."""
        rows = [format_row([*asdict(error).values(), error.action]) for error in self.label_errors]
        text = "\r\n".join(["split,index,path,label,suggested_label,score,action", *rows, ""])
        return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the mark


def build_result(
    dataset: Dataset,
    labels: dict[str, NDArray[np.int32]],
    probabilities: dict[str, NDArray[np.float32]],
    fold_count: int,
) -> LabelErrorResult:
    """Flag the likely errors, given the result of `predict_held_out`."""
    classes, errors = dataset.manifest.classes, []
    for split, result in score_labels(labels, probabilities).items():
        keys = read_keys(dataset, split, set(np.flatnonzero(result.is_flagged).tolist()))
        errors += [
            LabelError(
                split=split,
                index=index,
                path=extract_filename(key).decode(errors="replace") or None,
                label=classes[labels[split][index]],
                suggested_label=classes[result.suggestions[index]],
                score=round(float(result.scores[index]), 6),
            )
            for index, key in keys.items()
        ]
    errors.sort(key=lambda error: -error.score)
    accuracy = float(np.mean(probabilities["train"].argmax(axis=1) == labels["train"]))
    return LabelErrorResult(tuple(errors), dataset, fold_count, accuracy, probabilities)


def read_keys(dataset: Dataset, split: str, indices: set[int]) -> dict[int, bytes]:
    """Return the LMDB key of each of `indices`."""
    keys = open_lmdb(dataset.get_lmdb_path(split)).iterate_keys()
    return {index: key for index, key in enumerate(keys) if index in indices}
