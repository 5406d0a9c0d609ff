"""The selection of XLA and the precision."""

from types import SimpleNamespace

import keras
import pytest
from keras import layers

from trainer.engines.config import select_engine_config
from trainer.engines.runtime import Gpu, Runtime
from trainer.utils import hardware


def create_task(*stack):
    model = keras.Sequential([keras.Input((8, 8, 3)), *stack])
    return SimpleNamespace(
        model=model,
        evaluations=(),
        is_caffe_net=False,
        samples=None,
        objective=None,
        get_trained_model=lambda model: model,
        prefix_runtime=None,
    )


def create_convolution():
    return layers.Conv2D(2, 1)


def create_custom_layer():
    return type("Custom", (layers.Dense,), {})(2)


@pytest.mark.parametrize(
    ("stack", "machine", "xla", "precision"),
    [
        ([lambda: layers.Dense(2)], ["avx512_bf16"], True, "float32"),
        ([create_convolution], ["avx512_bf16"], False, "bfloat16"),
        ([create_convolution], ["avx512f"], False, "float32"),
        ([create_convolution, create_custom_layer], ["amx_bf16"], False, "float32"),
        ([create_convolution, layers.MaxPooling2D], Gpu("A100", (8, 0)), True, "bfloat16"),
        ([create_convolution, layers.GlobalMaxPooling2D], Gpu("T4", (7, 5)), True, "float16"),
        ([create_convolution], Gpu("GTX 1080", (6, 1)), True, "float32"),
        ([create_convolution, create_custom_layer], Gpu("A100", (8, 0)), False, "float32"),
        (
            [create_convolution, lambda: layers.RandomRotation(0.1)],
            Gpu("A100", (8, 0)),
            False,
            "bfloat16",
        ),
        (
            [lambda: layers.Reshape((64, 3)), layers.MaxPooling1D],
            Gpu("T4", (7, 5)),
            False,
            "float32",
        ),
    ],
)
def test_engine_config_depends_on_model_and_hardware(monkeypatch, stack, machine, xla, precision):
    gpus = [machine] if isinstance(machine, Gpu) else []
    monkeypatch.setattr(hardware, "list_cpu_features", lambda: [] if gpus else machine)
    task = create_task(*(create_layer() for create_layer in stack))
    config = select_engine_config(task, Runtime(2, True).assign_devices(gpus, ""), "auto")
    assert (config.xla, config.precision) == (xla, precision)
    assert config.device == config.tuning == ("gpu" if gpus else "cpu")
