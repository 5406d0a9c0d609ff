"""`trainer.predict`: the class, tags or values, or a Caffe net's outputs, for each image."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datatools.utils.environment import StrPath
from trainer.errors import RunError
from trainer.inference.compiled_copies import resolve_fastest_classifier
from trainer.inference.prediction_inputs import ImageInputs, Images
from trainer.models.output_names import VALUES
from trainer.tasks.metrics.counts import TAG_THRESHOLD
from trainer.utils.floats import round_float32

if TYPE_CHECKING:
    from trainer.inference.classifier import Classifier


class RankedClass(NamedTuple):
    """One of an image's most probable classes or tags: its index, name and probability."""

    label: int
    class_name: str
    probability: float

    def to_json(self) -> dict[str, Any]:
        return {"label": self.label, "class": self.class_name, "probability": self.probability}


@dataclass(frozen=True)
class Prediction:
    """A model's result for one image.

    Attributes:
        path: The image file, or None for an array.
        label: The index of the most probable class. Like the next two attributes, it is None for
            a model that does not predict one class.
        class_name: That class's name.
        probability: That class's probability.
        probabilities: Each class's or tag's probability.
        outputs: A Caffe net's blobs by name, without the batch axis. It is empty if the model's
            only output is `probabilities`.
        classes: For a multilabel model, the tags with a probability above 0.5, highest first.
        class_probabilities: For a multilabel model, every tag's probability by name.
        values: For a regression model, each output's value by name, in the target's own units.
        top_k: If requested, the most probable classes or tags, highest first.
    """

    path: str | None
    label: int | None = None
    class_name: str | None = None
    probability: float | None = None
    probabilities: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    outputs: dict[str, NDArray[np.float32]] = field(default_factory=dict, compare=False)
    classes: tuple[str, ...] | None = None
    class_probabilities: dict[str, float] | None = field(default=None, repr=False, compare=False)
    values: dict[str, float | None] | None = field(default=None, hash=False)
    top_k: tuple[RankedClass, ...] | None = None

    def to_json(self) -> dict[str, Any]:
        """Return one row of `trainer predict --json`."""
        fields: dict[str, Any] = {"path": self.path}
        if self.label is not None:
            fields |= {"label": self.label, "class": self.class_name}
            fields["probability"] = self.probability
        if self.classes is not None:
            fields |= {"classes": list(self.classes), "probabilities": self.class_probabilities}
        if self.values is not None:
            fields["values"] = self.values
        if self.top_k is not None:
            fields["top_k"] = [ranked_class.to_json() for ranked_class in self.top_k]
        if self.outputs:
            fields["outputs"] = {name: _to_json_lists(blob) for name, blob in self.outputs.items()}
        return fields


def _to_json_lists(blob: NDArray[np.float32]) -> Any:
    """Convert to nested lists of the shortest exact decimals, with None for NaN and infinity."""
    decimals = np.asarray(blob).astype(str).astype(np.float64)
    return np.where(np.isfinite(decimals), decimals, np.array(None)).tolist()


def predict(
    model: "Classifier | StrPath",
    images: Images,
    *,
    top_k: int | None = None,
    skip_bad: bool = False,
    **options: Any,
) -> list[Prediction]:
    """Run a model on images, each preprocessed as the training data was.

    Args:
        model: A run, a prototxt, an exported file, or the result of `open_model`. A run that is
            given by its path uses its compiled copy, which is built if necessary.
        images: Files and directories, or gray or RGB arrays from 0 to 255.
        top_k: How many of the most probable classes or tags to list in each result's `top_k`.
        skip_bad: Whether to skip the files that cannot be read.
        **options: The keyword arguments of `open_model`, for a model that is not open yet.

    Returns:
        One result for each image, in order.

    Raises:
        DataError: An image cannot be read or preprocessed.
        RunError: The model cannot be opened, is open already and `options` are given, or has no
            classes for `top_k`.
    """
    return list(predictions(model, images, top_k=top_k, skip_bad=skip_bad, **options))


def predictions(
    model: "Classifier | StrPath",
    images: Images,
    *,
    top_k: int | None = None,
    skip_bad: bool = False,
    **options: Any,
) -> Iterator[Prediction]:
    """Like `predict`, but yield the results, in memory that does not grow with their number."""
    if top_k is not None and not (isinstance(top_k, Integral) and top_k >= 1):
        raise RunError(f"top_k must be an integer of at least 1, not {top_k!r}")
    inputs = ImageInputs(images, skip_bad)
    classifier = resolve_fastest_classifier(model, options, inputs.estimate_count())
    if top_k and classifier.class_output is None:
        raise RunError(f"--top-k {top_k} needs a model that predicts classes or tags; omit it")
    for paths, batch_outputs in inputs.compute_outputs(classifier):
        for index, path in enumerate(paths):
            outputs = {name: values[index] for name, values in batch_outputs.items()}
            prediction = _build_prediction(classifier, path, outputs)
            yield _add_top_classes(prediction, classifier, top_k) if top_k else prediction


def _add_top_classes(prediction: Prediction, classifier: "Classifier", count: int) -> Prediction:
    probabilities = prediction.probabilities
    assert probabilities is not None
    top_k = tuple(
        RankedClass(label, classifier.class_names[label], round_float32(probabilities[label]))
        for label in np.argsort(-probabilities, kind="stable")[:count].tolist()
    )
    return replace(prediction, top_k=top_k)


def _build_prediction(
    classifier: "Classifier", path: str | None, outputs: dict[str, NDArray[np.float32]]
) -> Prediction:
    names = classifier.target_names
    if classifier.target_type == "regression":
        values = _to_json_lists(outputs[VALUES])
        return Prediction(path, values=dict(zip(names, values, strict=True)))
    if classifier.class_output is None:
        return Prediction(path, outputs=outputs)
    probabilities = outputs[classifier.class_output].ravel()
    if classifier.target_type == "multilabel":
        ranking = np.argsort(-probabilities, kind="stable")
        return Prediction(
            path,
            probabilities=probabilities,
            classes=tuple(names[i] for i in ranking[probabilities[ranking] > TAG_THRESHOLD]),
            class_probabilities=dict(zip(names, _to_json_lists(probabilities), strict=True)),
        )
    label = int(probabilities.argmax())
    return Prediction(
        path=path,
        label=label,
        class_name=classifier.class_names[label],
        probability=round_float32(probabilities[label]),
        probabilities=probabilities,
        outputs=outputs if len(outputs) > 1 else {},
    )
