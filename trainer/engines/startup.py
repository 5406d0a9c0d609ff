"""Configures the process for an engine. This must happen before Keras is imported."""

import sys
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol, cast

from trainer.engines.runtime import Runtime
from trainer.errors import RunError

if TYPE_CHECKING:
    from trainer import engines
    from trainer.engines import collective, inference
    from trainer.runs.schema import EngineConfig
    from trainer.tasks.base import Task

_NOT_INSTALLED_MESSAGES = {
    "tensorflow": "TensorFlow is not installed. `trainer caffe` needs it; `trainer run` and "
    "`reproduce` can take --engine jax instead.",
    "jax": 'the JAX engine needs the jax extra: pip install ".[jax]" in the Demitasse directory',
}


class StartupModule(Protocol):
    """The interface of `trainer.engines.<name>.startup`."""

    def import_keras(self) -> None: ...

    def start_runtime(self, runtime: Runtime) -> Runtime | None: ...


class EngineModule(Protocol):
    """The interface of `trainer.engines.<name>.engine`."""

    Engine: Callable[[Task, EngineConfig], engines.Engine]
    InferenceRunner: type[inference.InferenceRunner]
    REWRITES: tuple[str, ...]  # the rewrites for a CPU without XLA
    VERSIONS: dict[str, str]  # of the libraries that a run records

    def get_worker_group(self) -> collective.WorkerGroup: ...

    def has_gpu(self) -> bool: ...

    def get_gpu_memory(self) -> int: ...


def start_runtime(runtime: Runtime) -> Runtime | None:
    """Configure this process for `runtime`.

    Returns:
        The settings in effect, or None if the process has already started with other ones.

    Raises:
        RunError: The engine is not installed, or its devices or workers are unavailable.
    """
    return import_startup_module(runtime.name).start_runtime(runtime)


def start_default_runtime() -> None:
    """Start the default engine, for work that is the same on any engine and device."""
    start_runtime(replace(Runtime.from_environment(), name=_detect_engine_name()))


def import_keras() -> None:
    """Import Keras for the default engine, unless the program has already imported it."""
    import_startup_module(_detect_engine_name()).import_keras()


def get_engine_module() -> EngineModule:
    """Return the module that implements the started engine."""
    return cast(EngineModule, import_module(f"trainer.engines.{_detect_engine_name()}.engine"))


def get_device() -> str:
    """Return where the started engine computes: `cpu` or `gpu`."""
    return "gpu" if get_engine_module().has_gpu() else "cpu"


def import_startup_module(engine_name: str) -> StartupModule:
    """Import the startup module of the engine `tensorflow` or `jax`.

    Raises:
        RunError: The engine's library is not installed.
    """
    if not find_spec(engine_name):
        raise RunError(_NOT_INSTALLED_MESSAGES[engine_name])
    return cast(StartupModule, import_module(f"trainer.engines.{engine_name}.startup"))


def _detect_engine_name() -> str:
    """Return Keras's backend if it is imported, else TensorFlow unless only JAX is installed."""
    if "keras" in sys.modules:
        return "jax" if sys.modules["keras"].config.backend() == "jax" else "tensorflow"
    return "jax" if not find_spec("tensorflow") and find_spec("jax") else "tensorflow"
