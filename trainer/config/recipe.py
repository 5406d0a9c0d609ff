"""The Recipe: every setting that determines what a run computes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import keras

from datatools.core.manifest import Shape as Shape
from datatools.utils.environment import StrPath
from trainer.data.samplers import Sampler, Shuffled
from trainer.data.transforms import Transform
from trainer.errors import RecipeError
from trainer.models.initializers import Initializer
from trainer.optim.muon import Muon
from trainer.optim.optimizers import SGD, Adam, PickledOptimizer
from trainer.optim.schedules import Schedule
from trainer.tasks.losses import get_keras_loss
from trainer.tasks.metrics.keras_adapter import wrap_for_pickling
from trainer.training.callbacks.user import Callback
from trainer.utils.validation import require_number

_MIN_DEFAULT_CHECKPOINT_INTERVAL = 100
_BOOLEAN_FIELDS = ("test_flips", "test_shifts", "eval_at_start", "eval_test", "refit", "save_model")


@dataclass(frozen=True, kw_only=True)
class BaseRecipe:
    """The fields that Python recipes and Caffe solvers share. Set either `steps` or `epochs`."""

    schedule: Schedule | None = None
    accumulate: int = 1
    steps: int | None = None
    epochs: float | None = None
    seed: int = 0
    log_every: int | None = None
    eval_every: int | None = None
    checkpoint_every: int | None = None
    keep_checkpoints: int = 3

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.epochs is None):
            raise RecipeError("a recipe needs either steps or epochs, and not both")
        for name in ("accumulate", "keep_checkpoints"):
            require_number(name, getattr(self, name), 1, integer=True)
        for name in ("steps", "log_every", "eval_every", "checkpoint_every"):
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name), 1, integer=True)
        if self.epochs is not None:
            require_number("epochs", self.epochs, 0.001)
        require_number("seed", self.seed, 0, 2**32, integer=True)

    def get_checkpoint_interval(self, steps_per_epoch: float) -> int:
        """Return `checkpoint_every`, or by default one epoch but at least 100 steps."""
        return self.checkpoint_every or max(
            math.ceil(steps_per_epoch), _MIN_DEFAULT_CHECKPOINT_INTERVAL
        )

    def get_step_count(self, steps_per_epoch: float) -> int:
        """Return `steps`, or `epochs` converted to steps and rounded up."""
        return self.steps or max(1, math.ceil(round((self.epochs or 0) * steps_per_epoch, 6)))


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    """A data set, a model function and the training settings. docs/recipes.md has each field.

    Raises:
        RecipeError: A field has an invalid type or value.
    """

    data: StrPath
    model: Callable[[Shape, int], keras.Model]
    transforms: Sequence[Transform] = ()
    initializers: Sequence[Initializer] = ()
    optimizer: SGD | Adam | Muon | keras.Optimizer
    batch_size: int
    order: Sampler = Shuffled()  # noqa: RUF009
    loss: str | keras.Loss | Callable[[Any, Any], Any] | None = None
    metrics: Sequence[str | keras.Metric | Callable[[Any, Any], Any]] = ()
    monitor: str | None = None
    # They have changing state and compute no weights, so a run does not record or digest them.
    callbacks: Sequence[Callback] = field(default=(), repr=False, compare=False)
    validation: float = 0.0
    folds: int | None = None
    fold: int = 0
    class_weights: Literal["balanced"] | Sequence[float] | Mapping[str, float] | None = None
    label_smoothing: float = 0.0
    image_scales: Sequence[float] = (1,)
    test_flips: bool = False
    test_shifts: bool = False
    weights: StrPath | None = None
    save_model: bool = True
    keep_best: bool = False
    patience: int | None = None
    eval_at_start: bool = False
    eval_test: bool = True
    interim_evals: int | None = None
    views: int | None = None
    refit: bool = False
    conversion_size: int | Callable[..., int] | None = None
    scale_to_data: Callable[[Recipe, int], Mapping[str, Any]] | None = None
    # The global Keras policy that the recipe's file set. A run records it as its precision.
    _dtype_policy: str | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("batch_size", self.batch_size, 1, integer=True)
        require_number("validation", self.validation, 0, 1)
        require_number("label_smoothing", self.label_smoothing, 0, 1)
        for name in ("patience", "views"):
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name), 1, integer=True)
        if self.interim_evals is not None:
            require_number("interim_evals", self.interim_evals, 0, integer=True)
        if self.folds is not None:
            require_number("folds", self.folds, 2, integer=True)
        require_number("fold", self.fold, 0, self.folds or math.inf, integer=True)
        if self.refit and (self.keep_best or self.patience):
            raise RecipeError(
                "refit=True trains on the validation records too, so it cannot be combined with "
                "keep_best or patience; turn one of them off"
            )
        self._validate_components()
        self._validate_objective()
        self._validate_callbacks()
        self._validate_optimizer()
        self._validate_schedule()

    def __getstate__(self) -> dict[str, object]:
        state = dict(vars(self))
        if self.metrics:
            state["metrics"] = [wrap_for_pickling(metric) for metric in self.metrics]
        if isinstance(self.optimizer, keras.Optimizer):
            state["optimizer"] = PickledOptimizer(self.optimizer)
        return state

    def __copy__(self) -> Self:
        return replace(self)

    def _validate_components(self) -> None:
        if isinstance(self.model, keras.Layer) or not callable(self.model):
            raise RecipeError(
                "model must be a function of (shape, classes) that builds a Keras model, "
                "so that the seed determines its weights"
            )
        if not isinstance(self.transforms, list | tuple):
            raise RecipeError(
                f"transforms must be a list, such as [Scale(1 / 255)], not {self.transforms!r}"
            )
        for item in (item for item in self.transforms if not isinstance(item, Transform)):
            raise RecipeError(
                f"{item!r} is not a transform. Pass an instance, as in Normalize(), "
                "and put Keras layers in the model."
            )
        if not isinstance(self.initializers, list | tuple) or not all(
            isinstance(item, Initializer) for item in self.initializers
        ):
            raise RecipeError(
                "initializers must be a list, such as [Whitening(), Identity()]. "
                "Pass a Keras initializer to its layer."
            )
        if not (isinstance(self.image_scales, list | tuple) and self.image_scales):
            raise RecipeError(
                f"image_scales must be a list, such as [0.75, 1], not {self.image_scales!r}"
            )
        for scale in self.image_scales:
            require_number("each of image_scales", scale, 0.01, 4)
        for name in _BOOLEAN_FIELDS:
            if not isinstance(value := getattr(self, name), bool):
                raise RecipeError(f"{name} must be True or False, not {value!r}")
        if not callable(self.order):
            raise RecipeError(f"order must be Shuffled() or InOrder(), not {self.order!r}")

    def _validate_objective(self) -> None:
        get_keras_loss(self.loss)
        if not isinstance(self.metrics, list | tuple):
            raise RecipeError(f'metrics must be a list, such as ["macro_f1"], not {self.metrics!r}')
        if not isinstance(self.monitor, str | None):
            raise RecipeError(
                f'monitor must be the name of a metric, such as "loss", not {self.monitor!r}'
            )

    def _validate_callbacks(self) -> None:
        if not isinstance(self.callbacks, list | tuple):
            raise RecipeError(f"callbacks must be a list, not {self.callbacks!r}")
        for callback in self.callbacks:
            if not isinstance(callback, Callback):
                raise RecipeError(
                    f"callbacks has {callback!r}, but each must be an instance of a subclass of "
                    "trainer.Callback. Keras callbacks need Model.fit; in their place use the "
                    "fields keep_best, patience and schedule."
                )
            require_number("step_interval", callback.step_interval, 1, integer=True)

    def _validate_optimizer(self) -> None:
        if not isinstance(self.optimizer, SGD | Adam | Muon | keras.Optimizer):
            raise RecipeError(
                "optimizer must be trainer.SGD(...), trainer.Adam(...), trainer.Muon(...) or a "
                f"Keras one, not {self.optimizer!r}"
            )
        inner_optimizer = getattr(self.optimizer, "inner_optimizer", self.optimizer)
        if isinstance(inner_optimizer, keras.optimizers.MultiOptimizer):
            raise RecipeError(
                "optimizer cannot be a keras.optimizers.MultiOptimizer, since a run has one "
                "learning rate to schedule and log. Use one optimizer, and set trainable=False on "
                "layers that must not change. trainer.SGD has a rate multiplier for biases, and "
                "trainer.Muon a second rule for all weights but convolution kernels."
            )

    def _validate_schedule(self) -> None:
        if self.schedule is None:
            if isinstance(self.optimizer, SGD | Adam | Muon):
                raise RecipeError(
                    f"trainer.{type(self.optimizer).__name__} takes its rate from a schedule, "
                    "such as Constant(0.01)"
                )
        elif isinstance(self.schedule, keras.optimizers.schedules.LearningRateSchedule):
            raise RecipeError(
                "schedule cannot be a Keras LearningRateSchedule; "
                "pass that to the Keras optimizer as its learning_rate"
            )
        elif not callable(self.schedule):
            raise RecipeError(
                f"schedule must be a callable such as Constant(0.01), not {self.schedule!r}"
            )
        elif not isinstance(self.optimizer, SGD | Adam | Muon) and not isinstance(
            self.optimizer.learning_rate, keras.Variable
        ):
            raise RecipeError(
                "the optimizer's learning_rate is a schedule, so schedule must be None"
            )
