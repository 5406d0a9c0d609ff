"""`datatools convert` and `datatools mean`."""

import re
from typing import Any

import click

import datatools
from datatools.cli.conventions import channels_option, echo_json, json_option, mirror_option
from datatools.core.manifest import FITS
from datatools.core.targets import TARGET_TYPES
from datatools.errors import DataError
from datatools.sources.arrays.options import AXIS_ORDERS


def parse_size(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    """Parse `HxW` or one side length into a height and a width, as a click callback."""
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX\u00d7,]\s*(\d{1,9})\s*)?", text)):
        raise click.BadParameter(f'"{text}" is not a height and a width, such as 32x32')
    return int(match[1]), int(match[2] or match[1])


def _parse_image_shape(
    _: click.Context, __: click.Parameter, text: str | None
) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(map(int, re.split(r"[xX\u00d7,]", text)))
    except ValueError:
        raise click.BadParameter(f'"{text}" is not a shape, such as 28x28 or 32x32x3') from None


def _parse_pixel_range(
    _: click.Context, __: click.Parameter, text: str | None
) -> tuple[float, ...] | str | None:
    try:
        return text if text is None or text == "keep" else tuple(map(float, text.split(":")))
    except ValueError:
        raise click.BadParameter(f'"{text}" is neither a range, such as -1:1, nor "keep"') from None


def _parse_split_fractions(
    _: click.Context, __: click.Parameter, text: str | None
) -> dict[str, float] | None:
    if text is None:
        return None
    try:
        pairs = [part.replace(" ", "").split("=") for part in text.split(",")]
        fractions = {
            split: float(value[:-1]) / 100 if value.endswith("%") else float(value)
            for split, value in pairs
        }
        if len(fractions) == len(pairs):
            return fractions
    except ValueError:
        pass
    raise click.BadParameter(f'"{text}" is not a fraction for each split, such as val=0.1,test=0.1')


@click.command()
@click.argument("sources", metavar="SOURCE", nargs=-1, required=True)
@click.option("--lmdb", is_flag=True, help="Write a Caffe LMDB for each split (the default).")
@click.option("--npz", is_flag=True, help="Write one NumPy archive.")
@click.option("--folders", is_flag=True, help="Write PNG files in a directory for each class.")
@click.option("--out", metavar="DIR", help="Where to write.  [default: DATATOOLS_ROOT/NAME]")
@click.option("--name", metavar="NAME", help="The data set's name.  [default: the source's]")
@click.option("--force", is_flag=True, help="Replace a different data set in --out.")
@click.option("--append", is_flag=True, help="Add the records to the data set in --out.")
@click.option("--resize", metavar="HxW", callback=parse_size, help="Give every image this size.")
@click.option(
    "--fit",
    type=click.Choice(FITS, case_sensitive=False),
    help="How --resize treats another aspect ratio.  [default: crop]",
)
@click.option("--gray", is_flag=True, help="Store one channel.")
@click.option(
    "--bit-depth",
    type=click.IntRange(1, 16),
    metavar="N",
    help="The bits in use in 16-bit files.  [default: declared, or from the largest value]",
)
@click.option("--encoded", is_flag=True, help="Store JPEG or PNG files, not raw pixels.")
@click.option(
    "--split",
    metavar="val=F,test=F",
    callback=_parse_split_fractions,
    help="Move these fractions of each class out of the training split.",
)
@click.option("--shuffle", is_flag=True, help="Mix the records, for a Caffe net that reads them.")
@click.option("--seed", type=int, metavar="N", help="For --split and --shuffle.  [default: 0]")
@click.option(
    "--relabel",
    metavar="FILE",
    help="Change or drop the records in a CSV file, such as `trainer label-errors` writes.",
)
@click.option("--skip-bad", is_flag=True, help="List and leave out bad files, lines and records.")
@click.option("--root", metavar="DIR", help="Where a list's paths start.  [default: its directory]")
@click.option("--classes", metavar="FILE", help="Class names, one a line, in the order of labels.")
@click.option(
    "--label-column",
    metavar="NAME[,NAME...]",
    help="The label columns of a table: their headings, or their numbers from 1.",
)
@click.option(
    "--target-type",
    type=click.Choice(TARGET_TYPES, case_sensitive=False),
    help="Whether an image has one class, any number of tags, or numbers.  [default: class]",
)
@click.option(
    "--group-column",
    metavar="NAME",
    help="A column, such as a patient or a video, whose images stay in one split.",
)
@click.option(
    "--image-column",
    metavar="NAME",
    help="The column or array that holds the images or their paths, if there are several.",
)
@click.option(
    "--axes",
    type=click.Choice(AXIS_ORDERS, case_sensitive=False),
    help="The axis order of an array of images.  [default: from its shape]",
)
@click.option(
    "--image-shape",
    metavar="HxW[xC]",
    callback=_parse_image_shape,
    help="The shape of images that are stored as flat rows.  [default: square and gray]",
)
@click.option(
    "--pixel-range",
    metavar="LOW:HIGH",
    callback=_parse_pixel_range,
    help="The array values that are black and white, or `keep` to store floats unscaled.",
)
@channels_option
@click.option(
    "--from", "files_from", metavar="DIR", help="A directory or archive with a catalog set's files."
)
@mirror_option
@json_option
def convert(
    sources: tuple[str, ...], lmdb: bool, npz: bool, folders: bool, as_json: bool, **options: Any
) -> None:
    """Write a data set with its mean.binaryproto and dataset.json.

    SOURCE is a name from `datatools list`; a directory of class directories, or of train, val and
    test directories that hold them; a Caffe list file; a CSV or TSV of paths and labels; a zip or
    tar archive of any of those; WebDataset shards; Parquet; a directory with metadata.csv; NumPy,
    HDF5 or CSV files of pixels; an LMDB or a data set; or several of these as train=PATH val=PATH
    test=PATH.

    \b
    Examples:
      datatools convert mnist --lmdb --out examples/mnist
      datatools convert photos --resize 32x32 --split val=0.1,test=0.1
      datatools convert train=train.txt val=val.txt --root images --classes names.txt
      datatools convert faces.csv --target-type regression --group-column person
      datatools convert photos --resize 224 --relabel fixes.csv --out data/photos-fixed
      datatools convert more-photos --append --out data/photos
    """
    from datatools.conversion.options import ConversionOptions
    from datatools.sources import specs

    flags = {"lmdb": lmdb, "npz": npz, "folders": folders}
    formats = [name for name, is_selected in flags.items() if is_selected] or None
    try:
        source = sources[0] if len(sources) == 1 else specs.parse_split_assignments(sources)
        ConversionOptions(formats=formats, **options)  # conflicting options are a usage error
    except DataError as error:
        raise click.UsageError(str(error)) from None
    dataset = datatools.convert(source, formats=formats, **options)
    if as_json:
        return echo_json(dataset.manifest.to_json())
    counts = [f"{split.count:,} {name}" for name, split in dataset.manifest.splits.items()]
    skipped = [f"{dataset.manifest.skipped:,} skipped"] if dataset.manifest.skipped else []
    click.echo(f"{click.format_filename(dataset.path)}: {', '.join(counts + skipped)}")


@click.command()
@click.argument("lmdb")
@click.argument("out", metavar="OUT.binaryproto|OUT.npy")
def mean(lmdb: str, out: str) -> None:
    """Write the mean image of a Caffe LMDB, and print the mean of each channel.

    \b
    Example:
      datatools mean data/cifar10/cifar10_train_lmdb mean.binaryproto
    """
    channel_means = datatools.mean(lmdb, out).mean(axis=(1, 2), dtype="float64")
    click.echo(f"{out}: channel means {', '.join(f'{value:.3f}' for value in channel_means)}")
