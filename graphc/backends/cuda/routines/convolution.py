"""Convolution and its gradients as matrix products, over the unfolded windows of some images at a time.

The *columns* are (groups, C / groups, *taps, images, *positions), and y is taken as (O, images, *positions).
One product of cuBLAS then covers all groups and images.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphc import ir
from graphc.backends.cuda.devices.base import Queue
from graphc.backends.cuda.routines.generated import Filler, copy_strided, fill_zeros
from graphc.backends.cuda.routines.products import matmul
from graphc.ir import Expr, polynomial
from graphc.ir.array import flat_offset

#: The columns of the images that are unfolded at once take up to this much, unless one image needs more.
MAX_COLUMN_BYTES = 256 << 20
#: cuBLAS may add terms one by one, and then loses small ones. A long sum gets to it in slices of this length.
TERMS_PER_SLICE = 4096


class _Window(NamedTuple):
    """One spatial axis. Tap `j` of position `o` reads x at `o * stride - low + j * dilation`."""

    extent: Any
    taps: Any
    count: Any
    stride: Any
    dilation: Any
    low: Any


class _Convolution:
    """The sizes of one call, and the steps that the three routines share."""

    def __init__(self, queue: Queue, dtype: str, parameters: Sequence[int]) -> None:
        self.queue, self.dtype, self.itemsize = queue, dtype, np.dtype(dtype).itemsize
        rank, self.batch, self.groups, self.channels, self.outputs, *self._numbers = parameters
        windows = [_Window(*self._numbers[6 * axis : 6 * axis + 6]) for axis in range(rank)]
        self._steps = tuple((window.stride, window.dilation) for window in windows)
        self.image = self.channels * math.prod(window.extent for window in windows)
        self.positions = math.prod(window.count for window in windows)
        #: Each group's filters are a matrix of so many rows and terms.
        self.rows = self.outputs // self.groups
        self.terms = self.channels // self.groups * math.prod(window.taps for window in windows)
        self.is_empty = not self.batch * self.outputs * self.terms * self.positions

    def chunks(self, x: int, y: int) -> Iterator[tuple[int, int, int, int, int]]:
        """For each few images: their count, their addresses in x and y, and room for their columns and y."""
        column_bytes = self.groups * self.terms * self.positions * self.itemsize
        y_bytes = self.outputs * self.positions * self.itemsize
        most = min(max(MAX_COLUMN_BYTES // max(column_bytes, y_bytes), 1), self.batch)
        columns, planes = self.queue.allocate(most * column_bytes), self.queue.allocate(most * y_bytes)
        for first in range(0, self.batch, most):
            count = min(most, self.batch - first)
            yield count, x + first * self.image * self.itemsize, y + first * y_bytes, columns.ptr, planes.ptr

    def unfold(self, count: int, x: int, columns: int) -> None:
        symbols = [count, self.channels, *self._numbers]
        _unfolder(self.dtype, self._steps)(self.queue, x, columns, symbols, count * self.image)

    def fold(self, count: int, columns: int, x: int) -> None:
        symbols, size = (
            [count, self.channels, *self._numbers],
            self.groups * self.terms * count * self.positions,
        )
        _folder(self.dtype, self._steps)(self.queue, columns, x, symbols, size)

    def swap(self, source: int, target: int, first: int, second: int) -> None:
        """(first, second, positions) becomes (second, first, positions)."""
        shape, strides = (second, first, self.positions), (self.positions, second * self.positions, 1)
        copy_strided(self.queue, self.dtype, [source, target], shape, strides)

    def multiply(self, addresses: Sequence[int], m: int, n: int, k: int, transposed: str = "") -> None:
        """A product for each group. `transposed` names the operand, "a" or "b", that is stored so."""
        a = (1, m) if transposed == "a" else (k, 1)
        b = (1, k) if transposed == "b" else (n, 1)
        is_long = self.dtype == "float32" and k > 4 * TERMS_PER_SLICE
        multiply = _multiply_in_slices if is_long else matmul
        multiply(self.queue, self.dtype, addresses, self.groups, m, n, k, m * k, *a, k * n, *b)


class _Batch(NamedTuple):
    """Products whose operands are evenly spaced."""

    size: int
    a_stride: int
    b_stride: int


def _multiply_in_slices(
    queue: Queue, dtype: str, addresses: Sequence[int], batch: int, m: int, n: int, k: int, *strides: int
) -> None:
    """`matmul`, with each sum cut into slices that are added in float64."""
    (a, b, c), (a_batch, a_row, a_term, b_batch, b_term, b_column) = addresses, strides
    (slices, rest), itemsize = divmod(k, TERMS_PER_SLICE), np.dtype(dtype).itemsize
    matmul(queue, dtype, addresses, batch, m, n, rest, *strides)
    a, b = a + rest * a_term * itemsize, b + rest * b_term * itemsize
    parts = queue.allocate(batch * slices * m * n * itemsize)
    items = _Batch(batch, a_batch, b_batch)
    cuts = _Batch(slices, TERMS_PER_SLICE * a_term, TERMS_PER_SLICE * b_term)
    # One call covers the whole batch or all slices, whichever are more.
    if batch < slices:
        outer, inner, shape = items, cuts, [batch, slices, m * n]
    else:
        outer, inner, shape = cuts, items, [1, slices, batch * m * n]
    inner_strides = inner.a_stride, a_row, a_term, inner.b_stride, b_term, b_column
    for i in range(outer.size):
        steps = outer.a_stride, outer.b_stride, inner.size * m * n
        starts = [start + i * step * itemsize for start, step in zip((a, b, parts.ptr), steps)]
        matmul(queue, dtype, starts, inner.size, m, n, TERMS_PER_SLICE, *inner_strides)
    _slice_adder(dtype)(queue, parts.ptr, c, shape)


@functools.cache
def _slice_adder(dtype: str) -> Filler:
    """Adds the sums over the middle one of three axes to its target."""
    shape = items, slices, size = [polynomial.symbol(number) for number in range(3)]

    def element(load: Callable[[Expr], Expr], item: Expr, i: Expr) -> Expr:
        total = ir.fold("add", [slices], lambda j: ir.cast(load(flat_offset([item, j, i], shape)), "float64"))
        return ir.cast(total, dtype)

    return Filler(dtype, [items, size], element, "add")


def conv(queue: Queue, dtype: str, addresses: Sequence[int], *parameters: int) -> None:
    """y from x and w."""
    (x, w, y), of = addresses, _Convolution(queue, dtype, parameters)
    if of.is_empty:
        return fill_zeros(queue, dtype, y, of.batch * of.outputs * of.positions)
    for count, images, results, columns, planes in of.chunks(x, y):
        of.unfold(count, images, columns)
        of.multiply([w, columns, planes], of.rows, count * of.positions, of.terms)
        of.swap(planes, results, of.outputs, count)


def conv_input_grad(queue: Queue, dtype: str, addresses: Sequence[int], *parameters: int) -> None:
    """x from y and w."""
    (y, w, x), of = addresses, _Convolution(queue, dtype, parameters)
    if of.is_empty:
        return fill_zeros(queue, dtype, x, of.batch * of.image)
    for count, images, results, columns, planes in of.chunks(x, y):
        of.swap(results, planes, count, of.outputs)
        of.multiply([w, planes, columns], of.terms, count * of.positions, of.rows, transposed="a")
        of.fold(count, columns, images)


def conv_filter_grad(queue: Queue, dtype: str, addresses: Sequence[int], *parameters: int) -> None:
    """w from x and y."""
    (x, y, w), of = addresses, _Convolution(queue, dtype, parameters)
    size = of.outputs * of.terms
    if of.is_empty:
        return fill_zeros(queue, dtype, w, size)
    for number, (count, images, results, columns, planes) in enumerate(of.chunks(x, y)):
        of.unfold(count, images, columns)
        of.swap(results, planes, count, of.outputs)
        part = queue.allocate(size * of.itemsize) if number else None
        of.multiply([planes, columns, part.ptr if part else w], of.rows, of.terms, count * of.positions, "b")
        if part:
            copy_strided(queue, dtype, [part.ptr, w], [size], [1], "add")


def _symbolic(steps: Sequence[tuple[int, int]]) -> tuple[list[_Window], list[Expr], list[Expr]]:
    """The windows, and the shapes of x and the columns, in symbols. Strides and dilations are constants."""
    images, channels, windows = polynomial.symbol(0), polynomial.symbol(1), []
    for axis, (stride, dilation) in enumerate(steps):
        extent, taps, count = (polynomial.symbol(2 + 6 * axis + field) for field in range(3))
        windows.append(
            _Window(extent, taps, count, stride, dilation, polynomial.symbol(7 + 6 * axis, signed=True))
        )
    extents, all_taps, counts, *_ = zip(*windows) if windows else [()] * 3
    return windows, [images, channels, *extents], [channels, *all_taps, images, *counts]


@functools.cache
def _unfolder(dtype: str, steps: tuple[tuple[int, int], ...]) -> Filler:
    (windows, x_shape, columns_shape), rank = _symbolic(steps), len(steps)

    def element(load: Callable[[Expr], Expr], channel: Expr, *rest: Expr) -> Expr:
        taps, image, positions = rest[:rank], rest[rank], rest[rank + 1 :]
        pixel = [o * w.stride - w.low + j * w.dilation for w, j, o in zip(windows, taps, positions)]
        is_inside = ir.all_of(ir.inside(i, window.extent) for i, window in zip(pixel, windows))
        return ir.guard(is_inside, load(flat_offset([image, channel, *pixel], x_shape)), 0)

    return Filler(dtype, columns_shape, element)


@functools.cache
def _folder(dtype: str, steps: tuple[tuple[int, int], ...]) -> Filler:
    """Each pixel gathers from the windows that hold it, so no two threads write one element."""
    windows, x_shape, columns_shape = _symbolic(steps)

    def element(load: Callable[[Expr], Expr], image: Expr, channel: Expr, *pixel: Expr) -> Expr:
        def term(*taps: Expr) -> Expr:
            starts = [i + w.low - j * w.dilation for w, i, j in zip(windows, pixel, taps)]
            positions = [start // w.stride for w, start in zip(windows, starts)]
            is_read = ir.all_of(
                ir.inside(o, w.count) & ir.equal(o * w.stride, start)
                for w, o, start in zip(windows, positions, starts)
            )
            return ir.guard(is_read, load(flat_offset([channel, *taps, image, *positions], columns_shape)), 0)

        return ir.fold("add", [window.taps for window in windows], term)

    return Filler(dtype, x_shape, element)
