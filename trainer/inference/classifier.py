"""What `evaluate` and `predict` need of a model, on any runtime. It does not import Keras."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.core.manifest import Channels, Fit, Shape
from datatools.core.targets import TargetSpec, TargetType
from datatools.storage.preprocessor import Preprocessor
from trainer.errors import RecipeError
from trainer.models.output_names import PROBABILITIES
from trainer.runs.record import Run

# Bounds the memory of one batch's outputs, for any number of classes.
_MAX_BATCH_OUTPUT_VALUES = 1 << 22

Outputs = dict[str, NDArray[np.float32]]


@dataclass(frozen=True, kw_only=True)
class Classifier(ABC):
    """A model that is open for inference, with its transforms included.

    It takes N, H, W, C pixels. It gives N, classes `probabilities`; or N, K regression `values`;
    or, for a Caffe net with any other outputs, those by blob name in Caffe's axis order.

    Attributes:
        classes: The class names, or None if they are unknown.
        preprocessing: Turns an image into an input of the model. Its `channels` is the order that
            the model takes, and its `size` is that of `shape`.
        run: The run that trained the model, or None if there is none or it is unknown.
        data: The location of the data that the model was trained or tested on.
        is_caffe: Whether the model is a Caffe net.
        target: What a Python recipe's model predicts. It is `class` for any Caffe net.
        class_output: The name of the output that holds class probabilities, or None.
        is_fit_assumed: Whether the fit is the default because none was recorded.
        takes_any_size: Whether `predict` runs each image at its own size.
    """

    classes: tuple[str, ...] | None
    preprocessing: Preprocessor
    run: Run | None
    data: str | None
    is_caffe: bool
    target: TargetSpec = field(default_factory=TargetSpec)
    class_output: str | None = PROBABILITIES
    is_fit_assumed: bool = False
    takes_any_size: bool = False

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """The H, W, C of the model's input."""

    @property
    @abstractmethod
    def dtype(self) -> str:
        """The dtype of the model's input."""

    @property
    @abstractmethod
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        """Each output's shape for one image, by name."""

    @abstractmethod
    def compute_outputs(self, images: NDArray[Any], *, use_compiled: bool) -> Outputs:
        """Run the model.

        Args:
            images: N, H, W, C pixels, with N at most `batch_size`.
            use_compiled: Whether Keras runs a compiled graph; see `should_compile`.

        Returns:
            The arrays of `output_shapes`, each with N as its first axis.
        """

    @abstractmethod
    def _get_fastest_batch_size(self) -> int: ...

    @property
    def channels(self) -> Channels:
        """The channel order that the model takes, or None if it is unknown."""
        return self.preprocessing.channels

    @property
    def fit(self) -> Fit:
        """How an image is resized to `shape`."""
        return self.preprocessing.fit

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        """Each class's name, or else its index. Empty if the model is not a classifier."""
        if self.class_output is None:
            return ()
        names, class_count = self.classes or (), math.prod(self.output_shapes[self.class_output])
        return (*names, *map(str, range(len(names), class_count)))[:class_count]

    @property
    def target_type(self) -> TargetType:
        """The type of `target`."""
        return self.target.type

    @property
    def target_names(self) -> tuple[str, ...]:
        """The names of the classes, the tags or the regression outputs."""
        return self.target.names if self.target_type == "regression" else self.class_names

    @property
    def batch_size(self) -> int:
        """The maximum number of images for one call of `compute_outputs`."""
        output_size = sum(math.prod(shape) for shape in self.output_shapes.values())
        return min(self._get_fastest_batch_size(), max(2, _MAX_BATCH_OUTPUT_VALUES // output_size))

    def should_compile(self, image_count: int) -> bool:
        """Whether running `image_count` images takes long enough to repay compiling the model."""
        return image_count > 2 * self.batch_size

    def require_classifier(self, purpose: str) -> str:
        """Return `class_output`.

        Raises:
            RecipeError: The model is not a classifier. The message says that `purpose` needs one.
        """
        if self.class_output is None:
            outputs = ", ".join(f'"{name}" {shape}' for name, shape in self.output_shapes.items())
            raise RecipeError(
                f"{purpose} needs a classifier, whose one output is a softmax over classes, but "
                f"this net gives {outputs}. `trainer predict` prints its outputs, and "
                "`trainer caffe test` computes its own loss and Accuracy layers."
            )
        return self.class_output

    def compute_probabilities(
        self, images: NDArray[Any], *, use_compiled: bool
    ) -> NDArray[np.float32]:
        """Like `compute_outputs`, but return only the N, classes probabilities."""
        name = self.require_classifier("`compute_probabilities`")
        return self.compute_outputs(images, use_compiled=use_compiled)[name].reshape(
            len(images), -1
        )
