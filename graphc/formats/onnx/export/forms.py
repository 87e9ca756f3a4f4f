"""The Ops that have an operator of their own in ONNX, or whose lowering calls a routine."""

import functools
import math
from collections.abc import Callable
from typing import Any

from graphc import ir
from graphc.formats.onnx.export.builder import OnnxBuilder, form
from graphc.formats.onnx.export.nodes import Value
from graphc.graph.dtypes import arithmetic_dtype, float_dtypes, upcast
from graphc.ir import Array, Expr
from graphc.ir.builder import Iteration
from graphc.ops.elemwise.math import pow
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.indexing.nonzero import FlatNonzero
from graphc.ops.layers.moments import Moments
from graphc.ops.linalg.fourier import Fourier, InverseRealFourier, RealFourier
from graphc.ops.linalg.norms import Norm
from graphc.ops.linalg.products import BatchedDot, Dot, MaskedBatchedDot, MaskedDot
from graphc.ops.random.draw import Draw
from graphc.ops.reductions.cumulative import CumOp, Recurrence, ScaledRecurrence
from graphc.ops.reductions.reduce import Argmax, Argmin, Mean, Prod, Sum
from graphc.ops.reductions.softmax import LogSoftmax, Softmax, SoftmaxAndLog
from graphc.ops.reductions.sorting import RowOrder, SearchSorted, Sort, TopK
from graphc.ops.shapes.along import converted, moved
from graphc.ops.shapes.broadcast import BroadcastTo
from graphc.ops.shapes.join import Join, MakeVector
from graphc.ops.shapes.shape import Reshape

#: Rows of the elementwise table that are one operator, in these dtypes.
_ACTIVATIONS = {
    "relu": ("Relu", float_dtypes),
    "sigmoid": ("Sigmoid", float_dtypes),
    "softplus": ("Softplus", ["float16", "float32"]),
}


def _working(b: OnnxBuilder, x: Array, result: Array) -> Value:
    """An operand in the dtype in which `result` is computed."""
    return b.nodes.cast(b.values[x], arithmetic_dtype(result.dtype))


@form(Elemwise)
def _activation(b: OnnxBuilder, op: Elemwise, results: list[Array], x: Array, *_: Array) -> Value | None:
    operator, dtypes = _ACTIVATIONS.get(op.scalar_op.name, ("", []))
    return b.nodes(operator, _working(b, x, results[0])) if results[0].dtype in dtypes else None


@form(Reshape)
def _reshape(b: OnnxBuilder, op: Reshape, results: list[Array], x: Array, shape: Array) -> Value:
    return b.reshaped(x, results[0].shape)


@form(BroadcastTo)
def _broadcast(b: OnnxBuilder, op: BroadcastTo, results: list[Array], x: Array, *_: Array) -> Value:
    return b.nodes("Expand", b.values[x], b.vector(results[0].shape), ndim=x.ndim)


@form(Join, MakeVector)
def _join(b: OnnxBuilder, op: Any, results: list[Array], *parts: Array) -> Value:
    values = [b.nodes.cast(b.values[x], results[0].dtype) for x in parts]
    values = [x if x.ndim else b.nodes.unsqueeze(x, [0]) for x in values]
    return b.nodes("Concat", *values, axis=getattr(op, "axis", 0))


@form(Dot, BatchedDot, MaskedDot, MaskedBatchedDot)
def _product(b: OnnxBuilder, op: Any, results: list[Array], x: Array, y: Array) -> Value | None:
    if x.ndim < op.batch_ndim + 2 or y.ndim < op.batch_ndim + 2 or results[0].dtype == "bool":
        return None
    emit, operands = b.nodes, [_working(b, operand, results[0]) for operand in (x, y)]
    plain = emit("MatMul", *operands)
    if op.masking is None:
        return plain
    # Where the terms that count are all finite, the others are left out.
    dtype, other = arithmetic_dtype(results[0].dtype), 1 - op.masking
    zero, counted = emit.constant(0, dtype), list(operands)
    is_wild = emit("IsNaN", emit("Sub", operands[other], operands[other]), dtype="bool")
    counted[op.masking], counted[other] = emit("Abs", operands[op.masking]), emit.cast(is_wild, dtype)
    operands[other] = emit("Where", is_wild, zero, operands[other], dtype=dtype)
    is_spoilt = emit("Greater", emit("MatMul", *counted), zero, dtype="bool")
    return emit("Where", is_spoilt, plain, emit("MatMul", *operands), dtype=dtype)


@form(Sum)
def _sum(b: OnnxBuilder, op: Sum, results: list[Array], x: Array) -> Value | None:
    if x.dtype in ("int64", "uint64") and results[0].dtype not in float_dtypes:
        # ONNX Runtime adds in float64, which holds the sums of the halves.
        emit, whole, unit = b.nodes, b.nodes.cast(b.values[x], "int64"), b.nodes.constant(2**32)
        low = emit("Mod", whole, unit)
        high = emit.reduce("add", emit("Div", emit("Sub", whole, low), unit), op.axes(x))
        return emit("Add", emit("Mul", high, unit), emit.reduce("add", low, op.axes(x)))
    # Many runtimes have no float64, so a float32 model does not get it unasked.
    if op.acc_dtype is not None or not {x.dtype, results[0].dtype} <= {"float16", "float32"}:
        return None
    return b.nodes.reduce("add", _working(b, x, results[0]), op.axes(x))


@form(Mean)
def _mean(b: OnnxBuilder, op: Mean, results: list[Array], x: Array) -> Value:
    total = b.nodes.reduce("add", _working(b, x, results[0]), op.axes(x))
    count = b.map((), total.dtype, lambda: ir.product(x.shape[axis] for axis in op.axes(x)))
    return b.nodes("Div", total, b.values[count])


@form(Norm)
def _norm(b: OnnxBuilder, op: Norm, results: list[Array], x: Array, p: Array) -> Value:
    dtype, power = arithmetic_dtype(x.dtype), pow.scalar_op.express
    order = ir.cast(p[()], dtype)
    total = b.reduce("add", x.shape, op.axes, dtype, lambda *i: power(abs(ir.cast(x[i], dtype)), order))
    return b.reshaped(b.map(total.shape, dtype, lambda *i: power(total[i], 1 / order)), results[0].shape)


@form(Moments)
def _moments(b: OnnxBuilder, op: Moments, results: list[Array], x: Array, *eps: Array) -> list[Value]:
    def mean(value: Value) -> Value:
        return b.nodes("ReduceMean", value, b.nodes.constant(op.axes), ndim=x.ndim, noop_with_empty_axes=1)

    wide = _working(b, x, results[0])
    centred = b.nodes("Sub", wide, mean(wide))
    variance = mean(b.nodes("Mul", centred, centred))
    roots = [b.nodes("Sqrt", b.nodes("Add", variance, _working(b, value, results[0]))) for value in eps]
    return [mean(wide), variance, *roots]


@form(Argmax, Argmin)
def _position(b: OnnxBuilder, op: Any, results: list[Array], x: Array) -> Value | None:
    if len(axes := op.axes(x)) != 1:
        return None
    operator = "ArgMax" if isinstance(op, Argmax) else "ArgMin"
    locate = functools.partial(b.nodes, dtype="int64", ndim=x.ndim - 1, axis=axes[0], keepdims=0)
    if x.dtype not in float_dtypes:
        return locate(operator, b.values[x])
    is_nan = b.nodes.is_nan(b.values[x])
    return b.nodes(
        "Where", b.nodes.reduce("max", is_nan, axes), locate("ArgMax", is_nan), locate(operator, b.values[x])
    )


@form(Softmax, LogSoftmax, SoftmaxAndLog)
def _softmax(b: OnnxBuilder, op: Any, results: list[Array], x: Array) -> list[Value] | None:
    if len(axes := op.axes_of(x)) != 1:
        return None
    operators = ["Softmax", "LogSoftmax"] if isinstance(op, SoftmaxAndLog) else [type(op).__name__]
    return [b.nodes(operator, _working(b, x, results[0]), axis=axes[0]) for operator in operators]


@form(Draw)
def _draw(b: OnnxBuilder, op: Draw, results: list[Array], *_: Array) -> Value:
    # ONNX has no state, so each call would draw the same numbers.
    return b.nodes.lacking(results[0].dtype, results[0].ndim)


@form(FlatNonzero)
def _nonzero(b: OnnxBuilder, op: FlatNonzero, results: list[Array], x: Array, *_: Array) -> Value:
    mask = b.nodes.flatten(b.values[converted(b, x, "bool")])
    return b.nodes.flatten(b.nodes("NonZero", mask, dtype="int64", ndim=2))


@form(Fourier)
def _fourier(b: OnnxBuilder, op: Fourier, results: list[Array], x: Array) -> Value:
    emit, length = b.nodes, x.shape[op.axis]
    before, after = ir.product(x.shape[: op.axis]), ir.product(x.shape[op.axis + 1 : -1])
    rows = emit.cast(b.reshaped(x, [before, length, after, 2]), arithmetic_dtype(results[0].dtype))
    if rows.dtype == "float32":
        y = emit("DFT", rows, Value("", "int64", 0), emit.constant(1), inverse=int(op.inverse))
        scale = emit.cast(b.vector([length]), y.dtype)
        return b.reshaped(emit("Mul", y, scale) if op.inverse else y, x.shape)

    # ONNX Runtime's transform has the digits of float32 at most, so float64 is a product with the matrix.
    def entry(j: Expr, part: Expr, k: Expr, into: Expr) -> Expr:
        turns = ir.cast(j * k % length, "float64") / ir.cast(length, "float64")
        angle = turns * (math.tau if op.inverse else -math.tau)
        return ir.select(
            ir.equal(part, into),
            ir.call("cos", angle),
            ir.call("sin", angle) * ir.cast(into - part, "float64"),
        )

    matrix = b.reshaped(b.map([length, 2, length, 2], "float64", entry), [length * 2, length * 2])
    y = emit("MatMul", b.reshaped(emit.transpose(rows, (0, 2, 1, 3)), [before, after, length * 2]), matrix)
    return b.reshaped(emit.transpose(b.reshaped(y, [before, after, length, 2]), (0, 2, 1, 3)), x.shape)


def _complex_transform(b: OnnxBuilder, numbers: Array, inverse: bool) -> Array:
    value = _fourier(b, Fourier(numbers.ndim - 2, inverse), [numbers], numbers)
    return b.array(value, numbers.shape)


@form(RealFourier)
def _real_fourier(b: OnnxBuilder, op: RealFourier, results: list[Array], x: Array) -> Value:
    dtype = arithmetic_dtype(results[0].dtype)
    numbers = b.map([*x.shape, 2], dtype, lambda *i: ir.select(i[-1] < 1, ir.cast(x[i[:-1]], dtype), 0))
    whole = _complex_transform(b, numbers, inverse=False)
    return b.values[b.map(results[0].shape, dtype, lambda *i: whole[i])]


@form(InverseRealFourier)
def _inverse_real_fourier(
    b: OnnxBuilder, op: InverseRealFourier, results: list[Array], half: Array, _: Array
) -> Value:
    shape, dtype = results[0].shape, arithmetic_dtype(results[0].dtype)

    def number(*position: Expr) -> Expr:
        """The spectrum of real data is conjugate symmetric, which gives its other half."""
        *batch, k, part = position
        value = ir.cast(half[[*batch, ir.minimum(k, shape[-1] - k), part]], dtype)
        return ir.select((2 * k > shape[-1]) & (part > 0), -value, value)

    whole = _complex_transform(b, b.map([*shape, 2], dtype, number), inverse=True)
    return b.values[b.map(shape, dtype, lambda *i: whole[[*i, 0]])]


# Running totals


def _running(b: OnnxBuilder, op: Any, like: Array, first: int, step: Callable[..., Expr]) -> Value:
    """Each total along the Op's axis, where `step(total, position)` gives the next."""
    dtype = "float64" if like.dtype in float_dtypes else "int64"
    count, *others = moved(like.shape, op.axis, 0)

    def body(position: Expr, states: list[Array]) -> Iteration:
        total = b.map(others, dtype, lambda *i: step(states[0][i], moved((position, *i), 0, op.axis)))
        return Iteration([total], [total])

    _, (totals,), _ = b.loop(
        count, [b.map(others, dtype, lambda *_: ir.constant(first, dtype))], body, op.reverse
    )
    return b.nodes.transpose(b.values[totals], moved(range(like.ndim), 0, op.axis))


@form(CumOp)
def _cumulative(b: OnnxBuilder, op: CumOp, results: list[Array], x: Array) -> Value:
    if op.mode == "mul":
        return _running(b, op, x, 1, lambda total, i: total * ir.cast(x[i], total.dtype))
    return b.nodes("CumSum", _working(b, x, results[0]), b.nodes.constant(op.axis), reverse=int(op.reverse))


@form(Recurrence)
def _recurrence(b: OnnxBuilder, op: Recurrence, results: list[Array], x: Array, factors: Array) -> Any:
    return _running(
        b, op, results[0], 0, lambda y, i: ir.cast(x[i], y.dtype) + ir.cast(factors[i], y.dtype) * y
    )


@form(ScaledRecurrence)
def _scaled_recurrence(b: OnnxBuilder, op: Recurrence, results: list[Array], x: Array, factors: Array) -> Any:
    exponents = b.map(x.shape, "float64", lambda *_: ir.constant(0, "float64"))
    return [_recurrence(b, op, results, x, factors), b.values[exponents]]


@form(Prod)
def _product_over_axes(b: OnnxBuilder, op: Prod, results: list[Array], x: Array) -> Value:
    if results[0].dtype in float_dtypes or x.dtype in float_dtypes:
        return b.values[b.reduce("mul", x.shape, op.axes(x), "float64", lambda *i: x[i])]
    # ONNX Runtime would multiply in float64.
    axes, shape = op.axes(x), results[0].shape
    order = [*axes, *[axis for axis in range(x.ndim) if axis not in axes]]
    stacked = [ir.product(x.shape[axis] for axis in axes), *shape]
    rows = b.array(b.reshaped(b.nodes.transpose(b.values[x], order), stacked), stacked)

    def body(k: Expr, states: list[Array]) -> Iteration:
        return Iteration(
            [b.map(shape, "int64", lambda *i: states[0][i] * ir.cast(rows[(k, *i)], "int64"))], []
        )

    (total,), _, _ = b.loop(
        stacked[0], [b.map(shape, "int64", lambda *_: ir.index(1))], body, backwards=False
    )
    return b.values[total]


# Order. Where a NaN belongs, ONNX does not say.


def _is_nan(value: Expr) -> Expr:
    return ir.primitive("ne", value, value) if value.dtype in float_dtypes else ir.constant(False, "bool")


def _taken(b: OnnxBuilder, x: Array, order: Array, axis: int) -> Array:
    """`x` in this order along `axis`."""
    return b.array(b.nodes("GatherElements", b.values[x], b.values[order], axis=axis), order.shape)


def _least(b: OnnxBuilder, x: Array, axis: int, count: Expr, is_reversed: Expr) -> Array:
    """The positions of the first `count` elements along `axis`, in a stable order with NaN greatest."""

    def first(key: Callable[[Expr], Expr], source: Array, count: Expr) -> Array:
        def oriented(*i: Expr) -> Expr:
            value = key(source[i])
            return ir.select(is_reversed, -value if value.dtype in float_dtypes else ~value, value)

        keys = b.map(source.shape, key(source[[0] * x.ndim]).dtype, oriented)
        wide = b.nodes.widened(b.values[keys], "TopK")
        types = [(wide.dtype, x.ndim), ("int64", x.ndim)]
        _, order = b.nodes.several("TopK", [wide, b.vector([count])], types, axis=axis, largest=0)
        return b.array(order, [count if other == axis else n for other, n in enumerate(x.shape)])

    if x.dtype not in float_dtypes:
        return first(lambda value: value, x, count)
    by_value = first(lambda value: ir.select(_is_nan(value), 0, value), x, x.shape[axis])
    return _taken(b, by_value, first(_is_nan, _taken(b, x, by_value, axis), count), axis)


@form(Sort, TopK)
def _sort(b: OnnxBuilder, op: Sort, results: list[Array], x: Array, *k: Array) -> list[Value]:
    is_reversed = b.integer(k[0]) > 0 if k else ir.constant(False, "bool")
    wide = converted(b, x, arithmetic_dtype(x.dtype))
    order = _least(b, wide, op.axis, results[0].shape[op.axis], is_reversed)
    return [b.values[_taken(b, x, order, op.axis)], b.values[order]]


@form(RowOrder)
def _row_order(b: OnnxBuilder, op: RowOrder, results: list[Array], x: Array) -> Value:
    count, width = x.shape

    def by_column(column: Expr, states: list[Array]) -> Iteration:
        keys = b.map([count], arithmetic_dtype(x.dtype), lambda i: x[states[0][i], column])
        return Iteration([_taken(b, states[0], _least(b, keys, 0, count, ir.constant(False, "bool")), 0)], [])

    (order,), _, _ = b.loop(width, [b.map([count], "int64", lambda i: i)], by_column, backwards=True)
    return b.values[order]


@form(SearchSorted)
def _search(b: OnnxBuilder, op: SearchSorted, results: list[Array], x: Array, v: Array) -> Value:
    dtype = arithmetic_dtype(upcast(x.dtype, v.dtype))

    def is_before(j: Expr, *i: Expr) -> Expr:
        own, sought = ir.cast(x[j], dtype), ir.cast(v[i], dtype)
        if op.side == "right":
            return (own <= sought) | _is_nan(sought)
        return (own < sought) | (_is_nan(sought) & ~_is_nan(own))

    return b.values[b.reduce("add", (*x.shape, *v.shape), [0], "int64", is_before)]
