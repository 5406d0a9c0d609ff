"""The supported layer types. Each has one entry in `LAYERS` and one function that builds it."""

from dataclasses import dataclass

from trainer.caffe.data.factory import DATA_LAYERS
from trainer.caffe.net.layer_traits import LayerTraits
from trainer.caffe.net.layers import (
    convolution,
    detection,
    elementwise,
    linear,
    losses,
    normalization,
    pooling,
    resizing,
    structural,
)
from trainer.caffe.net.layers.context import LayerBuilder
from trainer.caffe.proto.net_pb2 import Layer

UNLIMITED = 2**31
_AT_LEAST_ONE = (1, UNLIMITED)


@dataclass(frozen=True)
class LayerType(LayerTraits):
    """A layer type that computes its tops from its bottoms.

    Attributes:
        build: Adds a layer to the Keras graph, and returns its tops.
        bottom_range: The minimum and maximum number of bottoms.
        top_range: The minimum and maximum number of tops.
    """

    build: LayerBuilder
    bottom_range: tuple[int, int] = (1, 1)
    top_range: tuple[int, int] = (1, 1)


def _define_loss_type(build: LayerBuilder, bottom_count: int = 2) -> LayerType:
    return LayerType(
        build,
        (bottom_count, bottom_count),
        (0, 1),
        is_loss=True,
        is_per_sample=losses.is_mean_over_samples,
    )


def _define_convolution_type(build: LayerBuilder) -> LayerType:
    return LayerType(build, _AT_LEAST_ONE, _AT_LEAST_ONE, validate=convolution.validate_convolution)


LAYERS = {
    "Convolution": _define_convolution_type(convolution.build_convolution),
    "Deconvolution": _define_convolution_type(convolution.build_deconvolution),
    **dict.fromkeys(
        convolution.DEPTHWISE_TYPES, _define_convolution_type(convolution.build_convolution)
    ),
    "Interp": LayerType(resizing.build_interp, (1, 2)),
    "Upsample": LayerType(resizing.build_upsample, validate=resizing.validate_upsample),
    "Pooling": LayerType(pooling.build_pooling, validate=pooling.validate_pooling),
    "LRN": LayerType(normalization.build_lrn),
    "BatchNorm": LayerType(normalization.build_batch_norm),
    "MVN": LayerType(normalization.build_mvn),
    "Normalize": LayerType(normalization.build_normalize),
    "Axpy": LayerType(linear.build_axpy, (3, 3)),
    "Scale": LayerType(linear.build_scale, (1, 2)),
    "Bias": LayerType(linear.build_bias, (1, 2)),
    "InnerProduct": LayerType(linear.build_inner_product),
    "ReLU": LayerType(elementwise.build_relu),
    "ReLU6": LayerType(
        elementwise.create_activation_builder("relu6"), validate=elementwise.validate_relu6
    ),
    "Threshold": LayerType(elementwise.build_threshold),
    "PReLU": LayerType(elementwise.build_prelu),
    "ELU": LayerType(elementwise.build_elu),
    "Sigmoid": LayerType(elementwise.create_activation_builder("sigmoid")),
    "TanH": LayerType(elementwise.create_activation_builder("tanh")),
    "BNLL": LayerType(elementwise.create_activation_builder("softplus")),
    "AbsVal": LayerType(elementwise.build_abs_val),
    "Power": LayerType(elementwise.build_power),
    "Exp": LayerType(elementwise.build_exp),
    "Log": LayerType(elementwise.build_log),
    "Dropout": LayerType(elementwise.build_dropout, validate=elementwise.validate_dropout),
    "Softmax": LayerType(elementwise.build_softmax),
    "Eltwise": LayerType(structural.build_eltwise, (2, UNLIMITED)),
    "Concat": LayerType(structural.build_concat, _AT_LEAST_ONE),
    "Slice": LayerType(structural.build_slice, top_range=_AT_LEAST_ONE),
    "Split": LayerType(structural.build_split, top_range=_AT_LEAST_ONE),
    "Flatten": LayerType(structural.build_flatten),
    "Reshape": LayerType(structural.build_reshape),
    "Silence": LayerType(structural.build_silence, _AT_LEAST_ONE, (0, 0)),
    "ArgMax": LayerType(structural.build_argmax),
    "Crop": LayerType(structural.build_crop, (2, 2)),
    "Tile": LayerType(structural.build_tile),
    "Reduction": LayerType(structural.build_reduction),
    "Permute": LayerType(
        structural.build_permute, is_per_sample=lambda layer: not any(layer.permute_param.order[:1])
    ),
    "ShuffleChannel": LayerType(structural.build_shuffle_channel),
    "PriorBox": LayerType(detection.build_prior_box, (2, 2)),
    "DetectionOutput": LayerType(
        detection.build_detection_output,
        (3, 4),  # SSD draws the detections on the fourth.
        is_compilable=False,
        validate=detection.validate_detection_output,
    ),
    "SoftmaxWithLoss": _define_loss_type(losses.build_softmax_loss),
    "SigmoidCrossEntropyLoss": _define_loss_type(losses.build_sigmoid_cross_entropy_loss),
    "EuclideanLoss": _define_loss_type(losses.build_euclidean_loss),
    "HingeLoss": _define_loss_type(losses.build_hinge_loss),
    "ContrastiveLoss": _define_loss_type(losses.build_contrastive_loss, bottom_count=3),
    "Accuracy": LayerType(losses.build_accuracy, (2, 2), (1, 2), is_metric=True),
}
LAYER_TYPE_NAMES = (*LAYERS, *DATA_LAYERS)


def get_layer_traits(layer: Layer) -> LayerTraits:
    """Return the entry of a supported layer's type in `LAYERS` or `DATA_LAYERS`."""
    return DATA_LAYERS[layer.type] if layer.type in DATA_LAYERS else LAYERS[layer.type]
