"""Tables and lists of tags and numbers, and the errors that name `--target-type`."""

from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools import DataError
from tests.support.images import write_images
from tests.support.target_tables import convert_table

EXPECTED_TAGS = [[1, 0, 0], [1, 0, 1], [0, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("path,tags", ["cat", "cat sun", "sun dog", ""]),
        ("path,labels", ["cat", "cat; sun", "sun;dog;", ""]),
        ("path,width,weather", ["8,cat", "8,cat|sun", "8,sun|dog", "8,"]),
        ("path,tags", ["cat", '"cat, sun"', '"sun,dog,sun"', ""]),
        ("path,tags", ["['cat']", "\"['cat', 'sun']\"", '"[""sun"", ""dog""]"', "[]"]),
        ("path,cat,dog,sun", ["1,0,0", "1.0,,1.0", "False,True,True", "0,0,0"]),
        ("path,cat,dog,sun", ["1,-1,-1", "1,-1,1", "-1,1,1", "-1,-1,-1"]),
        ("", ["cat", "cat,sun", "sun,dog", ""]),
    ],
)
def test_tag_notations_give_equal_targets(header, cells):
    dataset = convert_table(header, cells, target_type="multilabel")
    assert dataset.manifest.target.names == dataset.manifest.classes == ("cat", "dog", "sun")
    assert dataset.manifest.splits["train"].class_counts == (2, 1, 2)
    assert dataset.records("train").targets.tolist() == EXPECTED_TAGS


@pytest.mark.parametrize(
    "cells",
    [
        ["1 0 0", "1 0 1", "0 1 1", "0 0 0"],
        ["1 -1 -1", "1 -1 1", "-1 1 1", "-1 -1 -1"],
        ["0", "0 2", "2 1", ""],
    ],
)
def test_caffe_list_holds_indicators_or_tag_indices(cells):
    Path("names.txt").write_text("cat\ndog\nsun\n")
    options = {"target_type": "multilabel", "classes": "names.txt"}
    dataset = convert_table("", cells, "list.txt", separator=" ", **options)
    assert dataset.manifest.target.names == ("cat", "dog", "sun")
    assert dataset.records("train").targets.tolist() == EXPECTED_TAGS


def test_mixed_separators_are_reported(caplog):
    convert_table("path,tags", ["cat;sun", "cat dog", "great dane"], target_type="multilabel")
    assert caplog.messages[-1].endswith('is one tag, though it contains another: "cat dog"')


def test_several_name_columns_each_give_one_tag():
    cells = ["dog,great dane", "cat,persian"]
    options = {"target_type": "multilabel", "label_column": "species,breed"}
    dataset = convert_table("path,species,breed", cells, **options)
    assert dataset.manifest.target.names == ("cat", "dog", "great dane", "persian")
    assert dataset.records("train").targets.tolist() == [[0, 1, 1, 0], [1, 0, 0, 1]]


@pytest.mark.parametrize(
    "cells",
    [
        ["0.5", "-2", "1250", "1e-2"],
        ["0,5", "\N{MINUS SIGN}2", "1.250", "0,01"],
        ["0.50", "-2.00", "1,250.00", "0.01"],
        ["0,50", "-2,00", "1\N{NO-BREAK SPACE}250,00", "+,01"],
    ],
)
def test_number_notations_give_equal_targets(cells):
    dataset = convert_table("path;price", cells, separator=";", target_type="regression")
    expected = np.float32([0.5, -2, 1250, 0.01])
    np.testing.assert_array_equal(dataset.records("train").targets, expected[:, None], strict=True)
    target = dataset.manifest.target
    assert (target.names, dataset.manifest.classes) == (("price",), ())
    np.testing.assert_allclose([*target.mean, *target.std], [expected.mean(), expected.std()], 1e-6)


def test_label_columns_keep_the_requested_order():
    options = {"target_type": "regression", "label_column": "Y, x"}
    dataset = convert_table("path,x,width,y", ["1,8,2.5", "3,8,4.5"], **options)
    assert dataset.manifest.target.names == ("y", "x")
    assert dataset.records("train").targets.tolist() == [[2.5, 1], [4.5, 3]]


def test_caffe_list_with_floats_allows_spaces_in_paths():
    write_images(".", ["my cat.png", "my dog.png"])
    Path("list.txt").write_text("my cat.png 0,5 7\nmy dog.png -1,25  8\n")
    dataset = datatools.convert("list.txt", target_type="regression")
    assert dataset.manifest.target.names == ("value1", "value2")
    assert dataset.records("train").targets.tolist() == [[0.5, 7], [-1.25, 8]]


@pytest.mark.parametrize(
    ("target_type", "header", "cells", "message"),
    [
        ("regression", "path,age", ["3", "NaN"], "line 3.* has a missing value"),
        ("regression", "path,age", ["3", "4 years"], "line 3.* is not a number"),
        ("regression", "path,age", ["3", "1e39"], "too large"),
        ("regression", "path,price", ["950", "1.250"], 'line 3.*"1.250" is ambiguous'),
        ("regression", "path,price", ["1,5", "2,5"], "line 2 has more cells"),
        ("regression", "path,x,y", ["1,5", "2,5"], "several columns.*--label-column A,B"),
        ("multilabel", "path,tags", ["a b", "N/A"], "line 3.*missing value"),
        ("multilabel", "path,tags", ["cat sun", "Cat"], "differ only in letter case"),
        ("multilabel", "path,a,b", ["1,0", "0,1", "1,-1"], 'neither 0 nor 1 in the column "b"'),
    ],
)
def test_invalid_target_is_named(target_type, header, cells, message):
    with pytest.raises(DataError, match=message):
        convert_table(header, cells, target_type=target_type)


@pytest.mark.parametrize(
    ("header", "cells", "target_type", "class_count"),
    [
        ("path,label", [0.5, 1.5, 1.5, 10], "regression", 3),
        ("path,label", [-30, -10, 0, 10], "regression", 4),
        ("path,label", range(18, 40, 2), "regression", 39),
        ("path,age", [0, 1, 2, 12], "regression", 13),
        ("path,label", ["cat", "dog", "cat dog"], "multilabel", 3),
        ("path,label", ["cat;tabby", "cat;persian"], "multilabel", 2),
        ("path,label", ["3 7", "1 2"], "multilabel", 2),
        ("path,tags", ["cat tabby", "dog pug"], "multilabel", 2),
    ],
)
def test_non_class_labels_need_the_option(header, cells, target_type, class_count):
    with pytest.raises(DataError, match=f"--target-type {target_type}"):
        convert_table(header, cells, skip_bad=True)
    assert len(convert_table(header, cells, target_type="class").manifest.classes) == class_count


@pytest.mark.parametrize(
    ("header", "separator", "cells"),
    [
        ("", " ", range(18, 40, 2)),
        ("path,class_id", ",", range(18, 40, 2)),
        ("path,label", ",", range(12)),
        ("path,label", ",", ['"pepper, healthy"', '"pepper, spot"', "apple", "corn", "grape"]),
        ("path,label", ",", ["apple", "red apple", "green apple"]),
        ("path,label", ",", [f"{rank} of {suit}" for rank in "ABC" for suit in "xyz"]),
        ("path,label", ",", ['"tench, Tinca tinca"', '"goldfish, Carassius auratus"']),
    ],
)
def test_class_labels_need_no_option(header, separator, cells):
    dataset = convert_table(header, cells, separator=separator)
    assert dataset.manifest.target.type == "class"
    assert len(set(dataset.records("train").labels)) == len(cells)
