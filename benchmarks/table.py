"""Formats results as the Markdown tables in `docs/performance.md`."""

import itertools
from collections.abc import Callable, Iterator, Mapping

from benchmarks.results import BenchmarkResult, ComparisonRow, ContenderResult, Statistic, Target

BEGIN_MARKER = "<!-- The benchmarks write everything from here to the next comment. -->"
END_MARKER = "<!-- End of what the benchmarks write. -->"
_COLUMNS = ("Benchmark", "Job", "Ours", "Peer", "Ratio", "Target", "Runs", "Machine")
_GROUP_TITLES = {
    "pretrained": "Pretrained backbones",
    "sweeps": "Sweeps",
    "records": "Time to an accuracy",
    "tutorial": "Caffe's LeNet tutorial",
    "steps": "Training steps",
    "width": "Training steps of larger nets",
    "streaming": "Input pipeline",
    "accuracy": "Accuracy of the published recipes",
    "gpu": "GPU",
    "nets": "Steps of Caffe nets",
    "onnx": "Caffe nets as ONNX",
    "convert": "Conversion",
    "inference": "Evaluation and prediction",
    "sources": "Conversion, by source",
    "startup": "Start-up",
    "large": "Large data sets",
    "audit": "Duplicate search",
}


def replace_table(page: str, results: Mapping[str, BenchmarkResult]) -> str:
    """Return `page` with a new table between its markers."""
    before, _, rest = page.partition(BEGIN_MARKER)
    _, end_marker, after = rest.partition(END_MARKER)
    if not end_marker:
        raise ValueError(f"the page needs the lines {BEGIN_MARKER} and {END_MARKER}")
    return f"{before}{BEGIN_MARKER}\n\n{render_table(results)}\n\n{END_MARKER}{after}"


def render_table(results: Mapping[str, BenchmarkResult]) -> str:
    """Return a table for each group, then the numbered list of machines that the rows refer to."""
    machines = list(dict.fromkeys(result.machine for result in results.values()))
    lines = []
    for group, names in itertools.groupby(results, lambda name: name.partition("/")[0]):
        lines += [f"### {_GROUP_TITLES.get(group, group)}", ""]
        lines += [_format_line(*_COLUMNS), "|---" * len(_COLUMNS) + "|"]
        for name in names:
            machine_number = machines.index(results[name].machine) + 1
            lines += [f"{line} {machine_number} |" for line in format_rows(name, results[name])]
        lines.append("")
    lines += ["### Machines", ""]
    for machine_number, machine in enumerate(machines, 1):
        dates = sorted(result.date for result in results.values() if result.machine == machine)
        lines.append(f"{machine_number}. {machine}. {' to '.join(sorted({dates[0], dates[-1]}))}.")
    if not any(name.startswith("gpu/") for name in results):
        lines += ["", "Not measured on a GPU."]
    return "\n".join(lines)


def format_rows(name: str, result: BenchmarkResult) -> list[str]:
    return [_format_line(f"`{name}`", *_format_cells(row)) for row in result.rows]


def format_contender(summary: ContenderResult) -> str:
    parts = []
    if summary.seconds:
        scale, unit = (1000, " ms") if summary.seconds.middle < 1 else (1, " s")
        parts.append(
            _format_statistic(summary.seconds, lambda value: _format_number(scale * value), unit)
        )
    if summary.accuracy:
        parts.append(_format_statistic(summary.accuracy, lambda value: f"{100 * value:.2f}", "%"))
    if summary.megabytes:
        parts.append(f"{summary.megabytes:,.0f} MB")
    return ": ".join(filter(None, [summary.name, ", ".join(parts)]))


def _format_line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _format_cells(row: ComparisonRow) -> list[str]:
    runs = [summary.runs for summary in (row.ours, row.peer) if summary]
    return [
        row.job,
        format_contender(row.ours),
        format_contender(row.peer) if row.peer else "",
        _format_multiplier(_format_number(row.ratio)) if row.ratio else "",
        "; ".join(_format_target_checks(row, row.target or Target())),
        " and ".join(map(str, dict.fromkeys(runs))),
    ]


def _format_target_checks(row: ComparisonRow, target: Target) -> Iterator[str]:
    outcomes = {True: "met", False: "**missed**"}
    if target.ratio and row.ratio:
        ratio = _format_multiplier(f"{target.ratio:g}")
        yield f"{ratio}: {outcomes[row.ratio >= target.ratio]}"
    if target.accuracy and row.ours.accuracy:
        yield f"{target.accuracy:.1%}: {outcomes[row.ours.accuracy.middle >= target.accuracy]}"
    if target.seconds and row.ours.seconds:
        yield f"under {target.seconds:g} s: {outcomes[row.ours.seconds.middle < target.seconds]}"


def _format_statistic(statistic: Statistic, format_value: Callable[[float], str], unit: str) -> str:
    if statistic.low is None or statistic.high is None:
        return format_value(statistic.middle) + unit
    middle, low, high = map(format_value, (statistic.middle, statistic.low, statistic.high))
    return f"{middle}{unit} ({low} to {high})"


def _format_number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def _format_multiplier(number: str) -> str:
    return number + "\N{MULTIPLICATION SIGN}"
