"""Builds a pretrained backbone as a flat Keras model of stock layers."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from numbers import Integral

import keras
import numpy as np

from trainer.errors import RecipeError
from trainer.models.backbones import pool
from trainer.models.backbones.cache import load_layer_specs
from trainer.models.backbones.info import BackboneInfo, get_backbone_info
from trainer.models.backbones.specs import (
    CLASS_TOKEN,
    CLASS_TOKEN_SEQUENCE,
    INPUT_NAME,
    TOKEN_EMBEDDING,
    LayerSpec,
)
from trainer.models.backbones.tokens import embed_tokens

MAX_IMAGE_SIZE = 4096
"""The limit on each side of `image_size`."""

_STAGE_PATTERN = re.compile(r"stage(\d+)_")

_loaded_backbones: ContextVar[list[BackboneInfo]] = ContextVar("loaded_backbones")


def load_backbone(
    name: str | os.PathLike[str], *, image_size: int | tuple[int, int] | None = None
) -> keras.Model:
    """Load a pretrained image encoder, for use in a recipe's model function.

    The model is frozen, takes the global dtype policy, and draws no random numbers.

    Args:
        name: A Hugging Face `id` or `id@revision`, or a local directory that holds the model's
            `config.json` and `model.safetensors`.
        image_size: The input's side, or its height and width. By default a convolutional network
            accepts any size, and a transformer its native size.

    Returns:
        A model from N, H, W, C pixels in 0..255, RGB or gray, to N, D pooled features. It includes
        the backbone's normalization.

    Raises:
        RecipeError: The backbone cannot be found, downloaded or converted, or `image_size` is
            invalid.
    """
    info = get_backbone_info(name)
    sides = _resolve_image_size(info, image_size)
    key = info, sides, keras.config.dtype_policy().name
    model = pool.acquire_backbone(key, partial(_build_backbone, info, sides))
    if info not in (loaded := _loaded_backbones.get([])):
        loaded.append(info)
    return model


def list_backbone_stages(backbone: keras.Model) -> list[list[keras.Layer]]:
    """Group a backbone's layers by stage, for example to unfreeze the last stages.

    The first stage is the stem, or a transformer's embeddings. Each of a transformer's blocks is a
    stage. Exactly one tensor passes from a stage to the next.

    Args:
        backbone: A result of `load_backbone`.

    Returns:
        The stages from first to last, each with its layers in topological order.

    Raises:
        RecipeError: `backbone` is another model.
    """
    stages = defaultdict(list)
    for layer in backbone.layers:
        if match := _STAGE_PATTERN.match(layer.name):
            stages[int(match[1])].append(layer)
    if not stages:
        raise RecipeError(f'the model "{backbone.name}" is not a result of load_backbone')
    return [stages[index] for index in sorted(stages)]


@contextmanager
def track_backbones() -> Iterator[list[BackboneInfo]]:
    """Yield a list that receives each distinct backbone that the block loads."""
    loaded: list[BackboneInfo] = []
    with _loaded_backbones.set(loaded):
        yield loaded


def _resolve_image_size(info: BackboneInfo, image_size: object) -> tuple[int | None, ...]:
    if image_size is None:
        return (info.image_size, info.image_size) if info.patch_size else (None, None)
    sides = image_size if isinstance(image_size, tuple | list) else (image_size, image_size)
    minimum = info.patch_size or 1
    if len(sides) != 2 or not all(
        isinstance(side, Integral) and minimum <= int(side) <= MAX_IMAGE_SIZE for side in sides
    ):
        raise RecipeError(
            f'image_size for the backbone "{info.name}" must be an integer from {minimum} to '
            f"{MAX_IMAGE_SIZE}, or a height and a width in that range, not {image_size!r}"
        )
    return tuple(map(int, sides))


def _build_backbone(info: BackboneInfo, sides: tuple[int | None, ...]) -> keras.Model:
    images = keras.Input((*sides, None), name="pixels")
    mean, std = np.array(info.mean), np.array(info.std)
    # Broadcasting expands a gray image to three channels.
    scaled = keras.ops.multiply(images, (1 / (255 * std)).astype(np.float32))
    tensors = {INPUT_NAME: keras.ops.add(scaled, (-mean / std).astype(np.float32))}
    specs = load_layer_specs(info)
    for spec in specs:
        tensors[spec.name] = _apply_layer(spec, [tensors[key] for key in spec.inputs])
    model = keras.Model(images, tensors[specs[-1].name], name=info.architecture)
    model.trainable = False
    return model


def _apply_layer(spec: LayerSpec, inputs: list[keras.KerasTensor]) -> keras.KerasTensor:
    if spec.class_name == TOKEN_EMBEDDING:
        class_token, positions = spec.weights
        return embed_tokens(inputs[0], class_token, positions, spec.name)
    if spec.class_name == CLASS_TOKEN:
        return inputs[0][:, 0]
    if spec.class_name == CLASS_TOKEN_SEQUENCE:
        return inputs[0][:, :1]
    layer = getattr(keras.layers, spec.class_name).from_config({**spec.config, "name": spec.name})
    output = layer(inputs) if spec.class_name in ("Add", "Multiply") else layer(*inputs)
    layer.set_weights(spec.weights)
    return output
