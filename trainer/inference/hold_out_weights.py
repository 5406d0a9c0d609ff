"""With `refit`, the final model has trained on the hold-out, so an earlier one is scored."""

from collections.abc import Iterator
from contextlib import contextmanager

from datatools.utils.log import get_logger
from trainer.errors import RunError
from trainer.inference.classifier import Classifier
from trainer.inference.predictor import KerasClassifier
from trainer.models import graph
from trainer.models.run_weights import has_weight_shapes
from trainer.runs import checkpoints
from trainer.utils.formatting import format_metrics

logger = get_logger(__name__)


@contextmanager
def use_hold_out_weights(classifier: Classifier) -> Iterator[None]:
    """Within the block, give `classifier` the weights that its run had before it was refitted.

    Raises:
        RunError: Those weights are missing or damaged.
    """
    assert isinstance(classifier, KerasClassifier) and classifier.run
    network, run = classifier.network, classifier.run
    path = run.path / checkpoints.CHECKPOINT_DIRECTORY / checkpoints.HOLD_OUT_CHECKPOINT_FILENAME
    weights = checkpoints.read_checkpoint(path).model_weights if path.exists() else []
    if not has_weight_shapes(network, weights):
        raise RunError(
            f"{run.path} has refit=True, so its model has trained on the validation records, and "
            f"{path} does not hold the earlier model. The run recorded "
            f"{format_metrics(run.metrics.get('val', {})) or 'no result'}. Pass other --data."
        )
    logger.info("these scores are of the model before it was refitted on the validation records")
    final_weights = network.get_weights()
    try:
        network.set_weights(weights)
        graph.refresh_weight_copies(network)
        yield
    finally:
        network.set_weights(final_weights)
        graph.refresh_weight_copies(network)
