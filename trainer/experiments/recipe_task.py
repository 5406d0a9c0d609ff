"""Builds the `Task` of a Python recipe, for any target type, and checks that it fits the data."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from datatools.core.targets import TargetSpec
from datatools.storage.dataset import Dataset
from datatools.utils.log import get_logger
from trainer.config.recipe import Recipe, Shape
from trainer.data.datasets import LabelledImages, get_sample_byte_count
from trainer.data.holdout import encode_hold_out
from trainer.data.partners import PairedSamples
from trainer.data.transforms import DatasetStatistics, TransformPipeline
from trainer.errors import RecipeError
from trainer.experiments import model_checks
from trainer.experiments.backbones import bind_backbones, record_backbones
from trainer.experiments.splits import open_splits
from trainer.experiments.starting_weights import load_starting_weights
from trainer.models import dtype_policies, graph
from trainer.models.builder import build_model
from trainer.models.logits import are_probabilities, get_single_output
from trainer.models.resizing import scale_model_input
from trainer.runs.record import Run
from trainer.runs.schema import Trace
from trainer.tasks import model_outputs
from trainer.tasks.base import Evaluation, Task
from trainer.tasks.class_weights import resolve_class_weights
from trainer.tasks.heads import create_head
from trainer.tasks.losses import resolve_loss
from trainer.tasks.metric_selection import select_metrics
from trainer.tasks.objective import SupervisedObjective
from trainer.training.callbacks.user import get_pause_intervals

logger = get_logger(__name__)

_INITIALIZER_BATCH_BYTES = 1 << 19  # of stored images
_MIN_CURRENT_REFERENCE_FORMAT = 3  # written since version 0.4.0


class _BuiltModel(NamedTuple):
    """The fields of `Task` that have these names."""

    model: keras.Model
    rebuild_model: Callable[[], keras.Model]
    precision: str | None


def build_recipe_task(
    recipe: Recipe,
    dataset: Dataset,
    stored_run: Run | None = None,
    reference: Trace | None = None,
) -> Task:
    """Build the recipe's model with its initial weights, and its training and evaluation inputs.

    Args:
        recipe: The recipe, whose `weights` is loaded if it is set.
        dataset: The data to train on, in place of `recipe.data`.
        stored_run: The run to continue or repeat, whose validation hold-out is reused.
        reference: The trace that `reproduce` compares with, used if `stored_run` is None.

    Raises:
        RecipeError: The model, the transforms or the settings do not fit the data.
    """
    splits = open_splits(recipe, dataset, stored_run, reference)
    labels_by_split = {name: split.records.labels for name, split in splits.items()}
    pipeline = TransformPipeline(recipe.transforms, DatasetStatistics.from_dataset(dataset))
    train = splits.pop("train")
    train_labels, target = train.records.targets[train.record_indices], dataset.manifest.target
    probe_images = pipeline(train.read_samples(np.arange(2))["image"])
    input_shape = tuple(probe_images.shape[1:])
    # A run from version 0.3.0 or earlier continues as it trained, without the newer checks.
    is_legacy = _is_legacy_run(stored_run, reference)
    if not target.is_class:
        _log_questionable_settings(recipe, target)
    elif not is_legacy:
        _reject_single_class(dataset, train_labels)

    build_recipe_model = _build_legacy_model if is_legacy else _build_float32_model
    with record_backbones(stored_run or reference) as backbones:
        model, rebuild_model, precision = build_recipe_model(recipe, input_shape, len(target.names))
    for initializer in recipe.initializers:
        initializer.apply(model, partial(_sample_image_batches, train, pipeline))
    if recipe.weights is not None:
        load_starting_weights(model, Path(recipe.weights).expanduser(), is_legacy=is_legacy)
    if (recipe.keep_best or recipe.patience) and "val" not in splits:
        raise RecipeError(
            "keep_best and patience need a validation split, and never use the test split, but "
            f"{dataset.manifest.name} has no val split. Hold some out, as with validation=0.1."
        )

    probe_outputs = None if is_legacy else _get_symbolic_output(model)
    if probe_outputs is None:
        probe_outputs = ops.convert_to_numpy(get_single_output(model(probe_images, training=False)))
    model_outputs.validate_output_shape(probe_outputs.shape, target, labels_by_split)
    if (output_count := probe_outputs.shape[1]) > len(target.names):
        logger.info(f"the model has {output_count} outputs for {len(target.names)} classes")
    if is_legacy:
        activation = "softmax" if are_probabilities(probe_outputs) else "linear"
    else:
        activation = model_outputs.resolve_output_activation(
            model, input_shape, target, output_count
        )
        model_checks.reject_batch_mixing(model)
        model_checks.reject_hidden_state(model, recipe, pipeline, train)
    class_weights = resolve_class_weights(recipe.class_weights, target, train_labels, output_count)
    head = create_head(target, activation, output_count, class_weights)
    # Older runs monitored the accuracy even with class weights.
    monitor = recipe.monitor or ("accuracy" if is_legacy else None)
    metrics = select_metrics(recipe.metrics, monitor, head)
    has_soft_targets = bool(recipe.label_smoothing) or pipeline.mixes_targets
    objective = SupervisedObjective(
        pipeline=pipeline,
        head=head,
        custom_loss=resolve_loss(recipe.loss, head, has_soft_targets=has_soft_targets),
        label_smoothing=recipe.label_smoothing,
        test_flips=recipe.test_flips,
        test_shifts=recipe.test_shifts,
        outputs_predictions=metrics.needs_predictions,
    )
    samples = replace(
        train,
        sampler=recipe.order,
        seed=recipe.seed,
        random_value_count=pipeline.random_value_count,
        alternation_mask=pipeline.alternation_mask,
    )

    steps_per_epoch = len(train) / (recipe.batch_size * recipe.accumulate)
    evaluation_interval = recipe.eval_every or math.ceil(steps_per_epoch)
    for scale in set(recipe.image_scales):
        scale_model_input(model, scale)  # fails before the run is created
    return Task(
        model=model,
        rebuild_model=bind_backbones(rebuild_model, backbones),
        backbones=tuple(backbones),
        objective=objective,
        samples=PairedSamples(samples, recipe.seed) if pipeline.mixes_targets else samples,
        evaluations=tuple(
            Evaluation(
                name,
                model,
                objective,
                split,
                # The test split is evaluated periodically only if there is no validation split.
                interval=evaluation_interval if index == 0 else None,
                runs_at_start=recipe.eval_at_start and name == "val",
                create_metric=metrics.create_metric,
            )
            for index, (name, split) in enumerate(splits.items())
        ),
        optimizer=recipe.optimizer,
        schedule=recipe.schedule,
        batch_size=recipe.batch_size,
        accumulate=recipe.accumulate,
        steps=recipe.get_step_count(steps_per_epoch),
        image_scales=tuple(recipe.image_scales),
        seed=recipe.seed,
        checkpoint_every=recipe.get_checkpoint_interval(steps_per_epoch),
        pause_intervals=get_pause_intervals(recipe.callbacks),
        monitor=metrics.monitor,
        output_activation=None if is_legacy else activation,
        precision=precision,
        hold_out=encode_hold_out(train.records.labels, recipe.validation, train.record_indices),
    )


def _get_symbolic_output(model: keras.Model) -> keras.KerasTensor | None:
    """Return the model's output if its shape is certain without a forward pass, which is slow."""
    if not (graph.is_graph_model(model) and len(model.inputs) == 1):
        return None
    if not all(graph.is_builtin(type(operation)) for operation in graph.list_operations(model)):
        return None
    output, *other_outputs = model.outputs
    is_static = len(output.shape) == 2 and output.shape[0] is None and output.shape[1] is not None
    return output if is_static and not other_outputs else None


def _log_questionable_settings(recipe: Recipe, target: TargetSpec) -> None:
    if target.type != "regression":
        return
    if recipe.label_smoothing:
        logger.info("label_smoothing has no effect on a regression target")
    if recipe.test_flips or any("Flip" in type(item).__name__ for item in recipe.transforms):
        logger.info(
            "the recipe flips images and keeps their targets; if a flip changes the target, as "
            "it does an angle or a position, remove the flip from transforms and test_flips"
        )


def _is_legacy_run(stored_run: Run | None, reference: Trace | None) -> bool:
    if stored_run is not None:
        return stored_run.output_activation is None
    return reference is not None and reference.reference_format < _MIN_CURRENT_REFERENCE_FORMAT


def _build_float32_model(recipe: Recipe, input_shape: Shape, class_count: int) -> _BuiltModel:
    """Build the model in float32. A global dtype policy only determines the precision."""
    call_model_function = partial(
        build_model, recipe.model, input_shape, class_count, seed=recipe.seed
    )

    def rebuild_model() -> keras.Model:
        with dtype_policies.pin_policy(keras.config.dtype_policy().name):
            return call_model_function()

    caller_policy = keras.config.dtype_policy().name
    with dtype_policies.pin_policy("float32") as requested_policies:
        model = call_model_function()
    # A model function may go back to float32 for its head, or when it is done.
    policy = (
        next((name for name in requested_policies if name != "float32"), None)
        or recipe._dtype_policy  # noqa: SLF001
        or (caller_policy if caller_policy != "float32" else None)
        or next(iter(requested_policies), None)
    )
    precision = dtype_policies.get_precision(policy) if policy else None
    return _BuiltModel(model, rebuild_model, precision)


def _build_legacy_model(recipe: Recipe, input_shape: Shape, class_count: int) -> _BuiltModel:
    """Build the model as up to version 0.3.0, when its layers took the global dtype policy."""

    def rebuild_model(policy: str | None = None) -> keras.Model:
        with dtype_policies.scope_policy(policy):
            return build_model(recipe.model, input_shape, class_count, seed=recipe.seed)

    return _BuiltModel(rebuild_model(recipe._dtype_policy), rebuild_model, None)  # noqa: SLF001


def _sample_image_batches(
    train: LabelledImages, pipeline: TransformPipeline, image_count: int
) -> Iterator[NDArray[np.float32]]:
    """Yield transformed images, evenly spaced because the split may be sorted by class."""
    image_count = min(image_count, len(train))
    batch_size = max(1, _INITIALIZER_BATCH_BYTES // get_sample_byte_count(train))
    positions = np.arange(image_count) * len(train) // image_count
    for start in range(0, image_count, batch_size):
        images = train.read_samples(positions[start : start + batch_size])["image"]
        yield ops.convert_to_numpy(pipeline(images))


def _reject_single_class(dataset: Dataset, train_labels: NDArray[np.int32]) -> None:
    class_names = dataset.manifest.classes
    if (label := train_labels.min()) == train_labels.max():
        name = f'"{class_names[label]}"' if 0 <= label < len(class_names) else label
        raise RecipeError(
            f"every training record of {dataset.manifest.name} has the class {name}, but a "
            "classifier needs at least two classes. Check the labels with `datatools info`."
        )
