"""Converts between Caffe's snapshots and an engine's state.

The data position and the random numbers are functions of the iteration, so a caffemodel and a
solverstate are sufficient for an exact resume.
"""

from pathlib import Path

import numpy as np

from trainer.caffe.net.parameters import Parameter
from trainer.caffe.proto import text_parser, weights
from trainer.caffe.solver.model import SolverModel
from trainer.compat.keras import FIRST_SLOT_INDEX, ITERATIONS_INDEX
from trainer.data.datasets import Arrays
from trainer.engines import Engine
from trainer.errors import RunError

_ITERATIONS_KEY = f"optimizer/{ITERATIONS_INDEX}"


def _list_history_keys(model: SolverModel) -> list[tuple[Parameter, str]]:
    """List each Caffe history's parameter and its key in the engine's state ("" if frozen).

    Caffe stores every blob's first history and then every second one; Keras interleaves them.
    """
    history_count = model.recipe.optimizer.history_count
    first_slots = {
        id(variable): FIRST_SLOT_INDEX + history_count * index
        for index, variable in enumerate(model.train_net.model.trainable_variables)
    }
    history_keys = []
    for history_index in range(history_count):
        for parameter in model.train_parameters:
            first_slot = first_slots.get(id(parameter.variable))
            key = "" if first_slot is None else f"optimizer/{first_slot + history_index}"
            history_keys.append((parameter, key))
    return history_keys


def write_snapshot(
    model: SolverModel, state: Arrays, step: int, caffemodel_path: Path, solverstate_path: Path
) -> None:
    """Write the model's current weights, and the optimizer slots in the engine's `state`."""
    sign = model.recipe.optimizer.history_sign
    history = [
        parameter.to_caffe(sign * state[key])
        if key in state
        else np.zeros(parameter.shape, np.float32)
        for parameter, key in _list_history_keys(model)
    ]
    # The caffemodel is written first, so that a solverstate never names a missing file.
    weights.write_model(caffemodel_path, model.train_net.definition, model.train_net.get_blobs())
    decay_count = model.recipe.schedule.count_decays(step - 1)
    weights.write_state(
        solverstate_path, weights.SolverCheckpoint(step, str(caffemodel_path), decay_count, history)
    )


def restore_snapshot(model: SolverModel, engine: Engine, solverstate_filename: str) -> int:
    """Load a solverstate into `engine`, and its caffemodel into `model`.

    Returns:
        The snapshot's iteration.

    Raises:
        RecipeError: A file is missing, or the weights do not match the net.
        RunError: A file is damaged, or the history does not match the net and solver type.
    """
    path = text_parser.require_file(solverstate_filename)
    checkpoint, history_keys = weights.read_state(path), _list_history_keys(model)
    expected_sizes = [np.prod(parameter.shape) for parameter, _ in history_keys]
    if [blob.size for blob in checkpoint.history] != expected_sizes:
        raise RunError(
            f"the history in {path} does not match this net's blobs and the solver "
            f'type="{model.recipe.optimizer.type}"'
        )
    # A snapshot that has been moved still names its caffemodel's original path.
    caffemodel_path = path.with_name(Path(checkpoint.model_path).name)
    if not caffemodel_path.is_file():
        caffemodel_path = text_parser.require_file(checkpoint.model_path)
    blobs = weights.read_model(caffemodel_path)
    model.parameters.report_unloaded(model.parameters.load_blobs(blobs, caffemodel_path))
    state, sign = engine.get_state(), model.recipe.optimizer.history_sign
    state[_ITERATIONS_KEY] = np.asarray(checkpoint.iteration, state[_ITERATIONS_KEY].dtype)
    for (parameter, key), blob in zip(history_keys, checkpoint.history, strict=True):
        if key in state:
            state[key] = parameter.to_keras(sign * blob)
    engine.restore_state(state)
    return checkpoint.iteration
