"""The names of `theano.graph`, which is `theano.gof` in Theano-PyMC 1.1. Its walks are lazy."""

from collections.abc import Collection, Iterable, Iterator

from graphc.compat.old import gof
from graphc.graph.basic import Apply, Variable
from graphc.graph.op import Op
from graphc.graph.operand_order import operands_of
from graphc.graph.walks import walk

COp, ExternalCOp, get_test_values = Op, gof.COp, gof.get_debug_values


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
    stops = set(ins)
    return (x.owner for x in ancestors(outs, stops) if x.owner is not None and x not in stops)
