"""Ends a run with its task's fallback model, unless training has clearly beaten that model."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from datatools.utils.log import get_logger
from trainer.compat.keras import ITERATIONS_INDEX
from trainer.data.datasets import Arrays
from trainer.engines import Engine
from trainer.runs.checkpoints import Checkpoint
from trainer.tasks.base import Task
from trainer.tasks.metrics import compute_metric
from trainer.tasks.monitor import Monitor
from trainer.training.callbacks.base import Callback, LoopControl, TrainingEvent

logger = get_logger(__name__)

_MIN_Z_SCORE = 1.645  # a one-sided test at 5%
_SCORE_SIGNS = {"accuracy": 1, "loss": -1}  # the per-record outputs that are tested
# The fallback's state has 0 here, so that a resumed run does not validate its final weights.
_ITERATIONS_KEY = f"optimizer/{ITERATIONS_INDEX}"


class ValidationScores(NamedTuple):
    """A model's metrics, and its per-record scores by name, of which higher is better."""

    metrics: Arrays
    record_scores: Arrays


class FallbackSelector(Callback):
    """Applies `task.fallback`, if there is one. Every worker needs it, because it evaluates.

    Args:
        task: The task that is trained.
        engine: The engine of `task`.
        control: Its `finish` is set if the fallback is selected.
        save_validation: Receives the selected model and its metrics, if the run will not be able
            to validate at its end.
    """

    def __init__(
        self,
        task: Task,
        engine: Engine,
        control: LoopControl,
        save_validation: Callable[[Checkpoint, Arrays], None] = lambda checkpoint, metrics: None,
    ) -> None:
        self._task, self._engine, self._control = task, engine, control
        self._save_validation, self._monitor = save_validation, task.monitor or Monitor()
        self._step = 0

    def restore_state(self, checkpoint: Checkpoint) -> None:
        if self._task.fallback and checkpoint.state and not checkpoint.state[_ITERATIONS_KEY]:
            self._control.finish.set()
        else:
            self._step = checkpoint.step

    def on_steps_end(self, event: TrainingEvent) -> None:
        self._step = event.step

    def on_steps_begin(self) -> None:
        fallback, engine = self._task.fallback, self._engine
        if fallback is None or self._step != fallback.step:
            return
        trained, trained_state = self._compute_scores(), engine.get_state()
        baseline_state = trained_state | fallback.validated_state
        baseline_state[_ITERATIONS_KEY] = np.zeros_like(trained_state[_ITERATIONS_KEY])
        engine.restore_state(baseline_state)
        baseline = self._compute_scores()
        is_better = is_clearly_better(trained, baseline, self._monitor)
        name = self._monitor.name
        logger.info(
            f"step {self._step:,}: val {name} {trained.metrics[name]:.4f}, against "
            f"{baseline.metrics[name]:.4f} for the linear probe, so "
            + ("training continues" if is_better else "the run keeps the probe: no clear gain")
        )
        state, scores = (trained_state, trained) if is_better else (baseline_state, baseline)
        if all(evaluation.name != "val" for evaluation in self._task.evaluations):
            self._save_validation(Checkpoint(self._step, 0.0, state), scores.metrics)
        engine.restore_state(state if is_better else baseline_state | fallback.final_state)
        if not is_better:
            self._control.finish.set()

    def _compute_scores(self) -> ValidationScores:
        assert self._task.fallback is not None
        evaluation, batch_scores = self._task.fallback.evaluation, []

        def record_batches() -> Iterator[Arrays]:
            for outputs in self._engine.evaluate(evaluation, self._step):
                names = _SCORE_SIGNS.keys() & outputs.keys()
                batch_scores.append({x: _SCORE_SIGNS[x] * outputs[x].astype(float) for x in names})
                yield outputs

        metrics = compute_metric(evaluation.create_metric(), record_batches())
        scores = {x: np.concatenate([batch[x] for batch in batch_scores]) for x in batch_scores[0]}
        return ValidationScores(metrics, scores)


def is_clearly_better(
    candidate: ValidationScores, baseline: ValidationScores, monitor: Monitor
) -> bool:
    """Whether the monitored metric is better, and a paired test finds a gain in a record score."""
    if not monitor.compute_score(candidate.metrics) > monitor.compute_score(baseline.metrics):
        return False
    gains = [candidate.record_scores[name] - x for name, x in baseline.record_scores.items()]
    # The denominator is the sum's standard deviation if each gain has a random sign. For accuracy,
    # this is McNemar's test.
    return any(gain.sum() > _MIN_Z_SCORE * math.sqrt(np.square(gain).sum()) for gain in gains)
