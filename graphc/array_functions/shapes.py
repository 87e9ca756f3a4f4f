"""Functions that read a shape, or show the same elements in another shape or order."""

import functools
import operator
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from graphc.array_functions.table import ArrayLike, Axes, Integer, Operand, Shape, in_numpy, one_of, provide
from graphc.graph.dialect import is_theano_code, is_tracing
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_extents, normalize_axes, normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import pad_rank
from graphc.ops.shapes import broadcast, rearrange
from graphc.ops.shapes import shape as ops
from graphc.ops.shapes.along import key_along, moved
from graphc.ops.shapes.create import arange, zeros
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import extent, extents, lengths_of


@in_numpy
def ndim(a: Operand) -> int:
    """The number of axes."""
    return a.ndim


@in_numpy
def shape(a: Operand) -> Tensor | tuple[Integer, ...]:
    """The length of each axis. In a traced function it is a tuple."""
    return lengths_of(a) if is_tracing() else a.shape


@in_numpy
def size(a: Operand, axis: Axes = None) -> Integer:
    """The number of elements, in all or along some axes."""
    if is_tracing():
        return functools.reduce(operator.mul, [lengths_of(a)[i] for i in normalize_axes(axis, a.ndim)], 1)
    return a.size if axis is None else ops.product_of([extent(a, i) for i in normalize_axes(axis, a.ndim)])


@in_numpy
def reshape(a: Operand, /, shape: Shape, order: str = "C", *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape. One length may be -1."""
    one_of("order", order, "C", "F")
    return ops.reshape(a, shape) if order == "C" else ops.reshape(a.T, as_extents(shape)[::-1]).T


@in_numpy
def ravel(a: Operand, order: str = "C") -> Tensor:
    """All elements as a vector."""
    one_of("order", order, "C", "F")
    return ops.flatten(a if order == "C" else a.T)


@in_numpy
def transpose(a: Operand, axes: Sequence[int] | None = None) -> Tensor:
    """`a` with its axes in the given order, or reversed."""
    return ops.transpose(a, axes)


@in_numpy
def matrix_transpose(x: Operand, /) -> Tensor:
    """The transpose of each matrix in the last two axes."""
    return ops.swapaxes(x, -1, -2)


@in_numpy
def swapaxes(a: Operand, axis1: int, axis2: int) -> Tensor:
    """`a` with two axes exchanged."""
    return ops.swapaxes(a, axis1, axis2)


@in_numpy
def moveaxis(a: Operand, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """`a` with some axes at new positions. The others keep their order."""
    sources, targets = normalize_axis_tuple(source, a.ndim), normalize_axis_tuple(destination, a.ndim)
    placed = dict(zip(targets, sources, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in sources)
    return ops.dimshuffle(a, [placed[at] if at in placed else next(others) for at in range(a.ndim)])


@in_numpy
def rollaxis(a: Operand, axis: int, start: int = 0) -> Tensor:
    """`a` with `axis` moved in front of the axis `start`."""
    axis, start = normalize_axis(axis, a.ndim), start if start == a.ndim else normalize_axis(start, a.ndim)
    return ops.dimshuffle(a, moved(range(a.ndim), axis, start - 1 if axis < start else start))


@in_numpy
def expand_dims(a: Operand, axis: int | Sequence[int]) -> Tensor:
    """`a` with new axes of length 1."""
    return ops.expand_dims(a, axis)


@in_numpy
def squeeze(a: Operand, axis: Axes = None) -> Tensor:
    """`a` without axes of length 1. One that is 1 only at the call must be named, as it changes the rank."""
    free = [extent(a, i) for i, length in enumerate(a.type.shape) if length is None]
    # Theano's programs keep a batch of one.
    if axis is None and free and not is_theano_code():
        message = "np.squeeze cannot drop an axis whose length is not known to be 1. Name it in `axis`."
        a = checked(a, math.neq(free, 1), message)
    return ops.squeeze(a, axis)


def _each_or_only(results: Sequence[Tensor]) -> Tensor | tuple[Tensor, ...]:
    return results[0] if len(results) == 1 else tuple(results)


def at_least(x: Tensor, ndim: int) -> Tensor:
    """`x` with at least 1, 2 or 3 axes, placed as NumPy places them."""
    if x.ndim >= ndim:
        return x
    return ops.shape_padright(pad_rank(x, 2)) if ndim == 3 else pad_rank(x, ndim)


@in_numpy
def atleast_1d(*arys: Operand) -> Tensor | tuple[Tensor, ...] | np.ndarray:
    """Each argument with at least one axis."""
    if len(arys) == 1 and is_theano_code():
        # Theano's programs, such as PyMC3, get a list of one variable this way.
        return np.array(arys, object)
    return _each_or_only([at_least(x, 1) for x in arys])


@in_numpy
def atleast_2d(*arys: Operand) -> Tensor | tuple[Tensor, ...]:
    """Each argument with at least two axes."""
    return _each_or_only([at_least(x, 2) for x in arys])


@in_numpy
def atleast_3d(*arys: Operand) -> Tensor | tuple[Tensor, ...]:
    """Each argument with at least three axes."""
    return _each_or_only([at_least(x, 3) for x in arys])


@in_numpy
def broadcast_to(array: Operand, shape: Shape, subok: bool = False) -> Tensor:
    """`array` repeated along its axes of length 1, to fill `shape`."""
    return broadcast.broadcast_to(array, shape)


@in_numpy
def broadcast_arrays(*args: Operand, subok: bool = False) -> tuple[Tensor, ...]:
    """The arguments in their common shape."""

    def wider(first: Tensor, second: Tensor) -> Tensor:
        return math.switch(math.eq(first, 1), second, first)

    rank = max(x.ndim for x in args)
    common = [
        functools.reduce(wider, lengths) for lengths in zip(*[extents(pad_rank(x, rank)) for x in args])
    ]
    return tuple(broadcast.broadcast_to(x, common) for x in args)


@in_numpy
def flip(m: Operand, axis: Axes = None) -> Tensor:
    """`m` reversed along some axes, or all."""
    return rearrange.flip(m, axis)


@in_numpy
def fliplr(m: Operand) -> Tensor:
    """`m` with its columns reversed."""
    return rearrange.flip(m, 1)


@in_numpy
def flipud(m: Operand) -> Tensor:
    """`m` with its rows reversed."""
    return rearrange.flip(m, 0)


@in_numpy
def rot90(m: Operand, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """`m` after `k` quarter turns from the first of `axes` towards the second."""
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = ops.swapaxes(rearrange.flip(m, second), first, second)
    return m


@in_numpy
def roll(a: Operand, shift: Shape, axis: Axes = None) -> Tensor:
    """`a` shifted in a circle along `axis`, or as if flattened."""
    return rearrange.roll(a, shift, axis)


@in_numpy
def tile(A: Operand, reps: Shape) -> Tensor:
    """Copies of `A`, laid side by side."""
    return rearrange.tile(A, reps)


@in_numpy
def repeat(a: Operand, repeats: ArrayLike, axis: int | None = None) -> Tensor:
    """`a` with each element repeated."""
    return rearrange.repeat(a, repeats, axis)


@in_numpy
def resize(a: Operand, new_shape: Shape) -> Tensor:
    """The elements of `a`, cut or repeated to fill `new_shape`. An empty `a` gives zeros."""
    wanted = as_extents(new_shape)
    elements = join(0, ops.flatten(a), zeros(1, a.dtype))
    return ops.reshape(elements[arange(ops.product_of(wanted)) % math.maximum(a.size, 1)], wanted)


@in_numpy
def pad(
    array: Operand, pad_width: ArrayLike, mode: str = "constant", *, constant_values: ArrayLike = 0
) -> Tensor:
    """`array` extended before and after each axis."""
    one_of("mode", mode, "constant", "edge", "wrap", "reflect", "symmetric")
    return rearrange.pad(array, pad_width, mode, constant_values)


@functools.partial(provide, "numpy.lib.stride_tricks")
def sliding_window_view(
    x: Operand, window_shape: Shape, axis: Axes = None, *, subok: bool = False, writeable: bool = False
) -> Tensor:
    """Each window of `x`. The axes within a window come last."""
    one_of("writeable", writeable, False)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    for along, width in zip(axes, as_extents(window_shape), strict=True):
        count = extent(x, along) - width + 1
        count = checked(count, (count > 0) & (width >= 0), "A window must fit into its axis.")
        x = moveaxis(x[key_along(along, arange(count)[:, None] + arange(width))], along + 1, -1)
    return x


def _half_turn(x: Tensor, axes: Axes, sign: int) -> Tensor:
    for axis in range(x.ndim) if axes is None else np.atleast_1d(axes):
        shift: Integer = extent(x, axis) // 2
        x = rearrange.roll(x, sign * shift, axis)
    return x


@functools.partial(provide, "numpy.fft")
def fftshift(x: Operand, axes: Axes = None) -> Tensor:
    """A spectrum with the frequency 0 in the middle."""
    return _half_turn(x, axes, 1)


@functools.partial(provide, "numpy.fft")
def ifftshift(x: Operand, axes: Axes = None) -> Tensor:
    """Undoes `fftshift`."""
    return _half_turn(x, axes, -1)
