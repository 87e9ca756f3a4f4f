"""Records the commands of a call, and replays them as a CUDA graph.

A graph holds addresses. Temporaries get fixed places in one workspace. Arguments, results and shared
variables are used where they lie, so there is a graph for each set of their addresses. Few such sets occur,
since an updated variable alternates between two blocks.
"""

import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from graphc.backends.cuda.devices.base import CudaSource, Device, DeviceMemory, Dimensions, Gemm

#: So many graphs are captured at once. For more, the addresses must have come before.
EAGER_GRAPHS = 4
MAX_GRAPHS = 16
_ALIGNMENT = 256
#: A recorded address is the number of its block times this, plus an offset. Real ones count as block 0.
_SPACING = 2**64

Value = TypeVar("Value")


class Recent(dict[Any, Value], Generic[Value]):
    """A dict that keeps the `limit` entries that were stored last."""

    def __init__(self, limit: int) -> None:
        self.limit = limit

    def store(self, key: Any, value: Value) -> None:
        """Adds an entry, or makes it the newest."""
        self.pop(key, None)
        self[key] = value
        if len(self) > self.limit:
            del self[next(iter(self))]


@dataclass(frozen=True)
class Planned:
    """A block of a recording, which has no memory yet."""

    number: int
    size: int

    @property
    def ptr(self) -> int:
        """Stands for its address."""
        return self.number * _SPACING


class Recording:
    """A queue that only notes its commands."""

    def __init__(self) -> None:
        self.blocks = [Planned(0, 0)]
        #: The name of each command, its addresses as blocks and offsets, and its other arguments.
        self.commands: list[tuple[str, list[tuple[int, int]], tuple[Any, ...]]] = []

    def allocate(self, size: int) -> Any:
        self.blocks.append(Planned(len(self.blocks), size))
        return self.blocks[-1]

    def _note(self, name: str, addresses: Sequence[int], *others: Any) -> None:
        numbers = [(address + _SPACING // 2) // _SPACING for address in addresses]
        self.commands.append((name, [(n, at - n * _SPACING) for n, at in zip(numbers, addresses)], others))

    def copy(self, addresses: Sequence[int], size: int) -> None:
        self._note("copy", addresses, size)

    def launch(
        self, addresses: Sequence[int], source: CudaSource, grid: Dimensions, block: Dimensions, *numbers: int
    ) -> None:
        self._note("launch", addresses, source, grid, block, *numbers)

    def gemm(self, addresses: Sequence[int], product: Gemm) -> None:
        self._note("gemm", addresses, product)


class Replay:
    """A recording, ready to run.

    The caller gives memory for the blocks `external`. The blocks `uploaded` are filled before the first
    command, and those `downloaded` are read after the last.
    """

    def __init__(
        self,
        device: Device,
        recording: Recording,
        external: Sequence[Planned],
        uploaded: Sequence[Planned],
        downloaded: Sequence[Planned],
    ) -> None:
        self._device, self._commands, self._external = device, recording.commands, external
        lives: dict[int, list[int]] = {}
        uses = [[number for number, _ in places] for _, places, _ in recording.commands]
        for time, numbers in enumerate([*uses, [block.number for block in downloaded]]):
            for number in numbers:
                lives.setdefault(number, [time, time])[1] = time
        #: The position among `uploaded`, and the number, of each block that is needed.
        self._uploads = [(i, block.number) for i, block in enumerate(uploaded) if block.number in lives]
        for _, number in self._uploads:
            lives[number][0] = -1
        for number in [0, *[block.number for block in external]]:
            lives.pop(number, None)
        self._offsets, self._size = _arrange({recording.blocks[n]: life for n, life in lives.items()})
        self._graphs: Recent[Callable[[], None] | None] = Recent(MAX_GRAPHS)
        self._captures = 0
        self._workspace = 0

    def run(self, external: Sequence[DeviceMemory], uploaded: Sequence[np.ndarray]) -> None:
        """Queues the commands."""
        device = self._device
        self._workspace = device.workspace(self._size).ptr if self._offsets else 0
        for position, number in self._uploads:
            device.upload(self._workspace + self._offsets[number], np.asarray(uploaded[position], order="C"))
        if not self._commands:
            return
        addresses = self._workspace, *[block.ptr for block in external]
        graph = self._graphs.get(addresses)
        if graph is None and (self._captures < EAGER_GRAPHS or addresses in self._graphs):
            graph = device.capture(lambda: self._issue(addresses))
            self._captures += 1
        self._graphs.store(addresses, graph)
        if graph is None:
            self._issue(addresses)
        else:
            graph()
            device.statistics.replays += 1

    def address(self, block: Planned) -> int:
        """Where a block that is not external lay in the last run."""
        return self._workspace + self._offsets[block.number]

    def _issue(self, addresses: Sequence[int]) -> None:
        workspace, *external = addresses
        starts = {0: 0} | {number: workspace + offset for number, offset in self._offsets.items()}
        starts.update(zip([block.number for block in self._external], external))
        for name, places, others in self._commands:
            getattr(self._device, name)([starts[number] + offset for number, offset in places], *others)


def _arrange(lives: Mapping[Planned, Sequence[int]]) -> tuple[dict[int, int], int]:
    """An offset for each block, given its first and last use, and the size of all. It takes the first gap."""
    offsets, size = {}, 0
    live: list[tuple[int, int, int]] = []
    for block, (first, last) in sorted(lives.items(), key=lambda item: item[1][0]):
        live = [entry for entry in live if entry[2] >= first]
        needed, start = -(-block.size // _ALIGNMENT) * _ALIGNMENT, 0
        for begin, end, _ in live:
            if begin - start >= needed:
                break
            start = max(start, end)
        bisect.insort(live, (start, start + needed, last))
        offsets[block.number], size = start, max(size, start + needed)
    return offsets, size
