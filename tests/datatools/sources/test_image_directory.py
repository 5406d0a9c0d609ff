"""Directories of class directories."""

import unicodedata
from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools.errors import DataError
from tests.support.data import build_mnist_files, run_datatools_cli, write_files
from tests.support.images import read_classes_by_filename, write_classes, write_images, write_list


def write_tiny_imagenet():
    write_images("tiny/train", "n01/images/n01_0.JPEG n02/images/n02_0.JPEG")
    write_images("tiny", "val/images/val_0.JPEG val/images/val_1.JPEG test/images/test_0.JPEG", 2)
    write_list("tiny/train/n01/n01_boxes.txt", "n01_0.JPEG\t0\t1\t5\t6\n")
    annotations = "val_0.JPEG\tn02\t0\t1\t5\t6\nval_1.JPEG\tn01\t1\t0\t7\t7\n"
    write_list("tiny/val/val_annotations.txt", annotations)


def test_hidden_and_system_files_are_ignored():
    write_images("photos", "dog/b.png cat/2019/a.png .ipynb_checkpoints/c.png __MACOSX/cat/a.png")
    system_files = [
        ".DS_Store",
        "._a.png",
        "Thumbs.db",
        "Desktop.ini",
        "a.png:Zone.Identifier",
        "@eaDir/a.jpg",
    ]
    write_files(
        "photos", {"README.txt": b"Mine", **{f"cat/{name}": b"junk" for name in system_files}}
    )
    dataset = datatools.convert("photos")
    assert dataset.manifest.classes == ("cat", "dog")
    assert read_classes_by_filename(dataset) == {"cat/2019/a.png": "cat", "dog/b.png": "dog"}
    assert dataset.manifest.source == str(Path("photos").resolve())


def test_all_splits_share_one_class_map(capsys):
    write_images("photos", "Train/a/1 Train/b/2 Train/c/3 validation/a/4 validation/c/5")
    Path("photos/Train/d").mkdir()
    dataset = datatools.convert("photos")
    assert dataset.records("val").labels.tolist() == [0, 2]
    assert 'the val split has no images of the class "b", "d"' in capsys.readouterr().err
    result = run_datatools_cli(
        "convert", "val=photos/validation", "train=photos/Train", "--out", "o"
    )
    assert result.stdout == "o: 3 train, 2 val\n"
    assert datatools.open_dataset("o").manifest.find_difference(dataset.manifest) is None


def test_unicode_names_are_normalized():
    decomposed = unicodedata.normalize("NFD", "café")
    long_path = "/".join(["猫" * 80] * 3)
    write_images("写真", ["train/café/ü.png", f"train/кот/{long_path}", f"val/{decomposed}/ü.png"])
    dataset = datatools.convert("写真")
    assert (dataset.path, dataset.manifest.classes) == (Path("data/写真"), ("café", "кот"))
    assert list(read_classes_by_filename(dataset, "val").values()) == ["café"]


@pytest.mark.parametrize(
    ("names", "classes"),
    [("10/a 2/a 1/a", "1 2 10"), ("train/a bus/a", "bus train"), ("A/a a/a", "A a")],
)
def test_numeric_split_like_and_case_variant_names_are_classes(names, classes):
    assert " ".join(datatools.convert(write_images("photos", names)).manifest.classes) == classes


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("a.png b.png", "has no class directories"),
        ("cat/a.png b.png", "b.png is not in a class directory"),
        ("train/cat/a.png test/b.png", "test has no class directories"),
        ("train/cat/a.png extra/cat/b.png", "extra is next to"),
        ("train/cat/a.png val/Cat/b.png", "differ only in letter case"),
        ("cat/" + "deep/" * 40 + "a.png", "over the limit of 32 nested directories"),
    ],
)
def test_ambiguous_directory_layout_is_rejected(names, message):
    with pytest.raises(DataError, match=message):
        datatools.convert(write_images("photos", names))


def test_symlink_cycle_is_rejected():
    (write_images("photos", "cat/a.png") / "cat/loop").symlink_to(".")
    with pytest.raises(DataError, match="loop is a link to a directory that contains it"):
        datatools.convert("photos")


@pytest.mark.parametrize("out", [None, ".", "out/here"])
def test_output_directory_may_be_inside_source(monkeypatch, out):
    monkeypatch.chdir(write_classes("photos", cat=2, dog=1))
    formats = ["lmdb", "folders"]
    first, second = (datatools.convert(".", out=out, formats=formats) for _ in range(2))
    assert first == second
    assert (second.manifest.name, second.manifest.classes) == ("photos", ("cat", "dog"))


def test_image_directory_output_round_trips_labels():
    write_files("files", build_mnist_files()[0])
    first = datatools.convert("fashion-mnist", files_from="files", formats=["lmdb", "folders"])
    images = first.path / "fashion-mnist_images"
    for source in (images, {split: images / split for split in ("train", "test")}):
        second = datatools.convert(source, gray=True, out="second", force=True)
        assert second.manifest.classes == first.manifest.classes
        for name, class_name in read_classes_by_filename(second).items():
            assert class_name == first.manifest.classes[int(Path(name).stem) % 10]
    listed = datatools.convert(images / "train.txt", gray=True, classes=images / "classes.txt")
    np.testing.assert_array_equal(listed.records("train").labels, first.records("train").labels)


def test_tiny_imagenet_reads_validation_labels_from_annotations():
    write_tiny_imagenet()
    with pytest.raises(DataError, match=r'test split has 1 file without labels: "images"'):
        datatools.convert("tiny")
    named = datatools.convert({"train": "tiny/train", "val": "tiny/val"}, out="named")
    for dataset in (named, datatools.convert("tiny", skip_bad=True)):
        assert dataset.manifest.classes == ("n01", "n02")
        assert list(dataset.manifest.splits) == ["train", "val"]
        assert read_classes_by_filename(dataset, "val") == {
            "val_0.JPEG": "n02",
            "val_1.JPEG": "n01",
        }


def test_image_missing_from_annotations_is_reported():
    write_tiny_imagenet()
    write_images("tiny/val/images", "val_2.JPEG")
    with pytest.raises(DataError, match=r"val_2\.JPEG has no label in"):
        datatools.convert("tiny/val")


def test_one_hot_annotation_files_label_their_splits():
    write_images("export", "train/a.jpg train/b.jpg valid/c.jpg")
    write_list("export/train/_classes.csv", "filename, dog, cat\na.jpg, 0, 1\nb.jpg, 1, 0")
    write_list("export/valid/_classes.csv", "filename, cat, dog\nc.jpg, 1, 0")
    dataset = datatools.convert("export")
    assert dataset.manifest.classes == ("dog", "cat")
    assert read_classes_by_filename(dataset, "val") == {"c.jpg": "cat"}
