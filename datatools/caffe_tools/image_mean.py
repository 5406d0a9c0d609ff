"""`compute_image_mean`."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datatools.caffe_tools import databases
from datatools.storage import mean_image
from datatools.utils.environment import StrPath


def compute_image_mean(
    db: StrPath, out: StrPath | None = None, backend: str = "lmdb"
) -> NDArray[np.float32]:
    """Compute the mean image of an LMDB.

    Args:
        db: The database's path.
        out: A file to write as a binaryproto, whatever its suffix.
        backend: Must be "lmdb".

    Returns:
        The mean as C, H, W, in the stored channel order.

    Raises:
        DataError: The database is invalid, or `out` is a database.
    """
    databases.require_lmdb_backend(backend)
    return mean_image.write_mean(Path(db), None if out is None else Path(out), as_npy=False)
