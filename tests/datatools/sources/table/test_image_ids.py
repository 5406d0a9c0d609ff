"""Tables that refer to images by ID."""

from pathlib import Path

import pytest

import datatools
from datatools.core.error_policy import ErrorPolicy
from datatools.errors import DataError
from datatools.sources.base import ReaderContext
from datatools.sources.table.reader import index_table
from tests.support.images import read_classes_by_filename, write_images, write_list

ROW_COUNT = 12
NAMES = [f"{index}.jpg" for index in range(ROW_COUNT)]


@pytest.fixture(autouse=True)
def image_files(tmp_path):
    write_images(tmp_path, NAMES)


def write_table(header, *columns, separator=",", name="table.csv"):
    rows = [separator.join(map(str, row)) for row in zip(*columns, strict=True)]
    return write_list(name, "\n".join([header, *rows] if header else rows))


def read_labels(path, label_column=None):
    context = ReaderContext(Path(), ErrorPolicy(), label_column=label_column)
    (split_index,) = index_table(path, None, context).values()
    return [(item.name.decode(), item.label) for item in split_index.iterate_items()]


@pytest.mark.parametrize("header", [",id,label", "index,image_id,label", "row,Bild,label"])
def test_numeric_ids_are_distinguished_from_row_numbers_and_labels(header):
    path = write_table(header, range(12), range(11, -1, -1), "012" * 4)
    assert read_labels(path) == list(zip(reversed(NAMES), "012" * 4, strict=True))


def test_ids_may_have_dots_directories_and_any_extension():
    write_images("train", "1.2.840.PNG sub/b.jpeg c.jpg")
    path = write_list("ids.csv", "id,breed\n1.2.840,pug\nsub/b,collie\nc,pug")
    expected = {"1.2.840.PNG": "pug", "sub/b.jpeg": "collie", "c.jpg": "pug"}
    assert read_classes_by_filename(datatools.convert(path, root="train")) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,breed\nmissing,akita\n0,pug\n2,pug", "line 2: missing does not exist"),
        ("id,breed\n0,pug\n1,pug", 'line 3: "1" could be 1.jpg or 1.png'),
    ],
)
def test_id_must_match_exactly_one_file(text, message):
    write_images(".", "1.png")
    with pytest.raises(DataError, match=message):
        datatools.convert(write_list("ids.csv", text))
    assert not Path("data").exists()
