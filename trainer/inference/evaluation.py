"""`trainer.evaluate`: a model's metrics on one split, with each record counted once."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from datatools.core.manifest import Channels
from datatools.errors import DataError
from datatools.storage.dataset import Dataset, Records
from datatools.utils.environment import StrPath
from datatools.utils.formatting import format_dimensions
from datatools.utils.log import get_logger
from datatools.utils.progress import Progress
from trainer.data.samplers import Indices
from trainer.inference import compatibility, evaluation_data
from trainer.inference.converted_models import ConvertedClassifier
from trainer.inference.loader import resolve_classifier
from trainer.inference.scores import Misclassification
from trainer.inference.scores import Scores as Scores
from trainer.inference.target_scores import (
    MultiLabelScores,
    RegressionScores,
    build_target_scores,
    create_target_metric,
)
from trainer.models.output_names import VALUES
from trainer.runs.metrics import convert_to_json_number
from trainer.tasks.metrics import create_metrics

if TYPE_CHECKING:
    from trainer.inference.classifier import Classifier

logger = get_logger(__name__)

_MAX_MISCLASSIFICATIONS = 24
_MAX_AUC_VALUE_COUNT = 1 << 29  # 2 GiB of temporary file


class Selection(NamedTuple):
    """The records to score, and whether their channels are reversed for the model."""

    dataset: Dataset
    split: str
    records: Records
    indices: Indices
    swap_channels: bool

    def take(self, count: int) -> Self:
        """Return a selection of at most the first `count` records."""
        return self._replace(indices=self.indices[:count])

    def read_images(self, rows: slice) -> NDArray[Any]:
        """Return the N, H, W, C pixels of `indices[rows]`, in the model's channel order."""
        images = self.records.images(self.indices[rows])
        return images[..., ::-1] if self.swap_channels else images


PredictionBatches = Iterable[tuple[slice, NDArray[np.float32]]]
"""Each batch's range within `Selection.indices`, and its N, K probabilities or values."""


class _RankedError(NamedTuple):
    """A misclassified record, without its image. The worst sorts first."""

    label_probability: float
    record_index: int
    label: int
    predicted: int
    predicted_probability: float


def evaluate(
    model: "Classifier | StrPath",
    *,
    data: StrPath | None = None,
    split: str | None = None,
    channels: Channels = None,
    data_channels: Channels = None,
    **options: Any,
) -> Scores | MultiLabelScores | RegressionScores:
    """Score a model on one split.

    Args:
        model: A run, a prototxt, an exported file, or the result of `open_model`.
        data: A data set, LMDBs, or images, which are preprocessed as in training. By default, the
            model's own data.
        split: By default the test split, or else the validation split.
        channels: The channel order of the model or of the LMDB, whichever records none.
        data_channels: The channel order of the LMDB, for when neither records one.
        **options: The keyword arguments of `open_model`, for a model that is not open yet.

    Returns:
        For classes, `Scores`: the metrics, the confusion counts and the worst misclassifications.
        For other targets, their metrics overall and for each tag or output.

    Raises:
        DataError: The data is missing, has other classes, or was preprocessed differently.
        RecipeError: The model is a Caffe net that is not a classifier.
        RunError: The model cannot be opened, or is open already and `options` are given.
    """
    classifier = resolve_classifier(model, options)
    if classifier.target_type == "class":
        classifier.require_classifier("`eval`")
    selection = select_split(classifier, data, split, channels, data_channels)
    with use_scored_weights(classifier, selection):
        return score_batches(classifier, selection, predict_batches(classifier, selection))


def use_scored_weights(
    classifier: Classifier, selection: Selection
) -> AbstractContextManager[None]:
    """Return a context in which the model has not trained on a validation hold-out in `selection`.

    Raises:
        DataError: It has, and it is an exported file.
    """
    if not evaluation_data.is_refitted_hold_out(classifier, selection.dataset, selection.split):
        return nullcontext()
    if isinstance(classifier, ConvertedClassifier):
        raise DataError(
            "the exported model has trained on the validation records, with refit=True; "
            "pass other --data, or evaluate its run"
        )
    from trainer.inference.hold_out_weights import use_hold_out_weights  # imports Keras

    return use_hold_out_weights(classifier)


def select_split(
    classifier: Classifier,
    data: StrPath | None = None,
    split: str | None = None,
    channels: Channels = None,
    data_channels: Channels = None,
) -> Selection:
    """Select the records that `evaluate` scores for the same arguments.

    Raises:
        DataError: The data is missing, or was preprocessed differently.
    """
    if classifier.is_caffe and data is None:
        if split not in (None, "test"):
            raise DataError("a Caffe net's own data is its test database; name others with --data")
        split = None
    dataset = evaluation_data.open_evaluation_dataset(classifier, data, split)
    split, records, indices = evaluation_data.select_records(classifier, dataset, split)
    if records.shape != classifier.shape or records.dtype != classifier.dtype:
        raise DataError(
            f"the model takes {format_dimensions(classifier.shape)} {classifier.dtype} but "
            f"{dataset.manifest.name} has {format_dimensions(records.shape)} {records.dtype}. "
            "`datatools convert` can --resize it, or make it --gray."
        )
    evaluation_data.require_same_target_type(classifier, dataset)
    compatibility.require_same_preprocessing(classifier, dataset)
    swap_channels = compatibility.should_swap_channels(classifier, dataset, channels, data_channels)
    return Selection(dataset, split, records, indices, swap_channels)


def predict_batches(classifier: Classifier, selection: Selection) -> PredictionBatches:
    """Run the model on the records of `selection`, one batch at a time."""
    record_count, batch_size = len(selection.indices), classifier.batch_size
    use_compiled = classifier.should_compile(record_count)
    with Progress(selection.split, record_count, " records") as progress:
        for start in range(0, record_count, batch_size):
            rows = slice(start, start + batch_size)
            images = selection.read_images(rows)
            outputs = classifier.compute_outputs(images, use_compiled=use_compiled)
            yield rows, outputs[classifier.class_output or VALUES].reshape(len(images), -1)
            progress.advance(len(images))


def score_batches(
    classifier: Classifier, selection: Selection, batches: PredictionBatches
) -> Scores | MultiLabelScores | RegressionScores:
    """Score the predictions for all records of `selection`.

    Raises:
        DataError: The data has other classes or targets than `classifier`.
    """
    score = _score_classes if classifier.target_type == "class" else _score_targets
    return score(classifier, selection, batches)


def _score_targets(
    classifier: Classifier, selection: Selection, batches: PredictionBatches
) -> MultiLabelScores | RegressionScores:
    columns = evaluation_data.find_model_columns(classifier, selection.dataset)
    metric = create_target_metric(classifier.target_type)
    for rows, predictions in batches:
        targets = np.zeros_like(predictions)
        targets[:, columns] = selection.records.targets[selection.indices[rows]]
        metric.update({"predictions": predictions, "targets": targets})
    return build_target_scores(
        classifier.target_type,
        classifier.target_names,
        metric.result(),
        data=selection.dataset.manifest.name,
        split=selection.split,
        count=len(selection.indices),
    )


def _score_classes(
    classifier: Classifier, selection: Selection, batches: PredictionBatches
) -> Scores:
    dataset, split, records, indices, _ = selection
    labels = evaluation_data.map_to_model_labels(classifier, dataset, records.labels[indices])
    metric_names = ["accuracy", "top5_accuracy", "macro_f1", "loss"]
    if len(indices) * len(classifier.class_names) <= _MAX_AUC_VALUE_COUNT:
        metric_names.append("auc")
    else:
        logger.info(f"auc is omitted: records x classes is over {_MAX_AUC_VALUE_COUNT:,}")
    metrics = create_metrics("class", metric_names)
    pair_counts: Counter[tuple[int, int]] = Counter()
    worst_errors: list[_RankedError] = []
    for rows, probabilities in batches:
        predicted = probabilities.argmax(1)
        metrics.update(_compute_metric_inputs(probabilities, labels[rows]))
        pair_counts.update(zip(labels[rows].tolist(), predicted.tolist(), strict=True))
        errors = _list_errors(probabilities, predicted, labels[rows], indices[rows])
        worst_errors = heapq.nsmallest(_MAX_MISCLASSIFICATIONS, [*worst_errors, *errors])
    results = metrics.result()
    return Scores(
        data=dataset.manifest.name,
        split=split,
        count=len(indices),
        accuracy=float(results["accuracy"]),
        top5_accuracy=float(results["top5_accuracy"]),
        macro_f1=float(results["macro_f1"]),
        auc=convert_to_json_number(results.get("auc", np.nan)),
        loss=float(results["loss"]),
        classes=classifier.class_names,
        pair_counts=pair_counts,
        worst_misclassifications=[
            Misclassification(
                error.record_index,
                error.label,
                error.predicted,
                error.predicted_probability,
                records.images(np.array([error.record_index]))[0],
            )
            for error in worst_errors
        ],
    )


def _compute_metric_inputs(
    probabilities: NDArray[np.float32], labels: NDArray[np.int64]
) -> dict[str, NDArray[Any]]:
    """Return the argument of `Metric.update`, from N, classes probabilities and N labels."""
    label_probabilities = probabilities[np.arange(len(labels)), labels]
    clipped = np.maximum(label_probabilities, np.finfo(np.float32).tiny)
    return {
        "accuracy": probabilities.argmax(1) == labels,
        "predictions": probabilities,
        "targets": labels,
        "loss": -np.log(clipped, dtype=np.float64),
    }


def _list_errors(
    probabilities: NDArray[np.float32],
    predicted: NDArray[np.int64],
    labels: NDArray[np.int64],
    record_indices: Indices,
) -> Iterator[_RankedError]:
    rows = np.flatnonzero(predicted != labels)
    columns = (
        probabilities[rows, labels[rows]],
        record_indices[rows],
        labels[rows],
        predicted[rows],
        probabilities[rows, predicted[rows]],
    )
    return map(_RankedError, *(column.tolist() for column in columns), strict=True)
