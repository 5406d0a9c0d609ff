"""Small in-memory recipes, and NumPy references for their outputs."""

import keras
import numpy as np
from keras import layers

from trainer import SGD, Constant, Recipe, Scale


def create_dense_head_recipe(*body_layers, **fields):
    """Return a one-step recipe whose model is `body_layers`, and then a dense layer of 10 units."""

    def build_model(shape, class_count):
        head = [layers.Flatten(), layers.Dense(10)]
        return keras.Sequential([keras.Input(shape), *body_layers, *head])

    fields = {"optimizer": SGD(), "schedule": Constant(0.1)} | fields
    return Recipe(
        data="", model=build_model, transforms=[Scale(1 / 64)], batch_size=4, steps=1, **fields
    )


def create_pooled_head_recipe(*layer_factories, **fields):
    """Return a two-step recipe whose model has new layers, a global pool and a dense layer."""

    def build_model(shape, class_count):
        body = [create_layer() for create_layer in layer_factories]
        head = [layers.GlobalAveragePooling2D(), layers.Dense(class_count)]
        return keras.Sequential([keras.Input(shape), *body, *head])

    defaults = {"data": "cifar10", "optimizer": SGD(), "schedule": Constant(0.001)}
    return Recipe(model=build_model, batch_size=4, steps=2, **defaults | fields)


def log_softmax(logits):
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))
