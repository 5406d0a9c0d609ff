"""The formats of lists and tables."""

import unicodedata
from pathlib import Path

import pytest

import datatools
from datatools.errors import DataError
from tests.support.data import run_datatools_cli
from tests.support.images import read_classes_by_filename, write_images, write_list

NAMES = ["a.jpg", "my cat 2.jpg", "sub/é.jpg"]


@pytest.fixture(autouse=True)
def image_files(tmp_path):
    write_images(tmp_path / "set", NAMES)


def convert_list(text, name="list.txt", **options):
    return datatools.convert(write_list(f"set/{name}", text), **options)


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg 1\nmy cat 2.jpg 0\nsub/é.jpg 1",
        "\ufeffa.jpg 1\r\nmy cat 2.jpg 0\r\nsub/é.jpg 1\r\n",
        "a.jpg 1\rmy cat 2.jpg 0\rsub/é.jpg 1\r",
        " a.jpg   1 \n\nmy cat 2.jpg\t0\t\n \nsub/é.jpg \t 1\n\n",
        '# made in May\na.jpg 1.0\n"my cat 2.jpg" 0\n# more\nsub/é.jpg +1\n',
        "path label\na.jpg 1\nmy cat 2.jpg 0\nsub/é.jpg 1",
        "1 a.jpg\n0 my cat 2.jpg\n1 sub/é.jpg",
        "a.jpg,1\nmy cat 2.jpg,0\nsub/é.jpg,1",
        "Survey 2024;;\n;;\nDatei;Klasse;\na.jpg;1,0;\n;;\nmy cat 2.jpg;0;\nsub/é.jpg;1;\n",
        'sep=,\n"LABEL","File"\n"1","a.jpg"\n0, my cat 2.jpg\n1,sub/é.jpg',
        ",file,width,label\n0,a.jpg,8,1\n1,my cat 2.jpg,8,0\n2,sub/é.jpg,8,1",
        "file\tclass\na.jpg\t1\nmy cat 2.jpg\t0\nfile\tclass\nsub/é.jpg\t1",
    ],
)
@pytest.mark.parametrize("name", ["list.txt", "list.csv"])
def test_every_table_format_gives_the_same_labels(text, name):
    assert read_classes_by_filename(convert_list(text, name)) == dict(
        zip(NAMES, "101", strict=True)
    )


def test_windows_absolute_and_decomposed_paths_are_resolved():
    decomposed = unicodedata.normalize("NFD", "sub\\é.jpg")
    absolute = Path("set/a.jpg").absolute()
    assert len(convert_list(f"{decomposed} 0\n{absolute} 1\n./a.jpg 1").records("train")) == 3


def test_leading_slash_is_relative_to_root():
    write_list("list.txt", "/a.jpg 0\n/sub/é.jpg 1")
    assert len(datatools.convert("list.txt", root="set").records("train")) == 2


def test_quoted_separators_and_split_column_are_parsed():
    text = 'file,class,split\na.jpg,"dog, big",train\nmy cat 2.jpg,猫,Train\nsub/é.jpg,猫,valid'
    dataset = convert_list(text, "list.csv")
    assert dataset.manifest.classes == ("dog, big", "猫")
    assert read_classes_by_filename(dataset, "val") == {"sub/é.jpg": "猫"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a.jpg 1\nsub/é.jpg 3.6",
            'list.txt line 2: set/sub/é.jpg: its label "3.6" is not an integer',
        ),
        ("a.jpg 1\nsub/é.jpg x", 'line 2: .* "x" is not an integer'),
        ("a.jpg 1\nsub/é.jpg -1", "line 2: .* is not between 0 and"),
        ("a.jpg 1\nsub/é.jpg 99999999", "line 2: .* is not between 0 and"),
        ("a.jpg;1\nsub/é.jpg;1.000", "line 2: .* is not an integer"),
        ("a.jpg 1\nsub/é.jpg", "line 2 has no label"),
        ("sub/é.jpg\na.jpg 1", "line 1 has no label"),
        ("a.jpg,cat\nsub/é.jpg,N/A", "line 2: .* missing value"),
        ("a.jpg,cat\na.jpg,cat\nsub/é.jpg,big, dog", "line 3 has more cells"),
        ("a.jpg 1\nb.jpg 1", "line 2: set/b.jpg does not exist"),
        ("a.jgp 0\na.jpg 1", "line 1: set/a.jgp does not exist"),
        ("photo,cat\na.jpg,cat", "line 1: set/photo does not exist"),
    ],
)
def test_invalid_line_is_reported_unless_skip_bad(text, message):
    with pytest.raises(DataError, match=message):
        convert_list(text)
    assert not Path("data").exists()
    manifest = convert_list(text, skip_bad=True).manifest
    assert (manifest.skipped, manifest.splits["train"].count) == (1, text.count("\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "does not list images"),
        ("a.jpg\nsub/é.jpg", "lists images but no labels"),
        ("a.jpg,1,0\nsub/é.jpg,0,1", "several columns could hold the label"),
        ("id,path\n0,a.jpg\n1,sub/é.jpg", "no column could hold the label"),
        ("a.jpg,cat\nsub/é.jpg,Cat", r'"cat" \(.*line 1.*"Cat" \(.*line 2.* letter case'),
        ("a.jpg,cat\nsub/é.jpg,ｃａｔ.", "how they are typed"),
        ('a.jpg,cat\nsub/é.jpg,"dog\na.jpg,cat\n', "line 2"),
    ],
)
def test_invalid_list_leaves_no_output(text, message):
    with pytest.raises(DataError, match=message):
        convert_list(text)
    assert not Path("data").exists()


def test_missing_list_is_reported():
    assert "trian.txt does not exist" in run_datatools_cli("convert", "trian.txt").stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_non_utf8_encoding_is_rejected(encoding):
    Path("set/list.txt").write_bytes("sub/é.jpg 0\n".encode(encoding))
    with pytest.raises(DataError, match=r"Save it .* in UTF-8"):
        datatools.convert("set/list.txt")


def test_class_file_maps_numeric_and_text_labels():
    classes = write_list("classes", "dog\ncat\n7")
    for text in ("a.jpg 1\nsub/é.jpg 0", "a.jpg,Cat\nsub/é.jpg,dog"):
        assert convert_list(text, classes=classes).records("train").labels.tolist() == [1, 0]
    mixed = convert_list("a.jpg,7\nsub/é.jpg,cat", classes=classes, force=True)
    assert mixed.records("train").labels.tolist() == [2, 1]
    for text, message in (("a.jpg 3", "run from 0 to 2"), ("a.jpg,cow", "not among the names")):
        with pytest.raises(DataError, match=message):
            convert_list(text, classes=classes)


def test_numeric_labels_keep_their_values_across_splits(capsys):
    train, val = write_list("set/t.txt", "a.jpg 1"), write_list("set/v.txt", "sub/é.jpg 3")
    dataset = datatools.convert({"train": train, "val": val})
    assert dataset.manifest.classes == tuple("0123")
    assert dataset.records("val").labels.tolist() == [3]
    assert 'train split has no images of the class "0", "2", "3"' in capsys.readouterr().err


def test_pandas_index_is_not_a_label():
    with pytest.raises(DataError, match="no column could hold the label"):
        convert_list(",path\n0,a.jpg\n1,my cat 2.jpg", "index.csv")
