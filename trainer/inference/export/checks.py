"""Compares an exported model's outputs with the original's, even where a softmax saturates."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from trainer.errors import RunError
from trainer.models.output_names import get_named_outputs

if TYPE_CHECKING:
    from trainer.inference.classifier import Classifier

ExportRunner = Callable[[NDArray[Any]], Any]
"""Runs an exported file on N, H, W, C pixels, and returns outputs like its original's."""

_TOLERANCE = 1e-4
_LOG_TOLERANCE = 1e-2
_MIN_PROBABILITY = 1e-30  # runtimes differ in how they underflow
_MIN_SIGMOID = 1e-4  # ONNX Runtime approximates a sigmoid, with an absolute error of about 1e-7


def create_probe_images(classifier: Classifier) -> NDArray[Any]:
    """Create N, H, W, C test inputs, most of them with the training data's statistics if known.

    Full-range noise alone is so far from any data that most models saturate on it.
    """
    mean, std = np.array([128]), np.array([64])
    if classifier.run and not classifier.run.is_solver:
        dataset = classifier.run.dataset
        channel_step = -1 if dataset.channels == "bgr" else 1
        mean, std = np.array(dataset.mean)[::channel_step], np.array(dataset.std)[::channel_step]
    rng, shape = np.random.default_rng(0), classifier.shape
    block_rows, block_columns = (np.arange(length) * 4 // length for length in shape[:2])
    blocks = rng.normal(size=(4, 4, shape[2]))[block_rows][:, block_columns]
    images = np.stack(
        [
            mean + std * blocks,
            mean + std * rng.normal(size=shape) / 8,
            rng.uniform(0, 2, shape),
            rng.uniform(0, 256, shape),
        ]
    )
    is_integer = np.issubdtype(classifier.dtype, np.integer)
    return (images.clip(0, 255) if is_integer else images).astype(classifier.dtype)


def require_same_outputs(classifier: Classifier, run_export: ExportRunner, format: str) -> None:
    """Run an export and its original on the probe images, in two batch sizes.

    Args:
        classifier: The original.
        run_export: Runs the export.
        format: The format's name, for the message.

    Raises:
        RunError: An output differs.
    """
    images = create_probe_images(classifier)
    batch_outputs = [get_named_outputs(run_export(batch)) for batch in (images[:1], images[1:])]
    for name, expected in classifier.compute_outputs(images, use_compiled=False).items():
        actual = np.concatenate([np.asarray(outputs[name]) for outputs in batch_outputs])
        are_probabilities = name == classifier.class_output
        floor = _MIN_SIGMOID if _ends_in_sigmoid(classifier) else _MIN_PROBABILITY
        if difference := describe_difference(actual, expected, are_probabilities, floor):
            raise RunError(f'the {format} model\'s "{name}" {difference}, so it was not kept')


def _ends_in_sigmoid(classifier: Classifier) -> bool:
    """Whether a Python recipe's probabilities may come from a sigmoid."""
    is_binary = not classifier.is_caffe and len(classifier.class_names) == 2
    return is_binary or classifier.target_type == "multilabel"


def describe_difference(
    actual: NDArray[Any],
    expected: NDArray[Any],
    are_probabilities: bool,
    min_probability: float = _MIN_PROBABILITY,
) -> str | None:
    """Describe how two outputs differ beyond rounding, or return None if they do not."""
    if actual.shape != expected.shape:
        return f"has the shape {actual.shape} and not {expected.shape}"
    tolerance = _TOLERANCE * (1 if are_probabilities else np.abs(expected).max())
    if not (error := np.abs(actual - expected).max()) <= tolerance:
        return f"is off by {error:.2g}, over the tolerance of {tolerance:.2g}"
    if are_probabilities:
        # Logarithms still distinguish the logits where the probabilities are all nearly 0 or 1.
        logs = np.log(np.maximum([actual, expected], min_probability))
        if not np.allclose(logs[0], logs[1], rtol=_LOG_TOLERANCE, atol=_LOG_TOLERANCE):
            return f"is off by {np.abs(logs[0] - logs[1]).max():.2g} in its logarithm"
    return None
