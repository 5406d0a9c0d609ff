"""Converting WebDataset shards."""

import json

import pytest

import datatools
from datatools.errors import DataError
from tests.support.sources import (
    CLASSES,
    FILES,
    LABELS,
    NAMES,
    assert_same_records,
    write_archive,
)


def build_samples(indices, extension="cls"):
    files = {}
    for index in indices:
        fields = {"label": CLASSES[LABELS[index]], "age": index / 2, "owner": index // 2}
        label = str(LABELS[index]) if extension == "cls" else json.dumps(fields)
        files |= {f"{index}.png": FILES[NAMES[index]], f"{index}.{extension}": label.encode()}
    return files


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_shards_give_the_records_of_class_directories(suffix):
    write_archive(f"pets/pets-train-2.{suffix}", build_samples(range(4)))
    write_archive(f"pets/pets-train-10.{suffix}", build_samples(range(4, 6)))
    write_archive(f"pets/test/0.{suffix}", build_samples(range(6)))
    dataset = datatools.convert("pets")
    for split in ("train", "test"):
        assert_same_records(dataset, split, classes=("0", "1"))


def test_json_keys_are_columns():
    path = write_archive("pets.tar", build_samples(range(6), "json"))
    assert_same_records(datatools.convert(path))
    options = {"label_column": "age", "target_type": "regression", "group_column": "owner"}
    records = datatools.convert(path, force=True, **options).records("train")
    assert records.targets.ravel().tolist() == [0, 0.5, 1, 1.5, 2, 2.5]


def test_sample_without_a_label_is_named_or_skipped():
    path = write_archive("pets.tar", build_samples(range(6)) | {"x.png": FILES[NAMES[0]]})
    with pytest.raises(DataError, match=r"pets\.tar/x\.png has no label"):
        datatools.convert(path)
    assert_same_records(datatools.convert(path, skip_bad=True), classes=("0", "1"))
