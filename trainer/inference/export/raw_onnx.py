"""`export --raw`: writes a Caffe net to ONNX as Caffe runs it, and verifies the file."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import onnxruntime
from onnx import checker

from datatools.utils.environment import StrPath
from datatools.utils.log import get_logger
from trainer.caffe.api import open_caffe_net
from trainer.caffe.net.blobs import format_shape
from trainer.caffe.net.inference_net import InferenceNet
from trainer.caffe.onnx.graph import DynamicShapeError, Graph
from trainer.caffe.onnx.input_layouts import InputLayout, list_input_layouts
from trainer.caffe.onnx.translator import translate_net
from trainer.engines.onnx_runtime import create_session
from trainer.errors import RecipeError, RunError
from trainer.inference.export.raw_checks import (
    Arrays,
    create_probe_inputs,
    describe_blob_difference,
)
from trainer.inference.export.writers import MODEL_ROLE, ExportJob, PathsByRole
from trainer.inference.loader import resolve_run_model
from trainer.inference.options import ModelOptions
from trainer.runs.directory import CAFFEMODEL_FILENAME, DEPLOY_FILENAME

logger = get_logger(__name__)


class _Probe(NamedTuple):
    inputs: Arrays
    expected_outputs: Arrays


def write_raw_onnx(job: ExportJob) -> PathsByRole:
    """Write a net with its own inputs and outputs, and with every dynamic axis that it allows.

    Raises:
        RunError: The model is not a Caffe net, an option does not apply, or the file's outputs
            differ from the net's.
        RecipeError: The net is invalid, or has a layer that is only for training.
    """
    net = open_caffe_net(*_resolve_source_files(job))
    graph = _write_first_valid_layout(net, job.paths[MODEL_ROLE])
    for role, tensors in (("input", graph.inputs), ("output", graph.outputs)):
        for tensor in tensors:
            sizes = ", ".join("?" if size is None else str(size) for size in tensor.shape)
            logger.info(f"{role} {tensor.name}: ({sizes})")
    return job.paths


def _resolve_source_files(job: ExportJob) -> tuple[StrPath, StrPath]:
    """Return the prototxt and the weights."""
    options = ModelOptions(**job.options)
    names = [name for name in options.list_prototxt_options() if name != "weights"]
    if names or options.channels:
        raise RunError(
            f"--{(names or ['channels'])[0]} cannot be combined with --raw, which includes no "
            "preprocessing; omit one of them"
        )
    if not isinstance(job.model, str | os.PathLike):
        raise RunError("raw=True needs the path of a prototxt as the model, not an open model")
    if (run_model := resolve_run_model(job.model)) is None:
        if options.weights is None:
            raise RunError(f"--raw needs --weights, the caffemodel of {job.model}")
        return job.model, options.weights
    run, model_file = run_model
    prototxt = model_file.with_name(DEPLOY_FILENAME)
    if not (run.is_solver and prototxt.is_file()):
        raise RunError(
            f"--raw is for a Caffe net, and {job.model} has no {DEPLOY_FILENAME}; omit --raw, or "
            "give a prototxt with --weights"
        )
    return prototxt, options.weights or model_file.with_name(CAFFEMODEL_FILENAME)


def _write_first_valid_layout(net: InferenceNet, path: Path) -> Graph:
    """Write and verify the first layout that has a translation, and at which the net also runs."""
    weights = net.get_blobs()
    for layout in list_input_layouts(net.input_shapes):
        try:
            shapes = layout.get_symbolic_shapes()
            graph = translate_net(net.definition, weights, shapes, net.output_names)
        except DynamicShapeError:
            continue
        with ThreadPoolExecutor(1) as executor:  # The file is written while the original runs.
            session = executor.submit(_save_and_load, graph, net.definition.name or path.stem, path)
            probes = list(islice(_run_accepted_probes(net, layout), layout.required_probe_count))
        if len(probes) == layout.required_probe_count:
            _require_same_outputs(net, session.result(), probes)
            return graph
    raise RunError(f"the net cannot run with the input shapes that it declares, {net.input_shapes}")


def _run_accepted_probes(net: InferenceNet, layout: InputLayout) -> Iterator[_Probe]:
    for inputs in map(create_probe_inputs, layout.generate_probe_shapes()):
        with suppress(RecipeError):  # The net does not take these shapes.
            yield _Probe(inputs, net.compute_blobs(inputs))


def _save_and_load(graph: Graph, name: str, path: Path) -> onnxruntime.InferenceSession:
    if (byte_count := graph.count_constant_bytes()) > checker.MAXIMUM_PROTOBUF:
        raise RunError(f"the weights take {byte_count:,} bytes, over an ONNX file's limit of 2 GiB")
    path.write_bytes(graph.to_model(name).SerializeToString())
    with _translate_onnxruntime_errors():
        return create_session(str(path))


@contextmanager
def _translate_onnxruntime_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's error types have no common base class.
        raise RunError(f"ONNX Runtime cannot run the export, so it was not kept: {error}") from None


def _require_same_outputs(
    net: InferenceNet, session: onnxruntime.InferenceSession, probes: list[_Probe]
) -> None:
    with _translate_onnxruntime_errors():
        results = [session.run(None, dict(probe.inputs)) for probe in probes]
    for probe, outputs in zip(probes, results, strict=True):
        for name, actual in zip(net.output_names, outputs, strict=True):
            expected = probe.expected_outputs[name]
            if difference := describe_blob_difference(net.definition, name, actual, expected):
                shapes = " and ".join(format_shape(x.shape) for x in probe.inputs.values())
                raise RunError(
                    f'for the input shape {shapes}, the onnx model\'s "{name}" {difference}, so '
                    "it was not kept"
                )
