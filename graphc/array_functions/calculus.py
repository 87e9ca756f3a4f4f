"""Differences, integrals, interpolation and convolution."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from graphc.array_functions.shapes import at_least
from graphc.array_functions.table import (
    ArrayLike,
    Axes,
    Operand,
    Unsupported,
    as_operand,
    floating,
    in_double,
    in_numpy,
    one_of,
    promoted,
)
from graphc.array_functions.ufuncs import isfinite
from graphc.graph.annotations import IntLike
from graphc.graph.dtypes import float_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.convert import normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import eq, like, switch
from graphc.ops.indexing.subtensor import inc_subtensor
from graphc.ops.reductions import cumulative, reduce
from graphc.ops.reductions.sorting import searchsorted
from graphc.ops.shapes.along import key_along, lying_along
from graphc.ops.shapes.create import alloc, arange
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import extent, extents, flatten, specify_shape
from graphc.ops.windows.convolution.functions import conv

#: A convolution calls the routine from this many products in all, and from this many for each element.
MANY_TERMS, FEW_TAPS = 2**14, 4


def _part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return x[key_along(normalize_axis(axis, x.ndim), slice(start, stop))]


@in_numpy
def diff(
    a: Operand, n: int = 1, axis: int = -1, prepend: Operand | None = None, append: Operand | None = None
) -> Tensor:
    """The differences of neighbours, taken `n` times."""
    if n == 0:
        return a
    axis = normalize_axis(axis, a.ndim)
    shape: list[IntLike] = [1 if other == axis else length for other, length in enumerate(extents(a))]
    parts = [x if x.ndim else alloc(x, *shape) for x in (prepend, a, append) if x is not None]
    return cumulative.diff(join(axis, *parts), n, axis)


@in_numpy
def ediff1d(ary: Operand, to_end: Operand | None = None, to_begin: Operand | None = None) -> Tensor:
    """The differences of the flattened `ary`, between the given ends."""
    parts = [x for x in (to_begin, flatten(ary)[1:] - flatten(ary)[:-1], to_end) if x is not None]
    if not all(np.can_cast(x.dtype, ary.dtype, "same_kind") for x in parts):
        raise TypeError(f"The ends must be of the same kind as the array's {ary.dtype}.")
    return join(0, *[math.cast(flatten(x), ary.dtype) for x in parts])


def _slopes(f: Tensor, spacing: Tensor, axis: int) -> Tensor:
    f = checked(f, extent(f, axis) >= 2, "A gradient needs at least two elements along its axis.")
    if spacing.ndim == 0:
        step = math.cast(spacing, f.dtype)
        sides = cumulative.diff(f, axis=axis) / step
        inner = (_part(f, axis, 2, None) - _part(f, axis, None, -2)) / (2 * step)
    else:
        coordinates = math.cast(specify_shape(spacing, [extent(f, axis)]), "float64")
        steps = lying_along(cumulative.diff(coordinates), axis, f.ndim)
        sides = cumulative.diff(f, axis=axis) / steps
        before, after = _part(steps, axis, None, -1), _part(steps, axis, 1, None)
        # Each side's slope is weighted by the other side's width.
        inner = (_part(sides, axis, None, -1) * after + _part(sides, axis, 1, None) * before) / (
            before + after
        )
    return math.cast(join(axis, _part(sides, axis, None, 1), inner, _part(sides, axis, -1, None)), f.dtype)


@in_numpy
def gradient(
    f: Operand, *varargs: Operand, axis: Axes = None, edge_order: Unsupported = 1
) -> Tensor | tuple[Tensor, ...]:
    """The central differences along each axis. `varargs` has a step or the coordinates for each."""
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = varargs or (as_operand(1.0),)
    if len(spacings) == 1 and spacings[0].ndim == 0:
        spacings *= len(axes)
    slopes = tuple(
        _slopes(floating(f), spacing, along) for spacing, along in zip(spacings, axes, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


@in_numpy
def trapezoid(y: Operand, x: Operand | None = None, dx: ArrayLike = 1.0, axis: int = -1) -> Tensor:
    """The integral of `y` by the trapezoidal rule."""
    if x is not None and x.ndim == 1:
        dx = lying_along(cumulative.diff(x), normalize_axis(axis, y.ndim), y.ndim)
    elif x is not None:
        dx = cumulative.diff(x, axis=axis)
    y, widths, two = promoted(y, dx, 2.0)
    return reduce.sum(widths * (_part(y, axis, 1, None) + _part(y, axis, None, -1)) / two, axis)


@in_numpy
def unwrap(p: Operand, discont: float | None = None, axis: int = -1, *, period: float = 2 * np.pi) -> Tensor:
    """`p` with each jump of more than `discont` shortened by whole periods."""
    p, whole = promoted(p, period)
    if np.dtype(p.dtype).kind != "f":
        raise TypeError("Integers with an integer period are not supported. Write the period as a float.")
    jumps, half = cumulative.diff(p, axis=axis), whole / 2
    short = (jumps + half) % whole - half
    short = switch(eq(short, -half) & (jumps > 0), half, short)
    corrections = switch(abs(jumps) < (half if discont is None else like(discont, p)), 0, short - jumps)
    return inc_subtensor(_part(p, axis, 1, None), cumulative.cumsum(corrections, axis))


def between(start: Tensor, end: Tensor, share: Tensor) -> Tensor:
    """The point at `share` of the way from `start` to `end`. At a share of 0, `end` may be anything."""
    # The first form is exact between equal ends. The second also holds for infinite ones.
    weighted = switch(eq(share, 0), start, (1 - share) * start + share * end)
    return switch(isfinite(end - start), start + share * (end - start), weighted)


@in_numpy
def interp(
    x: Operand,
    xp: Operand,
    fp: Operand,
    left: Operand | None = None,
    right: Operand | None = None,
    period: Unsupported = None,
) -> Tensor:
    """The straight lines through the points `(xp, fp)`, read at `x`. `xp` must rise."""
    x, xp, fp = (
        math.cast(x, "float64"),
        math.cast(xp, "float64"),
        in_double(specify_shape(fp, [extent(xp, 0)])),
    )
    if 0 in x.type.shape:
        return math.cast(x, fp.dtype)
    before = math.maximum(searchsorted(xp, x, "right") - 1, 0)
    after = math.minimum(before + 1, extent(xp, 0) - 1)
    width, offset = xp[after] - xp[before], x - xp[before]
    values = between(fp[before], fp[after], offset / switch(eq(width, 0), 1, width))
    values = switch(x < xp[0], fp[0] if left is None else left, values)
    return switch(x > xp[-1], fp[-1] if right is None else right, values)


def _convolution(a: Tensor, v: Tensor, mode: str, rounds_up: bool) -> Tensor:
    """`rounds_up` says which way the mode "same" leans if the longer vector is `v`."""
    one_of("mode", mode, "full", "same", "valid")
    n, m = extent(a, 0), extent(v, 0)
    shorter, longer = math.minimum(n, m), math.maximum(n, m)
    windows: dict[str, tuple[IntLike, Tensor]] = {
        "full": (0, n + m - 1),
        "same": ((shorter - 1 + ((m > n) & rounds_up)) // 2, longer),
        "valid": (shorter - 1, longer - shorter + 1),
    }
    start, count = windows[mode]
    count = checked(count, shorter > 0, "Neither vector may be empty.")
    if not _suits_routine(a, v):
        return _convolved_at(start + arange(count), a, v)
    both, cut = join(0, a, v), switch(n >= m, 0, n)
    signal, taps = both[cut : cut + longer], both[n - cut : n - cut + shorter]
    # The routine would multiply its padding by an infinite tap, so it gets only the whole windows.
    whole = conv(signal[None, None], taps[None, None, ::-1])[0, 0]
    ends = arange(start, shorter - 1), arange(longer, start + count)
    first, last = (_convolved_at(positions, signal, taps) for positions in ends)
    return join(0, first, whole, last)


def _suits_routine(a: Tensor, v: Tensor) -> bool:
    """Whether they are real floats, and not known to be so short that inline code is quicker."""
    (n,), (m,) = a.type.shape, v.type.shape
    is_short = (n is not None and m is not None and n * m < MANY_TERMS) or (m is not None and m < FEW_TAPS)
    return a.dtype in float_dtypes and v.dtype in float_dtypes and not is_short


def _convolved_at(positions: Tensor, a: Tensor, v: Tensor) -> Tensor:
    """These elements of the full convolution."""
    sources, n = positions[:, None] - arange(extent(v, 0)), extent(a, 0)
    terms = a[math.clip(sources, 0, n - 1)] * v
    is_inside = (sources >= 0) & (sources < n)
    return math.cast(reduce.sum(switch(is_inside, terms, like(0, terms)), -1), terms.dtype)


def _vectors(*operands: Tensor) -> list[Tensor]:
    if any(x.ndim > 1 for x in operands):
        raise ValueError(f"The operands must be vectors, but have {[x.ndim for x in operands]} axes.")
    return [at_least(x, 1) for x in operands]


@in_numpy
def convolve(a: Operand, v: Operand, mode: str = "full") -> Tensor:
    """The convolution of two vectors."""
    a, v = _vectors(a, v)
    return _convolution(a, v, mode, rounds_up=False)


@in_numpy
def correlate(a: Operand, v: Operand, mode: str = "valid") -> Tensor:
    """The cross-correlation of two vectors."""
    a, v = _vectors(a, v)
    return _convolution(a, v[::-1].conj(), mode, rounds_up=True)
