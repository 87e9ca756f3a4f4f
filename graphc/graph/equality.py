"""Whether two graphs compute the same, node for node."""

from __future__ import annotations

from collections.abc import Sequence

from graphc.graph.basic import Constant, Variable
from graphc.graph.traversal import Pairs, clone


def equal_computations(
    xs: Sequence[Variable],
    ys: Sequence[Variable],
    in_xs: Sequence[Variable] | None = None,
    in_ys: Sequence[Variable] | None = None,
) -> bool:
    """Whether each of `xs` comes from the same Ops, constants and inputs as its partner in `ys`.

    Each of `in_xs` counts as the same input as its partner in `in_ys`.
    """
    in_xs, in_ys = in_xs or (), in_ys or ()
    if len(xs) != len(ys) or [x.type for x in in_xs] != [y.type for y in in_ys]:
        return False
    seen, given = set(zip(in_xs, in_ys)), {*in_xs, *in_ys}
    pending = list(zip(xs, ys))
    while pending:
        x, y = pair = pending.pop()
        if pair in seen:
            continue
        seen.add(pair)
        if x in given or y in given or x.type != y.type:
            return False
        if isinstance(x, Constant) and isinstance(y, Constant):
            is_same = x.signature() == y.signature()
        elif x.owner is None or y.owner is None:
            is_same = x is y
        else:
            is_same = (x.owner.op, x.owner.nin, x.index) == (y.owner.op, y.owner.nin, y.index)
            pending += zip(x.owner.inputs, y.owner.inputs)
        if not is_same:
            return False
    return True


def is_same_graph(var1: Variable, var2: Variable, givens: Pairs = None) -> bool:
    """Whether two variables are computed alike, once the replacements `givens` are made in both."""
    first, second = clone([var1, var2], givens)
    return equal_computations([first], [second])
