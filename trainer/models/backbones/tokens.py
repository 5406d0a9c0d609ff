"""A vision transformer's class token and position embeddings, for any image size."""

import math

import keras
import numpy as np
from keras import layers

# The coefficient of PyTorch's bicubic kernel. TensorFlow's and JAX's is -0.5, which changes
# DINOv2's features by more than 1%.
_CUBIC_COEFFICIENT = -0.75


def embed_tokens(
    patches: keras.KerasTensor, class_token: np.ndarray, positions: np.ndarray, name: str
) -> keras.KerasTensor:
    """Prepend the class token to the patches and add the position embeddings, with stock layers.

    Args:
        patches: N, H, W, D.
        class_token: 1, D.
        positions: 1 + S * S, D: the class token's embedding, then those of the pretraining grid.
        name: The prefix of the layers' names.

    Returns:
        N, 1 + H * W, D.
    """
    _, height, width, depth = patches.shape
    side = math.isqrt(len(positions) - 1)
    grid = resize_bicubic(positions[1:].reshape(side, side, depth), height, width)
    table = np.concatenate([class_token + positions[:1], grid.reshape(-1, depth)])

    tokens = layers.Reshape((height * width, depth), name=f"{name}_flatten")(patches)
    # No stock layer holds a bare weight, but a dense layer of the input 1 outputs its kernel.
    table_layer = layers.Dense(
        table.size, use_bias=False, kernel_initializer="zeros", name=f"{name}_positions"
    )
    offsets = table_layer(keras.ops.ones_like(tokens[:, 0, :1]))
    table_layer.set_weights([table.reshape(1, -1)])
    offsets = layers.Reshape(table.shape, name=f"{name}_positions_reshape")(offsets)
    tokens = layers.ZeroPadding1D((1, 0), name=f"{name}_pad")(tokens)
    return layers.Add(name=name)([tokens, offsets])


def resize_bicubic(grid: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize an H, W, D array as `torch.nn.functional.interpolate(mode="bicubic")` does."""
    resized = _resize_first_axis(grid, height).swapaxes(0, 1)
    return _resize_first_axis(resized, width).swapaxes(0, 1).astype(np.float32)


def _resize_first_axis(values: np.ndarray, size: int) -> np.ndarray:
    centers = (np.arange(size)[:, None] + 0.5) * len(values) / size - 0.5
    indices = np.floor(centers).astype(int) + np.arange(-1, 3)
    x, a = np.abs(centers - indices), _CUBIC_COEFFICIENT
    weights = np.where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a)
    neighbors = values[indices.clip(0, len(values) - 1)]
    return np.asarray((neighbors * weights[:, :, None, None]).sum(axis=1))
