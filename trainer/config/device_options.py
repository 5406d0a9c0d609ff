"""The options that select the engine, the devices and the precision of a run."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from trainer.engines.runtime import Runtime
from trainer.errors import RecipeError
from trainer.utils.validation import require_number

if TYPE_CHECKING:
    from trainer.runs.schema import EngineConfig

OPTION_CHOICES = {
    "engine": ("tensorflow", "jax"),
    "device": ("auto", "cpu", "gpu"),
    "precision": ("auto", "float32", "bfloat16", "float16"),
    "tuning": ("auto", "cpu", "gpu"),
}


@dataclass(frozen=True)
class DeviceOptions:
    """An option that is None or `auto` is taken from a stored run, or else from the hardware."""

    engine: str | None = None
    device: str = "auto"
    replicas: int | None = None
    precision: str = "auto"
    tuning: str = "auto"

    def __post_init__(self) -> None:
        for name, choices in OPTION_CHOICES.items():
            if (value := getattr(self, name)) not in choices and (name, value) != ("engine", None):
                raise RecipeError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        if self.replicas is not None:
            require_number("replicas", self.replicas, 1, integer=True)

    def with_recorded_defaults(self, recorded_engine: EngineConfig) -> DeviceOptions:
        """Return a copy whose unset options have the values of `recorded_engine`."""
        defaults = {
            name: getattr(recorded_engine, "name" if name == "engine" else name)
            for name, value in vars(self).items()
            if value in (None, "auto")
        }
        return replace(self, **defaults)

    def create_runtime(
        self, worker_count: int = 1, recorded_engine: EngineConfig | None = None
    ) -> Runtime:
        """Return the runtime for these options.

        Args:
            worker_count: The number of processes in the cluster.
            recorded_engine: A stored run's engine, whose thread count and oneDNN flag are reused.
        """
        if recorded_engine:
            runtime = Runtime(recorded_engine.threads, recorded_engine.onednn)
        else:
            runtime = Runtime.from_environment()
        return replace(
            runtime,
            name=self.engine or runtime.name,
            device=self.device,
            replicas=int(self.replicas or runtime.replicas),
            workers=worker_count,
        )
