"""Initial weights that depend on the data or on a layer's position, assigned to a built model.

These are not Keras initializers, which a saved model would name, so the model stays plain Keras.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from trainer.errors import RecipeError
from trainer.models.graph import flatten_submodels, is_graph_model
from trainer.utils.validation import require_number

ImageSampler = Callable[[int], Iterator[NDArray[Any]]]
"""Given a count, yields at most that many training images, in N, H, W, C batches."""


class Initializer:
    """The base of all initializers. Make a subclass a frozen dataclass, so that runs record it."""

    def apply(self, model: keras.Model, sample: ImageSampler) -> None:
        """Assign initial weights.

        Args:
            model: The built model, which is modified in place.
            sample: Yields training images, transformed as for evaluation.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Whitening(Initializer):
    """Make the first layer, a convolution, whiten the patches of `images` training images.

    Half of its filters are the patches' leading principal directions, each divided by the square
    root of its second moment plus `epsilon`. The rest are their negatives, so a ReLU loses nothing.
    The method is David Page's, and the negatives are from tysam-code's hlb-CIFAR10.
    """

    images: int = 5_000
    epsilon: float = 5e-4

    def __post_init__(self) -> None:
        require_number("Whitening's images", self.images, 1, integer=True)
        require_number("Whitening's epsilon", self.epsilon, 1e-12)

    def apply(self, model: keras.Model, sample: ImageSampler) -> None:
        layer = next(
            (x for x in flatten_submodels(model) if not isinstance(x, layers.InputLayer)), model
        )
        if not _is_ungrouped_convolution(layer) or set(layer.dilation_rate) != {1}:
            raise RecipeError(
                "Whitening needs a model whose first layer is a Conv2D with no groups or "
                f"dilation, and {layer.name} is not one"
            )
        height, width, channel_count, filter_count = layer.kernel.shape
        patch_size = height * width * channel_count
        if filter_count % 2 or filter_count > 2 * patch_size:
            raise RecipeError(
                f"Whitening needs an even number of filters, at most {2 * patch_size} for "
                f"{height}x{width}x{channel_count} patches, but {layer.name} has {filter_count}"
            )
        moment_sum, patch_count = np.zeros((patch_size, patch_size)), 0
        row_stride, column_stride = layer.strides
        with threadpool_limits(1):  # The rounding must not depend on the number of cores.
            for images in sample(self.images):
                windows = sliding_window_view(images, (height, width, channel_count), (1, 2, 3))
                patches = windows[:, ::row_stride, ::column_stride].reshape(-1, patch_size)
                moment_sum += patches.T @ patches
                patch_count += len(patches)
            eigenvalues, eigenvectors = np.linalg.eigh(moment_sum / patch_count)
        directions = eigenvectors / np.sqrt(eigenvalues.clip(0) + self.epsilon)
        filters = directions[:, ::-1][:, : filter_count // 2]
        layer.kernel.assign(np.hstack([filters, -filters]).reshape(layer.kernel.shape))


@dataclass(frozen=True)
class Identity(Initializer):
    """Make the first filters of each convolution copy one input channel each, as in airbench.

    It applies to every trainable Conv2D with an odd kernel size and no fewer filters than channels.
    """

    def apply(self, model: keras.Model, sample: ImageSampler) -> None:
        convolutions = list(filter(_can_represent_identity, flatten_submodels(model)))
        if not convolutions:
            raise RecipeError(
                "Identity needs a trainable Conv2D with an odd kernel size, no groups, and at "
                "least as many filters as input channels, and the model has none"
            )
        for layer in convolutions:
            kernel = np.array(layer.kernel.numpy())
            height, width, channel_count, _ = kernel.shape
            kernel[..., :channel_count] = 0
            kernel[height // 2, width // 2, :, :channel_count] = np.eye(channel_count)
            layer.kernel.assign(kernel)


@dataclass(frozen=True)
class LinearProbe(Initializer):
    """Train the last layer, a Dense, alone and first, on standardized features.

    Fine-tuning from a random head distorts pretrained features (Kumar et al., arXiv:2202.10054).
    So does a head that fits them closely, since its large weights amplify each change in them.
    Hence `l2`, the penalty on its weights, is far higher than in the recipe `linear_probe`. A run
    trains the layer after its other initializers, with its own loss, so `apply` only validates.

    With `compare_at`, the model is validated after that fraction of the run. Unless it is clearly
    better than the model of `linear_probe`, the run ends there with that model.
    """

    l2: float = 0.2
    learning_rate: float = 0.01
    epochs: float = 20
    compare_at: float | None = None

    def __post_init__(self) -> None:
        for name in ("l2", "learning_rate", "epochs"):
            require_number(f"LinearProbe's {name}", getattr(self, name))
        if self.compare_at is not None:
            require_number("LinearProbe's compare_at", self.compare_at, 0, 1)

    def apply(self, model: keras.Model, sample: ImageSampler) -> None:
        layer = model.layers[-1] if is_graph_model(model) else model
        if not (type(layer) is layers.Dense and layer.use_bias and len(layer.output.shape) == 2):
            raise RecipeError(
                "LinearProbe needs a functional or Sequential model whose last layer is a Dense "
                f"with a bias, and {layer.name} is not one"
            )


def _is_ungrouped_convolution(layer: keras.Layer) -> bool:
    return isinstance(layer, layers.Conv2D) and layer.groups == 1


def _can_represent_identity(layer: keras.Layer) -> bool:
    if not (_is_ungrouped_convolution(layer) and layer.trainable):
        return False
    height, width, channel_count, filter_count = layer.kernel.shape
    return bool(height % 2 and width % 2 and filter_count >= channel_count)
