"""The syntaxes of class files."""

import pytest

import datatools
from datatools.errors import DataError
from datatools.sources.labels import class_files
from tests.support.images import read_classes_by_filename, write_images, write_list

CLASS_NAMES = ("Gull", "Arctic tern", "Wren")


def convert_labels(labels, class_text, **options):
    names = [f"{index}.png" for index in range(len(labels))]
    write_images(".", names)
    lines = [f"{name} {label}" for name, label in zip(names, labels, strict=True)]
    path = write_list("train.txt", "\n".join(lines))
    dataset = datatools.convert(path, classes=write_list("names.txt", class_text), **options)
    return list(read_classes_by_filename(dataset).values())


@pytest.mark.parametrize("first_label", [0, 1])
@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{name}"),
        ("Class names:", "{name}"),
        ("species", "{name}"),
        ("", "{label} {name}"),
        ("", "{label}. {name}"),
        ("", "{name} {label}"),
        ("", "{name}={label}"),
        ("id name", "{label} {name}"),
        ("names:", "  {label}: '{name}'"),
        ("ClassId,SignName", "{label},{name}"),
        ("Nr;Vogel", "{label};{name}"),
        ("Vogel\tNummer", "{name}\t{label}"),
        ("name,count", "{name},50{label}"),
        ("habitat,class_id,class_name", 'coast,{label},"{name}"'),
    ],
)
def test_every_line_format_maps_labels_to_names(header, line, first_label):
    lines = [line.format(label=n, name=name) for n, name in enumerate(CLASS_NAMES, first_label)]
    labels = [first_label + index for index in (2, 0, 1)]
    assert convert_labels(labels, "\n".join([header, *lines])) == ["Wren", "Gull", "Arctic tern"]


@pytest.mark.parametrize(
    "text",
    [
        '["Gull",\n "Arctic tern", "Wren"]',
        '{"2": "Wren", "0": "Gull", "1": "Arctic tern"}',
        "{'Wren': 2,\n 'Gull': 0,\n 'Arctic tern': 1}",
    ],
)
def test_json_and_python_literals_are_parsed(text):
    assert class_files.read_class_names(write_list("names", text)) == CLASS_NAMES


@pytest.mark.parametrize(
    "names",
    [
        ("Stage 0", "Stage 1", "Stage 2"),
        ("1 star", "2 stars", "3 stars"),
        ("Boeing 737", "Airbus 320"),
        ("normal", "type 1", "type 2"),
        ("target", "background"),
        ("tench, Tinca tinca", "goldfish, Carassius auratus"),
    ],
)
def test_numbers_and_commas_inside_names_are_retained(names):
    assert class_files.read_class_names(write_list("names", "\n".join(names))) == names


def test_header_in_classes_txt_is_not_a_class():
    source = write_images("photos", "cat/a.png dog/b.png")
    write_list("photos/classes.txt", "name\ndog\ncat")
    assert datatools.convert(source).manifest.classes == ("dog", "cat")


def test_names_are_aligned_with_output_count():
    path = write_list("names", "1 Gull\n2 Tern")
    assert class_files.read_class_names(path, 2) == ("Gull", "Tern")
    assert class_files.read_class_names(path, 3) == ("0", "Gull", "Tern")


@pytest.mark.parametrize(
    "text",
    [
        "tabby cat\ndog\n鳥",
        "\ufefftabby cat \r\n dog\r\n\r\n鳥\r\n\r\n",
        "tabby cat\n\ndog\n\n鳥\n",
        'My classes\n\nName\n"tabby cat",\ndog,\n鳥,',
        "0 tabby cat\n1 dog\n2 鳥",
        "id;name\n1;dog\n0;tabby cat\n2;鳥",
        "tabby cat: 0\ndog: 1\n鳥: 2",
    ],
)
def test_whitespace_titles_and_headers_are_ignored(text):
    assert class_files.read_class_names(write_list("classes", text)) == ("tabby cat", "dog", "鳥")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "is empty"),
        ("1,cat\n1,dog", "label 1 to more than one name"),
        ("0,cat\ndog\n2,cow", 'line 2: "dog" has no label'),
        ("Animals\n\ncat\ndog", "may be a title"),
    ],
)
def test_ambiguous_class_file_is_rejected(text, message):
    with pytest.raises(DataError, match=message):
        class_files.read_class_names(write_list("classes", text))
