"""Reductions over any set of axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from graphc import ir
from graphc.graph.annotations import Axes, TensorLike
from graphc.graph.dtypes import (
    arithmetic_dtype,
    complex_dtypes,
    continuous_dtypes,
    dtype_name,
    float_dtypes,
    uint_dtypes,
    upcast,
)
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ir.array import flat_offset
from graphc.ops.base import TensorOp, zero_gradient
from graphc.ops.convert import as_tensor_variable, is_complex, normalize_axes
from graphc.ops.elemwise import math
from graphc.ops.elemwise.scaling import is_ordinary, running_product, split_float64, times_power_of_two
from graphc.ops.float16 import rounded_once
from graphc.ops.layers.moments import Moments
from graphc.ops.reductions.cumulative import product_of_others
from graphc.ops.shapes.shape import count_along, dimshuffle, expand_dims, extents, reshape, squeeze


class Reduction(TensorOp):
    """Combines the elements along `axis`, a tuple of axes or None for all. Those axes are dropped."""

    __props__: tuple[str, ...] = ("axis",)
    #: What combines two elements: its name in the IR, and NumPy's function.
    combiner: ClassVar[str]
    reference: ClassVar[np.ufunc]

    def __init__(self, axis: Axes = None) -> None:
        self.axis = None if axis is None else tuple(np.atleast_1d(np.asarray(axis)).astype(int).tolist())

    def axes(self, x: Tensor | Array | np.ndarray) -> tuple[int, ...]:
        """The reduced axes of `x`."""
        return normalize_axes(self.axis, x.ndim)

    def with_reduced_axes(self, reduced: Tensor, x: Tensor) -> Tensor:
        """A result with the reduced axes back, as broadcastable ones."""
        return expand_dims(reduced, self.axes(x))

    def compute(self, x: np.ndarray) -> np.ndarray:
        return self.reference.reduce(x, self.axes(x))

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [zero_gradient(x)]

    def __str__(self) -> str:
        return type(self).__name__ + ("" if self.axis is None else f"{{axis={list(self.axis)}}}")


class _Accumulation(Reduction):
    """Works in `acc_dtype`, and gives `dtype`. Both are wide by default."""

    __props__ = ("axis", "dtype", "acc_dtype")

    def __init__(
        self, axis: Axes = None, dtype: DTypeLike | None = None, acc_dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(axis)
        self.dtype, self.acc_dtype = (d if d is None else dtype_name(d) for d in (dtype, acc_dtype))

    def _dtypes(self, source: str) -> tuple[str, str]:
        """The dtype of the accumulator and that of the result, for elements of the dtype `source`."""
        wide = "float64" if source in float_dtypes else "uint64" if source in uint_dtypes else "int64"
        dtype = self.dtype or (source if source in float_dtypes else wide)
        if self.acc_dtype is None:
            return "float64" if dtype in float_dtypes else wide, dtype
        acc_dtype = arithmetic_dtype(self.acc_dtype)
        if upcast(source, acc_dtype) != acc_dtype and acc_dtype != wide:
            raise TypeError(f"An acc_dtype of {self.acc_dtype} would lose digits of {source} elements.")
        return acc_dtype, dtype

    def lower(self, b: Builder, x: Array) -> Array:
        acc_dtype, dtype = self._dtypes(x.dtype)
        total = b.reduce(self.combiner, x.shape, self.axes(x), acc_dtype, lambda *i: x[i])
        return b.map(total.shape, dtype, lambda *i: total[i])

    def compute(self, x: np.ndarray) -> np.ndarray:
        acc_dtype, dtype = self._dtypes(x.dtype.name)
        return self.reference.reduce(x, self.axes(x), acc_dtype).astype(dtype)


class Sum(_Accumulation):
    """The sum. Floats are added in float64, and integers in 64 bits."""

    combiner, reference = "add", np.add
    is_linear = True

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        if output.dtype not in float_dtypes:
            return [zero_gradient(x)]
        return [math.fill(x, self.with_reduced_axes(g, x))]


class Mean(Reduction):
    """The mean of floats. They are added in float64, and their sum need not fit."""

    is_linear = True

    def lower(self, b: Builder, x: Array) -> Array:
        axes = self.axes(x)
        count = ir.cast(ir.product(x.shape[axis] for axis in axes), "float64")
        scale = b.literal(np.ones(()))
        if x.dtype == "float64":
            # A power of 2 that is just below 1 / count.
            scale = b.map((), "float64", lambda: split_float64(count + 1)[0] / (count + 1) / 2)
        total = b.reduce("add", x.shape, axes, "float64", lambda *i: ir.cast(x[i], "float64") * scale[()])
        return b.map(total.shape, x.dtype, lambda *i: total[i] / (count * scale[()]))

    def compute(self, x: np.ndarray) -> np.ndarray:
        axes = self.axes(x)
        count = np.prod([x.shape[axis] for axis in axes])
        plain, scale = x.sum(axes, "float64") / count, 2.0**-64
        if np.isfinite(plain).all():
            return plain
        return np.where(np.isfinite(plain), plain, (x * np.float64(scale)).sum(axes) / (count * scale))

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        count = math.cast(count_along(x, self.axes(x)), arithmetic_dtype(g.dtype))
        return [math.fill(x, self.with_reduced_axes(math.cast(g / count, g.dtype), x))]


class Prod(_Accumulation):
    """The product. No part of it overflows or underflows, and its derivatives are exact at zeros too."""

    combiner, reference = "mul", np.multiply
    #: A product of this many factors between sqrt(1/2) and sqrt(2) cannot leave the range of float64.
    _SAFE_COUNT = 2000

    def lower(self, b: Builder, x: Array) -> Array:
        acc_dtype, dtype = self._dtypes(x.dtype)
        if x.dtype not in float_dtypes or acc_dtype not in float_dtypes:
            return super().lower(b, x)
        axes = self.axes(x)
        is_long = ir.product(x.shape[axis] for axis in axes) > self._SAFE_COUNT

        def total(combiner: str, term: Callable[[Expr], Expr], shape: ir.Shape = x.shape) -> Array:
            return b.reduce(combiner, shape, axes, "float64", lambda *i: term(ir.cast(x[i], "float64")))

        def parts(value: Expr) -> tuple[Expr, Expr]:
            return split_float64(ir.select(is_ordinary(value), abs(value), 1))

        # Signs, fractions and exponents are gathered apart. A 0, an infinity or a NaN goes with the signs.
        signs = total("mul", lambda v: ir.select(is_ordinary(v), math.sgn.scalar_op.express(v), v))
        fractions, exponents = total("mul", lambda v: parts(v)[0]), total("add", lambda v: parts(v)[1])
        # Very many fractions may leave the range too. Their logarithms show that, and then stand in.
        if_long = tuple(ir.select(is_long, n, 0) if axis in axes else n for axis, n in enumerate(x.shape))
        logs = total("add", lambda v: ir.call("log2", parts(v)[0]), if_long)

        def element(*i: Expr) -> Expr:
            is_lost = is_long & ~(abs(ir.call("log2", fractions[i]) - logs[i]) < 1e-9)
            whole = ir.select(is_lost, ir.primitive("rint", logs[i]), 0)
            fraction = ir.select(is_lost, ir.call("exp2", logs[i] - whole), fractions[i])
            return times_power_of_two(signs[i] * fraction, exponents[i] + whole)

        return b.map(signs.shape, dtype, element)

    def compute(self, x: np.ndarray) -> np.ndarray:
        acc_dtype, dtype = self._dtypes(x.dtype.name)
        if x.dtype.kind != "f" or acc_dtype not in float_dtypes or not x.size:
            return super().compute(x)
        return running_product(_rows(x, self.axes(x)))[..., -1].astype(dtype)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        if output.dtype not in float_dtypes:
            return [zero_gradient(x)]
        axes = list(self.axes(x))
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        moved = dimshuffle(x, kept + axes)
        rows = reshape(moved, [*extents(moved)[: len(kept)], count_along(x, axes)])
        found = math.cast(product_of_others(rows, expand_dims(g, -1)), output.dtype)
        return [dimshuffle(reshape(found, extents(moved)), np.argsort(kept + axes).tolist())]


def _rows(x: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """`x` with `axes` joined into one last axis."""
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: x.ndim - len(axes)], np.prod([x.shape[a] for a in axes], dtype=int))


class _Extreme(Reduction):
    def lower(self, b: Builder, x: Array) -> Array:
        axes = self.axes(x)
        message = "There is no {} of nothing: the shape is {}, and the axes are {}."
        b.require(ir.all_of(x.shape[a] > 0 for a in axes), ValueError, message, self.combiner, x.shape, axes)
        return b.reduce(self.combiner, x.shape, axes, x.dtype, lambda *i: x[i])

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        if output.dtype not in float_dtypes:
            return [zero_gradient(x)]
        best = self.with_reduced_axes(output, x)
        # Where the result is NaN, no element equals it, none loses to it, and the share is NaN.
        count = sum(math.eq(x, best), self.axes(x), arithmetic_dtype(g.dtype), keepdims=True)
        share = math.cast(self.with_reduced_axes(g, x) / math.nan_unless(count > 0, count), g.dtype)
        loses = x < best if self.combiner == "max" else x > best
        return [math.switch(loses, 0, share)]


class Max(_Extreme):
    """The maximum, or NaN if there is one. The elements of a tie share the gradient equally."""

    combiner, reference = "max", np.maximum


class Min(_Extreme):
    """The minimum, or NaN if there is one. The elements of a tie share the gradient equally."""

    combiner, reference = "min", np.minimum


class _Position(_Extreme):
    def lower(self, b: Builder, x: Array) -> Array:
        best, axes = super().lower(b, x), self.axes(x)

        def candidate(*i: Expr) -> Expr:
            wins = ir.equal(x[i], best[[at for axis, at in enumerate(i) if axis not in axes]])
            offset = flat_offset([i[axis] for axis in axes], [x.shape[axis] for axis in axes])
            is_nan = ~ir.equal(x[i], x[i])
            return ir.select(wins | is_nan, ir.cast(offset, "int64"), ir.identity_of("min", "int64"))

        return b.reduce("min", x.shape, axes, "int64", candidate)

    def compute(self, x: np.ndarray) -> np.ndarray:
        rows = _rows(x, self.axes(x))
        return rows.argmax(-1) if self.combiner == "max" else rows.argmin(-1)


class Argmax(_Position):
    """The position of the first maximum or NaN. Over several axes it counts in row-major order."""

    combiner = "max"


class Argmin(_Position):
    """The position of the first minimum or NaN. Over several axes it counts in row-major order."""

    combiner = "min"


class _Logical(Reduction):
    def lower(self, b: Builder, x: Array) -> Array:
        return b.reduce(self.combiner, x.shape, self.axes(x), "bool", lambda *i: x[i])


class All(_Logical):
    """Whether no element is 0."""

    combiner, reference = "min", np.logical_and


class Any_(_Logical):
    """Whether some element is not 0."""

    combiner, reference = "max", np.logical_or


def _reduce(
    op: type[Reduction], x: TensorLike, axis: Axes, keepdims: bool, *options: DTypeLike | None
) -> Tensor:
    x = as_tensor_variable(x)
    axes = normalize_axes(axis, x.ndim)
    result = op(None if len(axes) == x.ndim else axes, *options)(x)
    return expand_dims(result, axes) if keepdims else result


def _accumulated(
    op: type[_Accumulation], x: TensorLike, axis: Axes, keepdims: bool, *dtypes: DTypeLike | None
) -> Tensor:
    wanted = None if dtypes[0] is None else dtype_name(dtypes[0])
    if is_complex(x) or wanted in complex_dtypes:
        return _reduce(op, x if wanted is None else math.cast(x, wanted), axis, keepdims)
    return _reduce(op, x, axis, keepdims, *dtypes)


def sum(
    input: TensorLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    acc_dtype: DTypeLike | None = None,
) -> Tensor:
    """The sum over `axis`: one axis, several, or None for all."""
    return _accumulated(Sum, input, axis, keepdims, dtype, acc_dtype)


def prod(
    input: TensorLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    acc_dtype: DTypeLike | None = None,
    no_zeros_in_input: bool = False,
) -> Tensor:
    """The product over `axis`. `no_zeros_in_input` has no effect."""
    return _accumulated(Prod, input, axis, keepdims, dtype, acc_dtype)


def max(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The maximum over `axis`."""
    return _reduce(Max, x, axis, keepdims)


def min(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The minimum over `axis`."""
    return _reduce(Min, x, axis, keepdims)


def argmax(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The position of the first maximum over `axis`, as an int64."""
    return _reduce(Argmax, x, axis, keepdims)


def argmin(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The position of the first minimum over `axis`, as an int64."""
    return _reduce(Argmin, x, axis, keepdims)


def max_and_argmax(a: TensorLike, axis: Axes = None, keepdims: bool = False) -> list[Tensor]:
    """Both `max` and `argmax`."""
    return [max(a, axis, keepdims), argmax(a, axis, keepdims)]


def all(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Whether no element over `axis` is 0."""
    return _reduce(All, x, axis, keepdims)


def any(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Whether some element over `axis` is not 0."""
    return _reduce(Any_, x, axis, keepdims)


def ptp(a: TensorLike, axis: Axes = None) -> Tensor:
    """The maximum less the minimum over `axis`."""
    return max(a, axis) - min(a, axis)


def allclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `isclose` holds everywhere."""
    return all(math.isclose(a, b, rtol, atol, equal_nan))


def _float_dtype(x: Tensor) -> str:
    """The dtype of a statistic of `x`. As in NumPy, that of integers is float64."""
    return x.dtype if x.dtype in continuous_dtypes else "float64"


def mean(
    input: TensorLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    op: bool = False,
    keepdims: bool = False,
    acc_dtype: DTypeLike | None = None,
) -> Tensor:
    """The mean over `axis`, from a sum of `dtype`. That of integers is a float64. `op` has no effect."""
    x = as_tensor_variable(input)
    dtype = _float_dtype(x) if dtype is None else dtype_name(dtype)
    if dtype in complex_dtypes or (x.dtype in float_dtypes and dtype in float_dtypes and acc_dtype is None):
        return math.cast(_reduce(Mean, math.cast(x, upcast(x.dtype, dtype)), axis, keepdims), dtype)
    total = sum(math.cast(x, arithmetic_dtype(x.dtype)), axis, arithmetic_dtype(dtype), keepdims, acc_dtype)
    dtype = dtype if dtype in float_dtypes else "float64"
    count = count_along(x, normalize_axes(axis, x.ndim))
    return math.cast(total / math.cast(count, arithmetic_dtype(dtype)), dtype)


def _dispersion(input: TensorLike, axis: Axes, ddof: int, keepdims: bool, is_root: bool) -> Tensor:
    x = as_tensor_variable(input)
    if x.dtype in complex_dtypes:
        spreads = [_dispersion(part, axis, ddof, keepdims, is_root) for part in (x.real, x.imag)]
        return math.hypot(*spreads) if is_root else math.add(*spreads)
    x, axes = math.cast(x, _float_dtype(x)), normalize_axes(axis, x.ndim)
    # `Moments` gives the mean and the variance. With an epsilon, it also gives `sqrt(variance + epsilon)`.
    result = Moments(axes)(x, math.like(0, x))[2] if is_root else Moments(axes)(x)[1]
    if isinstance(ddof, Tensor) or ddof:
        count = math.cast(count_along(x, axes), x.dtype)
        correction = count / math.maximum(count - ddof, 0)
        result = result * (math.sqrt(correction) if is_root else correction)
    return result if keepdims else squeeze(result, axes)


@rounded_once
def var(
    input: TensorLike, axis: Axes = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False
) -> Tensor:
    """The variance over `axis`, divided by the count less `ddof`. It is always `corrected` for rounding."""
    return _dispersion(input, axis, ddof, keepdims, is_root=False)


@rounded_once
def std(
    input: TensorLike, axis: Axes = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False
) -> Tensor:
    """The square root of `var`, also where that does not fit. Where it is 0, so is its gradient."""
    return _dispersion(input, axis, ddof, keepdims, is_root=True)
