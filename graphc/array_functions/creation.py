"""Functions that make an array or convert one, and those that ask about dtypes.

A variable has no layout in memory and no subclass, so `order`, `copy` and `subok` cannot change a value.
NumPy sends a function that takes no array here when it is given `like=x`.
"""

import functools

import numpy as np
from numpy.typing import DTypeLike

from graphc.array_functions.shapes import moveaxis
from graphc.array_functions.table import (
    ArrayLike,
    DType,
    Integer,
    Operand,
    Shape,
    Unsupported,
    also_named,
    as_operand,
    converted,
    in_numpy,
    one_of,
    promoted,
)
from graphc.graph.dtypes import complex_dtypes
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.ops.control.checks import checked
from graphc.ops.convert import constant
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import pad_rank
from graphc.ops.shapes import create, diagonals, grids
from graphc.ops.shapes.along import lying_along
from graphc.ops.shapes.broadcast import broadcast_to
from graphc.ops.shapes.shape import expand_dims, extent, extents, flatten, shape_padright


@in_numpy
def array(
    object: Operand,
    dtype: DType = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Tensor:
    """A tensor of the elements of `object`, which may be nested lists of variables."""
    return pad_rank(converted(object, dtype), max(ndmin, object.ndim))


@in_numpy
def asarray(
    a: Operand,
    dtype: DType = None,
    order: str | None = None,
    *,
    device: Unsupported = None,
    copy: bool | None = None,
) -> Tensor:
    """The same as `array`."""
    return converted(a, dtype)


also_named("asanyarray", asarray)


@in_numpy
def copy(a: Operand, order: str = "K", subok: bool = False) -> Tensor:
    """A new variable that equals `a`."""
    return math.identity(a)


@in_numpy
def astype(x: Operand, dtype: DType, /, *, copy: bool = True, device: Unsupported = None) -> Tensor:
    """`x` converted to `dtype`."""
    return math.cast(x, np.dtype(dtype))


@in_numpy
def full(
    shape: Shape, fill_value: Operand, dtype: DType = None, order: str = "C", *, device: Unsupported = None
) -> Tensor:
    """An array of `shape` that holds `fill_value` everywhere."""
    return create.full(shape, fill_value, dtype)


@in_numpy
def zeros(shape: Shape, dtype: DType = None, order: str = "C", *, device: Unsupported = None) -> Tensor:
    """An array of zeros."""
    return create.zeros(shape, np.dtype(dtype))


@in_numpy
def ones(shape: Shape, dtype: DType = None, order: str = "C", *, device: Unsupported = None) -> Tensor:
    """An array of ones."""
    return create.ones(shape, np.dtype(dtype))


@in_numpy
def full_like(
    a: Operand,
    fill_value: Operand,
    dtype: DType = None,
    order: str = "K",
    subok: bool = True,
    shape: Shape | None = None,
    *,
    device: Unsupported = None,
) -> Tensor:
    """`fill_value` everywhere, by default in the shape and the dtype of `a`."""
    # A constant stays one, so that the result is known to be uniform.
    convert = constant if isinstance(fill_value, TensorConstant) else math.cast
    value = convert(fill_value, dtype=a.dtype if dtype is None else dtype)
    if shape is None and value.ndim == 0:
        return math.fill(a, value)
    return broadcast_to(value, extents(a) if shape is None else shape)


@in_numpy
def zeros_like(
    a: Operand,
    dtype: DType = None,
    order: str = "K",
    subok: bool = True,
    shape: Shape | None = None,
    *,
    device: Unsupported = None,
) -> Tensor:
    """Zeros, by default in the shape and the dtype of `a`."""
    return full_like(a, 0, dtype, shape=shape)


@in_numpy
def ones_like(
    a: Operand,
    dtype: DType = None,
    order: str = "K",
    subok: bool = True,
    shape: Shape | None = None,
    *,
    device: Unsupported = None,
) -> Tensor:
    """Ones, by default in the shape and the dtype of `a`."""
    return full_like(a, 1, dtype, shape=shape)


also_named("empty", zeros)
also_named("empty_like", zeros_like)


@in_numpy
def eye(
    N: Integer,
    M: Integer | None = None,
    k: Integer = 0,
    dtype: DType = float,
    order: str = "C",
    *,
    device: Unsupported = None,
) -> Tensor:
    """A matrix with ones on diagonal `k`."""
    return diagonals.eye(N, M, k, np.dtype(dtype))


@in_numpy
def identity(n: Integer, dtype: DType = None) -> Tensor:
    """The identity matrix."""
    return eye(n, dtype=dtype)


@in_numpy
def tri(N: Integer, M: Integer | None = None, k: Integer = 0, dtype: DType = float) -> Tensor:
    """A matrix with ones on and below diagonal `k`."""
    return diagonals.tri(N, M, k, np.dtype(dtype))


@in_numpy
def tril(m: Operand, k: Integer = 0) -> Tensor:
    """`m` with zeros above diagonal `k`."""
    return diagonals.tril(m, k)


@in_numpy
def triu(m: Operand, k: Integer = 0) -> Tensor:
    """`m` with zeros below diagonal `k`."""
    return diagonals.triu(m, k)


@in_numpy
def diag(v: Operand, k: Integer = 0) -> Tensor:
    """The matrix that has the vector `v` on diagonal `k`, or that diagonal of the matrix `v`."""
    return diagonals.diag(v, k)


@in_numpy
def diagflat(v: Operand, k: Integer = 0) -> Tensor:
    """The matrix that has the elements of `v` on diagonal `k`."""
    return diagonals.diag(flatten(v), k)


@in_numpy
def vander(x: Operand, N: Integer | None = None, increasing: bool = False) -> Tensor:
    """The powers of each element of the vector `x`, in a row."""
    exponents = create.arange(extent(x, 0) if N is None else N)
    return shape_padright(x) ** (exponents if increasing else exponents[::-1])


@in_numpy
def arange(
    start: Operand,
    stop: Operand | None = None,
    step: ArrayLike = 1,
    dtype: DType = None,
    *,
    device: Unsupported = None,
) -> Tensor:
    """The values from `start` up to but without `stop`."""
    step = as_operand(step)
    wide = np.result_type("int64", *[x.dtype for x in (start, stop, step) if x is not None])
    return create.arange(start, stop, step, wide if dtype is None else dtype)


@in_numpy
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Integer = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType = None,
    axis: int = 0,
    *,
    device: Unsupported = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """`num` evenly spaced values, and with `retstep` their distance."""
    first, last, _ = promoted(start, stop, 0.0)
    values = moveaxis(
        grids.linspace(first, last, num, endpoint, first.dtype if dtype is None else dtype), 0, axis
    )
    if not retstep:
        return values
    steps = num - 1 if endpoint else num
    if isinstance(steps, int) and steps < 1:
        return values, (last - first).real * np.nan
    steps = math.cast(steps, first.real.dtype)
    return values, (last - first) / math.switch(steps > 0, steps, math.like(np.nan, steps))


@in_numpy
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Integer = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DType = None,
    axis: int = 0,
) -> Tensor:
    """`base` to the power of `num` evenly spaced values."""
    base, exponents = promoted(base, linspace(start, stop, num, endpoint))
    exponents = expand_dims(exponents, range(1, base.ndim - exponents.ndim + 2))
    return converted(moveaxis(base**exponents, 0, axis), dtype)


@in_numpy
def geomspace(
    start: Operand,
    stop: Operand,
    num: Integer = 50,
    endpoint: bool = True,
    dtype: DType = None,
    axis: int = 0,
) -> Tensor:
    """`num` values of which each is the same multiple of the one before."""
    first, last = math.cast(start, "float64"), math.cast(stop, "float64")
    sign = checked(math.sgn(first), math.neq(first, 0) & math.neq(last, 0), "The bounds cannot be 0.")
    values = sign * logspace(math.log10(first * sign), math.log10(last * sign), num, endpoint)
    at = lying_along(create.arange(num), 0, values.ndim)
    values = math.switch(math.eq(at, 0), first, math.switch(math.eq(at, num - 1) & endpoint, last, values))
    return converted(moveaxis(values, 0, axis), dtype)


@in_numpy
def meshgrid(
    *xi: Operand, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    """The coordinates of each point of a grid, from those along each axis."""
    one_of("indexing", indexing, "xy", "ij")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [lying_along(flatten(x), axis, len(xi)) for x, axis in zip(xi, axes)]
    if sparse:
        return tuple(lines)
    model = functools.reduce(math.fill, lines)
    return tuple(math.fill(model, line) for line in lines)


def _dtype_of(value: object) -> DTypeLike:
    return np.dtype(value.dtype) if isinstance(value, Tensor) else value  # type: ignore[return-value]


@in_numpy
def result_type(*arrays_and_dtypes: object) -> np.dtype:
    """The dtype that NumPy's promotion gives."""
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


@in_numpy
def can_cast(from_: object, to: DTypeLike, casting: str = "safe") -> bool:
    """Whether the rule `casting` allows the conversion."""
    return np.can_cast(_dtype_of(from_), _dtype_of(to), casting)  # type: ignore[arg-type]


@in_numpy
def common_type(*arrays: Operand) -> type:
    """The float type that holds all of the arrays."""
    return np.common_type(*[np.empty(0, x.dtype) for x in arrays])


@in_numpy
def isrealobj(x: Operand) -> bool:
    """Whether the dtype is not complex."""
    return x.dtype not in complex_dtypes


@in_numpy
def iscomplexobj(x: Operand) -> bool:
    """Whether the dtype is complex."""
    return x.dtype in complex_dtypes
