"""A tiny data set and recipes for it."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from click.testing import CliRunner

import datatools
import trainer
from tests.support.data import build_cifar10_files, write_files
from trainer.cli import main
from trainer.runs import checkpoints

# Augmentation, batch norm, dropout and unseeded noise: every kind of state that a resume restores.
STOCHASTIC_RECIPE = """
import keras
from keras import layers
from trainer import SGD, Drops, RandomCrop, RandomFlip, Recipe, Scale, SubtractMean

class Noise(keras.Layer):
    def call(self, x, training=False):
        return x + 0.1 * keras.random.normal(x.shape) if training else x
    def compute_output_shape(self, shape):
        return shape

shared = keras.initializers.HeNormal()

def net(shape, classes, width=4):
    return keras.Sequential([
        keras.Input(shape), layers.Conv2D(width, 3, 2, kernel_initializer=shared),
        layers.BatchNormalization(), layers.ReLU(), layers.MaxPooling2D(2), Noise(),
        layers.Flatten(), layers.Dropout(0.3), layers.Dense(classes),
    ])

recipe = Recipe(
    data="cifar10", model=net,
    transforms=[SubtractMean(), Scale(1 / 64), RandomCrop(padding=2), RandomFlip()],
    optimizer=SGD(momentum=0.9, weight_decay=1e-3), schedule=Drops(0.01, 0.1, at=(0.5,)),
    batch_size=8, steps=40, log_every=1, eval_every=15, checkpoint_every=10,
)
"""

LINEAR_RECIPE = """
import keras
from trainer import SGD, Constant, InOrder, Recipe, Scale

def linear(shape, classes):
    layers = [keras.layers.Flatten(), keras.layers.Dense(classes, kernel_initializer="zeros")]
    return keras.Sequential([keras.Input(shape), *layers])

recipe = Recipe(
    data="cifar10", model=linear, transforms=[Scale(1 / 4096)], order=InOrder(),
    optimizer=SGD(), schedule=Constant(0.1), batch_size=8, steps=6, log_every=1, eval_every=100,
)
"""


def create_tiny_cifar(directory="."):
    """Convert 25 training and 5 test images of noise, as `data/cifar10` in `directory`."""
    source_directory = write_files(Path(directory, "given"), build_cifar10_files(per_file=5))
    return datatools.convert(
        "cifar10", files_from=source_directory, out=Path(directory, "data/cifar10")
    )


def read_split_arrays(dataset, split):
    records = dataset.records(split)
    return records.images(np.arange(len(records))), records.labels


def write_recipe(source, name="net.py"):
    Path(name).write_text(source)
    return name


def read_metric_rows(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def invoke_trainer(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def start_trainer_process(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "trainer", *arguments], stderr=subprocess.PIPE, text=True, **options
    )


def wait_for_step(process, run, step):
    while not Path(run, "run.json").exists() or trainer.open_run(run).step < step:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def assert_same_run(expected, actual):
    expected, actual = trainer.open_run(expected), trainer.open_run(actual)
    assert (expected.status, actual.status) == ("finished", "finished")
    assert expected.weights_sha256 == actual.weights_sha256
    assert read_metric_rows(expected.path) == read_metric_rows(actual.path)


def mark_run_running(run, **changes):
    record = json.loads(Path(run, "run.json").read_text())
    Path(run, "run.json").write_text(json.dumps(record | {"status": "running"} | changes))


def copy_without_last_checkpoint(run, destination):
    """Copy a finished run, as if it had been killed just before its last checkpoint."""
    shutil.copytree(run, destination)
    mark_run_running(destination)
    checkpoints.list_checkpoints(Path(destination))[-1].unlink()
    return destination


def truncate_run(run, step):
    """Turn a finished run into what a kill after its checkpoint at `step` would have left."""
    mark_run_running(run, step=step, test_accuracy=None, val_accuracy=None)
    for path in checkpoints.list_checkpoints(Path(run)):
        if checkpoints.read_checkpoint(path).step > step:
            path.unlink()
    for path in (*Path(run).glob("model.*"), *Path(run).glob("deploy.*")):
        path.unlink()


def read_losses(run):
    return checkpoints.load_latest(Path(run)).losses


def read_final_weights(run):
    state = checkpoints.load_latest(Path(run)).state
    return np.concatenate([a.ravel() for name, a in state.items() if name.startswith("model/")])
