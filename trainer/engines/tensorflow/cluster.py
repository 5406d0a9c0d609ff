"""Joins a cluster of workers, and exchanges arrays between them."""

import io
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

from datatools.utils.log import get_logger
from trainer.compat.tensorflow import configure_coordination, get_op_error_reason, list_slurm_hosts
from trainer.data.datasets import Arrays
from trainer.engines.cluster_config import ClusterConfig, parse_tf_config
from trainer.engines.runtime import Runtime
from trainer.errors import RunError
from trainer.utils import signals

logger = get_logger(__name__)

JOIN_TIMEOUT_SECONDS = 300
HEARTBEAT_TIMEOUT_SECONDS = 30
_GROUP_KEY = 1 << 24  # for `all_gather`; the strategy numbers its groups from 1
_WORKER_FAILURE_ERRORS = (
    *(tf.errors.UnavailableError, tf.errors.DeadlineExceededError, tf.errors.AbortedError),
    *(tf.errors.CancelledError, tf.errors.FailedPreconditionError, tf.errors.InternalError),
)


class Cluster:
    """The `WorkerGroup` of a MultiWorkerMirroredStrategy."""

    def __init__(self, strategy: tf.distribute.Strategy, config: ClusterConfig) -> None:
        self.strategy, self.index, self.size = strategy, config.index, len(config.addresses)

    def all_gather(self, arrays: Arrays) -> list[Arrays]:
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
        sizes = self._all_gather_vector(np.array([buffer.tell()]), 0)[:, 0].tolist()
        # TensorFlow ties each instance key to one shape, so messages are padded to a power of two.
        exponent = max(sizes).bit_length()
        padded_message = np.frombuffer(buffer.getvalue().ljust(1 << exponent), np.int64)
        rows = self._all_gather_vector(padded_message, exponent)
        messages = (row.tobytes()[:size] for row, size in zip(rows, sizes, strict=True))
        return [dict(np.load(io.BytesIO(message))) for message in messages]

    def _all_gather_vector(self, vector: np.ndarray, instance_key: int) -> np.ndarray:
        """Return a matrix with one row for each worker's `vector`."""
        with detect_worker_failure(), tf.device("CPU:0"):
            rows = tf.raw_ops.CollectiveGatherV2(
                input=vector[None],
                group_size=self.size,
                group_key=_GROUP_KEY,
                instance_key=instance_key,
                ordering_token=[],
            )
        return np.asarray(rows)


_joined_cluster: Cluster | None = None


def get_joined_cluster() -> Cluster | None:
    """Return the cluster that this process has joined, if any."""
    return _joined_cluster


def join_cluster(runtime: Runtime) -> None:
    """Open this worker's port and wait for the others. Later calls do nothing.

    Raises:
        RunError: The port is in use, or a worker does not connect within the timeout.
        RuntimeError: TensorFlow has already run an operation.
    """
    global _joined_cluster
    if _joined_cluster:
        return
    config = parse_tf_config() if "TF_CONFIG" in os.environ else resolve_slurm_cluster()
    configure_coordination(
        config.index,
        len(config.addresses),
        join_timeout=JOIN_TIMEOUT_SECONDS,
        heartbeat_timeout=HEARTBEAT_TIMEOUT_SECONDS,
    )
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec({"worker": config.addresses}),
        task_type="worker",
        task_id=config.index,
        num_accelerators={"GPU": len(runtime.gpu_indices)},
    )
    implementations = tf.distribute.experimental.CommunicationImplementation
    options = tf.distribute.experimental.CommunicationOptions(
        implementation=implementations.NCCL if runtime.gpu else implementations.RING
    )
    _require_free_port(config.addresses[config.index])
    logger.info(f"worker {config.index} of {len(config.addresses)}: waiting for the others")
    try:
        # TensorFlow waits in native code, where Python's own Ctrl-C handler would never run.
        with signals.exit_on_interrupt():
            strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver, options)
            _joined_cluster = Cluster(strategy, config)
    except tf.errors.OpError as error:
        raise RunError(
            f"the workers {', '.join(config.addresses)} did not all connect within "
            f"{JOIN_TIMEOUT_SECONDS} s: {get_op_error_reason(error)}"
        ) from None


def resolve_slurm_cluster() -> ClusterConfig:
    """Return the addresses of the Slurm step's tasks, and this task's index among them."""
    # The resolver lists a task only if it has a GPU, so it is given one for each task of the step.
    resolver = tf.distribute.cluster_resolver.SlurmClusterResolver(
        # Jobs that share a node get different ports, below Linux's ephemeral range.
        port_base=20_000 + int(os.environ.get("SLURM_JOB_ID") or 0) % 750 * 16,
        gpus_per_node=int(os.environ["SLURM_STEP_NUM_TASKS"]),
        gpus_per_task=1,
        auto_set_gpu=False,
    )
    # It sorts the hosts by name, and Slurm need not, so a rank could map to another host's port.
    addresses, hosts = resolver.cluster_spec().job_tasks("worker"), list_slurm_hosts(resolver)
    addresses.sort(key=lambda address: hosts.index(address.rpartition(":")[0]))
    local_host = hosts[int(os.environ["SLURM_NODEID"])]
    local_indices = [
        index for index, address in enumerate(addresses) if address.rpartition(":")[0] == local_host
    ]
    return ClusterConfig(addresses, local_indices[int(os.environ["SLURM_LOCALID"])])


def _require_free_port(address: str) -> None:
    """TensorFlow crashes, with no message, if its port is in use."""
    try:
        socket.create_server(("", int(address.rpartition(":")[2]))).close()
    except OSError as error:
        raise RunError(
            f"this worker cannot listen at {address}: {os.strerror(error.errno or 0)}"
        ) from None


@contextmanager
def detect_worker_failure() -> Iterator[None]:
    """In a cluster, raise RunError if a collective operation in the block fails."""
    try:
        yield
    except _WORKER_FAILURE_ERRORS as error:
        if not _joined_cluster:
            raise
        raise RunError(
            f"another worker has stopped, or cannot be reached ({get_op_error_reason(error)}). "
            "Its output may give the cause. Restart all workers to resume from the last checkpoint."
        ) from None
