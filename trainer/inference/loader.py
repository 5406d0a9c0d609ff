"""Opens the MODEL argument: a run, a model in a run, an export, or a prototxt with its weights."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from datatools.utils.environment import StrPath
from datatools.utils.file_types import HEAD_SIZE, identify_file_type
from trainer.engines import startup
from trainer.errors import RunError
from trainer.inference.converted_models import (
    ConvertedClassifier,
    identify_exported_format,
    open_exported_file,
)
from trainer.inference.options import ModelOptions
from trainer.runs.directory import CAFFEMODEL_FILENAME, KERAS_SUFFIX, WEIGHTS_SUFFIX
from trainer.runs.record import RECORD_FILENAME, Run, open_run

if TYPE_CHECKING:
    from trainer.inference.classifier import Classifier
    from trainer.inference.predictor import KerasClassifier


def open_model(model: StrPath, **options: Any) -> "Classifier":
    """Load a model once, to pass it to `evaluate`, `predict` or `export` many times.

    Args:
        model: A run's directory, a model file in one, a prototxt, or an ONNX or LiteRT file that
            `export` wrote.
        **options: `channels` and `trust_recipe`; and for a Caffe net `weights`, `like`, `mean`,
            `scale`, `resize` and `labels`. See `ModelOptions`.

    Returns:
        The model, with its transforms included.

    Raises:
        RunError: `model` is none of those, is damaged, or needs `trust_recipe`; or an option does
            not apply to it.
        RecipeError: A Caffe net's preprocessing is unknown, or the net does not take one image.
    """
    model_options, location = ModelOptions(**options), locate_run(model)
    path = Path(model).expanduser()
    if format := identify_exported_format(path):
        if names := model_options.list_prototxt_options():
            raise RunError(f"--{names[0]} is for a prototxt; {path} records its own preprocessing")
        return open_exported_file(path, format, model_options.channels)
    if location is None:
        if model_options.weights is None:
            raise RunError(
                f"{model} is not a run's directory. If it is a prototxt, pass --weights too."
            )
    elif not location[0].is_solver and (names := model_options.list_prototxt_options()):
        raise RunError(f"--{names[0]} is for a prototxt; a run records its own preprocessing")
    startup.start_default_runtime()
    from trainer.models import dtype_policies

    with dtype_policies.scope_policy("float32"):
        return _open_classifier(model, model_options)


def resolve_classifier(model: "Classifier | StrPath", options: dict[str, Any]) -> "Classifier":
    """Open `model` with the `open_model` keywords in `options`, unless it is open already.

    Raises:
        RunError: It cannot be opened, or it is open already and an option is set.
    """
    if isinstance(model, str | os.PathLike):
        return open_model(model, **options)
    ModelOptions(**options)  # An unknown keyword is a TypeError, as it is with a path.
    for name, value in options.items():
        if value is not None and value is not False:
            raise RunError(
                f"{name}={value!r} applies as a model is opened, and this one is open already; "
                "pass it to trainer.open_model"
            )
    return model


def resolve_keras_classifier(
    model: "Classifier | StrPath", options: dict[str, Any], purpose: str
) -> "KerasClassifier":
    """Like `resolve_classifier`, for a `purpose` that needs the model's layers.

    Raises:
        RunError: `model` is an exported file, or see `resolve_classifier`.
    """
    require_not_exported(model, purpose)
    return cast("KerasClassifier", resolve_classifier(model, options))


def require_not_exported(model: "Classifier | StrPath", purpose: str) -> None:
    """Raise a `RunError` that names `purpose` if `model` is an ONNX or LiteRT file, open or not."""
    problem = f"is an exported file, but {purpose} needs the run or prototxt that it came from"
    if isinstance(model, ConvertedClassifier):
        raise RunError(f"the model {problem}")
    if isinstance(model, str | os.PathLike) and identify_exported_format(Path(model).expanduser()):
        raise RunError(f"{model} {problem}")


def resolve_run_model(model: StrPath, trust_recipe: bool = False) -> tuple[Run, Path] | None:
    """Return the run that `model` names and its model file, or None if `model` is a prototxt.

    Raises:
        RunError: `model` is neither, or see `run_models.resolve_model_file`.
    """
    if (location := locate_run(model)) is None:
        return None
    run, model_file = location
    if model_file is None:
        startup.start_default_runtime()
        from trainer.inference import run_models
        from trainer.models import dtype_policies

        with dtype_policies.scope_policy("float32"):
            model_file = run_models.resolve_model_file(run, trust_recipe=trust_recipe)
    return run, model_file


def locate_run(model: StrPath) -> tuple[Run, Path | None] | None:
    """Return the run, with the model file if `model` names one; or None for any other model.

    Raises:
        RunError: `model` is neither a run, a text file nor an exported file.
    """
    path = Path(model).expanduser()
    if identify_exported_format(path):
        return None
    if path.suffix.lower() in (".onnx", ".tflite") and not path.exists():
        raise RunError(f"{path} does not exist")
    if path.name.endswith((KERAS_SUFFIX, WEIGHTS_SUFFIX)):
        if not (path.is_file() and path.with_name(RECORD_FILENAME).exists()):
            raise RunError(f"{path} is not a model that a run wrote; give the run's directory")
        return open_run(path.parent), path
    if path.suffix == ".caffemodel":
        raise RunError(f"give the net's prototxt as the model, with --weights {path}")
    if not path.is_file():
        return open_run(path), None
    with path.open("rb") as file:
        head = file.read(HEAD_SIZE)
    if b"\0" in head:
        file_type = identify_file_type(head) or "a binary file"
        raise RunError(
            f"{path} is {file_type}; give a run's directory, or a prototxt with --weights"
        )
    return None


def _open_classifier(model: StrPath, options: ModelOptions) -> "Classifier":
    run_model = resolve_run_model(model, options.trust_recipe)
    if run_model and not run_model[0].is_solver:
        from trainer.inference import keras_runs

        return keras_runs.open_classifier(*run_model, options.channels, options.trust_recipe)
    from trainer.caffe.solver.stored import read_stored_solver
    from trainer.inference import caffe_models

    if run_model is None:
        return caffe_models.open_prototxt(Path(model), options)
    run, model_file = run_model
    solver = read_stored_solver(run).solver
    net = next(iter(solver.test_net_param), solver.train_net_param)
    weights = options.weights or model_file.with_name(CAFFEMODEL_FILENAME)
    return caffe_models.open_classifier(net, str(weights), options, run)
