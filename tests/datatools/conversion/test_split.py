"""`--split` and `--shuffle`."""

from collections import Counter

import numpy as np

import datatools
from tests.support.data import (
    snapshot_directory,
    write_files,
)
from tests.support.images import (
    encode_file,
    generate_noise,
    read_classes_by_filename,
    read_images,
    write_classes,
)

FRACTIONS = {"val": 0.1, "test": 0.1}


def count_splits_per_image(dataset):
    split_counts = Counter()
    for split in dataset.manifest.splits:
        split_counts.update({image.tobytes() for image in read_images(dataset, split)})
    return set(split_counts.values())


def test_split_is_stratified_and_seeded():
    write_classes("photos", cat=50, dog=20)
    first, same, other = (
        datatools.convert("photos", split=FRACTIONS, seed=seed, out=f"out{n}")
        for n, seed in enumerate((None, 0, 1))
    )
    counts = {name: split.class_counts for name, split in first.manifest.splits.items()}
    assert counts == {"train": (40, 16), "val": (5, 2), "test": (5, 2)}
    assert snapshot_directory(first.path) == snapshot_directory(same.path)
    assert read_classes_by_filename(first, "val") != read_classes_by_filename(other, "val")
    labelled_files = [
        pair for split in counts for pair in read_classes_by_filename(first, split).items()
    ]
    assert len({name for name, class_name in labelled_files if name.startswith(class_name)}) == 70
    np.testing.assert_allclose(first.read_mean_image(), read_images(first).mean(0), rtol=1e-6)


def test_copies_of_an_image_stay_in_one_split():
    write_classes("photos", cat=30)
    write_files(
        "photos", {f"dog/{n}.bmp": encode_file(generate_noise(n), "BMP") for n in range(30)}
    )
    assert count_splits_per_image(datatools.convert("photos", split={"val": 0.5})) == {1}


def test_shuffle_mixes_classes_and_keeps_each_record():
    write_classes("photos", cat=20, dog=20)
    ordered, shuffled = (
        datatools.convert("photos"),
        datatools.convert("photos", shuffle=True, out="m"),
    )
    assert read_classes_by_filename(shuffled) == read_classes_by_filename(ordered)
    assert 0 < shuffled.records("train").labels[:20].sum() < 20
