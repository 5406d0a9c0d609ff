"""Tables of noise images with tags, numbers and groups."""

from pathlib import Path

import datatools
from tests.support.data import read_lmdb_items
from tests.support.images import write_images


def write_table(header, cells, path="table.csv", first_id=0, separator=","):
    """Write the images `<id>.png`, and a table with each one's path followed by its `cells`."""
    names = [f"{image_id}.png" for image_id in range(first_id, first_id + len(cells))]
    write_images(".", names, first_id)
    lines = [f"{name}{separator}{row}" for name, row in zip(names, cells, strict=True)]
    Path(path).write_text("\n".join([header, *lines] if header else lines), encoding="utf-8")
    return path


def convert_table(header, cells, path="table.csv", first_id=0, separator=",", **options):
    table = write_table(header, cells, path, first_id, separator)
    return datatools.convert(table, **{"out": "out"} | options)


def read_image_ids(dataset, split):
    """Return the id of each record's image, from its key."""
    keys = (key for key, _ in read_lmdb_items(dataset.get_lmdb_path(split)))
    return [int(key.partition(b"_")[2].removesuffix(b".png")) for key in keys]


def read_targets_by_id(dataset):
    return {
        image_id: target
        for split in dataset.manifest.splits
        for image_id, target in zip(
            read_image_ids(dataset, split), dataset.records(split).targets.tolist(), strict=True
        )
    }


def read_splits_by_id(dataset):
    splits = dataset.manifest.splits
    return {image_id: split for split in splits for image_id in read_image_ids(dataset, split)}
