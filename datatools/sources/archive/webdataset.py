"""Reads WebDataset shards: tar archives where the files of one sample share a base name."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from datatools.errors import DataError
from datatools.images.file_io import MAX_FILE_BYTES, EmbeddedFile, LoadedFile
from datatools.sources import columns, data_files
from datatools.sources.archive.base import Archive, ArchivedFile
from datatools.sources.archive.mounting import open_archive
from datatools.sources.archive.tar import TarArchive, is_tar
from datatools.sources.base import ReaderContext, SplitIndexes
from datatools.sources.file_listing import FINAL_IMAGE_SUFFIX, is_ignored_name
from datatools.utils.virtual_paths import Directory, Member, VirtualPath

MAX_FIELD_BYTES = 16 << 20
_SAMPLE_MEMBER_COUNT = 64

Sample = dict[str, Member]  # by extension, which is everything after the first dot of the name


def _is_shard(path: Path) -> bool:
    if isinstance(path, VirtualPath) or not (path.is_file() and is_tar(path)):
        return False
    try:
        samples = _group_samples(TarArchive(path, _SAMPLE_MEMBER_COUNT))
    except DataError:  # reported if the file is a source, or one of several shards
        return False
    return any(
        "cls" in sample or ("json" in sample and _list_image_extensions(sample))
        for sample in samples.values()
    )


class WebDatasetReader:
    """Reads one shard, or a directory of shards whose names give their splits."""

    supported_options = columns.COLUMN_OPTIONS

    def matches(self, path: Path, context: ReaderContext) -> bool:
        return data_files.has_data_files(path, context, _is_shard)

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        return columns.index_data_files(path, context, _is_shard, _describe_shards)


class _Shard:
    """The image of each sample in archive order, and the values of its other files."""

    def __init__(self, path: Path, context: ReaderContext) -> None:
        self._archive = archive = open_archive(path)
        self.images: dict[str, Member] = {}
        self.values: dict[str, dict[int, Any]] = defaultdict(dict)  # by field and sample index
        with closing(archive):
            for key, sample in _group_samples(archive).items():
                try:
                    extension = _select_image(sample, context.image_column)
                    fields = _read_fields(archive, sample)
                except ValueError as error:
                    context.error_policy.handle_error(f'{path}: the sample "{key}" {error}')
                    continue
                for name, value in fields.items():
                    self.values[name][len(self.images)] = value
                self.images[f"{key}.{extension}"] = sample[extension]
        archive.discard_index()

    def iterate_images(self, flags: Iterable[bool]) -> Iterator[columns.Image]:
        with closing(self._archive) as archive:
            for name, member in itertools.compress(self.images.items(), flags):
                content: EmbeddedFile = ArchivedFile(archive.state, member)
                if archive.is_sequential and member.size <= MAX_FILE_BYTES:
                    content = LoadedFile(archive.read_member(member))
                yield name.encode(errors="surrogateescape"), content, f"{archive.path}/{name}"


def _describe_shards(files: list[Path], context: ReaderContext) -> columns.ColumnSource:
    shards = [_Shard(file, context) for file in files]
    sizes = [member.size for shard in shards for member in shard.images.values()]
    if not sizes:
        raise DataError(f"{files[0]} has no sample with an image and a label")

    def read_column(name: str) -> list[Any]:
        return [s.values[name].get(index) for s in shards for index in range(len(s.images))]

    def iterate_images(flags: Iterable[bool]) -> Iterator[columns.Image]:
        remaining_flags = iter(flags)
        for shard in shards:
            yield from shard.iterate_images(remaining_flags)

    return columns.ColumnSource(
        path=files[0] if len(files) == 1 else files[0].parent,
        column_names=list(dict.fromkeys(name for shard in shards for name in shard.values)),
        read_column=read_column,
        iterate_images=iterate_images,
        properties={
            "item_bytes": sum(sizes) // len(sizes),
            "input_paths": frozenset(map(str, files)),
            "content_key": data_files.describe_files(files),
            "treats_numbers_as_indices": context.label_column is None,
        },
    )


def _group_samples(archive: Archive) -> dict[str, Sample]:
    def iterate_members(directory: Directory, prefix: str) -> Iterator[tuple[Member, str, str]]:
        for name, node in directory.items():
            if is_ignored_name(name):
                continue
            if isinstance(node, dict):
                yield from iterate_members(node, f"{prefix}{name}/")
            elif "." in name:
                stem, _, extension = name.partition(".")
                yield node, prefix + stem, extension

    samples: dict[str, Sample] = defaultdict(dict)
    for member, key, extension in sorted(iterate_members(archive.root, "")):
        samples[key][extension] = member
    return samples


def _list_image_extensions(sample: Sample) -> list[str]:
    return [extension for extension in sample if FINAL_IMAGE_SUFFIX.search(f".{extension}")]


def _select_image(sample: Sample, image_column: str | None) -> str:
    extensions = _list_image_extensions(sample) if image_column is None else [image_column]
    if len(extensions) != 1 or extensions[0] not in sample:
        raise ValueError(
            f"needs exactly one image, and has {columns.format_names(sample)}; --image-column "
            "selects one by its extension"
        )
    return extensions[0]


def _read_fields(archive: Archive, sample: Sample) -> dict[str, Any]:
    """Return the text of each `.cls` and `.txt` file by extension, and the keys of `.json`."""
    fields: dict[str, Any] = {}
    for extension, member in sample.items():
        suffix = extension.rpartition(".")[2]
        if suffix not in ("cls", "txt", "json"):
            continue
        try:
            if member.size > MAX_FIELD_BYTES:
                raise ValueError(f"it is over the limit of {MAX_FIELD_BYTES >> 20} MiB")
            text = archive.read_member(member).decode("utf-8-sig")
            value = json.loads(text) if suffix == "json" else text
        except (ValueError, RecursionError) as error:
            raise ValueError(f"has an invalid .{extension} file: {error}") from None
        fields |= value if isinstance(value, dict) else {extension: value}
    return fields
