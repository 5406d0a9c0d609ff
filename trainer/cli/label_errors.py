"""`trainer label-errors`."""

from collections import Counter
from typing import Any

import click

import trainer
from datatools.cli.conventions import echo_json, echo_table, json_option
from datatools.utils.formatting import pluralize
from trainer.cli.options import add_device_options, data_option, seed_option, set_option

_MAX_PRINTED_ERRORS = 10


@click.command("label-errors")
@click.argument("recipe")
@data_option
@click.option(
    "--folds",
    metavar="N",
    type=click.IntRange(2),
    default=5,
    help="Train this many models, each without one part of the data.  [default: 5]",
)
@click.option("--html", metavar="FILE", help="Write a page on which to review the images.")
@click.option("--csv", metavar="FILE", help="Write the suggestions, for `convert --relabel`.")
@click.option(
    "--steps", metavar="N", type=click.IntRange(1), help="Train each for this many steps."
)
@click.option("--epochs", metavar="N", type=click.FloatRange(0.001), help="Or this many epochs.")
@seed_option
@set_option
@add_device_options
@json_option
def label_errors(recipe: str, as_json: bool, **options: Any) -> None:
    """Find labels that are probably wrong, and suggest others.

    Each record of each split is scored by a model of RECIPE that did not train on it.

    \b
    Examples:
      trainer label-errors linear_probe --data photos --html review.html
      trainer label-errors lenet --data mnist-sample --steps 500 --csv fixes.csv
    """
    result = trainer.find_label_errors(recipe, **options)
    if as_json:
        return echo_json(result.to_json())
    errors = result.label_errors
    counts = Counter(error.split for error in errors)
    parts = [f"{counts[split]:,} of {n:,} in {split}" for split, n in result.record_counts.items()]
    click.echo(f"{pluralize(len(errors), 'likely label error')}: {', '.join(parts)}")
    click.echo(f"the held-out predictions agree with {result.accuracy:.1%} of the training labels")
    if errors:
        rows = [
            (f"{e.score:.2f}", f"{e.split} {e.index}", e.label, e.suggested_label, e.path or "")
            for e in errors[:_MAX_PRINTED_ERRORS]
        ]
        echo_table(
            [("score", "record", "label", "suggested", "path" if errors[0].path else ""), *rows]
        )
    if len(errors) > _MAX_PRINTED_ERRORS:
        click.echo(f"and {len(errors) - _MAX_PRINTED_ERRORS:,} more")
    if options["html"]:
        click.echo(f"{options['html']}: open it in a browser to review the images")
    if options["csv"]:
        change_count = sum(error.action == "relabel" for error in errors)
        review_count = len(errors) - change_count
        note = f", and keeps {review_count:,} for you to review" if review_count else ""
        click.echo(
            f"{options['csv']}: with `datatools convert --relabel`, it changes "
            f"{pluralize(change_count, 'training label')}{note}"
        )
