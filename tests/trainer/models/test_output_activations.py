"""A model's output activation is read from its graph, and probed only where that is opaque."""

import keras
import numpy as np
import pytest
from keras import layers, ops

from trainer.models import output_activations
from trainer.models.dtype_policies import scope_policy
from trainer.models.output_activations import find_output_activation

SHAPE = (4, 4, 3)


def apply_dense(x, activation=None, **options):
    return layers.Dense(2, activation, **options)(layers.Flatten()(x))


def apply_convolution(x, activation=None):
    return layers.Conv2D(2, 4, activation=activation)(x)


def apply_nested(x, *inner_layers):
    return keras.Sequential([keras.Sequential(list(inner_layers))])(x)


def compute_softmax_manually(x):
    return ops.exp(x) / ops.sum(ops.exp(x), -1, keepdims=True)


def build_model(head):
    images = keras.Input(SHAPE)
    return keras.Model(images, head(images))


GRAPH_HEADS = {
    "logits": (apply_dense, "linear"),
    "scaled logits": (lambda x: apply_dense(x) / 9, "linear"),
    "uniform logits": (
        lambda x: apply_dense(x, kernel_initializer="zeros", bias_initializer="ones") * 0.5,
        "linear",
    ),
    "hidden softmax": (lambda x: apply_dense(apply_dense(x, "softmax")), "linear"),
    "hidden sigmoid": (lambda x: apply_dense(apply_dense(x, "sigmoid")), "linear"),
    "log_softmax": (lambda x: apply_dense(x, "log_softmax"), "linear"),
    "ops.log_softmax": (lambda x: ops.log_softmax(apply_dense(x)), "linear"),
    "log of softmax": (lambda x: ops.log(apply_dense(x, "softmax")), "linear"),
    "softmax": (lambda x: apply_dense(x, "softmax"), "softmax"),
    "Softmax": (lambda x: layers.Softmax()(apply_dense(x)), "softmax"),
    "Activation": (lambda x: layers.Activation("softmax")(apply_dense(x)), "softmax"),
    "ops.softmax": (lambda x: ops.softmax(apply_dense(x)), "softmax"),
    "activations.softmax": (lambda x: keras.activations.softmax(apply_dense(x)), "softmax"),
    "cast": (lambda x: ops.cast(apply_dense(x, "softmax"), "float32"), "softmax"),
    "linear Activation": (
        lambda x: layers.Activation("linear")(apply_dense(x, "softmax")),
        "softmax",
    ),
    "Flatten": (lambda x: layers.Flatten()(apply_convolution(x, "softmax")), "softmax"),
    "Reshape": (lambda x: layers.Reshape([2])(apply_convolution(x, "softmax")), "softmax"),
    "pooled": (
        lambda x: layers.GlobalAveragePooling2D()(apply_convolution(x, "softmax")),
        "softmax",
    ),
    "nested": (lambda x: apply_nested(apply_dense(x), layers.Softmax()), "softmax"),
    "through nested": (
        lambda x: apply_nested(apply_dense(x, "softmax"), layers.Identity(), layers.Dropout(0.1)),
        "softmax",
    ),
    "Average": (
        lambda x: layers.Average()([apply_dense(x, "softmax"), apply_dense(x, "softmax")]),
        "softmax",
    ),
    "sigmoid": (lambda x: apply_dense(x, "sigmoid", kernel_initializer="zeros"), "sigmoid"),
    "hard_sigmoid": (lambda x: apply_dense(x, "hard_sigmoid"), "sigmoid"),
    "ops.sigmoid": (lambda x: ops.sigmoid(apply_dense(x)), "sigmoid"),
    "nested sigmoid": (
        lambda x: apply_nested(x, layers.Flatten(), layers.Dense(2, "sigmoid")),
        "sigmoid",
    ),
    "flattened sigmoid": (lambda x: layers.Flatten()(apply_convolution(x, "sigmoid")), "sigmoid"),
}
OPAQUE_HEADS = {
    "Lambda": (lambda x: layers.Lambda(ops.softmax)(apply_dense(x)), "softmax"),
    "function": (lambda x: apply_dense(x, lambda y: ops.softmax(y / 2)), "softmax"),
    "by hand": (lambda x: compute_softmax_manually(apply_dense(x) / 100), "softmax"),
    "weighted mean": (
        lambda x: 0.25 * apply_dense(x, "softmax") + 0.75 * apply_dense(x, "softmax"),
        "softmax",
    ),
    "sum": (lambda x: apply_dense(x, "softmax") + apply_dense(x, "softmax"), "linear"),
    "gate": (lambda x: apply_dense(x) * apply_dense(x, "sigmoid"), "linear"),
    "Lambda sigmoid": (lambda x: layers.Lambda(ops.sigmoid)(apply_dense(x)), "sigmoid"),
}


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.parametrize("name", GRAPH_HEADS)
def test_activation_is_read_without_running_the_model(name, policy, monkeypatch):
    monkeypatch.delattr(output_activations, "_probe_activation")
    head, expected = GRAPH_HEADS[name]
    with scope_policy(policy):
        assert find_output_activation(build_model(head)) == expected


@pytest.mark.parametrize("name", OPAQUE_HEADS)
def test_opaque_head_is_probed(name):
    head, expected = OPAQUE_HEADS[name]
    assert find_output_activation(build_model(head)) == expected


class SubclassedModel(keras.Model):
    def __init__(self, class_count, activation, initializer):
        super().__init__()
        self.head = layers.Dense(class_count, activation, kernel_initializer=initializer)

    def call(self, images):
        return self.head(ops.mean(images, (1, 2)))


@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize(("class_count", "initializer"), [(2, "zeros"), (1000, "he_normal")])
@pytest.mark.parametrize("activation", ["softmax", "sigmoid", "linear", "relu"])
def test_subclassed_model_is_probed_and_unchanged(activation, class_count, initializer, policy):
    keras.utils.set_random_seed(0)
    with scope_policy(policy):
        model = SubclassedModel(class_count, activation, initializer)
        model(keras.Input(SHAPE))
    expected_weights = model.get_weights()
    assert find_output_activation(model) == activation.replace("relu", "linear")
    np.testing.assert_equal(model.get_weights(), expected_weights)
