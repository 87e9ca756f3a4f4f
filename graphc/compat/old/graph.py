"""The names of `theano.graph`, which is `theano.gof` in Theano-PyMC 1.1. Its walks are lazy."""

import collections
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeVar

from graphc.compat.old import gof
from graphc.graph.basic import Apply, Variable
from graphc.graph.op import Op
from graphc.graph.operand_order import operands_of

_Item = TypeVar("_Item")

COp, ExternalCOp, get_test_values = Op, gof.COp, gof.get_debug_values


def walk(
    nodes: Iterable[_Item], expand: Callable[[_Item], Iterable[_Item] | None], bfs: bool = True
) -> Iterator[_Item]:
    """All that is reached from `nodes`, where `expand(item)` gives an item's neighbours or None."""
    pending, seen = collections.deque(nodes), set()
    while pending:
        item = pending.popleft() if bfs else pending.pop()
        if id(item) not in seen:
            seen.add(id(item))
            neighbours = expand(item)
            yield item
            pending.extend(neighbours or ())


def ancestors(graphs: Iterable[Variable], blockers: Collection[Variable] | None = None) -> Iterator[Variable]:
    """The variables that `graphs` depend on, and those themselves. The walk stops at `blockers`."""
    stops = set(blockers or ())
    return walk(
        graphs, lambda x: operands_of(x.owner, stops)[::-1] if x.owner and x not in stops else None, False
    )


def graph_inputs(
    graphs: Iterable[Variable], blockers: Collection[Variable] | None = None
) -> Iterator[Variable]:
    """The ancestors that no node computes."""
    return (x for x in ancestors(graphs, blockers) if x.owner is None)


def applys_between(ins: Collection[Variable], outs: Iterable[Variable]) -> Iterator[Apply]:
    """The node of each variable from `ins` to `outs`."""
    return (x.owner for x in ancestors(outs, ins) if x.owner is not None and x not in set(ins))
