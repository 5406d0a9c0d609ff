"""The metadata of an exported or compiled model; see docs/exporting.md."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from datatools.core.targets import TargetSpec
from datatools.storage.preprocessor import Preprocessor
from trainer.errors import RunError
from trainer.inference.classifier import Classifier
from trainer.models.output_names import PROBABILITIES
from trainer.runs.record import open_run

Metadata = Mapping[str, Any]


def create_metadata(classifier: Classifier, directory: Path | None = None) -> dict[str, Any]:
    """Describe a model's inputs and outputs.

    Args:
        classifier: The model.
        directory: Where the model's file will be. If given, the metadata has the paths of the run
            and of a Caffe net's database, relative to it.
    """
    metadata = {
        "classes": classifier.class_names,
        "target": {"type": classifier.target_type, "names": classifier.target_names},
        **classifier.preprocessing.to_metadata(),
        "is_resized": type(classifier.preprocessing) is Preprocessor,
        "is_fit_assumed": classifier.is_fit_assumed,
        "is_caffe": classifier.is_caffe,
        "has_class_names": classifier.classes is not None,
        "outputs": classifier.output_shapes,
        "class_output": classifier.class_output,
    }
    if directory is not None:
        with suppress(ValueError):  # Windows has no relative path to another drive.
            metadata["source"] = _describe_source(classifier, directory.resolve())
    return metadata


def _describe_source(classifier: Classifier, directory: Path) -> dict[str, str | None]:
    source = {}
    if run := classifier.run:
        source["weights_sha256"] = run.weights_sha256
        source["run"] = os.path.relpath(run.path.resolve(), directory)
    if classifier.is_caffe and classifier.data:
        source["data"] = os.path.relpath(Path(classifier.data).resolve(), directory)
    return source


def parse_metadata(metadata: Metadata, shape: tuple[int, ...]) -> dict[str, Any]:
    """Return the arguments of `Classifier` other than `run` and `data`, and `outputs`.

    Args:
        metadata: A result of `create_metadata`. Earlier releases wrote fewer keys, at least
            `classes`, `channels` and `fit`.
        shape: The H, W, C of the model's input.

    Raises:
        KeyError, TypeError, ValueError: `metadata` is damaged.
    """
    # Release 0.3 took the high byte of 16-bit images, and ignored colour profiles.
    metadata = {"bit_depth": 16, "color_profile": "ignored", **metadata, "shape": shape}
    preprocessor_type = Preprocessor
    if not metadata.get("is_resized", True):
        from trainer.caffe.data.preprocessing import ImageDataPreprocessor

        preprocessor_type = ImageDataPreprocessor
    classes = tuple(metadata["classes"])
    target: Metadata = metadata.get("target", {"type": "class", "names": classes})
    outputs = metadata.get("outputs", {PROBABILITIES: [len(classes)]})
    return {
        "classes": classes if metadata.get("has_class_names", True) else None,
        "preprocessing": preprocessor_type.from_metadata(metadata),
        "is_caffe": metadata.get("is_caffe", False),
        "target": TargetSpec(target["type"], tuple(target["names"])),
        "class_output": metadata.get("class_output", PROBABILITIES),
        "is_fit_assumed": metadata.get("is_fit_assumed", False),
        "outputs": {name: tuple(output_shape) for name, output_shape in dict(outputs).items()},
    }


def find_source(metadata: Metadata, directory: Path) -> dict[str, Any]:
    """Return the `run` and the `data` of `Classifier`. Each is None if it has moved or changed."""
    source, run, data = dict(metadata.get("source", {})), None, None
    if "run" in source:
        with suppress(RunError, OSError):
            run = open_run((directory / source["run"]).resolve())
    if run and run.weights_sha256 != source["weights_sha256"]:
        run = None
    if "data" in source and (database := directory / source["data"]).is_dir():
        data = str(database.resolve())
    return {"run": run, "data": data}
