"""Checks a data set's preprocessing and channel order against a model's."""

from typing import TYPE_CHECKING

from datatools.core.manifest import Channels
from datatools.core.records import require_channel_order
from datatools.errors import DataError
from datatools.storage.dataset import Dataset
from datatools.storage.preprocessor import Preprocessor
from datatools.utils.formatting import format_dimensions
from datatools.utils.log import get_logger

if TYPE_CHECKING:
    from trainer.inference.classifier import Classifier

logger = get_logger(__name__)


def is_model_dataset(classifier: Classifier, dataset: Dataset) -> bool:
    """Whether `dataset` is what a run was trained on, or what a net's data layer reads."""
    if classifier.is_caffe:
        return classifier.data is not None and dataset.path.samefile(classifier.data)
    fingerprints = classifier.run.data.fingerprints if classifier.run else {}
    splits = dataset.manifest.splits.items()
    return all(fingerprints.get(name) == split.fingerprint for name, split in splits)


def require_same_preprocessing(classifier: Classifier, dataset: Dataset) -> None:
    """Check that the images of `dataset` were preprocessed like the model's training data.

    Raises:
        DataError: The fit or the bit depth differs from what the model recorded.
    """
    manifest, expected = dataset.manifest, classifier.preprocessing
    if is_model_dataset(classifier, dataset):
        return
    actual = Preprocessor.from_metadata(vars(manifest))
    advice = "Give the original images as --data, and they are prepared as in training."
    if manifest.fit and _describe_fit(actual) != _describe_fit(expected):
        difference = (
            f"{manifest.name} was resized with --fit {_describe_fit(actual)}, but the model "
            f"takes images resized with --fit {_describe_fit(expected)}"
        )
        if not classifier.is_fit_assumed:
            raise DataError(f"{difference}. {advice}")
        logger.info(
            f"{difference} by default; it has no record of a resize, so the records are used"
        )
    # Data that ignored colour profiles records a bit depth of 16 even if it has no 16-bit image.
    if actual.color_profile == expected.color_profile:
        if actual.bit_depth and expected.bit_depth not in (None, actual.bit_depth):
            raise DataError(
                f"{manifest.name} was converted with a bit depth of {actual.bit_depth}, but the "
                f"model's training data with {expected.bit_depth}. {advice}"
            )
    elif actual.bit_depth not in (None, 16) or expected.bit_depth not in (None, 16):
        raise DataError(
            f"{manifest.name} was converted with a bit depth of {actual.bit_depth or 8}, but the "
            f"model's training data with {expected.bit_depth or 8}. {advice}"
        )
    elif not dataset.in_place:
        logger.info(
            f"colour profiles were {actual.color_profile} in {manifest.name}, but "
            f"{expected.color_profile} in the model's training data. {advice}"
        )


def _describe_fit(preprocessor: Preprocessor) -> str:
    earlier = [f"{fit} to {format_dimensions(size)}" for *size, fit in preprocessor.earlier_resizes]
    return ", then ".join([*earlier, preprocessor.fit])


def should_swap_channels(
    classifier: Classifier, dataset: Dataset, channels: Channels, data_channels: Channels
) -> bool:
    """Whether the records' channels must be reversed for the model.

    Args:
        classifier: The model.
        dataset: Its records are read as RGB if their order is known, and otherwise as stored.
        channels: The order of the model or of the data, whichever records none.
        data_channels: The order of the data.

    Raises:
        DataError: A required order is unknown, or an argument contradicts a recorded order.
    """
    if classifier.shape[2] != 3:
        return False
    for name, order in (("channels", channels), ("data_channels", data_channels)):
        if order not in (None, "rgb", "bgr"):
            raise DataError(f'{name} must be "rgb" or "bgr", not {order!r}')
    stored_order = dataset.manifest.channels
    if stored_order and data_channels not in (None, stored_order):
        raise DataError(f"--data-channels is {data_channels}, but {dataset.path} is {stored_order}")
    model_order, data_order = classifier.channels, "rgb" if stored_order else data_channels
    if is_model_dataset(classifier, dataset):
        if data_order is None:
            return False
        model_order = model_order or stored_order or data_channels
    if channels is None:
        if model_order is None and data_order is None:
            return False
    elif data_order is None and model_order is None:
        if not classifier.is_caffe:
            raise DataError(
                f"neither the model nor {dataset.path} records its colour order. --channels "
                f"{channels} gives the model's; pass --data-channels rgb or bgr too."
            )
        return False  # As in Caffe, a net reads a database in its stored order.
    elif data_order is None:
        data_order = channels
    elif model_order is None or classifier.is_caffe:
        model_order = channels
    elif channels not in (model_order, stored_order, data_channels):
        raise DataError(
            f"--channels {channels} does not apply: the model and the data both record their order"
        )
    require_channel_order(model_order, 3, "the model")
    require_channel_order(data_order, 3, dataset.path)
    return model_order != data_order
