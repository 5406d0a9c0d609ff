"""One writer for each export format. `--help` imports this module, so its imports are lazy."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from datatools.errors import DemitasseError
from datatools.utils.environment import StrPath
from trainer.errors import RunError

if TYPE_CHECKING:
    import keras

    from trainer.inference.classifier import Classifier
    from trainer.inference.export.checks import ExportRunner

MODEL_ROLE = "model"

PathsByRole = Mapping[str, Path]
"""An export's files. A format that is one file or one directory has only `MODEL_ROLE`."""

type ModelWriter = Callable[[keras.Model, Path, dict[str, Any]], ExportRunner]
"""Writes a model and its metadata to a path, and returns a function that runs the result."""


@dataclass(frozen=True)
class ExportJob:
    """The input of a writer.

    Attributes:
        model: A run, a model file in a run, a prototxt, or the result of `open_model`.
        options: The keyword arguments of `open_model`.
        format: The key in `EXPORT_FORMATS`.
        paths: The files to write, in a staging directory.
        directory: The parent of `--out`.
    """

    model: Classifier | StrPath
    options: dict[str, Any]
    format: str
    paths: PathsByRole
    directory: Path


def write_keras(job: ExportJob) -> PathsByRole:
    """Write a `.keras` archive."""
    return _write_and_verify(job, _write_keras_archive)


def write_saved_model(job: ExportJob) -> PathsByRole:
    """Write a SavedModel directory."""
    return _write_and_verify(job, _import_tensorflow_writers(job.format).write_saved_model)


def write_onnx(job: ExportJob) -> PathsByRole:
    """Write an ONNX file."""
    return _write_and_verify(job, _import_tensorflow_writers(job.format).write_onnx)


def write_raw_onnx(job: ExportJob) -> PathsByRole:
    """Write a Caffe net to an ONNX file with its own inputs and outputs."""
    from trainer.inference.export import raw_onnx

    return raw_onnx.write_raw_onnx(job)


def write_litert(job: ExportJob) -> PathsByRole:
    """Write a LiteRT file."""
    return _write_and_verify(job, _import_tensorflow_writers(job.format).write_litert)


def write_caffe(job: ExportJob) -> PathsByRole:
    """Write a deploy prototxt, a caffemodel and the class names."""
    from trainer.inference.export.caffe import write_caffe_files

    return write_caffe_files(job)


def _write_and_verify(job: ExportJob, write_model: ModelWriter) -> PathsByRole:
    from trainer.inference.caffe_blobs import BlobPredictor
    from trainer.inference.export.checks import require_same_outputs
    from trainer.inference.loader import resolve_keras_classifier
    from trainer.inference.model_metadata import create_metadata
    from trainer.models.dtype_policies import convert_to_float32

    classifier = resolve_keras_classifier(job.model, job.options, "`export`")
    if isinstance(classifier, BlobPredictor):
        classifier.net.require_compilable()
    convert_to_float32(classifier.model)
    metadata = create_metadata(classifier, job.directory)
    with translate_conversion_errors(job.format):
        run_export = write_model(classifier.model, job.paths[MODEL_ROLE], metadata)
        require_same_outputs(classifier, run_export, job.format)
    return job.paths


@contextmanager
def translate_conversion_errors(
    format: str, error_type: type[RunError] = RunError
) -> Iterator[None]:
    """Raise `error_type` for a library's error. Each converter has its own error types."""
    try:
        yield
    except OSError, DemitasseError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise error_type(f"this model cannot be exported as {format}: {reason}") from None


def _import_tensorflow_writers(format: str) -> ModuleType:
    import keras

    if keras.config.backend() != "tensorflow":
        raise RunError(f"{format} needs Keras on TensorFlow; export from a new process")
    from trainer.engines.tensorflow.export import writers

    return writers


def _write_keras_archive(model: keras.Model, path: Path, metadata: dict[str, Any]) -> ExportRunner:
    import json
    import zipfile

    from trainer.models import serialization
    from trainer.runs.directory import METADATA_FILENAME

    model.save(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(METADATA_FILENAME, json.dumps(metadata))
    loaded_model = serialization.load_model(path, serialization.get_layer_classes(model))
    return lambda images: loaded_model(images, training=False)
