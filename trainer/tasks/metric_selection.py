"""Resolves a recipe's `metrics` and `monitor`."""

from collections.abc import Sequence
from dataclasses import dataclass

from datatools.core.targets import TargetType
from trainer.compat.keras import get_metric_direction
from trainer.errors import RecipeError
from trainer.tasks.heads import Head
from trainer.tasks.metrics import DEFAULT_METRICS, METRICS, Metric, MetricCollection, create_metrics
from trainer.tasks.metrics.keras_adapter import KerasMetric, KerasMetricSpec, resolve_keras_metric
from trainer.tasks.metrics.registry import MINIMIZED_METRICS
from trainer.tasks.monitor import Monitor


@dataclass(frozen=True)
class MetricSelection:
    """The built-in and Keras metrics that each evaluation of a run computes."""

    target_type: TargetType
    names: tuple[str, ...]
    keras_specs: tuple[KerasMetricSpec, ...]
    monitor: Monitor

    @property
    def needs_predictions(self) -> bool:
        """Whether the metrics need more than the objective's `accuracy` and `loss`."""
        is_default = self.target_type == "class" and {*self.names} <= {"accuracy", "loss"}
        return bool(self.keras_specs) or not is_default

    def create_metric(self) -> Metric:
        """Return the metrics for one pass."""
        keras_metrics = map(KerasMetric, self.keras_specs)
        return MetricCollection([create_metrics(self.target_type, self.names), *keras_metrics])


def select_metrics(metrics: Sequence[object], monitor: str | None, head: Head) -> MetricSelection:
    """Return the target's default metrics, those in `metrics`, and the one that is monitored.

    Args:
        metrics: Names, Keras metrics or functions.
        monitor: A metric's name, optionally with `:min` or `:max`. None selects the default.
        head: The run's head.

    Raises:
        RecipeError: A metric is unknown or repeated, or the direction of `monitor` is unknown.
    """
    target_type = head.target.type
    builtin_names, names = METRICS[target_type], list(DEFAULT_METRICS[target_type])
    specs_by_result: dict[str, KerasMetricSpec] = {}
    keras_specs = []
    for item in metrics:
        if isinstance(item, str) and item in builtin_names:
            names.append(item)
            continue
        try:
            spec, result_names = resolve_keras_metric(item, head)
        except ValueError:
            raise RecipeError(
                f"metrics has {item!r}, which is not a Keras metric, a function, or one of these "
                f"names for a {target_type} target: {', '.join(builtin_names)}"
            ) from None
        if repeated_names := {*result_names} & {"loss", *specs_by_result}:
            raise RecipeError(
                f'two metrics are named "{min(repeated_names)}"; pass another name= to one'
            )
        specs_by_result |= dict.fromkeys(result_names, spec)
        keras_specs.append(spec)

    if monitor is None:
        is_weighted = target_type == "class" and head.class_weights is not None
        monitor = "balanced_accuracy" if is_weighted else names[0]
    name, _, direction = monitor.partition(":")
    name = name if name in specs_by_result else name.removeprefix("val_")
    if name in specs_by_result:
        direction = direction or get_metric_direction(specs_by_result[name].metric) or ""
    elif name in builtin_names:
        names.append(name)
        direction = direction or ("min" if name in MINIMIZED_METRICS else "max")
    else:
        raise RecipeError(
            f'monitor is "{monitor}", but it must name a metric of the validation split: '
            f"{', '.join([*builtin_names, *specs_by_result])}"
        )
    if direction not in ("min", "max"):
        raise RecipeError(
            f'monitor is "{monitor}", which does not say whether higher is better; '
            f'use "{name}:max" or "{name}:min"'
        )
    return MetricSelection(
        target_type,
        tuple(dict.fromkeys(names)),
        tuple(keras_specs),
        Monitor(name, direction == "max"),
    )
