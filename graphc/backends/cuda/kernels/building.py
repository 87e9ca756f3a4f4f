"""Gives fused stages the form of a `Kernel`, which is the same wherever in a graph it arises."""

import dataclasses
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from graphc import ir
from graphc.backends.cuda.kernels.fusion import Fused
from graphc.backends.cuda.kernels.scatter import colliding_axes
from graphc.backends.cuda.kernels.teams import are_alike, is_team_fold
from graphc.ir import INDEX, Array, Expr, polynomial
from graphc.ir.array import flat_offset
from graphc.ir.expr import walk
from graphc.ir.polynomial import TRUE
from graphc.ir.scalar import rewrite, speculative, with_args
from graphc.planner.kernel import Kernel, Names, Store, collapse
from graphc.planner.program import DeviceLaunch
from graphc.planner.stages import offset_of, operations
from graphc.planner.work import Block, NodeOrigin, origins_of

#: Bounds on the cell of positions that one thread runs where a loop is split by phase.
MAX_PHASES, MAX_CELL, MAX_CELL_OPERATIONS = 4, 9, 1000


@dataclass(frozen=True)
class GridStore(Store):
    """A store that runs where `condition` holds, over the loops `inner` within each row of its kernel."""

    inner: tuple[Expr, ...] = ()
    condition: Expr = TRUE
    is_atomic: bool = False

    @property
    def roots(self) -> list[Expr]:
        """Its expressions."""
        return [self.offset, self.value, self.condition]


def with_roots(stores: Sequence[GridStore], roots: Sequence[Expr]) -> list[GridStore]:
    """The stores with other expressions, given in the order of `roots_of`."""
    parts = zip(stores, roots[::3], roots[1::3], roots[2::3], strict=True)
    return [dataclasses.replace(s, offset=at, value=value, condition=holds) for s, at, value, holds in parts]


def roots_of(stores: Sequence[GridStore]) -> list[Expr]:
    """The expressions of all stores."""
    return [root for store in stores for root in store.roots]


def launch_of(block: Block, fused: Fused, stored: Collection[Array]) -> DeviceLaunch:
    """The step for fused stages, of which only those that write the arrays `stored` reach memory."""

    def flatten(part: Expr) -> Expr:
        if part.op == "load":
            return with_args(part, [offset_of(block, part)])
        if is_team_fold(part) and are_alike(part, part.args[1]):
            counters, (term,) = collapse([part.args[0], part.args[1].args[0]], [part.args[1].args[1]])
            return with_args(part, [counters[0], term]) if len(counters) == 1 else part
        return part

    memo: dict[Expr, Expr] = {}
    stores = []
    for stage, (*at, value) in fused.members.items():
        if stage.target in stored:
            target: Any = stage.target
            offset, value = rewrite([flat_offset(at, block.shape(target)), value], memo, flatten)
            is_atomic = bool(stage.combiner and colliding_axes(stage))
            inner = stage.axes[len(fused.rows) :]
            stores.append(GridStore(target, offset, value, stage.combiner, False, inner, TRUE, is_atomic))
    rows = list(fused.rows)
    if not fused.folds:
        rows, stores = _split_by_phase(rows, stores)
    return named_run(rows, stores, origins_of(list(fused.members)))


def _split_by_phase(axes: list[Expr], stores: list[GridStore]) -> tuple[list[Expr], list[GridStore]]:
    """Where a counter is divided by a stride, gives each thread one whole stride of positions.

    The remainders are then constants. In the gradient of pooling, that removes the windows which cannot hold
    a position, and lets neighbours share the loads of the others.
    """
    roots, cell = roots_of(stores), 1
    strides: dict[Expr, int] = {}
    most = min(MAX_CELL, MAX_CELL_OPERATIONS // max(len(operations(*roots)), 1))
    divisions = [part for part in walk(roots) if part.op == "floordiv" and part.dtype == INDEX]
    for axis in reversed(axes):
        found = {d.args[1].value for d in divisions if d.axes == {axis} and not d.has_loads}
        if len(found) == 1 and (stride := found.pop()) in range(2, MAX_PHASES + 1) and cell * stride <= most:
            strides, cell = {axis: stride} | strides, cell * stride
    if not strides:
        return axes, stores
    coarse = {a: polynomial.axis(a.depth, (a.extent + n - 1) // n) for a, n in strides.items()}
    # The last cell may reach beyond the arrays.
    roots, split = list(map(speculative, roots)), []
    for phases in itertools.product(*map(range, strides.values())):
        moved = {axis: coarse[axis] * strides[axis] + phase for axis, phase in zip(strides, phases)}
        exists = ir.all_of(moved[axis] < axis.extent for axis, phase in zip(strides, phases) if phase)
        split += [dataclasses.replace(s, condition=exists) for s in with_roots(stores, rewrite(roots, moved))]
    return [new for axis in axes if (new := coarse.get(axis, axis)).op == "axis"], split


def named_run(
    rows: Sequence[Expr], stores: Sequence[GridStore], origins: frozenset[NodeOrigin]
) -> DeviceLaunch:
    """The step for stores into arrays: their loops are joined where they run on, and all gets its name."""
    rows, roots = collapse(list(rows), roots_of(stores))
    stores, names = with_roots(stores, roots), Names()
    rows = [names.counter(axis, position) for position, axis in enumerate(rows)]
    named = []
    for inner in dict.fromkeys(store.inner for store in stores):
        members: list[Any] = [store for store in stores if store.inner == inner]
        loops, roots = collapse(list(inner), roots_of(members))
        loops = [names.counter(axis, axis.depth) for axis in loops]
        named += [
            dataclasses.replace(store, target=names.operand(member.target), inner=tuple(loops))
            for member, store in zip(members, with_roots(members, names.rename(roots)))
        ]
    kernel = Kernel(tuple(rows), tuple(named), tuple(names.operands.values()), len(names.parameters))
    return DeviceLaunch(kernel, list(names.operands), tuple(names.parameters), origins)
