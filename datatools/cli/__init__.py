"""The `datatools` command. Each subcommand parses, calls one library function and prints."""

import atexit
import gc
import os
from typing import Any

import click

from datatools.cli import caffe, catalog, convert, inspect
from datatools.cli.conventions import CommandGroup


class _FastStartGroup(CommandGroup):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Run as the main program, with settings that shorten start-up and exit."""
        # Nothing here gains from BLAS's threads, which would spin on the other cores meanwhile.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Imports and batches make many objects and no garbage that only the collector can free.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        return super().__call__(*arguments, **options)


@click.group(cls=_FastStartGroup)
@click.version_option(package_name="demitasse")
def main() -> None:
    """Make verified, Caffe-compatible image data sets.

    Data sets go in DATATOOLS_ROOT (default ./data). If DATATOOLS_MIRROR names a URL or a directory,
    downloads come only from there.

    \b
    Example:
      datatools convert mnist --lmdb
    """


for command in (
    *(catalog.list_datasets, catalog.fetch, convert.convert, convert.mean, caffe.caffe),
    *(inspect.info, inspect.verify, inspect.show, inspect.audit),
):
    main.add_command(command)
