"""Run benchmarks, and replace their rows in docs/performance.md as each one ends.

A NAME is a benchmark, such as steps/lenet, or a group, such as steps. With none, all run.

\b
Examples:
  python -m benchmarks steps convert/mnist --rounds 5
  python -m benchmarks gpu --quick-check
  python -m benchmarks gpu --device cpu --quick
"""

import datetime
import os
import shlex
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from benchmarks import machine, results, table
from benchmarks.commands import BenchmarkError, BenchmarkSkipped
from benchmarks.harness import BenchmarkConfig
from benchmarks.results import BenchmarkResult
from benchmarks.rows import BENCHMARKS
from datatools.errors import DemitasseError
from datatools.utils import filesystem
from datatools.utils.log import get_logger

logger = get_logger(__name__)

RESULTS_PATH = Path(__file__).with_name("results.json")
PAGE_PATH = Path(__file__).parents[1] / "docs" / "performance.md"


@click.command(help=__doc__, epilog="Benchmarks: " + ", ".join(BENCHMARKS))
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--rounds", type=click.IntRange(1), help="Times that each contender runs.")
@click.option("--seeds", type=click.IntRange(1), help="The same, for rows with seeds.")
@click.option("--peer-seeds", type=click.IntRange(1), help="Fewer, for the records' peers.")
@click.option(
    "--without",
    type=click.Choice(["compiled", "graphs", "keras", "jax"]),
    multiple=True,
    help="Leave out a contender. May be repeated.",
)
@click.option(
    "--extrapolate", is_flag=True, help="Time only the start of Caffe's tutorial and of airbench."
)
@click.option("--quick", is_flag=True, help="Try the benchmarks at tiny sizes, and write nothing.")
@click.option(
    "--quick-check", is_flag=True, help="One round at full size, for a GPU's few minutes."
)
@click.option("--airbench", metavar="OPTIONS", default="", help='For that peer: "--epochs 10".')
@click.option(
    "--finished",
    metavar="RUN",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="For accuracy/resnet20: a run made on this machine, in place of new ones. Repeatable.",
)
@click.option(
    "--device",
    type=click.Choice(["gpu", "cpu"]),
    default="gpu",
    help="For the gpu group. cpu is a rehearsal, and writes nothing.",
)
@click.option(
    "--engine",
    type=click.Choice(["tensorflow", "jax"]),
    default="tensorflow" if find_spec("tensorflow") else "jax",
    help="For the gpu group and accuracy/resnet20.",
)
@click.option(
    "--precision",
    type=click.Choice(["float32", "bfloat16", "float16"]),
    help="For the gpu group.  [default: bfloat16, or float32 in a rehearsal]",
)
def main(names: tuple[str, ...], airbench: str, **options: Any) -> None:
    selected_names, failures = _select_benchmarks(names), []
    machine_description = machine.describe_machine()
    with tempfile.TemporaryDirectory() as scratch_directory:
        os.environ.setdefault("DEMITASSE_CACHE", "")  # only a row that says so has a warm cache
        config = BenchmarkConfig(
            Path(scratch_directory), airbench=tuple(shlex.split(airbench)), **options
        )
        for name in selected_names:
            logger.info(name)
            result = BenchmarkResult(datetime.date.today().isoformat(), machine_description, [])
            try:
                for row in BENCHMARKS[name](config):
                    result.rows.append(row)
                    click.echo(table.format_rows(name, result)[-1])
            except BenchmarkSkipped as reason:
                logger.info(f"  skipped: {reason}")
            except (BenchmarkError, DemitasseError) as error:
                logger.info(f"  {error}")
                failures.append(name)
            else:
                if not (config.quick or (name.startswith("gpu/") and config.device == "cpu")):
                    _publish_result(name, result)
    if failures:
        raise click.ClickException(
            f"these benchmarks failed, and keep their old rows: {', '.join(failures)}"
        )


def _select_benchmarks(names: tuple[str, ...]) -> list[str]:
    selected_names = []
    for name in names:
        if not (
            matches := [
                candidate
                for candidate in BENCHMARKS
                if name in (candidate, candidate.split("/")[0])
            ]
        ):
            raise click.UsageError(f'"{name}" is not a benchmark or a group; --help lists them')
        selected_names += matches
    return list(dict.fromkeys(selected_names or BENCHMARKS))


def _publish_result(name: str, result: BenchmarkResult) -> None:
    all_results = results.load_results(RESULTS_PATH) | {name: result}
    ordered = {name: all_results[name] for name in BENCHMARKS if name in all_results}
    results.save_results(RESULTS_PATH, ordered)
    if PAGE_PATH.exists():  # a copy on another host may have no docs
        filesystem.write_bytes_atomically(
            PAGE_PATH, table.replace_table(PAGE_PATH.read_text("utf-8"), ordered).encode()
        )


if __name__ == "__main__":
    main()
