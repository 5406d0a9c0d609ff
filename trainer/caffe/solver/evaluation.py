"""A Caffe net as an `Evaluation` of the training loop."""

from dataclasses import replace

import keras

from datatools.utils.log import get_logger
from trainer.caffe.net.builder import CaffeNet
from trainer.tasks.base import Evaluation, Tensors

logger = get_logger(__name__)


def build_evaluation(net: CaffeNet, name: str, iterations: int) -> Evaluation:
    """Build an evaluation that averages the outputs of `net` over `iterations` batches."""
    samples = replace(net.data_layers, sample_count=iterations)
    return Evaluation(name, net.model, net.compute_objective, samples, batch_size=1)


def warn_unless_one_pass(net: CaffeNet, iterations: int, setting_name: str) -> None:
    """Warn if `iterations` batches do not read each record exactly once.

    Args:
        net: The test net.
        iterations: The number of batches in a test.
        setting_name: The field or flag that sets `iterations`.
    """
    record_count, batch_size = net.data_layers.get_record_count_and_batch_size()
    if record_count != iterations * batch_size:
        divisor = next(size for size in range(batch_size, 0, -1) if record_count % size == 0)
        logger.warning(
            f"warning: a test reads {iterations * batch_size:,} records of {record_count:,}, which "
            f"is not one pass. For one exact pass, use batch_size {divisor} and {setting_name} "
            f"{record_count // divisor}."
        )


def compute_objective_with_accuracy(
    net: CaffeNet, model: keras.Model, batch: Tensors, training: bool
) -> Tensors:
    """Compute the net's outputs, with its first top-1 Accuracy output also named `accuracy`."""
    outputs = net.compute_objective(model, batch, training)
    for layer in net.definition.layer:
        if layer.type == "Accuracy" and layer.accuracy_param.top_k == 1 and layer.top[0] in outputs:
            return {"accuracy": outputs[layer.top[0]]} | outputs
    return outputs
