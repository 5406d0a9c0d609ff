"""Loads a checkpoint with KerasHub, and flattens its model into a list of stock Keras layers."""

import io
import json
import random
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import keras
import numpy as np
from keras import layers

from trainer.compat import keras as keras_compat
from trainer.errors import RecipeError
from trainer.models.backbones import files
from trainer.models.backbones.info import BackboneInfo, read_json_file
from trainer.models.backbones.specs import (
    CLASS_TOKEN,
    CLASS_TOKEN_SEQUENCE,
    INPUT_NAME,
    TOKEN_EMBEDDING,
    LayerSpec,
)

# Matches the part of a KerasHub layer's name that identifies its stage.
_STAGE_PATTERN = re.compile(r"stack\d+|block_?\d+|top|layers_\d+|transformer_block_\d+")

# PyTorch's default. KerasHub leaves some layers at Keras's 0.99.
_BATCH_NORM_MOMENTUM = 0.9

# timm's ports from TensorFlow differ only in their padding and in the batch norm's epsilon.
_TENSORFLOW_PREFIX = "tf_"
_TENSORFLOW_EPSILON = 1e-3


def convert_backbone(info: BackboneInfo) -> list[LayerSpec]:
    """Convert a backbone's checkpoint, without affecting the caller's random or Keras state.

    Returns:
        The layers in topological order, from the normalized image to the pooled features.

    Raises:
        RecipeError: KerasHub is not installed, or the weights do not match the configuration.
    """
    random_state = random.getstate()
    try:
        # Keras's name counters and seed generator, and a distribution strategy's scope, are
        # thread-local. KerasHub prints progress to standard output.
        with (
            keras_compat.intercept_dtype_policy(lambda _: keras.DTypePolicy("float32")),
            redirect_stdout(io.StringIO()),
            ThreadPoolExecutor(1) as executor,
        ):
            return executor.submit(_convert_checkpoint, info).result()
    finally:
        random.setstate(random_state)


def _convert_checkpoint(info: BackboneInfo) -> list[LayerSpec]:
    try:
        import keras_hub
        import safetensors
    except ImportError as error:
        raise RecipeError(files.MISSING_EXTRA_MESSAGE.format(package=error.name)) from None
    config = read_json_file(info.directory / files.CONFIG_FILENAME)
    try:
        # KerasHub's converter ignores a ViT's epsilon.
        options = {"layer_norm_epsilon": config["layer_norm_eps"]} if info.family == "vit" else {}
        with _stage_preset(info, config) as directory:
            model = keras_hub.models.Backbone.from_preset(str(directory), **options)
        if info.patch_size:
            return _flatten_transformer(model, info)
        return _flatten_convolutional_network(model, info)
    except (safetensors.SafetensorError, ValueError, KeyError) as error:
        raise RecipeError(
            f'cannot load the backbone "{info.name}" as {info.architecture}: '
            f"{info.directory / files.WEIGHTS_FILENAME} is damaged or does not match "
            f"{files.CONFIG_FILENAME} ({str(error).partition('\n')[0][:200]}). Download it again."
        ) from error


@contextmanager
def _stage_preset(info: BackboneInfo, config: dict[str, Any]) -> Iterator[Path]:
    """Yield a directory for KerasHub, which knows a TensorFlow port only without its prefix."""
    if not info.architecture.startswith(_TENSORFLOW_PREFIX):
        yield info.directory
        return
    config = config | {"architecture": info.architecture.removeprefix(_TENSORFLOW_PREFIX)}
    with TemporaryDirectory() as directory:
        Path(directory, files.CONFIG_FILENAME).write_text(json.dumps(config))
        shutil.copy(info.directory / files.WEIGHTS_FILENAME, directory)
        yield Path(directory)


def _flatten_convolutional_network(model: keras.Model, info: BackboneInfo) -> list[LayerSpec]:
    from safetensors import safe_open

    recorder = _GraphRecorder(is_tensorflow_port=info.architecture.startswith(_TENSORFLOW_PREFIX))
    output = keras_compat.run_graph(model, INPUT_NAME, recorder.add_top_level_operation)
    output = recorder.add_spec("pool", "GlobalAveragePooling2D", [output])
    if info.family == "mobilenet":
        # timm's features include this layer, which KerasHub assigns to the classifier.
        with safe_open(info.directory / files.WEIGHTS_FILENAME, "np") as checkpoint:
            kernel, bias = (checkpoint.get_tensor(f"conv_head.{key}") for key in ("weight", "bias"))
        config = {"units": len(bias), "activation": "hard_silu", "kernel_initializer": "zeros"}
        recorder.add_spec("conv_head", "Dense", [output], config, [kernel[:, :, 0, 0].T, bias])
    return recorder.list_used_specs()


def _flatten_transformer(model: keras.Model, info: BackboneInfo) -> list[LayerSpec]:
    _, embeddings, encoder, *_ = model.layers
    if info.family == "dinov2":
        projection = embeddings.patch_embeddings.projection
        tables = [embeddings.cls_token, embeddings.position_embeddings]
        blocks, final_norm = encoder.layers, model.layernorm
    else:
        projection = embeddings.patch_embedding
        tables = [embeddings.class_token, embeddings.position_embedding.embeddings]
        blocks, final_norm = encoder.encoder_layers, encoder.layer_norm
    recorder = _GraphRecorder()
    output = recorder.add_layer(projection, [INPUT_NAME])
    weights = [keras.ops.convert_to_numpy(table).reshape(-1, model.hidden_dim) for table in tables]
    output = recorder.add_spec("tokens", TOKEN_EMBEDDING, [output], weights=weights)
    for block in blocks:
        block(keras.KerasTensor((None, None, model.hidden_dim)))  # Defines `block.input`.
        recorder.last_block_input = output if block is blocks[-1] else None
        output = recorder.add_top_level_operation(block, output)
    recorder.add_layer(final_norm, [recorder.add_spec("class_token", CLASS_TOKEN, [output])])
    return recorder.list_used_specs()


class _GraphRecorder:
    """Records layer calls as `LayerSpec`s. Each method returns the name of its output.

    Attributes:
        last_block_input: Set while a transformer's last block is recorded. Only the class token's
            output is used, so that block computes only the keys and values of the other tokens.
    """

    def __init__(self, *, is_tensorflow_port: bool = False) -> None:
        self._is_tensorflow_port = is_tensorflow_port
        self._specs: dict[str, LayerSpec] = {}
        self._stage_key: str | None = None
        self._stage_index = 0
        self.last_block_input: str | None = None

    def list_used_specs(self) -> list[LayerSpec]:
        """Return the last spec and its ancestors."""
        used_names = {next(reversed(self._specs))}
        for spec in reversed(self._specs.values()):
            if spec.name in used_names:
                used_names.update(spec.inputs)
        return [spec for spec in self._specs.values() if spec.name in used_names]

    def add_top_level_operation(self, operation: keras.Operation, inputs: Any) -> str:
        """Like `add_operation`, and start a new stage if the operation's name indicates one."""
        if (match := _STAGE_PATTERN.match(operation.name)) and match[0] != self._stage_key:
            self._stage_key = match[0]
            self._stage_index += 1
        return self.add_operation(operation, inputs)

    def add_operation(self, operation: keras.Operation, *args: Any, **kwargs: Any) -> str:
        """Record a call of a stock layer or operation, or inline one of a KerasHub layer."""
        inputs = [value for value in keras.tree.flatten((args, kwargs)) if isinstance(value, str)]
        match type(operation).__name__:
            case "Identity" | "Dropout":
                return inputs[0]
            case "MultiHeadAttention" if self.last_block_input:
                return self.add_layer(operation, [self._select_class_token(inputs[0]), *inputs[1:]])
            case "Add" if self.last_block_input in inputs:
                index = inputs.index(self.last_block_input)
                inputs[index] = self._select_class_token(inputs[index])
                return self.add_spec("add", "Add", inputs)
            case "Add" | "Multiply" as class_name:
                return self.add_spec(class_name.lower(), class_name, inputs)
            case "Mean":
                return self.add_spec(
                    "se_pool", "GlobalAveragePooling2D", inputs, {"keepdims": True}
                )
            case "DINOV2LayerScale":
                config = {"scale": operation.get_weights()[0].tolist(), "offset": 0.0}
                return self.add_spec(operation.name, "Rescaling", inputs, config)
            case "Conv2D" | "DepthwiseConv2D":
                return self._add_convolution(operation, inputs[0])
        if type(operation).__module__.startswith("keras."):
            return self.add_layer(operation, inputs)
        block_input = keras.KerasTensor(
            keras_compat.get_operation_call(operation, 0).inputs[0].shape
        )
        block_graph = keras.Function(block_input, operation.call(block_input))
        return str(keras_compat.run_graph(block_graph, inputs[0], self.add_operation))

    def add_layer(self, layer: keras.Layer, inputs: list[str]) -> str:
        """Record a call of a stock layer."""
        config = _get_layer_config(layer)
        if isinstance(layer, layers.BatchNormalization):
            config["momentum"] = _BATCH_NORM_MOMENTUM
            config["epsilon"] = _TENSORFLOW_EPSILON if self._is_tensorflow_port else layer.epsilon
        elif isinstance(layer, layers.LayerNormalization):
            config["axis"] = -1  # The final one is applied to the class token alone.
        return self.add_spec(layer.name, type(layer).__name__, inputs, config, layer.get_weights())

    def add_spec(
        self,
        name: str,
        class_name: str,
        inputs: list[str],
        config: dict[str, Any] | None = None,
        weights: list[np.ndarray] | None = None,
    ) -> str:
        """Append a spec to the current stage, with a suffix if its name is already in use."""
        unique_name = name = f"stage{self._stage_index}_{name}"
        duplicate_count = 0
        while unique_name in self._specs:
            duplicate_count += 1
            unique_name = f"{name}_{duplicate_count}"
        arrays = [np.asarray(array, np.float32) for array in weights or ()]
        self._specs[unique_name] = LayerSpec(unique_name, class_name, inputs, config or {}, arrays)
        return unique_name

    def _select_class_token(self, input_name: str) -> str:
        return self.add_spec("first_token", CLASS_TOKEN_SEQUENCE, [input_name])

    def _add_convolution(self, layer: keras.Layer, input_name: str) -> str:
        """Pad as timm does, and use a depthwise layer in place of one group per channel."""
        if input_name in self._specs and self._specs[input_name].class_name == "ZeroPadding2D":
            [input_name] = self._specs[input_name].inputs
        class_name, weights = type(layer).__name__, layer.get_weights()
        config = _get_layer_config(layer) | {"padding": "same"}
        # With a stride, Keras's "same" is asymmetric.
        padding = layer.kernel_size[0] // 2
        if padding and layer.strides != (1, 1) and not self._is_tensorflow_port:
            pad_name = f"{layer.name}_pad"
            input_name = self.add_spec(
                pad_name, "ZeroPadding2D", [input_name], {"padding": padding}
            )
            config["padding"] = "valid"
        if getattr(layer, "groups", 1) > 1:
            class_name, weights[0] = "DepthwiseConv2D", weights[0].transpose(0, 1, 3, 2)
            config = {key: config[key] for key in ("kernel_size", "strides", "padding", "use_bias")}
            config["depthwise_initializer"] = "zeros"
        return self.add_spec(layer.name, class_name, [input_name], config, weights)


def _get_layer_config(layer: keras.Layer) -> dict[str, Any]:
    """Return a layer's arguments, with initializers that are cheap and draw no random numbers."""
    return {
        key: "zeros" if key.endswith("_initializer") else value
        for key, value in layer.get_config().items()
        if key not in ("name", "dtype", "trainable")
    }
