"""The peer: what a user would write to score or apply a saved LeNet with plain Keras."""

import sys
from pathlib import Path

import keras
import numpy as np
from PIL import Image


def main(task: str, model_file: str, input_path: str) -> None:
    model = keras.saving.load_model(model_file)
    if task == "eval":
        with np.load(input_path) as data:
            scores = model.predict(data["x_test"] / np.float32(256), batch_size=256, verbose=0)
            print((scores.argmax(1) == data["y_test"]).mean())
        return
    paths = sorted(Path(input_path).rglob("*.png"))
    images = np.stack([np.asarray(Image.open(path)) for path in paths])[..., None]
    scores = model.predict(images / np.float32(256), batch_size=256, verbose=0)
    for path, label in zip(paths, scores.argmax(1), strict=True):
        print(path, label)


if __name__ == "__main__":
    main(*sys.argv[1:])
