"""The `Task` that an engine trains: a model, named inputs, a loss and named outputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras

from trainer.data.datasets import Arrays, Samples
from trainer.optim.optimizers import OptimizerSpec
from trainer.optim.schedules import Schedule
from trainer.runs.schema import BackboneRecord
from trainer.tasks.metrics import MeanOutputs, Metric
from trainer.tasks.monitor import Monitor

Tensors = dict[str, Any]

Objective = Callable[[keras.Model, Tensors, bool], Tensors]
"""Maps `(model, batch, training)` to named outputs, each of shape (samples, ...).

Training minimises the mean of the output `loss`. An evaluation passes all outputs to its metric.
"""


@dataclass(frozen=True)
class Evaluation:
    """One pass over `samples` that computes metrics and changes no weights.

    Attributes:
        name: The prefix of its columns in the metrics log, such as `val`.
        model: A model that computes with the variables of the task's model.
        objective: Computes the per-sample outputs of a batch.
        samples: The inputs.
        interval: The steps between evaluations, or None for no periodic ones.
        runs_at_end: Whether it also runs after the last step.
        runs_at_start: Whether it also runs before the first step.
        batch_size: The samples in a batch, or None to let the engine choose.
        get_start_position: Maps the training step to the position of the first sample.
        create_metric: Creates the metric that accumulates the outputs of one pass.
    """

    name: str
    model: keras.Model
    objective: Objective
    samples: Samples
    interval: int | None = None
    runs_at_end: bool = True
    runs_at_start: bool = False
    batch_size: int | None = None
    get_start_position: Callable[[int], int] = lambda step: 0
    create_metric: Callable[[], Metric] = MeanOutputs

    def is_due(self, step: int, last_step: int) -> bool:
        """Return whether it runs after `step` steps of a run that ends at `last_step`."""
        is_periodic = bool(self.interval and step % self.interval == 0)
        return is_periodic or (self.runs_at_end and step == last_step)


@dataclass(frozen=True)
class Fallback:
    """A model that ends the run at `step`, unless the trained one validates clearly better.

    Attributes:
        step: When the two are compared. It is before the last step.
        evaluation: The validation, whose records no earlier step trains on.
        validated_state: Its value of each weight that training may change, by checkpoint key.
        final_state: Those that differ in the final model, which may have seen the validation.
    """

    step: int
    evaluation: Evaluation
    validated_state: Arrays
    final_state: Arrays


@dataclass(frozen=True, kw_only=True)
class Task:
    """Everything that the engine and the training loop need.

    Attributes:
        model: The float32 model. It owns every weight, and starts with the initial values.
        rebuild_model: Builds the model again under the global dtype policy, for mixed precision.
            None if the model supports only float32.
        objective: Computes the per-sample loss and other outputs of a batch.
        logged_shapes: The per-sample shape of each output, besides `loss`, that a step logs.
        samples: The training inputs.
        evaluations: The evaluations, with validation before test.
        interim_evaluation: One of `evaluations` on a subset of its samples, which runs between
            the full ones. Its results are only logged.
        optimizer: The optimizer, from which the engine creates its own instance.
        schedule: The learning rate, or None to use the Keras optimizer's own.
        batch_size: The samples in a batch, over all replicas.
        accumulate: The batches whose gradients are averaged in one step.
        steps: The length of the run.
        image_scales: The factors by which training resizes images, in equal parts of the run.
        full_steps: The length that `image_scales` divides, if only the run's start is trained.
        seed: The seed of the random layers.
        checkpoint_every: The steps between checkpoints, or None for only a final one.
        pause_intervals: The loop also emits an event at each multiple of these step counts.
        monitor: The validation metric that selects the best model. A Caffe net has none.
        is_caffe_net: Whether the model was built from a Caffe net definition.
        images_per_sample: The images in one sample. A Caffe net's sample is a whole batch.
        output_activation: The value of `Run.output_activation`.
        precision: The precision that a global Keras dtype policy requests, if any.
        hold_out: The value of `Run.hold_out`.
        prefix_runtime: The value of `EngineConfig.prefix_runtime`.
        get_trained_model: Maps a model to the part after its cached frozen prefix.
        hold_out_task: With `refit`, the task that is trained first, only to score the hold-out.
        fallback: The model that training has to beat, if any.
        backbones: The value of `Run.backbones`.
    """

    model: keras.Model
    rebuild_model: Callable[[], keras.Model] | None
    objective: Objective
    logged_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    samples: Samples
    evaluations: tuple[Evaluation, ...]
    interim_evaluation: Evaluation | None = None
    optimizer: OptimizerSpec | keras.Optimizer
    schedule: Schedule | None
    batch_size: int
    accumulate: int
    steps: int
    image_scales: tuple[float, ...] = (1,)
    full_steps: int | None = None
    seed: int
    checkpoint_every: int | None
    pause_intervals: tuple[int, ...] = ()
    monitor: Monitor | None = None
    is_caffe_net: bool = False
    images_per_sample: int = 1
    output_activation: str | None = None
    precision: str | None = None
    hold_out: str | None = None
    prefix_runtime: str | None = None
    get_trained_model: Callable[[keras.Model], keras.Model] = lambda model: model
    hold_out_task: Task | None = None
    fallback: Fallback | None = None
    backbones: tuple[BackboneRecord, ...] = ()

    def get_image_scale(self, step: int) -> tuple[float, int]:
        """Return the factor of `image_scales` for `step`, and the step at which its part ends."""
        step_count, part_count = self.full_steps or self.steps, len(self.image_scales)
        part_index = step * part_count // step_count
        return self.image_scales[part_index], -(-(part_index + 1) * step_count // part_count)

    @property
    def logged_evaluations(self) -> tuple[Evaluation, ...]:
        """`evaluations`, and any `interim_evaluation`."""
        return (*self.evaluations, *filter(None, [self.interim_evaluation]))
