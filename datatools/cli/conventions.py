"""What the commands of `datatools` and `trainer` share: errors, options and tables."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

from datatools.errors import DemitasseError

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
channels_option = click.option(
    "--channels",
    type=click.Choice(["rgb", "bgr"], case_sensitive=False),
    help="The colour order of an LMDB or a mean that does not record it.",
)
mirror_option = click.option(
    "--mirror",
    metavar="URL|DIR",
    help="The only place to download from, laid out as <mirror>/<dataset>/<file>.",
)


class CommandGroup(click.Group):
    """A group of commands that prints a user's error without a traceback, and exits with 1."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.context_settings.update(help_option_names=["-h", "--help"], max_content_width=100)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            self.translate_error(error)
            raise

    def translate_error(self, error: Exception) -> None:
        """Raise a `ClickException` for a `DemitasseError` or an `OSError`. Ignore other errors."""
        if isinstance(error, DemitasseError):
            raise click.ClickException(str(error)) from None
        if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
            filename = error.filename2 or error.filename
            message = f"{filename}: {error.strerror}" if filename else error.strerror or str(error)
            raise click.ClickException(message) from None


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False))


def echo_table(rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Integers get thousands separators and are right-aligned."""
    cells = [
        [(f"{cell:,}", ">") if isinstance(cell, int) else (str(cell), "<") for cell in row]
        for row in rows
    ]
    widths = [max(len(text) for text, _ in column) for column in zip(*cells, strict=True)]
    for row in cells:
        line = (
            f"{text:{alignment}{width}}"
            for (text, alignment), width in zip(row, widths, strict=True)
        )
        click.echo("  ".join(line).rstrip())
