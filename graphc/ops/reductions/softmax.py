"""Softmax, its logarithm and log-sum-exp. Each shifts by the maximum, so that no exponential overflows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphc import ir
from graphc.graph.annotations import Axes, TensorLike
from graphc.graph.basic import Apply
from graphc.graph.dtypes import upcast_to_float
from graphc.graph.gradient_types import is_disconnected
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ops import weak
from graphc.ops.base import TensorOp, tangent_or_zero
from graphc.ops.convert import as_tensor_variable, normalize_axes
from graphc.ops.elemwise import math
from graphc.ops.reductions import reduce
from graphc.ops.shapes.shape import expand_dims


class _Exponentials:
    """The arrays that all three share: each row's `shift`, `terms = exp(x - shift)`, and their `total`."""

    def __init__(self, b: Builder, x: Array, axes: Sequence[int]) -> None:
        self.b, self.x, self.axes = b, x, axes
        top = b.reduce("max", x.shape, axes, x.dtype, lambda *i: x[i])
        self.shift = b.map(top.shape, x.dtype, lambda *i: ir.select(abs(top[i]) < np.inf, top[i], 0))
        self.terms = b.map(x.shape, x.dtype, lambda *i: ir.call("exp", self.shifted(i)))
        self.total = b.reduce("add", x.shape, axes, "float64", lambda *i: self.terms[i])

    def row(self, position: Sequence[Expr]) -> list[Expr]:
        return [at for axis, at in enumerate(position) if axis not in self.axes]

    def shifted(self, position: Sequence[Expr]) -> Expr:
        return self.x[position] - self.shift[self.row(position)]

    def log_totals(self) -> Array:
        """`log(total)`, with all its digits even if the maximum's 1 dwarfs the other terms."""
        b, x = self.b, self.x

        def lesser_term(*i: Expr) -> Expr:
            return ir.select(ir.equal(self.shifted(i), 0), 0, self.terms[i])

        # The float64 total has digits to spare for narrower dtypes. Otherwise the others are summed apart.
        others = b.reduce("add", x.shape, self.axes, x.dtype, lesser_term) if x.dtype == "float64" else None

        def element(*i: Expr) -> Expr:
            excess = self.total[i] - 1
            if others is not None:
                excess = ir.select((excess >= 0) & (excess < 1), others[i], excess)
            return ir.call("log1p", ir.cast(excess, x.dtype))

        return b.map(self.total.shape, x.dtype, element)

    def softmax(self) -> Array:
        scale = self.b.map(self.total.shape, self.x.dtype, lambda *i: 1 / self.total[i])
        return self.b.map(self.x.shape, self.x.dtype, lambda *i: self.terms[i] * scale[self.row(i)])

    def logsoftmax(self) -> Array:
        logs = self.log_totals()
        return self.b.map(self.x.shape, self.x.dtype, lambda *i: self.shifted(i) - logs[self.row(i)])


def _reference(x: np.ndarray, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shift, the shifted `x` and the sum of its exponentials, in float64 and with all axes kept."""
    top = x.max(axes, keepdims=True, initial=-np.inf).astype("float64")
    shift = np.where(np.isfinite(top), top, 0)
    return shift, x - shift, np.exp(x - shift).sum(axes, keepdims=True)


def _log_total(shifted: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """The logarithm of the sum of the exponentials, with one maximum's 1 left to `log1p`."""
    is_top = shifted == 0
    others = np.where(is_top, 0, np.exp(shifted)).sum(axes, keepdims=True)
    return np.log1p(others + (is_top.sum(axes, keepdims=True) - 1))


def as_float(x: TensorLike) -> Tensor:
    """`x` in the smallest floating dtype that holds it."""
    x = as_tensor_variable(x)
    return math.cast(x, upcast_to_float(x.dtype)) if x.weak is None else weak.as_float(x)


class Normalization(TensorOp):
    """Works over the tuple `axes`. By default that is the last axis, and a vector becomes one row."""

    __props__ = ("axes",)

    def __init__(self, axes: Sequence[int] | None = None) -> None:
        self.axes = None if axes is None else tuple(axes)

    @classmethod
    def over(cls, x: Tensor, axes: Sequence[int]) -> Tensor:
        """The result over `axes` of `x`, from the default Op where that is the same, so that nodes merge."""
        return cls(None if x.ndim > 1 and tuple(axes) == (x.ndim - 1,) else axes)(x)

    def axes_of(self, x: Tensor | Array | np.ndarray) -> tuple[int, ...]:
        """The axes of `x` that make up one row."""
        return (x.ndim - 1,) if self.axes is None else self.axes

    def make_node(self, x: TensorLike) -> Apply:
        x = as_float(x)
        if self.axes is None and x.ndim == 0:
            raise ValueError(f"{self} needs a tensor with at least one axis, but {x} is a scalar.")
        return super().make_node(expand_dims(x, 0) if self.axes is None and x.ndim == 1 else x)

    def row_sum(self, x: Tensor) -> Tensor:
        """The sum of each row, ready to broadcast."""
        return reduce.sum(x, self.axes_of(x), keepdims=True)

    def __str__(self) -> str:
        return type(self).__name__ + ("" if self.axes is None else f"{{axis={list(self.axes)}}}")


class Softmax(Normalization):
    """`exp(x) / sum(exp(x))` for each row. An entry of -inf gives 0."""

    def lower(self, b: Builder, x: Array) -> Array:
        return _Exponentials(b, x, self.axes_of(x)).softmax()

    def compute(self, x: np.ndarray) -> np.ndarray:
        _, shifted, total = _reference(x, self.axes_of(x))
        return np.exp(shifted) / total

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [(g - self.row_sum(g * output)) * output]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        # The Jacobian is symmetric.
        return self.gradients(tangent_or_zero(inputs[0], eval_points[0]), self(*inputs), *inputs)


class LogSoftmax(Normalization):
    """`x - log(sum(exp(x)))` for each row."""

    def lower(self, b: Builder, x: Array) -> Array:
        return _Exponentials(b, x, self.axes_of(x)).logsoftmax()

    def compute(self, x: np.ndarray) -> np.ndarray:
        _, shifted, _ = _reference(x, self.axes_of(x))
        return shifted - _log_total(shifted, self.axes_of(x))

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [g - Softmax(self.axes)(x) * self.row_sum(g)]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        dx = tangent_or_zero(inputs[0], eval_points[0])
        return [dx - self.row_sum(Softmax(self.axes)(*inputs) * dx)]


class SoftmaxAndLog(Normalization):
    """Both `Softmax` and `LogSoftmax`, which then share their exponentials. Rewriting introduces it."""

    def lower(self, b: Builder, x: Array) -> list[Array]:
        shared = _Exponentials(b, x, self.axes_of(x))
        return [shared.softmax(), shared.logsoftmax()]

    def compute(self, x: np.ndarray) -> list[np.ndarray]:
        return [Softmax(self.axes).compute(x), LogSoftmax(self.axes).compute(x)]

    def gradients(self, g: list[Tensor], output: list[Tensor], x: Tensor) -> list[Tensor]:
        parts = zip([Softmax(self.axes), LogSoftmax(self.axes)], g, output)
        return [math.add(*[op.gradients(gy, y, x)[0] for op, gy, y in parts if not is_disconnected(gy)])]


class LogSumExp(reduce.Reduction):
    """`log(sum(exp(x)))`. That of nothing is -inf."""

    def make_node(self, x: TensorLike) -> Apply:
        return super().make_node(as_float(x))

    def lower(self, b: Builder, x: Array) -> Array:
        parts = _Exponentials(b, x, self.axes(x))
        logs = parts.log_totals()
        return b.map(logs.shape, x.dtype, lambda *i: logs[i] + parts.shift[i])

    def compute(self, x: np.ndarray) -> np.ndarray:
        shift, shifted, _ = _reference(x, self.axes(x))
        return np.squeeze(_log_total(shifted, self.axes(x)) + shift, self.axes(x))

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        # Equal infinities are a tie, and share the gradient. Their softmax would be NaN.
        limit = math.like(float(np.finfo(x.dtype).max), x)
        return [
            self.with_reduced_axes(g, x)
            * Softmax.over(math.minimum(math.maximum(x, -limit), limit), self.axes(x))
        ]


softmax_op, logsoftmax_op = Softmax(), LogSoftmax()
softmax_op.__doc__ = "The Op behind `softmax`, along the last axis."
logsoftmax_op.__doc__ = "The Op behind `logsoftmax`, along the last axis."


def softmax(c: TensorLike, axis: Axes = None) -> Tensor:
    """`exp(c) / sum(exp(c))` over `axis`. Without one that is the last, and a vector gives a row matrix."""
    x = as_tensor_variable(c)
    return softmax_op(x) if axis is None else Softmax.over(x, normalize_axes(axis, x.ndim))


def logsoftmax(c: TensorLike, axis: Axes = None) -> Tensor:
    """`log(softmax(c, axis))`, which stays finite where the softmax underflows."""
    x = as_tensor_variable(c)
    return logsoftmax_op(x) if axis is None else LogSoftmax.over(x, normalize_axes(axis, x.ndim))


def logsumexp(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x), axis))`, without overflow."""
    x = as_tensor_variable(x)
    axes = normalize_axes(axis, x.ndim)
    result = LogSumExp(axes)(x)
    return expand_dims(result, axes) if keepdims else result
