"""An export's destination: what may be replaced there, and how finished files are moved to it."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from datatools.utils import filesystem
from trainer.caffe.export.metadata import find_unedited_files, strip_export_metadata
from trainer.errors import RunError
from trainer.inference.export.formats import Layout
from trainer.inference.export.writers import MODEL_ROLE, PathsByRole
from trainer.runs import checkpoints
from trainer.runs.directory import (
    BEST_MODEL_STEM,
    CAFFEMODEL_FILENAME,
    DEPLOY_FILENAME,
    FINAL_MODEL_STEM,
    IMPORTS_DIRECTORY,
    KERAS_SUFFIX,
    METADATA_FILENAME,
)
from trainer.runs.record import RECORD_FILENAME, open_run

_SAVED_MODEL_ENTRIES = {
    *("saved_model.pb", "fingerprint.pb", "keras_metadata.pb"),
    *("variables", "assets", "assets.extra"),
}
_EXPORTED_SAVED_MODEL_FILES = {
    "saved_model.pb",
    "fingerprint.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
    f"assets.extra/{METADATA_FILENAME}",
}
# A run would read a file with one of these names as its own, even if it has none yet.
_RESERVED_RUN_ENTRIES = (
    FINAL_MODEL_STEM + KERAS_SUFFIX,
    BEST_MODEL_STEM + KERAS_SUFFIX,
    checkpoints.CHECKPOINT_DIRECTORY,
    IMPORTS_DIRECTORY,
)
_MODEL_SUFFIXES = (".onnx", ".tflite", KERAS_SUFFIX)
_EXPORT_SUFFIXES = (*_MODEL_SUFFIXES, ".prototxt", ".caffemodel", "labels.txt")


class ExportTarget:
    """The destination of an export that is one file. Subclasses implement the other layouts.

    Args:
        output_path: The value of `--out`.
        force: Whether to replace files that are not an unedited export.

    Attributes:
        paths: The final locations of the export's files.
    """

    def __init__(self, output_path: Path, force: bool) -> None:
        self._output_path, self._force = output_path, force
        self.paths = self._get_paths(output_path)

    def require_replaceable(self) -> None:
        """Check, before the export is written, that it may replace what is at the destination.

        Raises:
            RunError: The destination is a directory whose files the export would delete, or a
                file that is not named as a model.
        """
        path = self._output_path
        if path.is_dir():
            raise _make_occupied_directory_error(path)
        if path.is_file() and path.suffix.lower() not in _MODEL_SUFFIXES and not self._force:
            raise RunError(
                f"{path} exists, and its name does not end in {' or '.join(_MODEL_SUFFIXES)}; "
                "choose another --out, or pass --force to replace it"
            )

    @contextmanager
    def create_staging_paths(self) -> Iterator[PathsByRole]:
        """Yield temporary counterparts of `paths`, on the same file system.

        Raises:
            RunError: A parent of the destination is a file.
        """
        first_path = next(iter(self.paths.values()))
        parent = next(path for path in first_path.absolute().parents if path.exists())
        if not parent.is_dir():
            raise RunError(
                f"{parent} is a file, so it cannot hold {first_path.name}; choose another --out"
            )
        with tempfile.TemporaryDirectory(dir=parent, prefix=".partial-") as directory:
            yield {role: Path(directory, path.name) for role, path in self.paths.items()}

    def publish(self, staged_paths: PathsByRole) -> list[Path]:
        """Move the finished files to their destinations, and return those destinations."""
        roles = [role for role in self.paths if role in staged_paths]
        for role in roles:
            _move_durably(staged_paths[role], self.paths[role])
        return [self.paths[role] for role in roles]

    @staticmethod
    def _get_paths(output_path: Path) -> PathsByRole:
        return {MODEL_ROLE: output_path}


class SavedModelTarget(ExportTarget):
    """A directory. It may be empty or an earlier export, or with `force` any SavedModel."""

    def require_replaceable(self) -> None:
        directory = self._output_path
        if not directory.is_dir():
            if directory.exists() and not self._force:
                raise RunError(
                    f"{directory} is a file; choose another --out, or pass --force to replace it"
                )
            return
        if not {path.name for path in directory.iterdir()} <= _SAVED_MODEL_ENTRIES:
            raise _make_occupied_directory_error(directory)
        files = filter(Path.is_file, directory.rglob("*"))
        names = {path.relative_to(directory).as_posix() for path in files}
        if names and names != _EXPORTED_SAVED_MODEL_FILES and not self._force:
            raise RunError(
                f"{directory} holds a SavedModel that `trainer export` did not write, or that was "
                "edited; choose another --out, or pass --force to replace it"
            )


class CaffeTarget(ExportTarget):
    """A prototxt, a caffemodel and a label file. `--out` is their directory or their stem."""

    def require_replaceable(self) -> None:
        """Do nothing: `publish` decides, because it compares the new files with the old."""

    def publish(self, staged_paths: PathsByRole) -> list[Path]:
        """Move all the finished files to their destinations, or none of them.

        Raises:
            RunError: A destination holds content that no export wrote.
        """
        unedited_paths = find_unedited_files(self.paths)
        existing_paths = {
            role: self.paths[role] for role in staged_paths if os.path.lexists(self.paths[role])
        }
        for path in filter(Path.is_dir, existing_paths.values()):
            raise RunError(f"{path} is a directory; choose another --out")
        conflicts = [
            str(path)
            for role, path in existing_paths.items()
            if not (
                self._force or path in unedited_paths or _has_same_content(path, staged_paths[role])
            )
        ]
        if conflicts:
            raise RunError(
                f"{', '.join(conflicts)} would be replaced, but `trainer export` did not write "
                "that content; choose another --out, or pass --force"
            )
        # The prototxt holds the other files' checksums. They are deleted before it is replaced, so
        # a kill never leaves files of two exports together, and the command can be repeated.
        for path in {*unedited_paths, *existing_paths.values()} - {self.paths["prototxt"]}:
            path.unlink()
        return super().publish(staged_paths)

    @staticmethod
    def _get_paths(output_path: Path) -> PathsByRole:
        if output_path.suffix.lower() in (".prototxt", ".caffemodel"):
            paths = list(map(output_path.with_suffix, (".prototxt", ".caffemodel", ".labels.txt")))
        else:
            filenames = DEPLOY_FILENAME, CAFFEMODEL_FILENAME, "labels.txt"
            paths = [output_path / filename for filename in filenames]
        return dict(zip(("prototxt", "caffemodel", "labels"), paths, strict=True))


TARGET_TYPES: dict[Layout, type[ExportTarget]] = {
    Layout.FILE: ExportTarget,
    Layout.SAVED_MODEL: SavedModelTarget,
    Layout.CAFFE_FILES: CaffeTarget,
}


def require_not_source(target: Path, sources: Iterable[Path]) -> None:
    """Check that writing `target` replaces neither an input of the export nor part of a run.

    Raises:
        RunError: `target` is or contains one of `sources`, or belongs to a run. `force` does not
            override this.
    """
    resolved_target = target.resolve()
    for source in filter(Path.exists, sources):
        if target.exists() and any(map(target.samefile, (source, *source.resolve().parents))):
            raise RunError(f"{target} would replace this export's input; choose another --out")
    for directory in resolved_target.parents:
        if (directory / RECORD_FILENAME).is_file() and _is_run_entry(directory, resolved_target):
            raise RunError(f"{target} belongs to a run; choose another --out")


def _is_run_entry(run_directory: Path, target: Path) -> bool:
    name, *subpath = target.relative_to(run_directory).parts
    if name in _RESERVED_RUN_ENTRIES:
        return True
    if name in (DEPLOY_FILENAME, CAFFEMODEL_FILENAME):
        return open_run(run_directory).is_solver
    return not subpath and target.is_file() and not name.endswith(_EXPORT_SUFFIXES)


def _make_occupied_directory_error(directory: Path) -> RunError:
    return RunError(
        f"{directory} is a directory that the export may not replace; choose another --out"
    )


def _move_durably(source: Path, destination: Path) -> None:
    """Flush a staged file or directory to disk, and rename it over `destination`."""
    for path in (*source.rglob("*"), source):
        filesystem.fsync_path(path)
    destination.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and os.path.lexists(destination):
        destination.rename(source.with_name(f"{source.name}.old"))
    source.replace(destination)
    filesystem.fsync_path(destination.parent)


def _has_same_content(existing_path: Path, staged_path: Path) -> bool:
    """Whether the files are equal, ignoring the metadata comment of a staged prototxt."""
    content = staged_path.read_bytes()
    if staged_path.suffix == ".prototxt":
        content = strip_export_metadata(content)
    return existing_path.is_file() and existing_path.read_bytes() == content
