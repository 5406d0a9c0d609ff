"""The `trainer` command. Each subcommand parses, calls one library function and prints."""

import traceback
from typing import Any

import click

from datatools.cli.conventions import CommandGroup
from datatools.errors import DemitasseError
from trainer.cli import (
    caffe,
    inference,
    label_errors,
    recipes,
    report,
    reproduction,
    sweep,
    training,
)
from trainer.config.recipe_files import RECIPE_MODULE_NAME
from trainer.engines import keras_import
from trainer.errors import Interrupted


class _TrainerCommandGroup(CommandGroup):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Run as the process's entry point, as opposed to under a test runner."""
        keras_import.is_cli_process = True
        return super().__call__(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Interrupted as interruption:
            click.echo(interruption, err=True)
            raise click.exceptions.Exit(1) from None

    def translate_error(self, error: Exception) -> None:
        """Print an error from a recipe's code with its traceback, from the recipe's frame on."""
        traceback_entry = error.__traceback__
        while (
            traceback_entry
            and traceback_entry.tb_frame.f_globals.get("__name__") != RECIPE_MODULE_NAME
        ):
            traceback_entry = traceback_entry.tb_next
        if traceback_entry and not isinstance(error, DemitasseError):
            traceback.print_exception(type(error), error, traceback_entry)
            raise click.exceptions.Exit(1)
        super().translate_error(error)


@click.group(cls=_TrainerCommandGroup)
@click.version_option(package_name="demitasse")
def main() -> None:
    """Train image classifiers reproducibly, bit for bit.

    \b
    Example:
      trainer run lenet
    """


for command in (
    *(training.run, training.resume, sweep.sweep, recipes.summary, recipes.new),
    *(inference.evaluate, inference.predict, inference.embed, inference.export),
    *(reproduction.reproduce, report.report, label_errors.label_errors, caffe.caffe),
):
    main.add_command(command)
