"""Totals, extremes and moments over axes, running totals, and their forms that skip NaN."""

import functools
from collections.abc import Callable

import numpy as np

from graphc.array_functions.table import (
    ArrayLike,
    Axes,
    DType,
    Operand,
    Unsupported,
    also_named,
    as_operand,
    converted,
    floating,
    in_double,
    in_numpy,
)
from graphc.graph.dtypes import arithmetic_dtype, continuous_dtypes, float_dtypes, part_dtype
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.convert import normalize_axes
from graphc.ops.elemwise import math
from graphc.ops.reductions import cumulative, reduce
from graphc.ops.shapes.along import with_axis
from graphc.ops.shapes.create import alloc
from graphc.ops.shapes.join import join
from graphc.ops.shapes.rearrange import pad
from graphc.ops.shapes.shape import dimshuffle, expand_dims, extent, product_of, reshape


def as_rows(x: Tensor, axis: Axes, initial: ArrayLike | None = None) -> Tensor:
    """`x` with the given axes joined into a last one, which starts with `initial` if that is given."""
    axes = normalize_axes(axis, x.ndim)
    kept = [other for other in range(x.ndim) if other not in axes]
    outer = [extent(x, other) for other in kept]
    rows = reshape(dimshuffle(x, [*kept, *axes]), [*outer, product_of([extent(x, i) for i in axes])])
    if initial is None:
        return rows
    return join(-1, alloc(math.cast(as_operand(initial), x.dtype), *outer, 1), rows)


def _reduced(
    reduction: Callable[..., Tensor], x: Tensor, axis: Axes, keepdims: bool, initial: ArrayLike | None
) -> Tensor:
    if initial is None:
        return reduction(x, axis, keepdims=keepdims)
    total = reduction(as_rows(x, axis, initial), -1)
    return expand_dims(total, normalize_axes(axis, x.ndim)) if keepdims else total


def _as_terms(x: Tensor, dtype: DType) -> Tensor:
    """`x` in the dtype of its total. By default, integers take 64 bits."""
    return math.cast(x, np.sum(np.ones(0, x.dtype)).dtype if dtype is None else dtype)


@in_numpy
def sum(
    a: Operand,
    axis: Axes = None,
    dtype: DType = None,
    out: Unsupported = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: Unsupported = True,
) -> Tensor:
    """The sum."""
    terms = _as_terms(a, dtype)
    return math.cast(_reduced(reduce.sum, terms, axis, keepdims, initial), terms.dtype)


@in_numpy
def prod(
    a: Operand,
    axis: Axes = None,
    dtype: DType = None,
    out: Unsupported = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: Unsupported = True,
) -> Tensor:
    """The product."""
    factors = _as_terms(a, dtype)
    return math.cast(_reduced(reduce.prod, factors, axis, keepdims, initial), factors.dtype)


@in_numpy
def max(
    a: Operand,
    axis: Axes = None,
    out: Unsupported = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: Unsupported = True,
) -> Tensor:
    """The maximum."""
    return _reduced(reduce.max, a, axis, keepdims, initial)


@in_numpy
def min(
    a: Operand,
    axis: Axes = None,
    out: Unsupported = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: Unsupported = True,
) -> Tensor:
    """The minimum."""
    return _reduced(reduce.min, a, axis, keepdims, initial)


also_named("amax", max)
also_named("amin", min)


@in_numpy
def ptp(a: Operand, axis: Axes = None, out: Unsupported = None, keepdims: bool = False) -> Tensor:
    """The maximum less the minimum."""
    return reduce.max(a, axis, keepdims) - reduce.min(a, axis, keepdims)


@in_numpy
def argmax(a: Operand, axis: int | None = None, out: Unsupported = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first maximum."""
    return reduce.argmax(a, axis, keepdims)


@in_numpy
def argmin(a: Operand, axis: int | None = None, out: Unsupported = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first minimum."""
    return reduce.argmin(a, axis, keepdims)


@in_numpy
def all(
    a: Operand,
    axis: Axes = None,
    out: Unsupported = None,
    keepdims: bool = False,
    *,
    where: Unsupported = True,
) -> Tensor:
    """Whether no element is 0."""
    return reduce.all(a, axis, keepdims)


@in_numpy
def any(
    a: Operand,
    axis: Axes = None,
    out: Unsupported = None,
    keepdims: bool = False,
    *,
    where: Unsupported = True,
) -> Tensor:
    """Whether some element is not 0."""
    return reduce.any(a, axis, keepdims)


@in_numpy
def count_nonzero(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The number of elements that are not 0."""
    return reduce.sum(math.neq(a, 0), axis, keepdims=keepdims)


@in_numpy
def mean(
    a: Operand,
    axis: Axes = None,
    dtype: DType = None,
    out: Unsupported = None,
    keepdims: bool = False,
    *,
    where: Unsupported = True,
) -> Tensor:
    """The arithmetic mean."""
    return converted(reduce.mean(converted(a, dtype), axis, keepdims=keepdims), dtype)


def _as_samples(x: Tensor, dtype: DType) -> tuple[Tensor, str]:
    """`x` in the dtype in which its variance is computed, and the dtype of the result."""
    if dtype is not None and np.dtype(dtype).name not in continuous_dtypes:
        raise TypeError(f"The dtype must be a float, not {np.dtype(dtype)}.")
    x = floating(converted(x, dtype))
    return math.cast(x, arithmetic_dtype(x.dtype)), x.dtype


def _lost_degrees(ddof: float, correction: float | None) -> float:
    if correction is not None and ddof:
        raise ValueError("correction is another name for ddof. Give only one of them.")
    return ddof if correction is None else correction


def _spread(x: Tensor, axis: Axes, dtype: DType, ddof: float, keepdims: bool, is_root: bool) -> Tensor:
    x, dtype = _as_samples(x, dtype)
    spread = (reduce.std if is_root else reduce.var)(x, axis, keepdims=keepdims)
    if ddof:
        count = math.cast(product_of([extent(x, i) for i in normalize_axes(axis, x.ndim)]), "float64")
        factor = count / math.maximum(count - as_operand(ddof), 0)
        spread = spread * math.cast(math.sqrt(factor) if is_root else factor, spread.dtype)
    return math.cast(spread, part_dtype(dtype))


@in_numpy
def var(
    a: Operand,
    axis: Axes = None,
    dtype: DType = None,
    out: Unsupported = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Unsupported = True,
    mean: Unsupported = None,
    correction: float | None = None,
) -> Tensor:
    """The variance. Its divisor is the count less `ddof`."""
    return _spread(a, axis, dtype, _lost_degrees(ddof, correction), keepdims, is_root=False)


@in_numpy
def std(
    a: Operand,
    axis: Axes = None,
    dtype: DType = None,
    out: Unsupported = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Unsupported = True,
    mean: Unsupported = None,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`."""
    return _spread(a, axis, dtype, _lost_degrees(ddof, correction), keepdims, is_root=True)


@in_numpy
def cumsum(a: Operand, axis: int | None = None, dtype: DType = None, out: Unsupported = None) -> Tensor:
    """The running sum along `axis`, or of the flattened `a`."""
    return converted(cumulative.cumsum(_as_terms(a, dtype), axis), dtype)


@in_numpy
def cumprod(a: Operand, axis: int | None = None, dtype: DType = None, out: Unsupported = None) -> Tensor:
    """The running product along `axis`, or of the flattened `a`."""
    return converted(cumulative.cumprod(_as_terms(a, dtype), axis), dtype)


def _preceded(x: Tensor, axis: int | None, first: int | None) -> tuple[Tensor, int]:
    """`x` with `first` in front of each line, if that is given, and the axis of the lines."""
    if axis is None and x.ndim > 1:
        raise ValueError("An array of several axes needs an `axis`.")
    x, along = with_axis(x, axis)
    widths = [(int(other == along), 0) for other in range(x.ndim)]
    return x if first is None else pad(x, widths, constant_values=first), along


@in_numpy
def cumulative_sum(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DType = None,
    out: Unsupported = None,
    include_initial: bool = False,
) -> Tensor:
    """`cumsum`, which with `include_initial` starts at 0."""
    return cumsum(*_preceded(x, axis, 0 if include_initial else None), dtype)


@in_numpy
def cumulative_prod(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DType = None,
    out: Unsupported = None,
    include_initial: bool = False,
) -> Tensor:
    """`cumprod`, which with `include_initial` starts at 1."""
    return cumprod(*_preceded(x, axis, 1 if include_initial else None), dtype)


# The forms that skip NaN


def _without_nan(x: Tensor, value: float) -> Tensor:
    return math.switch(math.isnan(x), math.like(value, x), x) if x.dtype in continuous_dtypes else x


def _with_nan_as(value: float, name: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Enters under `name` the form of `function` that takes each NaN for `value`."""

    @functools.wraps(function)
    def skipping(a: ArrayLike, *arguments: object, **options: object) -> Tensor:
        return function(_without_nan(as_operand(a), value), *arguments, **options)

    also_named(name, skipping)
    return skipping


nansum, nancumsum = _with_nan_as(0, "nansum", sum), _with_nan_as(0, "nancumsum", cumsum)
nanprod, nancumprod = _with_nan_as(1, "nanprod", prod), _with_nan_as(1, "nancumprod", cumprod)


def _nan_if_none(extreme: Tensor, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    if x.dtype not in float_dtypes:
        return extreme
    return math.switch(reduce.all(math.isnan(x), axis, keepdims), math.like(np.nan, x), extreme)


@in_numpy
def nanmax(
    a: Operand,
    axis: Axes = None,
    out: Unsupported = None,
    keepdims: bool = False,
    initial: Unsupported = None,
    where: Unsupported = True,
) -> Tensor:
    """The maximum of the elements that are not NaN."""
    return _nan_if_none(reduce.max(_without_nan(a, -np.inf), axis, keepdims), a, axis, keepdims)


@in_numpy
def nanmin(
    a: Operand,
    axis: Axes = None,
    out: Unsupported = None,
    keepdims: bool = False,
    initial: Unsupported = None,
    where: Unsupported = True,
) -> Tensor:
    """The minimum of the elements that are not NaN."""
    return _nan_if_none(reduce.min(_without_nan(a, np.inf), axis, keepdims), a, axis, keepdims)


def _having_numbers(x: Tensor, axis: Axes) -> Tensor:
    return checked(x, ~reduce.all(math.isnan(x), axis), "All elements of a slice are NaN.")


@in_numpy
def nanargmax(
    a: Operand, axis: int | None = None, out: Unsupported = None, *, keepdims: bool = False
) -> Tensor:
    """The position of the first maximum of the elements that are not NaN."""
    return reduce.argmax(_without_nan(_having_numbers(a, axis), -np.inf), axis, keepdims)


@in_numpy
def nanargmin(
    a: Operand, axis: int | None = None, out: Unsupported = None, *, keepdims: bool = False
) -> Tensor:
    """The position of the first minimum of the elements that are not NaN."""
    return reduce.argmin(_without_nan(_having_numbers(a, axis), np.inf), axis, keepdims)


def _count_of_numbers(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return math.cast(reduce.sum(~math.isnan(x), axis, keepdims=keepdims), part_dtype(x.dtype))


@in_numpy
def nanmean(
    a: Operand,
    axis: Axes = None,
    dtype: DType = None,
    out: Unsupported = None,
    keepdims: bool = False,
    *,
    where: Unsupported = True,
) -> Tensor:
    """The mean of the elements that are not NaN."""
    x, dtype = _as_samples(a, dtype)
    x = in_double(x)
    return math.cast(nansum(x, axis, keepdims=keepdims) / _count_of_numbers(x, axis, keepdims), dtype)


@in_numpy
def nanvar(
    a: Operand,
    axis: Axes = None,
    dtype: DType = None,
    out: Unsupported = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Unsupported = True,
    mean: Unsupported = None,
    correction: float | None = None,
) -> Tensor:
    """The variance of the elements that are not NaN."""
    x, dtype = _as_samples(a, dtype)
    x = in_double(x)
    centred = math.switch(math.isnan(x), 0, x - nanmean(x, axis, keepdims=True))
    degrees = _count_of_numbers(x, axis, keepdims) - as_operand(_lost_degrees(ddof, correction))
    squares = reduce.sum(math.sqr(abs(centred)), axis, keepdims=keepdims)
    return math.cast(squares / math.switch(degrees > 0, degrees, np.float64(np.nan)), part_dtype(dtype))


@in_numpy
def nanstd(
    a: Operand,
    axis: Axes = None,
    dtype: DType = None,
    out: Unsupported = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Unsupported = True,
    mean: Unsupported = None,
    correction: float | None = None,
) -> Tensor:
    """The square root of `nanvar`."""
    x, dtype = _as_samples(a, dtype)
    return math.cast(
        math.sqrt(nanvar(in_double(x), axis, None, None, ddof, keepdims, correction=correction)),
        part_dtype(dtype),
    )
