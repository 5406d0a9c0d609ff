import mmap
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.data import run_datatools_cli, write_lmdb


@pytest.mark.parametrize("command", ["info", "verify", "audit", "show --out s.png"])
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("nowhere", "nowhere does not exist"),
        ("mnist", "run: datatools convert mnist"),
        ("directory", "neither a data set nor an LMDB"),
        ("empty", "empty has no records"),
        ("junk", "record 'a' is not a Caffe Datum"),
        ("notes.txt", "notes.txt is (a file|damaged, or is not a Caffe mean)"),
    ],
)
def test_invalid_path_exits_with_error_message(command, path, message):
    Path("directory").mkdir()
    write_lmdb("empty", [])
    write_lmdb("junk", [(b"a", b"\xff\xff")])
    Path("notes.txt").write_text("some notes")
    result = run_datatools_cli(*command.split(), path)
    assert result.exit_code == 1
    assert re.search(message, result.output)


@pytest.mark.parametrize("command", ["info", "verify", "audit", "show --out s.png"])
def test_zeroed_lmdb_page_exits_with_error_message(write_image_lmdb, mnist_sample_images, command):
    path = write_image_lmdb("db", mnist_sample_images[1][:200]) / "data.mdb"
    content, page = bytearray(path.read_bytes()), mmap.PAGESIZE
    start = content.index(mnist_sample_images[1][100].tobytes()) // page * page
    content[start : start + page] = bytes(page)
    path.write_bytes(content)
    arguments = [sys.executable, "-m", "datatools", *command.split(), "db"]
    process = subprocess.run(arguments, capture_output=True, text=True)
    assert process.returncode == 1
    assert "db is damaged" in process.stdout + process.stderr


def test_dataset_without_lmdb_suggests_conversion(make_dataset, make_photos):
    path = make_dataset(formats=["npz", "folders"], train=(make_photos(2), 0))
    assert re.search(r"stored as +npz \(.* kB\), folders", run_datatools_cli("info", path).stdout)
    for command in ("verify", "audit", "show --out s.png"):
        assert "convert it again with --lmdb" in run_datatools_cli(*command.split(), path).stderr
