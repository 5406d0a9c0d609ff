"""Resolves the fields of a recipe that are functions of its model's arguments or of its data."""

import inspect
import math
from annotationlib import Format
from collections.abc import Collection, Mapping

from trainer.config.overrides import apply_overrides, get_children
from trainer.config.recipe import Recipe
from trainer.errors import RecipeError
from trainer.models.backbones.loader import MAX_IMAGE_SIZE
from trainer.utils.validation import require_number


def resolve_conversion_size(recipe: Recipe) -> int | None:
    """Return `conversion_size`. A function gets those of the model's arguments that it requires.

    Raises:
        RecipeError: The model function lacks such an argument, or the size is invalid.
    """
    size = recipe.conversion_size
    if callable(size):
        parameters = inspect.signature(size, annotation_format=Format.STRING).parameters.values()
        names = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
        arguments = get_children(recipe.model)
        if missing_names := [name for name in names if name not in arguments]:
            raise RecipeError(
                f'conversion_size is a function of "{missing_names[0]}", but the model function '
                "has no such argument with a default. Add one, or set conversion_size to a number."
            )
        size = size(**{name: arguments[name] for name in names})
    if size is not None:
        require_number("conversion_size", size, 1, MAX_IMAGE_SIZE + 1, integer=True)
    return size


def apply_data_scaling(
    recipe: Recipe, record_count: int, overridden_keys: Collection[str], replica_count: int
) -> Recipe:
    """Apply the overrides that the recipe's `scale_to_data` returns.

    Args:
        recipe: The recipe, after the user's overrides.
        record_count: The records in the training split.
        overridden_keys: The keys that the user set, which keep their values, as `steps` does.
        replica_count: A scaled `batch_size` is rounded up to a multiple of it.

    Raises:
        RecipeError: The result is not a mapping of valid overrides.
    """
    if recipe.scale_to_data is None:
        return recipe
    if not isinstance(result := recipe.scale_to_data(recipe, record_count), Mapping):
        raise RecipeError(f"scale_to_data must return values by dotted key, not {result!r}")
    fixed_keys = set(overridden_keys)
    if recipe.steps is not None or "epochs" in fixed_keys:
        fixed_keys |= {"steps", "epochs"}
    overrides = {key: value for key, value in result.items() if key not in fixed_keys}
    if "batch_size" in overrides:
        overrides["batch_size"] = math.ceil(overrides["batch_size"] / replica_count) * replica_count
    return apply_overrides(recipe, overrides)
