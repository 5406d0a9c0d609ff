"""The private parts of TensorFlow behave as `trainer.compat.tensorflow` assumes."""

import os
import subprocess
import sys

import pytest
import tensorflow as tf

from trainer.compat import tensorflow as compat


def test_onednn_can_be_disabled_and_coordination_is_configured_before_the_first_operation():
    script = """
from tensorflow.python.eager import context
from trainer.compat import tensorflow as compat
assert not compat.is_onednn_enabled()
compat.configure_coordination(1, 2, join_timeout=5, heartbeat_timeout=3)
config = context.context().coordination_service
assert (config.cluster_register_timeout_in_ms, config.heartbeat_timeout_in_ms) == (5000, 3000)
assert config.coordinated_job_list[0].num_tasks == 2
"""
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_coordination_after_the_first_operation_raises_runtime_error():
    tf.ones(1)
    with pytest.raises(RuntimeError):
        compat.configure_coordination(0, 2, join_timeout=5, heartbeat_timeout=3)


def test_slurm_hosts_keep_slurm_order(monkeypatch):
    step = {"STEP_NUM_TASKS": "2", "STEP_NODELIST": "n[9-10]", "STEP_TASKS_PER_NODE": "1(x2)"}
    for name, value in (step | {"PROCID": "0"}).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    resolver = tf.distribute.cluster_resolver.SlurmClusterResolver(
        gpus_per_node=1, gpus_per_task=1, auto_set_gpu=False
    )
    assert compat.list_slurm_hosts(resolver) == ["n9", "n10"]


def test_op_error_reason_is_the_first_line_of_the_cause():
    message = "Collective ops is aborted by: Socket closed: \nThe error could be from..."
    error = tf.errors.UnavailableError(None, None, message)
    assert compat.get_op_error_reason(error) == "Socket closed"


def test_frozen_graph_ignores_later_assignments():
    variable = tf.Variable(2.0)
    function = tf.function(lambda x: x * variable).get_concrete_function(tf.constant(1.0))
    graph_def = compat.freeze_graph_def(function)
    variable.assign(5.0)
    input_name, output_name = function.inputs[0].name, function.outputs[0].name
    frozen = tf.function(lambda x: tf.import_graph_def(graph_def, {input_name: x}, [output_name]))
    assert frozen(tf.constant(3.0))[0].numpy() == 6


def test_only_traced_operations_are_intercepted():
    def double_square(op_type, inputs, outputs):
        return [2 * tf.square(inputs[0])] if op_type == "Square" else None

    with compat.intercept_graph_operations(double_square):
        assert tf.square(3.0).numpy() == 9
        assert tf.function(lambda x: tf.square(x))(tf.constant(3.0)).numpy() == 18
    assert tf.function(lambda x: tf.square(x))(tf.constant(3.0)).numpy() == 9


def test_unsupported_litert_ops_are_parsed_from_the_converter_error():
    function = tf.function(lambda x: tf.math.digamma(x)).get_concrete_function(tf.ones(2))
    with pytest.raises(Exception, match="Digamma") as error:
        tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()
    assert set(compat.list_unsupported_litert_ops(error.value)) == {"Digamma"}
    assert compat.list_unsupported_litert_ops(ValueError(str(error.value))) == []
