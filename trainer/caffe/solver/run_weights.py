"""Resolves a solver's run to a caffemodel, whether or not the run has finished."""

from functools import partial
from pathlib import Path

from trainer.config.overrides import apply_overrides
from trainer.models.run_weights import Weights, assign_checkpoint_weights, resolve_run_weights
from trainer.runs.directory import CAFFEMODEL_FILENAME, FINAL_MODEL_STEM
from trainer.runs.record import Run


def resolve_run_caffemodel(run: Run) -> Path:
    """Return the caffemodel of a solver's run. Its `deploy.prototxt` is in the same directory.

    An unfinished run's newest checkpoint is converted into a temporary directory.

    Raises:
        RunError: The run has neither a caffemodel nor a checkpoint.
    """
    return resolve_run_weights(run, partial(_write_caffemodel, run))


def _write_caffemodel(run: Run, weights: Weights, directory: Path) -> Path:
    # A SolverModel may start from another run's weights, so its module imports this one.
    from trainer.caffe.solver.model import SolverModel
    from trainer.caffe.solver.stored import read_stored_solver

    recipe = apply_overrides(read_stored_solver(run), run.overrides)
    solver_model = SolverModel(recipe, weight_files=[])
    assign_checkpoint_weights(solver_model.train_net.model, weights, run)
    solver_model.save_model(directory, FINAL_MODEL_STEM)
    return directory / CAFFEMODEL_FILENAME
