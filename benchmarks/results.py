"""Benchmark results, and their storage in `results.json`. Field names are the JSON keys."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from datatools.utils import filesystem


@dataclass(frozen=True)
class Statistic:
    """A median or a mean, with the range if there were several runs."""

    middle: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class ContenderResult:
    """The summary of one contender's runs."""

    name: str
    runs: int
    seconds: Statistic | None = None
    accuracy: Statistic | None = None
    megabytes: float | None = None


@dataclass(frozen=True)
class Target:
    ratio: float | None = None  # at least
    accuracy: float | None = None  # at least
    seconds: float | None = None  # under


@dataclass(frozen=True)
class ComparisonRow:
    job: str
    ours: ContenderResult
    peer: ContenderResult | None = None
    target: Target | None = None

    @property
    def ratio(self) -> float | None:
        """The peer's time divided by Demitasse's."""
        if self.peer and self.peer.seconds and self.ours.seconds:
            return self.peer.seconds.middle / self.ours.seconds.middle
        return None


@dataclass(frozen=True)
class BenchmarkResult:
    """One benchmark's rows, which all come from one run."""

    date: str
    machine: str
    rows: list[ComparisonRow]


def load_results(path: Path) -> dict[str, BenchmarkResult]:
    stored = json.loads(path.read_bytes()) if path.exists() else {}
    return {
        name: BenchmarkResult(**fields | {"rows": list(map(_parse_row, fields["rows"]))})
        for name, fields in stored.items()
    }


def save_results(path: Path, results: dict[str, BenchmarkResult]) -> None:
    def drop_none_values(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in fields if value is not None}

    json_results = {
        name: asdict(result, dict_factory=drop_none_values) for name, result in results.items()
    }
    filesystem.write_bytes_atomically(
        path, (json.dumps(json_results, indent=1, ensure_ascii=False) + "\n").encode()
    )


def _parse_row(fields: dict[str, Any]) -> ComparisonRow:
    summaries = {key: _parse_contender(fields[key]) for key in ("ours", "peer") if key in fields}
    target = Target(**fields["target"]) if "target" in fields else None
    return ComparisonRow(fields["job"], summaries["ours"], summaries.get("peer"), target)


def _parse_contender(fields: dict[str, Any]) -> ContenderResult:
    for key in {"seconds", "accuracy"} & set(fields):
        fields[key] = Statistic(**fields[key])
    return ContenderResult(**fields)
