"""A Numba type for the processor's vector of float32, with its arithmetic, loads and stores."""

import inspect
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = binding.get_host_cpu_features()
LANE_COUNT = 16 if _FEATURES.get("avx512f") else 8 if _FEATURES.get("avx") else 4
REGISTER_COUNT = 16 if _FEATURES.get("sse2") and LANE_COUNT < 16 else 32
CACHE_LINE_SIZE = 16  # in floats

IR_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
POINTER = types.CPointer(types.float32)

type Pointer = Any
"""A `memory.Address` in Python, and a pointer to float32 in a kernel. Offsets are in floats."""
type Integer = Any
"""An integer, or in Python an affine function of the variables in `scheduler`."""


class Maps(NamedTuple):
    """An array of shape (images, rows, columns, channels), whose channels are contiguous."""

    start: Pointer
    image_stride: Integer
    row_stride: Integer
    column_stride: Integer


class Extent(NamedTuple):
    """The shape that a kernel loops over. It rounds `channel_count` up to whole vectors."""

    image_count: Integer
    row_count: Integer
    column_count: Integer
    channel_count: Integer


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, IR_VECTOR)


VECTOR = _VectorType("vector")


def emit_load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, IR_VECTOR.as_pointer()), align=4)


def emit_store(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, IR_VECTOR.as_pointer()), align=4)


def emit_broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(IR_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANE_COUNT)(None))


def emit_offset(builder: Any, pointer: Any, index: Any, stride: Any) -> Any:
    """Emit `pointer + index * stride`. Each factor is an IR value or an int."""
    factors = (ir.IntType(64)(x) if isinstance(x, int) else x for x in (index, stride))
    return builder.gep(pointer, [builder.mul(*factors)], inbounds=True)


def emit_arithmetic(builder: Any, instruction: str, left: Any, right: Any) -> Any:
    """Emit `fadd`, `fsub` or `fmul`. LLVM may fuse a product into a sum, but not reorder."""
    return getattr(builder, instruction)(left, right, flags=["contract"])


def emit_increment(builder: Any, total: Any, term: Any) -> None:
    """Add the vector `term` to the stack variable `total`."""
    builder.store(emit_arithmetic(builder, "fadd", builder.load(total), term), total)


def emit_call(builder: Any, name: str, return_type: Any, *values: Any) -> Any:
    """Emit a call of one of LLVM's own functions."""
    function_type = ir.FunctionType(return_type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def define_intrinsic(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that makes `emit(builder, *values)` callable from a kernel."""

    def decorate(emit: Callable[..., Any]) -> Any:
        _register_emitter(emit, signature, emit)
        return emit

    return decorate


def _register_emitter(function: Any, signature: Any, emit: Callable[..., Any]) -> None:
    def get_return_type(*argument_types: Any) -> Any:
        is_match = tuple(map(types.unliteral, argument_types)) == signature.args
        return signature if is_match else None

    @lower_builtin(function, *signature.args)
    def lower_call(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        result = emit(builder, *values)
        return context.get_dummy_value() if result is None else result

    # Numba binds a call's arguments by the signature of this function.
    _, *parameters = inspect.signature(emit).parameters.values()
    vars(get_return_type)["__signature__"] = inspect.Signature(parameters)
    type_callable(function)(lambda _: get_return_type)


def _register_operator(function: Any, instruction: str) -> None:
    _register_emitter(
        function,
        VECTOR(VECTOR, VECTOR),
        lambda builder, left, right: emit_arithmetic(builder, instruction, left, right),
    )


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_emitter(
    operator.add,
    POINTER(POINTER, types.intp),
    lambda builder, pointer, offset: emit_offset(builder, pointer, offset, 1),
)
load = define_intrinsic(VECTOR(POINTER))(emit_load)
store = define_intrinsic(types.none(POINTER, VECTOR))(emit_store)


@define_intrinsic(VECTOR(types.intp))
def broadcast(builder: Any, integer: Any) -> Any:
    """Return a vector with `integer` in each lane."""
    return emit_broadcast(builder, builder.sitofp(integer, ir.FloatType()))


@define_intrinsic(VECTOR(VECTOR, VECTOR, VECTOR, VECTOR))
def select_less(builder: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), if_less, otherwise)


@define_intrinsic(VECTOR(VECTOR, VECTOR, VECTOR))
def keep_equal(builder: Any, left: Any, right: Any, values: Any) -> Any:
    """Return `values` in the lanes where `left == right`, and 0 in the others."""
    return builder.select(builder.fcmp_ordered("==", left, right), values, IR_VECTOR(None))


@intrinsic
def locate(_context: Any, maps: Any, image: Any, row: Any, column: Any, channel: Any) -> Any:
    """Return the pointer to one element of `Maps`."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pointer, *strides = (builder.extract_value(values[0], index) for index in range(4))
        for index, stride in zip(values[1:], [*strides, 1], strict=True):
            pointer = emit_offset(builder, pointer, index, stride)
        return pointer

    return POINTER(maps, *[types.intp] * 4), emit
