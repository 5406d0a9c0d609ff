"""When a trained model counts as clearly better than its fallback."""

import numpy as np
import pytest

from trainer.tasks.monitor import Monitor
from trainer.training.callbacks.fallback import ValidationScores, is_clearly_better


def create_scores(is_correct, loss):
    accuracy = np.array(is_correct, float)
    record_scores = {"accuracy": accuracy, "loss": np.full(len(accuracy), -loss)}
    return ValidationScores({"accuracy": accuracy.mean()}, record_scores)


@pytest.mark.parametrize(
    ("win_count", "defeat_count", "loss", "expected"),
    [
        (3, 0, 1.0, True),  # McNemar's z is 1.73
        (2, 0, 1.0, False),  # 1.41
        (12, 6, 1.0, False),  # 1.41
        (2, 1, 0.9, True),  # every record has a lower loss
        (1, 1, 0.9, False),  # but the monitored accuracy is no better
    ],
)
def test_gain_must_exceed_the_noise(win_count, defeat_count, loss, expected):
    candidate = create_scores([1] * win_count + [0] * defeat_count + [1] * 20, loss)
    baseline = create_scores([0] * win_count + [1] * defeat_count + [1] * 20, 1.0)
    assert is_clearly_better(candidate, baseline, Monitor()) == expected
