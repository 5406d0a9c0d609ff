"""Converting arrays from Python, and the detection of their pixel format."""

import numpy as np
import pytest

import datatools
from datatools.conversion.resolver import resolve_dataset
from datatools.errors import DataError
from tests.support.sources import CLASSES, IMAGES, LABELS, assert_same_records

NAMES = [CLASSES[label] for label in LABELS]
PLANAR_IMAGES = IMAGES.transpose(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("images", "options", "notice"),
    [
        (list(IMAGES), {}, "in RGB order"),
        (IMAGES.astype(int), {}, "in RGB order"),
        (PLANAR_IMAGES, {}, "read as N, C, H, W"),
        (IMAGES.astype(np.float16) / 255, {}, "1 becomes 255"),
        (IMAGES[..., ::-1], {"channels": "bgr"}, ""),
        (IMAGES / 127.5 - 1, {"pixel_range": (-1, 1)}, ""),
        (PLANAR_IMAGES.reshape(6, -1), {"image_shape": (8, 10, 3), "axes": "nchw"}, ""),
    ],
)
def test_arrays_give_the_records_of_class_directories(images, options, notice, capsys):
    assert_same_records(datatools.convert((images, NAMES), **options))
    assert notice in capsys.readouterr().err


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (IMAGES / 127.5 - 1, {}, "--pixel-range LOW:HIGH"),
        (IMAGES * 16.0, {}, "--pixel-range LOW:HIGH"),
        (IMAGES, {"pixel_range": (0, 1)}, "outside --pixel-range 0:1"),
        (IMAGES, {"pixel_range": (1, 1)}, "two different numbers"),
        (IMAGES * np.nan, {}, r"images\[0\] has a value that is not a finite number"),
        (IMAGES[:, :3], {}, "--axes nhwc or --axes nchw"),
        (IMAGES.reshape(6, -1), {}, "Pass --image-shape"),
        (IMAGES.reshape(6, -1), {"image_shape": (8, 10, 3)}, "in an unknown order"),
        (IMAGES[0, :6], {}, "no batch axis"),
        ([IMAGES[0], IMAGES[0, :4]], {}, "different shapes"),
        (IMAGES[:0], {}, "Images must be numbers"),
    ],
)
def test_ambiguous_or_invalid_images_are_refused(images, options, message):
    with pytest.raises(DataError, match=message):
        datatools.convert((images, NAMES), **options)


def test_two_pairs_are_the_training_and_test_splits():
    assert_same_records(datatools.convert(((IMAGES[1:4], NAMES[1:4]), (IMAGES, NAMES))), "test")


def test_float_labels_need_a_target_type():
    values = np.arange(6) + 0.125
    with pytest.raises(DataError, match="--target-type regression"):
        datatools.convert((IMAGES, values))
    dataset = datatools.convert((IMAGES, values), target_type="regression")
    assert dataset.records("train").targets.ravel().tolist() == values.tolist()


def test_lists_of_tags_are_multilabel_targets():
    tags = [["a"], ["a", "b"], [], ["b"], ["b"], ["a"]]
    dataset = datatools.convert((IMAGES, tags), target_type="multilabel")
    assert dataset.records("train").targets.tolist() == [["a" in t, "b" in t] for t in tags]


def test_cache_directory_depends_only_on_the_content():
    path = resolve_dataset((IMAGES, LABELS)).path
    assert resolve_dataset((np.asfortranarray(IMAGES), LABELS.tolist())).path == path
    assert resolve_dataset((IMAGES, LABELS[::-1])).path != path
    assert resolve_dataset((IMAGES[::-1], LABELS)).path != path
