"""Operators that combine the elements along axes."""

from math import prod
from typing import Any

from graphc import ir
from graphc.formats.onnx.operators.table import OPERATORS, Integers, Node, Row
from graphc.graph.dtypes import float_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.control.conditional import ifelse
from graphc.ops.convert import constant, normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import cast
from graphc.ops.float16 import rounded_once
from graphc.ops.reductions import reduce
from graphc.ops.reductions.cumulative import CumOp
from graphc.ops.reductions.softmax import LogSoftmax, Softmax, logsumexp
from graphc.ops.shapes.along import positions
from graphc.ops.shapes.create import full
from graphc.ops.shapes.rearrange import flip
from graphc.ops.shapes.shape import expand_dims, reshape


def _real(x: Tensor) -> Any:
    return x if x.dtype in float_dtypes else cast(x, "float64")


_REDUCTIONS: dict[str, Any] = {
    "ReduceSum": reduce.sum,
    "ReduceProd": reduce.prod,
    "ReduceMean": reduce.mean,
    "ReduceMax": reduce.max,
    "ReduceMin": reduce.min,
    "ReduceL1": lambda x, axes: reduce.sum(abs(x), axes),
    "ReduceL2": rounded_once(lambda x, axes: math.sqrt(reduce.sum(math.sqr(_real(x)), axes))),
    "ReduceSumSquare": rounded_once(lambda x, axes: reduce.sum(math.sqr(x), axes)),
    "ReduceLogSum": rounded_once(lambda x, axes: math.log(reduce.sum(_real(x), axes))),
    "ReduceLogSumExp": lambda x, axes: logsumexp(_real(x), axes),
}


def _reducing(name: str) -> Row:
    def row(
        node: Node, x: Tensor, axes: Integers | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Tensor:
        over = node.axes(() if axes is None else axes, x.ndim)
        if not over and not noop_with_empty_axes:
            over = list(range(x.ndim))
        is_extreme = name in ("ReduceMax", "ReduceMin")
        y = _extreme(node, name, x, over) if is_extreme else _REDUCTIONS[name](x, over)
        return expand_dims(cast(y, x.dtype), over if keepdims else [])

    return row


def _extreme(node: Node, name: str, x: Tensor, axes: list[int]) -> Any:
    """The maximum or the minimum. In ONNX that of nothing is no error, but the end of the dtype's range."""
    shape = node.shape(x)
    count = prod(shape[axis] for axis in axes)
    if isinstance(count, int) and count:
        return _REDUCTIONS[name](x, axes)
    neutral = constant(ir.identity_of(name[-3:].lower(), x.dtype).value, dtype=x.dtype)
    nothing = full([n for axis, n in enumerate(shape) if axis not in axes], neutral)
    return nothing if isinstance(count, int) else ifelse(count > 0, _REDUCTIONS[name](x, axes), nothing)


def _locating(function: Any) -> Row:
    def row(node: Node, x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Any:
        if not select_last_index:
            return function(x, axis, keepdims)
        return node.shape(x)[axis] - 1 - function(flip(x, axis), axis, keepdims)

    return row


def _running(mode: str) -> Row:
    def row(node: Node, x: Tensor, axis: Any, *, exclusive: int, reverse: int) -> Any:
        op = CumOp(node.axes(axis, x.ndim)[0], mode, bool(reverse))
        return op.delayed(op(x), int(mode == "mul")) if exclusive else op(x)

    return row


def _by_rows(function: Any) -> Row:
    def row(node: Node, x: Tensor, *, axis: int) -> Tensor:
        axis = normalize_axis(axis, x.ndim)
        if node.version >= 13 or axis == x.ndim - 1:
            return function(x, [axis])
        # Before opset 13, a row is all the axes from `axis` on.
        shape = node.shape(x)
        return reshape(function(reshape(x, [*shape[:axis], prod(shape[axis:])]), [axis]), shape)

    return row


def _hardmax(x: Tensor, axes: list[int]) -> Any:
    return cast(math.eq(positions(x, axes[0]), reduce.argmax(x, axes, keepdims=True)), x.dtype)


OPERATORS.update({name: _reducing(name) for name in _REDUCTIONS})
OPERATORS.update(ArgMax=_locating(reduce.argmax), ArgMin=_locating(reduce.argmin))
OPERATORS.update(CumSum=_running("add"), CumProd=_running("mul"))
OPERATORS.update(
    Softmax=_by_rows(Softmax.over), LogSoftmax=_by_rows(LogSoftmax.over), Hardmax=_by_rows(_hardmax)
)
