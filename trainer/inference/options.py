"""The keyword arguments of `open_model`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from datatools.core.manifest import Channels
from datatools.utils.environment import StrPath


@dataclass(frozen=True)
class PrototxtOptions:
    """Options that apply only to a Caffe net.

    Attributes:
        weights: The caffemodel, or several separated by commas.
        like: A prototxt whose test-phase data layer gives the mean, scale and crop.
        mean: What to subtract from the pixels: a binaryproto, a `.npy` file, or channel values.
        scale: What to multiply the pixels by, after subtracting `mean`.
        resize: The H, W from which the net's input is cropped.
        labels: A file of class names.
    """

    weights: StrPath | None = None
    like: str | Path | None = None
    mean: StrPath | Sequence[float] | None = None
    scale: float | None = None
    resize: tuple[int, int] | None = None
    labels: str | Path | None = None


@dataclass(frozen=True)
class ModelOptions(PrototxtOptions):
    """All options for opening a model.

    Attributes:
        channels: The channel order that the model takes, if it records none.
        trust_recipe: Whether a run's recipe may be executed, if the model has custom code.
    """

    channels: Channels = None
    trust_recipe: bool = False

    def list_prototxt_options(self) -> list[str]:
        """Return the names of the `PrototxtOptions` that are set."""
        names = (field.name for field in fields(PrototxtOptions))
        return [name for name in names if getattr(self, name) is not None]
