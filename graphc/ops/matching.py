"""Questions that stable forms and rewrites ask about how a variable was made."""

from types import UnionType

from graphc.graph.basic import Variable
from graphc.graph.op import Op
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise.math import neg
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.indexing.selection import NEW_AXIS, WHOLE
from graphc.ops.indexing.subtensor import Subtensor
from graphc.ops.shapes.shape import AxisOrder, DimShuffle

#: One elementwise Op, a class of Ops, or a union of classes.
OpPattern = Elemwise | type[Op] | UnionType


def operands_of(variable: Variable, op: OpPattern) -> list[Tensor]:
    """The inputs of the node that made `variable` if its Op is `op`, or is of that class. Else `[]`."""
    node = variable.owner
    if node is None:
        return []
    if isinstance(op, Elemwise):
        return node.inputs if getattr(node.op, "scalar_op", None) is op.scalar_op else []
    return node.inputs if isinstance(node.op, op) else []


def negated(x: Tensor) -> Tensor:
    """`-x`, without a double negation."""
    return operands[0] if (operands := operands_of(x, neg)) else -x


def broadcasts(x: Tensor, other: Tensor) -> bool:
    """Whether `x` is broadcast along some axis when it meets `other`, which has as many axes."""
    return any(mine and not theirs for mine, theirs in zip(x.broadcastable, other.broadcastable))


def axis_order(op: Op) -> AxisOrder | None:
    """The `new_order` of a `DimShuffle`, or of the one that equals indexing such as `x[:, None]`."""
    if isinstance(op, DimShuffle):
        return op.new_order
    if not isinstance(op, Subtensor) or not all(kind in (WHOLE, NEW_AXIS) for kind in op.pattern):
        return None
    axes = iter(range(len(op.pattern)))
    return tuple("x" if kind == NEW_AXIS else next(axes) for kind in op.pattern)
