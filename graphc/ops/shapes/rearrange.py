"""Functions that repeat, shift, mirror and pad a tensor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeGuard

import numpy as np

from graphc import ir
from graphc.graph.annotations import Axes, ShapeLike, TensorLike
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ir.scalar import speculative
from graphc.ops.base import MovementOp
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_extents, as_tensor_variable, normalize_axes
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import pad_rank
from graphc.ops.indexing.gather import as_int64
from graphc.ops.indexing.subtensor import inc_subtensor
from graphc.ops.reductions import reduce
from graphc.ops.reductions.cumulative import cumsum
from graphc.ops.shapes.along import key_along, replaced, with_axis
from graphc.ops.shapes.broadcast import broadcast_to
from graphc.ops.shapes.create import alloc, arange, zeros
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import expand_dims, extent, extents, reshape, with_static_shape


def _copies(x: Tensor, axis: int, count: Tensor, of_each: bool) -> Tensor:
    """`count` copies along `axis`: of each element in turn, or of the whole axis."""
    shape, new_axis = extents(x), axis + 1 if of_each else axis
    copies = alloc(expand_dims(x, new_axis), *shape[:new_axis], count, *shape[new_axis:])
    return reshape(copies, replaced(shape, axis, shape[axis] * count))


def repeat(x: TensorLike, repeats: TensorLike, axis: int | None = None) -> Tensor:
    """Each element along `axis`, or of the flattened `x`, `repeats` times. A vector has a count for each."""
    (x, axis), repeats = with_axis(x, axis), as_int64(repeats, "The repeats")
    if repeats.ndim > 1:
        raise ValueError(f"The repeats are a scalar or a vector, but have {repeats.ndim} dimensions.")
    if all(repeats.broadcastable):
        return _copies(x, axis, as_tensor_variable(repeats, ndim=0), of_each=True)
    repeats = broadcast_to(checked(repeats, repeats >= 0, "Repeats cannot be negative."), [extent(x, axis)])
    # The source of each element is the number of runs that have ended by then.
    ends = inc_subtensor(zeros([reduce.sum(repeats) + 1], "int64")[cumsum(repeats)], 1)
    return x[key_along(axis, cumsum(ends[:-1]))]


def tile(x: TensorLike, reps: ShapeLike, ndim: int | None = None) -> Tensor:
    """`x` laid side by side `reps[i]` times along each of its last axes. `ndim` is the result's rank.

    It is needed if `reps` is a vector of unknown length.
    """
    x = as_tensor_variable(x)
    if ndim is not None and isinstance(reps, Tensor) and reps.ndim == 1:
        reps = checked(reps, extent(reps, 0) <= ndim, "There are more reps than ndim.")
        reps = with_static_shape(join(0, np.ones(ndim, reps.dtype), reps)[-ndim:], [ndim])
    counts = as_extents(reps)
    least = max(x.ndim, len(counts))
    if ndim is not None and ndim < least:
        raise ValueError(f"ndim is {ndim}, but x and reps need {least} dimensions.")
    x = pad_rank(x, least if ndim is None else ndim)
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _copies(x, axis, math.cast(count, "int64"), of_each=False)
    return x


def flip(m: TensorLike, axis: Axes = None) -> Tensor:
    """`m` reversed along one axis, several, or all."""
    m = as_tensor_variable(m)
    axes = normalize_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if other in axes else None) for other in range(m.ndim))]


def _listed(value: object) -> list[Any]:
    return list(value) if _is_sequence(value) else [value]


def _is_sequence(value: Any) -> TypeGuard[Iterable[Any]]:
    return isinstance(value, list | tuple) or np.ndim(value) > 0


class Roll(MovementOp):
    """`Roll(axis)(x, shift)` moves the elements `shift` places along `axis`, in a circle."""

    __props__ = ("axis",)

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def lower(self, b: Builder, x: Array, shift: Array) -> Array:
        length, places = x.shape[self.axis], b.integer(shift)
        # Kernels are quickest where their conditions hold, so a short shift must wrap only a few elements.
        sign = -1 if (places.value or 0) < 0 else 1
        distance = sign * places % ir.maximum(length, 1)

        def element(*position: Expr) -> Expr:
            near = position[self.axis] - sign * distance
            far, is_near = near + sign * length, near >= 0 if sign > 0 else near < length
            if self.axis < x.ndim - 1:
                return x[replaced(position, self.axis, ir.select(is_near, near, far))]
            # Along a row, an index that wraps would make a gather of each vector.
            return ir.select(
                is_near, *[speculative(x[replaced(position, self.axis, i)]) for i in (near, far)]
            )

        return b.map(x.shape, x.dtype, element)

    def compute(self, x: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return np.roll(x, int(shift), self.axis)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, shift: Tensor) -> list[Tensor]:
        return [self(g, -shift)]


def roll(x: TensorLike, shift: ShapeLike, axis: Axes = None) -> Tensor:
    """`x` shifted in a circle along `axis`, or as if flattened. `shift` and `axis` may be sequences."""
    result = x = as_tensor_variable(x)
    shifts, axes = _listed(shift), _listed(axis)
    # A single shift goes with each axis, and a single axis with each shift.
    count = max(len(shifts), len(axes))
    shifts, axes = (values * count if len(values) == 1 else values for values in (shifts, axes))
    for step, along in zip(shifts, axes, strict=True):
        result, along = with_axis(result, along)
        result = Roll(along)(result, math.as_int64_scalar(step, "A shift"))
    return result if result.ndim == x.ndim else reshape(result, extents(x))


def _pad_sources(mode: str, i: Tensor, n: Tensor) -> Tensor:
    """Which of `n` elements stands at each position `i`, inside or outside them."""
    if mode == "edge":
        return math.clip(i, 0, n - 1)
    if mode == "wrap":
        return i % n
    period, turn = (2 * n - 2, 2 * n - 2) if mode == "reflect" else (2 * n, 2 * n - 1)
    return math.minimum(i % period, turn - i % period)


def _pairs(values: TensorLike, ndim: int) -> np.ndarray:
    """One value, one pair, or a pair for each axis, as a pair for each axis."""

    def nested(value: object) -> object:
        return [nested(item) for item in value] if _is_sequence(value) else value

    return np.broadcast_to(np.array(nested(values), object), (ndim, 2))


def pad(
    x: TensorLike, pad_width: TensorLike, mode: str = "constant", constant_values: TensorLike = 0
) -> Tensor:
    """`x` extended before and after each axis, as by `numpy.pad`. Widths and values may be symbolic.

    `mode` is "constant", "edge", "wrap", "reflect" or "symmetric".
    """
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise ValueError(f"The mode is 'constant', 'edge', 'wrap', 'reflect', 'symmetric', not {mode!r}.")
    x = as_tensor_variable(x)
    for axis, (widths, values) in enumerate(zip(_pairs(pad_width, x.ndim), _pairs(constant_values, x.ndim))):
        if all(not isinstance(width, Tensor) and width == 0 for width in widths):
            continue
        before, after = (math.as_int64_scalar(width, "A width") for width in widths)
        shape = extents(x)
        if mode == "constant":
            first = alloc(_as_element(values[0], x.dtype), *replaced(shape, axis, before))
            last = alloc(_as_element(values[1], x.dtype), *replaced(shape, axis, after))
        else:
            margins = arange(-before, 0), arange(shape[axis], shape[axis] + after)
            sources = (_pad_sources(mode, positions, shape[axis]) for positions in margins)
            are_valid, message = (before >= 0) & (after >= 0), "A width cannot be negative."
            first, last = (x[key_along(axis, checked(i, are_valid, message))] for i in sources)
        x = join(axis, first, x, last)
    return x


def _as_element(value: TensorLike, dtype: str) -> Tensor:
    # Through NumPy, so that a Python float keeps its digits whatever floatX is.
    return math.cast(value if isinstance(value, Tensor) else np.asarray(value), dtype)
