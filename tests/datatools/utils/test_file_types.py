"""A file that is given in place of text is named by its type."""

import gzip
import io
import pickle
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from datatools.errors import DataError
from datatools.sources.labels.class_files import read_class_file
from tests.support.images import encode_file, generate_noise


def capture_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def write_zip(buffer, name):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, "x")


def write_tar(buffer):
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.png"))


CONTENTS = {
    "a JPEG image": encode_file(generate_noise(0), "JPEG"),
    "a PNG image": encode_file(generate_noise(0)),
    "a zip archive": capture_bytes(lambda buffer: write_zip(buffer, "cat/a.png")),
    "an Excel workbook": capture_bytes(lambda buffer: write_zip(buffer, "xl/workbook.xml")),
    "a tar archive": capture_bytes(write_tar),
    "a gzip file": gzip.compress(b"a.png 0"),
    "a NumPy .npy array": capture_bytes(lambda buffer: np.save(buffer, generate_noise(0))),
    "a NumPy .npz archive": capture_bytes(lambda buffer: np.savez(buffer, x=generate_noise(0))),
    "an HDF5 file": capture_bytes(lambda buffer: h5py.File(buffer, "w").close()),
    "a Python pickle": pickle.dumps([1]),
    "a binary file": bytes(range(256)),
}


@pytest.mark.parametrize("file_type", CONTENTS)
def test_a_binary_class_file_is_named_by_its_type(file_type):
    Path("classes").write_bytes(CONTENTS[file_type])
    with pytest.raises(DataError, match=f"classes is {file_type}, not a class file"):
        read_class_file(Path("classes"))
