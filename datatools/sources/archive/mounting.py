"""Opens the archive that a path leads into, and points a split's items at its members."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from datatools.errors import DataError
from datatools.images import file_io
from datatools.sources.archive.base import Archive, ArchivedFile
from datatools.sources.archive.tar import TarArchive, is_tar
from datatools.sources.archive.zip import ZipArchive
from datatools.sources.base import SourceItem, SplitIndex
from datatools.utils import file_types, virtual_paths
from datatools.utils.formatting import format_truncated_list
from datatools.utils.virtual_paths import Member, VirtualPath

# Workbooks and models are zip archives too. They keep the error that says what they are.
_ZIP_TYPES = ("a zip archive", file_types.NPZ)


def is_archive(path: Path) -> bool:
    """Whether `path` is a zip or tar archive, by its content."""
    return path.is_file() and (file_types.identify_path(path) in _ZIP_TYPES or is_tar(path))


def find_archive(path: Path) -> Path | None:
    """Return the archive that `path` is or leads into, or None."""
    existing_path = next((p for p in (path, *path.parents) if p.exists()), None)
    return existing_path if existing_path and is_archive(existing_path) else None


def reject_nested_archive(path: Path) -> None:
    """Raise `DataError` if the archive at `path` is a member of another."""
    if isinstance(path, VirtualPath):
        raise DataError(
            f"{path} is an archive inside an archive, over the limit of 1 level. "
            f"Unpack {path.tree.path} first."
        )


def open_archive(path: Path) -> Archive:
    """Index the archive at `path`.

    Raises:
        DataError: It is damaged, over a limit, or inside another archive.
    """
    reject_nested_archive(path)
    return ZipArchive(path) if file_types.identify_path(path) in _ZIP_TYPES else TarArchive(path)


@contextmanager
def mount_archive(path: Path) -> Iterator[tuple[Archive, VirtualPath]]:
    """Mount the archive that `path` leads into. Yield it, and `path` as a virtual path."""
    archive_path = find_archive(path)
    assert archive_path
    with closing(open_archive(archive_path)) as archive, virtual_paths.mount_tree(archive) as root:
        member_path = root / path.relative_to(archive_path)
        if not member_path.exists():
            raise DataError(f"{path} does not exist; the archive has {_list_top_names(archive)}")
        yield archive, member_path


def _list_top_names(archive: Archive) -> str:
    return format_truncated_list([f'"{name}"' for name in sorted(archive.root)], 8) or "no members"


def bind_members(index: SplitIndex, archive: Archive) -> SplitIndex:
    """Return `index` with each path into `archive` replaced by a reference to that member."""

    find_directory = lru_cache(partial(virtual_paths.find_node, archive))

    def find_member(path: str) -> Member | None:
        parent, _, filename = path.rpartition("/")
        directory = find_directory(parent)
        if isinstance(directory, dict) and isinstance(node := directory.get(filename), Member):
            return node
        nodes = (virtual_paths.find_node(archive, p) for p in file_io.list_path_spellings(path))
        return next((node for node in nodes if isinstance(node, Member)), None)

    def iterate_items() -> Iterator[SourceItem]:
        for name, label, content, *other_fields in index.iterate_items():
            if isinstance(content, str) and (member := find_member(content)):
                content = ArchivedFile(archive.state, member)
            yield SourceItem(name, label, content, *other_fields)

    input_paths = {path for path in index.input_paths if Path(path).exists()}
    is_sequential = archive.is_sequential and not index.content_key
    return replace(
        index,
        iterate_items=iterate_items,
        input_paths=frozenset({*input_paths, archive.state.path}),
        load_items=(lambda items: load_members(archive, items))
        if is_sequential
        else index.load_items,
    )


def load_members(archive: Archive, items: Iterable[SourceItem]) -> Iterator[SourceItem]:
    """Yield `items` in the order of `archive`, each with its member's bytes as its content."""

    def get_offset(item: SourceItem) -> int:
        return item.content.member.offset if isinstance(item.content, ArchivedFile) else -1

    previous_member, content = None, file_io.LoadedFile(b"")
    with closing(archive):
        for item in sorted(items, key=get_offset):
            if not isinstance(item.content, ArchivedFile):
                yield item
                continue
            # A member over the size limit stays a reference, whose `read_content` reports it.
            if (member := item.content.member).size > file_io.MAX_FILE_BYTES:
                yield item
                continue
            if member != previous_member:
                previous_member, content = member, file_io.LoadedFile(archive.read_member(member))
            yield item._replace(content=content)
