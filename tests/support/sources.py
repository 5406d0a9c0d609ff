"""One small labelled image set, which the tests of each source reader store in its format."""

import io
import tarfile
import zipfile
from pathlib import Path

import numpy as np

import datatools
from tests.support.images import encode_file, generate_noise, read_images

CLASSES = ("cat", "dog")
LABELS = np.array([0, 0, 0, 1, 1, 1])
NAMES = [f"{CLASSES[label]}/{index}.png" for index, label in enumerate(LABELS)]
IMAGES = np.stack([generate_noise(seed, 8, 10) for seed in range(6)])
GRAY_IMAGES = np.stack([generate_noise(seed, channel_count=1) for seed in range(6)])
FILES = dict(zip(NAMES, map(encode_file, IMAGES), strict=True))


def add_prefix(prefix, files=FILES):
    return {prefix + name: content for name, content in files.items()}


def write_archive(path, files, compression=zipfile.ZIP_DEFLATED):
    """A zip, or a tar with the compression that its extension names, in the order of `files`."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", compression) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, f"w:{path.suffix[1:]}") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def assert_same_records(dataset, split="train", images=IMAGES, classes=CLASSES):
    """Compare with the arrays, and with the conversion of the same images in class directories."""
    for name, image in zip(NAMES, images, strict=True):
        Path("expected", name).parent.mkdir(parents=True, exist_ok=True)
        Path("expected", name).write_bytes(encode_file(image))
    expected = datatools.convert("expected", gray=images.ndim == 3, force=True).manifest
    assert dataset.manifest.splits[split].fingerprint == expected.splits["train"].fingerprint
    assert dataset.manifest.classes == classes
    np.testing.assert_array_equal(read_images(dataset, split).reshape(images.shape), images)
