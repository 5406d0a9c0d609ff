"""`trainer run` and `trainer resume`."""

from typing import Any

import click

import trainer
from datatools.cli.conventions import echo_json, json_option
from datatools.utils.formatting import pluralize
from trainer.cli.options import (
    add_device_options,
    add_length_options,
    cluster_option,
    data_option,
    seed_option,
    set_option,
    weights_option,
)
from trainer.utils.formatting import format_metric, format_metrics


@click.command()
@click.argument("recipe")
@data_option
@click.option("--out", metavar="DIR", help="The run's directory.  [default: runs/RECIPE-NNN]")
@add_length_options
@seed_option
@click.option(
    "--seeds",
    metavar="N",
    type=click.IntRange(2),
    help="Train with N seeds, and print the mean and standard deviation.",
)
@weights_option
@set_option
@add_device_options
@cluster_option
@json_option
def run(recipe: str, seeds: int | None, as_json: bool, **options: Any) -> None:
    """Train a recipe: a Python file, a Caffe solver, or the name of a shipped one.

    Those are linear_probe and finetune for your own images, and lenet, mlp, resnet20, mnist_fast,
    cifar10_fast and cifar10_gpu. A catalog set that is missing is fetched and converted first.

    Ctrl-C writes a checkpoint and stops. If --out holds this same
    run, it is continued. Under TF_CONFIG or --cluster slurm, each process is one worker of the run.

    \b
    Examples:
      trainer run linear_probe --data photos
      trainer run lenet
      trainer run resnet20 --data cifar100 --epochs 30 --set schedule.base=0.05
    """
    if options["steps"] and options["epochs"]:
        raise click.UsageError("give either --steps or --epochs, and not both")
    if seeds is None:
        return _print_run(trainer.run(recipe, **options), as_json)
    sweep = trainer.run_seeds(recipe, seeds, **options)
    if as_json:
        runs = list(map(_run_to_json, sweep.runs))
        return echo_json(
            {"measure": sweep.metric_name, "mean": sweep.mean, "std": sweep.std, "runs": runs}
        )
    for finished_run in sweep.runs:
        _print_run(finished_run, as_json)
    if name := sweep.metric_name:
        click.echo(
            f"{name} over {seeds} seeds: mean {format_metric(name, sweep.mean)}, "
            f"standard deviation {format_metric(name, sweep.std)}"
        )


@click.command()
@click.argument("run_directory", metavar="RUN")
@click.option("--data", metavar="DIR", help="Where the run's data is now, if it has moved.")
@cluster_option
@json_option
def resume(run_directory: str, as_json: bool, **options: Any) -> None:
    """Continue a stopped or killed run, to the same bits as if it had not stopped.

    \b
    Example:
      trainer resume runs/lenet-001
    """
    _print_run(trainer.resume(run_directory, **options), as_json)


def _run_to_json(finished_run: trainer.Run) -> dict[str, Any]:
    return {"path": str(finished_run.path)} | finished_run.to_json()


def _print_run(finished_run: trainer.Run, as_json: bool) -> None:
    if as_json:
        return echo_json(_run_to_json(finished_run))
    steps = pluralize(finished_run.step, "step")
    click.echo(f"{finished_run.path}: finished {steps} in {finished_run.train_seconds:.1f} s")
    for split, label in (("val", "validation"), ("test", "test")):
        metrics = dict(finished_run.metrics.get(split, {}))
        if finished_run.monitor != "loss":
            metrics.pop("loss", None)
        if finished_run.is_solver:  # a net's other outputs are in its log
            metrics = {name: value for name, value in metrics.items() if name == "accuracy"}
        if metrics:
            click.echo(f"{label} {format_metrics(metrics)}")
    if finished_run.recipe.keep_best:
        click.echo(f"best validation at step {finished_run.best_step:,}; the run means that model")
    click.echo(f"weights_sha256 {finished_run.weights_sha256}")
