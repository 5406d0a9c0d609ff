"""`trainer.compute_embeddings`: the features that a model computes for each image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from datatools.errors import DataError
from datatools.utils.environment import StrPath
from trainer.inference.loader import resolve_keras_classifier
from trainer.inference.prediction_inputs import ImageInputs, Images

if TYPE_CHECKING:
    from trainer.inference.classifier import Classifier


@dataclass(frozen=True)
class Embeddings:
    """The features of several images. `np.asarray` gives `embeddings`.

    Attributes:
        paths: Each image's file, or None for an array.
        embeddings: One float32 row for each of `paths`.
    """

    paths: Sequence[str | None]
    embeddings: NDArray[np.float32]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.embeddings, dtype, copy=copy)


def compute_embeddings(
    model: "Classifier | StrPath",
    images: Images,
    *,
    layer: str | None = None,
    skip_bad: bool = False,
    **options: Any,
) -> Embeddings:
    """Compute a model's features for images, each preprocessed as the training data was.

    Args:
        model: A run, a prototxt, or the result of `open_model` for one of those.
        images: Files and directories, or gray or RGB arrays from 0 to 255.
        layer: The Keras layer or Caffe blob whose output to return, with its own shape. By default,
            the input of the model's last dense or convolutional layer, averaged over any H and W.
        skip_bad: Whether to skip the files that cannot be read.
        **options: The keyword arguments of `open_model`, for a model that is not open yet.

    Returns:
        The paths and the features, in the order of `images`.

    Raises:
        DataError: An image cannot be read or preprocessed, or every file was skipped.
        RunError: The model cannot be opened, is an exported file, or has no such layer.
    """
    batches = list(iterate_embeddings(model, images, layer=layer, skip_bad=skip_bad, **options))
    paths = [path for batch in batches for path in batch.paths]
    return Embeddings(paths, np.concatenate([batch.embeddings for batch in batches]))


def iterate_embeddings(
    model: "Classifier | StrPath",
    images: Images,
    *,
    layer: str | None = None,
    skip_bad: bool = False,
    **options: Any,
) -> Iterator[Embeddings]:
    """Like `compute_embeddings`, but yield the result in at least one batch."""
    inputs = ImageInputs(images, skip_bad)
    classifier = resolve_keras_classifier(model, options, "`embed`")
    from trainer.inference.feature_models import create_feature_classifier  # imports Keras

    is_empty = True
    for paths, outputs in inputs.compute_outputs(create_feature_classifier(classifier, layer)):
        is_empty = False
        yield Embeddings(paths, *outputs.values())
    if is_empty:
        raise DataError("there is no image to embed")
