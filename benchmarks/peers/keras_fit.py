"""The peer: a shipped recipe's model under Keras `fit`. Prints the seconds that a step takes.

The batches are random and already in memory, so Keras pays nothing for reading or augmenting.
"""

import sys
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import datatools
import trainer

_WARMUP_STEPS = 3


def measure_step_seconds(recipe_name: str, steps: int) -> float:
    recipe: Any = trainer.load(recipe_name)
    entry = datatools.CATALOG[recipe.data]
    model = recipe.model(entry.shape, len(entry.classes))
    optimizer = keras.optimizers.SGD(0.01, momentum=float(recipe.optimizer.momentum))
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    rng = np.random.default_rng(0)
    images = rng.random((recipe.batch_size, *entry.shape), np.float32)
    labels = rng.integers(len(entry.classes), size=recipe.batch_size)
    batches = tf.data.Dataset.from_tensors((images, labels)).repeat()
    # The clock is read inside `fit`, which can wait for seconds as it ends its input pipeline.
    timestamps: list[float] = []
    timer = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: timestamps.append(time.perf_counter())
    )
    total_steps = _WARMUP_STEPS + steps + 1
    model.fit(batches, steps_per_epoch=total_steps, shuffle=False, verbose=0, callbacks=[timer])
    return (timestamps[-1] - timestamps[_WARMUP_STEPS]) / steps


if __name__ == "__main__":
    print(measure_step_seconds(sys.argv[1], int(sys.argv[2])))
