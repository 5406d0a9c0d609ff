"""`trainer eval`, `predict`, `embed` and `export`."""

import sys
from collections.abc import Callable
from typing import Any

import click

import trainer
from datatools.cli.conventions import echo_json, echo_table, json_option
from datatools.cli.convert import parse_size
from trainer.cli.options import trust_option
from trainer.cli.prediction_output import print_csv_rows, print_json_rows, print_table_rows
from trainer.inference.export.formats import EXPORT_FORMATS
from trainer.utils.formatting import format_metric, format_metrics

_MAX_CONFUSION_MATRIX_CLASSES = 20

_images_argument = click.argument("images", metavar="IMAGE|DIR...", nargs=-1, required=True)
_skip_bad_option = click.option(
    "--skip-bad", is_flag=True, help="List the files that cannot be read, and continue."
)


def _parse_mean_option(
    _context: click.Context, _parameter: click.Parameter, text: str | None
) -> Any:
    """Return a list of channel means, or else `text` as the path of a mean image."""
    try:
        return text and [float(part) for part in text.split(",")]
    except ValueError:
        return text


def _add_model_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        trust_option,
        click.option(
            "--channels",
            type=click.Choice(["rgb", "bgr"], case_sensitive=False),
            help="The colour order of a Caffe net or an LMDB that records none.",
        ),
        click.option("--labels", metavar="FILE", help="A prototxt's class names, one on a line."),
        click.option(
            "--resize",
            metavar="HxW",
            callback=parse_size,
            help="A prototxt's image size before its crop.",
        ),
        click.option(
            "--scale", type=float, help="The factor for a prototxt's pixels, after --mean."
        ),
        click.option(
            "--mean",
            metavar="FILE|N,N,N",
            callback=_parse_mean_option,
            help="The mean to subtract from a prototxt's pixels.",
        ),
        click.option(
            "--like", metavar="PROTOTXT", help="A net whose data layer gives the preprocessing."
        ),
        click.option("--weights", metavar="FILE", help="The caffemodel, if MODEL is a prototxt."),
        click.argument("model"),
    ):
        command = option(command)
    return command


@click.command("eval")
@_add_model_options
@click.option("--data", metavar="NAME|DIR", help="[default: the model's own]")
@click.option("--split", metavar="NAME", help="[default: test, or else val]")
@click.option(
    "--data-channels",
    type=click.Choice(["rgb", "bgr"], case_sensitive=False),
    help="The colour order of --data, if neither it nor the model records one.",
)
@json_option
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Score a run's model, an exported .onnx or .tflite file, or a prototxt with its --weights.

    \b
    Example:
      trainer eval runs/lenet-001
    """
    scores = trainer.evaluate(model, **options)
    if as_json:
        echo_json(scores.to_json())
        return
    click.echo(f"{scores.data}, {scores.split}: {scores.count:,} records")
    if isinstance(scores, trainer.Scores):
        _print_class_scores(scores)
    else:
        click.echo(format_metrics(scores.metrics) + "\n")
        rows = [
            [format_metric(name, x) if isinstance(x, float) else x for name, x in row.items()]
            for row in scores.rows
        ]
        echo_table([list(scores.rows[0]), *(["" if x is None else x for x in row] for row in rows)])


def _print_class_scores(scores: trainer.Scores) -> None:
    top5 = f", top-5 {scores.top5_accuracy:.2%}" if len(scores.classes) > 5 else ""
    auc = "" if scores.auc is None else f", ROC AUC {scores.auc:.4f}"
    click.echo(
        f"accuracy {scores.accuracy:.2%}{top5}, loss {scores.loss:.4f}, "
        f"macro F1 {scores.macro_f1:.4f}{auc}\n"
    )
    matrix_classes = scores.classes if len(scores.classes) <= _MAX_CONFUSION_MATRIX_CLASSES else ()
    rows: list[list[object]] = [
        ["class", "records", "recall", "precision", *(f">{name}" for name in matrix_classes)]
    ]
    for label, class_scores in enumerate(scores.per_class()):
        if not matrix_classes and not class_scores["count"] and class_scores["precision"] is None:
            continue
        counts = scores.confusion[label].tolist() if matrix_classes else []
        percentages = (
            "" if class_scores[key] is None else f"{class_scores[key]:.2%}"
            for key in ("recall", "precision")
        )
        rows.append([class_scores["class"], class_scores["count"], *percentages, *counts])
    echo_table(rows)


@click.command()
@_add_model_options
@_images_argument
@click.option(
    "--top-k", metavar="N", type=click.IntRange(1), help="List the N most probable classes or tags."
)
@_skip_bad_option
@click.option("--csv", "as_csv", is_flag=True, help="Print the result as CSV.")
@click.option(
    "--out", metavar="FILE.npz", help="Write a Caffe net's outputs here, in place of --json."
)
@json_option
def predict(
    model: str,
    images: tuple[str, ...],
    as_json: bool,
    as_csv: bool,
    out: str | None,
    **options: Any,
) -> None:
    """Predict the class, tags or values of image files, prepared as the training data was.

    For a Caffe net that is not a classifier, print each output blob.

    \b
    Examples:
      trainer predict runs/resnet20-001 new-photos/ --csv
      trainer predict net.tflite cat.jpg --top-k 3
      trainer predict deploy.prototxt cat.jpg --weights net.caffemodel --like train_val.prototxt
    """
    if as_json and as_csv:
        raise click.UsageError("give either --json or --csv, and not both")
    if out is not None:
        if as_json or as_csv:
            raise click.UsageError("give --out, --json or --csv, and not several")
        if options["top_k"]:
            raise click.UsageError("--out holds every probability, so omit --top-k")
        from trainer.inference.prediction_files import write_predictions

        return click.echo(write_predictions(out, trainer.predictions(model, images, **options)))
    rows = (prediction.to_json() for prediction in trainer.predictions(model, images, **options))
    sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]  # for non-UTF-8 paths
    if as_json:
        print_json_rows(rows)
    elif as_csv:
        print_csv_rows(rows)
    else:
        print_table_rows(rows)


@click.command()
@_add_model_options
@_images_argument
@click.option("--out", metavar="FILE.npz", required=True, help="Gets paths and embeddings.")
@click.option(
    "--layer",
    metavar="NAME",
    help="A Keras layer or Caffe blob.  [default: the input of the last layer with a kernel]",
)
@_skip_bad_option
def embed(model: str, images: tuple[str, ...], out: str, **options: Any) -> None:
    """Write a model's features for image files, prepared as the training data was.

    \b
    Example:
      trainer embed runs/linear_probe-001 photos/ --out features.npz
    """
    from trainer.inference.embeddings import iterate_embeddings
    from trainer.inference.prediction_files import write_embeddings

    click.echo(write_embeddings(out, iterate_embeddings(model, images, **options)))


@click.command()
@_add_model_options
@click.option("--format", type=click.Choice(list(EXPORT_FORMATS)), required=True)
@click.option(
    "--out", metavar="PATH", required=True, help="A file; for savedmodel and caffe, a directory."
)
@click.option(
    "--force",
    is_flag=True,
    help="Also replace an edited export, or a file that is not named as a model.",
)
@click.option(
    "--raw",
    is_flag=True,
    help="Write a prototxt's net to ONNX as Caffe runs it: its own blobs, no preprocessing.",
)
@click.option(
    "--quantize",
    type=click.Choice(["int8"]),
    help="For onnx and litert: calibrate on training records, and print the accuracy and size.",
)
@click.option("--data", metavar="NAME|DIR", help="The data for --quantize.  [default: the model's]")
@click.option(
    "--max-loss", metavar="POINTS", type=float, help="What --quantize may lose.  [default: 1]"
)
@json_option
def export(model: str, as_json: bool, **options: Any) -> None:
    """Write a model that takes raw pixels and gives probabilities, or regression values.

    \b
    Examples:
      trainer export runs/lenet-001 --format onnx --out lenet.onnx
      trainer export runs/lenet-001 --format litert --quantize int8 --out lenet.tflite
      trainer export deploy.prototxt --weights net.caffemodel --format onnx --raw --out net.onnx
    """
    paths = trainer.export(model, **options)
    report = paths.quantization
    if as_json:
        return echo_json(
            {"paths": list(map(str, paths)), "quantization": report and report.to_json()}
        )
    if report:
        click.echo(report)
    for path in paths:
        click.echo(path)
