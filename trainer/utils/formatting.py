"""Formats metrics and settings for messages."""

import json
from collections.abc import Mapping
from typing import Any


def format_metric(name: str, value: float | None) -> str:
    """Format an accuracy as a percentage, and any other metric with four significant digits."""
    if value is None:
        return "undefined"
    if name.endswith("accuracy"):
        return f"{value:.2%}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.4g}"


def format_value(value: Any) -> str:
    """Format the JSON value of a setting, with a string unquoted."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def format_overrides(overrides: Mapping[str, Any]) -> str:
    """Return a phrase such as `schedule.base=0.1, batch_size=64`."""
    return ", ".join(f"{key}={format_value(value)}" for key, value in overrides.items())


def format_metrics(metrics: dict[str, float | None]) -> str:
    """Return a phrase such as `accuracy 91.20%, macro_f1 0.9031`."""
    return ", ".join(f"{name} {format_metric(name, value)}" for name, value in metrics.items())
