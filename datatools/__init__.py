"""Verified, Caffe-compatible image data sets. `__init__.pyi` lists the public names."""

import lazy_loader

# Names are imported on first use, so that each command loads only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
