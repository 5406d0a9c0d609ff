"""Converting CSV tables of pixels."""

import pytest

import datatools
from datatools.errors import DataError
from tests.support.images import write_list
from tests.support.sources import GRAY_IMAGES, LABELS, assert_same_records, write_archive

ROWS = [list(map(str, image.ravel())) for image in GRAY_IMAGES]
HEADER = ",".join(f"pixel{index}" for index in range(64))


def format_rows(template, separator=","):
    rows = zip(LABELS, ROWS, strict=True)
    return "".join(template.format(label, separator.join(row)) + "\n" for label, row in rows)


KAGGLE = f"label,{HEADER}\n" + format_rows("{},{}")
TABLES = {
    "kaggle": KAGGLE,
    "spreadsheet": "\ufeffDigits\n\n" + KAGGLE.replace(",", ";").replace("\n", ";\r\n"),
    "decimal_commas": f"label;{HEADER.replace(',', ';')}\n" + format_rows("{};{},0", ",0;"),
    "pandas_index": f",{HEADER},class\n" + format_rows("7,{1},{0}"),
    "numbered_header": f"{HEADER.replace('pixel', '')},label\n" + format_rows("{1},{0}"),
    "reversed_columns": "\n".join(",".join(row.split(",")[::-1]) for row in KAGGLE.split()),
    "label_first": format_rows("{},{}"),
    "label_last": format_rows("{1} {0}", " "),
    "one_cell": "emotion,pixels\n" + format_rows("{},{}", " "),
    "list_in_cell": "label,pixels\n" + format_rows('{},"[{}]"', ", "),
}


@pytest.mark.parametrize("name", TABLES)
def test_table_gives_the_records_of_class_directories(name):
    dataset = datatools.convert(write_list("digits.csv", TABLES[name]))
    assert_same_records(dataset, images=GRAY_IMAGES, classes=("0", "1"))


def test_fer2013_usage_gives_the_splits():
    usages = ("Training", "PublicTest", "PrivateTest")
    text = "emotion,pixels,Usage\n" + "".join(format_rows("{},{}," + u, " ") for u in usages)
    dataset = datatools.convert(write_list("fer2013.csv", text))
    for split in ("train", "val", "test"):
        assert_same_records(dataset, split, GRAY_IMAGES, ("0", "1"))


@pytest.mark.parametrize("cells", [ROWS[0][1:], ["", *ROWS[0][1:]], ["x", *ROWS[0][1:]]])
def test_invalid_row_is_named_or_skipped(cells):
    path = write_list("digits.csv", f"{KAGGLE}1,{','.join(cells)}")
    with pytest.raises(DataError, match="line 8 does not have 64 numbers"):
        datatools.convert(path)
    assert datatools.convert(path, skip_bad=True).manifest.splits["train"].count == 6


def test_invalid_first_row_is_not_read_as_the_header():
    text = "emotion,pixels\n0,1 2 3\n" + format_rows("{},{}", " ")
    with pytest.raises(DataError, match="line 2 does not have 64 numbers"):
        datatools.convert(write_list("fer2013.csv", text))


def test_unlabelled_test_table_in_a_kaggle_archive_is_refused_or_skipped():
    tables = {"train.csv": KAGGLE, "test.csv": f"{HEADER}\n" + format_rows("{1}")}
    path = write_archive("digits.zip", tables | {"sample_submission.csv": "ImageId,Label"})
    with pytest.raises(DataError, match="the test split is unlabelled"):
        datatools.convert(path)
    assert list(datatools.convert(path, skip_bad=True).manifest.splits) == ["train"]


def test_table_without_labels_is_refused():
    with pytest.raises(DataError, match="no column of labels"):
        datatools.convert(write_list("test.csv", f"{HEADER}\n" + format_rows("{1}")))
