"""Rejects, before the first step, a model or transform that would not train reproducibly."""

import inspect
import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops

from trainer.compat.keras import swap_global_seed_generator
from trainer.config.recipe import Recipe
from trainer.data.datasets import LabelledImages
from trainer.data.transforms import Tensor, Transform, TransformPipeline, is_builtin_transform
from trainer.engines import call_overrides
from trainer.errors import RecipeError
from trainer.models import graph

_BATCH_MIXING_LAYERS = (layers.MixUp, layers.CutMix, layers.Mosaic)
_HOST_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_REPEAT_COUNT = 2
_SMALL_BATCH_SIZE = 4

_LAYER_ADVICE = (
    "Draw random numbers with keras.random, from a keras.random.SeedGenerator that is an attribute "
    "of the layer, and keep other state in weights from add_weight."
)
_TRANSFORM_ADVICE = (
    "Set the transform's `draws` and use those numbers, or call keras.random with no seed."
)


class _RecordedCall(NamedTuple):
    operation: keras.Operation
    replay: Callable[[], Any]  # calls `operation` again with the same arguments
    nesting_depth: int


def reject_batch_mixing(model: keras.Model) -> None:
    """Raise a `RecipeError` for a layer that mixes a batch's images, since it never sees labels."""
    for layer in graph.list_all_layers(model):
        if isinstance(layer, _BATCH_MIXING_LAYERS):
            raise RecipeError(
                f"{_describe_layer(layer)} mixes the images of a batch, but inside a model it "
                "cannot mix their labels. Remove it, and add trainer.MixUp() or trainer.CutMix() "
                "to the recipe's transforms."
            )


def reject_hidden_state(
    model: keras.Model, recipe: Recipe, pipeline: TransformPipeline, train: LabelledImages
) -> None:
    """Run the custom layers and transforms, if there are any, in training mode to check them.

    Args:
        model: The built model, whose weights are not changed.
        recipe: The recipe that `model` and `pipeline` were made from.
        pipeline: The bound transforms.
        train: The training split.

    Raises:
        RecipeError: A layer or transform depends on state that a checkpoint does not hold.
    """
    custom_operations = list(filter(_has_custom_code, graph.list_operations(model)))
    if not custom_operations and all(map(is_builtin_transform, recipe.transforms)):
        return
    # A few images are enough, unless a layer needs a full batch.
    for image_count in (_SMALL_BATCH_SIZE, recipe.batch_size):
        images = train.read_samples(np.arange(image_count) * len(train) // image_count)["image"]
        try:
            images = _check_and_apply_transforms(recipe.transforms, pipeline, model, images)
            if custom_operations:
                _check_custom_operations(custom_operations, model, images)
        except RecipeError:
            raise
        except Exception:  # an error on a full batch recurs in the first step, which reports it
            continue
        return


def _check_and_apply_transforms(
    transforms: Sequence[Transform], pipeline: TransformPipeline, model: keras.Model, images: Tensor
) -> Tensor:
    rng, images = np.random.default_rng(0), ops.cast(images, "float32")
    for transform, (apply_transform, value_count) in zip(transforms, pipeline.stages, strict=True):
        random_values = ops.convert_to_tensor(rng.random((len(images), value_count), np.float32))
        call = partial(
            apply_transform, images, random_values if pipeline.random_value_count else None
        )
        if not is_builtin_transform(transform) and (
            cause := _find_hidden_state(call, model, [transform, apply_transform])
        ):
            subject = f"the transform {type(transform).__name__}"
            raise _create_hidden_state_error(subject, cause, _TRANSFORM_ADVICE)
        images, _ = _call_statelessly(call, model)
    return images


def _check_custom_operations(
    operations: list[keras.Operation], model: keras.Model, images: Tensor
) -> None:
    """Check all `operations` in one trace, and one by one only to name the one that fails."""
    calls = _record_calls(operations, model, images)

    def replay_outermost_calls() -> list[Any]:
        return [call.replay() for call in calls if call.nesting_depth == 0]

    if model_cause := _find_hidden_state(replay_outermost_calls, model, operations):
        for operation, replay, _ in calls:
            if cause := _find_hidden_state(replay, model, [operation]):
                raise _create_hidden_state_error(_describe_layer(operation), cause, _LAYER_ADVICE)
        raise _create_hidden_state_error(_describe_layer(model), model_cause, _LAYER_ADVICE)


def _has_custom_code(operation: keras.Operation) -> bool:
    activation = getattr(operation, "activation", None)
    module = getattr(activation, "__module__", None) or ""
    has_custom_activation = bool(activation and not graph.is_builtin_module(module))
    return has_custom_activation or not graph.is_builtin(type(operation))


def _find_hidden_state(
    call: Callable[[], Any], model: keras.Model, owners: Sequence[object]
) -> str | None:
    """Describe why `call` is not a function of the variables of `model` alone, or return None.

    `owners` are the objects to search for NumPy and Python generators.
    """
    expected, assigns_unmanaged_variable = _call_statelessly(call, model)
    if keras.config.backend() == "tensorflow":
        from trainer.engines.tensorflow.hidden_state import find_hidden_state

        if cause := find_hidden_state(lambda: _call_statelessly(call, model)):
            return cause
    if assigns_unmanaged_variable:
        return "changes a SeedGenerator or a variable that does not belong to the model"
    generators = [generator for owner in owners for generator in _find_host_generators(owner)]

    def serialize_generator_states() -> bytes:
        return pickle.dumps((random.getstate(), np.random.get_state(), generators))

    initial_states = serialize_generator_states()
    repeated_outputs = [_call_statelessly(call, model)[0] for _ in range(_REPEAT_COUNT)]
    if serialize_generator_states() != initial_states:
        return "draws from NumPy's or Python's random, whose numbers are frozen when it is compiled"
    expected_bytes = _serialize_tensors(expected)
    if any(_serialize_tensors(outputs) != expected_bytes for outputs in repeated_outputs):
        return "gives other outputs each time for the same inputs, weights and seeds"
    return None


def _call_statelessly(call: Callable[[], Any], model: keras.Model) -> tuple[Any, bool]:
    """Return the outputs, and whether `call` assigned a variable that a step does not manage."""
    seed_generator = _get_default_seed_generator()
    previous_generator = swap_global_seed_generator(seed_generator)
    try:
        with keras.StatelessScope() as scope:
            outputs = call()
    finally:
        swap_global_seed_generator(previous_generator)
    managed_ids = set(map(id, [seed_generator.state, *model.variables]))
    return outputs, not managed_ids.issuperset(scope.state_mapping)


@cache
def _get_default_seed_generator() -> keras.random.SeedGenerator:
    """Return a substitute for the generator that a step gives `keras.random` calls with no seed."""
    return keras.random.SeedGenerator(0)


def _find_host_generators(owner: Any) -> Iterator[object]:
    """Yield the NumPy and Python generators that a layer, transform or function refers to."""
    values = list(getattr(owner, "__dict__", {}).values())
    for function in filter(inspect.isroutine, [owner, getattr(type(owner), "call", None), *values]):
        with suppress(TypeError, ValueError):  # a built-in function, or an empty closure cell
            variables = inspect.getclosurevars(inspect.unwrap(function))
            values += [*variables.nonlocals.values(), *variables.globals.values()]
    return (
        value
        for value in values
        if isinstance(value, _HOST_GENERATORS) and not isinstance(value, random.SystemRandom)
    )


def _record_calls(
    operations: list[keras.Operation], model: keras.Model, images: Tensor
) -> list[_RecordedCall]:
    """Return each call of `operations` in one training pass, the inner ones first."""
    calls: list[_RecordedCall] = []
    nesting_depth = 0

    def record_call(operation: keras.Operation, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal nesting_depth
        nesting_depth += 1
        outputs = method(*args, **kwargs)
        nesting_depth -= 1
        calls.append(_RecordedCall(operation, partial(operation, *args, **kwargs), nesting_depth))
        return outputs

    overrides = [
        (operation, partial(record_call, operation, operation.call)) for operation in operations
    ]
    with call_overrides.override_calls(overrides):
        _call_statelessly(partial(model, images, training=True), model)
    return calls


def _serialize_tensors(outputs: Any) -> list[bytes]:
    tensors = filter(ops.is_tensor, keras.tree.flatten(outputs))
    return [ops.convert_to_numpy(tensor).tobytes() for tensor in tensors]


def _describe_layer(layer: keras.Operation) -> str:
    noun = "model" if isinstance(layer, keras.Model) else "layer"
    return f'the {noun} "{layer.name}" ({type(layer).__name__})'


def _create_hidden_state_error(subject: str, cause: str, advice: str) -> RecipeError:
    return RecipeError(
        f"{subject} {cause}, so the run could not repeat or resume exactly. {advice}"
    )
