"""Makes a launch of a group of stages: its kernels, its pieces and tiles, and where its arrays lie."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from graphc import ir
from graphc.ir import Array, Expr, product
from graphc.ir.polynomial import ONE, ZERO
from graphc.planner.grouping import dependencies, group
from graphc.planner.kernel import MAX_WHOLE_EXTENT, cost, divides_counter, make_kernel, unroll_last_loop
from graphc.planner.program import Allocate, Fill, KernelUse, Launch, Partition, Step, View
from graphc.planner.stages import operations, writes_apart
from graphc.planner.work import Assign, Block, Plan, Stage, Unrolled, origins_of

MAX_PIECES = 128
#: In a loop, threads pay for this much less work. They are awake, and each finds its rows in its cache.
LOOP_WEIGHT = 3
#: A piece of a reduction reads at least this many elements for each one of its partial result.
MIN_TERMS_PER_PARTIAL_SUM = 16
#: The cost of a term that is only loaded.
PLAIN_TERM_COST = 8
#: A piece that transposes has this many rows, unless that leaves only a few pieces.
TRANSPOSED_ROWS, FEW_PIECES = 128, 4
#: Bounds on one kernel. The C compiler's time grows faster than its size.
MAX_OPS_PER_KERNEL, MAX_ARRAYS_PER_KERNEL = 300, 40
#: A multiple of any vector's lanes.
ROUND_INDEX = 64


def _accesses(stage: Stage, array: Array) -> list[tuple[Expr, ...]]:
    """The indices at which a stage touches `array`."""
    loaded = [load.args for load in stage.loads() if load.array is array]
    return [*loaded, stage.at] if stage.target is array else loaded


def shared_depth(writer: Stage, other: Stage) -> int:
    """The number of outer loops in each iteration of which `other` touches only what `writer` wrote."""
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


def parallel_depth(stage: Stage) -> int:
    """The number of outer loops whose iterations may run at the same time."""
    # Vector code wants all of an innermost loop that is short, or whose counter is divided.
    stays_whole = len(stage.axes) > 1 and (_needs_round_starts(stage) or _ends_short(stage))
    loops = stage.axes[:-1] if stays_whole else stage.axes
    if stage.pieces is not None:
        return len(loops)
    return next((depth for depth, axis in enumerate(loops) if not writes_apart(stage, axis)), len(loops))


def _ends_short(stage: Stage) -> bool:
    return stage.extents[-1].value in range(2, MAX_WHOLE_EXTENT + 1)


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
    depth = min(map(parallel_depth, stages))
    while any(stage.axes[:depth] != stages[0].axes[:depth] for stage in stages):
        depth -= 1
    depths = [
        shared_depth(writer, stage) for stage, earlier in dependencies(stages).items() for writer in earlier
    ]
    return min([depth, *depths])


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
        size = MAX_OPS_PER_KERNEL
        for stage in members:
            own_size = (
                len(operations(stage.value))
                + (1 + len(stage.reads())) * MAX_OPS_PER_KERNEL // MAX_ARRAYS_PER_KERNEL // 2
            )
            if size + own_size > MAX_OPS_PER_KERNEL:
                kernels.append([])
                size = 0
            kernels[-1].append(stage)
            size += own_size
    return kernels


def launch_steps(
    plan: Plan, block: Block, stages: Sequence[Stage], shared: Collection[Array], allocated: Collection[Array]
) -> list[Step]:
    """The steps that run one group of stages. `shared` are the arrays that others read or write too."""
    return _LaunchBuilder(plan, block, stages, shared).steps(allocated)


def unrolled_steps(plan: Plan, block: Block, item: Unrolled, allocated: Collection[Array]) -> list[Step]:
    """The steps that run an `Unrolled`."""
    extents = [axis.extent for axis in item.axes]
    rows, row_size = product(extents[: item.depth]), product(extents[item.depth :])
    row_cost = row_size * cost(*[store.value for store in item.stores])
    symbols = plan.new_symbol(), plan.new_symbol(), plan.new_symbol()
    partition = Partition(*symbols, rows, row_cost, ir.index(MAX_PIECES), ZERO, 1)
    kernel, arrays, parameters = make_kernel(block, item.stores, item.writes())
    use = KernelUse(kernel, list(map(View, arrays)), parameters, row_size, item.origins)
    combiners = {store.target: store.combiner for store in item.stores if store.combiner}
    fills = [
        Fill(View(array), ir.identity_of(combiner, array.dtype), product(block.shape(array)) // rows, False)
        for array, combiner in combiners.items()
    ]
    steps: list[Step] = [Allocate(a, product(block.shape(a))) for a in item.writes() if a not in allocated]
    return [*steps, partition, Launch(rows, partition.piece_rows, partition.tile_rows, fills, [use])]


class _LaunchBuilder:
    def __init__(self, plan: Plan, block: Block, stages: Sequence[Stage], shared: Collection[Array]) -> None:
        self.block, self.stages, self.threads = block, stages, plan.threads
        self.depth = _launch_depth(stages)
        self.rows = product(stages[0].extents[: self.depth])
        self.kernels = group_kernels(stages)
        self.partition = self._partition(plan.new_symbol)
        readers: dict[Array, set[int]] = {stage.target: set() for stage in stages}
        for number, members in enumerate(self.kernels):
            for stage in members:
                for array in stage.reads():
                    readers.get(array, set()).add(number)
        #: The arrays that reach memory, each with the view that kernels have of it.
        self.views: dict[Array, View] = {}
        for number, members in enumerate(self.kernels):
            for stage in members:
                if stage.target in shared or stage.kind != "map" or readers[stage.target] - {number}:
                    self.views.setdefault(stage.target, self._view(stage, stage.target in shared))

    def _row_size(self, stage: Stage) -> Expr:
        return product(stage.extents[self.depth :])

    def _partition(self, new_symbol: Callable[[], Expr]) -> Partition:
        row_sizes = [self._row_size(stage) for stage in self.stages]
        row_cost = sum((size * cost(stage.value) for size, stage in zip(row_sizes, self.stages)), ZERO)
        row_cost *= LOOP_WEIGHT if self.block.states else 1
        max_pieces = ir.index(MAX_PIECES)
        for stage in self.stages:
            if stage.pieces is not None:
                terms = self.block.shape(stage.target)[1] * MIN_TERMS_PER_PARTIAL_SUM
                # Costly terms, or the other stages, may pay for a few partial results in any case.
                paid_for = ir.minimum(self.rows * row_cost // (terms * PLAIN_TERM_COST), FEW_PIECES)
                max_pieces = ir.minimum(max_pieces, ir.maximum(product(stage.extents) // terms, paid_for))
        widest = functools.reduce(ir.maximum, dict.fromkeys(row_sizes)) if len(self.kernels) > 1 else ZERO
        for stage in self.stages:
            if (rows := _transposed_rows(stage)) is not None:
                max_pieces = ir.minimum(max_pieces, ir.maximum(rows // TRANSPOSED_ROWS, FEW_PIECES))
                widest = ZERO
        is_round = any(len(stage.axes) == self.depth and _needs_round_starts(stage) for stage in self.stages)
        results = new_symbol(), new_symbol(), new_symbol()
        return Partition(*results, self.rows, row_cost, max_pieces, widest, ROUND_INDEX if is_round else 1)

    def _elements_per_row(self, stage: Stage) -> Expr | None:
        """How many elements of its target a stage writes for each row, if they follow each other."""
        moving = [(i, n) for i, n in zip(stage.at, self.block.shape(stage.target)) if n is not ONE]
        if moving[: self.depth] != [(axis, axis.extent) for axis in stage.axes[: self.depth]]:
            return None
        return product(extent for _, extent in moving[self.depth :])

    def _view(self, stage: Stage, is_shared: bool) -> View:
        if stage.pieces is not None:
            return View(stage.target, per_piece=self.block.shape(stage.target)[1])
        per_row = self._elements_per_row(stage)
        if is_shared or not self.depth or per_row is None:
            return View(stage.target)
        # Only one tile of it exists at a time, in each worker's own part of the memory.
        lines = 128 // np.dtype(stage.target.dtype).itemsize
        return View(
            stage.target,
            per_worker=(self.partition.tile_rows * per_row // lines + 2) * lines,
            per_row=per_row,
        )

    def steps(self, allocated: Collection[Array]) -> list[Step]:
        """Allocates what is not among `allocated` yet, and launches."""
        partition = self.partition
        steps: list[Step] = [
            partition,
            *[Assign(s.pieces, partition.pieces) for s in self.stages if s.pieces is not None],
        ]
        for array, view in self.views.items():
            if array not in allocated:
                is_tile = view.per_worker is not ZERO
                size = view.per_worker * self.threads if is_tile else product(self.block.shape(array))
                steps.append(Allocate(array, size))
        uses = []
        for members in self.kernels:
            kernel, arrays, parameters = make_kernel(self.block, members, self.views)
            views = [self.views.get(array) or View(array) for array in arrays]
            kernel, row_size = unroll_last_loop(kernel, self._row_size(members[0]))
            uses.append(KernelUse(kernel, views, parameters, row_size, origins_of(members)))
        fills = [self._fill(stage) for stage in self.stages if stage.kind == "reduce"]
        return [*steps, Launch(self.rows, partition.piece_rows, partition.tile_rows, fills, uses)]

    def _fill(self, stage: Stage) -> Fill:
        view = self.views[stage.target]
        count = view.per_piece if stage.pieces is not None else self._elements_per_row(stage)
        assert stage.combiner is not None and count is not None
        return Fill(view, ir.identity_of(stage.combiner, stage.target.dtype), count, stage.pieces is not None)
