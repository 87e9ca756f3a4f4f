"""Chooses a kernel's grid and blocks. Only sizes decide, so a sum rounds alike on every run and every GPU."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from graphc.backends.cuda.devices.base import CudaSource, Dimensions, Queue
from graphc.backends.cuda.extents import evaluator
from graphc.backends.cuda.kernels.source import TILE, TILE_LINES, KernelText, transposed_loads
from graphc.backends.cuda.kernels.teams import ACROSS
from graphc.planner.kernel import Kernel

WARP, THREADS, MAX_THREADS = 32, 256, 512
#: About as many threads as a large GPU holds at a time. Until they are all busy, each gets a single element.
RESIDENT_THREADS = 1 << 18
#: With no more blocks than these, a counter that strides by the grid stays within 32 bits.
MAX_BLOCKS = 1 << 20
#: An index of 32 bits leaves room for a block beyond the end.
NARROW_LIMIT = 2**31 - 2**16
#: A row is shared among blocks only if each thread still gets so many of its elements.
MIN_SHARE = 32


class _Setup(NamedTuple):
    """All of a launch that its parameters decide."""

    printed: KernelText
    is_narrow: bool
    numbers: tuple[int, ...]
    rows: int
    grid: Dimensions
    block: Dimensions


class Launcher:
    """Launches one kernel."""

    def __init__(self, kernel: Kernel) -> None:
        self._plain = KernelText(kernel)
        self._tiled: KernelText | None = None
        if not self._plain.folds and (transposed := transposed_loads(self._plain.kernel)):
            axis = next(iter(transposed))
            self._tiled, self._sides = (
                KernelText(kernel, axis),
                evaluator([axis.extent, kernel.axes[-1].extent]),
            )
        self._setup = functools.lru_cache(maxsize=64)(self._new_setup)

    @property
    def sources(self) -> list[CudaSource]:
        """The forms that shapes of fewer than some 2**31 elements need."""
        return [printed.narrow for printed in (self._plain, self._tiled) if printed]

    def launch(
        self, queue: Queue, addresses: Sequence[int], sizes: Sequence[int], parameters: tuple[int, ...]
    ) -> None:
        """`addresses` are those of the operands and of the flag of failure. `sizes` count their elements."""
        printed, is_narrow, numbers, rows, grid, block = self._setup(parameters)
        if not rows:
            return
        sizes = [sizes[number] for number in printed.sized]
        source = printed.narrow if is_narrow and max(sizes, default=0) < NARROW_LIMIT else printed.wide
        if not printed.splits:
            queue.launch(addresses, source, grid, block, *numbers, *sizes)
        elif (pieces := grid[1]) == 1:
            queue.launch([*addresses, 0], source, grid, block, *numbers, *sizes, 0)
        else:
            partials = queue.allocate(8 * pieces * len(printed.folds) * rows)
            queue.launch([*addresses, partials.ptr], source, grid, block, *numbers, *sizes, 0)
            grid, block = _teams(rows, pieces, is_across=True, splits=False)
            queue.launch([*addresses, partials.ptr], source, grid, block, *numbers, *sizes, pieces)

    def _new_setup(self, parameters: tuple[int, ...]) -> _Setup:
        printed = self._tiled if self._tiled and min(self._sides(parameters)) >= TILE // 2 else self._plain
        rows, *inner = printed.counts(parameters)
        is_narrow = max(printed.magnitudes(parameters), default=0) < NARROW_LIMIT
        numbers = *parameters, *map(_magic, printed.divisors(parameters))
        if printed.kernel.is_sequential or not (printed.kernel.axes or inner) or not rows:
            grid = block = 1, 1, 1
        elif printed is self._tiled:
            grid, block = (min(rows, MAX_BLOCKS), 1, 1), (TILE, TILE_LINES, 1)
        elif inner:
            is_across = any(fold.team == ACROSS for fold in printed.folds)
            grid, block = _teams(rows, max(*inner, 1), is_across, printed.splits)
        else:
            each = 4 if printed.is_unrolled and rows >= 4 * RESIDENT_THREADS else 1
            grid, block = flat(ceiling(rows, each))
        return _Setup(printed, is_narrow, numbers, rows, grid, block)


launcher_of = functools.lru_cache(maxsize=1024)(Launcher)


def ceiling(a: int, b: int) -> int:
    """`a / b`, rounded up."""
    return -(-a // b)


def flat(threads: int) -> tuple[Dimensions, Dimensions]:
    """The grid and the block for so many threads, in whole warps."""
    width = min(THREADS, ceiling(threads, WARP) * WARP)
    return (min(ceiling(threads, width), MAX_BLOCKS), 1, 1), (width, 1, 1)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _teams(rows: int, length: int, is_across: bool, splits: bool) -> tuple[Dimensions, Dimensions]:
    """A team lies along y. Rows lie side by side along x if they are neighbours in memory, else along z."""
    # The fewest threads for a row with which the rows fill the GPU.
    filling = min(_power_of_two(ceiling(RESIDENT_THREADS, rows)), _power_of_two(length))
    if is_across:
        team = min(filling, THREADS // min(_power_of_two(rows), WARP))
    else:
        team = min(max(filling, _power_of_two(ceiling(length, 8))), MAX_THREADS if length > 4096 else THREADS)
    teams = max(min(_power_of_two(rows), THREADS // team), WARP // team, 1)
    down = 1 if is_across else min(teams, 64)
    blocks = min(ceiling(rows, teams), MAX_BLOCKS)
    pieces = min(RESIDENT_THREADS // (blocks * teams * team), length // (team * MIN_SHARE)) if splits else 1
    return (blocks, max(pieces, 1), 1), (teams // down, team, down)


def _magic(divisor: int) -> int:
    """The shift and the multiplier of GC_DIVIDE, after Granlund and Montgomery."""
    if not 0 < divisor < 2**31:
        return 0
    shift = (divisor - 1).bit_length()
    return shift << 32 | (2**32 * (2**shift - divisor) // divisor + 1)
