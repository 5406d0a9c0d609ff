"""`trainer.summary`: a recipe's layers, after the checks that a run would make."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from datatools.sources.specs import ArraySource
from datatools.utils.environment import StrPath
from trainer.engines import startup
from trainer.experiments.api import parse_run_arguments

if TYPE_CHECKING:
    from trainer.config.recipe import Recipe


def summary(
    recipe: "Recipe | StrPath",
    *,
    data: StrPath | ArraySource | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Build a recipe's model without training it.

    Args:
        recipe: A `Recipe`, a recipe file, a Caffe solver, or the name of a shipped recipe.
        data: Replaces the recipe's data, as for `run`.
        overrides: Plain values for other fields, by dotted key.

    Returns:
        Each layer's output shape and parameter count, the totals, and the size of the run.

    Raises:
        RecipeError: The recipe is invalid, or does not fit its data.
        DataError: The data is missing or invalid.
    """
    config, _ = parse_run_arguments(recipe, data=data, overrides=overrides)
    startup.start_default_runtime()
    from trainer.experiments.task_builder import prepare_run  # imports Keras

    prepared = prepare_run(config)
    model = prepared.task.model
    return {
        "data": prepared.data_description["name"],
        "records": prepared.record_count,
        "batch_size": prepared.batch_size,
        "steps": prepared.task.steps,
        "layers": prepared.describe_layers(),
        "parameters": model.count_params(),
        "trainable_parameters": sum(weight.numpy().size for weight in model.trainable_weights),
    }
