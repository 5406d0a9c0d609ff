"""`load_backbone`, against the features of timm and transformers."""

import os
import random

import keras
import numpy as np
import pytest

from tests.support import backbones
from tests.support.backbones import generate_pixels, write_tiny_checkpoint
from trainer.errors import RecipeError
from trainer.models import graph
from trainer.models.backbones import cache, conversion
from trainer.models.backbones.info import get_backbone_info
from trainer.models.backbones.loader import list_backbone_stages, load_backbone
from trainer.models.backbones.unfreezing import unfreeze_stages
from trainer.models.digests import compute_weights_sha256, hash_architecture
from trainer.models.frozen_prefix import split_frozen_prefix

pytest.importorskip("keras_hub", reason='needs the "pretrained" extra')


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_tiny_checkpoint(tmp_path_factory.mktemp("backbone"))


def assert_reference_features(features, key):
    with np.load(backbones.REFERENCE_PATH) as references:
        np.testing.assert_allclose(features, references[key], rtol=0, atol=1e-4)


# From each architecture's paper: its last map of stride 8, or its tokens. These are cached.
FROZEN_SHAPES = [(28, 28, 128), (28, 28, 40), (28, 28, 24), (28, 28, 40), (257, 384)]


@pytest.mark.parametrize(
    ("name", "stage_count", "frozen_shape"),
    list(zip(backbones.HUB_BACKBONES, [5, 9, 7, 8, 13], FROZEN_SHAPES, strict=True)),
)
def test_published_backbone_has_reference_features_and_stages(
    name, stage_count, frozen_shape, capsys
):
    try:
        get_backbone_info(name)
    except RecipeError as error:
        if os.environ.get("DEMITASSE_TEST_HUB"):
            raise
        pytest.skip(f"needs the Hugging Face Hub: {error}")
    backbone = load_backbone(name)
    # oneDNN convolves a batch of one image hundreds of times slower on some processors.
    features = backbone(generate_pixels(224, 224).repeat(2, axis=0))
    assert_reference_features(features[:1], name)
    assert len(list_backbone_stages(backbone)) == stage_count
    assert all(graph.is_builtin(type(operation)) for operation in graph.list_operations(backbone))
    assert all(getattr(layer, "groups", 1) == 1 for layer in backbone.layers)
    assert capsys.readouterr().out == ""
    backbone = load_backbone(name, image_size=224)
    unfreeze_stages(backbone)
    images = keras.Input((224, 224, 3))
    split = split_frozen_prefix(keras.Model(images, backbone(images)))
    assert split.suffix.input_shape[1:] == frozen_shape


@pytest.mark.parametrize("model_type", ["vit", "dinov2"])
def test_transformer_matches_reference_features_at_another_size(model_type):
    directory = write_tiny_checkpoint("tiny", model_type)
    backbone = load_backbone(directory, image_size=backbones.TINY_IMAGE_SIZE)
    assert_reference_features(backbone(generate_pixels(*backbones.TINY_IMAGE_SIZE)), model_type)


def test_gray_image_equals_its_rgb_copy(checkpoint):
    backbone, gray = load_backbone(checkpoint), generate_pixels(32, 32, 1)
    np.testing.assert_array_equal(backbone(gray), backbone(gray.repeat(3, axis=-1)))
    assert backbone(keras.Input((32, 32, 1))).shape == (None, 8)


def test_stages_partition_the_frozen_weights(checkpoint):
    backbone = load_backbone(checkpoint)
    stages = list_backbone_stages(backbone)
    assert len(stages) == 3 and not backbone.trainable_weights
    for stage in stages:
        for layer in stage:
            layer.trainable = True
    assert all(weight.trainable for weight in backbone.weights)
    suffix = keras.Model(stages[1][-1].output, backbone.output)
    assert len(suffix.weights) == sum(len(layer.weights) for layer in stages[2])


@pytest.mark.parametrize("image_size", [7, 4097, 32.0, "32", (32,), (32, None)])
def test_invalid_image_size_is_rejected(checkpoint, image_size):
    with pytest.raises(RecipeError, match=r"image_size .* from 8 to 4096"):
        load_backbone(checkpoint, image_size=image_size)


def test_damaged_weights_are_reported():
    weights_path = write_tiny_checkpoint("tiny") / "model.safetensors"
    weights_path.write_bytes(weights_path.read_bytes()[:-100])
    with pytest.raises(RecipeError, match=r"model\.safetensors is damaged"):
        load_backbone("tiny")


def test_cache_changes_neither_the_model_nor_the_global_state(checkpoint, monkeypatch, tmp_path):
    conversions = []

    def count_conversion(info, convert_backbone=conversion.convert_backbone):
        conversions.append(info)
        return convert_backbone(info)

    def load_in_new_session():
        keras.backend.clear_session(free_memory=False)
        keras.utils.set_random_seed(1)
        backbone = load_backbone(checkpoint)
        state = random.random(), np.random.random(), keras.layers.Dense(1).name
        return hash_architecture(backbone), compute_weights_sha256(backbone), state

    monkeypatch.setenv("DEMITASSE_CACHE", "cache")
    monkeypatch.setattr(conversion, "convert_backbone", count_conversion)
    cold_result = load_in_new_session()
    assert cold_result[2][0] == random.Random(1).random()
    assert load_in_new_session() == cold_result and len(conversions) == 1

    [entry] = tmp_path.glob("cache/backbones/*.npz")
    content = bytearray(entry.read_bytes())
    content[-1000] ^= 1
    entry.write_bytes(content)
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", len(content))
    (stale_entry := entry.with_name("stale.npz")).write_bytes(b"0")
    os.utime(stale_entry, (0, 0))
    assert load_in_new_session() == cold_result and len(conversions) == 2
    assert list(entry.parent.glob("*.npz")) == [entry]
