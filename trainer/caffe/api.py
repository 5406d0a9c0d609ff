"""`trainer.open_caffe_net`: any Caffe net, to run forward as in pycaffe."""

import os
from functools import partial
from typing import TYPE_CHECKING

from datatools.utils.environment import StrPath
from trainer.engines import startup

if TYPE_CHECKING:
    from trainer.caffe.net.inference_net import InferenceNet


def open_caffe_net(
    prototxt: StrPath, weights: StrPath | None = None, *, allow_missing: bool = False
) -> "InferenceNet":
    """Open the TEST phase of a Caffe net. Nothing is preprocessed or postprocessed.

    Example:
        net = trainer.open_caffe_net("deploy.prototxt", "net.caffemodel")
        features = net.forward(blobs=["pool5"], data=images)["pool5"]

    Args:
        prototxt: The net's definition.
        weights: A caffemodel, several separated by commas, or the directory of a solver's run.
            None initializes every layer from its fillers, with seed 0.
        allow_missing: Whether a layer that `weights` lacks is initialized from its fillers, to be
            assigned with `set_blobs`. Otherwise it is an error.

    Returns:
        The net. Its `forward` takes and returns N, C, H, W arrays by blob name.

    Raises:
        RecipeError: A file is missing, the net is invalid or unsupported, or the weights do not
            match it.
        RunError: The caffemodel is damaged.
    """
    startup.start_default_runtime()
    from trainer.caffe.net import definitions
    from trainer.caffe.net.inference_net import InferenceNet
    from trainer.caffe.solver.recipe import split_weight_paths
    from trainer.caffe.solver.weight_files import load_weights

    definition = definitions.read_inference_net(os.fspath(prototxt))
    locations = [] if weights is None else split_weight_paths([os.fspath(weights)])
    return InferenceNet(
        definition,
        partial(load_weights, locations=locations, complete=not allow_missing),
        use_fillers=allow_missing or not locations,
    )
