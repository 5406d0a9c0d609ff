"""The typed sections of `run.json`, and the reproduction trace that is built from them."""

from dataclasses import dataclass, field
from typing import Any

from datatools.core.manifest import Channels, ColorProfile, Fit
from datatools.core.targets import TargetSpec, TargetType
from trainer.runs.json_record import JsonObject, JsonRecord


@dataclass(frozen=True, kw_only=True, eq=False)
class ComponentRecord(JsonRecord):
    """A model function, optimizer, transform or initializer. The other items are its arguments."""

    type: str


@dataclass(frozen=True, kw_only=True, eq=False)
class RecipeRecord(JsonRecord):
    """A resolved recipe or solver, as `overrides.describe_as_json` describes it."""

    schedule: dict[str, Any] | None
    accumulate: int
    steps: int | None
    epochs: float | None
    seed: int
    log_every: int | None
    eval_every: int | None
    checkpoint_every: int | None
    keep_checkpoints: int
    optimizer: ComponentRecord
    # A solver has no such settings, and behaves as these defaults say.
    validation: float = 0.0
    test_flips: bool = False
    test_shifts: bool = False
    keep_best: Any = False  # tested for truth
    patience: int | None = None
    refit: bool = False
    folds: int | None = None
    eval_test: bool = True
    save_model: bool = True


@dataclass(frozen=True, kw_only=True, eq=False)
class PythonRecipeRecord(RecipeRecord):
    """A resolved `Recipe`."""

    data: str
    model: ComponentRecord
    transforms: list[ComponentRecord]
    initializers: list[ComponentRecord]
    batch_size: int
    weights: str | None
    # `field()` removes the inherited default, so that a missing key is reported.
    validation: float = field()
    test_flips: bool = field()
    test_shifts: bool = field()
    keep_best: Any = field()
    patience: int | None = field()


@dataclass(frozen=True, kw_only=True, eq=False)
class PreprocessingRecord(JsonRecord):
    """How an image file becomes an input of shape H, W, C. `Manifest` documents the fields."""

    shape: list[int]
    dtype: str
    channels: Channels
    fit: Fit | None
    bit_depth: int | None
    color_profile: ColorProfile


@dataclass(frozen=True, kw_only=True, eq=False)
class SolverPreprocessingRecord(PreprocessingRecord):
    """The input of a Caffe net's data layer."""

    classes: list[str] | None
    is_fit_assumed: bool
    is_resized: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class DataIdentity(JsonRecord):
    """The name of a run's data, and the digest of each split and of the starting weights."""

    name: str
    fingerprints: dict[str, str]


@dataclass(frozen=True, kw_only=True, eq=False)
class DataRecord(DataIdentity):
    """The data of any run. A solver has no `location`, and only a solver has `preprocessing`."""

    location: str | None
    mean_sha256: str
    preprocessing: SolverPreprocessingRecord | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class TargetRecord(JsonRecord):
    """The fields of `TargetSpec`."""

    type: TargetType
    names: list[str]
    mean: list[float]
    std: list[float]


@dataclass(frozen=True, kw_only=True, eq=False)
class DatasetRecord(DataRecord, PreprocessingRecord):
    """The data set of a Python recipe's run. `mean` and `std` are per stored channel."""

    location: str
    classes: list[str]
    mean: list[float]
    std: list[float]
    source: str | None = None
    target: TargetRecord | None = None  # None before format 3, which had only classes

    @property
    def target_spec(self) -> TargetSpec:
        """What the run learned to predict."""
        if (target := self.target) is None:
            return TargetSpec("class", tuple(self.classes))
        return TargetSpec(target.type, tuple(target.names), tuple(target.mean), tuple(target.std))

    def __post_init__(self) -> None:
        super().__post_init__()
        if "train" not in self.fingerprints:
            raise KeyError("fingerprints.train")


@dataclass(frozen=True, kw_only=True, eq=False)
class BackboneRecord(JsonRecord):
    """A backbone that the model function loaded. `BackboneInfo` documents the fields."""

    name: str
    location: str
    revision: str | None
    sha256: str


@dataclass(frozen=True, kw_only=True, eq=False)
class EngineConfig(JsonRecord):
    """How an engine runs a model. Each field can change the rounding, so a resume reuses them."""

    name: str
    device: str
    replicas: int  # per worker
    workers: int
    threads: int
    onednn: bool
    tuning: str  # the device for which the following fields were selected
    precision: str
    xla: bool
    looped: bool  # whether one compiled call runs many steps
    resident: bool  # whether the training images are cached on the device
    rewrites: list[str]
    prefix_runtime: str | None = None  # `litert` or `keras`, if a frozen prefix is cached


@dataclass(frozen=True, kw_only=True, eq=False)
class VersionsRecord(JsonRecord):
    """Version strings by library name. The other items depend on the engine."""

    python: str
    keras: str


@dataclass(frozen=True, kw_only=True, eq=False)
class HardwareRecord(JsonRecord):
    """The GPU's name. The other items are those of `hardware.describe_hardware`."""

    gpu: str | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace(JsonRecord):
    """The inputs and results of one training, which `reproduce` compares and stores.

    Fields without a comment are those of `Run`.
    """

    reference_format: int
    recipe: RecipeRecord
    imports: dict[str, str]
    code_digests: dict[str, list[str]] | None
    hold_out: str | None = None
    architecture: str | None
    backbones: list[BackboneRecord]
    engine: EngineConfig
    versions: VersionsRecord
    hardware: HardwareRecord
    initial_sha256: str
    code: str | None = None  # the digest of the recipe's file
    data: DataIdentity
    step: int  # how many steps were traced
    full_steps: int = 0  # the length of the whole run
    weights_sha256: str | None  # None unless the trace ends with the training
    accuracy: float | None  # likewise
    losses: dict[str, float]  # by step number, from 1

    @property
    def is_legacy(self) -> bool:
        """Whether it is from a run or reference in format 1 or 2."""
        return self.code_digests is None


def parse_recipe_record(value: JsonObject, *, is_solver: bool) -> RecipeRecord:
    """Parse the `recipe` of a run. Raises `ValueError`, which names an invalid key."""
    return (RecipeRecord if is_solver else PythonRecipeRecord).from_json(value, "recipe")


def parse_data_record(value: JsonObject, *, is_solver: bool) -> DataRecord:
    """Parse the `data` of a run. Raises `ValueError`, which names an invalid key."""
    return (DataRecord if is_solver else DatasetRecord).from_json(value, "data")
