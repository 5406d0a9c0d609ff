"""Paths that lead into an archive, such as `photos.zip/cat/1.jpg`.

While a `FileTree` is mounted, the functions here answer for its members as `os` does for files.
The readers of directories and tables therefore read archives with the same code.
"""

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, Self


class Member(NamedTuple):
    """The position of a file in its archive."""

    offset: int
    size: int
    stored_size: int = 0
    crc: int | None = None
    is_deflated: bool = False


Directory = dict[str, "Directory | Member"]


class FileTree(Protocol):
    """The directory tree of the archive at `path`."""

    path: Path
    root: Directory

    def open_member(self, member: Member) -> IO[bytes]: ...


class VirtualEntry(NamedTuple):
    """A member of an archive, with the interface of `os.DirEntry`."""

    name: str
    path: str
    is_directory: bool

    def is_dir(self) -> bool:
        return self.is_directory

    def is_file(self) -> bool:
        return not self.is_directory

    def is_symlink(self) -> bool:
        return False

    def __fspath__(self) -> str:
        return self.path


_mounted_trees: ContextVar[tuple[FileTree, ...]] = ContextVar("mounted_trees", default=())


@contextmanager
def mount_tree(tree: FileTree) -> Iterator[VirtualPath]:
    """Make the members of `tree` visible to this module's functions, and yield its root."""
    token = _mounted_trees.set((tree, *_mounted_trees.get()))
    try:
        yield VirtualPath(tree.path, tree=tree)
    finally:
        _mounted_trees.reset(token)


def find_node(tree: FileTree, path: str) -> Directory | Member | None:
    """Return the directory or member at `path`, which starts with the archive's path, or None."""
    prefix = str(tree.path)
    if not path.startswith(prefix):
        return None
    first_part, *parts = path[len(prefix) :].replace(os.sep, "/").split("/")
    if first_part:
        return None
    nodes: list[Directory | Member] = [tree.root]
    for part in parts:
        if not isinstance(directory := nodes[-1], dict):
            return None
        if part in directory:
            nodes.append(directory[part])
        elif part == ".." and len(nodes) > 1:
            nodes.pop()
        elif part not in ("", "."):
            return None
    return nodes[-1]


def _find_mounted_node(path: str) -> Directory | Member | None:
    for tree in _mounted_trees.get():
        if (node := find_node(tree, path)) is not None:
            return node
    return None


def is_file(path: str) -> bool:
    """Like `os.path.isfile`, for members of mounted archives too."""
    node = _find_mounted_node(path)
    return os.path.isfile(path) if node is None else isinstance(node, Member)  # noqa: PTH113


def get_size(path: str) -> int:
    """Like `os.path.getsize`, for members of mounted archives too."""
    node = _find_mounted_node(path)
    return node.size if isinstance(node, Member) else os.path.getsize(path)  # noqa: PTH202


def scan_directory(directory: str | Path) -> list[os.DirEntry[str] | VirtualEntry]:
    """Like `os.scandir`, for directories of mounted archives too."""
    path = os.fspath(directory)
    if isinstance(node := _find_mounted_node(path), dict):
        return [
            VirtualEntry(name, f"{path}{os.sep}{name}", isinstance(child, dict))
            for name, child in node.items()
        ]
    with os.scandir(path) as entries:
        return list(entries)


class VirtualPath(Path):
    """A read-only path in `tree`. One that leads out of the archive is an ordinary path."""

    def __init__(self, *segments: str | os.PathLike[str], tree: FileTree) -> None:
        super().__init__(*segments)
        self.tree = tree

    def with_segments(self, *segments: str | os.PathLike[str]) -> Self:
        return type(self)(*segments, tree=self.tree)

    @property
    def node(self) -> Directory | Member | None:
        return find_node(self.tree, str(self))

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        if (node := self.node) is None:
            return super().stat(follow_symlinks=follow_symlinks)
        mode, size = (stat.S_IFDIR, 0) if isinstance(node, dict) else (stat.S_IFREG, node.size)
        return os.stat_result((mode, 0, 0, 1, 0, 0, size, 0, 0, 0))

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return self.node is not None or super().exists(follow_symlinks=follow_symlinks)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return super().is_dir() if (node := self.node) is None else isinstance(node, dict)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return super().is_file() if (node := self.node) is None else isinstance(node, Member)

    def iterdir(self) -> Any:
        node = self.node
        return (self / name for name in node) if isinstance(node, dict) else super().iterdir()

    def open(  # type: ignore[override]
        self, mode: str = "r", buffering: int = -1, encoding: str | None = None, **options: Any
    ) -> IO[Any]:
        if (node := self.node) is None:
            return super().open(mode, buffering, encoding, **options)
        if isinstance(node, dict):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(self))
        stream = self.tree.open_member(node)
        return stream if "b" in mode else io.TextIOWrapper(stream, encoding, **options)


def get_disk_path(path: Path) -> Path:
    """Return the archive that holds `path`, or `path` itself if it is not in one."""
    return path.tree.path if isinstance(path, VirtualPath) and path.node is not None else path
