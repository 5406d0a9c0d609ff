"""Synchronizes the workers of a cluster: their run, starting checkpoint and control flags.

Every function here is a collective operation, which all workers must call in the same order.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from trainer.data.datasets import Arrays
from trainer.engines import Engine
from trainer.engines.collective import WorkerGroup
from trainer.errors import RunError
from trainer.runs import checkpoints, diff
from trainer.runs.checkpoints import Checkpoint
from trainer.runs.record import Run, parse_run_record
from trainer.tasks.base import Task
from trainer.training.callbacks.base import Callback, LoopControl, TrainingEvent
from trainer.training.loop import run_evaluation, run_training_loop

_DIFFERENCE_TEMPLATE = "{key} is {old} on the chief and {new} there"


def require_same_run_on_workers(workers: WorkerGroup, run: Run, code_digest: str | None) -> None:
    """Check that every worker has the chief's recipe, data and engine configuration.

    `code_digest` is that of the recipe's file, if it has one. Initial weights may differ in their
    rounding, because the chief's are broadcast.

    Raises:
        RunError: A worker differs from the chief. It is raised on every worker.
    """
    chief_record, *other_records = _all_gather_json(workers, run.to_json() | {"code": code_digest})
    for worker_index, record in enumerate(other_records, 1):
        differences = [
            *diff.compare_runs(chief_record, record, _DIFFERENCE_TEMPLATE),
            *diff.compare_device_options(chief_record, record, _DIFFERENCE_TEMPLATE),
        ]
        if not differences and chief_record["hold_out"] != record["hold_out"]:
            message = "it has another validation hold-out"
            differences = [diff.Difference(diff.DifferenceKind.DATA, message)]
        if differences:
            raise RunError(
                f"worker {worker_index} does not have the chief's job: "
                + diff.format_differences(differences)
            )


def broadcast_run(workers: WorkerGroup, run: Run | None) -> Run:
    """Return the chief's `run` on every worker. The other workers pass None."""
    message = run and {"path": str(run.path), "record": run.to_json()}
    chief_message = _all_gather_json(workers, message)[0]
    return run or parse_run_record(Path(chief_message["path"]), chief_message["record"])


def run_distributed_loop(
    workers: WorkerGroup,
    task: Task,
    engine: Engine,
    callbacks: Sequence[Callback],
    control: LoopControl,
    checkpoint: Checkpoint,
) -> TrainingEvent:
    """Run `run_training_loop` from the chief's `checkpoint`, and return its last event.

    A flag set in `control` on any worker applies to all workers.
    """
    checkpoint = _broadcast_checkpoint(workers, checkpoint)
    if workers.size > 1:
        synchronizer = _FlagSynchronizer(workers, control)
        callbacks, control = [*callbacks, synchronizer], synchronizer.shared_control
    return run_training_loop(task, engine, callbacks, control, checkpoint)


def evaluate_checkpoint(
    workers: WorkerGroup,
    task: Task,
    engine: Engine,
    checkpoint: Checkpoint | None,
    evaluation_names: Collection[str],
) -> dict[str, Arrays]:
    """Evaluate the chief's `checkpoint`, and leave the engine's state unchanged.

    Returns:
        The metrics of each evaluation in `evaluation_names`, or `{}` if the chief passed None.
    """
    checkpoint = _broadcast_checkpoint(workers, checkpoint or checkpoints.INITIAL_CHECKPOINT)
    if not checkpoint.state:
        return {}
    current_state = engine.get_state()
    engine.restore_state(checkpoint.state)
    results = {
        evaluation.name: run_evaluation(engine, evaluation, checkpoint.step)
        for evaluation in task.evaluations
        if evaluation.name in evaluation_names
    }
    engine.restore_state(current_state)
    return results


class _FlagSynchronizer(Callback):
    """Moves a flag that is set in any worker's `local_control` to every `shared_control`."""

    def __init__(self, workers: WorkerGroup, local_control: LoopControl) -> None:
        self._workers, self._local_control = workers, local_control
        self.shared_control = LoopControl()

    def on_steps_begin(self) -> None:
        names = [field.name for field in fields(LoopControl)]
        flags = {name: np.array(getattr(self._local_control, name).is_set()) for name in names}
        flags_by_worker = self._workers.all_gather(flags)
        for name in names:
            if any(worker_flags[name] for worker_flags in flags_by_worker):
                getattr(self.shared_control, name).set()
                getattr(self._local_control, name).clear()


def _broadcast_checkpoint(workers: WorkerGroup, checkpoint: Checkpoint) -> Checkpoint:
    return checkpoints.from_arrays(workers.all_gather(checkpoints.to_arrays(checkpoint))[0])


def _all_gather_json(workers: WorkerGroup, value: Any) -> list[Any]:
    gathered = workers.all_gather({"json": np.array(json.dumps(value).encode())})
    return [json.loads(arrays["json"].item()) for arrays in gathered]
