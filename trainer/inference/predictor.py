"""A trained Keras model with its transforms included: from raw pixels to probabilities or blobs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from datatools.core.manifest import Shape
from datatools.core.targets import TargetSpec
from trainer.engines.inference import InferenceRunner, get_inference_batch_size
from trainer.errors import RecipeError
from trainer.inference.classifier import Classifier, Outputs
from trainer.models.dtype_policies import scope_policy
from trainer.models.logits import average_view_logits, get_single_output
from trainer.models.output_activations import find_output_activation
from trainer.models.output_names import PROBABILITIES, VALUES, get_named_outputs
from trainer.tasks.heads import BinaryHead, SoftmaxHead, create_head


@dataclass(frozen=True, kw_only=True)
class KerasClassifier(Classifier):
    """A model that runs on Keras.

    Attributes:
        model: Takes N, H, W, C of `shape` and `dtype`. Returns the probabilities, or a dict of
            outputs by name.
        network: The trained Keras model or `CaffeNet` inside `model`.
        apply_transforms: Maps float32 N, H, W, C pixels to the input of `network`.
        weights_file: The caffemodel that a Caffe net was loaded from.
    """

    model: keras.Model
    network: Any = None
    apply_transforms: Callable[[Any], Any] = ops.copy
    weights_file: Path | None = None

    @property
    def shape(self) -> Shape:
        height, width, channel_count = self.model.input_shape[1:]
        return height, width, channel_count

    @property
    def dtype(self) -> str:
        return str(self.model.inputs[0].dtype)

    @cached_property
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            name: tuple(x.shape[1:]) for name, x in get_named_outputs(self.model.output).items()
        }

    def _get_fastest_batch_size(self) -> int:
        return get_inference_batch_size(math.prod(self.shape))

    def compute_outputs(self, images: NDArray[Any], *, use_compiled: bool) -> Outputs:
        images = images.astype(self.dtype, copy=False)
        if use_compiled:
            padded = np.resize(images, (self.batch_size, *self.shape))  # Compile only once.
            outputs = self._compiled_model(padded)
        else:
            # For a batch of one, oneDNN uses its reference convolution, over 100 times slower.
            padded = images.repeat(2, axis=0) if len(images) == 1 else images
            outputs = self.model(padded, training=False)
        return {
            name: np.asarray(x)[: len(images)] for name, x in get_named_outputs(outputs).items()
        }

    @cached_property
    def _compiled_model(self) -> Callable[[NDArray[Any]], Any]:
        runner = InferenceRunner.for_model(self.model)
        network = runner.optimize_model(self.model)
        return runner.compile(lambda images: network(images, training=False), network)


@scope_policy("float32")
def build_inference_model(
    network: keras.Model,
    apply_transforms: Callable[[Any], Any],
    shape: Shape,
    dtype: str,
    *,
    output_activation: str | None = None,
    target: TargetSpec | None = None,
    flips: bool = False,
    shifts: bool = False,
) -> keras.Model:
    """Build the model from raw pixels to probabilities, or to regression values.

    Args:
        network: A classifier with one output.
        apply_transforms: The transforms, from float32 pixels to the input of `network`.
        shape: H, W, C of the raw pixels.
        dtype: The dtype of the raw pixels.
        output_activation: As the run recorded it. None reads it from `network`.
        target: The run's target. By default, classes.
        flips: Whether to average the logits of each image and of its horizontal flip.
        shifts: Whether to average them over one-pixel shifts too.

    Raises:
        RecipeError: `network` does not give one score for each class.
    """
    images = keras.Input(shape, dtype=dtype, name="images")
    network_input = apply_transforms(ops.cast(images, "float32"))
    scores = get_single_output(network(network_input))
    if sum(size != 1 for size in scores.shape[1:]) > 1:
        raise RecipeError(
            f"the model gives {scores.shape[1:]} for an image, so it is not a classifier"
        )
    if scores.dtype != "float32":
        scores = ops.cast(scores, "float32")
    scores = keras.layers.Flatten()(scores) if len(scores.shape) > 2 else scores
    activation = output_activation or find_output_activation(network, network_input.shape[1:])
    target = target or TargetSpec()
    if activation == "sigmoid" and not output_activation:  # older runs trained on it as a logit
        activation = "linear"
    head = create_head(target, activation, scores.shape[1])
    if flips or shifts:
        scores = average_view_logits(
            lambda view: head.compute_scores(network(view)),
            network_input,
            flips=flips,
            shifts=shifts,
        )
    elif activation != "linear":
        if isinstance(head, BinaryHead):
            scores = ops.concatenate([1 - scores, scores], 1)
        return keras.Model(images, keras.layers.Identity(name=PROBABILITIES)(scores))
    if isinstance(head, SoftmaxHead):
        return keras.Model(images, keras.layers.Softmax(name=PROBABILITIES)(scores))
    if target.type == "regression":
        values = keras.layers.Identity(name=VALUES)(head.predict(scores))
        return keras.Model(images, {VALUES: values})
    return keras.Model(images, keras.layers.Identity(name=PROBABILITIES)(head.predict(scores)))
