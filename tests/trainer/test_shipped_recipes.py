"""The shipped recipes."""

from pathlib import Path

import keras

import datatools
import trainer
from tests.support.data import write_files
from tests.support.training import invoke_trainer


def test_lenet_learns_mnist_sample_without_download():
    result = invoke_trainer("run", "lenet", "--data=mnist-sample", "--steps=250")
    assert result.exit_code == 0
    assert trainer.open_run("runs/lenet-001").test_accuracy > 0.93


def test_mnist_fast_learns_mnist_sample_in_40_steps():
    assert trainer.run("mnist_fast", data="mnist-sample", steps=40).test_accuracy > 0.95


def test_cifar10_gpu_has_the_parameters_of_airbench():
    model = trainer.load("cifar10_gpu").model((32, 32, 3), 10)
    # The whitening layer has 24 biases; each norm has a bias and two averages.
    kernels = 4 * 3 * 24 + 9 * (24 * 64 + 64 * 64 + 64 * 256 + 3 * 256 * 256) + 256 * 10
    assert model.count_params() == kernels + 24 + 3 * 2 * 576


def test_mlp_learns_full_mnist(real_mirror, monkeypatch):
    monkeypatch.setenv("DATATOOLS_MIRROR", str(real_mirror))
    assert trainer.run("mlp", epochs=2).test_accuracy > 0.96


def test_missing_dataset_is_an_error_without_fallback():
    datatools.convert("mnist-sample")
    result = invoke_trainer("run", "lenet")
    assert result.exit_code == 1
    assert "could not fetch" in result.stderr
    assert not Path("runs").exists()


def test_resnet20_takes_class_count_from_data():
    records = b"".join(bytes([0, label]) + bytes([label]) * 3072 for label in (3, 99))
    datatools.convert(
        "cifar100", files_from=write_files("c", {"train.bin": records, "test.bin": records})
    )
    # The usual ResNet-20 with projections has 272,474 parameters for ten classes.
    assert (
        f"{272_474 + 90 * 65:,} trainable"
        in invoke_trainer("summary", "resnet20", "--data=cifar100").stdout
    )
    run = trainer.run(
        "resnet20", data="cifar100", steps=2, overrides={"batch_size": 2, "model.blocks": 1}
    )
    assert keras.saving.load_model(run.path / "model.keras").output_shape == (None, 100)
