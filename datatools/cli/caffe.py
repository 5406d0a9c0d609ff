"""`datatools caffe`: Caffe's data tools, with their own arguments and flags."""

from functools import partial
from typing import Any

import click

from datatools.cli import gflags
from datatools.utils.log import get_logger

logger = get_logger(__name__)


@click.group()
def caffe() -> None:
    """Run one of Caffe's data tools, with the same arguments and flags.

    \b
    Example:
      datatools caffe convert_imageset --shuffle images/ train.txt train_lmdb
    """


_register_tool = partial(gflags.register_command, caffe)


@_register_tool(
    "ROOT/ LIST DB",
    gray=False,
    shuffle=False,
    backend="lmdb",
    resize_width=0,
    resize_height=0,
    check_size=False,
    encoded=False,
    encode_type="",
)
def convert_imageset(*arguments: str, **flags: Any) -> None:
    """Store the images of a list in an LMDB.

    \b
    Example:
      datatools caffe convert_imageset --resize_height=256 --resize_width=256 images/ list.txt db
    """
    from datatools.caffe_tools import imageset

    logger.info(f"Processed {imageset.convert_imageset(*arguments, **flags)} files.")


@_register_tool("IMAGES LABELS DB", backend="lmdb")
def convert_mnist_data(*arguments: str, **flags: Any) -> None:
    """Store a pair of MNIST files in an LMDB.

    \b
    Example:
      datatools caffe convert_mnist_data train-images-idx3-ubyte train-labels-idx1-ubyte db
    """
    from datatools.caffe_tools import published

    logger.info(f"Processed {published.convert_mnist_data(*arguments, **flags)} files.")


@_register_tool("INPUT_FOLDER OUTPUT_FOLDER BACKEND")
def convert_cifar_data(*arguments: str) -> None:
    """Store CIFAR-10's binary files in two LMDBs.

    \b
    Example:
      datatools caffe convert_cifar_data data/cifar10 examples/cifar10 lmdb
    """
    from datatools.caffe_tools import published

    logger.info(f"Processed {published.convert_cifar_data(*arguments)} files.")


@_register_tool("DB [OUT]", backend="lmdb")
def compute_image_mean(*arguments: str, **flags: Any) -> None:
    """Write the mean image of an LMDB, and log the mean of each channel.

    \b
    Example:
      datatools caffe compute_image_mean train_lmdb mean.binaryproto
    """
    from datatools.caffe_tools import image_mean

    mean = image_mean.compute_image_mean(*arguments, **flags)
    logger.info(f"Number of channels: {len(mean)}")
    for channel, value in enumerate(mean.mean(axis=(1, 2), dtype="float64")):
        logger.info(f"mean_value channel [{channel}]: {value:g}")
