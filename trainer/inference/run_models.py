"""Reconstructs a run's model from its files, whether or not the run has finished."""

import zipfile
from pathlib import Path

import keras
import numpy as np
from numpy.typing import NDArray

from datatools.utils import filesystem
from trainer.config import loader
from trainer.config.overrides import apply_overrides
from trainer.config.run_config import build_stored_run_config
from trainer.data.transforms import DatasetStatistics, TransformPipeline
from trainer.errors import RecipeError, RunError
from trainer.models import dtype_policies, graph, serialization
from trainer.models.backbones.info import pin_backbones
from trainer.models.builder import build_model
from trainer.models.run_weights import (
    Weights,
    assign_checkpoint_weights,
    has_weight_shapes,
    resolve_run_weights,
)
from trainer.runs import checkpoints
from trainer.runs.directory import (
    ARCHITECTURE_FILENAME,
    CAFFEMODEL_FILENAME,
    FINAL_MODEL_STEM,
    MEAN_IMAGE_FILENAME,
    MODEL_FILENAME,
    WEIGHTS_FILENAME,
    get_recipe_copy_path,
)
from trainer.runs.locations import find_dataset
from trainer.runs.record import RECORD_FILENAME, Run, open_run


def resolve_model_file(
    run: Run, *, trust_recipe: bool = False, template: keras.Model | None = None
) -> Path:
    """Return the `.keras`, `.weights.h5` or `.caffemodel` file that holds a run's model.

    A checkpoint is converted into a temporary directory that lasts until the process exits. In
    either case `mean.npy`, or a solver's `deploy.prototxt`, is in the same directory as the file.

    Args:
        run: A run of any status.
        trust_recipe: Whether the run's recipe may be executed, if only it can build the model.
        template: A model that the caller built. It supplies the classes of custom layers, and the
            architecture if the run stored none. Its weights are unchanged afterwards.

    Raises:
        RunError: The run has no weights yet, or only its recipe can build the model.
    """
    if run.is_solver:
        from trainer.caffe.solver.run_weights import resolve_run_caffemodel

        return resolve_run_caffemodel(run)

    def write_model_file(weights: Weights, directory: Path) -> Path:
        model = _build_checkpoint_model(run, weights, trust_recipe, template)
        original_weights = model.get_weights()
        assign_checkpoint_weights(model, weights, run)
        serialization.save_model(model, directory, FINAL_MODEL_STEM)
        model.set_weights(original_weights)
        [model_file] = directory.iterdir()
        if template is None:
            np.save(directory / MEAN_IMAGE_FILENAME, read_mean_image(run))
        return model_file

    return resolve_run_weights(run, write_model_file)


def resolve_weights_file(path: Path, template: keras.Model, *, is_legacy: bool = False) -> Path:
    """Resolve the value of `--weights` to a file.

    Args:
        path: A weights file, a run's directory, or another directory with a model file.
        template: The model that will load the weights; see `resolve_model_file`.
        is_legacy: Whether to use a run's final model even if it has a best model, as runs from
            version 0.3.0 or earlier did.

    Raises:
        RecipeError: `path` is none of those.
        RunError: `path` is a run whose model is not available.
    """
    if (path / RECORD_FILENAME).is_file() and not is_legacy:
        return resolve_model_file(open_run(path), template=template)
    filenames = CAFFEMODEL_FILENAME, MODEL_FILENAME, WEIGHTS_FILENAME
    candidates = [path / filename for filename in filenames] if path.is_dir() else [path]
    if file := next(filter(Path.is_file, candidates), None):
        return file
    raise RecipeError(f"{path} is not a run, a Keras file or a caffemodel")


def load_latest_weights(model: keras.Model, run: Run) -> None:
    """Load the weights of a run's newest checkpoint into `model`, if the shapes match."""
    if (latest := checkpoints.find_latest(run.path)) is None:
        return
    _, checkpoint = latest
    if has_weight_shapes(model, checkpoint.model_weights):
        model.set_weights(checkpoint.model_weights)
        graph.refresh_weight_copies(model)


def write_architecture(model: keras.Model, run_directory: Path) -> None:
    """Store a model's configuration, so that a checkpoint can be used without the recipe."""
    with (
        filesystem.write_atomically(run_directory / ARCHITECTURE_FILENAME) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(serialization.CONFIG_FILENAME, model.to_json())


def read_mean_image(run: Run) -> NDArray[np.float32]:
    """Return a run's H, W, C mean image. Before format 3 it was written only with a model."""
    path = run.path / MEAN_IMAGE_FILENAME
    if run.status != "finished" and not path.exists():
        return find_dataset(run).read_mean_image()
    with serialization.translate_read_errors(path):
        mean_image: NDArray[np.float32] = np.load(path)
    return mean_image


def build_from_recipe(run: Run) -> tuple[keras.Model, TransformPipeline]:
    """Execute a run's copy of its recipe, and return its untrained model and its transforms."""
    config = build_stored_run_config(run)
    assert config.recipe_file is not None
    statistics = DatasetStatistics.from_metadata(read_mean_image(run), run.dataset)
    with loader.track_local_imports(config.recipe_file):
        recipe = apply_overrides(loader.execute_recipe_file(config.recipe_file), config.overrides)
        pipeline = TransformPipeline(recipe.transforms, statistics)
        input_shape = pipeline(keras.Input(tuple(run.dataset.shape))).shape[1:]
        class_count = len(run.dataset.target_spec.names)
        locations = {backbone.name: backbone.location for backbone in run.backbones}
        with dtype_policies.pin_policy("float32"), pin_backbones(locations):
            return build_model(recipe.model, input_shape, class_count, seed=recipe.seed), pipeline


def _build_checkpoint_model(
    run: Run, weights: Weights, trust_recipe: bool, template: keras.Model | None
) -> keras.Model:
    """Return a model for a checkpoint: from the stored architecture, `template` or the recipe."""
    path = run.path / ARCHITECTURE_FILENAME
    reason = "did not store its model's architecture"
    if path.exists():
        classes = {} if template is None else serialization.get_layer_classes(template)
        custom_objects = serialization.find_custom_objects(path)
        undefined = [item for item in custom_objects if item.class_name not in classes]
        if not undefined and all(item.class_name != "Lambda" for item in custom_objects):
            with serialization.translate_read_errors(path), zipfile.ZipFile(path) as archive:
                config = archive.read(serialization.CONFIG_FILENAME)
                return keras.models.model_from_json(config, classes)
        reason = f"uses its recipe's own code: {(undefined or custom_objects)[0]}"
    if template is not None:
        if has_weight_shapes(template, weights):
            return template
        raise RunError(
            f"{run.path} {reason}, and its checkpoint does not have the shapes of this recipe's "
            "model. Finish it with `trainer resume` first."
        )
    if not trust_recipe:
        raise RunError(
            f"{run.path} {reason}. To run {get_recipe_copy_path(run)}, pass --trust-recipe."
        )
    return build_from_recipe(run)[0]
