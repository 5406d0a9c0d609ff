"""Lays out charts for `templates/chart.html`, which draws them as inline SVG.

A plotting library is avoided because Keras would import it at every start.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

_MAX_TICK_INTERVALS = 5
_MIN_LOG_SCALE_RATIO = 20  # of the largest value to the smallest


@dataclass(frozen=True)
class Axis:
    """The range of an axis, after any logarithm, and its labelled values."""

    low: float
    high: float
    labels: dict[float, str]
    is_log: bool = False

    @classmethod
    def cover(
        cls,
        values: Sequence[float],
        *,
        allow_log: bool = False,
        format_label: Callable[[float], str] = "{:,.6g}".format,
    ) -> Self:
        """Return an axis between round numbers that covers `values`.

        Args:
            values: At least one finite number.
            allow_log: Whether to use a logarithmic scale if the values span a wide range.
            format_label: Formats the value of a tick.
        """
        low, high = min(values), max(values)
        if is_log := allow_log and low > 0 and high > _MIN_LOG_SCALE_RATIO * low:
            low, high = math.log10(low), math.log10(high)
        ticks = choose_ticks(low, high, integers_only=is_log)
        tick_values = [10**tick for tick in ticks] if is_log else ticks
        return cls(ticks[0], ticks[-1], {x: format_label(x) for x in tick_values}, is_log)

    def locate(self, value: float) -> float:
        """Return the position of `value`, from 0 at `low` to 1 at `high`."""
        return ((math.log10(value) if self.is_log else value) - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Line:
    """A curve. `style` is its CSS class, and `color_index` selects its colour."""

    name: str
    points: Sequence[tuple[float, float]]
    color_index: int
    style: str


@dataclass(frozen=True)
class Marker:
    """A point with an error bar of `y_error`. Without a `y`, it is a cross on the x axis."""

    name: str
    x: float
    y: float | None
    y_error: float | None
    is_highlighted: bool


@dataclass(frozen=True, kw_only=True)
class Chart:
    """Lines and markers in data coordinates, with their conversion to SVG pixels.

    Attributes:
        top_axis: A second scale for x, whose values are those of `x_axis`.
        legend: The lines whose style and colour are explained, by their label.
    """

    width: ClassVar[int] = 400
    height: ClassVar[int] = 250
    # The edges of the plot area.
    left: ClassVar[int] = 52
    right: ClassVar[int] = width - 18
    top: ClassVar[int] = 24
    bottom: ClassVar[int] = height - 40

    title: str
    x_title: str
    x_axis: Axis
    y_axis: Axis
    top_title: str = ""
    top_axis: Axis | None = None
    lines: Sequence[Line] = ()
    markers: Sequence[Marker] = ()
    legend: dict[str, Line] = field(default_factory=dict)

    def to_pixel_x(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * self.x_axis.locate(value), 1)

    def to_pixel_y(self, value: float) -> float:
        return round(self.bottom - (self.bottom - self.top) * self.y_axis.locate(value), 1)


def build_metric_axis(name: str, values: Sequence[float]) -> Axis:
    """Return the y axis for values of the metric `name`."""
    if name.endswith("accuracy"):
        return Axis.cover(values, format_label=lambda value: f"{100 * value:.4g}%")
    return Axis.cover(values, allow_log=name == "loss")


def choose_ticks(low: float, high: float, *, integers_only: bool = False) -> list[float]:
    """Return about five round values that cover the range from `low` to `high`."""
    span = (high - low) or abs(high) or 1
    magnitude = 10 ** math.floor(math.log10(span / _MAX_TICK_INTERVALS))
    candidates = (magnitude * factor for factor in (1, 2, 5, 10))
    spacing = next(candidate for candidate in candidates if span / candidate <= _MAX_TICK_INTERVALS)
    if integers_only:
        spacing = max(spacing, 1)
    last = math.ceil(high / spacing - 1e-9)
    first = min(math.floor(low / spacing + 1e-9), last - 1)
    return [float(index * spacing) for index in range(first, last + 1)]
