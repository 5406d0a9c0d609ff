"""Reads and validates a net's definition, and filters its layers by phase, level and stage."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from datatools.utils import file_types
from trainer.caffe.net.layers import LAYER_TYPE_NAMES, get_layer_traits
from trainer.caffe.proto import fork_fields, legacy, text_parser
from trainer.caffe.proto.net_pb2 import TEST, Layer, LegacyLayer, Net, NetState, NetStateRule
from trainer.caffe.proto.text_parser import UnsupportedFeatures
from trainer.compat.protobuf import UnknownField
from trainer.errors import RecipeError

_BINARY_SUFFIXES = (".caffemodel", ".binaryproto", ".pb")


def read_net(filename: str | Path, unsupported: UnsupportedFeatures) -> Net:
    """Read a text or binary net, with the layers of all phases.

    Args:
        filename: A prototxt, or a binary file such as a caffemodel.
        unsupported: Collects the fields and layers that are not supported.

    Raises:
        RecipeError: The file is missing or is not a valid net.
    """
    path = text_parser.require_file(filename)
    if path.suffix.lower() not in _BINARY_SUFFIXES:
        net = text_parser.read_prototxt(path, Net(), unsupported)
        return upgrade_and_validate(net, path, unsupported)
    try:
        return upgrade_and_validate(Net.FromString(path.read_bytes()), path, unsupported)
    except DecodeError:
        if file_type := file_types.identify_file_type(path.read_bytes()):
            raise RecipeError(f"{path} is {file_type}, not a Caffe net") from None
        raise RecipeError(f"{path} is damaged, or is not a Caffe net") from None


def read_net_in_phase(filename: str | Path, phase: int, *states: NetState) -> Net:
    """Read a net and keep the layers of one phase.

    Args:
        filename: A prototxt, or a binary file such as a caffemodel.
        phase: TRAIN or TEST. As in Caffe, it overrides the phase in the file.
        states: Levels and stages, merged in order over the file's own.

    Raises:
        RecipeError: The file is not a valid net, or uses unsupported features.
    """
    unsupported = UnsupportedFeatures()
    net = read_net(filename, unsupported)
    if not net.layer:
        raise RecipeError(
            f"{filename} has no layers. If it is a solver, give the net that it names."
        )
    unsupported.raise_if_any()
    net.state.ClearField("phase")
    return filter_by_state(net, phase, *states)


def read_inference_net(filename: str | Path) -> Net:
    """Read the TEST phase of a net, and ignore what cannot change the result of that phase.

    That is the layers of other phases, and the fields of forks that `fork_fields` lists.

    Raises:
        RecipeError: The file is not a valid net, or its TEST phase uses unsupported features.
    """
    path = text_parser.require_file(filename)
    if path.suffix.lower() in _BINARY_SUFFIXES:
        return read_net_in_phase(path, TEST)
    net, unsupported = Net(), UnsupportedFeatures()
    by_layer_index: defaultdict[int, UnsupportedFeatures] = defaultdict(UnsupportedFeatures)

    def select_collector(unknown: UnknownField) -> UnsupportedFeatures:
        if fork_fields.is_inert_in_inference(unknown):
            return UnsupportedFeatures()
        if fork_fields.is_field_of(unknown, Net):
            return unsupported
        return by_layer_index[len(net.layer or net.layers) - 1]  # the layer being parsed

    text_parser.read_prototxt(path, net, unsupported, select_collector=select_collector)
    if not net.layer and not net.layers:
        raise RecipeError(
            f"{filename} has no layers. If it is a solver, give the net that it names."
        )
    net.state.phase = TEST
    layers: Any = net.layer or net.layers
    for index, features in by_layer_index.items():
        if index < 0 or _is_selected(layers[index], net.state):
            unsupported.descriptions += features.descriptions
    for index in reversed(range(len(layers))):
        if not _is_selected(layers[index], net.state):
            del layers[index]
    upgrade_and_validate(net, path, unsupported)
    unsupported.raise_if_any()
    return filter_by_state(net, TEST)


def upgrade_and_validate(net: Net, path: Path, unsupported: UnsupportedFeatures) -> Net:
    """Upgrade `net` in place to the current syntax, and validate the layers of all phases.

    Args:
        net: The parsed definition, which is also returned.
        path: The file that it came from, for messages.
        unsupported: Collects the layer types and settings that are not supported.

    Raises:
        RecipeError: The net is empty, or a layer has both `include` and `exclude` rules.
    """
    for layer in legacy.upgrade_net(net, path).layer:
        if layer.include and layer.exclude:
            raise RecipeError(f'{path}: layer "{layer.name}" has both include and exclude rules')
        for feature in _find_unsupported_features(layer):
            unsupported.add(f'{path} layer "{layer.name}"', feature)
    if not net.layer and not unsupported.descriptions:
        raise RecipeError(f"{path} has no layers")
    return net


def _find_unsupported_features(layer: Layer) -> Iterable[str]:
    if layer.type in LAYER_TYPE_NAMES:
        return get_layer_traits(layer).validate(layer)
    return [f"the layer type {layer.type}{text_parser.suggest_name(layer.type, LAYER_TYPE_NAMES)}"]


def filter_by_state(net: Net, phase: int, *states: NetState) -> Net:
    """Return a copy of `net` with the layers that its `include` and `exclude` rules select.

    Args:
        net: A net with the layers of all phases.
        phase: The default phase.
        states: Merged in order over `phase` and the net's own state.
    """
    filtered = Net(name=net.name, state={"phase": phase})
    for state in (net.state, *states):
        filtered.state.MergeFrom(state)
    for layer in net.layer:
        if _is_selected(layer, filtered.state):
            filtered.layer.append(layer)
            filtered.layer[-1].ClearField("include")
            filtered.layer[-1].ClearField("exclude")
    return filtered


def _is_selected(layer: Layer | LegacyLayer, state: NetState) -> bool:
    rules = layer.include or layer.exclude
    return any(_matches_rule(state, rule) for rule in rules) == bool(layer.include)


def _matches_rule(state: NetState, rule: NetStateRule) -> bool:
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and set(rule.stage) <= set(state.stage)
        and not set(rule.not_stage) & set(state.stage)
    )
