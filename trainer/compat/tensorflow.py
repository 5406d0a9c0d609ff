"""Private and undocumented parts of TensorFlow."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.compiler.xla.tsl.protobuf.coordination_config_pb2 import CoordinatedJob
from tensorflow.lite.python.convert import mlir_quantize
from tensorflow.lite.python.convert_phase import ConverterError
from tensorflow.python.eager import context, record
from tensorflow.python.framework import convert_to_constants, op_callbacks
from tensorflow.python.util import _pywrap_util_port

_CHIEF_TASK = "/job:worker/replica:0/task:0"


def is_onednn_enabled() -> bool:
    """Whether oneDNN kernels are in use. The first call reads `TF_ENABLE_ONEDNN_OPTS`."""
    return bool(_pywrap_util_port.IsMklEnabled())


def is_watched_by_tape(tensor: tf.Tensor) -> bool:
    """Whether an active gradient tape records the operations on `tensor`."""
    return bool(record.should_record_backprop([tensor]))


def configure_coordination(
    worker_index: int, worker_count: int, *, join_timeout: int, heartbeat_timeout: int
) -> None:
    """Enable collective operations, with timeouts in seconds that no public API sets.

    Raises:
        RuntimeError: TensorFlow has already run an operation. No port is opened then.
    """
    context.context().configure_collective_ops(
        collective_leader=_CHIEF_TASK,
        scoped_allocator_enabled_ops=("CollectiveReduce",),
        device_filters=(f"/job:worker/task:{worker_index}",),
    )
    context.context().configure_coordination_service(
        "standalone",
        _CHIEF_TASK,
        cluster_register_timeout_in_ms=1000 * join_timeout,
        heartbeat_timeout_in_ms=1000 * heartbeat_timeout,
        coordinated_jobs=[CoordinatedJob(name="worker", num_tasks=worker_count)],
    )


def list_slurm_hosts(resolver: tf.distribute.cluster_resolver.SlurmClusterResolver) -> list[str]:
    """Return the hosts of the Slurm step in Slurm's order. `cluster_spec` sorts them by name."""
    return list(resolver._resolve_hostlist())


def get_op_error_reason(error: tf.errors.OpError) -> str:
    """Return the original cause of a failed collective operation, as one short line."""
    first_line = error.message.rpartition("aborted by: ")[2].strip().partition("\n")[0]
    return str(first_line[:200].rstrip(": "))


def freeze_graph_def(concrete_function: Any) -> Any:
    """Return a function's GraphDef, with constants for its variables and captured tensors.

    `convert_variables_to_constants_v2` would also build a new function, which takes much longer.
    """
    converter_data = convert_to_constants._FunctionConverterDataInEager(
        concrete_function, lower_control_flow=False, aggressive_inlining=True
    )
    return convert_to_constants._replace_variables_by_constants(converter_data)[0]


@contextmanager
def intercept_graph_operations(
    replace_outputs: Callable[[str, list[tf.Tensor], list[tf.Tensor]], list[tf.Tensor] | None],
) -> Iterator[None]:
    """Within the block, call `replace_outputs(op_type, inputs, outputs)` for each traced operation.

    It returns the tensors to use in place of `outputs`, or None to keep them. The operations that
    it adds are not intercepted.
    """

    def on_operation(
        op_type: str,
        inputs: Any,
        attributes: Any,
        outputs: Any,
        op_name: Any = None,
        graph: Any = None,
    ) -> Any:
        return None if graph is None else replace_outputs(op_type, inputs, outputs)

    op_callbacks.add_op_callback(on_operation)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(on_operation)


def list_unsupported_litert_ops(error: Exception) -> list[str]:
    """Return the operation types that `error` says LiteRT lacks, if the converter raised it."""
    if not isinstance(error, ConverterError):
        return []
    return re.findall(r"'tf\.(\w+)' op is neither", str(error))


def is_litert_conversion_error(error: Exception) -> bool:
    """Whether `error` is the LiteRT converter's rejection of a model."""
    return isinstance(error, ConverterError)


def quantize_litert_model(content: bytes, float_tensor_names: Collection[str]) -> bytes:
    """Run the converter's int8 quantizer, without converting the model again.

    Args:
        content: A float model whose activation tensors have their `min` and `max`.
        float_tensor_names: The outputs of the operations to leave in float. No name may have a
            semicolon, at which the quantizer splits the model's names.
    """
    return bytes(mlir_quantize(content, denylisted_nodes=list(float_tensor_names)))
