"""Trains image classifiers reproducibly, bit for bit.

`__init__.pyi` lists the public names.
"""

import os
import re
from importlib import import_module
from pathlib import Path

import lazy_loader

# Set before TensorFlow loads, so that `import trainer` and then `import keras` suit a run.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

# Names are imported on first use: Keras takes seconds, and its settings are fixed as it loads.
_import_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# The modules and packages of public names that import Keras.
_KERAS_MODULES = (
    "config.loader",
    "config.recipe",
    "data.transforms",
    "models",
    "optim.muon",
    "optim.optimizers",
)


def _requires_keras(public_name: str) -> bool:
    stub = Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
    modules = "|".join(map(re.escape, _KERAS_MODULES))
    return bool(re.search(rf"from \.({modules})\b\S* import {public_name} ", stub))


def __getattr__(name: str) -> object:
    if name in __all__ and _requires_keras(name):
        import_module("trainer.engines.startup").import_keras()
    return _import_public_name(name)
