"""Rebuilds a model's graph from faster, equivalent operations on the same variables."""

import math
from collections.abc import Collection
from functools import cache, partial
from typing import Any

import keras
from keras import layers

from trainer.caffe_layers import SummedBatchNorm
from trainer.engines.tensorflow.rewrites.channel_layers import DirectDepthwise, GlobalPoolRewriter
from trainer.engines.tensorflow.rewrites.compiled_layers import create_compiled_layer
from trainer.engines.tensorflow.rewrites.fused_layers import (
    BiasAdd,
    DirectConvolution,
    FusedBatchNorm,
    FusedLayer,
    TiledMaxPool,
    generate_layer_name,
    is_relu_or_identity,
)
from trainer.engines.tensorflow.rewrites.segments import replace_segments
from trainer.models.graph import is_graph_model

REWRITES = (
    "pool_first",  # moves a max-pool before a bias or ReLU
    "pool_gradient",  # TiledMaxPool
    "batch_norm",  # FusedBatchNorm
    "groups",  # one convolution for each group
    "updates",  # FUSED_OPTIMIZERS
    "padded_batch",  # convolves a single image in a batch of two
    "kernels",  # SegmentLayer, on the results of the rewrites above
    "compiled_layers",  # CompiledLayerNorm and CompiledDense
    "resized_crop",  # FusedCropPipeline
)
"""The names are stored in `run.json`."""

# Stored runs may name `winograd`, with `winograd_3x3` and `by_pixel`. The kernels replace them.
_KERNEL_REWRITES = {"kernels", "winograd"}
_MAX_UNROLLED_WINDOW_SIZE = 16


def rewrite_model(model: keras.Model, rewrites: Collection[str]) -> keras.Model:
    """Return a model with the variables, outputs and gradients of `model`, which is unchanged.

    Args:
        model: A built model. A subclassed model is returned as it is.
        rewrites: The names of the enabled rewrites. Those not in `REWRITES` are ignored.
    """
    if set(rewrites).isdisjoint(REWRITES) or not is_graph_model(model):
        return model
    if isinstance(model, keras.Sequential):
        if len(model.inputs) > 1 or len(model.outputs) > 1:
            return model
        model = keras.Model(model.inputs[0], model.outputs[0], name=model.name)
    model = keras.models.clone_model(
        model, clone_function=lambda layer: layer, call_function=_LayerRewriter(rewrites)
    )
    return replace_segments(model) if _KERNEL_REWRITES & set(rewrites) else model


class _LayerRewriter:
    """The `call_function` of `clone_model` that replaces layers with their fused equivalents."""

    def __init__(self, rewrites: Collection[str]) -> None:
        self._rewrites = rewrites
        # A model that is called twice must stay one model, since its copies would share a name.
        self._rewrite_submodel = cache(partial(rewrite_model, rewrites=rewrites))
        # By the id of a bias's or ReLU's output: that tensor, which keeps the id valid, the layer
        # and its input.
        self._monotonic_calls: dict[int, tuple[Any, keras.Layer, Any]] = {}
        self._global_pools = GlobalPoolRewriter()

    def __call__(self, layer: Any, *args: Any, **kwargs: Any) -> Any:
        if is_graph_model(layer):
            return self._rewrite_submodel(layer)(*args, **kwargs)
        if _is_plain_call(layer, args, kwargs):
            [inputs] = args
            if "compiled_layers" in self._rewrites and (compiled := create_compiled_layer(layer)):
                return compiled(inputs)
            if "kernels" in self._rewrites and (
                (outputs := self._global_pools.rewrite_call(layer, inputs)) is not None
            ):
                return outputs
        if _is_rewritable_call(layer, args, kwargs):
            [inputs] = args
            if "batch_norm" in self._rewrites and _is_fusable_norm(layer):
                training_kwargs = {key: kwargs[key] for key in kwargs.keys() & {"training"}}
                return FusedBatchNorm(layer)(inputs, **training_kwargs)
            if type(layer) in (layers.Conv2D, layers.DepthwiseConv2D) and (
                convolution := self._create_fused_convolution(layer)
            ):
                outputs = convolution(inputs)
                if layer.use_bias:
                    outputs = self._call_monotonic_layer(BiasAdd(layer), outputs)
                activation = layers.Activation(
                    layer.activation, dtype=layer.dtype_policy, name=generate_layer_name()
                )
                return self(activation, outputs)
            if "pool_first" in self._rewrites and is_relu_or_identity(layer):
                return self._call_monotonic_layer(layer, inputs)
            if type(layer) is layers.MaxPooling2D:
                return self._call_max_pool(layer, inputs)
        return layer(*args, **kwargs)

    def _create_fused_convolution(self, layer: keras.Layer) -> FusedLayer | None:
        if type(layer) is layers.DepthwiseConv2D:
            return DirectDepthwise(layer) if "kernels" in self._rewrites else None
        pads_batch = "padded_batch" in self._rewrites
        if layer.groups > 1:
            is_enabled = "groups" in self._rewrites
        else:
            has_kernels = not _KERNEL_REWRITES.isdisjoint(self._rewrites)
            moves_bias = "pool_first" in self._rewrites and layer.use_bias
            is_enabled = pads_batch or has_kernels or moves_bias
        return DirectConvolution(layer, pads_batch=pads_batch) if is_enabled else None

    def _call_monotonic_layer(self, layer: keras.Layer, inputs: Any) -> Any:
        """Call `layer`, and record the call so that a later max-pool can move before it."""
        outputs = layer(inputs)
        self._monotonic_calls[id(outputs)] = outputs, layer, inputs
        return outputs

    def _call_max_pool(self, pool: keras.Layer, inputs: Any) -> Any:
        # A bias or a ReLU commutes with the maximum, and has fewer elements after it. The graph
        # drops the original call if nothing else reads its output.
        if id(inputs) in self._monotonic_calls:
            _, layer, layer_inputs = self._monotonic_calls[id(inputs)]
            return layer(self._call_max_pool(pool, layer_inputs))
        is_tiled = "pool_gradient" in self._rewrites and _is_tiled_pool(pool, inputs.shape)
        return (TiledMaxPool(pool) if is_tiled else pool)(inputs)


def _is_plain_call(layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether it has one input, no mask, no activity regularizer, and its channels last."""
    return (
        isinstance(layer, keras.Layer)
        and len(args) == 1
        and kwargs.get("mask") is None
        and layer.activity_regularizer is None
        and getattr(layer, "data_format", "channels_last") == "channels_last"
    )


def _is_rewritable_call(layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether it is a plain call on an NHWC input of static size."""
    shape = getattr(args[0], "shape", ()) if _is_plain_call(layer, args, kwargs) else ()
    return len(shape) == 4 and None not in shape[1:]


def _is_fusable_norm(layer: keras.Layer) -> bool:
    return type(layer) is SummedBatchNorm or (
        type(layer) is layers.BatchNormalization
        and not (layer.synchronized or layer.renorm)
        and layer.axis in (-1, 3)
        and layer.variable_dtype == "float32"
    )


def _is_tiled_pool(pool: keras.Layer, input_shape: tuple[int, ...]) -> bool:
    window = tuple(pool.pool_size)
    has_remainder = input_shape[1] % window[0] or input_shape[2] % window[1]
    return (
        window == tuple(pool.strides)
        and (pool.padding == "valid" or not has_remainder)
        and math.prod(window) <= _MAX_UNROLLED_WINDOW_SIZE
    )
