"""Theano's writes at index arrays, whose value stretches along any axis that turns out to have length 1."""

from graphc import tensor as T
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import applies
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.indexing.selection import ARRAY
from graphc.ops.indexing.subtensor import Subtensor
from graphc.ops.shapes.shape import extents

__all__ = ["advanced_inc_subtensor", "advanced_set_subtensor", "inc_subtensor", "set_subtensor"]


def _has_shape_of(y: Tensor, part: Tensor, depth: int = 4) -> bool:
    """Whether `y` is computed from `part`, or from another reading of it, element by element."""
    if y.owner is None or depth < 0:
        return False
    if isinstance(y.owner.op, Elemwise):
        return any(_has_shape_of(x, part, depth - 1) for x in y.owner.inputs)
    return y.owner.op == part.owner.op and y.owner.inputs == part.owner.inputs


def inc_subtensor(
    x: Tensor,
    y: TensorLike,
    inplace: bool = False,
    set_instead_of_inc: bool = False,
    tolerate_inplace_aliasing: bool = False,
) -> Tensor:
    """For `x = whole[key]`: a copy of `whole` with `y` added to that part."""
    node, y = getattr(x, "owner", None), T.as_tensor_variable(y)
    if applies(node, Subtensor) and ARRAY in node.op.pattern and 0 < y.ndim <= x.ndim:
        is_known = None not in y.type.shape or _has_shape_of(y, x)
        y = y if is_known else T.broadcast_to(y, extents(x)[-y.ndim :])
    return T.inc_subtensor(x, y, set_instead_of_inc=set_instead_of_inc)


def set_subtensor(
    x: Tensor, y: TensorLike, inplace: bool = False, tolerate_inplace_aliasing: bool = False
) -> Tensor:
    """For `x = whole[key]`: a copy of `whole` with that part replaced by `y`."""
    return inc_subtensor(x, y, set_instead_of_inc=True)


def advanced_inc_subtensor(x: TensorLike, y: TensorLike, *key: object) -> Tensor:
    """`inc_subtensor(x[key], y)`."""
    return inc_subtensor(T.as_tensor_variable(x)[key], y)


def advanced_set_subtensor(x: TensorLike, y: TensorLike, *key: object) -> Tensor:
    """`set_subtensor(x[key], y)`."""
    return set_subtensor(T.as_tensor_variable(x)[key], y)
