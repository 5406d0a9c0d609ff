"""Prints the seconds that the engine's frozen runtime takes for an image, as JSON.

python -m benchmarks.backbone_pass BACKBONE SIZE
"""

import json
import sys
import time

import numpy as np

from trainer.engines import startup
from trainer.engines.runtime import Runtime

_IMAGE_COUNT = 96


def time_backbone_pass(backbone: str, size: int) -> float:
    runtime = startup.start_runtime(Runtime.from_environment())
    assert runtime is not None
    import trainer
    from trainer.engines.features.extractor import FeatureExtractor
    from trainer.models.frozen_prefix import split_frozen_prefix

    model = trainer.load("linear_probe").model((size, size, 3), 2, backbone, size)  # type: ignore[call-arg]
    split = split_frozen_prefix(model)
    assert split is not None
    extractor = FeatureExtractor(split.prefix, runtime)
    images = list(np.random.default_rng(0).integers(0, 256, (_IMAGE_COUNT, size, size, 3), "uint8"))
    extractor.compute_features(images[:16])
    start = time.perf_counter()
    extractor.compute_features(images)
    return (time.perf_counter() - start) / _IMAGE_COUNT


if __name__ == "__main__":
    print(json.dumps({"seconds": time_backbone_pass(sys.argv[1], int(sys.argv[2]))}))
