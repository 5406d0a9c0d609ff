"""`trainer.find_label_errors`. Importing this module does not import Keras."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datatools.conversion.resolver import resolve_dataset
from datatools.inspection.pages import HTML_SUFFIXES
from datatools.sources.specs import ArraySource, is_array_source
from datatools.utils import filesystem
from datatools.utils.environment import StrPath
from trainer.config.device_options import DeviceOptions
from trainer.config.run_config import RunConfig, build_run_config, merge_overrides
from trainer.engines.runtime import Runtime
from trainer.errors import RecipeError
from trainer.experiments import process
from trainer.experiments.label_errors.page import render_review_page
from trainer.experiments.label_errors.results import LabelErrorResult, build_result
from trainer.utils.validation import require_number

if TYPE_CHECKING:
    from trainer.config.recipe import Recipe


def find_label_errors(
    recipe: "Recipe | StrPath",
    *,
    data: StrPath | ArraySource | None = None,
    folds: int = 5,
    html: StrPath | None = None,
    csv: StrPath | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    **device_options: Any,
) -> LabelErrorResult:
    """Find the records whose labels are probably wrong, by cross-validating a recipe.

    Example:
        result = find_label_errors("linear_probe", data="photos", csv="fixes.csv")
        print([error.path for error in result.label_errors])

    Args:
        recipe: A `Recipe`, a recipe file, or the name of a shipped recipe.
        data: Replaces the recipe's data, as for `run`.
        folds: The number of parts of the training split. One model is trained without each.
        html: Where to write a page for reviewing the flagged records.
        csv: Where to write them as a file for `datatools convert --relabel`.
        steps: Replaces the length of each fold's training, in steps.
        epochs: Replaces it in epochs.
        seed: Replaces the recipe's seed. The folds do not depend on it.
        overrides: Plain values for any other fields, by dotted key.
        **device_options: `engine`, `device`, `replicas`, `precision` and `tuning`, as for `run`.

    Returns:
        The flagged records of every split, and the probabilities that they were scored by.

    Raises:
        RecipeError: The recipe or an option is invalid, or the data's target is not a class.
        DataError: The data is missing or invalid.
        DivergedError: The loss or the weights became non-finite.
        Interrupted: Ctrl-C or SIGTERM stopped the training.
    """
    require_number("folds", folds, 2, integer=True)
    html_path = _resolve_output_path("html", html, HTML_SUFFIXES)
    csv_path = _resolve_output_path("csv", csv, (".csv",))
    devices = DeviceOptions(**device_options)
    if is_array_source(data):
        data = resolve_dataset(data).location
    overrides = merge_overrides(overrides, data=data, steps=steps, epochs=epochs, seed=seed)
    config = build_run_config(recipe, overrides)
    if config.recipe_file and config.recipe_file.is_solver:
        raise RecipeError(
            f"label-errors needs a Python recipe, and {recipe} is a Caffe solver. Pass its LMDB "
            "as --data to a recipe such as lenet or linear_probe."
        )
    config = replace(config, precision=devices.precision, tuning=devices.tuning)
    result = process.call_with_runtime(_score_records, devices.create_runtime(), config, int(folds))
    if csv_path:
        filesystem.write_bytes_atomically(csv_path, result.to_csv())
    if html_path:
        filesystem.write_bytes_atomically(html_path, render_review_page(result))
    return result


def _resolve_output_path(
    name: str, value: StrPath | None, suffixes: tuple[str, ...]
) -> Path | None:
    path = None if value is None else Path(value).expanduser()
    if path and (path.suffix.lower() not in suffixes or path.is_dir()):
        raise RecipeError(f"--{name} {value} must name a file that ends in {suffixes[0]}")
    return path


def _score_records(runtime: Runtime, config: RunConfig, fold_count: int) -> LabelErrorResult:
    from trainer.experiments.label_errors.cross_validation import predict_held_out  # imports Keras

    return build_result(*predict_held_out(runtime, config, fold_count), fold_count)
