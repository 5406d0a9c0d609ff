"""Replicas under tf.distribute. Each has its own variables, with one all-reduce per step."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import keras
import tensorflow as tf

from trainer.compat.keras import set_backend_variable
from trainer.engines.tensorflow.cluster import get_joined_cluster
from trainer.runs.schema import EngineConfig


def get_strategy(config: EngineConfig) -> tf.distribute.Strategy:
    """Return the cluster's strategy, or else one for the local replicas of `config`."""
    if cluster := get_joined_cluster():
        return cluster.strategy
    return _get_local_strategy(config.device, config.replicas)


@cache  # two strategies in one process would give their collective operations the same keys
def _get_local_strategy(device_type: str, replica_count: int) -> tf.distribute.Strategy:
    devices = [f"/{device_type}:{index}" for index in range(replica_count)]
    if replica_count == 1:
        return tf.distribute.OneDeviceStrategy(*devices)
    # Logical CPUs share their memory, so one of them can compute the sum. GPUs use NCCL.
    cross_device_ops = tf.distribute.ReductionToOneDevice() if device_type == "cpu" else None
    return tf.distribute.MirroredStrategy(devices, cross_device_ops)


def mirror_variables(variables: Iterable[keras.Variable], strategy: tf.distribute.Strategy) -> None:
    """Give each replica a copy of `variables`, which it assigns without synchronization.

    The model is built outside the strategy's scope, so that workers can compare theirs first.
    """
    with strategy.scope():
        for variable in {id(variable): variable for variable in variables}.values():
            mirrored = tf.Variable(variable.numpy(), trainable=variable.trainable)
            set_backend_variable(variable, mirrored)


def all_reduce_mean(structure: Any) -> Any:
    """Return the mean over all replicas of a nested structure of tensors, in one all-reduce."""
    tensors = tf.nest.flatten(structure)
    packed = tf.concat([tf.reshape(tf.cast(tensor, tf.float32), [-1]) for tensor in tensors], 0)
    packed = tf.distribute.get_replica_context().all_reduce("mean", packed)
    flat_means = tf.split(packed, [math.prod(tensor.shape) for tensor in tensors])
    means = [
        tf.cast(tf.reshape(flat_mean, tensor.shape), tensor.dtype)
        for flat_mean, tensor in zip(flat_means, tensors, strict=True)
    ]
    return tf.nest.pack_sequence_as(structure, means)
