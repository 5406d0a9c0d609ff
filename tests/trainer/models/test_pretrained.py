"""`--weights`: which files load, and which layer gets which weights."""

import json
import pickle
import struct
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from keras import layers

from trainer import RecipeError, RunError
from trainer.caffe.pretrained import read_caffemodel_layers
from trainer.caffe.proto import weights as caffe_weights
from trainer.caffe.proto.net_pb2 import Net
from trainer.models.pretrained import load_pretrained_weights

FILE_NAMES = ["source.keras", "source.h5", "source.weights.h5"]


def build_model(*model_layers):
    return keras.Sequential([keras.Input((3,)), *model_layers])


def save_model(model, file_name):
    rng = np.random.default_rng(0)
    model.set_weights([rng.uniform(1, 2, weight.shape) for weight in model.weights])
    (model.save_weights if file_name.endswith(".weights.h5") else model.save)(file_name)
    return model


def load_weights(model, file, **options):
    load_pretrained_weights(model, file, read_caffemodel_layers, **options)


def assert_loaded(target, source):
    np.testing.assert_equal(target.get_weights(), source.get_weights())


def assert_not_loaded(target):
    assert not target.bias.numpy().any()


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("file_name", FILE_NAMES)
def test_body_loads_under_a_head_with_another_class_count(file_name, is_nested, capsys):
    def build_classifier(class_count, is_frozen):
        body = [layers.Dense(3, trainable=not is_frozen), layers.BatchNormalization()]
        body += [layers.Dense(3) for _ in range(11)]
        body = [keras.Sequential(body)] if is_nested else body
        return build_model(*body, layers.Dense(class_count))

    source, model = save_model(build_classifier(5, True), file_name), build_classifier(2, False)
    load_weights(model, Path(file_name))
    np.testing.assert_equal(model.get_weights()[:-2], source.get_weights()[:-2])
    assert_not_loaded(model.layers[-1])
    assert "loaded 13 of 14 layers" in capsys.readouterr().err


@pytest.mark.parametrize("old_name", [None, "fc8"])
@pytest.mark.parametrize("file_name", FILE_NAMES)
def test_renamed_head_keeps_its_initial_values(file_name, old_name, capsys):
    source = save_model(build_model(layers.Dense(3), layers.Dense(3, name=old_name)), file_name)
    model = build_model(layers.Dense(3), layers.Dense(3, name="fc8_flowers"))
    load_weights(model, Path(file_name))
    assert_loaded(model.layers[0], source.layers[0])
    assert_not_loaded(model.layers[1])
    assert "not loaded: fc8_flowers (the file calls its counterpart" in capsys.readouterr().err


def test_legacy_run_still_loads_a_renamed_head():
    source = save_model(build_model(layers.Dense(3, name="fc8")), "source.keras")
    model = build_model(layers.Dense(3, name="fc8_flowers"))
    load_weights(model, Path("source.keras"), is_legacy=True)
    assert_loaded(model, source)


def test_renamed_head_is_not_loaded_from_a_caffemodel():
    net = Net(layer=[{"name": name, "type": "InnerProduct"} for name in ("fc7", "fc8")])
    blobs = [np.arange(9, dtype=np.float32).reshape(3, 3), np.ones(3, np.float32)]
    caffe_weights.write_model(Path("net.caffemodel"), net, {"fc7": blobs, "fc8": blobs})
    model = build_model(layers.Dense(3), layers.Dense(3, name="fc8_flowers"))
    load_weights(model, Path("net.caffemodel"))
    np.testing.assert_equal(model.layers[0].get_weights(), [blobs[0].T, blobs[1]])
    assert_not_loaded(model.layers[1])


@pytest.mark.parametrize("source_count", [2, 3])
def test_renamed_or_inserted_layer_does_not_shift_later_ones(source_count):
    source = build_model(*(layers.Dense(3) for _ in range(source_count)))
    save_model(source, "source.keras")
    model = build_model(layers.Dense(3), layers.Dense(3, name="new"), layers.Dense(3))
    load_weights(model, Path("source.keras"))
    assert_not_loaded(model.layers[1])
    assert_loaded(model.layers[2], source.layers[-1])


@pytest.mark.parametrize("file_name", FILE_NAMES)
def test_name_that_repeats_in_nested_models_is_matched_in_order(file_name):
    def build_blocks():
        return build_model(*(keras.Sequential([layers.Dense(3, name="fc")]) for _ in range(2)))

    source, model = save_model(build_blocks(), file_name), build_blocks()
    load_weights(model, Path(file_name))
    assert_loaded(model, source)


@pytest.mark.parametrize("file_name", FILE_NAMES)
def test_backbone_loads_into_a_model_that_nests_it(file_name):
    source = save_model(build_model(layers.Normalization(), layers.Dense(3)), file_name)
    model = build_model(build_model(layers.Normalization(), layers.Dense(3)), layers.Dense(3))
    load_weights(model, Path(file_name))
    mean, variance, _, kernel, bias = source.get_weights()
    expected = -mean / np.sqrt(variance) @ kernel + bias
    np.testing.assert_allclose(model.layers[0](np.zeros((1, 3)))[0], expected, rtol=1e-5)
    assert_not_loaded(model.layers[1])


class SubclassedModel(keras.Model):
    def __init__(self, class_count):
        super().__init__()
        self.stem, self.head = layers.Dense(3), layers.Dense(class_count)
        self.gain = self.add_weight((), "ones")
        self(np.zeros((1, 3)))

    def call(self, inputs):
        return self.head(self.stem(inputs)) * self.gain


def test_subclassed_model_loads_under_another_head():
    source, model = save_model(SubclassedModel(5), "source.weights.h5"), SubclassedModel(2)
    load_weights(model, Path("source.weights.h5"))
    assert_loaded(model.stem, source.stem)
    assert model.gain.numpy() == source.gain.numpy()
    assert_not_loaded(model.head)


def test_keras_2_weights_file_loads_by_name():
    kernel, bias = np.eye(3, dtype=np.float32), np.ones(3, np.float32)
    with h5py.File("old.h5", "w") as file:
        file.attrs["layer_names"] = np.array([b"input_1", b"block/fc"])
        file.create_group("input_1").attrs["weight_names"] = np.array([], "S1")
        group = file.create_group("block/fc")
        group.attrs["weight_names"] = np.array([b"block/fc_1/kernel:0", b"block/fc_1/bias:0"])
        group.update({"block/fc_1/kernel:0": kernel, "block/fc_1/bias:0": bias})
    model = build_model(layers.Dense(3, name="block_fc"))
    load_weights(model, Path("old.h5"))
    np.testing.assert_equal(model.get_weights(), [kernel, bias])


def make_safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(4)


@pytest.mark.parametrize(
    ("file_name", "content", "description"),
    [
        ("model.safetensors", make_safetensors(), "a safetensors file"),
        ("model.caffemodel", make_safetensors(), "a safetensors file"),
        ("model.pth", b"PK\x03\x04", "a zip archive"),
        ("model.pkl", pickle.dumps({}), "a Python pickle"),
        ("model.onnx", b"\x08\x07", "an ONNX model"),
        ("model.tflite", b"\x1c\0\0\0TFL3", "a LiteRT model"),
    ],
)
def test_foreign_file_is_rejected_with_its_format_name(file_name, content, description):
    Path(file_name).write_bytes(content)
    with pytest.raises(RecipeError, match=f"{file_name} is {description}.* a Keras file"):
        load_weights(build_model(layers.Dense(3)), Path(file_name))
    with pytest.raises(RunError, match=f"{file_name} is {description}"):
        caffe_weights.read_model(Path(file_name))


@pytest.mark.parametrize("file_name", FILE_NAMES)
def test_truncated_file_is_reported_as_damaged(file_name):
    model = save_model(build_model(layers.Dense(3)), file_name)
    Path(file_name).write_bytes(Path(file_name).read_bytes()[:500])
    with pytest.raises(RunError, match=f"{file_name} is damaged"):
        load_weights(model, Path(file_name))
