import pytest
from click.testing import CliRunner

from benchmarks import __main__ as cli
from benchmarks import machine, results, table
from benchmarks.commands import BenchmarkError
from benchmarks.harness import Measurement, run_interleaved
from benchmarks.results import BenchmarkResult, ComparisonRow, ContenderResult, Statistic, Target


def make_row(seconds, peer_seconds, target=None):
    return ComparisonRow(
        "Job",
        ContenderResult("Us", 1, Statistic(seconds)),
        ContenderResult("Them", 1, Statistic(peer_seconds)),
        target,
    )


def test_performance_page_matches_stored_results():
    page, stored = cli.PAGE_PATH.read_text("utf-8"), results.load_results(cli.RESULTS_PATH)
    assert table.replace_table(page, stored) == page
    assert set(stored) <= set(cli.BENCHMARKS)


def test_contenders_are_interleaved_and_summarized():
    call_order = []

    def make_contender(name, measurements):
        return lambda round_index: call_order.append(name) or measurements[round_index]

    contender = make_contender(
        "a", [Measurement(0.002, 0.9), Measurement(0.009, 0.9), Measurement(0.004, 0.6)]
    )
    summaries = run_interleaved(
        3, {"a": contender, "b": make_contender("b", [Measurement(0.01)] * 3)}
    )
    assert call_order == list("ababab")
    row = ComparisonRow("Job", *summaries.values(), Target(ratio=2, accuracy=0.85))
    assert table.format_rows("x", BenchmarkResult("", "", [row])) == [
        "| `x` | Job | a: 4 ms (2 to 9), 80.00% (60.00 to 90.00) | b: 10 ms (10 to 10) | 2.5× "
        "| 2×: met; 85.0%: **missed** | 3 |"
    ]


def test_table_shows_different_run_counts():
    summaries = run_interleaved(
        3,
        {
            "a": lambda _: Measurement(1),
            "b": lambda round_index: None if round_index else Measurement(2),
        },
    )
    (line,) = table.format_rows(
        "x", BenchmarkResult("", "", [ComparisonRow("Job", *summaries.values())])
    )
    assert line.endswith("| 3 and 1 |")


def test_ratio_is_compared_with_target_before_rounding():
    (line,) = table.format_rows("x", BenchmarkResult("", "", [make_row(1, 1.999, Target(ratio=2))]))
    assert "2×: **missed**" in line


@pytest.fixture
def run_benchmarks(tmp_path, monkeypatch):
    """Runs the command on stub benchmarks, and returns its exit code and the page."""
    monkeypatch.setattr(cli, "RESULTS_PATH", tmp_path / "results.json")
    monkeypatch.setattr(cli, "PAGE_PATH", tmp_path / "page.md")
    cli.PAGE_PATH.write_text(f"Above\n{table.BEGIN_MARKER}\n{table.END_MARKER}\nBelow\n")

    def run_benchmarks(machine_description, benchmarks, *arguments):
        monkeypatch.setattr(machine, "describe_machine", lambda: machine_description)
        monkeypatch.setattr(cli, "BENCHMARKS", benchmarks)
        return CliRunner().invoke(cli.main, arguments).exit_code, cli.PAGE_PATH.read_text("utf-8")

    return run_benchmarks


def test_partial_update_preserves_other_rows_and_machines(run_benchmarks):
    run_benchmarks("Old", dict.fromkeys(["a/one", "b/two"], lambda _: [make_row(1, 2)]))
    exit_code, page = run_benchmarks(
        "New", dict.fromkeys(["a/one", "b/two"], lambda _: [make_row(1, 3)]), "b"
    )
    assert exit_code == 0
    assert "| `a/one` | Job | Us: 1 s | Them: 2 s | 2× |  | 1 | 1 |" in page
    assert "| `b/two` | Job | Us: 1 s | Them: 3 s | 3× |  | 1 | 2 |" in page
    assert "\n1. Old. " in page and "\n2. New. " in page and "Not measured on a GPU" in page
    assert page.startswith("Above\n") and page.endswith("\nBelow\n")


def test_failed_benchmark_preserves_other_results(run_benchmarks):
    def fail_benchmark(_):
        raise BenchmarkError("no")

    exit_code, page = run_benchmarks(
        "Here", {"a/one": fail_benchmark, "a/two": lambda _: [make_row(1, 2)]}
    )
    assert exit_code == 1 and "a/two" in page and "a/one" not in page


@pytest.mark.parametrize("option", ["--quick", "--device=cpu"])
def test_quick_and_cpu_runs_do_not_store_results(run_benchmarks, option):
    exit_code, page = run_benchmarks("Here", {"gpu/one": lambda _: [make_row(1, 2)]}, option)
    assert exit_code == 0 and "gpu/one" not in page and not cli.RESULTS_PATH.exists()
