"""What a run says about its validation records, if its data has no test split."""

import numpy as np
import pytest

import trainer


@pytest.mark.parametrize(
    ("class_sizes", "validation", "expected"),
    [
        ((10, 10), 0.2, "so validation accuracy is reported, on 4 records"),
        ((10, 10, 1), 0.2, "on 4 records from only 2 of the 3 classes"),
        ((10, 10), 0, "holds no records out for validation, so nothing is evaluated"),
    ],
)
def test_message_counts_the_validation_records(class_sizes, validation, expected, capsys):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    images = np.random.default_rng(0).integers(0, 256, (len(labels), 8, 8, 1), np.uint8)
    trainer.summary("mlp", data=(images, labels), overrides={"validation": validation})
    assert f"{expected}\n" in capsys.readouterr().err
