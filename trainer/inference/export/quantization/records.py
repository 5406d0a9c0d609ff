"""Selects the records that calibrate a model, those that select its layers, and those reported."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from datatools.core.manifest import Channels
from datatools.errors import DataError
from datatools.utils.environment import StrPath
from trainer.caffe.data.preprocessing import describe_layer_input, find_data_layer
from trainer.caffe.solver.stored import read_stored_solver
from trainer.inference.classifier import Classifier
from trainer.inference.evaluation import Selection, select_split
from trainer.inference.evaluation_data import is_refitted_hold_out

CALIBRATION_RECORD_COUNT = 100
_SEARCH_RECORD_COUNT = 500
_MIN_VALIDATION_RECORD_COUNT = 50


class QuantizationRecords(NamedTuple):
    """Three sets of records. The first two are in a fixed random order, and are never test records.

    Attributes:
        calibration: Training records, which give the activations' ranges.
        search: Validation records, or else training records, which select the float layers.
        report: The test split, or else the validation split, or else `search`.
    """

    calibration: Selection
    search: Selection
    report: Selection


def select_quantization_records(
    classifier: Classifier, data: StrPath | None, channels: Channels
) -> QuantizationRecords:
    """Select records of `data`, or else of the model's own data.

    Raises:
        DataError: There are no training records, or they do not suit the model.
        RecipeError: The model is a Caffe net that is not a classifier.
    """
    if classifier.target_type == "class":
        classifier.require_classifier("--quantize")
    held_out: dict[str, Selection] = {}
    if classifier.is_caffe and data is None:
        training_classifier = replace(classifier, data=_find_training_database(classifier))
        training = select_split(training_classifier, channels=channels)
        if classifier.data not in (None, training_classifier.data):
            held_out["test"] = select_split(classifier, channels=channels)
    else:
        training = select_split(classifier, data, "train", channels)
        for split in ("val", "test"):
            with suppress(DataError):  # The data has no such split.
                if not is_refitted_hold_out(classifier, training.dataset, split):
                    held_out[split] = select_split(classifier, data, split, channels)
    training = _shuffle(training)
    search = training._replace(indices=training.indices[-_SEARCH_RECORD_COUNT:])
    if "val" in held_out and len(held_out["val"].indices) >= _MIN_VALIDATION_RECORD_COUNT:
        search = _shuffle(held_out["val"]).take(_SEARCH_RECORD_COUNT)
    report = held_out.get("test", held_out.get("val", search))
    return QuantizationRecords(training.take(CALIBRATION_RECORD_COUNT), search, report)


def _find_training_database(classifier: Classifier) -> str:
    if classifier.run:
        net = read_stored_solver(classifier.run).solver.train_net_param
        if location := describe_layer_input(find_data_layer(net)).location:
            return location
    raise DataError(
        "--quantize calibrates on training records, and the net's training LMDB is unknown or "
        "missing; pass --data with a data set, or train=PATH,test=PATH"
    )


def _shuffle(selection: Selection) -> Selection:
    return selection._replace(indices=np.random.default_rng(0).permutation(selection.indices))
