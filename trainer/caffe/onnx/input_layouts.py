"""Which axes of a net's inputs are dynamic, and the concrete shapes that test those axes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from trainer.caffe.net.blobs import Shape
from trainer.caffe.onnx.graph import Dimension

SizeFunction = Callable[[int, int], tuple[int, int]]

# Each maps a declared height and width to another. Small sizes come first, because they are quick
# to run, and their odd offsets exercise rounding. The later ones suit nets that require a multiple
# of their stride, a minimum size, or a fixed ratio between inputs.
_SIZE_FUNCTIONS: tuple[SizeFunction, ...] = (
    lambda height, width: (height % 32 + 33, width % 32 + 46),
    lambda height, width: (height % 32 + 62, width % 32 + 35),
    lambda height, width: (height % 64 + 64, width % 64 + 128),
    lambda height, width: (height % 64 + 128, width % 64 + 64),
    lambda height, width: (height, width),
    lambda height, width: (height + 64, width),
    lambda height, width: (height, width * 2),
)


@dataclass(frozen=True)
class InputLayout:
    """The shapes that a net declares for its inputs, and which of their axes are dynamic.

    The batch axis is the first axis of each input that agrees with the first input's. Images are
    the first input with four axes, and the later ones that are larger than 1 by 1.
    """

    declared_shapes: Mapping[str, Shape]
    has_dynamic_batch: bool
    has_dynamic_size: bool

    @property
    def required_probe_count(self) -> int:
        """The number of input sizes at which the layout must be verified."""
        return 2 if self.has_dynamic_size else 1

    def get_symbolic_shapes(self) -> dict[str, tuple[Dimension, ...]]:
        """Return each input's shape, with a name for each dynamic axis."""
        image_names = self._list_dynamic_images()
        shapes: dict[str, tuple[Dimension, ...]] = dict(self.declared_shapes)
        for name in image_names:
            prefix = f"{name}_" if len(image_names) > 1 else ""
            shapes[name] = (*shapes[name][:2], f"{prefix}height", f"{prefix}width")
        for name in self._list_dynamic_batches():
            shapes[name] = ("batch", *shapes[name][1:])
        return shapes

    def generate_probe_shapes(self) -> Iterator[dict[str, Shape]]:
        """Yield distinct concrete shapes that fit the layout. The net may reject some of them."""
        size_functions = _SIZE_FUNCTIONS if self.has_dynamic_size else _SIZE_FUNCTIONS[:1]
        for index, compute_size in enumerate(size_functions):
            shapes = dict(self.declared_shapes)
            for name in self._list_dynamic_images():
                shapes[name] = (*shapes[name][:2], *compute_size(*shapes[name][2:]))
            for name in self._list_dynamic_batches():
                other_batch_size = 3 if shapes[name][0] == 2 else 2
                shapes[name] = (1 if index % 2 else other_batch_size, *shapes[name][1:])
            yield shapes

    def _list_dynamic_images(self) -> list[str]:
        shapes = self.declared_shapes
        names = [name for name in shapes if self.has_dynamic_size and len(shapes[name]) == 4]
        return names[:1] + [name for name in names[1:] if shapes[name][2:] != (1, 1)]

    def _list_dynamic_batches(self) -> list[str]:
        shapes = self.declared_shapes
        names = [name for name in shapes if self.has_dynamic_batch and shapes[name]]
        return [name for name in names if shapes[name][0] == shapes[names[0]][0]]


def list_input_layouts(declared_shapes: Mapping[str, Shape]) -> list[InputLayout]:
    """List the possible layouts in order of preference. The last one is entirely static."""
    has_image = any(len(shape) == 4 for shape in declared_shapes.values())
    return [
        InputLayout(declared_shapes, has_dynamic_batch, has_dynamic_size)
        for has_dynamic_batch in (True, False)
        for has_dynamic_size in ((True, False) if has_image else (False,))
    ]
