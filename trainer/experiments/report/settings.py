"""Builds the report's table of settings, with one column for each run."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from trainer.runs.record import Run

DIGEST_PREFIX_LENGTH = 12


def compare_settings(runs: Sequence[Run]) -> dict[str, list[str]]:
    """Return each run's formatted value by dotted key. Of several runs, only those that differ."""
    columns = [dict(_flatten_settings(_collect_settings(run))) for run in runs]
    rows = {key: [other.get(key, "") for other in columns] for column in columns for key in column}
    return {key: values for key, values in rows.items() if len(runs) == 1 or len(set(values)) > 1}


def _collect_settings(run: Run) -> dict[str, Any]:
    return {
        **run.recipe,
        "data": {"name": run.data.name, "fingerprints": run.data.fingerprints},
        "architecture": run.architecture or "",
        "engine": run.engine,
        "versions": run.versions,
        "hardware": run.hardware,
    }


def _flatten_settings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted key and the formatted value of each leaf of `value`."""
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _flatten_settings(child, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        yield from _flatten_settings(dict(enumerate(value)), key)
    elif "fingerprints" in key or key == "architecture":
        yield key, str(value)[:DIGEST_PREFIX_LENGTH]
    else:
        yield key, json.dumps(value, ensure_ascii=False)
