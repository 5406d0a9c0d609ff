from pathlib import Path

import numpy as np

from datatools.formats.lmdb_writer import LmdbWriter
from tests.support.data import build_random_batch, read_lmdb_items


def test_full_map_grows_and_keeps_the_lmdb_0_9_format():
    batch = build_random_batch(1_400)
    writer = LmdbWriter(Path("db"), map_size=64 << 10)
    writer.write_batch(batch)
    writer.close()
    assert read_lmdb_items("db") == list(zip(batch.keys, batch.values, strict=True))
    magic_and_version = Path("db/data.mdb").read_bytes()[16:24]
    assert np.frombuffer(magic_and_version, np.uint32).tolist() == [0xBEEFC0DE, 1]
