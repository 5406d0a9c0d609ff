"""Collects kernel launches into phases, and assigns memory to the buffers that they address."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from trainer.kernels import memory
from trainer.kernels.memory import Address, Buffer, Floats, Scope, Tensor
from trainer.kernels.native import pointwise, tiles
from trainer.kernels.native.compiler import Kernel
from trainer.kernels.native.vectors import CACHE_LINE_SIZE, Extent, Maps
from trainer.kernels.scheduler import ITEM_COUNT, Launch, Phase


class ProgramBuilder:
    """Records the launches of a forward and a backward pass.

    Attributes:
        batch_size: The number of images.
        task_count: The number of tasks into which each phase divides the batch.
        phases: The phases so far. The last one receives new launches.
    """

    def __init__(self, batch_size: int, thread_count: int, task_count: int) -> None:
        self.batch_size, self.task_count, self._thread_count = batch_size, task_count, thread_count
        self.phases = [Phase(batch_size, task_count)]
        self._has_fixed_chunk_size = False
        self._arrays: list[Floats] = []  # kernels hold only their addresses
        self._constants: dict[tuple[float, int], Buffer] = {}

    def launch(self, kernel: Kernel, arguments: tuple[Any, ...], *, is_final: bool = False) -> None:
        """Add a launch to the current phase."""
        self.phases[-1].launches.append(Launch(kernel, arguments, is_final))

    def launch_before_phase(
        self, kernel: Kernel, arguments: tuple[Any, ...], item_count: int = 1
    ) -> None:
        """Insert a phase of one launch, over `item_count` items, before the current phase."""
        task_count = min(item_count, self._thread_count)
        phase = Phase(item_count, task_count, item_count, [Launch(kernel, arguments)])
        self.phases.insert(-1, phase)

    def start_phase(self) -> None:
        """Make later launches wait until the earlier ones are complete for the whole batch."""
        if self.phases[-1].launches:
            self.phases.append(Phase(self.batch_size, self.task_count))
            self._has_fixed_chunk_size = False

    def release_chunk_size(self) -> None:
        """Start a phase if the current one has a convolution, so that it can join the next one."""
        if self._has_fixed_chunk_size:
            self.start_phase()

    def set_chunk_size(self, image_count: int) -> None:
        """Make the next launches run on at most `image_count` images at a time."""
        self.release_chunk_size()
        self.phases[-1].chunk_size, self._has_fixed_chunk_size = image_count, True

    def allocate_buffer(self, buffer: Buffer) -> Buffer:
        """Give `buffer` memory of its own now, so that Python can access it between runs."""
        part_count = self._count_parts(buffer.scope)
        self._arrays.append(memory.allocate_zeros(part_count * buffer.part_size))
        buffer.array = self._arrays[-1].reshape(part_count, buffer.part_size)
        return buffer

    def get_constants(self, value: float, channel_count: int) -> Maps:
        """Return maps whose elements all equal `value`."""
        key = value, memory.round_up(channel_count)
        if key not in self._constants:
            self._constants[key] = self.allocate_buffer(Buffer(Scope.PROGRAM, key[1]))
            self._constants[key].array[:] = value
        return Maps(self._constants[key].start, 0, 0, 0)

    def add_tensors(self, terms: Sequence[Tensor], target: Tensor | None = None) -> Tensor:
        """Launch the sum of `terms` into `target`, or into a new tensor with margins of zeros."""
        layout = terms[0].layout
        target = target or Tensor.create(layout)
        zeros, ones, minimum = (
            self.get_constants(value, layout.pixel_size) for value in (0, 1, -math.inf)
        )
        first, *others = (term.get_maps() for term in terms)
        for second in others or [zeros]:
            coefficients = ones.start, ones.start, zeros.start, minimum.start
            self.launch(
                pointwise.combine_maps,
                pointwise.Combination(
                    first, second, target.get_maps(), layout.extent, *coefficients
                ),
            )
            first = target.get_maps()
        return target

    def clear_tensor(self, tensor: Tensor) -> None:
        """Launch a kernel that sets `tensor` and its margins to 0."""
        images = tiles.Tiles(Maps(tensor.buffer.start, 0, 0, 0))
        extent = Extent(1, 1, 1, ITEM_COUNT * tensor.layout.image_size)
        self.launch(
            tiles.create_transform_kernel(((0.0,),)), tiles.Transform(images, images, extent)
        )

    def allocate_remaining_buffers(self) -> None:
        """Allocate the buffers that only kernels access. Those of disjoint phases share memory."""
        first_uses: dict[Buffer, int] = {}
        last_uses: dict[Buffer, int] = {}
        for index, phase in enumerate(self.phases):
            for value in (value for launch in phase.launches for value in launch.list_fields()):
                if isinstance(value, Address) and not value.buffer.array.size:
                    first_uses.setdefault(value.buffer, index)
                    last_uses[value.buffer] = index
        # Each slot is a list of buffers that share memory, in the order of their use.
        slots: dict[Hashable, list[list[Buffer]]] = defaultdict(list)
        for buffer, first_use in first_uses.items():
            if buffer.scope is Scope.IMAGE and last_uses[buffer] == first_use:
                buffer.scope = Scope.THREAD  # it need only hold one chunk
                buffer.part_size *= self.phases[first_use].chunk_size
            candidates = slots[_get_sharing_key(buffer)]
            free_slots = [slot for slot in candidates if last_uses[slot[-1]] < first_use]
            if free_slots:
                min(free_slots, key=lambda slot: _compare_sizes(slot, buffer)).append(buffer)
            else:
                candidates.append([buffer])
        for slot in (slot for candidates in slots.values() for slot in candidates):
            self._allocate_slot(slot)

    def _allocate_slot(self, buffers: list[Buffer]) -> None:
        scope, part_size = buffers[0].scope, max(buffer.part_size for buffer in buffers)
        if scope is Scope.THREAD:
            part_size = memory.round_up(part_size, CACHE_LINE_SIZE)
        array = self.allocate_buffer(Buffer(scope, part_size)).array
        for buffer in buffers:
            if scope is Scope.IMAGE:  # the parts must be adjacent
                size = self.batch_size * buffer.part_size
                buffer.array = array.reshape(-1)[:size].reshape(self.batch_size, -1)
            else:
                buffer.array = array

    def _count_parts(self, scope: Scope) -> int:
        return {
            Scope.PROGRAM: 1,
            Scope.IMAGE: self.batch_size,
            Scope.TASK: self.task_count,
            Scope.THREAD: self._thread_count,
        }[scope]


def _get_sharing_key(buffer: Buffer) -> Hashable:
    return buffer.scope, buffer.zeros_key


def _compare_sizes(slot: list[Buffer], buffer: Buffer) -> int:
    return abs(max(other.part_size for other in slot) - buffer.part_size)
