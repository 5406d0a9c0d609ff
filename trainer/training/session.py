"""Trains into a run directory: resumes from it, assembles the callbacks and finishes the record."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from datatools.utils.log import get_logger
from datatools.utils.progress import Progress
from trainer.data.datasets import Arrays
from trainer.engines import Engine
from trainer.engines.collective import WorkerGroup
from trainer.runs import checkpoints
from trainer.runs.checkpoints import INITIAL_CHECKPOINT, Checkpoint, LossLog, ValidationResult
from trainer.runs.metrics import MetricsLog, MetricsRow, convert_to_json_number, get_scalar_metrics
from trainer.runs.record import Run
from trainer.tasks.base import Task
from trainer.training.callbacks import user
from trainer.training.callbacks.base import Callback, LoopControl
from trainer.training.callbacks.best_model import (
    BestModelSaver,
    ValidationTracker,
    select_best_result,
)
from trainer.training.callbacks.checkpoint import CheckpointSaver
from trainer.training.callbacks.early_stopping import EarlyStopping
from trainer.training.callbacks.fallback import FallbackSelector
from trainer.training.callbacks.logger import LossLogger, MetricsLogger, is_logged_step
from trainer.training.callbacks.progress import ProgressBar
from trainer.training.callbacks.run_record import RunRecordUpdater
from trainer.training.distributed import evaluate_checkpoint, run_distributed_loop

logger = get_logger(__name__)


@dataclass(frozen=True, kw_only=True)
class CallbackConfig:
    """The settings of a run's callbacks. All but `save_model` come from the recipe."""

    save_model: Callable[[Path, str], None]  # writes the model, given a directory and a file stem
    log_every: int
    keep_checkpoints: int
    saves_final_model: bool = True
    keep_best: bool = False
    patience: int | None = None
    callbacks: Sequence[user.Callback] = ()


def train_on_chief(
    workers: WorkerGroup,
    task: Task,
    engine: Engine,
    config: CallbackConfig,
    control: LoopControl,
    run: Run,
) -> Run:
    """Train `run` from its latest checkpoint, and write its logs, checkpoints, models and record.

    Every other worker must call `train_on_non_chief` at the same time.

    Returns:
        The saved record, whose status is `finished`, `interrupted` or `diverged`.
    """
    checkpoint = checkpoints.load_latest(run.path) or INITIAL_CHECKPOINT
    step, seconds = checkpoint.step, checkpoint.train_seconds
    if checkpoint.state:
        logger.info(f"resuming {run.path} at step {step:,}")
    run = replace(run, status="running", step=step, train_seconds=seconds, weights_sha256=None)
    run.save()
    metrics_log = MetricsLog(run.path, step, partial(is_logged_step, task, config.log_every))
    tracker, saved_result = ValidationTracker(task.monitor), None
    if config.keep_best:
        saved_result = _read_best_model_result(workers, task, engine, run, tracker)
    if run.is_legacy and checkpoint.best is None:
        recovered_result = _recover_best_result(metrics_log.retained_rows, saved_result, step)
        checkpoint = replace(checkpoint, best=recovered_result)
    if step >= task.steps:  # only the final evaluations are left
        control.finish.set()

    def get_best_result() -> ValidationResult | None:
        return select_best_result(tracker.best, saved_result)

    def save_validation(validated: Checkpoint, metrics: Arrays) -> None:
        record_updater.run = save_hold_out_result(record_updater.run, validated, metrics)

    save_final_model = config.save_model if config.saves_final_model else None
    record_updater = RunRecordUpdater(run, task.model, get_best_result)
    with (
        closing(metrics_log),
        closing(LossLog(run.path, checkpoint)) as loss_log,
        Progress("step", task.steps, "step", initial=step) as progress,
    ):
        callbacks: list[Callback] = [
            MetricsLogger(metrics_log, task, config.log_every),
            LossLogger(loss_log),
            ProgressBar(progress),
            tracker,
            EarlyStopping(tracker, task, config.patience, control),
            CheckpointSaver(run.path, config.keep_checkpoints, save_final_model),
            record_updater,
            FallbackSelector(task, engine, control, save_validation),
        ]
        if config.keep_best:
            callbacks += [
                BestModelSaver(tracker, engine, run.path, config.save_model, saved_result)
            ]
        if config.callbacks:
            callbacks.append(user.UserCallbackAdapter(config.callbacks, run, control))
        last_event = run_distributed_loop(workers, task, engine, callbacks, control, checkpoint)
    run = record_updater.run
    if last_event.status == "finished":
        run = add_metrics(run, last_event.evaluation_results)
        if config.keep_best:
            run = _use_best_model_metrics(workers, task, engine, run, get_best_result())
        run.save()
    for callback in config.callbacks:
        callback.on_train_end(run)
    return run


def train_on_non_chief(
    workers: WorkerGroup, task: Task, engine: Engine, config: CallbackConfig, control: LoopControl
) -> None:
    """Take part in the collective operations of `train_on_chief`, and write no files."""
    if config.keep_best:
        evaluate_checkpoint(workers, task, engine, None, ["val"])
    callbacks = [FallbackSelector(task, engine, control)]
    last_event = run_distributed_loop(workers, task, engine, callbacks, control, INITIAL_CHECKPOINT)
    if config.keep_best and last_event.status == "finished":
        evaluate_checkpoint(workers, task, engine, None, ["val", "test"])


def _read_best_model_result(
    workers: WorkerGroup, task: Task, engine: Engine, run: Run, tracker: ValidationTracker
) -> ValidationResult | None:
    """Return the validation result of the model that `keep_best` last wrote, if there is one.

    Format 2 did not store the result, so such a checkpoint is evaluated again.
    """
    checkpoint = checkpoints.read_best(run.path)
    unscored_checkpoint = checkpoint if checkpoint and checkpoint.best is None else None
    results = evaluate_checkpoint(workers, task, engine, unscored_checkpoint, ["val"])
    if unscored_checkpoint:
        return tracker.create_result(unscored_checkpoint.step, results["val"])
    return checkpoint.best if checkpoint else None


def _recover_best_result(
    rows: list[MetricsRow], saved_result: ValidationResult | None, step: int
) -> ValidationResult | None:
    """Return the best result up to `step`, which checkpoints of formats 1 and 2 do not store."""
    if saved_result and saved_result.step <= step:
        return saved_result
    logged_results = [
        ValidationResult(row["step"], row["val_accuracy"], row.get("val_loss") or 0)
        for row in rows
        if row.get("val_accuracy") is not None
    ]
    return select_best_result(*logged_results)


def add_metrics(run: Run, evaluation_results: dict[str, Arrays]) -> Run:
    """Return `run` with the results of its final evaluations. Those of other splits are kept."""
    metrics = _convert_results(evaluation_results)
    last_accuracy = metrics.get("test", metrics.get("val", {})).get("accuracy")
    return replace(_replace_metrics(run, run.metrics | metrics), last_accuracy=last_accuracy)


def save_hold_out_result(run: Run, checkpoint: Checkpoint, metrics: Arrays) -> Run:
    """Store the model that was validated before a `refit`, and save `run` with its `metrics`."""
    directory = run.path / checkpoints.CHECKPOINT_DIRECTORY
    checkpoints.write_checkpoint(directory / checkpoints.HOLD_OUT_CHECKPOINT_FILENAME, checkpoint)
    run = add_metrics(run, {"val": metrics})
    run.save()
    return run


def _convert_results(results: dict[str, Arrays]) -> dict[str, dict[str, float | None]]:
    return {
        split: {name: convert_to_json_number(x) for name, x in get_scalar_metrics(metrics).items()}
        for split, metrics in results.items()
    }


def _replace_metrics(run: Run, metrics: dict[str, dict[str, float | None]]) -> Run:
    test_accuracy, val_accuracy = (metrics.get(x, {}).get("accuracy") for x in ("test", "val"))
    return replace(run, metrics=metrics, test_accuracy=test_accuracy, val_accuracy=val_accuracy)


def _use_best_model_metrics(
    workers: WorkerGroup, task: Task, engine: Engine, run: Run, best: ValidationResult | None
) -> Run:
    """Return the finished `run` with the test and validation metrics of its best model."""
    is_earlier_step = best is not None and best.step != run.step
    checkpoint = checkpoints.read_best(run.path) if is_earlier_step else None
    results = evaluate_checkpoint(workers, task, engine, checkpoint, ["val", "test"])
    if not (best and is_earlier_step and task.monitor):
        return run
    if checkpoint is None:
        logger.info(
            f"{checkpoints.BEST_CHECKPOINT_FILENAME} is missing or damaged; "
            "`trainer eval` scores the run"
        )
        value = convert_to_json_number(task.monitor.apply_sign(best.monitored))
        return _replace_metrics(run, {"val": {task.monitor.name: value}})
    return _replace_metrics(run, _convert_results(results))
