"""Finds distinct values, counts them, and encodes them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import overload

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.dtypes import dtype_name, float_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_integer, as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.indexing.gather import as_int64
from graphc.ops.indexing.nonzero import flatnonzero
from graphc.ops.indexing.subtensor import inc_subtensor, set_subtensor
from graphc.ops.reductions import reduce
from graphc.ops.reductions.cumulative import cumsum, diff
from graphc.ops.reductions.sorting import RowOrder
from graphc.ops.shapes.along import key_along, with_axis
from graphc.ops.shapes.create import arange, ones, zeros, zeros_like
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import dimshuffle, extent, flatten, shape_padright


@overload
def unique(x: TensorLike, *, axis: int | None = None) -> Tensor: ...
@overload
def unique(
    x: TensorLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Tensor | list[Tensor]: ...
def unique(
    x: TensorLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Tensor | list[Tensor]:
    """The distinct elements of the flattened `x`, or its distinct slices along `axis`, in rising order.

    With options, a list that goes on with: where each first occurs, which of them each element or slice is,
    and how often each occurs. All NaN elements count as one value, but slices that hold a NaN differ.
    """
    x, axis = with_axis(x, axis)
    rows = flatten(dimshuffle(x, [axis, *[other for other in range(x.ndim) if other != axis], "x"]), 2)
    order, length = RowOrder()(rows), extent(x, axis)
    earlier, later = rows[order[:-1]], rows[order[1:]]
    differs = math.neq(earlier, later) & ~math.isnan(earlier) if x.ndim == 1 else math.neq(earlier, later)
    is_new = set_subtensor(ones([length], "bool")[1:], reduce.any(differs, 1))
    starts = flatnonzero(is_new)
    results = [x[key_along(axis, order[starts])]]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        results.append(set_subtensor(zeros_like(order)[order], cumsum(is_new) - 1))
    if return_counts:
        results.append(diff(join(0, starts, [length])))
    return results if len(results) > 1 else results[0]


@dataclass
class Unique:
    """`Unique(options)(x)` is `unique(x, options)`."""

    return_index: bool = False
    return_inverse: bool = False
    return_counts: bool = False
    axis: int | None = None

    def __call__(self, x: TensorLike) -> Tensor | list[Tensor]:
        return unique(x, self.return_index, self.return_inverse, self.return_counts, self.axis)


def bincount(
    x: TensorLike,
    weights: TensorLike | None = None,
    minlength: IntLike | None = None,
    assert_nonneg: bool = False,
) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in the vector `x`, or the sum of the `weights` where it does.

    The result has the dtype of the weights, else of `x`; integers of less than 32 bits become int64.
    A negative element is a ValueError, whatever `assert_nonneg` says.
    """
    x = as_tensor_variable(x)
    if x.ndim != 1:
        raise TypeError(f"bincount counts the elements of a vector, but {x} has {x.ndim} dimensions.")
    weights = as_tensor_variable(np.ones((), x.dtype) if weights is None else weights)
    bins = as_int64(x, "The elements to count")
    bins = checked(bins, bins >= 0, "bincount cannot count negative elements.")
    least = math.as_int64_scalar(0 if minlength is None else minlength, "minlength")
    wide = "float64" if weights.dtype in float_dtypes else "int64"
    totals = inc_subtensor(zeros([reduce.max(join(0, bins + 1, [least]))], wide)[bins], weights)
    is_narrow = wide == "int64" and np.dtype(weights.dtype).itemsize < 4
    return totals if is_narrow else math.cast(totals, weights.dtype)


def to_one_hot(y: TensorLike, nb_class: IntLike, dtype: DTypeLike | None = None) -> Tensor:
    """For each label of `y`, a row of `nb_class` zeros with a one at that label. By default of floatX."""
    classes = arange(as_integer(nb_class, "nb_class"))
    # Indexing checks the labels, and wraps the negative ones.
    labels = classes[as_int64(y, "Labels")]
    return math.cast(math.eq(shape_padright(labels), classes), dtype_name(dtype))
