"""Writes a Caffe net layer by layer, including operations that Caffe has no single layer for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainer.caffe.proto.net_pb2 import Net

Array = NDArray[Any]
OUTPUT_NAME = "prob"
VALUES_NAME = "values"


@dataclass(frozen=True)
class Top:
    """A blob of the net that is being written.

    Attributes:
        name: The blob's name.
        shape: Its Keras shape, without the batch axis.
        flattened_shape: The H, W, C shape that it was flattened from, if Caffe's element order
            then differs from Keras's.
        padding: The rows and columns of zeros on each side that `shape` includes but the blob
            still lacks. A convolution adds them to its `pad`; any other layer needs
            `NetWriter.apply_padding`.
    """

    name: str
    shape: tuple[int, ...]
    flattened_shape: tuple[int, ...] | None = None
    padding: tuple[int, int] = (0, 0)


class NetWriter:
    """Accumulates a net's `definition`, and its `blobs` by layer name."""

    def __init__(self, name: str) -> None:
        self.definition = Net(name=name)
        self.blobs: dict[str, list[Array]] = {}
        self._used_names: set[str] = {OUTPUT_NAME, VALUES_NAME}

    def add(
        self,
        name: str,
        layer_type: str,
        bottoms: list[Top],
        blobs: list[Array] | None = None,
        **settings: Any,
    ) -> str:
        """Append a layer.

        Args:
            name: The name of the layer and its top. It gets a suffix if it is already in use.
            layer_type: The Caffe type, such as `Convolution`.
            bottoms: The layer's inputs.
            blobs: Its weights, in Caffe's layout.
            settings: Other fields of the layer, such as `convolution_param`.

        Returns:
            The name of its top.
        """
        name = self._reserve_name(name)
        bottom_names = [bottom.name for bottom in bottoms]
        self.definition.layer.add(
            name=name, type=layer_type, bottom=bottom_names, top=[name], **settings
        )
        if blobs:
            self.blobs[name] = [np.asarray(blob, np.float32) for blob in blobs]
        return name

    def crop(self, x: Top, top_left: tuple[int, int], size: tuple[int, ...]) -> Top:
        """Crop the height and width with Slice layers, whose other tops are silenced."""
        for axis in (0, 1):
            start, stop = top_left[axis], top_left[axis] + size[axis]
            if points := [point for point in (start, stop) if 0 < point < x.shape[axis]]:
                settings = {"axis": 2 + axis, "slice_point": points}
                name = self.add(f"{x.name}_cut", "Slice", [x], slice_param=settings)
                unused = [self._reserve_name(f"{name}_spare") for _ in points]
                index = 1 if start > 0 else 0
                self.definition.layer[-1].top[:] = [*unused[:index], name, *unused[index:]]
                self.definition.layer.add(
                    name=self._reserve_name(f"{name}_silence"), type="Silence", bottom=unused
                )
                x = Top(name, (*x.shape[:axis], size[axis], *x.shape[axis + 1 :]))
        return x

    def apply_padding(self, x: Top) -> Top:
        """Add pending padding with an identity convolution, because Caffe has no pad layer."""
        if not any(x.padding):
            return x
        channel_count = x.shape[-1]
        settings = {
            "num_output": channel_count,
            "group": channel_count,
            "kernel_size": [1],
            "pad": x.padding,
            "bias_term": False,
        }
        kernel = np.ones((channel_count, 1, 1, 1))
        name = self.add(
            f"{x.name}_padded", "Convolution", [x], [kernel], convolution_param=settings
        )
        return Top(name, x.shape)

    def add_output(self, x: Top, layer_type: str) -> None:
        """Append an activation of `x` as the net's output, named `OUTPUT_NAME`."""
        self.definition.layer.add(
            name=OUTPUT_NAME, type=layer_type, bottom=[x.name], top=[OUTPUT_NAME]
        )

    def rename_output(self, x: Top, output_name: str) -> None:
        """Give `x`, which no layer reads, one of the reserved output names."""
        for layer in self.definition.layer:
            layer.top[:] = [output_name if name == x.name else name for name in layer.top]

    def add_channel_scale(self, name: str, x: Top, factors: Array, offsets: Array) -> Top:
        """Append a Scale layer that computes `x * factors + offsets` for each channel."""
        blobs = [np.broadcast_to(values, x.shape[-1:]) for values in (factors, offsets)]
        return Top(self.add(name, "Scale", [x], blobs, scale_param={"bias_term": True}), x.shape)

    def _reserve_name(self, base_name: str) -> str:
        name, suffix = base_name, 1
        while name in self._used_names:
            suffix += 1
            name = f"{base_name}_{suffix}"
        self._used_names.add(name)
        return name
