"""A process pool that returns results in the order of the jobs.

A worker is a new interpreter that runs this module, so the parent needs no `__main__` guard and
may have loaded TensorFlow. Each worker has its own pipes, which close when either end dies. The
standard pools share one pipe, and hang if a worker dies while it sends a large result.
"""

import os
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from subprocess import PIPE, Popen
from typing import IO, Any, Self

from datatools.errors import DataError

# Workers start only if the remaining jobs would take this process more seconds than this.
MIN_PARALLEL_SECONDS = 0.5
_QUEUED_JOBS_PER_WORKER = 2
_MAX_BUFFERED_RESULTS = 12  # that wait for an earlier result, beyond the queued jobs


class ProcessPool:
    """Worker processes that start when enough work remains, and end with the `with` block."""

    def __init__(self) -> None:
        self._worker_count: int | None = None
        self._idle_workers: SimpleQueue[Popen[bytes]] = SimpleQueue()
        self._cleanup = ExitStack()

    def map[Context, Argument, Result](
        self,
        function: Callable[[Argument], Result],
        jobs: Iterable[tuple[Context, Argument]],
        job_count: int,
    ) -> Iterator[tuple[Context, Result]]:
        """Yield `(context, function(argument))` for each job, in order.

        Args:
            function: A picklable function.
            jobs: Pairs of a context, which is not sent to the workers, and a picklable argument.
            job_count: An estimate of the number of jobs, which decides whether workers start.

        Raises:
            DataError: A worker process died.
        """
        pending: deque[tuple[Context, Future[Result]]] = deque()
        local_seconds = 0.0
        for submitted_count, (context, argument) in enumerate(jobs, 1):
            capacity = _QUEUED_JOBS_PER_WORKER * (self._worker_count or 0)
            if sum(not future.done() for _, future in pending) < capacity:
                pending.append(
                    (context, self._threads.submit(self._call_in_worker, function, argument))
                )
            else:  # the workers are busy, so run the job here, with no pickling
                start_time = time.perf_counter()
                pending.append((context, Future()))
                pending[-1][1].set_result(function(argument))
                local_seconds += time.perf_counter() - start_time
                if (
                    self._worker_count is None
                    and local_seconds / submitted_count * (job_count - submitted_count)
                    > MIN_PARALLEL_SECONDS
                ):
                    self._start_workers(job_count - submitted_count)
            while pending and (
                pending[0][1].done() or len(pending) > capacity + _MAX_BUFFERED_RESULTS
            ):
                context, future = pending.popleft()
                yield context, future.result()
        for context, future in pending:
            yield context, future.result()

    def _start_workers(self, max_count: int) -> None:
        from loky import cpu_count  # respects CPU affinity and cgroup quotas

        self._worker_count = min(cpu_count() - 1, max_count)
        if not self._worker_count:
            return
        self._threads = ThreadPoolExecutor(self._worker_count)
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        processes = []
        for _ in range(self._worker_count):
            # In a session of its own, a worker leaves Ctrl-C to this process.
            process = Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=PIPE,
                stdout=PIPE,
                env=os.environ | environment,
                start_new_session=True,
            )
            self._cleanup.callback(_reap_process, process)
            processes.append(process)
            self._idle_workers.put(process)
        # Callbacks run in reverse order: the kills unblock threads that wait on a pipe.
        self._cleanup.callback(self._threads.shutdown, cancel_futures=True)
        for process in processes:
            self._cleanup.callback(process.kill)

    def _call_in_worker[Argument, Result](
        self, function: Callable[[Argument], Result], argument: Argument
    ) -> Result:
        process = self._idle_workers.get()
        assert process.stdin and process.stdout
        try:
            _send_message((function, argument), process.stdin)
            result: Result = pickle.load(process.stdout)
        except EOFError, OSError, pickle.UnpicklingError:
            raise DataError(
                "a worker process that was decoding images died. If memory ran out, set "
                "LOKY_MAX_CPU_COUNT to use fewer processes."
            ) from None
        finally:
            self._idle_workers.put(process)
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


def _reap_process(process: Popen[bytes]) -> None:
    with suppress(BrokenPipeError):
        process.communicate()


def _send_message(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve_jobs() -> None:
    """Run jobs from standard input until the parent closes it."""
    with (
        suppress(EOFError, BrokenPipeError, pickle.UnpicklingError),
        os.fdopen(os.dup(1), "wb") as result_pipe,
    ):
        os.dup2(2, 1)  # a decoder's output must not corrupt the result pipe
        while True:
            function, argument = pickle.load(sys.stdin.buffer)
            _send_message(function(argument), result_pipe)


if __name__ == "__main__":
    _serve_jobs()
