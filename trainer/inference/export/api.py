"""`trainer.export`: writes a model in another format, with its transforms included."""

import os
from collections.abc import Iterable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datatools.utils.environment import StrPath
from trainer.engines import startup
from trainer.errors import RunError
from trainer.inference import loader
from trainer.inference.export import targets
from trainer.inference.export.formats import EXPORT_FORMATS, RAW_ONNX_FORMAT, ExportFormat
from trainer.inference.export.quantization.report import QuantizationReport
from trainer.inference.export.writers import MODEL_ROLE, ExportJob, translate_conversion_errors

if TYPE_CHECKING:
    from trainer.inference.classifier import Classifier

DEFAULT_MAX_LOSS = 1.0


class ExportResult(list[Path]):
    """The paths that `export` wrote.

    Attributes:
        quantization: The metric and the size before and after quantization, or None without it.
    """

    def __init__(self, paths: Iterable[Path], quantization: QuantizationReport | None) -> None:
        super().__init__(paths)
        self.quantization = quantization


def export(
    model: "Classifier | StrPath",
    *,
    format: str,
    out: StrPath,
    force: bool = False,
    raw: bool = False,
    quantize: str | None = None,
    data: StrPath | None = None,
    max_loss: float | None = None,
    **options: Any,
) -> ExportResult:
    """Write a model in another format. The export is kept only if its outputs match the original's.

    Args:
        model: A run, a model file in a run, a prototxt, or the result of `open_model`. The 16-bit
            layers of an open model become float32.
        format: `keras`, `savedmodel`, `onnx`, `litert` or `caffe`.
        out: The file, or for `savedmodel` and `caffe` the directory.
        force: Whether to replace Caffe files or a SavedModel that are not an unedited export.
        raw: Whether to write a Caffe net to ONNX as Caffe runs it: with its own input and output
            blobs as float N, C, H, W, and without preprocessing.
        quantize: `int8`, for `onnx` and `litert`, to quantize the weights and the activations.
        data: The data to calibrate and score a quantized model on. By default, the model's own.
        max_loss: The points of accuracy, mean average precision or R² that it may lose, by
            default 1.
        **options: The keyword arguments of `open_model`.

    Returns:
        The paths that were written, with the outcome of any `quantization`.

    Raises:
        RunError: `out` may not be replaced, or the conversion fails or changes the outputs, or
            quantization loses more than `max_loss`.
        DataError: The data for `quantize` is missing, or does not suit the model.
        RecipeError: Caffe cannot express one of the model's layers or transforms.
    """
    output_path = Path(out).expanduser()
    loader.require_not_exported(model, "`export`")
    _check_quantization_options(quantize, format, raw, data, max_loss)
    export_format = _resolve_format(format, raw, output_path)
    target = targets.TARGET_TYPES[export_format.layout](output_path, force)
    for path in target.paths.values():
        targets.require_not_source(path, _list_source_paths(model, options))
    target.require_replaceable()
    startup.start_default_runtime()
    from trainer.models import dtype_policies

    with dtype_policies.scope_policy("float32"), target.create_staging_paths() as staging_paths:
        job, report = ExportJob(model, options, format, staging_paths, output_path.parent), None
        if quantize:
            report = _write_quantized(job, export_format, data, max_loss)
        else:
            staging_paths = export_format.write(job)
        return ExportResult(target.publish(staging_paths), report)


def _check_quantization_options(
    quantize: str | None, format: str, raw: bool, data: StrPath | None, max_loss: float | None
) -> None:
    if quantize is None:
        if data is not None or max_loss is not None:
            raise RunError(f"--{'max-loss' if data is None else 'data'} needs --quantize int8")
    elif quantize != "int8":
        raise RunError(f'quantize must be "int8" or None, not {quantize!r}')
    elif raw or format not in ("onnx", "litert"):
        problem = (
            "cannot be combined with --raw" if raw else f'needs onnx or litert, not "{format}"'
        )
        raise RunError(f"--quantize {problem}")
    elif max_loss is not None and not (isinstance(max_loss, int | float) and 0 < max_loss <= 100):
        raise RunError(f"--max-loss must be above 0 and at most 100 points, not {max_loss!r}")


def _write_quantized(
    job: ExportJob, export_format: ExportFormat, data: StrPath | None, max_loss: float | None
) -> QuantizationReport:
    from trainer.inference.export.quantization.records import select_quantization_records
    from trainer.inference.export.quantization.search import quantize_file

    classifier = loader.resolve_classifier(job.model, job.options)
    records = select_quantization_records(classifier, data, job.options.get("channels"))
    path = export_format.write(replace(job, model=classifier, options={}))[MODEL_ROLE]
    max_fraction = (max_loss or DEFAULT_MAX_LOSS) / 100
    with translate_conversion_errors(f"int8 {job.format}"):
        return quantize_file(path, job.format, classifier, records, max_fraction)


def _resolve_format(format: str, raw: bool, output_path: Path) -> ExportFormat:
    """Look up a format, and check its requirements and the suffix of `output_path`."""
    if format not in EXPORT_FORMATS:
        raise RunError(f'format must be one of {", ".join(EXPORT_FORMATS)}, not "{format}"')
    if raw and format != "onnx":
        raise RunError(f'--raw needs --format onnx, not "{format}"')
    export_format = RAW_ONNX_FORMAT if raw else EXPORT_FORMATS[format]
    for requirement in export_format.requirements:
        if not all(map(find_spec, requirement.modules)):
            raise RunError(requirement.message.format(format=format))
    if (suffix := export_format.required_suffix) and output_path.suffix != suffix:
        raise RunError(
            f"--format {format} needs an --out that ends in {suffix}, such as "
            f"{output_path.stem}{suffix}"
        )
    return export_format


def _list_source_paths(model: Classifier | StrPath, options: dict[str, Any]) -> list[Path]:
    values = [getattr(model, "weights_file", model), *options.values()]
    return [Path(value).expanduser() for value in values if isinstance(value, str | os.PathLike)]
