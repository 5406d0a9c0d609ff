"""Describes a backbone from its files, without importing Keras."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from trainer.errors import RecipeError
from trainer.models.backbones import files

# The architectures that KerasHub converts and that flatten into stock layers.
_ARCHITECTURE_PATTERNS = {
    "resnet": r"resnet(18|26|34|50|101|152)",
    "efficientnet": r"(tf_)?efficientnet_(b[0-5]|lite0|e[sml])|efficientnetv2_rw_[tsm]",
    "mobilenet": r"(tf_)?mobilenetv3_(large|small)_100|mobilenetv3_small_050",
    "dinov2": r"dinov2",
    "vit": r"vit",
}
_SUPPORTED_ARCHITECTURES = (
    "timm's resnet18 to resnet152, efficientnet_b0 to b5, efficientnetv2_rw_t, _s and _m, "
    "mobilenetv3_large_100 and mobilenetv3_small_100, and transformers' dinov2 and vit"
)

# The preprocessing that DINOv2 was published with. `save_pretrained` of a model writes none.
_DINOV2_PREPROCESSOR = {
    "size": {"shortest_edge": 256},
    "crop_size": {"height": 224, "width": 224},
    "do_center_crop": True,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
}


@dataclass(frozen=True)
class BackboneInfo:
    """A backbone's identity and the input that it was trained on.

    Attributes:
        name: The name as it was given.
        family: "resnet", "efficientnet", "mobilenet", "dinov2" or "vit".
        architecture: timm's architecture, or transformers' model type.
        directory: Holds the backbone's files.
        revision: The commit hash on the Hub, or None for a local directory.
        sha256: The digest of `model.safetensors`.
        image_size: The native height and width.
        crop_fraction: The side of the evaluation crop, as a fraction of the image's shorter side.
        mean: Per channel, for pixels in 0..1. The backbone subtracts it.
        std: Per channel, for pixels in 0..1. The backbone divides by it.
        patch_size: The side of a transformer's patch, or None for a convolutional network.
    """

    name: str
    family: str
    architecture: str
    directory: Path
    revision: str | None
    sha256: str
    image_size: int
    crop_fraction: float
    mean: tuple[float, ...]
    std: tuple[float, ...]
    patch_size: int | None = None

    @property
    def location(self) -> str:
        """An unambiguous name: `id@revision`, or the directory's absolute path."""
        if self.revision is None:
            return str(self.directory)
        return f"{self.name.partition('@')[0]}@{self.revision}"


_pinned_locations: ContextVar[Mapping[str, str]] = ContextVar("pinned_locations")


@contextmanager
def pin_backbones(locations: Mapping[str, str]) -> Iterator[None]:
    """Within the block, each name in `locations` resolves to that `id@revision` or directory."""
    with _pinned_locations.set(locations):
        yield


def get_backbone_info(name: str | os.PathLike[str]) -> BackboneInfo:
    """Describe a backbone without building it. Its files are downloaded if they are not cached.

    Args:
        name: A Hugging Face `id` or `id@revision`, or a local directory.

    Returns:
        Its family, revision, digest and native input.

    Raises:
        RecipeError: The files are missing or invalid, or the architecture is not supported.
    """
    if not isinstance(name, str | os.PathLike):
        raise RecipeError(f"the backbone must be a Hugging Face id or a directory, not {name!r}")
    name = os.fspath(name)
    source = files.resolve_source(_pinned_locations.get({}).get(name, name))
    config = read_json_file(source.fetch_file(files.CONFIG_FILENAME))
    architecture = str(config.get("architecture") or config.get("model_type"))
    family = _find_family(name, architecture)
    try:
        if "architecture" in config:
            preprocessing = _read_timm_preprocessing(config)
        else:
            preprocessing = _read_transformers_preprocessing(source, config)
    except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
        raise RecipeError(
            f'the backbone "{name}" has a missing or invalid setting in the *.json files of '
            f"{source.directory}: {error}"
        ) from None
    weights_path = source.fetch_file(files.WEIGHTS_FILENAME)
    status = weights_path.stat()
    sha256 = _compute_file_sha256(weights_path, (status.st_ino, status.st_size, status.st_ctime_ns))
    return BackboneInfo(
        name, family, architecture, source.directory, source.revision, sha256, **preprocessing
    )


def read_json_file(path: Path) -> dict[str, Any]:
    """Read one of a backbone's configuration files.

    Raises:
        RecipeError: It does not hold a JSON object.
    """
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RecipeError(f"cannot read the backbone's {path}: {error}") from None
    if not isinstance(content, dict):
        raise RecipeError(f"the backbone's {path} does not hold a JSON object")
    return content


def _find_family(name: str, architecture: str) -> str:
    for family, pattern in _ARCHITECTURE_PATTERNS.items():
        if re.fullmatch(pattern, architecture):
            return family
    raise RecipeError(
        f'the backbone "{name}" has the architecture "{architecture}", which is not supported. '
        f"Use one of {_SUPPORTED_ARCHITECTURES}."
    )


def _read_timm_preprocessing(config: dict[str, Any]) -> dict[str, Any]:
    settings = config["pretrained_cfg"]
    return {
        "image_size": int(settings["input_size"][1]),
        "crop_fraction": float(settings["crop_pct"]),
        "mean": _parse_channel_values(settings["mean"]),
        "std": _parse_channel_values(settings["std"]),
    }


def _read_transformers_preprocessing(
    source: files.BackboneSource, config: dict[str, Any]
) -> dict[str, Any]:
    has_file = source.repository_id or (source.directory / files.PREPROCESSOR_FILENAME).exists()
    if config["model_type"] == "dinov2" and not has_file:
        settings: dict[str, Any] = _DINOV2_PREPROCESSOR
    else:
        settings = read_json_file(source.fetch_file(files.PREPROCESSOR_FILENAME))
    resized_side = _parse_side(settings["size"])
    side = _parse_side(settings["crop_size"]) if settings.get("do_center_crop") else resized_side
    return {
        "image_size": side,
        "crop_fraction": side / resized_side,
        "mean": _parse_channel_values(settings["image_mean"]),
        "std": _parse_channel_values(settings["image_std"]),
        "patch_size": int(config["patch_size"]),
    }


def _parse_side(size: int | dict[str, int]) -> int:
    return int(size.get("shortest_edge") or size["height"] if isinstance(size, dict) else size)


def _parse_channel_values(values: list[float]) -> tuple[float, ...]:
    if len(values) != 3:
        raise ValueError(f"expected values for 3 channels, got {values}")
    return tuple(map(float, values))


@cache
def _compute_file_sha256(path: Path, file_version: tuple[int, ...]) -> str:
    """`file_version` is part of the cache key, so that a modified file is hashed again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
