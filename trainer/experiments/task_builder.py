"""Builds a validated `Task` from a `RunConfig`: the work of `run` and `summary` before step 0."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from datatools.utils import filesystem
from datatools.utils.log import get_logger
from trainer.config import loader
from trainer.config.code_digests import digest_recipe_code
from trainer.config.data_scaling import apply_data_scaling
from trainer.config.overrides import apply_overrides, describe_as_json
from trainer.config.recipe import BaseRecipe, Recipe
from trainer.config.recipe_files import RecipeFile, is_run_copy
from trainer.config.run_config import RunConfig
from trainer.engines.runtime import Runtime
from trainer.errors import RecipeError
from trainer.experiments import curves
from trainer.experiments.frozen_features import (
    cache_frozen_prefix,
    find_cacheable_split,
    is_worth_caching,
)
from trainer.experiments.linear_probe import apply_linear_probe
from trainer.experiments.recipe_task import build_recipe_task
from trainer.experiments.refit import add_refit
from trainer.experiments.run_data import describe_dataset, open_run_dataset
from trainer.experiments.starting_weights import locate_starting_weights
from trainer.inference import run_models
from trainer.models import dtype_policies
from trainer.models.digests import hash_architecture
from trainer.models.initializers import LinearProbe
from trainer.models.serialization import save_model
from trainer.models.summary import describe_layers
from trainer.runs import migrations
from trainer.runs.directory import ARCHITECTURE_FILENAME, MEAN_IMAGE_FILENAME, WEIGHTS_FILENAME
from trainer.runs.record import Run, open_run
from trainer.runs.schema import Trace
from trainer.tasks.base import Task
from trainer.training.session import CallbackConfig
from trainer.utils.validation import require_divisible_batch

logger = get_logger(__name__)


@dataclass(frozen=True, kw_only=True)
class PreparedRun:
    """A task, with what the run's directory, record and summary need besides.

    Attributes:
        name: The stem of the default run directory.
        recipe: The recipe or solver, after the overrides.
        recipe_source: The text that the run stores and resumes from, if the recipe has a file.
        data_description: The `data` section of `run.json`.
        architecture: The digest of the model's layers, if Keras can serialize them.
        task: What the engine trains.
        callback_config: What to log and save during training.
        describe_layers: Returns the rows of `summary`.
        record_count: The training records in one epoch.
        batch_size: The records in one batch, over all replicas.
        imports: The source of each local module that the recipe imports, by relative path.
        code_digests: The value of `Run.code_digests`.
        write_inference_files: Writes into a run directory what is needed to load a checkpoint
            as a model without executing the recipe.
    """

    name: str
    recipe: BaseRecipe
    recipe_source: bytes | None
    data_description: dict[str, Any]
    architecture: str | None
    task: Task
    callback_config: CallbackConfig
    describe_layers: Callable[[], list[dict[str, Any]]]
    record_count: int
    batch_size: int
    imports: dict[str, bytes] = field(default_factory=dict)
    code_digests: dict[str, list[str]] = field(default_factory=dict)
    write_inference_files: Callable[[Path], None] = lambda run_directory: None


def prepare_run(config: RunConfig, runtime: Runtime | None = None) -> PreparedRun:
    """Load the recipe or solver and its data, and build the model with its initial weights.

    Args:
        config: What to train.
        runtime: The started runtime, or None for a task that is only described, not trained.

    Raises:
        RecipeError: The recipe is invalid, or does not fit its data.
        DataError: The data is missing or invalid.
    """
    file, replica_count = config.recipe_file, runtime.total_replicas if runtime else 1
    if file and file.is_solver:
        with dtype_policies.scope_policy("float32"):
            return _prepare_solver_run(config, file, replica_count)
    with dtype_policies.scope_policy(config.global_policy):
        if config.recipe is not None:
            prepared = _prepare_recipe_run(config, config.recipe, runtime)
            return replace(prepared, imports=loader.read_local_imports(file) if file else {})
        assert file is not None
        with loader.track_local_imports(file) as imports:
            prepared = _prepare_recipe_run(config, loader.execute_recipe_file(file), runtime)
    return replace(prepared, imports=imports)


def _prepare_recipe_run(config: RunConfig, recipe: Recipe, runtime: Runtime | None) -> PreparedRun:
    file, stored_run = config.recipe_file, config.stored_run
    recipe = _keep_earlier_defaults(apply_overrides(recipe, config.overrides), config)
    if recipe.folds:
        recipe = replace(recipe, validation=1 / recipe.folds)
    code_digests = digest_recipe_code(recipe, file, config.cell_sources)
    dataset = open_run_dataset(recipe, config)
    replica_count = runtime.total_replicas if runtime else 1
    if train_split := dataset.manifest.splits.get("train"):
        recipe = apply_data_scaling(recipe, train_split.count, config.overrides, replica_count)
    require_divisible_batch(recipe.batch_size, replica_count)
    weight_sources = {"weights": str(recipe.weights)} if recipe.weights else {}
    weight_paths, weight_digests = locate_starting_weights(weight_sources, config)
    resolved_recipe = replace(recipe, weights=weight_paths[0] if weight_paths else None)
    task = build_recipe_task(resolved_recipe, dataset, stored_run, config.reference)
    if weight_sources and not weight_paths and stored_run and not stored_run.is_legacy:
        # Some layers compute with copies of the weights, which loading the source had refreshed.
        run_models.load_latest_weights(task.model, stored_run)
    data_description = describe_dataset(dataset, task.samples, weight_digests)
    task = curves.add_training_accuracy(task)
    if runtime:
        task = _prepare_frozen_layers(task, recipe, runtime, stored_run or config.reference)
    if recipe.refit:
        task = add_refit(task, recipe)
    task = curves.add_interim_evaluation(task, recipe, config.overrides)
    if (architecture := hash_architecture(task.model)) is None:
        logger.info(
            "the model or one of its layers has no get_config(), so Keras can save only "
            f"{WEIGHTS_FILENAME}"
        )
    mean_image = dataset.read_mean_image()
    return PreparedRun(
        name=file.path.stem if file else re.sub(r"\W", "", describe_as_json(recipe.model)["type"]),
        recipe=recipe,
        recipe_source=file.source if file else None,
        data_description=data_description,
        architecture=architecture,
        task=task,
        callback_config=CallbackConfig(
            save_model=partial(_save_model_and_mean_image, task.model, mean_image),
            log_every=curves.get_log_interval(recipe, task.steps),
            keep_checkpoints=recipe.keep_checkpoints,
            saves_final_model=recipe.save_model,
            keep_best=recipe.keep_best,
            patience=recipe.patience,
            callbacks=recipe.callbacks,
        ),
        describe_layers=partial(describe_layers, task.model),
        record_count=len(task.samples),
        batch_size=task.batch_size,
        code_digests=code_digests,
        write_inference_files=partial(
            _write_inference_files, task.model, mean_image, architecture is not None
        ),
    )


def _keep_earlier_defaults[AnyRecipe: BaseRecipe](
    recipe: AnyRecipe, config: RunConfig
) -> AnyRecipe:
    """Give the unset fields whose default has changed the values that a stored run had."""
    if not (stored := config.stored_run or config.reference):
        return recipe
    defaults = migrations.get_earlier_defaults(stored.recipe)
    return replace(recipe, **{k: v for k, v in defaults.items() if getattr(recipe, k) is None})


def _prepare_frozen_layers(
    task: Task, recipe: Recipe, runtime: Runtime, stored: Run | Trace | None
) -> Task:
    """Cache the model's frozen prefix, exactly if a stored run did, and apply any LinearProbe."""
    runtime_name = stored.engine.prefix_runtime if stored else None
    split = find_cacheable_split(task.model, recipe) if runtime_name or not stored else None
    if split and (runtime_name or is_worth_caching(split)):
        task = cache_frozen_prefix(task, recipe, split, runtime, runtime_name)
    for initializer in recipe.initializers:
        if isinstance(initializer, LinearProbe):
            task = apply_linear_probe(task, initializer, runtime, refit=recipe.refit)
    return task


def _prepare_solver_run(config: RunConfig, file: RecipeFile, replica_count: int) -> PreparedRun:
    from trainer.caffe.solver.model import SolverModel
    from trainer.caffe.solver.recipe import read_solver, serialize_self_contained
    from trainer.caffe.solver.stored import read_stored_solver

    if "data" in config.overrides:
        raise RecipeError("a Caffe net names its own data; change its data layers, and drop --data")
    if config.stored_run and config.is_stored_recipe:
        location = config.data_location
        data_roots = [Path(location).expanduser().absolute()] if location else []
        recipe = read_stored_solver(config.stored_run, data_roots)
    elif is_run_copy(file.path):
        recipe = read_stored_solver(open_run(file.path.parent))
    else:
        recipe = read_solver(file.path, file.source)
    recipe = _keep_earlier_defaults(apply_overrides(recipe, config.overrides), config)
    weight_sources = {f"weights/{index}": name for index, name in enumerate(recipe.weight_files)}
    weight_paths, weight_digests = locate_starting_weights(weight_sources, config)
    solver_model = SolverModel(
        recipe, replica_count, divide=True, weight_files=list(map(str, weight_paths))
    )
    train_net, task = solver_model.train_net, solver_model.build_task()
    record_count, replica_batch_size = train_net.data_layers.get_record_count_and_batch_size()
    return PreparedRun(
        name=file.path.stem,
        recipe=recipe,
        recipe_source=serialize_self_contained(recipe),
        data_description=solver_model.describe_data(weight_digests),
        architecture=None,
        task=task,
        callback_config=CallbackConfig(
            save_model=solver_model.save_model,
            log_every=curves.get_log_interval(recipe, task.steps),
            keep_checkpoints=recipe.keep_checkpoints,
        ),
        describe_layers=train_net.describe_layers,
        record_count=record_count,
        batch_size=replica_batch_size * replica_count,
    )


def _save_model_and_mean_image(
    model: keras.Model, mean_image: NDArray[np.float32], run_directory: Path, stem: str
) -> None:
    save_model(model, run_directory, stem)
    _write_mean_image(mean_image, run_directory)


def _write_inference_files(
    model: keras.Model, mean_image: NDArray[np.float32], has_config: bool, run_directory: Path
) -> None:
    if not (run_directory / MEAN_IMAGE_FILENAME).exists():
        _write_mean_image(mean_image, run_directory)
    if has_config and not (run_directory / ARCHITECTURE_FILENAME).exists():
        run_models.write_architecture(model, run_directory)


def _write_mean_image(mean_image: NDArray[np.float32], run_directory: Path) -> None:
    with filesystem.write_atomically(run_directory / MEAN_IMAGE_FILENAME) as temporary_path:
        np.save(temporary_path, mean_image)
