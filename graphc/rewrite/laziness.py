"""Makes `ifelse` lazy, in every mode: what only one side needs moves into a `Branch`."""

import functools
import operator
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from graphc.autodiff.guards import Guard, union
from graphc.graph.basic import Apply, applies
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.origin import inherit_origin
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.loops.body import Body, captured
from graphc.loops.branch import Branch
from graphc.ops.base import TensorOp
from graphc.ops.control.conditional import IfElse, certain_nodes, ifelse, sides_of

#: Work that would be copied more often than this, or nested deeper, gets a choice of its own.
MAX_COPIES = 4
MAX_NESTED = 8


def make_branches_lazy(fgraph: FunctionGraph) -> None:
    """Moves into a `Branch` what only one side of an `IfElse` needs.

    A *choice* is an `IfElse` node. Choices on one condition that do not depend on each other, as those of a
    gradient, become one. A choice inside a `Branch` is handled when that branch's body is rewritten.
    """
    if not any(isinstance(node.op, IfElse) for node in fgraph.apply_nodes):
        return
    early = _compute_shared_work_first(fgraph)
    nodes = fgraph.toposort()
    certain = certain_nodes(nodes, [*fgraph.outputs, *early])
    optional, ranks = set(nodes) - certain, _ranks(nodes)
    groups: dict[tuple[int, Tensor], list[Apply[IfElse]]] = defaultdict(list)
    for node in sorted(nodes, key=ranks.__getitem__):
        if applies(node, IfElse) and node in certain:
            groups[ranks[node], node.inputs[0]].append(node)
    for choices in groups.values():
        sides = [[value for node in choices for value in sides_of(node)[side]] for side in (0, 1)]
        if optional.isdisjoint(value.owner for side in sides for value in side):
            continue
        operands = captured(sides[0] + sides[1], lambda x: x.owner in optional)
        with inherit_origin(choices[0].origin):
            op = Branch(*[Body.cut(operands, side) for side in sides])
            branch = op.make_node(choices[0].inputs[0], *operands)
        for old, new in zip([y for node in choices for y in node.outputs], branch.outputs):
            fgraph.replace(old, new)


def _ranks(nodes: Sequence[Apply]) -> dict[Apply | None, int]:
    """For each node, the most choices on a path to it. Choices of one rank do not depend on each other."""
    ranks: dict[Apply | None, int] = {None: 0}
    for node in nodes:
        before = max((ranks[x.owner] for x in node.inputs), default=0)
        ranks[node] = before + 1 if isinstance(node.op, IfElse) else before
    return ranks


class _Use(NamedTuple):
    """When a node is needed, and the bodies that would get a copy of it: each is a path through sides."""

    guard: Guard
    bodies: list[tuple[Hashable, ...]]


class _Ancestry:
    """The nodes behind a variable, as a set of bits."""

    def __init__(self) -> None:
        self._numbers: dict[Apply, int] = {}
        self._bits: dict[Tensor, int] = {}

    def number(self, node: Apply) -> int:
        return self._numbers.setdefault(node, len(self._numbers))

    def of(self, variable: Tensor | None) -> int:
        if variable is None:
            return 0
        for node in toposort([variable], self._bits):
            bits = functools.reduce(operator.or_, [self._bits.get(x, 0) for x in node.inputs], 0)
            self._bits.update(dict.fromkeys(node.outputs, bits | 1 << self.number(node)))
        return self._bits.get(variable, 0)


def _compute_shared_work_first(fgraph: FunctionGraph) -> list[Tensor]:
    """Replaces some optional values by `ifelse(it is needed, value, nothing)`, and returns these.

    Such a choice is made whatever the others do. So a chain of choices neither nests deeply nor multiplies
    the work that they share, and an effect or a user's Op that several of them need runs once.
    """
    nodes = fgraph.toposort()
    certain, ranks, always = certain_nodes(nodes, fgraph.outputs), _ranks(nodes), Guard()
    uses: dict[Apply | None, list[_Use]] = defaultdict(list)
    flags: dict[Apply, Tensor | None] = {}
    ancestry, moved = _Ancestry(), 0
    for node in reversed(nodes):
        use = _Use(always, [()]) if node in certain else _joined(uses.pop(node))
        if node not in certain and _is_worth_moving(node, use):
            # The flag must not depend on this node, nor on one that was moved and may read it.
            own = 1 << ancestry.number(node)
            if not ancestry.of(use.guard.flag) & (moved | own):
                flags[node], use = use.guard.flag, use._replace(bodies=[(node,)])
                moved |= own
        if not applies(node, IfElse):
            for x in node.inputs:
                uses[x.owner].append(use)
            continue
        condition = node.inputs[0]
        uses[condition.owner].append(use)
        for holds, values in zip((True, False), sides_of(node)):
            bodies = [(*path, (ranks[node], condition, holds)) for path in use.bodies]
            side = _Use(use.guard.on_side(condition, holds), bodies)
            for x in values:
                uses[x.owner].append(side)

    early = []
    for node, flag in flags.items():
        for y in [y for y in node.outputs if fgraph.clients[y]]:
            with inherit_origin(node.origin):
                early.append(y if flag is None else ifelse(flag, y, _nothing(y)))
            fgraph.replace(y, early[-1])
    return early


def _joined(uses: Sequence[_Use]) -> _Use:
    bodies = list(dict.fromkeys(path for use in uses for path in use.bodies))
    return _Use(union(use.guard for use in uses), bodies[: MAX_COPIES + 1])


def _is_worth_moving(node: Apply, use: _Use) -> bool:
    max_copies = 1 if node.op.has_effects or not isinstance(node.op, TensorOp) else MAX_COPIES
    is_costly = len(use.bodies) > max_copies or max(map(len, use.bodies)) > MAX_NESTED
    return is_costly and all(isinstance(y, Tensor) for y in node.outputs)


def _nothing(variable: Tensor) -> Tensor:
    """A stand-in for a value that will not be read."""
    return variable.type.make_constant(np.zeros([n or 0 for n in variable.type.shape], variable.dtype))
