"""Runs the ONNX and LiteRT files that `export` writes, without Keras or TensorFlow."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from datatools.core.manifest import Channels, Shape
from trainer.engines.litert import LiteRtRunner, read_metadata
from trainer.errors import RunError
from trainer.inference.classifier import Classifier, Outputs
from trainer.inference.model_metadata import Metadata, find_source, parse_metadata

_BATCH_VALUE_COUNT = 1 << 18
_MIN_BATCH_SIZE = 16  # LiteRT's threads wait for each other at the end of a batch
_LITERT_IDENTIFIER = b"TFL3"  # at offset 4


class ModelRunner(Protocol):
    """Runs a serialized model with one input."""

    def load(self) -> tuple[tuple[int, ...], str]:
        """Load the model, and return the shape and the dtype of one sample."""

    def compute_outputs(self, batch: NDArray[Any]) -> Outputs:
        """Return each output by name, with one row for each of `batch`."""


@dataclass(frozen=True, kw_only=True)
class ConvertedClassifier(Classifier):
    """A model that runs on LiteRT or ONNX Runtime.

    Attributes:
        runner: The loaded model.
        sample_spec: The result of `runner.load`.
        outputs: The value of `output_shapes`.
    """

    runner: ModelRunner = field(repr=False)
    sample_spec: tuple[tuple[int, ...], str]
    outputs: dict[str, tuple[int, ...]]

    @property
    def shape(self) -> Shape:
        height, width, channel_count = self.sample_spec[0]
        return height, width, channel_count

    @property
    def dtype(self) -> str:
        return self.sample_spec[1]

    @property
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        return self.outputs

    def compute_outputs(self, images: NDArray[Any], *, use_compiled: bool = False) -> Outputs:
        outputs = self.runner.compute_outputs(images.astype(self.dtype, copy=False))
        return {name: outputs[name] for name in self.outputs}

    def _get_fastest_batch_size(self) -> int:
        return max(_MIN_BATCH_SIZE, _BATCH_VALUE_COUNT // math.prod(self.shape))


def create_converted_classifier(runner: ModelRunner, metadata: Metadata) -> ConvertedClassifier:
    """Load the model of `runner`, which `metadata` describes. The result has no run or data."""
    sample_spec = runner.load()
    arguments = parse_metadata(metadata, sample_spec[0])
    return ConvertedClassifier(
        runner=runner, sample_spec=sample_spec, run=None, data=None, **arguments
    )


def identify_exported_format(path: Path) -> str | None:
    """Return `onnx` or `litert` if `path` is such a file by its suffix or header, or else None."""
    if not path.is_file():
        return None
    if format := {".onnx": "onnx", ".tflite": "litert"}.get(path.suffix.lower()):
        return format
    with path.open("rb") as file:
        return "litert" if file.read(8)[4:] == _LITERT_IDENTIFIER else None


def open_exported_file(path: Path, format: str, channels: Channels = None) -> ConvertedClassifier:
    """Open a file that `export` wrote.

    Args:
        path: The file.
        format: `onnx` or `litert`.
        channels: The channel order that the model takes, if it records none.

    Raises:
        RunError: The runtime is not installed, or the file is damaged or has no metadata.
    """
    module_name, advice, read_model = _READERS[format]
    if not find_spec(module_name):
        raise RunError(f"{path} needs {module_name}: {advice}")
    content = path.read_bytes()
    try:
        runner, metadata = read_model(content)
        if not {"classes", "fit"} <= metadata.keys():
            raise RunError(
                f"{path} has no Demitasse metadata, so its preprocessing and classes are unknown. "
                "Give a file that `trainer export` wrote, without --raw."
            )
        classifier = create_converted_classifier(runner, metadata)
        source = find_source(metadata, path.resolve().parent)
    except RunError:
        raise
    except Exception as error:  # ONNX Runtime's error types have no common base class.
        reason = f"{type(error).__name__}: {error}".strip().partition("\n")[0][:300]
        raise RunError(
            f"{path} is damaged, or is not a model that `trainer export` wrote ({reason}); "
            "export it again"
        ) from None
    preprocessing = replace(classifier.preprocessing, channels=classifier.channels or channels)
    return replace(classifier, preprocessing=preprocessing, **source)


def _read_litert_model(content: bytes) -> tuple[ModelRunner, Metadata]:
    (runner := LiteRtRunner(content)).load()
    return runner, read_metadata(content)


def _read_onnx_model(content: bytes) -> tuple[ModelRunner, Metadata]:
    from trainer.engines.onnx_runtime import OnnxRunner

    runner, metadata = OnnxRunner(content), {}
    for key, text in runner.get_properties().items():
        with suppress(ValueError):  # Other tools add properties that are not JSON.
            metadata[key] = json.loads(text)
    return runner, metadata


_READERS: dict[str, tuple[str, str, Callable[[bytes], tuple[ModelRunner, Metadata]]]] = {
    "litert": ("ai_edge_litert", "pip install ai-edge-litert", _read_litert_model),
    "onnx": ("onnxruntime", 'pip install ".[onnx]" in the Demitasse directory', _read_onnx_model),
}
