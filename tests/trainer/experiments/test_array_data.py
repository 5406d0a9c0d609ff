"""Training on arrays that are passed from Python."""

import trainer
from tests.support.sources import IMAGES, LABELS
from tests.support.training import (
    LINEAR_RECIPE,
    assert_same_run,
    copy_without_last_checkpoint,
    write_recipe,
)


def test_run_on_arrays_resumes_without_them():
    options = {"overrides": {"batch_size": 2, "checkpoint_every": 3}}
    run = trainer.run(write_recipe(LINEAR_RECIPE), data=(IMAGES, LABELS), **options)
    copy_without_last_checkpoint(run.path, "copy")
    assert_same_run(run.path, trainer.resume("copy").path)
