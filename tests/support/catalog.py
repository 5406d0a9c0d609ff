"""Converts a catalog data set from files that a test supplies."""

import datatools
from tests.support.data import write_files


def convert_catalog_files(name, contents, files_from="files"):
    write_files("files", contents)
    return datatools.convert(name, files_from=files_from)
