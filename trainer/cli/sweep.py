"""`trainer sweep`."""

import ast
import re
from collections.abc import Iterator
from typing import Any

import click

import trainer
from datatools.cli.conventions import echo_json, echo_table, json_option
from trainer.cli.options import (
    add_device_options,
    add_length_options,
    cluster_option,
    data_option,
    parse_value,
    seed_option,
    set_option,
    split_assignment,
    weights_option,
)
from trainer.utils.formatting import format_metric, format_metrics, format_overrides, format_value

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[({]*[\])}])")


def _parse_grid_option(
    _context: click.Context, parameter: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, list[Any]]:
    grid = {}
    for key, text in _split_assignments(parameter, assignments):
        try:
            grid[key] = ast.literal_eval(f"[{text}]")
        except ValueError, SyntaxError:
            items = [item.strip() for item in _COMMA_OUTSIDE_BRACKETS.split(text)]
            if not all(items):
                raise click.BadParameter(f'"{key}={text}" has an empty value') from None
            grid[key] = list(map(parse_value, items))
    return grid


def _parse_range_option(
    _context: click.Context, parameter: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, list[Any]]:
    ranges = {}
    for key, text in _split_assignments(parameter, assignments):
        if not re.fullmatch("[^:]+:[^:]+(:log)?", text):
            raise click.BadParameter(f'"{key}={text}" is not {parameter.metavar}')
        ranges[key] = [parse_value(item.strip()) for item in text.split(":")]
    return ranges


def _split_assignments(
    parameter: click.Parameter, assignments: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    keys = set()
    for assignment in assignments:
        key, text = split_assignment(assignment, str(parameter.metavar))
        if key in keys:
            raise click.BadParameter(f"{key} is given twice")
        keys.add(key)
        yield key, text


@click.command()
@click.argument("recipe")
@click.option("--out", metavar="DIR", required=True, help="The sweep's directory.")
@click.option(
    "--grid",
    metavar="KEY=V1,V2...",
    multiple=True,
    callback=_parse_grid_option,
    help="Try these values of a field of the recipe. May be repeated.",
)
@click.option(
    "--range",
    "ranges",
    metavar="KEY=LOW:HIGH[:log]",
    multiple=True,
    callback=_parse_range_option,
    help="Search a number between these bounds, with --trials. May be repeated.",
)
@click.option(
    "--trials",
    metavar="N",
    type=click.IntRange(1),
    help="Try N combinations that Optuna suggests.  [default: the whole grid]",
)
@click.option(
    "--folds",
    metavar="N",
    type=click.IntRange(2),
    help="Validate each trial on N folds of the training split.",
)
@click.option("--seeds", metavar="N", type=click.IntRange(1), help="Train each with N seeds.")
@data_option
@add_length_options
@seed_option
@weights_option
@set_option
@add_device_options
@cluster_option
@json_option
def sweep(recipe: str, as_json: bool, **options: Any) -> None:
    """Search a recipe's settings, and keep the best run.

    Trials are compared on the validation split, which is held out if the data has none. Only the
    winner is scored on the test split. Its run is DIR/best, and other commands take DIR for it.
    Repeat the command to continue a sweep that was stopped or killed.

    \b
    Examples:
      trainer sweep lenet --out sweep --steps 500 --grid schedule.base=0.01,0.03,0.1
      trainer sweep linear_probe --data photos --out sweep --trials 12 \\
        --range model.l2=1e-4:1:log --range label_smoothing=0:0.3
    """
    result = trainer.run_sweep(recipe, **options)
    if as_json:
        return echo_json(result.to_json())
    _print_trials(result)
    assert result.best is not None
    click.echo(f"best: {result.best.name}, {format_overrides(result.best.overrides)}")
    metrics = {k: v for k, v in result.test_metrics.items() if k != "loss" or k == result.monitor}
    click.echo(f"{result.best.runs[0]}" + (f": test {format_metrics(metrics)}" if metrics else ""))


def _print_trials(result: trainer.Sweep) -> None:
    monitor, keys = str(result.monitor), result.definition.keys
    rows = [["trial", *keys, f"validation {monitor}"]]
    for trial in result.trials:
        score = format_metric(monitor, trial.mean) if trial.status == "finished" else trial.status
        if trial.std is not None:
            score += f" +/- {format_metric(monitor, trial.std)}"
        rows.append([trial.name, *(format_value(trial.overrides[key]) for key in keys), score])
    echo_table(rows)
