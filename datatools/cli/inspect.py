"""`datatools info`, `verify`, `show` and `audit`."""

from typing import Any

import click

import datatools
from datatools.cli.conventions import channels_option, echo_json, json_option
from datatools.core.manifest import Channels
from datatools.errors import DataError


@click.command()
@click.argument("path")
@channels_option
@json_option
def info(path: str, channels: Channels, as_json: bool) -> None:
    """Describe a data set, an LMDB or a mean file.

    \b
    Examples:
      datatools info data/mnist
      datatools info examples/imagenet/ilsvrc12_val_lmdb --json
    """
    from datatools.cli import reports

    metadata = datatools.info(path, channels=channels)
    if as_json:
        echo_json(metadata)
    elif "kind" in metadata:
        reports.PRINTERS_BY_KIND[metadata["kind"]](metadata)
    else:
        from datatools.inspection.info import measure_format_sizes

        reports.print_dataset_info(metadata, measure_format_sizes(path))


@click.command()
@click.argument("path")
@json_option
def verify(path: str, as_json: bool) -> None:
    """Check every record of a data set or an LMDB, and the fingerprints and the mean.

    It names what differs, and then exits with 1.

    \b
    Example:
      datatools verify data/mnist
    """
    from datatools.cli import reports

    result = datatools.verify(path)
    if as_json:
        echo_json(result.to_json())
    else:
        reports.print_verification(path, result)
    if not result.ok:
        raise DataError(
            f"{path} failed verification. Restore it, or convert it again with --force."
        )


@click.command()
@click.argument("path")
@click.option("--out", metavar="FILE", required=True, help="The .png or .jpg file to write.")
@click.option("--split", metavar="NAME", help="The split to show.  [default: train]")
@click.option(
    "--per-class",
    metavar="N",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    help="How many images of each class.",
)
@click.option("--mean", is_flag=True, help="Show the mean image instead.")
@channels_option
@click.option("--font", metavar="FILE", help="A font for the class names.")
def show(path: str, out: str, **options: Any) -> None:
    """Draw a contact sheet with a labelled row for each class, or draw a mean.

    PATH is a data set, an LMDB or a mean file.

    \b
    Examples:
      datatools show data/cifar10 --out sheet.png
      datatools show mean.binaryproto --channels bgr --out mean.png
    """
    image = datatools.show(path, out, **options)
    click.echo(f"{out}: {image.width:,} by {image.height:,} pixels")


@click.command()
@click.argument("path")
@click.option("--html", metavar="FILE", help="Also write one self-contained page with images.")
@channels_option
@json_option
def audit(path: str, html: str | None, channels: Channels, as_json: bool) -> None:
    """Find duplicates, leaks between splits, conflicting labels, blank images and imbalance.

    PATH is a data set or an LMDB. An image that was saved again as JPEG, or resized, counts as
    a duplicate. Findings are advice, so the exit code is 0 with or without them.

    \b
    Example:
      datatools audit data/photos --html audit.html
    """
    from datatools.cli import reports

    result = datatools.audit(path, html=html, channels=channels)
    if as_json:
        echo_json(result.to_json())
    else:
        reports.print_audit(result, html)
