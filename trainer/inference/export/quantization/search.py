"""Quantizes an exported file, and keeps sensitive layers in float until it is accurate enough."""

import math
from bisect import bisect_left
from collections import defaultdict
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datatools.utils.log import get_logger
from datatools.utils.progress import Progress
from trainer.errors import RunError
from trainer.inference.classifier import Classifier
from trainer.inference.converted_models import open_exported_file
from trainer.inference.evaluation import Selection, predict_batches, score_batches
from trainer.inference.export.quantization.base import Plan, Quantizer, Ranges
from trainer.inference.export.quantization.calibration import TensorStatistics
from trainer.inference.export.quantization.plans import list_compact_plans, list_larger_plans
from trainer.inference.export.quantization.records import QuantizationRecords
from trainer.inference.export.quantization.report import QuantizationReport
from trainer.inference.export.writers import translate_conversion_errors

logger = get_logger(__name__)

_METRIC_NAMES = {"class": "accuracy", "multilabel": "mean_average_precision", "regression": "r2"}
_PREVIEW_RECORD_COUNT = 100
# A test split is small and harder than the training records, so its loss scatters around the
# expected one. Among the compact plans, the search aims at this fraction of the allowed loss.
_TARGET_FRACTION = 1 / 32
_MIN_PROBABILITY = 1e-7
_ADVICE = "No file was written; raise --max-loss, or omit --quantize."

Predictions = NDArray[np.float32]


class _RejectedPlanError(RunError):
    pass


def quantize_file(
    path: Path, format: str, original: Classifier, records: QuantizationRecords, max_loss: float
) -> QuantizationReport:
    """Replace a float export with an int8 one.

    Args:
        path: The file, in a temporary directory.
        format: `onnx` or `litert`.
        original: The model that was exported.
        records: The records to calibrate, search and report on.
        max_loss: How much the metric may fall, as a fraction.

    Raises:
        RunError: The metric falls further with every plan, or on `records.report`.
    """
    bytes_before, float_model = path.stat().st_size, open_exported_file(path, format)
    quantizer = _create_quantizer(path, format)
    layers = {node.name for node in quantizer.nodes if node.kernel_bytes}
    if not layers:
        raise RunError("the model has no convolution or dense layer to quantize; omit --quantize")
    ranges, noise_ratios = _calibrate(quantizer, records.calibration)
    baseline = _Baseline(original, float_model, records.search)

    @lru_cache(maxsize=1)  # The file holds the last plan's model.
    def build_model(plan: Plan) -> Classifier:
        count = len(plan.float_nodes & layers)
        logger.info(f"trying int8 with {count} of {len(layers)} layers in float32")
        quantizer.write_model(ranges, plan)
        return open_exported_file(path, format)

    def predict_if_runnable(plan: Plan, selection: Selection) -> Predictions | None:
        """A runtime may reject the scales of an int8 node. A plan that is all float has none."""
        try:
            with translate_conversion_errors(f"int8 {format}", _RejectedPlanError):
                return _predict(build_model(plan), selection)
        except _RejectedPlanError as error:
            if len(plan.float_nodes) == len(quantizer.nodes):
                raise RunError(str(error)) from None
            logger.info("the runtime cannot compute that in int8")
            return None

    def meets_target(plan: Plan) -> bool:
        preview = predict_if_runnable(plan, records.search.take(_PREVIEW_RECORD_COUNT))
        target = _TARGET_FRACTION * max_loss
        return preview is not None and baseline.estimate_loss(preview) <= target

    plans = list_compact_plans(quantizer.nodes, noise_ratios)
    first_index = bisect_left(plans, True, hi=len(plans) - 1, key=meets_target)
    for plan in (*plans[first_index:], *list_larger_plans(quantizer.nodes)):
        if (predictions := predict_if_runnable(plan, records.search)) is None:
            continue
        loss = max(baseline.estimate_loss(predictions), baseline.measure_loss(predictions))
        if loss <= max_loss:
            break
    else:
        raise RunError(
            f"in int8 the {_METRIC_NAMES[original.target_type]} loses {100 * loss:.2f} points, "
            f"over --max-loss {100 * max_loss:g}, even with every layer in float32 and only the "
            f"largest weights stored in int8. {_ADVICE}"
        )
    if records.report is not records.search:
        baseline = _Baseline(original, float_model, records.report)
        predictions = _predict(build_model(plan), records.report)
    assert predictions is not None
    report = QuantizationReport(
        metric=_METRIC_NAMES[original.target_type],
        split=records.report.split,
        count=len(records.report.indices),
        before=baseline.value,
        after=baseline.compute_metric(predictions),
        bytes_before=bytes_before,
        bytes_after=path.stat().st_size,
        layer_count=len(layers),
        float_layer_count=len(plan.float_nodes & layers),
    )
    if baseline.measure_loss(predictions) > max_loss:
        # To try another plan now would select it by the test split.
        raise RunError(
            f"{report.format_metrics()}, a loss of over --max-loss {100 * max_loss:g}. {_ADVICE}"
        )
    return report


def _create_quantizer(path: Path, format: str) -> Quantizer:
    if format == "onnx":
        from trainer.inference.export.quantization.onnx import OnnxQuantizer

        return OnnxQuantizer(path)
    from trainer.inference.export.quantization.litert import LiteRtQuantizer

    return LiteRtQuantizer(path)


def _calibrate(quantizer: Quantizer, selection: Selection) -> tuple[Ranges, dict[str, float]]:
    """Return the range and the noise ratio of each activation tensor."""
    record_count = len(selection.indices)
    statistics = defaultdict[str, TensorStatistics](partial(TensorStatistics, record_count))
    with Progress("calibration", record_count, " records") as progress:
        for image in selection.read_images(slice(None)):
            for name, activations in quantizer.compute_activations(image).items():
                statistics[name].update(activations)
            progress.advance(1)
    return (
        {name: tensor.select_range() for name, tensor in statistics.items()},
        {name: tensor.estimate_noise_ratio() for name, tensor in statistics.items()},
    )


def _predict(model: Classifier, selection: Selection) -> Predictions:
    return np.concatenate([rows for _, rows in predict_batches(model, selection)])


class _Baseline:
    """The float model's predictions for some records, to compare a quantized model's with.

    Attributes:
        value: The float model's metric, or None if it is undefined.
    """

    def __init__(self, original: Classifier, float_model: Classifier, selection: Selection) -> None:
        self._original, self._selection = original, selection
        self._predictions = _predict(float_model, selection)
        self.value = self.compute_metric(self._predictions)

    def compute_metric(self, predictions: Predictions) -> float | None:
        scores = score_batches(self._original, self._selection, [(slice(None), predictions)])
        value: float | None = getattr(scores, _METRIC_NAMES[self._original.target_type])
        return value

    def measure_loss(self, predictions: Predictions) -> float:
        """Return how far the metric falls."""
        value = self.compute_metric(predictions)
        if self.value is None:
            return 0.0
        return math.inf if value is None else round(self.value - value, 9)

    def estimate_loss(self, predictions: Predictions) -> float:
        """Return the expected fall of the metric on new data, from the first records' predictions.

        This needs no labels, and is much less noisy than `measure_loss`. Small errors in the logits
        of a calibrated classifier cost half of their Kullback-Leibler divergence in accuracy.
        """
        pair = np.array([self._predictions[: len(predictions)], predictions], np.float64)
        target = self._original.target
        if target.type == "regression":
            variances = np.square(target.std)
            errors = np.square(pair[0] - pair[1]).mean(0)
            return float(np.mean(errors / np.where(variances > 0, variances, np.inf)))
        if target.type == "multilabel":
            pair = np.stack([pair, 1 - pair], -1)
        logs = np.log(np.maximum(pair, _MIN_PROBABILITY))
        return float((pair[0] * (logs[0] - logs[1])).sum(-1).mean() / 2)
