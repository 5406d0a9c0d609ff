"""Communication between the workers of a run."""

from typing import Protocol

from trainer.data.datasets import Arrays


class WorkerGroup(Protocol):
    """The processes that train one run together."""

    index: int  # of this worker; 0 for the chief
    size: int

    def all_gather(self, arrays: Arrays) -> list[Arrays]:
        """Return every worker's `arrays`, in worker order. Blocks until all have called it.

        Raises:
            RunError: Another worker has stopped or is unreachable.
        """


class SingleWorker:
    """The `WorkerGroup` of a run without a cluster."""

    index, size = 0, 1

    def all_gather(self, arrays: Arrays) -> list[Arrays]:
        return [arrays]
