"""Creates the record of a new run: its recipe, data, engine, versions and hardware."""

import platform
from importlib.metadata import version
from pathlib import Path

from trainer.config.overrides import describe_as_json
from trainer.config.run_config import RunConfig
from trainer.engines import startup
from trainer.engines.config import select_engine_config
from trainer.engines.runtime import Runtime
from trainer.errors import RecipeError
from trainer.experiments.task_builder import PreparedRun
from trainer.models.digests import compute_weights_sha256
from trainer.runs import schema
from trainer.runs.record import Run
from trainer.utils import hardware
from trainer.utils.source_digests import digest_python_source


def create_run_record(config: RunConfig, prepared: PreparedRun, runtime: Runtime) -> Run:
    """Return the record of a run at step 0. Its `path` is a placeholder.

    Raises:
        RecipeError: The requested precision conflicts with the recipe or the model.
    """
    task, recipe_file = prepared.task, config.recipe_file
    precision = _resolve_precision(config.precision, task.precision)
    is_solver = bool(recipe_file and recipe_file.is_solver)
    gpu_name = runtime.gpu and runtime.gpu.name
    records_per_step = prepared.batch_size * task.accumulate  # 0 for a Caffe net with no database
    return Run(
        path=Path(),
        steps=task.steps,
        steps_per_epoch=prepared.record_count / records_per_step if records_per_step else None,
        seed=int(prepared.recipe.seed),
        initial_sha256=compute_weights_sha256(task.model),
        recipe=schema.parse_recipe_record(describe_as_json(prepared.recipe), is_solver=is_solver),
        recipe_file=str(recipe_file.path) if recipe_file else None,
        imports={name: digest_python_source(source) for name, source in prepared.imports.items()},
        code_digests=prepared.code_digests,
        overrides=config.overrides,
        architecture=prepared.architecture,
        backbones=list(task.backbones),
        output_activation=task.output_activation,
        hold_out=task.hold_out,
        monitor=task.monitor.name if task.monitor else None,
        monitor_mode=task.monitor.mode if task.monitor else None,
        data=schema.parse_data_record(prepared.data_description, is_solver=is_solver),
        engine=select_engine_config(task, runtime, precision, config.tuning),
        versions=schema.VersionsRecord.from_json(_get_library_versions()),
        hardware=schema.HardwareRecord.from_json(hardware.describe_hardware() | {"gpu": gpu_name}),
    )


def _resolve_precision(option_precision: str, policy_precision: str | None) -> str:
    if policy_precision and option_precision not in ("auto", policy_precision):
        raise RecipeError(
            f"the precision is {option_precision}, but the global Keras dtype policy asks for "
            f"{policy_precision}. Drop --precision, or remove the call that sets the policy."
        )
    return policy_precision or option_precision


def _get_library_versions() -> dict[str, str]:
    versions = {name: version(name) for name in ("demitasse", "keras", "numpy", "pillow")}
    return {"python": platform.python_version(), **versions, **startup.get_engine_module().VERSIONS}
