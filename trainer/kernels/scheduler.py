"""Runs phases of kernel launches on a pool of threads.

A phase divides its items, usually the batch's images, into tasks. A task runs all of the phase's
launches on one chunk of items and then on the next, so intermediate results stay in the cache.
Threads claim tasks as they become idle. Sums are kept for each task and added in a fixed order, so
the bits do not depend on which thread ran what.
"""

import ctypes
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from trainer.kernels.native import threads
from trainer.kernels.native.compiler import Kernel, load_kernel

# A kernel's argument may be any affine function of these variables. Each is represented by its
# values at the origin and at the unit points, so that NumPy's arithmetic applies to it.
FIRST_ITEM, ITEM_COUNT, CHUNK_INDEX, TASK_INDEX, THREAD_INDEX = np.eye(
    threads.TERM_COUNT, dtype=np.int64
)[1:]


@dataclass(frozen=True)
class Launch:
    """A call of `kernel` for each chunk, or if `is_final` only for the last chunk of each task."""

    kernel: Kernel
    arguments: tuple[Any, ...]
    is_final: bool = False

    def list_fields(self) -> list[Any]:
        """Return the fields of `arguments` and of the tuples in it, in memory order."""

        def flatten(value: Any) -> list[Any]:
            if not isinstance(value, tuple):
                return [value]
            return [x for item in value for x in flatten(item)]

        return flatten(self.arguments)


@dataclass
class Phase:
    """Launches that need no result of other chunks. Every earlier phase is complete before them."""

    item_count: int
    task_count: int
    chunk_size: int = 1
    launches: list[Launch] = field(default_factory=list)


class Schedule:
    """Compiled phases. The buffers that they address must be allocated, and must outlive it."""

    def __init__(self, phases: Sequence[Phase], thread_count: int) -> None:
        launches: list[int] = []
        tasks: list[threads.Task] = []
        for phase in phases:
            start = len(launches)
            for launch in phase.launches:
                launches += _encode_launch(launch)
            tasks += _divide_phase(phase, len(tasks), start, len(launches))
        self._launches, self._tasks = np.array(launches, np.int64), np.array(tasks, np.int64)
        self._table_addresses = self._tasks.ctypes.data, self._launches.ctypes.data
        self._thread_count = thread_count
        address = load_kernel(threads.run_tasks, threads.Worker)
        self._run_tasks = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)

    def run(self) -> None:
        """Run all phases. The calling thread works too, and needs no other to start."""
        # A worker may start after the end, so each run has its own counters.
        counters = (ctypes.c_int64 * threads.COUNTER_COUNT)()
        with suppress(RuntimeError):  # the pool closes when the main thread ends
            for thread_index in range(1, self._thread_count):
                _get_thread_pool(self._thread_count - 1).submit(self._work, counters, thread_index)
        self._work(counters, 0)

    def _work(self, counters: Any, thread_index: int) -> None:
        worker = threads.Worker(
            ctypes.addressof(counters), *self._table_addresses, len(self._tasks), thread_index
        )
        arguments = (ctypes.c_int64 * len(worker))(*worker)
        self._run_tasks(arguments)
        while counters[threads.COMPLETED] < worker.task_count:
            time.sleep(0)  # the thread that this one waits for may need its core
            self._run_tasks(arguments)


@cache
def _get_thread_pool(worker_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count, "kernels")


def _encode_launch(launch: Launch) -> list[int]:
    fields = launch.list_fields()
    terms = np.empty((len(fields), threads.TERM_COUNT), np.int64)
    for row, value in zip(terms, fields, strict=True):
        row[:] = value.resolve() if hasattr(value, "resolve") else value
    terms[:, 1:] -= terms[:, :1]
    address = load_kernel(launch.kernel, type(launch.arguments))
    return [address, launch.is_final, len(fields), *terms.ravel().tolist()]


def _divide_phase(
    phase: Phase, prerequisite_count: int, launch_start: int, launch_stop: int
) -> list[threads.Task]:
    tasks = []
    for index in range(phase.task_count):
        start, stop = (phase.item_count * i // phase.task_count for i in (index, index + 1))
        chunk_count = math.ceil((stop - start) / phase.chunk_size)
        tasks.append(
            threads.Task(
                prerequisite_count,
                launch_start,
                launch_stop,
                index,
                start,
                stop - start,
                chunk_count,
            )
        )
    return tasks
