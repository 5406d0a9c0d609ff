"""Converting directories with `metadata.csv` or `metadata.jsonl`."""

import json
from pathlib import Path

import pytest

import datatools
from datatools.errors import DataError
from tests.support.sources import FILES, add_prefix, assert_same_records, write_archive

FLAT_FILES = {name[4:]: content for name, content in FILES.items()}


def build_metadata(suffix, prefixes=("",), column="label"):
    rows = [(prefix + name[4:], name[:3]) for prefix in prefixes for name in FILES]
    if suffix == "csv":
        lines = [f"file_name,{column}", *map(",".join, rows)]
    else:
        lines = [json.dumps({"file_name": name, column: label}) for name, label in rows]
    return {f"metadata.{suffix}": "\n".join(lines).encode()}


def write_directory(files):
    for name, content in add_prefix("pets/", files).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)
    return "pets"


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_each_split_directory_has_its_metadata(suffix):
    files = FLAT_FILES | build_metadata(suffix)
    files = add_prefix("train/", files) | add_prefix("test/", files)
    for source in (write_directory(files), write_archive("zipped.tar.gz", files)):
        assert_same_records(datatools.convert(source), "test")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_top_level_metadata_keeps_split_directories_apart(suffix):
    files = add_prefix("train/", FLAT_FILES) | add_prefix("test/", FLAT_FILES)
    dataset = datatools.convert(
        write_directory(files | build_metadata(suffix, ("train/", "test/")))
    )
    assert_same_records(dataset, "train")
    assert_same_records(dataset, "test")


def test_captions_do_not_replace_class_directories():
    source = write_directory(FILES | {"metadata.csv": b"file_name,text\ncat/0.png,a photo"})
    assert_same_records(datatools.convert(source))


def test_invalid_json_line_is_named_or_skipped():
    lines = build_metadata("jsonl", column="species")["metadata.jsonl"]
    source = write_directory(FLAT_FILES | {"metadata.jsonl": lines + b'\n\n{"file_name": '})
    with pytest.raises(DataError, match="line 8 is not one JSON object"):
        datatools.convert(source)
    assert_same_records(datatools.convert(source, skip_bad=True))


def test_image_column_selects_among_path_columns():
    rows = "".join(f"0.png,{name[4:]},{name[:3]}\n" for name in FILES)
    table = f"mask_file_name,photo_file_name,label\n{rows}".encode()
    source = write_directory(FLAT_FILES | {"metadata.csv": table})
    assert_same_records(datatools.convert(source, image_column="photo_file_name"))
