"""`trainer caffe`: Caffe's own command, with its flags."""

import os
import signal
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from datatools.cli import gflags

if TYPE_CHECKING:
    from trainer.caffe.proto.net_pb2 import NetState


@click.group()
def caffe() -> None:
    """Run Caffe's train, test, time, device_query or extract_features, with the same arguments.

    \b
    Example:
      trainer caffe train -solver examples/mnist/lenet_solver.prototxt
    """


def _register_caffe_command(**flag_defaults: Any) -> Callable[[Callable[..., None]], click.Command]:
    """Return a decorator that adds a subcommand with these flags, and -gpu and -log_dir."""

    def register_function(function: Callable[..., None]) -> click.Command:
        @wraps(function)
        def run_with_log_directory(log_dir: str, **flag_values: Any) -> None:
            from trainer.caffe.commands import glog

            glog.set_log_directory(log_dir or os.environ.get("GLOG_log_dir", ""))  # noqa: SIM112
            function(**flag_values)

        return gflags.register_command(caffe, "", **flag_defaults, gpu="", log_dir="")(
            run_with_log_directory
        )

    return register_function


@_register_caffe_command(
    solver="",
    snapshot="",
    weights="",
    level=0,
    stage="",
    sigint_effect="stop",
    sighup_effect="snapshot",
)
def train(
    solver: str, snapshot: str, weights: str, gpu: str, level: int, stage: str, **effects: str
) -> None:
    """Train a net, resume from a -snapshot, or fine-tune from -weights.

    \b
    Example:
      trainer caffe train -solver solver.prototxt -weights pretrained.caffemodel
    """
    _require_flags(solver=solver)
    if snapshot and weights:
        raise click.UsageError("give -snapshot to resume or -weights to fine-tune, and not both")
    for name, effect in effects.items():
        if effect not in ("stop", "snapshot", "none"):
            raise click.UsageError(f'-{name} must be stop, snapshot or none, not "{effect}"')
    signal_effects = {signal.SIGINT: effects["sigint_effect"], signal.SIGTERM: "stop"}
    if hasattr(signal, "SIGHUP"):
        signal_effects[signal.SIGHUP] = effects["sighup_effect"]
    from trainer.engines import startup

    gpu_indices = _parse_gpu_indices(gpu)
    startup.import_startup_module("tensorflow").import_keras()
    from trainer.caffe.commands import gpus
    from trainer.caffe.proto import text_parser
    from trainer.caffe.solver.recipe import read_solver

    recipe = read_solver(
        path := text_parser.require_file(solver), state=_build_net_state(level, stage)
    )
    solver_parameters = recipe.solver
    if gpu_indices is None and solver_parameters.solver_mode == solver_parameters.GPU:
        gpu_indices = [solver_parameters.device_id]
    runtime = gpus.start_runtime(
        gpu_indices, is_explicit=bool(gpu) or solver_parameters.HasField("solver_mode")
    )
    from trainer.caffe.commands.train import train_solver

    train_solver(runtime, recipe, path, snapshot, _split_comma_list(weights), signal_effects)


@_register_caffe_command(model="", weights="", iterations=50, level=0, stage="")
def test(model: str, weights: str, iterations: int, gpu: str, level: int, stage: str) -> None:
    """Score a net with its weights.

    \b
    Example:
      trainer caffe test -model train_test.prototxt -weights lenet_iter_10000.caffemodel
    """
    _require_flags(model=model, weights=weights, iterations=max(iterations, 0))
    _start_single_device_runtime(gpu)
    from trainer.caffe.commands import scoring

    scoring.score_net(model, _split_comma_list(weights), iterations, _build_net_state(level, stage))


@_register_caffe_command(model="", iterations=50, phase="TRAIN", level=0, stage="")
def time(model: str, iterations: int, phase: str, gpu: str, level: int, stage: str) -> None:
    """Time a net's forward and backward passes, in total and by layer.

    \b
    Example:
      trainer caffe time -model train_test.prototxt -iterations 10
    """
    _require_flags(model=model, iterations=max(iterations, 0))
    if phase not in ("TRAIN", "TEST"):
        raise click.UsageError(f'-phase must be TRAIN or TEST, not "{phase}"')
    _start_single_device_runtime(gpu)
    from trainer.caffe.commands import timing
    from trainer.caffe.proto import net_pb2

    timing.time_net(model, net_pb2.Phase.Value(phase), iterations, _build_net_state(level, stage))


@_register_caffe_command()
def device_query(gpu: str) -> None:
    """Describe the GPUs that TensorFlow can see.

    \b
    Example:
      trainer caffe device_query -gpu 0
    """
    from trainer.caffe.commands import glog, gpus

    gpu_indices = _parse_gpu_indices(gpu)
    glog.log_glog(f"Querying GPUs {gpu}", "caffe.cpp:0")
    gpus.log_gpu_properties(gpu_indices or [])


@gflags.register_command(caffe, "WEIGHTS PROTOTXT BLOBS DATABASES BATCHES DB_TYPE [CPU|GPU] [ID]")
def extract_features(
    weights: str,
    prototxt: str,
    blobs: str,
    databases: str,
    batches: str,
    db_type: str,
    mode: str = "CPU",
    device_id: str = "0",
) -> None:
    """Store blobs of a net's TEST phase in LMDBs. BLOBS and DATABASES are comma-separated.

    \b
    Example:
      trainer caffe extract_features net.caffemodel val.prototxt fc7 features 10 lmdb
    """
    if db_type != "lmdb":
        raise click.UsageError(f'DB_TYPE must be lmdb, not "{db_type}"; LevelDB is not supported')
    if not batches.isdecimal() or not int(batches):
        raise click.UsageError(f'BATCHES must be a number above 0, not "{batches}"')
    if mode not in ("CPU", "GPU"):
        raise click.UsageError(f'the mode must be CPU or GPU, not "{mode}"')
    _start_single_device_runtime(device_id if mode == "GPU" else "")
    from trainer.caffe.commands import features

    features.extract_features(
        _split_comma_list(weights),
        prototxt,
        _split_comma_list(blobs),
        [Path(name).expanduser() for name in _split_comma_list(databases)],
        int(batches),
    )


def _require_flags(**flags: object) -> None:
    for name, value in flags.items():
        if not value:
            raise click.UsageError(
                f"-{name} needs {'a number above 0' if value == 0 else 'a file'}"
            )


def _split_comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _parse_gpu_indices(gpu: str) -> list[int] | None:
    """Return None if the flag is not set, and [] for `all`."""
    if gpu == "all":
        return []
    if not all(map(str.isdecimal, _split_comma_list(gpu))):
        raise click.UsageError(f'-gpu must be all, or comma-separated indices, not "{gpu}"')
    gpu_indices = list(map(int, _split_comma_list(gpu)))
    if len(set(gpu_indices)) < len(gpu_indices):
        raise click.UsageError(f'-gpu names a GPU twice: "{gpu}"')
    return gpu_indices or None


def _start_single_device_runtime(gpu: str) -> None:
    from trainer.caffe.commands import gpus

    gpu_indices = _parse_gpu_indices(gpu)
    gpus.start_runtime(None if gpu_indices is None else gpu_indices[:1] or [0])


def _build_net_state(level: int, stage: str) -> NetState:
    from trainer.caffe.proto.net_pb2 import NetState

    return NetState(level=level or None, stage=_split_comma_list(stage))
