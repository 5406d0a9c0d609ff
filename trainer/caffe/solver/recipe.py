"""Reads a solver file, with its nets, as a recipe."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from datatools.caffe_tools.listfile import read_image_list
from trainer.caffe.net import definitions
from trainer.caffe.proto import text_parser
from trainer.caffe.proto.net_pb2 import TEST, TRAIN, Net, NetState, Solver
from trainer.caffe.proto.text_parser import UnsupportedFeatures
from trainer.caffe.solver.lr_policies import Policy
from trainer.caffe.solver.optimizers import SOLVER_TYPES, Rule
from trainer.config.recipe import BaseRecipe
from trainer.errors import RecipeError
from trainer.utils.floats import round_float32
from trainer.utils.validation import require_number

_TRAIN_NET_FIELDS = ("net", "net_param", "train_net", "train_net_param")


@dataclass(frozen=True, kw_only=True)
class SolverRecipe(BaseRecipe):
    """A Caffe solver as a recipe. `solver` holds its nets inline, filtered to their phases."""

    solver: Solver = field(repr=False)
    optimizer: Rule
    schedule: Policy
    test_iter: Sequence[int]
    weights: Sequence[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.optimizer, Rule) or not isinstance(self.schedule, Policy):
            raise RecipeError(
                "a solver's optimizer and schedule cannot be replaced; set their fields, such as "
                "schedule.base"
            )
        if len(self.test_iter) != (test_net_count := len(self.solver.test_net_param)):
            raise RecipeError(
                f"test_iter={list(self.test_iter)} must have one value for each test net "
                f"({test_net_count})"
            )
        for iterations in self.test_iter:
            require_number("test_iter", iterations, 1, integer=True)

    @property
    def weight_files(self) -> list[str]:
        """The paths of the initial weights."""
        return split_weight_paths(self.weights)


def split_weight_paths(weights: Iterable[str]) -> list[str]:
    """Split Caffe's `weights` values, each of which may hold several comma-separated paths."""
    return [path.strip() for value in weights for path in value.split(",")]


def read_solver(
    path: Path, content: bytes | None = None, state: NetState | None = None
) -> SolverRecipe:
    """Read a solver and the nets that it names.

    Args:
        path: The solver's prototxt.
        content: The file's bytes, if they have already been read.
        state: The command line's level and stages, which apply to the training net.

    Raises:
        RecipeError: The solver or a net is invalid, or uses unsupported features.
    """
    unsupported = UnsupportedFeatures()
    solver = text_parser.read_prototxt(path, Solver(), unsupported, content)
    if not any(solver.HasField(name) for name in _TRAIN_NET_FIELDS):
        raise RecipeError(
            f"{path} is not a solver: it has no `net` field. If it is a net, give the solver "
            "that names it."
        )
    if solver.snapshot_diff:
        unsupported.add(path, "snapshot_diff")
    _inline_nets(solver, path, state or NetState(), unsupported)
    try:
        return _build_recipe(solver)
    except RecipeError as error:
        raise RecipeError(f"{path}: {error}") from None


def _inline_nets(
    solver: Solver, path: Path, train_state: NetState, unsupported: UnsupportedFeatures
) -> None:
    """Move the nets into `train_net_param` and `test_net_param`, filtered to their states."""
    net_fields = {
        field.name: value for field, value in solver.ListFields() if field.name in _TRAIN_NET_FIELDS
    }
    if len(net_fields) > 1:
        raise RecipeError(f"{path} has {' and '.join(net_fields)}, and may have only one of them")

    def load_net(source: str | Net) -> Net:
        if isinstance(source, str):
            return definitions.read_net(source, unsupported)
        return definitions.upgrade_and_validate(source, path, unsupported)

    [(field_name, source)] = net_fields.items()
    train_net = load_net(source)
    test_nets = [*map(load_net, solver.test_net_param), *map(load_net, solver.test_net)]
    if field_name in ("net", "net_param"):
        test_nets += [train_net] * (len(solver.test_iter) - len(test_nets))
    nested_names = [layer.name for layer in train_net.layer if "/" in layer.name]
    # Caffe would skip such a layer when it loads the snapshot, without an error.
    if solver.snapshot_format == Solver.HDF5 and nested_names:
        unsupported.add(
            path, f'HDF5 snapshots of a layer with "/" in its name, such as "{nested_names[0]}"'
        )
    unsupported.raise_if_any()
    if len(solver.test_state) not in (0, len(test_nets)):
        raise RecipeError(
            f"{path} needs one test_state for each test net ({len(test_nets)}), or none, but has "
            f"{len(solver.test_state)}"
        )
    test_states = solver.test_state or [NetState()] * len(test_nets)
    test_nets = [
        definitions.filter_by_state(net, TEST, state)
        for net, state in zip(test_nets, test_states, strict=True)
    ]
    train_net = definitions.filter_by_state(train_net, TRAIN, solver.train_state, train_state)
    for name in (*_TRAIN_NET_FIELDS, "test_net", "test_net_param", "train_state", "test_state"):
        solver.ClearField(name)
    solver.train_net_param.CopyFrom(train_net)
    solver.test_net_param.extend(test_nets)


def _build_recipe(solver: Solver) -> SolverRecipe:
    if solver.HasField("solver_type"):
        if solver.HasField("type"):
            raise RecipeError(f'type="{solver.type}" cannot be combined with the older solver_type')
        solver.type = SOLVER_TYPES[solver.solver_type]
        solver.ClearField("solver_type")
    if solver.test_net_param:
        require_number("test_interval", solver.test_interval, 1, integer=True)
    for name in ("max_iter", "iter_size", "average_loss"):
        require_number(name, getattr(solver, name), 1, integer=True)
    rule_fields: dict[str, Any] = {
        field.name: getattr(solver, field.name) for field in fields(Rule)
    }
    rule_fields |= {
        name: round_float32(value)
        for name, value in rule_fields.items()
        if isinstance(value, float)
    }
    base_lr, gamma, power = map(round_float32, (solver.base_lr, solver.gamma, solver.power))
    return SolverRecipe(
        solver=solver,
        optimizer=Rule(**rule_fields),
        schedule=Policy(
            solver.lr_policy, base_lr, gamma, power, solver.stepsize, list(solver.stepvalue)
        ),
        accumulate=solver.iter_size,
        steps=solver.max_iter,
        seed=max(solver.random_seed, 0) % 2**32,
        log_every=max(solver.display, 0) or None,
        eval_every=max(solver.test_interval, 0) or None,
        checkpoint_every=max(solver.snapshot, 0) or None,
        test_iter=list(solver.test_iter),
        weights=list(solver.weights),
    )


def serialize_self_contained(recipe: SolverRecipe) -> bytes:
    """Serialize a solver as one prototxt, with its nets inline and with absolute paths."""
    solver = Solver()
    solver.CopyFrom(recipe.solver)
    solver.weights[:] = map(_to_absolute_path, split_weight_paths(solver.weights))
    for net in (solver.train_net_param, *solver.test_net_param):
        for layer in net.layer:
            if layer.transform_param.mean_file:
                layer.transform_param.mean_file = _to_absolute_path(layer.transform_param.mean_file)
            if layer.type == "Data":
                layer.data_param.source = _to_absolute_path(layer.data_param.source)
            if layer.type == "HDF5Data":
                hdf5_settings = layer.hdf5_data_param
                hdf5_settings.source = _to_absolute_path(hdf5_settings.source)
                hdf5_settings.root_folder = _to_absolute_path(hdf5_settings.root_folder)
            if layer.type == "ImageData":
                settings = layer.image_data_param
                settings.source = _to_absolute_path(settings.source)
                # The root is a string prefix of each name, so a trailing slash matters.
                root = os.path.expanduser(settings.root_folder)  # noqa: PTH111
                is_absolute = Path(
                    read_image_list(Path(settings.source), root).paths[0]
                ).is_absolute()
                settings.root_folder = root if is_absolute else f"{Path.cwd()}{os.sep}{root}"
    return text_format.MessageToString(solver, as_utf8=True).encode()


def _to_absolute_path(path: str) -> str:
    return str(Path(path).expanduser().absolute())
