"""Starts TensorFlow, with the settings that cannot be changed afterwards."""

import sys
from dataclasses import replace

from trainer.engines.keras_import import import_keras_with_environment
from trainer.engines.runtime import Runtime, is_onednn_requested
from trainer.engines.tensorflow import xla_cache


def import_keras(onednn: bool | None = None) -> None:
    """Import Keras with the TensorFlow backend, unless it is already imported.

    Args:
        onednn: Whether to enable oneDNN. By default, the environment decides.
    """
    if "keras" in sys.modules:
        return
    onednn = is_onednn_requested() if onednn is None else onednn
    with import_keras_with_environment("tensorflow", TF_ENABLE_ONEDNN_OPTS=f"{onednn:d}"):
        from trainer.compat.tensorflow import is_onednn_enabled

        is_onednn_enabled()  # the first call reads the variable


def start_runtime(runtime: Runtime) -> Runtime | None:
    """Implements `trainer.engines.startup.start_runtime`. A build without oneDNN reports it off."""
    was_imported = "keras" in sys.modules or "tensorflow" in sys.modules
    import_keras(runtime.onednn)
    import keras

    if keras.config.backend() != "tensorflow":
        return None
    import tensorflow as tf

    from trainer.compat.tensorflow import is_onednn_enabled
    from trainer.engines.tensorflow import cluster, devices

    if was_imported and is_onednn_enabled() != runtime.onednn:
        return None
    tf.get_logger().setLevel("ERROR")  # it reports one trace per run as excessive retracing
    try:
        runtime = devices.configure_devices(runtime)
        tf.config.threading.set_intra_op_parallelism_threads(runtime.threads)
        # On a CPU each operation uses every core. A second one fills the gaps while the first one's
        # threads wake, and changes no result; more would only evict caches.
        tf.config.threading.set_inter_op_parallelism_threads(0 if runtime.gpu else 2)
        tf.config.experimental.enable_op_determinism()
        tf.config.experimental.enable_tensor_float_32_execution(False)
        if runtime.workers > 1:
            cluster.join_cluster(runtime)
    except RuntimeError:  # TensorFlow rejects a change after its first operation
        return None
    if runtime.workers == 1 and cluster.get_joined_cluster():
        return None
    xla_cache.attach_shared_cache(Runtime(runtime.threads, runtime.onednn, gpu=runtime.gpu))
    return replace(runtime, onednn=is_onednn_enabled())
