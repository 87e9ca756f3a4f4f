"""Decides which stages run together, and how their rows are cut into pieces and tiles."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from graphc import ir
from graphc.ir import Array, Expr, polynomial, product
from graphc.ir.polynomial import ONE, ZERO
from graphc.planner.kernel import LONGEST_UNROLLED, cost, divides_counter, make_kernel, unroll_last_loop
from graphc.planner.passes.grouping import dependencies, group
from graphc.planner.passes.inlining import operations
from graphc.planner.program import Allocate, Assign, Cut, Fill, KernelUse, Launch, View
from graphc.planner.work import Block, Stage, Work, sources_of

MAX_PIECES = 128
#: A piece of a reduction reads at least this many elements for each one of its partial result.
MIN_REDUCTION = 16
#: A piece that transposes has this many rows, unless that leaves only a few pieces.
TRANSPOSED_ROWS, FEW_PIECES = 128, 4
#: Bounds on one kernel. The C compiler's time grows faster than its size.
MAX_OPERATIONS, MAX_ARRAYS = 300, 40
#: A multiple of any vector's lanes.
ROUND_INDEX = 64


def group_launches(items: Sequence[Work]) -> list[list[Work]]:
    """The items in order. Stages that can run tile by tile are in one list, and all else is alone."""

    def can_join(earlier: Work, later: Work) -> bool:
        if not (isinstance(earlier, Stage) and isinstance(later, Stage)) or earlier in later.after:
            return False
        is_scalar = not earlier.axes and not later.axes
        return is_scalar or min(_shared_depth(earlier, later), _own_depth(earlier), _own_depth(later)) > 0

    def kinship(item: Work) -> Iterator[Hashable]:
        if isinstance(item, Stage) and not item.axes:
            yield "scalar"
        elif isinstance(item, Stage) and _own_depth(item):
            # Readers of the same rows, so that those come from memory once.
            for load in item.loads():
                if load.axes == set(item.axes) and load.args[0] is item.axes[0]:
                    yield load.attr[0], item.axes[0]

    return group(items, can_join, kinship)


def _accesses(stage: Stage, array: Array) -> list[tuple[Expr, ...]]:
    """The indices at which a stage touches `array`."""
    return [load.args for load in stage.loads() if load.attr[0] is array] + [stage.at] * (
        stage.target is array
    )


def _shared_depth(writer: Stage, other: Stage) -> int:
    """The number of outer loops over which `other` touches only what `writer` writes in the same turn."""
    accesses = _accesses(other, writer.target)
    if writer.pieces is not None or any(len(indices) != len(writer.at) for indices in accesses):
        return 0
    depth = 0
    for axis, twin in zip(writer.axes, other.axes):
        if axis is not twin or axis not in writer.at:
            break
        if any(indices[writer.at.index(axis)] is not axis for indices in accesses):
            break
        depth += 1
    return depth


def _own_depth(stage: Stage) -> int:
    """The number of outer loops whose turns may run at the same time."""

    def is_apart(axis: Expr) -> bool:
        lines = [polynomial.linear_part(i, axis) for i in stage.at if i.axes == {axis} and not i.has_loads]
        return stage.pieces is not None or any(line is not None and line[0] is not ZERO for line in lines)

    stays_whole = len(stage.axes) > 1 and (_needs_round_starts(stage) or _ends_short(stage))
    most = len(stage.axes) - stays_whole
    return next((depth for depth in range(most) if not is_apart(stage.axes[depth])), most)


def _ends_short(stage: Stage) -> bool:
    return stage.extents[-1].value in range(2, LONGEST_UNROLLED + 1)


def _needs_round_starts(stage: Stage) -> bool:
    return bool(stage.axes) and divides_counter([*stage.at, stage.value], stage.axes[-1])


def _transposed_rows(stage: Stage) -> Expr | None:
    """If a stage reads an array transposed: the number of its rows, of which it wants many at a time."""
    for load in stage.loads():
        moving = [index for index in load.args if index.axes]
        if moving and stage.axes[-1:] and stage.axes[-1] in moving[:-1] and moving[-1] in stage.axes[:-1]:
            return product(stage.extents[: stage.axes.index(moving[-1]) + 1])
    return None


def _launch_depth(stages: Sequence[Stage]) -> int:
    depth = min(map(_own_depth, stages))
    while any(stage.axes[:depth] != stages[0].axes[:depth] for stage in stages):
        depth -= 1
    shared = [
        _shared_depth(writer, stage) for stage, earlier in dependencies(stages).items() for writer in earlier
    ]
    return min([depth, *shared])


def _are_other_columns(a: Stage, b: Stage) -> bool:
    """Whether two stages write at different constant places of their target's last axis."""
    columns = {stage.at[-1].value for stage in (a, b) if len(stage.at) == stage.target.ndim > 0}
    return len(columns - {None}) == 2


def group_kernels(stages: Sequence[Stage]) -> list[list[Stage]]:
    """The stages of a launch in order, those that share all their loops in one list."""
    writers = Counter(stage.target for stage in stages)

    def can_join(earlier: Stage, later: Stage) -> bool:
        if earlier.axes != later.axes:
            return False
        if earlier.target is later.target:
            cannot_cross = not later.axes or _are_other_columns(earlier, later)
            return cannot_cross and earlier.kind == "patch" and earlier.target not in later.reads()
        is_whole = earlier.kind == "map" and writers[earlier.target] == 1
        return is_whole and all(indices == earlier.at for indices in _accesses(later, earlier.target))

    kernels: list[list[Stage]] = []
    for members in group(stages, can_join, lambda stage: [stage.axes]) if len(stages) > 1 else [stages]:
        size = MAX_OPERATIONS
        for stage in members:
            own_size = (
                len(operations(stage.value)) + (1 + len(stage.reads())) * MAX_OPERATIONS // MAX_ARRAYS // 2
            )
            if size + own_size > MAX_OPERATIONS:
                kernels.append([])
                size = 0
            kernels[-1].append(stage)
            size += own_size
    return kernels


class LaunchPlan:
    """The steps that run one group of stages. `outside` are the arrays that others read or write too."""

    def __init__(
        self,
        block: Block,
        stages: Sequence[Stage],
        outside: Collection[Array],
        threads: Expr,
        new_symbol: Callable[[], Expr],
    ) -> None:
        self.block, self.stages, self.threads = block, stages, threads
        self.depth = _launch_depth(stages)
        self.rows = product(stages[0].extents[: self.depth])
        self.kernels = group_kernels(stages)
        self.cut = self._cut(new_symbol)
        readers: dict[Array, set[int]] = {stage.target: set() for stage in stages}
        for number, members in enumerate(self.kernels):
            for stage in members:
                for array in stage.reads():
                    readers.get(array, set()).add(number)
        #: The arrays that reach memory, each with the view that kernels have of it.
        self.views: dict[Array, View] = {}
        for number, members in enumerate(self.kernels):
            for stage in members:
                if stage.target in outside or stage.kind != "map" or readers[stage.target] - {number}:
                    self.views.setdefault(stage.target, self._view(stage, stage.target in outside))

    def _row_size(self, stage: Stage) -> Expr:
        return product(stage.extents[self.depth :])

    def _cut(self, new_symbol: Callable[[], Expr]) -> Cut:
        row_sizes = [self._row_size(stage) for stage in self.stages]
        row_cost = sum((size * cost(stage.value) for size, stage in zip(row_sizes, self.stages)), ZERO)
        most_pieces = ir.index(MAX_PIECES)
        for stage in self.stages:
            if stage.pieces is not None:
                partial_size = self.block.shape(stage.target)[1]
                most_pieces = ir.minimum(
                    most_pieces, product(stage.extents) // (partial_size * MIN_REDUCTION)
                )
        widest = functools.reduce(ir.maximum, dict.fromkeys(row_sizes)) if len(self.kernels) > 1 else ZERO
        for stage in self.stages:
            if (rows := _transposed_rows(stage)) is not None:
                most_pieces = ir.minimum(most_pieces, ir.maximum(rows // TRANSPOSED_ROWS, FEW_PIECES))
                widest = ZERO
        is_round = any(len(stage.axes) == self.depth and _needs_round_starts(stage) for stage in self.stages)
        results = new_symbol(), new_symbol(), new_symbol()
        return Cut(*results, self.rows, row_cost, most_pieces, widest, ROUND_INDEX if is_round else 1)

    def _elements_per_row(self, stage: Stage) -> Expr | None:
        """How many elements of its target a stage writes for each row, if they follow each other."""
        moving = [(i, n) for i, n in zip(stage.at, self.block.shape(stage.target)) if n is not ONE]
        if moving[: self.depth] != [(axis, axis.args[0]) for axis in stage.axes[: self.depth]]:
            return None
        return product(extent for _, extent in moving[self.depth :])

    def _view(self, stage: Stage, is_outside: bool) -> View:
        if stage.pieces is not None:
            return View(stage.target, per_piece=self.block.shape(stage.target)[1])
        per_row = self._elements_per_row(stage)
        if is_outside or not self.depth or per_row is None:
            return View(stage.target)
        # Only one tile of it exists at a time, in each worker's own part of the memory.
        lines = 128 // np.dtype(stage.target.dtype).itemsize
        return View(
            stage.target, per_worker=(self.cut.tile_rows * per_row // lines + 2) * lines, per_row=per_row
        )

    def steps(self, allocated: Collection[Array]) -> list[Any]:
        """Allocates what is not among `allocated` yet, and launches."""
        cut = self.cut
        steps: list[Any] = [cut, *[Assign(s.pieces, cut.pieces) for s in self.stages if s.pieces is not None]]
        for array, view in self.views.items():
            if array not in allocated:
                is_tile = view.per_worker is not ZERO
                steps.append(
                    Allocate(
                        array, view.per_worker * self.threads if is_tile else product(self.block.shape(array))
                    )
                )
        uses = []
        for members in self.kernels:
            kernel, arrays, parameters = make_kernel(self.block, members, self.views)
            views = [self.views.get(array) or View(array) for array in arrays]
            kernel, row_size = unroll_last_loop(kernel, self._row_size(members[0]))
            uses.append(KernelUse(kernel, views, parameters, row_size, sources_of(members)))
        fills = [self._fill(stage) for stage in self.stages if stage.kind == "reduce"]
        return [*steps, Launch(self.rows, cut.piece_rows, cut.tile_rows, fills, uses)]

    def _fill(self, stage: Stage) -> Fill:
        view = self.views[stage.target]
        count = view.per_piece if stage.pieces is not None else self._elements_per_row(stage)
        assert stage.combiner is not None and count is not None
        return Fill(view, ir.identity_of(stage.combiner, stage.target.dtype), count, stage.pieces is not None)
