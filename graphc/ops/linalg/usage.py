"""Which elements of a factor a cost uses, as far as the graph of its gradient tells.

A gradient of 0 does not prove that an eigenvector is unused. That of `v * log(w) @ v.T` is 0 at `w = 1`, and
yet the vectors count, since their derivative is infinite there. So a 0 is trusted only if it stays 0 under a
small change of the factors.
"""

import functools
from collections.abc import Callable

from graphc.graph.basic import Variable
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.indexing.subtensor import IncSubtensor, Subtensor
from graphc.ops.linalg.base import NoDerivative
from graphc.ops.linalg.products import Product
from graphc.ops.reductions import reduce
from graphc.ops.shapes.create import Alloc
from graphc.ops.shapes.join import Join
from graphc.ops.shapes.shape import DimShuffle, Reshape, StaticShape

#: How many nodes the search looks back through.
_MAX_DEPTH = 12
_REARRANGING = Alloc | DimShuffle | IncSubtensor | Join | NoDerivative | Reshape | StaticShape | Subtensor
#: Where an element may be other than 0. None stands for everywhere.
Support = Tensor | None


def used_elements(g: Tensor, factorisations: tuple[type, ...]) -> Tensor:
    """Where `g` is not 0, or would not be after a small change of the results of `factorisations`."""
    dependents: set[Variable] = set()
    for node in toposort([g]):
        if isinstance(node.op, factorisations) or not dependents.isdisjoint(node.inputs):
            dependents.update(node.outputs)

    @functools.cache
    def support(x: Tensor, depth: int) -> Support:
        if x not in dependents:
            return math.neq(x, 0)
        op, operands = x.owner.op, x.owner.inputs
        if depth == _MAX_DEPTH or not isinstance(op, Elemwise | Product | _REARRANGING):
            return None
        if isinstance(op, Elemwise):
            return _of_elemwise(op, operands, lambda operand: support(operand, depth + 1))
        data = operands[op.data_inputs]
        parts = [support(operand, depth + 1) for operand in data]
        if all(part is None for part in parts):
            return None
        if isinstance(op, Product):
            return _of_product(x, *map(_as_mask, data, parts))
        return math.cast(op(*map(_as_mask, data, parts), *operands[len(data) :]), "bool")

    return _as_mask(g, support(g, 0))


def _as_mask(x: Tensor, support: Support) -> Tensor:
    """The support as a bool tensor shaped like `x`."""
    return math.fill(x, True if support is None else support)


def _of_elemwise(op: Elemwise, operands: list[Tensor], support: Callable[[Tensor], Support]) -> Support:
    """The support of an elementwise result, given a way to find that of each operand."""
    name, first, last = op.scalar_op.name, operands[0], operands[-1]
    if name in ("neg", "true_div", "mask_nan", "sqr", "sqrt") or isinstance(op, math.Cast):
        return support(first)
    if name in ("second", "identity"):
        return support(last)
    if name == "mul":
        known = [part for part in map(support, operands) if part is not None]
        return math.and_(*known) if known else None
    if name in ("add", "sub"):
        parts = list(map(support, operands))
        return None if any(part is None for part in parts) else math.or_(*parts)
    if name == "relu":
        return first >= 0
    if name not in ("switch", "maximum"):
        return None
    a, b = (_as_mask(operand, support(operand)) for operand in operands[-2:])
    return math.switch(first, a, b) if name == "switch" else (a & (first >= last)) | (b & (last >= first))


def _of_product(product: Tensor, left: Tensor, right: Tensor) -> Support:
    """A product is 0 in the rows in which its left factor is, and in the columns in which the right is."""
    if not product.ndim == left.ndim == right.ndim >= 2:
        return None
    return reduce.any(left, -1, keepdims=True) & reduce.any(right, -2, keepdims=True)
