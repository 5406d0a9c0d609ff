"""A run from version 0.3.0 resumes as it trained, even where a new one would be refused."""

import tarfile
from pathlib import Path

import keras
import numpy as np
import pytest

import trainer
from tests.support.training import read_final_weights


@pytest.fixture(autouse=True)
def extract_release(working_directory):
    with tarfile.open(Path(__file__).parents[2] / "stored/release-0.3.0.tar.xz") as archive:
        archive.extractall(filter="data")


@pytest.mark.parametrize("name", ["mixup", "policy"])
def test_stopped_run_resumes_to_the_weights_of_its_release(name):
    run = trainer.resume(f"{name}-stopped")
    expected = read_final_weights(Path(f"{name}-finished"))
    np.testing.assert_allclose(read_final_weights(run.path), expected, atol=1e-3)
    assert (run.output_activation, keras.config.dtype_policy().name) == (None, "float32")


def test_new_run_of_the_mixup_recipe_is_rejected():
    with pytest.raises(trainer.RecipeError, match=r"\(MixUp\)"):
        trainer.run("mixup.py")
