"""Traces: the inputs and results of one training. A reference is a trace in a JSON file."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datatools.core.manifest import PREPROCESSING_FIELDS
from datatools.utils import filesystem
from trainer.errors import RunError
from trainer.experiments.run_identity import digest_recipe_source
from trainer.runs import checkpoints, migrations
from trainer.runs.directory import get_recipe_copy_path
from trainer.runs.json_record import describe_parse_error, get_typed_value
from trainer.runs.record import Run
from trainer.runs.schema import DataIdentity, RecipeRecord, Trace
from trainer.utils.floats import round_float32

REFERENCE_FORMAT_VERSION = 3

_DATA_KEYS = (
    "name",
    "fingerprints",
    "channels",
    "classes",
    "mean_sha256",
    "verified",
    "preprocessing",
    *PREPROCESSING_FIELDS,
)
# A reference stores the loss of each of the first steps, and then one for each interval.
_DENSE_STEP_COUNT = 500
_SPARSE_STEP_INTERVAL = 100


def build_trace(
    run: Run, recipe_source: bytes | None, losses: NDArray[np.float32], *, is_complete: bool
) -> Trace:
    """Build the trace of a run's first steps.

    Args:
        run: The run's record.
        recipe_source: The text of its recipe or solver, if it has a file.
        losses: The loss of each step, or NaN if it is unknown.
        is_complete: Whether the weights and accuracy in `run` are those after the last loss.
    """
    return Trace(
        reference_format=REFERENCE_FORMAT_VERSION,
        recipe=RecipeRecord.from_json(run.recipe | {"data": run.data.name, "weights": None}),
        imports=run.imports,
        code_digests=run.code_digests,
        hold_out=run.hold_out,
        architecture=run.architecture,
        backbones=run.backbones,
        engine=run.engine,
        versions=run.versions,
        hardware=run.hardware,
        initial_sha256=run.initial_sha256,
        code=digest_recipe_source(run, recipe_source) if recipe_source else None,
        data=DataIdentity.from_json({key: run.data.get(key) for key in _DATA_KEYS}),
        step=len(losses),
        full_steps=run.steps,
        weights_sha256=run.weights_sha256 if is_complete else None,
        accuracy=run.last_accuracy if is_complete else None,
        losses={
            str(step): round_float32(loss)
            for step, loss in enumerate(losses, 1)
            if not math.isnan(loss)
        },
    )


def read_run_trace(run: Run, max_steps: int | None) -> Trace:
    """Return a stored run's trace, up to its last checkpoint or `max_steps`.

    Raises:
        RunError: The run has no checkpoint.
    """
    if (checkpoint := checkpoints.load_latest(run.path)) is None:
        raise RunError(f"{run.path} has no checkpoint yet, so there is nothing to compare with")
    losses = checkpoint.losses[:max_steps]
    is_complete = run.status == "finished" and len(losses) == run.step
    return build_trace(run, get_recipe_copy_path(run).read_bytes(), losses, is_complete=is_complete)


def write_reference(path: Path, trace: Trace) -> None:
    """Write `trace` as a reference, with a subsample of its later losses."""
    losses = {
        step: loss
        for step, loss in trace.losses.items()
        if int(step) <= _DENSE_STEP_COUNT or int(step) % _SPARSE_STEP_INTERVAL == 0
    }
    content = json.dumps(replace(trace, losses=losses), indent=1) + "\n"
    filesystem.write_bytes_atomically(path, content.encode())


def read_reference(path: Path) -> Trace:
    """Read a reference in any supported format.

    Raises:
        RunError: The file is damaged, or is in a later format.
    """
    try:
        content = json.loads(path.read_bytes())
        format_version = get_typed_value(content, "reference_format", int)
        if format_version > REFERENCE_FORMAT_VERSION:
            raise RunError(f"{path} has format {format_version}, which needs a later demitasse")
        reference = Trace.from_json(migrations.migrate_reference(content, format_version))
        if invalid_keys := [key for key in reference.losses if not key.isdecimal()]:
            raise ValueError(f'the key "losses.{invalid_keys[0]}" is not a step number')
    except (ValueError, KeyError, TypeError) as error:
        raise RunError(
            f"{path} is damaged, or is not a reference from `reproduce --save`: "
            f"{describe_parse_error(error)}"
        ) from None
    return reference
