"""Ops that read a tensor's shape, or show its elements in another one."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from graphc import ir
from graphc.graph.annotations import Axes, IntLike, ShapeLike, TensorLike
from graphc.graph.basic import Apply
from graphc.graph.dialect import is_theano_code, is_tracing
from graphc.graph.origin import as_conflict
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.ir import Array, Builder, Expr
from graphc.ops.base import MovementOp, PassThroughOp, TensorOp
from graphc.ops.convert import as_extents, as_tensor_variable, constant, normalize_axes, normalize_axis

#: For each axis of a result: the axis of the input that it is, or "x" for a new one.
AxisOrder = tuple[int | Literal["x"], ...]


class Shape(TensorOp):
    """All extents, as an int64 vector."""

    data_inputs = slice(0)
    keeps_float16 = takes_complex = True

    def lower(self, b: Builder, x: Array) -> Array:
        # A complex array has one more axis than its tensor.
        lengths = x.shape[: len(b.broadcastable[0])]
        return b.table([len(lengths)], "int64", [ir.cast(extent, "int64") for extent in lengths])

    def compute(self, x: np.ndarray) -> ArrayLike:
        return x.shape

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return []


class Shape_i(Shape):
    """The length of axis `i`, as an int64 scalar."""

    __props__ = ("i",)

    def __init__(self, i: int) -> None:
        self.i = i

    def make_node(self, x: TensorLike) -> Apply:
        return Apply(self, [as_tensor_variable(x)], [TensorType("int64", ())()])

    def lower(self, b: Builder, x: Array) -> Array:
        return b.map((), "int64", lambda: x.shape[self.i])

    def compute(self, x: np.ndarray) -> int:
        return x.shape[self.i]


shape = Shape()
shape.__doc__ = """The lengths of the axes of `x`, as an int64 vector. It is the same as `x.shape`.

Examples
--------
>>> T.shape(np.zeros((2, 3))).eval()
array([2, 3])
"""


def extent(x: Tensor, axis: int) -> Tensor:
    """The length of one axis, as an int64 scalar."""
    axis = normalize_axis(axis, x.ndim)
    # In a trace all that follows from static lengths is constant, and so has a static shape too.
    length = x.type.shape[axis]
    return constant(np.int64(length)) if is_tracing() and length is not None else Shape_i(axis)(x)


def extents(x: Tensor) -> list[Tensor]:
    """The length of each axis, as int64 scalars."""
    return [extent(x, axis) for axis in range(x.ndim)]


def lengths_of(x: Tensor) -> tuple[int | Tensor, ...]:
    """The shape as NumPy has it: a tuple of ints. A length that only a call will tell is an int64 scalar."""
    return tuple(extent(x, axis) if length is None else length for axis, length in enumerate(x.type.shape))


def product_of(factors: Sequence[Tensor]) -> Tensor:
    """The product of lengths. That of none is 1."""
    return functools.reduce(operator.mul, factors) if factors else constant(1, dtype="int64")


def count_along(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The number of elements that a reduction of `x` over `axes` combines."""
    return product_of([extent(x, axis) for axis in axes])


def size(x: TensorLike) -> Tensor:
    """The number of elements, as an int64 scalar."""
    x = as_tensor_variable(x)
    # That of a scalar still mentions it, so that it does not count as an unused input.
    return product_of(extents(x)) if x.ndim else extent(expand_dims(x, 0), 0)


class DimShuffle(MovementOp):
    """Reorders axes. In `new_order`, "x" is a new broadcastable axis; broadcastable axes may be left out."""

    __props__ = ("input_broadcastable", "new_order")

    def __init__(self, input_broadcastable: Sequence[bool], new_order: Sequence[int | str]) -> None:
        self.input_broadcastable = tuple(map(bool, input_broadcastable))
        self.new_order: AxisOrder = tuple("x" if a == "x" else operator.index(a) for a in new_order)  # type: ignore[arg-type]
        self.kept = [axis for axis in self.new_order if axis != "x"]
        ndim = len(self.input_broadcastable)
        self.dropped = [axis for axis in range(ndim) if axis not in self.kept]
        if sorted(self.kept + self.dropped) != list(range(ndim)):
            raise ValueError(f"The pattern {self.new_order} repeats an axis, or names one beyond {ndim}.")
        if not all(self.input_broadcastable[axis] for axis in self.dropped):
            raise ValueError(f"The pattern {self.new_order} drops an axis that is not broadcastable.")

    def make_node(self, x: TensorLike) -> Apply:
        x = as_tensor_variable(x)
        if x.ndim != len(self.input_broadcastable) or not all(x.broadcastable[a] for a in self.dropped):
            raise TypeError(f"{self} needs the pattern {self.input_broadcastable}, not {x.broadcastable}.")
        static = [1 if axis == "x" else x.type.shape[axis] for axis in self.new_order]
        return Apply(self, [x], [x.type.clone(shape=static)()])

    def lower(self, b: Builder, x: Array) -> Array:
        def element(*position: Expr) -> Expr:
            source = dict(zip(self.new_order, position))
            return x[[source.get(axis, 0) for axis in range(x.ndim)]]

        return b.map([1 if axis == "x" else x.shape[axis] for axis in self.new_order], x.dtype, element)

    def compute(self, x: np.ndarray) -> np.ndarray:
        reordered = x.transpose(self.kept + self.dropped)
        return reordered.reshape([1 if axis == "x" else x.shape[axis] for axis in self.new_order])

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [dimshuffle(g, [self.new_order.index(a) if a in self.kept else "x" for a in range(x.ndim)])]

    def __str__(self) -> str:
        return f"DimShuffle{{{','.join(map(str, self.new_order))}}}"


def dimshuffle(x: Tensor, pattern: Sequence[int | str]) -> Tensor:
    """`x` with its axes as in `pattern`: see `DimShuffle`."""
    return DimShuffle(x.broadcastable, pattern)(x)


def transpose(x: TensorLike, axes: Sequence[int] | None = None) -> Tensor:
    """`x` with its axes in the given order, or reversed."""
    x = as_tensor_variable(x)
    if axes is not None:
        return dimshuffle(x, [axis if axis == "x" else normalize_axis(axis, x.ndim) for axis in axes])
    result = dimshuffle(x, range(x.ndim)[::-1])
    result.name = f"{x.name}.T" if x.name else x.name
    return result


def swapaxes(y: TensorLike, axis1: int, axis2: int) -> Tensor:
    """`y` with two axes exchanged."""
    y = as_tensor_variable(y)
    first, second = normalize_axis(axis1, y.ndim), normalize_axis(axis2, y.ndim)
    return dimshuffle(y, [{first: second, second: first}.get(axis, axis) for axis in range(y.ndim)])


def expand_dims(x: TensorLike, axis: int | Sequence[int]) -> Tensor:
    """`x` with a new broadcastable axis at each of the given positions of the result."""
    x = as_tensor_variable(x)
    ndim = x.ndim + np.size(axis)
    added, old = normalize_axes(axis, ndim), iter(range(x.ndim))
    pattern: list[int | str] = ["x" if position in added else next(old) for position in range(ndim)]
    return dimshuffle(x, pattern) if added else x


def shape_padaxis(t: TensorLike, axis: int) -> Tensor:
    """`t` with a new broadcastable axis at position `axis`."""
    return expand_dims(t, axis)


def shape_padleft(t: TensorLike, n_ones: int = 1) -> Tensor:
    """`t` with new broadcastable axes in front."""
    return expand_dims(t, range(n_ones))


def shape_padright(t: TensorLike, n_ones: int = 1) -> Tensor:
    """`t` with new broadcastable axes at the end."""
    return expand_dims(t, range(-n_ones, 0))


def squeeze(x: TensorLike, axis: Axes = None) -> Tensor:
    """`x` without its broadcastable axes, or without the given ones, whose extents must be 1."""
    x = as_tensor_variable(x)
    if axis is None:
        axis = [a for a in range(x.ndim) if x.broadcastable[a]]
    dropped = normalize_axes(axis, x.ndim)
    return dimshuffle(addbroadcast(x, *dropped), [a for a in range(x.ndim) if a not in dropped])


class Reshape(MovementOp):
    """The same elements in row-major order, in `ndim` axes whose extents are the second input."""

    __props__ = ("ndim",)

    def __init__(self, ndim: int) -> None:
        self.ndim = ndim

    def make_node(self, x: TensorLike, shape: ShapeLike) -> Apply:
        wanted = as_extents(shape, self.ndim)
        if len(wanted) != self.ndim:
            raise ValueError(f"{self} needs {self.ndim} extents, not {len(wanted)}.")
        return super().make_node(x, as_tensor_variable(wanted) if wanted else np.zeros(0, "int64"))

    def lower(self, b: Builder, x: Array, shape: Array) -> Array:
        wanted = b.integers(shape)
        message = "Cannot reshape a tensor of shape {} to {}."
        # A length of -1 is free. There may be one, and none if the other lengths hold a 0.
        is_free = [n < 0 for n in wanted]
        known = ir.product(ir.select(free, 1, n) for free, n in zip(is_free, wanted))
        free_count = sum((ir.index(free) for free in is_free), ir.index(0))
        is_valid = ir.all_of(n >= -1 for n in wanted) & (free_count <= ir.minimum(known, 1))
        b.require(is_valid, ValueError, message, x.shape, wanted)
        result = [ir.select(free, x.size // known, n) for free, n in zip(is_free, wanted)]
        b.require(ir.equal(ir.product(result), x.size), ValueError, message, x.shape, wanted)
        return b.reshape(x, result)

    def compute(self, x: np.ndarray, shape: np.ndarray) -> np.ndarray:
        return x.reshape(shape)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, shape: Tensor) -> list[Tensor]:
        return [reshape(g, extents(x))]


def reshape(x: TensorLike, newshape: ShapeLike, ndim: int | None = None) -> Tensor:
    """`x` in a new shape, of which one extent may be -1. `ndim` is the length of a symbolic `newshape`."""
    is_scalar = not isinstance(newshape, Sequence) and np.ndim(newshape) == 0
    if is_scalar and ndim is not None and not is_theano_code():
        raise TypeError(f"reshape takes the shape as one argument. Write ({newshape}, {ndim}).")
    wanted = as_extents(newshape, ndim)
    return Reshape(len(wanted) if ndim is None else ndim)(x, wanted)


def flatten(x: TensorLike, ndim: int | None = None, outdim: int | None = None) -> Tensor:
    """`x` with its first `ndim` - 1 axes kept and all others joined. `outdim` is another name for `ndim`."""
    x = as_tensor_variable(x)
    ndim = next(given for given in (ndim, outdim, 1) if given is not None)
    if not 1 <= ndim <= max(x.ndim, 1):
        raise ValueError(f"Cannot flatten {x.ndim} axes to {ndim}.")
    old = extents(x)
    return x if ndim == x.ndim else reshape(x, [*old[: ndim - 1], product_of(old[ndim - 1 :])])


class StaticShape(MovementOp):
    """The same tensor under a type with another static shape. Lengths that become static are checked."""

    __props__ = ("shape",)

    def __init__(self, shape: Sequence[int | None]) -> None:
        self.shape = tuple(shape)

    def make_node(self, x: TensorLike) -> Apply:
        x = as_tensor_variable(x)
        if not x.type.admits(self.shape):
            message = f"{x} has the static shape {x.type.shape}, and cannot have {self.shape}."
            raise as_conflict(ValueError(message))
        return Apply(self, [x], [x.type.clone(shape=self.shape)()])

    def lower(self, b: Builder, x: Array) -> Array:
        message = "The shape is {}, but was declared to be {}."
        shape = [
            actual if static is None else b.same(actual, ir.index(static), message, x.shape, self.shape)
            for actual, static in zip(x.shape, self.shape)
        ]
        return b.map(shape, x.dtype, lambda *i: x[i])

    def compute(self, x: np.ndarray) -> np.ndarray:
        return x

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [patternbroadcast(g, x.broadcastable)]


def with_static_shape(x: Tensor, static: Sequence[int | None]) -> Tensor:
    """`x` under a type with exactly this static shape."""
    return x if x.type.shape == tuple(static) else StaticShape(static)(x)


class ShapeError(ValueError, AssertionError):
    """A tensor does not have the shape that was specified."""


class SpecifyShape(PassThroughOp):
    """`SpecifyShape(axes)(x, *extents)` is `x`, once these axes are checked to have these extents."""

    __props__ = ("axes",)
    keeps_float16 = True

    def __init__(self, axes: Sequence[int]) -> None:
        self.axes = tuple(axes)

    def lower(self, b: Builder, x: Array, *extents: Array) -> Array:
        shape = list(x.shape)
        message = "Shape mismatch: axis {} of the shape {} must have the extent {}."
        for axis, wanted in zip(self.axes, map(b.integer, extents)):
            b.require(ir.equal(x.shape[axis], wanted), ShapeError, message, axis, x.shape, wanted)
            shape[axis] = b.same(x.shape[axis], wanted, message, axis, x.shape, wanted)
        return b.map(shape, x.dtype, lambda *i: x[i])


def specify_shape(x: TensorLike, shape: ShapeLike | Sequence[IntLike | None]) -> Tensor:
    """`x`, checked to have `shape`, where None is any extent. Constant extents become static."""
    x = as_tensor_variable(x)
    wanted = shape if isinstance(shape, Sequence) else as_extents(shape, x.ndim)
    if len(wanted) != x.ndim:
        raise ValueError(f"The shape {shape} must have one entry for each of {x.ndim} axes.")
    given = {axis: length for axis, length in enumerate(wanted) if length is not None}
    return SpecifyShape(list(given))(x, *as_extents(list(given.values())))


def patternbroadcast(x: TensorLike, broadcastable: Sequence[bool]) -> Tensor:
    """`x` with just the given axes broadcastable. Their extents must be 1."""
    x = as_tensor_variable(x)
    if len(broadcastable) != x.ndim:
        raise ValueError(f"The pattern {tuple(broadcastable)} must have one entry for each of {x.ndim} axes.")
    static = [1 if flag else None if n == 1 else n for flag, n in zip(broadcastable, x.type.shape)]
    return with_static_shape(x, static)


def addbroadcast(x: TensorLike, *axes: int) -> Tensor:
    """`x` with the given axes broadcastable too."""
    x = as_tensor_variable(x)
    chosen = normalize_axes(axes, x.ndim)
    return patternbroadcast(x, [flag or axis in chosen for axis, flag in enumerate(x.broadcastable)])


def unbroadcast(x: TensorLike, *axes: int) -> Tensor:
    """`x` with the given axes no longer broadcastable."""
    x = as_tensor_variable(x)
    chosen = normalize_axes(axes, x.ndim)
    return patternbroadcast(x, [flag and axis not in chosen for axis, flag in enumerate(x.broadcastable)])


def get_vector_length(v: TensorLike) -> int:
    """The static length of a vector."""
    v = as_tensor_variable(v)
    if v.ndim != 1:
        raise TypeError(f"{v} is not a vector.")
    if v.type.shape[0] is None:
        raise ValueError(f"The length of {v} is not known before the call.")
    return v.type.shape[0]
