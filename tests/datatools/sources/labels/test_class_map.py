"""Mapping labels to classes."""

import pytest

import datatools
from datatools.errors import DataError
from tests.support.images import read_classes_by_filename, write_images, write_list


def convert_labels(labels, class_text, **options):
    names = [f"{index}.png" for index in range(len(labels))]
    write_images(".", names)
    lines = [f"{name} {label}" for name, label in zip(names, labels, strict=True)]
    path = write_list("train.txt", "\n".join(lines))
    dataset = datatools.convert(path, classes=write_list("names.txt", class_text), **options)
    return list(read_classes_by_filename(dataset).values())


def test_labels_may_have_gaps():
    assert convert_labels([13, 1], "1,person\n2,bicycle\n13,stop sign") == ["stop sign", "person"]


@pytest.mark.parametrize("skip_bad", [False, True])
@pytest.mark.parametrize(
    ("labels", "class_text"),
    [
        ([0, 1, 2], "1 Gull\n2 Tern\n3 Wren"),
        ([1, 2, 3], "0 Gull\n1 Tern\n2 Wren"),
        ([1, 3], "Gull\nTern\nWren"),
        ([0, 1, 2], "Gull\nWren"),
    ],
)
def test_offset_labels_cannot_be_skipped(labels, class_text, skip_bad):
    with pytest.raises(DataError, match="has no class") as error:
        convert_labels(labels, class_text, skip_bad=skip_bad)
    assert "--skip-bad" not in str(error.value)


def test_unrecognized_heading_is_rejected():
    with pytest.raises(DataError, match='"Animal" may be a header'):
        convert_labels([0, 1], "Animal\ncat\ndog")


def test_out_of_range_label_can_be_skipped():
    assert convert_labels([1, 99, 2], "1 Gull\n2 Tern", skip_bad=True) == ["Gull", "Tern"]


def test_repeated_names_are_separate_classes():
    expected = ["crane (0)", "kettle", "crane (2)"]
    assert convert_labels([0, 1, 2], "crane\nkettle\ncrane") == expected
    with pytest.raises(DataError, match='has "crane" more than once'):
        convert_labels(["crane", "kettle"], "crane\nkettle\ncrane", skip_bad=True, out="other")


@pytest.mark.parametrize(
    "text",
    [
        "n03126707 crane\nn02012849 crane",
        "n03126707\tcrane\nn02012849\tcrane",
        '{"0": ["n03126707", "crane"], "1": ["n02012849", "crane"]}',
    ],
)
def test_synset_ids_match_directory_names(text):
    source = write_images("photos", "n02012849/a.png n03126707/b.png")
    dataset = datatools.convert(source, classes=write_list("synsets.txt", text))
    assert dataset.manifest.classes == ("n03126707 crane", "n02012849 crane")
    assert dataset.records("train").labels.tolist() == [1, 0]
