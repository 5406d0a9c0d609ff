"""`embed` gives the input of a model's head, or the output of a named layer."""

from pathlib import Path

import keras
import numpy as np
import pytest

import trainer
from tests.support.inference_project import DEPLOY_OPTIONS
from tests.support.training import invoke_trainer

pytestmark = pytest.mark.usefixtures("in_inference_project")

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 28, 28), np.uint8)


def compute_softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def test_head_turns_embeddings_into_the_predictions():
    model = trainer.open_model("lenet")
    head = keras.saving.load_model("lenet/model.keras").layers[-1]
    kernel, bias = head.get_weights()
    logits = np.asarray(trainer.compute_embeddings(model, IMAGES)) @ kernel + bias
    expected = [prediction.probabilities for prediction in trainer.predict(model, IMAGES)]
    np.testing.assert_allclose(compute_softmax(logits), expected, atol=1e-5)
    named = trainer.compute_embeddings(model, IMAGES, layer=head.name)
    np.testing.assert_allclose(named.embeddings, logits, atol=1e-4)
    with pytest.raises(trainer.RunError, match=f'"{head.name}x" is not a layer.*{head.name}'):
        trainer.compute_embeddings(model, IMAGES, layer=f"{head.name}x")


def test_command_writes_a_caffe_blob_for_each_readable_file(tmp_path):
    out = tmp_path / "features.npz"
    invoke_trainer(
        "embed", "solver", "photos", "classes.txt", "--layer=fc", "--skip-bad", "--out", out
    )
    predictions = trainer.predict("deploy.prototxt", "photos", **DEPLOY_OPTIONS)
    with np.load(out) as arrays:
        assert arrays["paths"].tolist() == [prediction.path for prediction in predictions]
        expected = [prediction.probabilities for prediction in predictions]
        np.testing.assert_allclose(compute_softmax(arrays["embeddings"]), expected, atol=1e-5)
    result = invoke_trainer("embed", "solver", "classes.txt", "--out", tmp_path / "none.npz")
    assert result.exit_code == 1 and list(Path(tmp_path).iterdir()) == [out]
