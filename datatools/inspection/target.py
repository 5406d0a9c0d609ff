"""Resolves a command's PATH to a data set, an LMDB, a directory of LMDBs or a mean file."""

from dataclasses import dataclass
from pathlib import Path

from datatools.core.manifest import MANIFEST_FILENAME, Channels
from datatools.core.targets import TargetSpec
from datatools.download import catalog
from datatools.errors import DataError
from datatools.formats.lmdb_reader import DATA_FILE, is_lmdb
from datatools.sources.lmdb import find_owning_manifest, find_split_lmdbs
from datatools.storage import transaction
from datatools.storage.dataset import Dataset, open_dataset
from datatools.utils import filesystem
from datatools.utils.environment import StrPath, get_data_root


@dataclass(frozen=True)
class InspectionTarget:
    """A path to inspect. `dataset` is the data set at `path`, or the one that contains `path`."""

    path: Path
    dataset: Dataset | None

    @property
    def is_dataset(self) -> bool:
        return self.dataset is not None and self.dataset.path == self.path

    @property
    def is_mean(self) -> bool:
        return self.path.is_file() and not is_lmdb(self.path)

    @property
    def name(self) -> str:
        return self.dataset.manifest.name if self.dataset else self.path.resolve().name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.dataset.manifest.classes if self.dataset else ()

    @property
    def target_spec(self) -> TargetSpec:
        return self.dataset.manifest.target if self.dataset else TargetSpec()

    def get_class_name(self, label: int) -> str:
        return self.classes[label] if 0 <= label < len(self.classes) else str(label)

    def find_lmdb_paths(self) -> dict[str, Path]:
        """Return the LMDB of each split. A bare LMDB is one split, named after its directory.

        Raises:
            DataError: The target is a file, or a data set that is not stored as LMDBs.
        """
        if self.is_mean:
            raise DataError(f"{self.path} is a file; give a data set's directory or an LMDB")
        if self.dataset is None:
            return {self.name: self.path} if is_lmdb(self.path) else find_split_lmdbs(self.path)
        paths = {split: self.dataset.get_lmdb_path(split) for split in self.dataset.manifest.splits}
        if self.is_dataset:
            return paths
        return {split: self.path for split, path in paths.items() if path == self.path.resolve()}

    def resolve_channel_order(self, channels: Channels) -> Channels:
        """Return the recorded channel order, or else `channels`, which may be None.

        Raises:
            DataError: `channels` is invalid, or contradicts the recorded order.
        """
        if channels not in (None, "rgb", "bgr"):
            raise DataError(f'channels must be "rgb" or "bgr", not "{channels}"')
        recorded = self.dataset.manifest.channels if self.dataset else None
        if channels and recorded not in (None, "gray", channels):
            raise DataError(f"{self.path} is stored as {recorded}, not {channels}; drop --channels")
        return recorded or channels


def resolve_target(path: StrPath) -> InspectionTarget:
    """Resolve a path, or the name of a data set in `DATATOOLS_ROOT`.

    Raises:
        DataError: `path` does not exist, or is a directory without a data set or an LMDB.
    """
    resolved_path = Path(path).expanduser()
    if not filesystem.path_exists(resolved_path):
        entry = catalog.find_entry(str(path))
        resolved_path = get_data_root() / (entry.name if entry else path)
        if not filesystem.path_exists(resolved_path):
            hint = f"; run: datatools convert {entry.name}" if entry else ""
            raise DataError(f"{resolved_path if entry else path} does not exist{hint}")
    if resolved_path.is_file() and resolved_path.name in (DATA_FILE, MANIFEST_FILENAME):
        resolved_path = resolved_path.parent
    if resolved_path.is_file() or is_lmdb(resolved_path):
        owning_manifest = find_owning_manifest(resolved_path)
        return InspectionTarget(
            resolved_path,
            Dataset(resolved_path.resolve().parent, owning_manifest) if owning_manifest else None,
        )
    transaction.recover_transaction(resolved_path)
    if (resolved_path / MANIFEST_FILENAME).exists():
        return InspectionTarget(resolved_path, open_dataset(resolved_path))
    if not find_split_lmdbs(resolved_path):
        if ((converted_path := get_data_root() / resolved_path.name) / MANIFEST_FILENAME).is_file():
            raise DataError(f"{resolved_path} is not a data set; did you mean {converted_path}?")
        raise DataError(
            f"{resolved_path} is neither a data set nor an LMDB: it has no {MANIFEST_FILENAME} "
            "and no data.mdb. If it holds images, run `datatools convert` on it first."
        )
    return InspectionTarget(resolved_path, None)
