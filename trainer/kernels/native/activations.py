"""Activation functions other than ReLU, fused with the scale and offset before them."""

import math
from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import register_jitable

from trainer.kernels.native import vectors
from trainer.kernels.native.compiler import Kernel
from trainer.kernels.native.pointwise import Gate, add_to_row_sums, flush_row_sums
from trainer.kernels.native.vectors import (
    LANE_COUNT,
    VECTOR,
    Extent,
    Maps,
    Pointer,
    define_intrinsic,
    load,
    locate,
    select_less,
    store,
)

_inline = register_jitable(forceinline=True, error_model="numpy")
_LOG2_E = math.log2(math.e)
# Adding this rounds a float32 to an integer, and leaves that as a biased exponent in the low bits.
_ROUNDING_OFFSET = 1.5 * 2**23 + 127


@define_intrinsic(VECTOR(types.float64))
def _constant(builder: Any, value: Any) -> Any:
    return vectors.emit_broadcast(builder, builder.fptrunc(value, ir.FloatType()))


@define_intrinsic(VECTOR(VECTOR))
def _compute_reciprocal(builder: Any, vector: Any) -> Any:
    return builder.fdiv(vectors.IR_VECTOR([1.0] * LANE_COUNT), vector)


@define_intrinsic(VECTOR(VECTOR))
def _shift_to_exponent(builder: Any, vector: Any) -> Any:
    integers = ir.VectorType(ir.IntType(32), LANE_COUNT)
    shifted = builder.shl(builder.bitcast(vector, integers), integers([23] * LANE_COUNT))
    return builder.bitcast(shifted, vectors.IR_VECTOR)


@_inline
def _clip(x: Any, low: float, high: float) -> Any:
    """NaN is kept."""
    x = select_less(x, _constant(low), _constant(low), x)
    return select_less(_constant(high), x, _constant(high), x)


@_inline
def _keep_between(x: Any, low: float, high: float, values: Any) -> Any:
    """Return `values` where `low < x < high`, and 0 elsewhere."""
    values = select_less(_constant(low), x, values, _constant(0.0))
    return select_less(x, _constant(high), values, _constant(0.0))


@_inline
def _compute_exp2(x: Any) -> Any:
    """The polynomial is fitted to 2**x on [-0.5, 0.5], with a relative error below 2e-7."""
    x = _clip(x, -126.0, 126.0)
    rounded = x + _constant(_ROUNDING_OFFSET)
    x = x - (rounded - _constant(_ROUNDING_OFFSET))
    y = _constant(0.00132186773) * x + _constant(0.00967170722)
    y = (y * x + _constant(0.0555089306)) * x + _constant(0.240222379)
    y = (y * x + _constant(0.693146856)) * x + _constant(1.0)
    return y * _shift_to_exponent(rounded)


# Each function returns its value and its derivative. The compiler drops the one that is unused.


@_inline
def _compute_sigmoid(x: Any) -> tuple[Any, Any]:
    y = _compute_reciprocal(_constant(1.0) + _compute_exp2(x * _constant(-_LOG2_E)))
    return y, y - y * y


@_inline
def _compute_silu(x: Any) -> tuple[Any, Any]:
    gate, slope = _compute_sigmoid(x)
    return x * gate, gate + x * slope


@_inline
def _compute_hard_sigmoid(x: Any) -> tuple[Any, Any]:
    x, slope = x + _constant(3.0), _constant(1 / 6)
    return _clip(x, 0.0, 6.0) * slope, _keep_between(x, 0.0, 6.0, slope)


@_inline
def _compute_hard_silu(x: Any) -> tuple[Any, Any]:
    gate, slope = _compute_hard_sigmoid(x)
    return x * gate, gate + x * slope


@_inline
def _compute_relu6(x: Any) -> tuple[Any, Any]:
    return _clip(x, 0.0, 6.0), _keep_between(x, 0.0, 6.0, _constant(1.0))


@_inline
def _compute_gelu(x: Any) -> tuple[Any, Any]:
    """The normal distribution's tail is formula 26.2.17 of Abramowitz and Stegun, within 8e-8."""
    zero, one = _constant(0.0), _constant(1.0)
    density = _compute_exp2(x * x * _constant(-_LOG2_E / 2)) * _constant(math.tau**-0.5)
    t = _compute_reciprocal(one + _constant(0.2316419) * select_less(x, zero, zero - x, x))
    tail = (_constant(1.330274429) * t - _constant(1.821255978)) * t + _constant(1.781477937)
    tail = ((tail * t - _constant(0.356563782)) * t + _constant(0.319381530)) * t * density
    gate = select_less(x, zero, tail, one - tail)
    return x * gate, gate + x * density


_FUNCTIONS = {
    "gelu": _compute_gelu,
    "hard_sigmoid": _compute_hard_sigmoid,
    "hard_silu": _compute_hard_silu,
    "relu6": _compute_relu6,
    "sigmoid": _compute_sigmoid,
    "silu": _compute_silu,
}


class ActivationPass(NamedTuple):
    """Sets `target` to `function(gain * source + shift)`."""

    source: Maps
    target: Maps
    extent: Extent
    gain: Pointer
    shift: Pointer


class GradientPass(NamedTuple):
    """Like `Gate`, with the factor `derivative(gain * inputs + shift)` in place of its mask."""

    gate: Gate
    gain: Pointer
    shift: Pointer


@cache
def create_activation_kernel(function_name: str) -> Kernel:
    """Return the kernel that takes an `ActivationPass`."""
    function = _FUNCTIONS[function_name]

    def apply_activation(arguments: Any) -> None:
        source, target, extent, gains, shifts = arguments[0]
        for image in range(extent.image_count):
            for row in range(extent.row_count):
                for column in range(extent.column_count):
                    for channel in range(0, extent.channel_count, LANE_COUNT):
                        x = load(locate(source, image, row, column, channel))
                        y, _ = function(load(gains + channel) * x + load(shifts + channel))
                        store(locate(target, image, row, column, channel), y)

    return apply_activation


@cache
def create_gradient_kernel(function_name: str) -> Kernel:
    """Return the kernel that takes a `GradientPass`."""
    function = _FUNCTIONS[function_name]

    def apply_derivative(arguments: Any) -> None:
        gate, gains, shifts = arguments[0]
        first, second, _, inputs, target, extent, means, all_sums, accumulate = gate
        for image in range(extent.image_count):
            for row in range(extent.row_count):
                for column in range(extent.column_count):
                    for channel in range(0, extent.channel_count, LANE_COUNT):
                        x = load(locate(inputs, image, row, column, channel))
                        _, slope = function(load(gains + channel) * x + load(shifts + channel))
                        gradient = load(locate(first, image, row, column, channel))
                        gradient = gradient + load(locate(second, image, row, column, channel))
                        gradient, difference = gradient * slope, x - load(means + channel)
                        store(locate(target, image, row, column, channel), gradient)
                        add_to_row_sums(all_sums, channel, gradient, gradient * difference)
                flush_row_sums(all_sums, extent.channel_count, accumulate + image + row)

    return apply_derivative
