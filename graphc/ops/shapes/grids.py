"""Evenly spaced values, and grids of them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import overload

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.dtypes import discrete_dtypes, dtype_name, float_dtypes, upcast
from graphc.graph.tensor import Tensor
from graphc.ops.complex.parts import complex as from_parts
from graphc.ops.complex.parts import imag, real
from graphc.ops.convert import as_tensor_variable, is_complex
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import pad_rank
from graphc.ops.shapes.along import lying_along
from graphc.ops.shapes.create import alloc, arange


def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: IntLike = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, along a new first axis.

    By default they have the dtype of the bounds that are float tensors, or else floatX.
    """
    if is_complex([start, stop]):
        parts = [linspace(part(start), part(stop), num, endpoint, "float64") for part in (real, imag)]
        return math.cast(from_parts(*parts), dtype or (as_tensor_variable(start) + stop).dtype)
    if dtype is None:
        given = [x.dtype for x in (start, stop) if isinstance(x, Tensor) and x.dtype in float_dtypes]
        dtype = upcast(*given) if given else None
    first, last = math.cast(start, "float64"), math.cast(stop, "float64")
    num = math.as_int64_scalar(num, "num")
    steps = math.maximum(num - 1 if endpoint else num, 1)
    # alloc refuses a negative count, which arange takes for 0.
    i = lying_along(alloc(arange(num), num), 0, 1 + max(first.ndim, last.ndim))
    step, share = pad_rank((last - first) / steps, i.ndim), i / math.cast(steps, "float64")
    # Steps round as NumPy's do. Where they are not finite, the two ends are blended instead.
    blend = math.weighted(1 - share, first) + math.weighted(share, last)
    inner = math.switch(abs(step * steps) < np.inf, first + i * step, blend)
    values = math.switch(math.eq(i, steps), last, inner)
    return math.cast(math.floor(values) if dtype_name(dtype) in discrete_dtypes else values, dtype)


class _Grid:
    """Turns slices into coordinates: those of the whole grid, or if `is_open`, ones that broadcast to it."""

    def __init__(self, is_open: bool) -> None:
        self.is_open = is_open

    @overload
    def __getitem__(self, key: slice) -> Tensor: ...
    @overload
    def __getitem__(self, key: Sequence[slice]) -> list[Tensor]: ...
    def __getitem__(self, key: slice | Sequence[slice]) -> Tensor | list[Tensor]:
        if isinstance(key, slice):
            start, step = 0 if key.start is None else key.start, 1 if key.step is None else key.step
            if isinstance(step, complex):
                return linspace(start, key.stop, int(abs(step)))
            return arange(start, key.stop, step)
        if not isinstance(key, tuple | list) or not all(isinstance(entry, slice) for entry in key):
            raise TypeError(f"A grid is indexed by slices, such as mgrid[0:3, 0:5], not by {key}.")
        lines = [lying_along(self[entry], axis, len(key)) for axis, entry in enumerate(key)]
        if self.is_open:
            return lines
        model, dtype = functools.reduce(math.fill, lines), upcast(*[line.dtype for line in lines])
        return [math.fill(model, math.cast(line, dtype)) for line in lines]


mgrid, ogrid = _Grid(is_open=False), _Grid(is_open=True)


def bartlett(M: IntLike) -> Tensor:
    """The triangular window of `M` points, in float64."""
    M = math.as_int64_scalar(M, "M")
    return math.switch(M > 1, 1 - abs(linspace(-1, 1, math.maximum(M, 0), dtype="float64")), 1)
