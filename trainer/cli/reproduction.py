"""`trainer reproduce`."""

from dataclasses import asdict
from typing import Any

import click

import trainer
from datatools.cli.conventions import echo_json, json_option
from datatools.utils.formatting import pluralize
from trainer.cli.options import (
    add_device_options,
    data_option,
    seed_option,
    set_option,
)


@click.command()
@click.argument("target", metavar="RUN|RECIPE")
@click.option("--steps", metavar="N", type=click.IntRange(1), help="Check only the first N steps.")
@click.option("--save", metavar="FILE", help="Write a small reference to commit.")
@click.option("--against", metavar="FILE", help="Train once, and compare with that reference.")
@data_option
@seed_option
@set_option
@add_device_options
@json_option
def reproduce(target: str, as_json: bool, **options: Any) -> None:
    """Train a run again, or a recipe twice, and compare the bits. Exits with 1 if they differ.

    \b
    Examples:
      trainer reproduce runs/lenet-001
      trainer reproduce lenet --steps 200 --save lenet.reference.json
      trainer reproduce lenet --against lenet.reference.json
    """
    if options["save"] and options["against"]:
        raise click.UsageError("give either --save or --against, and not both")
    verdict = trainer.reproduce(target, **options)
    if as_json:
        echo_json(asdict(verdict))
    else:
        _print_verdict(verdict)
    if not verdict.reproduced:
        raise click.exceptions.Exit(1)


def _print_verdict(verdict: trainer.Verdict) -> None:
    from trainer.experiments.reproduction.verdicts import EARLY_STEPS, LOSS_TOLERANCE

    click.echo(
        f"{'' if verdict.reproduced else 'NOT '}reproduced: {verdict.check} check of "
        f"{pluralize(verdict.steps, 'step')}"
    )
    if verdict.check == "tolerant":
        criteria = f"the first {EARLY_STEPS} losses within {LOSS_TOLERANCE:.0%}"
        if verdict.accuracy_tolerance:
            criteria += f", and the accuracy within {100 * verdict.accuracy_tolerance:g} points"
        click.echo(f"compared: {criteria}")
    causes = [cause for cause in verdict.causes if cause not in verdict.environment]
    if verdict.causes and not causes:
        causes = ["only the environment differs"]
    for title, lines in (
        ("environment", verdict.environment),
        ("cause", causes),
        ("difference", verdict.differences),
    ):
        for line in lines:
            click.echo(f"{title}: {line}")
