"""Adding a source reader to the registry."""

from collections import Counter

import pytest

import datatools
from datatools.conversion.resolver import resolve_dataset
from datatools.errors import DataError
from datatools.sources import registry
from datatools.sources.base import SourceItem, SplitIndex
from tests.support.images import read_classes_by_filename, write_images, write_list


class FilenameLabelReader:
    """Reads a `.names` file of paths such as `cat_1.png`, whose prefix is the label."""

    supported_options = frozenset()

    def matches(self, path, context):
        return path.suffix == ".names"

    def list_splits(self, path, context):
        names = path.read_text().split()
        items = [SourceItem(name.encode(), name.partition("_")[0], name, name) for name in names]
        index = SplitIndex(
            path=path,
            iterate_items=lambda: items,
            label_counts=Counter(item.label for item in items),
            item_bytes=256,
            input_paths=frozenset({str(path)}),
        )
        return {None: index}


def test_registered_reader_is_used_by_convert_and_resolve_dataset(monkeypatch):
    monkeypatch.setattr(registry, "READERS", (FilenameLabelReader(), *registry.READERS))
    write_images(".", "dog_1.png cat_1.png")
    path = write_list("pets.names", "dog_1.png cat_1.png")
    for dataset in (datatools.convert(path), resolve_dataset(path)):
        assert read_classes_by_filename(dataset) == {"dog_1.png": "dog", "cat_1.png": "cat"}
    with pytest.raises(DataError, match="--label-column applies only to"):
        datatools.convert(path, label_column="2")
