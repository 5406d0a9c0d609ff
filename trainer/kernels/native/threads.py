"""The loop in which each thread claims tasks, and calls their kernels without the GIL."""

import platform
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from trainer.kernels.native.compiler import IntegerPointer
from trainer.kernels.native.vectors import Integer, define_intrinsic, emit_call

_INTEGER_POINTER = types.CPointer(types.intp)
_IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
_FLUSH_TO_ZERO_BITS = 1 << 24 if _IS_ARM else 1 << 15 | 1 << 6
_MAX_SPIN_COUNT = 1 << 15

CLAIMED, COMPLETED, COUNTER_COUNT = 0, 8, 16  # the counters are on separate cache lines
TERM_COUNT = 6
"""An argument is a constant, plus a multiple of each of the variables in `scheduler`."""


class Task(NamedTuple):
    """Runs the launches of one phase on a range of items, in `chunk_count` nearly equal parts.

    A launch is stored as: the kernel's address, whether it runs only for the last chunk, the
    number of arguments, and TERM_COUNT integers for each.
    """

    prerequisite_count: int  # the tasks of all earlier phases
    launch_start: int
    launch_stop: int
    index_in_phase: int
    first_item: int
    item_count: int
    chunk_count: int


_TASK_SIZE = len(Task._fields)


class Worker(NamedTuple):
    counters: IntegerPointer
    tasks: IntegerPointer
    launches: IntegerPointer
    task_count: Integer
    thread_index: Integer


def run_tasks(arguments: Any) -> None:
    """Return when all tasks are complete, or after waiting for a while for other threads."""
    counters, tasks, launches, task_count, thread_index = arguments[0]
    values = _allocate_arguments()
    # Denormals are slow, and a result must not depend on the mode of the thread that computed it.
    previous_mode = _get_float_mode()
    _set_float_mode(previous_mode | _FLUSH_TO_ZERO_BITS)
    spin_count = 0
    while spin_count < _MAX_SPIN_COUNT:
        index, completed = _load_atomic(counters, CLAIMED), _load_atomic(counters, COMPLETED)
        if completed == task_count:
            break
        task = index * _TASK_SIZE
        if index == task_count or completed < tasks[task] or not _claim_task(counters, index):
            _pause()
            spin_count += 1
            continue
        spin_count = 0
        first_item, item_count, chunk_count = tasks[task + 4], tasks[task + 5], tasks[task + 6]
        for chunk in range(chunk_count):
            count = item_count // chunk_count + (chunk < item_count % chunk_count)
            cursor = tasks[task + 1]
            while cursor < tasks[task + 2]:
                address, is_final = launches[cursor], launches[cursor + 1]
                for value_index in range(launches[cursor + 2]):
                    values[value_index] = (
                        launches[cursor + 3]
                        + launches[cursor + 4] * first_item
                        + launches[cursor + 5] * count
                        + launches[cursor + 6] * chunk
                        + launches[cursor + 7] * tasks[task + 3]
                        + launches[cursor + 8] * thread_index
                    )
                    cursor += TERM_COUNT
                cursor += 3
                if not is_final or chunk == chunk_count - 1:
                    _call_kernel(address, values)
            first_item += count
        _complete_task(counters)
    _set_float_mode(previous_mode)


def _locate_counter(builder: Any, counters: Any, index: int) -> Any:
    return builder.gep(counters, [ir.IntType(64)(index)])


@define_intrinsic(_INTEGER_POINTER())
def _allocate_arguments(builder: Any) -> Any:
    return cgutils.alloca_once(builder, ir.IntType(64), 64)


@define_intrinsic(types.none(types.intp, _INTEGER_POINTER))
def _call_kernel(builder: Any, address: Any, values: Any) -> None:
    function_type = ir.FunctionType(ir.VoidType(), [values.type])
    builder.call(builder.inttoptr(address, function_type.as_pointer()), [values])


@define_intrinsic(types.intp(_INTEGER_POINTER, types.intp))
def _load_atomic(builder: Any, counters: Any, index: Any) -> Any:
    return builder.load_atomic(builder.gep(counters, [index]), "acquire", 8)


@define_intrinsic(types.boolean(_INTEGER_POINTER, types.intp))
def _claim_task(builder: Any, counters: Any, index: Any) -> Any:
    counter = _locate_counter(builder, counters, CLAIMED)
    result = builder.cmpxchg(counter, index, builder.add(index, index.type(1)), "seq_cst")
    return builder.extract_value(result, 1)


@define_intrinsic(types.none(_INTEGER_POINTER))
def _complete_task(builder: Any, counters: Any) -> None:
    counter = _locate_counter(builder, counters, COMPLETED)
    builder.atomic_rmw("add", counter, ir.IntType(64)(1), "seq_cst")


@define_intrinsic(types.none())
def _pause(builder: Any) -> None:
    if _IS_ARM:
        emit_call(builder, "llvm.aarch64.hint", ir.VoidType(), ir.IntType(32)(1))  # yield
    else:
        emit_call(builder, "llvm.x86.sse2.pause", ir.VoidType())


@define_intrinsic(types.intp())
def _get_float_mode(builder: Any) -> Any:
    if _IS_ARM:
        return emit_call(builder, "llvm.aarch64.get.fpcr", ir.IntType(64))
    register = cgutils.alloca_once(builder, ir.IntType(32))
    emit_call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), register)
    return builder.zext(builder.load(register), ir.IntType(64))


@define_intrinsic(types.none(types.intp))
def _set_float_mode(builder: Any, mode: Any) -> None:
    if _IS_ARM:
        emit_call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)
    else:
        register = cgutils.alloca_once_value(builder, builder.trunc(mode, ir.IntType(32)))
        emit_call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), register)
