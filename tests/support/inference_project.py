"""Small trained runs and Caffe nets, for the tests of `eval`, `predict`, `export` and `report`."""

from pathlib import Path

import numpy as np
from PIL import Image

import datatools
import trainer
from benchmarks.prototxt import (
    make_conv,
    make_data_layer,
    make_dense,
    make_in_place_layers,
    make_layer,
    make_loss_and_accuracy,
    make_pool,
)
from tests.support.prototxt import write_file
from tests.support.training import STOCHASTIC_RECIPE, create_tiny_cifar, write_recipe

CLASS_NAMES = ["=1+1", '<b id="x">&amp;</b>', "blue"]
NET_BODY = (
    make_conv("data", "c1", 6, 3)
    + make_in_place_layers("c1", "ReLU")
    + make_layer("LRN", "c1", "norm", "[local_size: 3 alpha: 0.5]")
    + make_conv("norm", "c2", 4, 3, "group: 2 pad: 1")
    + make_in_place_layers("c2", "BatchNorm", "Scale")
    + make_pool("c2", "pool", "MAX", 3, 2)
    + make_dense("pool", "fc", 3)
)
TRANSFORM_PARAM = 'mean_file: "data/photos/mean.binaryproto" crop_size: 12 scale: 0.02'
DEPLOY_OPTIONS = {"weights": "solver/model.caffemodel", "like": "train_val.prototxt"}

_CLASS_COLORS = [(200, 40, 40), (40, 200, 40), (40, 40, 200)]
_GROUPED_RECIPE = STOCHASTIC_RECIPE.replace(" Noise(),", " layers.Conv2D(4, 1, groups=2),")


def create_photo_run():
    """Create `photos/`, its BGR data set `data/photos`, and the run `bgr` on that."""
    rng = np.random.default_rng(0)
    for label, class_color in enumerate(_CLASS_COLORS):
        Path(f"photos/{label}").mkdir(parents=True)
        for index in range(20):
            # One image in five has another class's colour, so that some are misclassified.
            color = _CLASS_COLORS[label - 1] if index % 5 == 0 else class_color
            pixels = (color + rng.integers(-40, 40, (20 + index, 30, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(f"photos/{label}/{index}.png")
    write_file("classes.txt", "\n".join(CLASS_NAMES))
    photos = datatools.convert(
        "photos", resize=(16, 16), split={"test": 0.5}, classes="classes.txt", shuffle=True
    )
    trainer.run(write_recipe(_GROUPED_RECIPE), data=photos.path.absolute(), out="bgr")


def create_inference_project():
    """Create the runs `bgr`, `custom`, `lenet`, `resnet20` and `solver`, and the solver's nets."""
    create_photo_run()
    create_tiny_cifar()
    trainer.run(write_recipe(STOCHASTIC_RECIPE, "custom.py"), out="custom", steps=3)
    trainer.run("lenet", data="mnist-sample", steps=30, out="lenet")
    overrides = {"batch_size": 4, "schedule.base": 0.003}
    trainer.run("resnet20", steps=25, overrides=overrides, out="resnet20")
    data_layers = "".join(
        make_data_layer(f"data/photos/photos_{split}_lmdb", 10, TRANSFORM_PARAM, split.upper())
        for split in ("train", "test")
    )
    write_file("train_val.prototxt", data_layers + NET_BODY + make_loss_and_accuracy("fc"))
    write_file(
        "deploy.prototxt",
        'input: "data" input_dim: [10, 3, 12, 12]' + NET_BODY + make_layer("Softmax", "fc", "prob"),
    )
    settings = 'base_lr: 0.003 lr_policy: "fixed" max_iter: 9 test_iter: 3 test_interval: 9'
    solver_file = write_file("solver.prototxt", f'net: "train_val.prototxt" {settings}')
    trainer.run(solver_file, out="solver")
