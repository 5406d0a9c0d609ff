"""Converting zip and tar archives."""

import io
import os
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools.conversion.resolver import resolve_dataset
from datatools.errors import DataError
from datatools.sources.archive import base
from tests.support.images import encode_file, read_classes_by_filename, read_images, write_list
from tests.support.sources import (
    CLASSES,
    FILES,
    IMAGES,
    LABELS,
    NAMES,
    add_prefix,
    assert_same_records,
    write_archive,
)

LITTER = {"__MACOSX/pets/cat/._0.png": b"x", "pets/cat/.DS_Store": b"x", "README.md": b"x"}
REVERSED_FILES = dict(reversed(FILES.items()))
TABLE = "path,label\n" + "".join(f"images/{name[4:]},{name[:3]}\n" for name in NAMES)
FLAT_FILES = {f"images/{name[4:]}": content for name, content in REVERSED_FILES.items()}


@pytest.mark.parametrize("suffix", ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst"])
def test_archive_gives_the_records_of_its_directory(suffix):
    path = write_archive(f"pets.{suffix}", add_prefix("pets/", REVERSED_FILES) | LITTER)
    dataset = datatools.convert(path)
    assert dataset.manifest.name == "pets"
    assert list(read_classes_by_filename(dataset)) == NAMES
    assert_same_records(dataset)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_LZMA])
def test_zip_is_identified_by_content(compression):
    path = write_archive("pets.zip", REVERSED_FILES, compression).rename("download")
    assert_same_records(datatools.convert(path))


@pytest.mark.parametrize("name", ["pets.zip", "pets.tar.gz"])
def test_split_directories_and_class_order_are_read(name):
    files = add_prefix("./a/a/valid/") | add_prefix("./a/a/train/")
    dataset = datatools.convert(write_archive(name, files | {"a/a/classes.txt": b"dog\ncat"}))
    assert dataset.manifest.classes == ("dog", "cat")
    assert dataset.records("val").labels.tolist() == (1 - LABELS).tolist()


@pytest.mark.parametrize("name", ["pets.zip", "pets.tar.gz"])
@pytest.mark.parametrize("table", [TABLE, TABLE.replace(".png", "")])
def test_table_in_an_archive_labels_its_images(name, table):
    path = write_archive(name, FLAT_FILES | {"labels.csv": table.encode()})
    assert_same_records(datatools.convert(path))


def test_lists_named_after_splits_become_splits():
    content = TABLE.partition("\n")[2].replace(",", " ").encode()
    path = write_archive("pets.zip", FLAT_FILES | {"train.txt": content, "val.txt": content})
    assert_same_records(datatools.convert(path), "val")


def test_source_and_root_may_lead_into_an_archive():
    tables = {"a.csv": TABLE.encode(), "b.csv": TABLE.replace("images/", "").encode()}
    path = write_archive("pets.tar.gz", FLAT_FILES | tables)
    with pytest.raises(DataError, match=r"give its path as the source: pets.tar.gz/a.csv"):
        datatools.convert(path)
    assert_same_records(resolve_dataset("pets.tar.gz/a.csv"))
    assert_same_records(datatools.convert(path / "b.csv", root=path / "images"))
    assert_same_records(datatools.convert(write_list("outer.csv", TABLE), root=path))
    with pytest.raises(DataError, match=r'c\.csv does not exist; the archive has "a\.csv"'):
        datatools.convert(path / "c.csv")


def test_array_files_in_an_archive_are_read():
    files = {}
    for name, array in {"x.npy": IMAGES, "y.npy": np.take(CLASSES, LABELS)}.items():
        np.save(buffer := io.BytesIO(), array)
        files[f"pets/{name}"] = buffer.getvalue()
    assert_same_records(datatools.convert(write_archive("pets.zip", files)))


@pytest.mark.parametrize("name", ["pets.zip", "pets.tar.gz"])
def test_invalid_member_is_named_or_skipped(name):
    path = write_archive(name, {"dog/bad.png": b"text"} | REVERSED_FILES)
    with pytest.raises(DataError, match=f"{name}/dog/bad.png is not an image"):
        datatools.convert(path)
    assert_same_records(datatools.convert(path, skip_bad=True))
    np.testing.assert_array_equal(
        read_images(datatools.convert(path, skip_bad=True, encoded=True, force=True)), IMAGES
    )


def test_bit_depth_is_measured_in_a_compressed_tar():
    files = {f"a/{n}.png": encode_file(np.full((4, 4), n, np.uint16)) for n in (4095, 1024)}
    dataset = datatools.convert(write_archive("scans.tar.gz", add_prefix("scans/", files)))
    assert read_images(dataset)[:, 0, 0, 0].tolist() == [64, 255]


def test_changed_archive_is_converted_again():
    first = resolve_dataset(write_archive("pets.tar", FILES))
    assert resolve_dataset("pets.tar").path == first.path
    os.utime(write_archive("pets.tar", FILES | {NAMES[0]: FILES[NAMES[1]]}), (0, 0))
    np.testing.assert_array_equal(read_images(resolve_dataset("pets.tar"))[0], IMAGES[1])


@pytest.mark.parametrize(
    ("name", "length"),
    [("a.zip", -30), ("a.tar", 1024), ("a.tar", 1100), ("a.tar", 1700), ("a.tar.gz", -4)],
)
def test_truncated_archive_is_refused(name, length):
    path = write_archive(name, FILES)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(DataError, match="is truncated, damaged"):
        datatools.convert(path, skip_bad=True)


def test_zip_member_with_a_wrong_checksum_is_refused():
    path = write_archive("pets.zip", FILES, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(FILES[NAMES[0]], FILES[NAMES[0]][:-1] + b"!"))
    with pytest.raises(DataError, match=r"cat/0\.png is damaged in its archive"):
        datatools.convert(path)


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("RATIO_EXEMPT_BYTES", "over the limit of 200 times its size"),
        ("MAX_EXPANDED_BYTES", "expands to more than the limit"),
        ("MAX_MEMBER_COUNT", "over the limit of 1 members"),
    ],
)
def test_archive_over_a_limit_is_refused(name, limit, message, monkeypatch):
    monkeypatch.setattr(base, limit, 1)
    with pytest.raises(DataError, match=message):
        datatools.convert(write_archive(name, FILES | {"cat/blank.bmp": bytes(2 << 20)}))


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("a/" * 40 + "0.png", "limit of 32 nested directories"),
        ("../cat/0.png", "outside the archive"),
        ("pets/train_lmdb/data.mdb", "is an LMDB, which must be a file on disk"),
    ],
)
def test_unsupported_member_is_refused(member, message):
    with pytest.raises(DataError, match=message):
        datatools.convert(write_archive("a.zip", {member: FILES[NAMES[0]]}))


def test_nested_archives_are_refused():
    inner = write_archive("inner.zip", FILES).read_bytes()
    with pytest.raises(DataError, match="an archive inside an archive"):
        datatools.convert(write_archive("a.tar", {"train.zip": inner, "test.zip": inner}))


def test_links_are_followed_only_inside_the_archive():
    def add_link(target):
        info = tarfile.TarInfo("dog/9.png")
        info.type, info.linkname = tarfile.SYMTYPE, target
        with tarfile.open(write_archive("pets.tar", FILES), "a") as archive:
            archive.addfile(info)

    add_link("../cat/0.png")
    np.testing.assert_array_equal(read_images(datatools.convert("pets.tar"))[-1], IMAGES[0])
    Path("outside.png").write_bytes(FILES[NAMES[0]])
    add_link("../../outside.png")
    with pytest.raises(DataError, match="not a file in the archive"):
        datatools.convert("pets.tar")


@pytest.mark.parametrize(
    ("image_size", "extra_files", "expected_size"),
    [
        (12, {}, (8, 10)),
        (9, {}, (9, 9)),
        (12, {"dog/9.png": encode_file(IMAGES[0, :4])}, (12, 12)),
    ],
)
def test_image_size_applies_to_large_or_mixed_images(image_size, extra_files, expected_size):
    path = write_archive("pets.tar.gz", FILES | extra_files)
    assert resolve_dataset(path, image_size=image_size).manifest.shape[:2] == expected_size
