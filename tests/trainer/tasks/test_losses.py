"""The default losses and a recipe's `loss`, against NumPy."""

import keras
import numpy as np
import pytest
from keras import losses, ops

from datatools.core.targets import TargetSpec
from tests.support.recipes import log_softmax
from trainer import RecipeError
from trainer.data.transforms import TransformPipeline
from trainer.tasks.heads import create_head
from trainer.tasks.losses import resolve_loss
from trainer.tasks.objective import SupervisedObjective

SCORES = np.float32([[0.5, -1], [2, 0.25], [-3, 1]])
LABELS, TAGS = np.int32([0, 1, 1]), np.float32([[1, 0], [1, 1], [0, 0]])
VALUES = np.float32([[10, 200], [14, 100], [9, 300]])
STANDARDIZED = (VALUES - [10, 200]) / [2, 100]
LOG_PROBABILITIES = log_softmax(SCORES)[np.arange(3), LABELS]
SIGMOIDS = 1 / (1 + np.exp(-SCORES))


def compute_loss(target_type, loss=None, weights=None, smoothing=0, scores=SCORES):
    target = TargetSpec(target_type, ("a", "b"), (10, 200), (2, 100))
    head = create_head(target, "linear", scores.shape[1], weights and np.float32(weights))
    objective = SupervisedObjective(
        pipeline=TransformPipeline([], None),
        head=head,
        custom_loss=resolve_loss(loss, head, has_soft_targets=bool(smoothing)),
        label_smoothing=smoothing,
    )
    labels = {"class": LABELS, "multilabel": TAGS, "regression": VALUES}[target_type]
    batch = {"image": scores, "label": ops.convert_to_tensor(labels)}
    return np.asarray(objective(lambda images, training: images, batch, True)["loss"])


@pytest.mark.parametrize(
    "loss",
    [
        "sparse_categorical_crossentropy",
        "categorical_crossentropy",
        "kl_divergence",
        losses.SparseCategoricalCrossentropy(),
        losses.CategoricalCrossentropy(from_logits=True),
        lambda labels, logits: ops.sparse_categorical_crossentropy(labels, logits, True),
        lambda rows, logits: -ops.sum(rows * ops.log_softmax(logits), -1),
    ],
)
def test_each_form_of_cross_entropy_gets_its_arguments(loss):
    expected = -LOG_PROBABILITIES * [1, 3, 3]
    np.testing.assert_allclose(compute_loss("class", loss, [1, 3]), expected, atol=1e-4)


def test_binary_loss_equals_softmax_loss():
    logits = SCORES[:, 1:] - SCORES[:, :1]
    expected = compute_loss("class", None, [1, 3], 0.2)
    for loss in (None, "binary_crossentropy"):
        np.testing.assert_allclose(compute_loss("class", loss, [1, 3], 0.2, logits), expected, 1e-5)


def test_multilabel_loss_weights_the_positives():
    targets = 0.8 * TAGS + 0.1
    terms = [1, 3] * targets * np.log(SIGMOIDS) + (1 - targets) * np.log(1 - SIGMOIDS)
    np.testing.assert_allclose(compute_loss("multilabel", None, [1, 3], 0.2), -terms.sum(1), 1e-5)


def test_regression_losses_are_standardized_unless_relative():
    errors = abs(SCORES - STANDARDIZED)
    huber = np.where(errors < 1, errors**2 / 2, errors - 0.5)
    np.testing.assert_allclose(compute_loss("regression", smoothing=0.2), huber.mean(1), 1e-5)
    np.testing.assert_allclose(compute_loss("regression", "mae"), errors.mean(1), 1e-5)
    percentages = 100 * errors * [2, 100] / VALUES
    np.testing.assert_allclose(compute_loss("regression", "mape"), percentages.mean(1), 1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("class", "msee"), "loss must be a Keras loss"),
        (("multilabel", "categorical_crossentropy"), "does not fit a multilabel target"),
        (("class", lambda y: y), "must return one value for each sample"),
        (("class", lambda y, x: ops.mean(x), [1, 2]), "class_weights cannot apply"),
        (("class", lambda y, x: keras.ops.cast(y, "float32"), None, 0.1), "soft targets"),
    ],
)
def test_unsuitable_loss_is_rejected(arguments, message):
    with pytest.raises(RecipeError, match=message):
        compute_loss(*arguments)
