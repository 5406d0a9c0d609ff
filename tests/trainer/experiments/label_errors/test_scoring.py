"""Scores agree with the noise process that generated the labels."""

import numpy as np
import pytest

from trainer.experiments.label_errors.scoring import score_labels


def simulate_split(seed, class_count, noise_rate, offsets):
    """Return the classes, the noisy labels and a calibrated classifier's probabilities."""
    generator = np.random.default_rng(seed)
    classes = generator.integers(class_count, size=4000)
    # For unit Gaussians around 4 times a one-hot vector, the exact logits are 4 times the sample.
    odds = np.exp(4 * generator.normal(4 * np.eye(class_count)[classes]))
    shifts = generator.choice(offsets, len(classes)) * (generator.random(len(classes)) < noise_rate)
    return classes, (classes + shifts) % class_count, odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("exponent", [0.3, 1, 2], ids=["underconfident", "exact", "overconfident"])
@pytest.mark.parametrize(("class_count", "offsets"), [(2, [1]), (5, [1]), (20, range(1, 20))])
def test_scores_are_calibrated_and_flag_the_wrong_labels(class_count, offsets, exponent):
    classes, labels, probabilities = simulate_split(0, class_count, 0.1, offsets)
    probabilities = probabilities**exponent / (probabilities**exponent).sum(axis=1, keepdims=True)
    result = score_labels({"train": labels}, {"train": probabilities})["train"]
    is_wrong = classes != labels
    assert result.scores.sum() == pytest.approx(is_wrong.sum(), rel=0.1)
    assert result.is_flagged[is_wrong].mean() > 0.9
    assert is_wrong[result.is_flagged].mean() > 0.9
    assert (result.suggestions == classes)[is_wrong].mean() > 0.9


def test_test_split_changes_no_other_score():
    _, labels, probabilities = simulate_split(0, 5, 0.05, [1, 2])
    alone = score_labels({"train": labels}, {"train": probabilities})["train"]
    results = score_labels(
        {"train": labels, "test": labels[::-1]}, {"train": probabilities, "test": probabilities}
    )
    np.testing.assert_equal(vars(results["train"]), vars(alone))
    assert results["test"].is_flagged.mean() > 0.7


@pytest.mark.parametrize("probabilities", [np.eye(3), np.full((3, 3), 1 / 3)])
def test_perfect_and_uninformative_models_flag_nothing(probabilities):
    result = score_labels({"train": np.arange(3)}, {"train": probabilities})["train"]
    assert np.isfinite(result.scores).all()
    assert not result.is_flagged.any()
