"""The rule that trains a model on the cached outputs of its frozen prefix."""

import math
from dataclasses import replace
from functools import cache
from threading import Event
from typing import Any
from weakref import WeakKeyDictionary

import keras

from datatools.storage.dataset import Records
from trainer.config.recipe import Recipe
from trainer.data.datasets import LabelledImages, Samples
from trainer.data.partners import PairedSamples
from trainer.data.switching import SwitchedSamples
from trainer.data.transforms import TransformPipeline, is_builtin_transform
from trainer.data.transforms.mixing import MixingTransform
from trainer.engines.features.extractor import FeatureExtractor
from trainer.engines.features.table import FeatureSamples, FeatureTable
from trainer.engines.features.views import ViewReader
from trainer.engines.runtime import Runtime
from trainer.errors import RecipeError
from trainer.models.frozen_prefix import ModelSplit, count_multiplications, split_frozen_prefix
from trainer.tasks.base import Evaluation, Objective, Task

# Reading features from the cache costs about as much as this many multiplications: for each image,
# and for each value.
MIN_MULTIPLICATIONS = 5_000_000
MIN_MULTIPLICATIONS_PER_VALUE = 200

# The runs of a sweep share their records, whose pixels are then hashed once.
_untransformed_keys = WeakKeyDictionary[Records, dict[int, bytes]]()


def find_cacheable_split(model: keras.Model, recipe: Recipe) -> ModelSplit | None:
    """Return the split of `model` if its frozen prefix has the same inputs in every epoch."""
    if not all(map(is_builtin_transform, recipe.transforms)):
        return None
    is_random = any(transform.draws for transform in recipe.transforms)
    mixes_images = any(isinstance(transform, MixingTransform) for transform in recipe.transforms)
    if mixes_images or set(recipe.image_scales) != {1} or (is_random and recipe.views is None):
        return None
    return split_frozen_prefix(model)


def is_worth_caching(split: ModelSplit) -> bool:
    """Return whether reading the prefix's outputs is cheaper than computing them."""
    value_count = math.prod(split.prefix.outputs[0].shape[1:])
    threshold = max(MIN_MULTIPLICATIONS, MIN_MULTIPLICATIONS_PER_VALUE * value_count)
    return count_multiplications(split.prefix) >= threshold


def cache_frozen_prefix(
    task: Task, recipe: Recipe, split: ModelSplit, runtime: Runtime, runtime_name: str | None
) -> Task:
    """Return a task that runs only the suffix of the model, on features that are read lazily.

    Args:
        task: The task of `recipe`.
        recipe: Its `views` and test-time augmentation apply.
        split: The result of `find_cacheable_split`.
        runtime: The started runtime.
        runtime_name: The runtime of the prefix that a stored run recorded, or None to select one.
    """
    extractor = FeatureExtractor(split.prefix, runtime, runtime_name)
    pipeline = get_pipeline(task.objective)
    assert isinstance(task.samples, LabelledImages)
    train_records = task.samples.records
    view_count = (recipe.views or 1) if pipeline.random_value_count else 1

    @cache  # Records that are held out share the table of the training split.
    def get_table(records: Records) -> FeatureTable:
        table_view_count = view_count if records is train_records else 1
        read_views = ViewReader(records, pipeline)
        input_keys = None if pipeline.stages else _untransformed_keys.setdefault(records, {})
        return FeatureTable(extractor, read_views, len(records), table_view_count, input_keys)

    def convert_evaluation(evaluation: Evaluation) -> Evaluation:
        if recipe.test_flips or recipe.test_shifts:  # These views are made inside the objective.
            return evaluation
        samples = get_labelled_images(evaluation.samples)
        return replace(
            evaluation,
            model=split.suffix,
            objective=remove_transforms(evaluation.objective),
            samples=FeatureSamples(samples, get_table(samples.records)),
        )

    def get_trained_model(model: keras.Model) -> keras.Model:
        if model is task.model:
            return split.suffix
        copy_split = split_frozen_prefix(model)
        if not copy_split or copy_split.suffix.input_shape != split.suffix.input_shape:
            raise RecipeError("the model function freezes other layers in mixed precision")
        return copy_split.suffix

    return replace(
        task,
        objective=remove_transforms(task.objective),
        samples=FeatureSamples(task.samples, get_table(train_records), view_count),
        evaluations=tuple(map(convert_evaluation, task.evaluations)),
        get_trained_model=get_trained_model,
        prefix_runtime=extractor.runtime_name,
    )


def precompute_features(task: Task, stop: Event) -> None:
    """Compute the features that `task` will read, with a progress bar, unless `stop` is set."""
    sample_count = task.steps * task.batch_size * task.accumulate
    samples = task.samples.late if isinstance(task.samples, SwitchedSamples) else task.samples
    if isinstance(samples, FeatureSamples) and sample_count >= len(samples):
        samples.precompute("train features", stop)
    for evaluation in task.evaluations:
        if isinstance(evaluation.samples, FeatureSamples):
            evaluation.samples.precompute(f"{evaluation.name} features", stop)


def get_labelled_images(samples: Samples) -> LabelledImages:
    """Return the records behind the training samples of a Python recipe."""
    samples = samples.late if isinstance(samples, SwitchedSamples) else samples
    images = samples.samples if isinstance(samples, FeatureSamples | PairedSamples) else samples
    assert isinstance(images, LabelledImages)
    return images


def get_pipeline(objective: Any) -> TransformPipeline:
    """Return the transforms of a Python recipe's objective."""
    pipeline: TransformPipeline = objective.pipeline
    return pipeline


def remove_transforms(objective: Any) -> Objective:
    """Return a Python recipe's objective for inputs that have been transformed already."""
    result: Objective = replace(objective, pipeline=TransformPipeline([], None))  # type: ignore[arg-type]
    return result
