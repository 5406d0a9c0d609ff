"""Division of a batch among replicas."""

from pathlib import Path

import numpy as np
import pytest

import trainer
from benchmarks.prototxt import make_layer
from tests.support.caffe_solvers import NET
from tests.support.prototxt import run_trainer_caffe, write_file
from trainer.caffe.proto import weights


@pytest.mark.usefixtures("solver_project")
def test_caffe_train_replicates_the_batch_and_run_divides_it():
    def read_conv_kernel(path):
        return weights.read_model(Path(path))["conv"][0]

    log = run_trainer_caffe("train", "-solver", "solver.prototxt", "-gpu", "0,1")
    assert "as 2 replicas" in log
    write_file("net.prototxt", NET.replace("batch_size: 4", "batch_size: 8"))
    for replicas in (1, 2):
        run = trainer.run("solver.prototxt", replicas=replicas)
        actual = read_conv_kernel(run.path / "model.caffemodel")
        np.testing.assert_allclose(actual, read_conv_kernel("snap/s_iter_12.caffemodel"), atol=1e-5)
    for batch_layer in (
        make_layer("SoftmaxWithLoss", "fc label", "more", "[normalization: NONE]"),
        make_layer("ReLU", "fc", "more", "loss_weight: 1"),
        make_layer("Concat", "fc fc", "more", "[axis: 0]"),
    ):
        write_file("net.prototxt", NET + batch_layer)
        with pytest.raises(trainer.RecipeError, match=r'"more" .* works on the batch as a whole'):
            trainer.run("solver.prototxt", replicas=2)
