"""A run's model as a LiteRT file in its directory, so that `predict` does not import TensorFlow.

A copy is a zip archive, whose checksums detect damage. It holds the digest of everything that it
was built from, and has no model if LiteRT cannot replace Keras for that run.
"""

import hashlib
import json
import os
import zipfile
from contextlib import ExitStack, suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datatools.core.manifest import Channels
from datatools.utils import filesystem
from datatools.utils.environment import StrPath
from datatools.utils.log import get_logger
from trainer.engines.litert import LiteRtRunner
from trainer.errors import RunError
from trainer.inference import loader
from trainer.inference.classifier import Classifier
from trainer.inference.converted_models import create_converted_classifier
from trainer.inference.model_metadata import create_metadata
from trainer.inference.options import ModelOptions
from trainer.models.run_weights import log_selected_weights
from trainer.runs import directory
from trainer.runs.record import Run
from trainer.runs.selection import select_weights

if TYPE_CHECKING:
    import keras

logger = get_logger(__name__)

COMPILED_DIRECTORY = ".compiled"
_FORMAT_VERSION = 1
_KEY_MEMBER, _MODEL_MEMBER = "source.sha256", "model.tflite"
_SOURCE_FILENAMES = (
    directory.RECORD_FILENAME,
    directory.MEAN_IMAGE_FILENAME,
    directory.ARCHITECTURE_FILENAME,
    directory.SOLVER_FILENAME,
)
# For more images than this, a GPU repays the start of TensorFlow.
_MAX_IMAGE_COUNT_WITH_GPU = 2_000
# A run compiles its model if that adds at most this fraction to its time, by the estimate below.
_MAX_RUN_OVERHEAD = 0.025
_BASE_SECONDS, _SECONDS_PER_LAYER, _SECONDS_PER_PARAMETER = 0.7, 0.03, 2e-7


def resolve_fastest_classifier(
    model: Classifier | StrPath, options: dict[str, Any], image_count: int
) -> Classifier:
    """Like `loader.resolve_classifier`, but open a run's compiled copy if it can have one.

    The copy is built first if it is missing, stale or damaged.
    """
    if isinstance(model, str | os.PathLike) and find_spec("ai_edge_litert"):
        model_options = ModelOptions(**options)
        location = None if model_options.list_prototxt_options() else loader.locate_run(model)
        if location and not _prefers_gpu(location[0], image_count):
            try:
                if classifier := _CompiledCopy(*location, model_options.channels).open():
                    return classifier
            except RunError:
                # A copy is built without trusting the recipe, so it never holds the user's code.
                if not model_options.trust_recipe:
                    raise
    return loader.resolve_classifier(model, options)


def compile_after_training(run: Run, model: keras.Model, elapsed_seconds: float) -> None:
    """Build a finished run's copy, if that takes little time beside `elapsed_seconds`."""
    from trainer.models import graph

    estimated_seconds = (
        _BASE_SECONDS
        + _SECONDS_PER_LAYER * len(graph.list_all_layers(model))
        + _SECONDS_PER_PARAMETER * model.count_params()
    )
    is_cheap = estimated_seconds <= _MAX_RUN_OVERHEAD * elapsed_seconds
    if run.status == "finished" and run.engine.name == "tensorflow" and is_cheap:
        with suppress(Exception):  # The run has succeeded. `predict` reports any error.
            resolve_fastest_classifier(run.path, {}, 1)


def _prefers_gpu(run: Run, image_count: int) -> bool:
    return run.engine.device == "gpu" and image_count > _MAX_IMAGE_COUNT_WITH_GPU


class _CompiledCopy:
    """The copy of `model_file`, or of the weights that represent `run` if that is None."""

    def __init__(self, run: Run, model_file: Path | None, channels: Channels) -> None:
        self._run, self._model_file, self._channels = run, model_file, channels
        self._weights_file = model_file or select_weights(run)
        is_checkpoint = self._weights_file.parent != run.path
        name = "checkpoint" if is_checkpoint else self._weights_file.name
        self._path = run.path / COMPILED_DIRECTORY / f"{name}.zip"

    def open(self) -> Classifier | None:
        """Return the copy, or the Keras model if that was loaded in vain, or else None."""
        with ExitStack() as stack:
            try:
                key = self._compute_key()
                if (members := self._read_members(key)) is None:
                    if not find_spec("tensorflow"):
                        return None
                    stack.enter_context(filesystem.lock_directory(self._path.parent))
                    members = self._read_members(key)  # Another process may have built it.
            except OSError:  # The run is read-only, or lacks a file that Keras will name.
                return None
            if members is None:
                return self._build(key)
        if not members[_MODEL_MEMBER]:
            return None
        if self._model_file is None:
            log_selected_weights(self._run, self._weights_file)
        metadata = json.loads(members[directory.METADATA_FILENAME])
        return create_converted_classifier(LiteRtRunner(members[_MODEL_MEMBER]), metadata)

    def _compute_key(self) -> bytes:
        versions = [version(name) for name in ("demitasse", "ai-edge-litert")]
        digest = hashlib.sha256(repr((_FORMAT_VERSION, versions, self._channels)).encode())
        optional_paths = (self._run.path / filename for filename in _SOURCE_FILENAMES)
        for path in (self._weights_file, *filter(Path.exists, optional_paths)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest().encode()

    def _read_members(self, key: bytes) -> dict[str, bytes] | None:
        """Return the archive's content, or None if it is missing, stale or damaged."""
        # For a damaged header, `zipfile` raises errors of many types.
        with suppress(Exception), zipfile.ZipFile(self._path) as archive:
            if archive.read(_KEY_MEMBER) == key:
                names = _MODEL_MEMBER, directory.METADATA_FILENAME
                return {name: archive.read(name) for name in names}
        return None

    def _build(self, key: bytes) -> Classifier:
        """Convert the model and store the copy. The caller holds the lock of its directory."""
        original = loader.open_model(self._model_file or self._run.path, channels=self._channels)
        if not _is_tensorflow_backend():
            return original
        logger.info(f"compiling the model of {self._run.path}, so that `predict` starts quickly")
        content, metadata = _convert_and_verify(original), create_metadata(original)
        with suppress(OSError):
            filesystem.remove_temporary_files(self._path.parent)
            if self._compute_key() == key:  # A run in progress may have replaced its weights.
                with (
                    filesystem.write_atomically(self._path) as temporary_path,
                    zipfile.ZipFile(temporary_path, "w") as archive,
                ):
                    archive.writestr(_KEY_MEMBER, key)
                    archive.writestr(_MODEL_MEMBER, content)
                    archive.writestr(directory.METADATA_FILENAME, json.dumps(metadata))
        return create_converted_classifier(LiteRtRunner(content), metadata) if content else original


def _is_tensorflow_backend() -> bool:
    import keras

    return bool(keras.config.backend() == "tensorflow")


def _convert_and_verify(original: Classifier) -> bytes:
    """Return the converted model, or no bytes if LiteRT cannot replace Keras for it."""
    from trainer.engines.tensorflow.litert_conversion import convert_for_single_samples
    from trainer.inference.export.checks import require_same_outputs
    from trainer.inference.predictor import KerasClassifier

    # A subclass runs eagerly, for layers that no graph has or for images of any size.
    if type(original) is KerasClassifier:
        # RuntimeError and ValueError mean that the interpreter lacks a kernel.
        with suppress(RunError, RuntimeError, ValueError):
            if content := convert_for_single_samples(original.model):
                require_same_outputs(original, LiteRtRunner(content).compute_outputs, "litert")
                return content
    return b""
