"""The fields of Caffe's forks that cannot change the result of a deploy net."""

from google.protobuf.message import Message

from trainer.caffe.proto.net_pb2 import Filler, ParamSpec
from trainer.compat.protobuf import UnknownField

_INERT_FIELD_NAMES = frozenset(
    {
        # The choice of an implementation, and of its memory use.
        "engine",
        "conv_algos_override",
        "cudnn_convolution_algo_seeker",
        "cudnn_math_override",
        "default_cudnn_math_override",
        "mem_param",
        "richness",
        "stable_prod_grad",
        "workspace_limit_bytes",
        # The backward pass.
        "backward_math",
        "backward_type",
        "default_backward_math",
        "default_backward_type",
        "global_grad_scale",
        "global_grad_scale_adaptive",
        "reduce_buckets",
        # Augmentation in the TRAIN phase of SSD.
        "distort_param",
        "emit_constraint",
        "expand_param",
        # Files and windows that DetectionOutput writes besides its top.
        "save_file",
        "save_output_param",
        "visualize",
        "visualize_threshold",
    }
)


def is_field_of(field: UnknownField, message_type: type[Message]) -> bool:
    """Whether `field` occurred directly in a message of `message_type`."""
    return field.valid_names == list(message_type.DESCRIPTOR.fields_by_name)


def is_inert_in_inference(field: UnknownField) -> bool:
    """Whether a net with stored weights gives the same result without `field`."""
    return (
        field.name in _INERT_FIELD_NAMES
        or is_field_of(field, Filler)
        or is_field_of(field, ParamSpec)
    )
