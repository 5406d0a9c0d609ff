"""Builds small image files, and reads back their records."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

import datatools
from datatools.formats.caffe_pb2 import Datum
from tests.support.data import read_lmdb_items, write_files, write_lmdb


def generate_noise(seed, height=8, width=8, channel_count=3):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, channel_count), np.uint8)
    return pixels[..., 0] if channel_count == 1 else pixels


def encode_file(image, file_format="PNG", **save_options):
    """The bytes of a file, from an array or a Pillow image."""
    buffer = io.BytesIO()
    pillow_image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    pillow_image.save(buffer, file_format, **save_options)
    return buffer.getvalue()


def build_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def write_images(directory, names, first_seed=0):
    """Different 8x8 PNG files, whatever their names say."""
    names = names.split() if isinstance(names, str) else names
    return write_files(
        directory,
        {name: encode_file(generate_noise(n)) for n, name in enumerate(names, first_seed)},
    )


def write_classes(directory, first_seed=0, **counts):
    names = [f"{name}/{first_seed + n}.png" for name, count in counts.items() for n in range(count)]
    return write_images(directory, names, first_seed)


def read_images(dataset, split="train"):
    records = dataset.records(split)
    return records.images(np.arange(len(records)))


def read_classes_by_filename(dataset, split="train"):
    """Each record's class, by the name in its key."""
    keys = [
        key.decode().partition("_")[2] for key, _ in read_lmdb_items(dataset.get_lmdb_path(split))
    ]
    labels = dataset.records(split).labels
    return {key: dataset.manifest.classes[label] for key, label in zip(keys, labels, strict=True)}


def write_list(path, text):
    Path(path).write_bytes(text.encode())
    return Path(path)


def write_records(path, images):
    """An LMDB with the channels of each image as they are, and its position as its label."""
    items = []
    for label, image in enumerate(images):
        pixels = np.atleast_3d(image).transpose(2, 0, 1)
        fields = dict(zip(("channels", "height", "width"), pixels.shape, strict=True))
        if pixels.dtype == np.uint8:
            record = Datum(**fields, label=label, data=pixels.tobytes())
        else:
            record = Datum(**fields, label=label, float_data=pixels.ravel().tolist())
        items.append((b"key%d" % label, record.SerializeToString()))
    return write_lmdb(path, items)


def convert_files(contents, directory="photos", **options):
    """Convert the given file contents as one class, in their order."""
    files = {f"class/{index:04d}.png": content for index, content in enumerate(contents)}
    return datatools.convert(write_files(directory, files), **options)


def downgrade_manifest(directory):
    """Rewrite a data set's `dataset.json` in format 1."""
    path = Path(directory, "dataset.json")
    fields = json.loads(path.read_bytes()) | {"format": 1}
    for name in ("earlier_resizes", "bit_depth", "bit_depth_override", "color_profile"):
        del fields[name]
    path.write_text(json.dumps(fields))
