"""Selecting the label column of a table."""

import random

import pytest

import datatools
from datatools.caffe_tools.listfile import read_image_list
from datatools.core.error_policy import ErrorPolicy
from datatools.errors import DataError
from datatools.sources.base import ReaderContext
from datatools.sources.table.reader import index_table
from tests.support.images import read_classes_by_filename, write_images, write_list

ROW_COUNT = 12
NAMES = [f"{index}.jpg" for index in range(ROW_COUNT)]
BREEDS = ["collie", "pug", "akita"] * 4


@pytest.fixture(autouse=True)
def image_files(tmp_path):
    write_images(tmp_path, NAMES)


def write_table(header, *columns, separator=",", name="table.csv"):
    rows = [separator.join(map(str, row)) for row in zip(*columns, strict=True)]
    return write_list(name, "\n".join([header, *rows] if header else rows))


def read_labels(path, label_column=None):
    context = ReaderContext(path.parent, ErrorPolicy(), label_column=label_column)
    (split_index,) = index_table(path, None, context).values()
    return [(item.name.decode(), item.label) for item in split_index.iterate_items()]


def encode_one_hot(labels, class_count, spellings="01"):
    return [[spellings[label == index] for label in labels] for index in range(class_count)]


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("file,width", [8] * 12),
        ("file,Image Width (px)", [0, 1] * 6),
        ("file,patient_id", ["p1", "p2"] * 6),
        ("file,Breite", [640, 800, 1024] * 4),
        ("", [640, 800] * 6),
        ("", range(12)),
        ("", range(1, 13)),
        ("", [0.5, 0.25] * 6),
        ("", ["2024-05-01", "2024-05-02"] * 6),
        ("", ["train", "test"] * 6),
        ("file,title", [f"photo {letter}" for letter in "abcdefghijkl"]),
    ],
)
def test_single_metadata_column_is_rejected(header, values):
    path = write_table(header, NAMES, values)
    with pytest.raises(DataError, match=r"no column could hold the label: column.*--label-column"):
        read_labels(path)
    assert read_labels(path, "2") == list(zip(NAMES, map(str, values), strict=True))


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_row_numbers_before_paths_are_rejected(separator):
    with pytest.raises(DataError, match="column 1 holds row numbers"):
        read_labels(write_table("", range(1, 13), NAMES, separator=separator, name="images.txt"))


@pytest.mark.parametrize("labels", [range(12), [207, 281] * 6])
def test_caffe_list_values_are_always_labels(labels):
    path = write_table("", NAMES, labels, separator=" ", name="train.txt")
    assert [label for _, label in read_labels(path)] == list(map(str, labels))
    assert read_image_list(path, "").labels == list(labels)
    assert read_image_list(write_table("", NAMES, labels), "").labels == list(labels)


@pytest.mark.parametrize(
    ("header", "other_values"),
    [
        ("file,width,breed", [8] * 12),
        ("file,n,Rasse", range(12)),
        ("file,Remarks,breed", ["ok"] * 12),
        ("file,site,class", "ab" * 6),
    ],
)
def test_label_column_is_selected_by_heading_or_values(header, other_values):
    path = write_table(header, NAMES, other_values, BREEDS)
    assert read_labels(path) == list(zip(NAMES, BREEDS, strict=True))


def test_label_column_option_selects_by_heading_or_number():
    path = write_table("file,Color,Breed", NAMES, ["red", "tan"] * 6, BREEDS)
    with pytest.raises(DataError, match=r'column "Color", column "Breed".*--label-column'):
        datatools.convert(path)
    dataset = datatools.convert(path, label_column="BREED")
    assert read_classes_by_filename(dataset) == dict(zip(NAMES, BREEDS, strict=True))
    path = write_table("", NAMES, BREEDS, [640] * 12, separator=" ", name="list.txt")
    assert read_labels(path, "2") == list(zip(NAMES, BREEDS, strict=True))


@pytest.mark.parametrize(
    ("source", "label_column", "message"),
    [
        ("table.csv", "bred", 'matches no columns .* "file", "breed"'),
        ("table.csv", "3", "number from 1 to 2"),
        ("table.csv", "File", "is the path column"),
        ("photos", "breed", "applies only to lists and tables"),
    ],
)
def test_invalid_label_column_is_rejected(source, label_column, message):
    write_table("file,breed", NAMES, BREEDS)
    write_images("photos", "cat/a.png")
    with pytest.raises(DataError, match=message):
        datatools.convert(source, label_column=label_column)


@pytest.mark.parametrize(
    "classes", ["W X Y Z", "target other", "yes no", "set label date", "0 1 2", "X Y"]
)
@pytest.mark.parametrize("spellings", ["01", ("0.00e+00", "1.0"), ("FALSE", "TRUE"), ("", "1")])
def test_one_hot_columns_become_classes(classes, spellings):
    classes = classes.split()
    labels = [index % len(classes) for index in range(ROW_COUNT)]
    random.Random(0).shuffle(labels)
    columns = encode_one_hot(labels, len(classes), spellings)
    path = write_table(",".join(["filename", "width", *classes]), NAMES, [8] * 12, *columns)
    dataset = datatools.convert(path)
    assert dataset.manifest.classes == tuple(classes)
    assert dataset.records("train").labels.tolist() == labels


@pytest.mark.parametrize("cell", ["1", "x"])
def test_invalid_one_hot_row_is_reported(cell):
    columns = encode_one_hot([0, 1, 2] * 4, 3)
    columns[1][3] = cell
    path = write_table("file,X,Y,Z", NAMES, *columns)
    with pytest.raises(DataError, match="line 5 needs a 1 in one class column"):
        datatools.convert(path)
    assert list(datatools.convert(path, skip_bad=True).manifest.splits["train"].class_counts) == [
        3,
        4,
        4,
    ]


def test_multilabel_table_is_rejected_even_with_skip_bad():
    path = write_table("file,cat,target,dog", NAMES, "110" * 4, "101" * 4, "011" * 4)
    with pytest.raises(DataError, match="line 2 has a 1 in 2 of the columns"):
        datatools.convert(path, skip_bad=True)


def test_binary_label_with_flag_column_is_not_one_hot():
    for header in ("file,label,blurry", "file,target,is_valid"):
        path = write_table(header, NAMES, "01" * 6, "10" * 6)
        assert [label for _, label in read_labels(path)] == list("01" * 6)


def test_column_of_split_names_assigns_splits():
    path = write_table("file,label,usage", NAMES, BREEDS, ["Training"] * 9 + ["Test"] * 3)
    assert list(read_classes_by_filename(datatools.convert(path), "test")) == NAMES[9:]
