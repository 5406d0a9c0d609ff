"""Opens existing LMDBs as a data set, without copying them."""

from datatools.core.records import Source
from datatools.errors import DataError, OptionRequiredError
from datatools.sources.base import SourceIndex
from datatools.sources.labels.parsing import InvalidLabel
from datatools.sources.labels.target_map import TargetMap, build_target_map
from datatools.storage.dataset import Dataset, ExternalLmdbs
from datatools.storage.mean_image import compute_lmdb_statistics
from datatools.storage.preprocessor import Preprocessor
from datatools.storage.writer import build_manifest


def open_lmdbs_in_place(source_index: SourceIndex, name: str, location: str) -> Dataset:
    """Build a data set's manifest and mean image in memory.

    Args:
        source_index: A source whose splits are all LMDBs.
        name: The name of the data set.
        location: The source specification that opens the same LMDBs again.

    Returns:
        A data set that reads the original LMDBs.

    Raises:
        DataError: A label is invalid, or the splits differ in classes, shape or channel order.
    """
    splits = source_index.splits
    target_map = build_target_map(splits, None)
    target = target_map.spec
    if target.is_class:
        _validate_stored_labels(source_index, target_map)
    elif any(
        (index.target_type, index.classes or index.label_names) != (target.type, target.names)
        for index in splits.values()
    ):
        raise DataError(
            f"the LMDBs in {location} differ in their targets. "
            "`datatools convert train=PATH test=PATH` matches them by name."
        )
    statistics = {split: compute_lmdb_statistics(index.path) for split, index in splits.items()}
    (first_split, first), *other_splits = splits.items()
    mean_image = statistics[first_split].compute_mean_image()
    channel_count, height, width = mean_image.shape
    for split, index in other_splits:
        shape = statistics[split].compute_mean_image().shape
        if shape != mean_image.shape or index.channels != first.channels:
            raise OptionRequiredError(
                f"the records of {first.path} and {index.path} differ in size or in their "
                "channels. Pass --resize HxW or --channels rgb|bgr to give them one format."
            )
    source = Source(
        name=name,
        shape=(height, width, channel_count),
        channels=first.channels,
        classes=target.class_names,
        target=target,
        group_column=first.group_column,
        splits={},
        origin=source_index.origin,
        verified=False,
        get_preprocessor=lambda: first.applied_preprocessor or Preprocessor(first.channels),
        encoded=not first.iterate_batches,
    )
    manifest = build_manifest(source, statistics, ["lmdb"])
    lmdb_paths = {split: index.path.resolve() for split, index in splits.items()}
    return Dataset(first.path, manifest, ExternalLmdbs(location, lmdb_paths, mean_image))


def _validate_stored_labels(source_index: SourceIndex, target_map: TargetMap) -> None:
    """Require that each stored label equals its class index, since no record is rewritten."""
    for split, index in source_index.splits.items():
        for text, label in target_map.label_maps[split].items():
            if isinstance(label, InvalidLabel):
                location = index.find_label_location(text)
                raise DataError(f'{location}: its label "{text}" {label.reason}')
            if text != str(label):
                raise DataError(
                    f'"{target_map.spec.names[label]}" is label {text} in {index.path}, '
                    f"but {label} in the other splits. "
                    "`datatools convert train=PATH test=PATH` matches them by name."
                )
