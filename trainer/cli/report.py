"""`trainer report`."""

import click

import trainer
from trainer.cli.options import trust_option


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--out", metavar="FILE", default="report.html", show_default=True)
@trust_option
def report(runs: tuple[str, ...], out: str, trust_recipe: bool) -> None:
    """Write an HTML page with the results, worst mistakes and curves of runs or of a sweep.

    For the directory of `trainer sweep`, it also plots the metric against each setting.

    \b
    Example:
      trainer report runs/lenet-001 runs/lenet-002 --out report.html
    """
    click.echo(trainer.write_report(runs, out, trust_recipe=trust_recipe))
