"""Weighted means, quantiles, covariances and histograms."""

from collections.abc import Callable

import numpy as np

from graphc.array_functions import reductions
from graphc.array_functions.calculus import between
from graphc.array_functions.shapes import at_least, moveaxis
from graphc.array_functions.table import (
    ArrayLike,
    Axes,
    DType,
    Integer,
    Operand,
    Unsupported,
    as_operand,
    converted,
    floating,
    in_double,
    in_numpy,
    is_python_number,
    one_of,
)
from graphc.array_functions.ufuncs import isfinite
from graphc.graph.dtypes import float_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.convert import is_complex, normalize_axes
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import like, switch
from graphc.ops.indexing.gather import take_along_axis
from graphc.ops.reductions import counting, reduce
from graphc.ops.reductions.cumulative import diff
from graphc.ops.reductions.sorting import searchsorted, sort
from graphc.ops.shapes.diagonals import diagonal
from graphc.ops.shapes.grids import linspace
from graphc.ops.shapes.join import join
from graphc.ops.shapes.rearrange import pad
from graphc.ops.shapes.shape import (
    expand_dims,
    extent,
    extents,
    flatten,
    reshape,
    shape_padright,
    specify_shape,
    squeeze,
)


@in_numpy
def average(
    a: Operand,
    axis: Axes = None,
    weights: Operand | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """The weighted mean, and with `returned` the sum of the weights."""
    if weights is None:
        mean = reductions.mean(a, axis, keepdims=keepdims)
        total = math.cast(extent(reductions.as_rows(a, axis), -1), mean.dtype)
    else:
        if weights.ndim != a.ndim:
            if axis is None or weights.ndim != np.size(axis):
                raise TypeError("The weights must have the shape of `a`, or of those of its axes in `axis`.")
            weights = moveaxis(shape_padright(weights, a.ndim - weights.ndim), range(weights.ndim), axis)
        weights = math.fill(a, math.cast(weights, np.result_type(floating(a).dtype, weights.dtype)))
        total = reduce.sum(weights, axis, keepdims=keepdims)
        total = checked(total, math.neq(total, 0), "The weights sum to 0.", ZeroDivisionError)
        mean = reduce.sum(a * weights, axis, keepdims=keepdims) / total
    return (mean, math.fill(mean, total)) if returned else mean


#: For each method, the place among the sorted elements that it reads in place of the exact one.
_PLACES: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda place: place,
    "lower": math.floor,
    "higher": math.ceil,
    "nearest": math.round_half_to_even,
    "midpoint": lambda place: (math.floor(place) + math.ceil(place)) / 2,
}


def _quantiles(x: Tensor, q: Tensor, axis: Axes, method: str, keepdims: bool, skips_nan: bool) -> Tensor:
    """The quantiles, with the axes of `q` first. Those that are interpolated are float64."""
    one_of("method", method, *_PLACES)
    q = checked(math.cast(q, "float64"), (q >= 0) & (q <= 1), "A quantile must lie between 0 and 1.")
    # Sorting puts each NaN last.
    rows = sort(reductions.as_rows(x, axis))
    count = reduce.sum(~math.isnan(rows), -1, keepdims=True)
    has_nan = count < extent(rows, -1)
    if not rows.type.shape[-1] and method in ("linear", "midpoint"):
        # The median of nothing is NaN.
        rows = pad(floating(rows), [(0, 0)] * (rows.ndim - 1) + [(0, 1)], constant_values=np.nan)
    place = _PLACES[method](math.maximum(count - 1, 0) * flatten(q))
    low, high = (take_along_axis(rows, math.cast(end(place), "int64"), -1) for end in (math.floor, math.ceil))
    values = low
    if method in ("linear", "midpoint"):
        values = between(math.cast(low, "float64"), math.cast(high, "float64"), place - math.floor(place))
    if x.dtype in float_dtypes and not skips_nan:
        values = switch(has_nan, like(np.nan, values), values)
    values = reshape(moveaxis(values, -1, 0), [*extents(q), *extents(rows)[:-1]])
    return expand_dims(values, [q.ndim + i for i in normalize_axes(axis, x.ndim)]) if keepdims else values


def _enter_quantile(name: str, whole: int, skips_nan: bool) -> None:
    """Enters a function for quantiles, whose `q` runs from 0 to `whole`."""

    def quantile(
        a: Operand,
        q: ArrayLike,
        axis: Axes = None,
        out: Unsupported = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Unsupported = None,
    ) -> Tensor:
        """The value below which the share `q` of the elements lies."""
        shares = math.cast(as_operand(q), "float64") / whole
        values = _quantiles(a, shares, axis, method, keepdims, skips_nan)
        if method not in ("linear", "midpoint"):
            return values
        asked = "float16" if is_python_number(q) else floating(as_operand(q)).dtype
        return math.cast(values, np.result_type(floating(a).dtype, asked))

    quantile.__name__ = name
    in_numpy(quantile)


def _enter_median(name: str, skips_nan: bool) -> None:
    def median(
        a: Operand,
        axis: Axes = None,
        out: Unsupported = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Tensor:
        """The middle element, or the mean of the middle two."""
        return math.cast(
            _quantiles(a, as_operand(0.5), axis, "linear", keepdims, skips_nan), floating(a).dtype
        )

    median.__name__ = name
    in_numpy(median)


for _prefix in ("", "nan"):
    _enter_quantile(f"{_prefix}quantile", 1, skips_nan=bool(_prefix))
    _enter_quantile(f"{_prefix}percentile", 100, skips_nan=bool(_prefix))
    _enter_median(f"{_prefix}median", skips_nan=bool(_prefix))


def _covariances(m: Tensor, y: Tensor | None, rowvar: bool, ddof: int, dtype: DType) -> Tensor:
    parts = [
        in_double(part) if dtype is None else math.cast(part, dtype) for part in (m, y) if part is not None
    ]
    rows = join(0, *[part.T if part.ndim == 2 and not rowvar else at_least(part, 2) for part in parts])
    centred = rows - reduce.mean(rows, 1, keepdims=True)
    return centred @ centred.conj().T / math.cast(math.maximum(extent(rows, 1) - ddof, 0), rows.dtype)


@in_numpy
def cov(
    m: Operand,
    y: Operand | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Unsupported = None,
    aweights: Unsupported = None,
    *,
    dtype: DType = None,
) -> Tensor:
    """The covariance matrix of the rows, or of the columns. That of one vector is a scalar."""
    return squeeze(_covariances(m, y, rowvar, int(not bias) if ddof is None else ddof, dtype))


@in_numpy
def corrcoef(x: Operand, y: Operand | None = None, rowvar: bool = True, *, dtype: DType = None) -> Tensor:
    """The correlation matrix of the rows, or of the columns."""
    covariances = _covariances(x, y, rowvar, 1, dtype)
    deviations = math.sqrt(diagonal(covariances).real)
    found = covariances / deviations[:, None] / deviations
    return squeeze(found if is_complex(found) else math.clip(found, -1, 1))


@in_numpy
def bincount(x: Operand, /, weights: Operand | None = None, minlength: Integer = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs, or the sum of the weights where it does."""
    return counting.bincount(x, np.int64(1) if weights is None else math.cast(weights, "float64"), minlength)


@in_numpy
def digitize(x: Operand, bins: Operand, right: bool = False) -> Tensor:
    """The bin of each element, for edges that rise or fall."""
    rises, falls = reduce.all(bins[1:] >= bins[:-1]), reduce.all(bins[1:] <= bins[:-1])
    bins = checked(bins, rises | falls, "The bins must rise or fall throughout.")
    places = searchsorted(switch(rises, bins, bins[::-1]), x, "left" if right else "right")
    return switch(rises, places, extent(bins, 0) - places)


@in_numpy
def histogram_bin_edges(
    a: Operand, bins: ArrayLike = 10, range: Operand | None = None, weights: Operand | None = None
) -> Tensor:
    """The given edges, or those of so many equal bins that cover `range` or the elements."""
    if isinstance(bins, str):
        raise TypeError(f"bins={bins!r} is not supported for variables. Give a number of bins, or edges.")
    if (bins := as_operand(bins)).ndim:
        return checked(bins, bins[1:] >= bins[:-1], "The edges of the bins must rise.")
    # No elements lie between 0 and 1.
    spanning = join(0, math.cast(flatten(a), "float64"), as_operand([0.0, 1.0])[: 2 * math.eq(a.size, 0)])
    ends = (reduce.min(spanning), reduce.max(spanning)) if range is None else (range[0], range[1])
    low, high = (math.cast(end, "float64") for end in ends)
    is_valid = isfinite(low) & isfinite(high) & (low <= high) & (bins > 0)
    margin = checked(
        math.eq(low, high) * like(0.5, low), is_valid, "There must be bins, over a finite range."
    )
    return linspace(low - margin, high + margin, bins + 1, dtype=floating(a).dtype)


@in_numpy
def histogram(
    a: Operand,
    bins: ArrayLike = 10,
    range: Operand | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Tensor, Tensor]:
    """The count or the weight in each bin, and the edges. Only the last bin holds its right edge."""
    edges, x = histogram_bin_edges(a, bins, range), flatten(a)
    count = extent(edges, 0)
    is_on_last_edge = reduce.any(math.eq(x[:, None], edges[None, -1:]), 1)
    # Place 0 is below all bins, and the last place above them.
    places = switch(is_on_last_edge, count - 1, searchsorted(edges, x, "right"))
    totals = counting.bincount(places, None if weights is None else flatten(weights), count)[1:count]
    totals = specify_shape(totals, [math.maximum(count - 1, 0)])
    if density:
        return totals / math.cast(diff(edges), "float64") / reduce.sum(totals), edges
    return converted(totals, None if weights is None else weights.dtype), edges
