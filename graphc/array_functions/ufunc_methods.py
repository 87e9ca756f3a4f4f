"""Calls a ufunc's formula in NumPy's dtypes: plainly, or as `outer`, `reduce` or `accumulate`."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from graphc.array_functions import reductions
from graphc.array_functions.shapes import moveaxis
from graphc.array_functions.table import (
    ArrayLike,
    Axes,
    DType,
    as_operand,
    as_promoted,
    as_weak,
    in_dtype,
    unsupported_argument,
    weak_operands,
)
from graphc.array_functions.ufuncs import Formula, nextafter
from graphc.graph.dialect import is_tracing
from graphc.graph.dtypes import arithmetic_dtype, integer_dtypes
from graphc.graph.tensor import Tensor
from graphc.loops.scan import scan
from graphc.ops.control.gradient_control import view_op
from graphc.ops.convert import normalize_axes
from graphc.ops.elemwise import math
from graphc.ops.reductions.softmax import logsumexp
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import expand_dims, shape_padright

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal
#: The reductions that need no loop. Each takes a tensor and its axes.
_REDUCTIONS: dict[np.ufunc, Callable[[Tensor, Axes], Tensor]] = {
    np.add: lambda x, axes: reductions.sum(x, axes, x.dtype),
    np.multiply: lambda x, axes: reductions.prod(x, axes, x.dtype),
    np.maximum: reductions.max,
    np.minimum: reductions.min,
    np.fmax: reductions.nanmax,
    np.fmin: reductions.nanmin,
    np.logical_and: reductions.all,
    np.logical_or: reductions.any,
    np.logical_xor: lambda x, axes: math.cast(math.mod(reductions.count_nonzero(x, axes), 2), "bool"),
    np.logaddexp: logsumexp,
}
_ACCUMULATIONS = {np.add: reductions.cumsum, np.multiply: reductions.cumprod}


def _refuse(options: dict[str, object]) -> None:
    for name, value in options.items():
        if not (name == "where" and value is True):
            raise unsupported_argument(name)


def _applied(formula: Formula, operands: Sequence[Tensor], dtypes: Sequence[np.dtype]) -> list[Tensor]:
    """The results of `formula` in `dtypes`. A float16 is rounded only once."""
    results = formula(*[math.cast(x, arithmetic_dtype(x.dtype)) for x in operands])
    return list(map(math.cast, results if isinstance(results, tuple) else [results], dtypes))


def call(
    ufunc: np.ufunc,
    formula: Formula,
    *inputs: ArrayLike,
    dtype: DType = None,
    casting: Casting = "same_kind",
    **options: object,
) -> Tensor | tuple[Tensor, ...]:
    """`ufunc(*inputs)`."""
    operands = weak_operands(inputs)
    if ufunc is np.vecdot and "axis" in options:
        axis = options.pop("axis")
        operands = [moveaxis(x, axis, -1) for x in operands]
    _refuse(options)
    given = [each if isinstance(each, np.dtype) else type(each) for each in map(as_promoted, operands)]
    is_weak = is_tracing() and dtype is None and not any(isinstance(each, np.dtype) for each in given)
    if ufunc in _COMPARISONS and any(getattr(x, "dtype", None) in integer_dtypes for x in operands):
        # An integer compares by its value, even if the other's dtype cannot hold it.
        given = [np.dtype(as_operand(x).dtype) if each is int else each for x, each in zip(operands, given)]
    wanted = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=wanted, casting=casting)
    converted = list(map(in_dtype, operands, dtypes))
    # The next float16 is not the next float32, rounded.
    results = (
        [nextafter(*converted)]
        if ufunc is np.nextafter
        else _applied(formula, converted, dtypes[ufunc.nin :])
    )
    if is_weak:
        results = [as_weak(view_op(y)) for y in results]
    return results[0] if ufunc.nout == 1 else tuple(results)


def outer(
    ufunc: np.ufunc, formula: Formula, a: ArrayLike, b: ArrayLike, dtype: DType = None, **options: object
) -> Tensor | tuple[Tensor, ...]:
    """`ufunc.outer(a, b)`."""
    _refuse(options)
    first, second = as_operand(a), as_operand(b)
    return call(ufunc, formula, shape_padright(first, second.ndim), second, dtype=dtype)


def _in_running_dtype(ufunc: np.ufunc, array: ArrayLike, dtype: DType) -> Tensor:
    """`array` in the dtype in which NumPy reduces it."""
    x = as_operand(array)
    return math.cast(x, ufunc.reduce(np.ones(1, x.dtype), dtype=dtype).dtype)


def _running(formula: Formula, x: Tensor) -> Tensor:
    """The totals of `formula` along the first axis, by a loop."""

    def step(row: Tensor, total: Tensor) -> Tensor:
        return _applied(formula, [total, row], [np.dtype(x.dtype)])[0]

    return join(0, x[:1], scan(step, sequences=x[1:], outputs_info=x[0])[0])


def accumulate(
    ufunc: np.ufunc, formula: Formula, array: ArrayLike, axis: int = 0, dtype: DType = None, **options: object
) -> Tensor:
    """`ufunc.accumulate(array)`."""
    _refuse(options)
    x = _in_running_dtype(ufunc, array, dtype)
    if len(axes := normalize_axes(axis, x.ndim)) != 1:
        raise ValueError(f"accumulate runs along one axis, not along {len(axes)}.")
    if ufunc in _ACCUMULATIONS:
        return _ACCUMULATIONS[ufunc](x, axes[0], x.dtype)
    return moveaxis(_running(formula, moveaxis(x, axes, 0)), 0, axes)


def reduce(
    ufunc: np.ufunc,
    formula: Formula,
    array: ArrayLike,
    axis: Axes = 0,
    dtype: DType = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    **options: object,
) -> Tensor:
    """`ufunc.reduce(array)`."""
    _refuse(options)
    x = _in_running_dtype(ufunc, array, dtype)
    axes = normalize_axes(axis, x.ndim)
    if ufunc in _REDUCTIONS and initial is None:
        total = _REDUCTIONS[ufunc](x, axes)
    elif ufunc in _REDUCTIONS:
        total = _REDUCTIONS[ufunc](reductions.as_rows(x, axes, initial), -1)
    else:
        # NumPy knows whether the order matters, and then refuses several axes.
        ufunc.reduce(np.ones((1,) * x.ndim, x.dtype), axes)
        rows = reductions.as_rows(x, axes, ufunc.identity if initial is None else initial)
        total = _running(formula, moveaxis(rows, -1, 0))[-1]
    return expand_dims(math.cast(total, x.dtype), axes if keepdims else ())


METHODS: dict[str, Callable[..., object]] = {
    "__call__": call,
    "outer": outer,
    "reduce": reduce,
    "accumulate": accumulate,
}
