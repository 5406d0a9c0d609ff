"""Tiny data sets with tags, numbers or two classes, and a linear recipe that can learn them."""

from pathlib import Path

import keras
import numpy as np
from keras import layers
from PIL import Image

import datatools
from trainer import SGD, Constant, Normalize, Recipe


def create_target_dataset(target_type):
    """Convert 40 train and 20 test images whose labels depend on the brightness of their halves."""
    directory = Path(f"{target_type}-images")
    directory.mkdir()
    rng = np.random.default_rng(0)
    lines = ["path,split," + ("left,right" if target_type == "regression" else "label")]
    for index in range(60):
        left, right = rng.integers(20, 236, 2).tolist()
        pixels = np.repeat([left, right], 4) + rng.integers(-20, 20, (8, 8))
        Image.fromarray(pixels.astype(np.uint8)).save(directory / f"{index}.png")
        tags = {"left": left > 128, "right": right > 128, "rising": right > left}
        label = {
            "class": "bright" if left > 128 else "dark",
            "multilabel": ";".join(["image", *filter(tags.get, tags)]),
            "regression": f"{1000 + 10.5 * left},{right / 100}",
        }[target_type]
        lines.append(f"{index}.png,{'train' if index < 40 else 'test'},{label}")
    (table := directory / "labels.csv").write_text("\n".join(lines))
    label_column = "left,right" if target_type == "regression" else "label"
    return datatools.convert(
        table, out=f"{target_type}-data", target_type=target_type, label_column=label_column
    )


def create_target_recipe(output_count=None, activation=None, **fields):
    """Return a recipe with one dense layer. Pass `data` here or to `trainer.run`."""

    def build_model(shape, count):
        dense = layers.Dense(output_count or count, activation)
        return keras.Sequential([keras.Input(shape), layers.Flatten(), dense])

    defaults = {
        **{"data": "", "transforms": [Normalize()], "optimizer": SGD(), "batch_size": 8},
        **{"schedule": Constant(0.02), "steps": 40, "eval_every": 20},
    }
    return Recipe(model=build_model, **defaults | fields)
