"""Finds the axes of a function's inputs for which a version with a constant length would be faster.

Such an axis holds the parts of one thing: the coordinates of a point, the states of a model, the side of a
small matrix. A batch or a series must not count, since a new length there should compile nothing.
"""

from collections.abc import Iterator, Sequence

from graphc.ir import Expr
from graphc.ir.expr import walk
from graphc.ir.polynomial import ONE
from graphc.ir.routines import Lapack, MatMul
from graphc.planner.grouping import DisjointSets
from graphc.planner.versions import MAX_SHORT_LENGTH, ShortAxis
from graphc.planner.work import Block, Call, Plan, Stage, Work

#: An axis that is merely reduced or broadcast is specialised up to this length.
MAX_PLAIN_LENGTH = 8


def short_axes(plan: Plan) -> list[ShortAxis]:
    """Those of a plan that has just been lowered."""
    blocks, loops = list(plan.blocks()), list(plan.loops())
    places = {
        extent: (position, axis)
        for position, array in enumerate(plan.inputs)
        for axis, extent in enumerate(array.shape)
        if extent.op == "symbol"
    }
    equal = DisjointSets[Expr]()
    for block in blocks:
        for extent in places:
            equal.join(extent, block.resolve(extent))

    eligible = [n for array in plan.inputs if array.dtype.startswith("float") for n in array.shape[1:]]
    eligible += [n for loop in loops for state in loop.states for n in state.shape[-1:]]
    series = [n for loop in loops for n in walk([loop.count])]
    wanted = set(map(equal.leader, eligible)) - set(map(equal.leader, series))
    if not wanted:
        return []
    limits: dict[Expr, int] = {}
    for block in blocks:
        for extent, limit in _gains_of_block(block):
            if (leader := equal.leader(extent)) in wanted:
                limits[leader] = max(limit, limits.get(leader, 0))

    found = []
    for leader, limit in limits.items():
        members = [place for extent, place in places.items() if equal.leader(extent) is leader]
        later = [(p, a) for p, axis in members for a in range(axis + 1, plan.inputs[p].ndim)]
        # A length that is known to be short has no say, and the pairs of a complex input are no axis of it.
        later = [(p, a) for p, a in later if plan.inputs[p].shape[a].bounds[1] > MAX_SHORT_LENGTH]
        if members and all(plan.block.resolve(plan.inputs[p].shape[a]).op != "const" for p, a in members):
            found.append(ShortAxis(tuple(members), limit, tuple(later)))
    return found


def _gains_of_block(block: Block) -> Iterator[tuple[Expr, int]]:
    for item in block.items:
        yield from _gains(block, item)
    # A loop on short vectors becomes one kernel, whatever it does with them.
    if all(state.ndim <= 1 for state in block.states):
        yield from ((n, MAX_PLAIN_LENGTH) for state in block.states for n in state.shape)


def _gains(block: Block, item: Work) -> Iterator[tuple[Expr, int]]:
    """The extents that `item` would gain by, each with the greatest length at which it does."""
    is_in_loop = bool(block.states)
    if isinstance(item, Call):
        routine, sides = item.routine, list[Expr]()
        if isinstance(routine, Lapack) and (is_in_loop or routine.batch is not ONE):
            sides = [routine.rows, routine.columns]
        elif isinstance(routine, MatMul) and routine.batch is not ONE:
            sides = [routine.rows, routine.columns, routine.terms]
        elif isinstance(routine, MatMul) and is_in_loop:
            sides = [routine.terms]
        yield from ((side, MAX_SHORT_LENGTH) for side in sides)
    elif isinstance(item, Stage) and not any(array in block.stacks for array in item.writes()):
        accesses = [(item.target, item.at), *[(read.array, read.args) for read in item.loads()]]
        for array, indices in accesses:
            if len(indices) == array.ndim >= (1 if is_in_loop else 2) and _picks_parts(
                indices[-1], array.shape[-1]
            ):
                yield array.shape[-1], MAX_SHORT_LENGTH
        if is_in_loop and item.kind == "reduce" and len(item.axes) == 1:
            yield item.extents[0], MAX_SHORT_LENGTH
        if len(item.axes) > 1 and any(_splits(indices, *item.axes[-2:]) for _, indices in accesses):
            yield item.extents[-1], MAX_SHORT_LENGTH if is_in_loop else MAX_PLAIN_LENGTH


def _picks_parts(index: Expr, extent: Expr) -> bool:
    """Whether an index takes a few fixed elements, as in `x[:, 2]` or `x[:, :3]`."""
    is_whole = index.op == "axis" and index.extent is extent
    return not is_whole and 0 <= index.bounds[0] <= index.bounds[1] < 2 * MAX_SHORT_LENGTH


def _splits(indices: Sequence[Expr], outer: Expr, inner: Expr) -> bool:
    """Whether an access uses only one of the two innermost loops, so that they cannot collapse."""
    return (outer in indices) != (inner in indices) and all(i.op in ("axis", "const") for i in indices)
