"""Evaluates a run for the report: its scores, its figures by class, and its worst mistakes."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datatools.core.keys import extract_filename
from datatools.images.quantization import compute_value_range
from datatools.inspection.thumbnails import make_thumbnail
from datatools.utils.formatting import format_truncated_list
from trainer.experiments.label_errors.results import read_keys
from trainer.experiments.report.confusion import ConfusionView, build_confusion_view
from trainer.inference import evaluation, evaluation_data
from trainer.inference.evaluation import PredictionBatches, Selection
from trainer.inference.loader import open_model
from trainer.inference.scores import Scores
from trainer.runs.record import Run
from trainer.utils.formatting import format_metric

if TYPE_CHECKING:
    from trainer.inference.classifier import Classifier

_MAX_MISTAKES = 24
_MAX_LISTED_TARGETS = 3
_THUMBNAIL_SIDE = 128
_TAG_THRESHOLD = 0.5


class Mistake(NamedTuple):
    """A record, with its file's path if its key has one, and the text of both answers."""

    thumbnail: Image.Image
    record_index: int
    path: str | None
    expected: str
    predicted: str


@dataclass(frozen=True, kw_only=True)
class EvaluationView:
    """What the report shows of one run's evaluation.

    Attributes:
        data: The name of the data set.
        source: What the data set was converted from, to which the mistakes' paths are relative.
        split: The name of the split.
        count: The number of records.
        metrics: The metrics over all records, by name.
        rows: The name and then the metrics of each class, tag or output, worst first.
        mistakes: The worst predictions, worst first.
        error_count: The number of misclassified records, if the target is a class.
        confusion: The confusions, if the target is a class.
    """

    data: str
    source: str | None
    split: str
    count: int
    metrics: dict[str, float | None]
    rows: list[dict[str, Any]]
    mistakes: list[Mistake]
    error_count: int | None = None
    confusion: ConfusionView | None = None


class _TargetError(NamedTuple):
    """A record of a multilabel or regression split. The worst sorts first."""

    negated_error: float
    record_index: int
    targets: list[float]
    predictions: list[float]


def evaluate_run(run: Run, *, trust_recipe: bool) -> EvaluationView:
    """Evaluate the split that `eval` would, or the validation split if the run hides its test one.

    Raises:
        DemitasseError: The run's model or its data cannot be opened.
    """
    classifier = open_model(run.path, trust_recipe=trust_recipe)
    if is_class := classifier.target_type == "class":
        classifier.require_classifier("`report`")
    selection = evaluation.select_split(classifier, split=None if run.recipe.eval_test else "val")
    worst_errors: list[_TargetError] = []
    with evaluation.use_scored_weights(classifier, selection):
        batches = evaluation.predict_batches(classifier, selection)
        if not is_class:
            batches = _collect_worst_errors(classifier, selection, batches, worst_errors)
        scores = evaluation.score_batches(classifier, selection, batches)
    common_fields: dict[str, Any] = {name: getattr(scores, name) for name in ("data", "split")}
    common_fields |= {"count": scores.count, "source": selection.dataset.manifest.source}
    if not isinstance(scores, Scores):
        answers = {x.record_index: _describe_target_error(classifier, x) for x in worst_errors}
        return EvaluationView(
            **common_fields,
            metrics=scores.metrics,
            rows=_sort_rows(scores.rows),
            mistakes=_build_mistakes(selection, answers),
        )
    classes = scores.classes
    answers = {
        item.index: (classes[item.label], f"{classes[item.predicted]} ({item.probability:.0%})")
        for item in scores.worst_misclassifications
    }
    return EvaluationView(
        **common_fields,
        metrics={name: getattr(scores, name) for name in ("accuracy", "macro_f1", "auc")},
        rows=_sort_rows([row | {"f1": _compute_f1(row)} for row in scores.per_class()]),
        mistakes=_build_mistakes(selection, answers),
        error_count=round(scores.count * (1 - scores.accuracy)),
        confusion=build_confusion_view(scores),
    )


def _collect_worst_errors(
    classifier: Classifier,
    selection: Selection,
    batches: PredictionBatches,
    worst_errors: list[_TargetError],
) -> Iterator[tuple[slice, NDArray[np.float32]]]:
    """Yield `batches`, and keep the records with the largest total error in `worst_errors`."""
    columns = evaluation_data.find_model_columns(classifier, selection.dataset)
    for rows, predictions in batches:
        indices = selection.indices[rows]
        targets = np.zeros_like(predictions)
        targets[:, columns] = selection.records.targets[indices]
        errors = np.abs(predictions - targets)
        if classifier.target_type == "regression":
            errors /= _get_output_scales(classifier)
        else:
            errors[(predictions > _TAG_THRESHOLD) == targets.astype(bool)] = 0
        values = -errors.sum(axis=1), indices, targets, predictions
        candidates = map(_TargetError, *(array.tolist() for array in values), strict=True)
        candidates_with_error = (item for item in candidates if item.negated_error < 0)
        worst_errors[:] = heapq.nsmallest(_MAX_MISTAKES, [*worst_errors, *candidates_with_error])
        yield rows, predictions


def _get_output_scales(classifier: Classifier) -> NDArray[np.float64]:
    """Return each regression output's standard deviation, which makes their errors comparable."""
    assert classifier.run is not None
    return np.array([std or 1 for std in classifier.run.dataset.target_spec.std])


def _describe_target_error(classifier: Classifier, error: _TargetError) -> tuple[str, str]:
    """Return the expected and the predicted tags, or the values of the worst outputs."""
    names = classifier.target_names
    targets, predictions = np.array(error.targets), np.array(error.predictions)

    def list_tags(values: NDArray[np.float64]) -> str:
        # The wrong tags come first, so that they are not the ones that a long list omits.
        is_wrong = (predictions > _TAG_THRESHOLD) != (targets > _TAG_THRESHOLD)
        is_set = values > _TAG_THRESHOLD
        tags = [*compress(names, is_set & is_wrong), *compress(names, is_set & ~is_wrong)]
        return format_truncated_list(tags, 2 * _MAX_LISTED_TARGETS) or "no tag"

    def list_values(values: NDArray[np.float64]) -> str:
        errors = np.abs(predictions - targets) / _get_output_scales(classifier)
        columns = sorted(np.argsort(-errors)[:_MAX_LISTED_TARGETS])
        return "\n".join(f"{names[index]} {format_metric('', values[index])}" for index in columns)

    describe = list_values if classifier.target_type == "regression" else list_tags
    return describe(targets), describe(predictions)


def _build_mistakes(selection: Selection, answers: dict[int, tuple[str, str]]) -> list[Mistake]:
    """Add the image and the path to the expected and predicted text of each record index."""
    if not answers:
        return []
    stored_splits = selection.dataset.manifest.splits
    # A hold-out's records are in the training split, and a lone LMDB is evaluated as "all".
    split = next(
        name for name in (selection.split, "train", *stored_splits) if name in stored_splits
    )
    keys = read_keys(selection.dataset, split, set(answers))
    images = selection.records.images(np.array(list(answers)))
    value_range = compute_value_range(list(images))
    return [
        Mistake(
            make_thumbnail(image.transpose(2, 0, 1), "rgb", value_range, _THUMBNAIL_SIDE),
            index,
            extract_filename(keys[index]).decode(errors="replace") or None,
            *answers[index],
        )
        for index, image in zip(answers, images, strict=True)
    ]


def _compute_f1(row: dict[str, Any]) -> float | None:
    recall, precision = row["recall"], row["precision"]
    if recall is None and precision is None:
        return None
    return 2 * recall * precision / (recall + precision) if recall and precision else 0.0


def _sort_rows(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Sort by F1 or by R2, lowest first and undefined last."""
    name = "f1" if "f1" in rows[0] else "r2"
    return sorted(rows, key=lambda row: (row[name] is None, row[name]))
