"""`datatools list` and `datatools fetch`."""

import click

import datatools
from datatools.cli.conventions import echo_json, echo_table, json_option, mirror_option
from datatools.download.catalog import CATALOG, get_entry
from datatools.utils.formatting import format_dimensions


@click.command("list")
@json_option
def list_datasets(as_json: bool) -> None:
    """List the data sets in the catalog.

    \b
    Example:
      datatools list --json
    """
    if as_json:
        fields = ("name", "title", "shape", "classes", "counts", "licence", "credit")
        return echo_json(
            [{field: getattr(entry, field) for field in fields} for entry in CATALOG.values()]
        )
    rows: list[list[object]] = [["name", "shape", "classes", "train", "test", "licence", "content"]]
    for entry in CATALOG.values():
        shape, counts = format_dimensions(entry.shape), entry.counts.values()
        rows.append([entry.name, shape, len(entry.classes), *counts, entry.licence, entry.title])
    echo_table(rows)


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@mirror_option
def fetch(names: tuple[str, ...], mirror: str | None) -> None:
    """Download catalog sets, verify them and print their files' paths.

    \b
    Example:
      datatools fetch mnist cifar10
    """
    for entry in [get_entry(name) for name in names]:
        for path in datatools.fetch(entry.name, mirror=mirror):
            click.echo(path)
