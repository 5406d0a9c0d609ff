"""Caffe's fillers (weight initializers), in Caffe's axis order."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from trainer.caffe.net.blobs import Shape, format_shape
from trainer.caffe.proto.net_pb2 import Filler
from trainer.data.rng import generate_bits
from trainer.errors import RecipeError


def generate_values(
    filler: Filler, shape: Shape, seed: int, purpose: str, index: int
) -> NDArray[np.float32]:
    """Generate a blob's values with a filler.

    Args:
        filler: The filler's type and settings.
        shape: The blob's Caffe shape.
        seed: The run's seed.
        purpose: The name of the random stream.
        index: The position in that stream, such as a blob or batch index.

    Raises:
        RecipeError: The filler's type is unknown, or its settings are invalid.
    """
    if filler.type not in FILLERS:
        raise RecipeError(f'filler type="{filler.type}" must be one of {", ".join(FILLERS)}')
    if filler.sparse != -1 and filler.type != "gaussian":
        raise RecipeError(
            f'filler sparse={filler.sparse} requires type="gaussian", but type="{filler.type}"'
        )
    rng = np.random.default_rng(int(generate_bits(seed, purpose, index)))
    return np.asarray(FILLERS[filler.type](filler, shape, rng), np.float32)


def _compute_fan(filler: Filler, shape: Shape) -> float:
    """Return the fan-in, the fan-out or their mean, as `variance_norm` selects."""
    fan_in, fan_out = (math.prod(shape) / size for size in (*shape, 1, 1)[:2])
    return (fan_in, fan_out, (fan_in + fan_out) / 2)[filler.variance_norm]


def _fill_constant(filler: Filler, shape: Shape, rng: Generator) -> Any:
    return np.full(shape, filler.value)


def _fill_uniform(filler: Filler, shape: Shape, rng: Generator) -> Any:
    return filler.min + (filler.max - filler.min) * rng.random(shape)


def _fill_gaussian(filler: Filler, shape: Shape, rng: Generator) -> Any:
    values = filler.mean + filler.std * rng.standard_normal(shape, np.float32)
    return values * (rng.random(shape) < filler.sparse / shape[0]) if filler.sparse >= 0 else values


def _fill_xavier(filler: Filler, shape: Shape, rng: Generator) -> Any:
    return rng.uniform(-1, 1, shape) * math.sqrt(3 / _compute_fan(filler, shape))


def _fill_msra(filler: Filler, shape: Shape, rng: Generator) -> Any:
    return rng.standard_normal(shape) * math.sqrt(2 / _compute_fan(filler, shape))


def _fill_positive_unitball(filler: Filler, shape: Shape, rng: Generator) -> Any:
    values = rng.random(shape)
    return values / values.sum(tuple(range(1, len(shape))), keepdims=True)


def _fill_bilinear(filler: Filler, shape: Shape, rng: Generator) -> Any:
    if len(shape) != 4 or shape[2] != shape[3]:
        raise RecipeError(
            'filler type="bilinear" requires a square convolution kernel, but the blob has shape '
            f"{format_shape(shape)}"
        )
    factor = math.ceil(shape[3] / 2)
    ramp = 1 - np.abs(np.arange(shape[3]) / factor - (2 * factor - 1 - factor % 2) / (2 * factor))
    return np.broadcast_to(np.outer(ramp, ramp), shape)


FILLERS: dict[str, Callable[[Filler, Shape, Generator], Any]] = {
    "constant": _fill_constant,
    "uniform": _fill_uniform,
    "gaussian": _fill_gaussian,
    "xavier": _fill_xavier,
    "msra": _fill_msra,
    "positive_unitball": _fill_positive_unitball,
    "bilinear": _fill_bilinear,
}
