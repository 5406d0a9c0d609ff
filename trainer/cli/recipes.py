"""`trainer summary` and `trainer new`."""

import shlex
from typing import Any

import click

import trainer
from datatools.cli.conventions import echo_json, echo_table, json_option
from datatools.utils.formatting import format_dimensions, pluralize
from trainer.cli.options import data_option, set_option


@click.command()
@click.argument("recipe")
@data_option
@set_option
@json_option
def summary(recipe: str, as_json: bool, **options: Any) -> None:
    """Print each layer's shape and parameters, after checking the recipe against its data.

    \b
    Example:
      trainer summary resnet20 --data mnist-sample
    """
    result = trainer.summary(recipe, **options)
    if as_json:
        return echo_json(result)
    rows: list[tuple[object, ...]] = [("layer", "type", "output", "parameters")]
    for layer in result["layers"]:
        shape = format_dimensions(layer["shape"] or "?")
        rows.append((layer["name"], layer["type"], shape, layer["parameters"]))
    echo_table(rows)
    click.echo(
        f"\n{result['parameters']:,} parameters, {result['trainable_parameters']:,} trainable"
    )
    click.echo(
        f"{pluralize(result['steps'], 'step')} in batches of {result['batch_size']:,}, "
        f"on {result['records']:,} records of {result['data']}"
    )


@click.command()
@click.argument("file")
@click.option(
    "--like", metavar="RECIPE", default="lenet", show_default=True, help="The recipe to copy."
)
def new(file: str, like: str) -> None:
    """Create a recipe file as a copy of another.

    \b
    Example:
      trainer new pets.py --like resnet20
    """
    path = trainer.new(file, like)
    click.echo(f"wrote {path}; edit it, then: trainer run {shlex.quote(str(path))}")
