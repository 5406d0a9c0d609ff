import mmap
import os
import subprocess
import sys
from pathlib import Path

import lmdb
import numpy as np
import pytest

import datatools
from datatools.errors import DataError
from datatools.formats.caffe_pb2 import Datum
from datatools.formats.lmdb_reader import open_lmdb
from tests.support.data import build_random_batch, run_datatools_cli, write_lmdb


def zero_record_page(database, record):
    with (database / "data.mdb").open("r+b") as file:
        offset = file.read().index(build_random_batch().values[record])
        file.seek(offset - offset % mmap.PAGESIZE)
        file.write(bytes(mmap.PAGESIZE))


@pytest.fixture
def database():
    batch = build_random_batch()
    return write_lmdb("db", zip(batch.keys, batch.values, strict=True))


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_a_huge_map_opens_in_a_small_address_space():
    batch = build_random_batch()
    write_lmdb("db", zip(batch.keys, batch.values, strict=True), map_size=1 << 40)
    command = (
        'ulimit -v 8000000; "$0" -m datatools mean db m.npy; "$0" -m datatools convert mnist-sample'
    )
    subprocess.run(["sh", "-ec", command, sys.executable], check=True)
    np.testing.assert_allclose(np.load("m.npy"), batch.pixels.mean(0), rtol=1e-6)


def test_reading_writes_nothing(database):
    (database / "lock.mdb").unlink()
    (database / "data.mdb").chmod(0o444)
    database.chmod(0o555)
    assert len(list(open_lmdb(database).items())) == 100
    assert [path.name for path in database.iterdir()] == ["data.mdb"]
    database.chmod(0o755)


@pytest.mark.parametrize("retained_bytes", [0, 100, 5_000, 50_000, -100])
def test_truncated_database_exits_with_error_message(database, retained_bytes):
    (database / "data.mdb").write_bytes((database / "data.mdb").read_bytes()[:retained_bytes])
    Path("mean.binaryproto").write_bytes(b"earlier")
    result = run_datatools_cli("mean", database, "mean.binaryproto")
    assert result.exit_code == 1
    assert "truncated" in result.stderr or "damaged" in result.stderr
    assert Path("mean.binaryproto").read_bytes() == b"earlier"


@pytest.mark.parametrize(
    ("command", "record"),
    [
        ("mean db m.npy", 50),
        ("convert db --channels rgb", 50),
        # These look at the first record before they read the rest.
        ("show db --channels rgb --out sheet.png", 0),
        ("audit db", 0),
    ],
)
def test_zeroed_page_exits_with_error_instead_of_abort(database, command, record):
    zero_record_page(database, record)
    result = subprocess.run(
        [sys.executable, "-m", "datatools", *command.split()], capture_output=True
    )
    assert result.returncode == 1
    assert b"db is damaged (" in result.stderr  # the probe found it, and not our own process


def test_damage_after_an_earlier_read_is_detected(database):
    datatools.mean(database)
    zero_record_page(database, 50)
    with pytest.raises(DataError, match="db is damaged"):
        datatools.mean(database)


def test_paths_to_one_database_share_a_reader(database):
    Path("link").symlink_to(database.resolve())
    first = open_lmdb(database)
    assert open_lmdb(Path("link")) is first
    del first
    lmdb.open("db").close()  # fails if our handle outlived its users


@pytest.mark.filterwarnings("ignore:.*fork")
def test_reading_survives_a_fork(database):
    reader = open_lmdb(database)
    expected = list(reader.items())
    if not (child := os.fork()):
        try:
            os._exit(list(open_lmdb(database).items()) != expected)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert list(reader.items()) == expected


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (b"\xff\xff", "record 'z' is not a Caffe Datum"),
        (
            Datum(channels=3, height=2**30, width=2**30, data=b"a").SerializeToString(),
            "holds 1 val",
        ),
        (build_random_batch(1, 8).values[0], "'z' is 8x8x3, but record '00000000' is 16x16x3"),
        (build_random_batch(1).values[0][:-9], "record 'z' is not a Caffe Datum"),
        (
            Datum(channels=3, height=16, width=16, float_data=[0] * 768).SerializeToString(),
            "record 'z' and those before it mix bytes with floats",
        ),
    ],
    ids=["junk", "false size", "other shape", "cut short", "floats"],
)
def test_invalid_record_error_names_its_key(database, value, message):
    write_lmdb(database, [(b"z", value)])
    with pytest.raises(DataError, match=message):
        datatools.mean(database)
