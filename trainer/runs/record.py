"""`run.json`: a run's inputs, environment and progress."""

import json
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from datatools.utils import filesystem
from datatools.utils.environment import StrPath
from trainer.errors import RunError
from trainer.runs import migrations, notebook
from trainer.runs.directory import RECORD_FILENAME as RECORD_FILENAME
from trainer.runs.directory import is_solver_path, resolve_run_directory
from trainer.runs.json_record import (
    JsonObject,
    describe_parse_error,
    get_typed_value,
    parse_dataclass,
)
from trainer.runs.schema import (
    BackboneRecord,
    DataRecord,
    DatasetRecord,
    EngineConfig,
    HardwareRecord,
    PythonRecipeRecord,
    RecipeRecord,
    VersionsRecord,
    parse_data_record,
    parse_recipe_record,
)

FORMAT_VERSION = 3

RunStatus = Literal["running", "interrupted", "diverged", "finished"]


@dataclass(frozen=True, kw_only=True)
class Run:
    """A run's directory, `path`, and the fields of its `run.json`; see docs/training.md."""

    path: Path
    status: RunStatus = "running"
    step: int = 0
    steps: int
    steps_per_epoch: float | None = None  # None if it is unknown
    seed: int
    weights_sha256: str | None = None
    test_accuracy: float | None = None
    val_accuracy: float | None = None
    last_accuracy: float | None = None  # of the last step's model, on test or else on val
    metrics: dict[str, dict[str, float | None]] = field(default_factory=dict)  # by split and name
    monitor: str | None = None  # the metric that `best_step` is chosen by; None for a solver
    monitor_mode: str | None = None  # `max` or `min`, whichever is better
    best_step: int | None = None
    train_seconds: float = 0.0
    initial_sha256: str
    recipe: RecipeRecord
    recipe_file: str | None
    imports: dict[str, str]
    code_digests: dict[str, list[str]] | None  # see `digest_recipe_code`; None before format 3
    overrides: dict[str, Any]
    architecture: str | None
    backbones: list[BackboneRecord]
    output_activation: str | None  # None for a solver, and for runs before format 3
    hold_out: str | None  # see `data.holdout`; None where `validation` selects by index alone
    data: DataRecord
    engine: EngineConfig
    versions: VersionsRecord
    hardware: HardwareRecord

    @property
    def has_ended(self) -> bool:
        return self.status in ("finished", "diverged")

    @property
    def is_legacy(self) -> bool:
        """Whether the run was started in format 1 or 2."""
        return self.code_digests is None

    @property
    def is_solver(self) -> bool:
        """Whether the run's recipe is a Caffe solver."""
        return self.recipe_file is not None and is_solver_path(Path(self.recipe_file))

    @property
    def python_recipe(self) -> PythonRecipeRecord:
        """`recipe`, with the fields that a solver lacks. The run must not be a solver's."""
        assert isinstance(self.recipe, PythonRecipeRecord)
        return self.recipe

    @property
    def dataset(self) -> DatasetRecord:
        """`data`, with the fields that a solver lacks. The run must not be a solver's."""
        assert isinstance(self.data, DatasetRecord)
        return self.data

    @property
    def history(self) -> notebook.MetricHistory:
        """The columns of `metrics.jsonl`, by name. Each access reads the file."""
        return notebook.MetricHistory.read(self.path)

    def __repr__(self) -> str:
        return f"<Run {self.path}: {notebook.describe_run(self)}>"

    def _repr_html_(self) -> str:
        return notebook.render_run(self)

    def to_json(self) -> JsonObject:
        """Return the content of `run.json`, as a copy in plain types."""
        values = {name: getattr(self, name) for name in _list_stored_field_names()}
        content: JsonObject = json.loads(json.dumps({"format": FORMAT_VERSION} | values))
        return content

    def save(self) -> None:
        """Write `run.json` atomically."""
        content = json.dumps(self.to_json(), indent=2) + "\n"
        filesystem.write_bytes_atomically(self.path / RECORD_FILENAME, content.encode())


def open_run(path: StrPath) -> Run:
    """Read a run's record, without importing Keras.

    Args:
        path: The run's directory, or that of a finished sweep, which means its winner.

    Raises:
        RunError: `run.json` is missing, damaged or in a later format.
    """
    run_directory = resolve_run_directory(Path(path).expanduser())
    record_path = run_directory / RECORD_FILENAME
    if not filesystem.is_file(record_path):
        raise RunError(f"{run_directory} is not a run: there is no {record_path}")
    try:
        return parse_run_record(run_directory, json.loads(record_path.read_bytes()))
    except (ValueError, KeyError, TypeError) as error:
        raise RunError(
            f"{record_path} is damaged, or is not a run's record: "
            f"{describe_parse_error(error)}. Restore it from a copy, or start a new run."
        ) from None


def find_run(directory: Path) -> Run | None:
    """Return the run in `directory`, or None if it has no record. Raises as `open_run` does."""
    return open_run(directory) if (directory / RECORD_FILENAME).exists() else None


def parse_run_record(run_directory: Path, content: JsonObject) -> Run:
    """Build a Run from the content of a `run.json` in any supported format.

    Raises:
        RunError: The format is later than `FORMAT_VERSION`.
        ValueError, KeyError, TypeError: `content` is damaged; see `describe_parse_error`.
    """
    format_version = get_typed_value(content, "format", int)
    if format_version not in range(1, FORMAT_VERSION + 1):
        raise RunError(
            f"{run_directory} has format {format_version}, which needs a later demitasse"
        )
    content = migrations.migrate_run_record(content, format_version, run_directory)
    # A field that has a default in a new run is still required in a stored one.
    values = {name: content[name] for name in _list_stored_field_names()}
    run = parse_dataclass(Run, values | {"path": run_directory})
    return replace(
        run,
        recipe=parse_recipe_record(run.recipe, is_solver=run.is_solver),
        data=parse_data_record(run.data, is_solver=run.is_solver),
    )


def _list_stored_field_names() -> list[str]:
    return [item.name for item in fields(Run) if item.name != "path"]
