"""The registry of export formats. `--help` imports it, so it has no heavy imports."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from trainer.inference.export import writers


class Layout(Enum):
    """What `--out` names. `targets` has the rules for replacing each layout."""

    FILE = auto()
    SAVED_MODEL = auto()
    CAFFE_FILES = auto()


@dataclass(frozen=True)
class Requirement:
    """Modules that a format needs, and the error if one is missing. It may use `{format}`."""

    modules: tuple[str, ...]
    message: str


@dataclass(frozen=True)
class ExportFormat:
    """An entry of `EXPORT_FORMATS`.

    Attributes:
        write: Writes and verifies the export, and returns the entries of `job.paths` it wrote.
        layout: What `--out` names.
        requirements: The optional packages that `write` imports.
        required_suffix: The suffix that `--out` must have, if any.
    """

    write: Callable[[writers.ExportJob], writers.PathsByRole]
    layout: Layout = Layout.FILE
    requirements: tuple[Requirement, ...] = ()
    required_suffix: str | None = None


_TENSORFLOW = Requirement(
    ("tensorflow",), "{format} is written by TensorFlow, and TensorFlow is not installed"
)
_ONNX = Requirement(
    ("tf2onnx", "onnxruntime"),
    'ONNX needs the onnx extra: pip install ".[onnx]" in the Demitasse directory',
)
_LITERT = Requirement(
    ("ai_edge_litert",), "a LiteRT file is checked by ai-edge-litert, which is not installed"
)

EXPORT_FORMATS = {
    "keras": ExportFormat(writers.write_keras, required_suffix=".keras"),
    "savedmodel": ExportFormat(writers.write_saved_model, Layout.SAVED_MODEL, (_TENSORFLOW,)),
    "onnx": ExportFormat(writers.write_onnx, requirements=(_TENSORFLOW, _ONNX)),
    "litert": ExportFormat(writers.write_litert, requirements=(_TENSORFLOW, _LITERT)),
    "caffe": ExportFormat(writers.write_caffe, Layout.CAFFE_FILES),
}
RAW_ONNX_FORMAT = ExportFormat(writers.write_raw_onnx, requirements=(_ONNX,))
