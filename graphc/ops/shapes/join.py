"""Joins tensors, and splits one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from graphc import ir
from graphc.graph.annotations import IntLike, ShapeLike, TensorLike
from graphc.graph.basic import Apply, Constant, Variable, as_list
from graphc.graph.dtypes import upcast
from graphc.graph.gradient_types import is_disconnected
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr, Patch
from graphc.ops.base import MovementOp, TensorOp, zero_gradient
from graphc.ops.convert import as_extents, as_integer, as_tensor_variable, constant, normalize_axis
from graphc.ops.elemwise.math import add, switch
from graphc.ops.indexing.subtensor import set_subtensor
from graphc.ops.shapes.along import replaced
from graphc.ops.shapes.create import arange, zeros
from graphc.ops.shapes.shape import expand_dims, extent, flatten, shape, unbroadcast


def _shifted(position: Sequence[Expr], axis: int, offset: Expr) -> list[Expr]:
    return replaced(position, axis, position[axis] + offset)


class Join(TensorOp):
    """Concatenates its inputs along `axis`."""

    __props__ = ("axis",)
    is_linear = True
    keeps_float16 = True

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def lower(self, b: Builder, *parts: Array) -> Array:
        first, shape = parts[0].shape, list(parts[0].shape)
        message = "Cannot join the shapes {} and {} along axis {}: their other extents must be equal."
        for part, axis in itertools.product(parts[1:], range(len(shape))):
            if axis != self.axis:
                shape[axis] = b.same(shape[axis], part.shape[axis], message, first, part.shape, self.axis)
        starts = b.running_sums([part.shape[self.axis] for part in parts])

        def patch(part: Array, start: Expr) -> Patch:
            return Patch(part.shape, lambda *i: _shifted(i, self.axis, start), lambda *i: part[i])

        dtype = upcast(*[part.dtype for part in parts])
        return b.assemble(replaced(shape, self.axis, starts[-1]), dtype, list(map(patch, parts, starts)))

    def compute(self, *parts: np.ndarray) -> np.ndarray:
        return np.concatenate(parts, self.axis)

    def gradients(self, g: Tensor, output: Tensor, *parts: Tensor) -> list[Tensor]:
        return split(g, [extent(part, self.axis) for part in parts], len(parts), self.axis)


class MakeVector(TensorOp):
    """The vector of its scalar inputs."""

    is_linear = True

    def lower(self, b: Builder, *scalars: Array) -> Array:
        def patch(position: int, scalar: Array) -> Patch:
            return Patch((), lambda: [ir.index(position)], lambda: scalar[()])

        dtype = upcast(*[scalar.dtype for scalar in scalars])
        return b.assemble([len(scalars)], dtype, list(itertools.starmap(patch, enumerate(scalars))))

    def compute(self, *scalars: np.ndarray) -> np.ndarray:
        return np.stack(scalars)

    def gradients(self, g: Tensor, output: Tensor, *scalars: Tensor) -> list[Tensor]:
        return [g[position] for position in range(len(scalars))]


class Split(MovementOp):
    """`Split(axis)(x, *sizes)` cuts `x` along `axis` into parts of the given sizes."""

    __props__ = ("axis",)

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def make_node(self, x: TensorLike, *sizes: IntLike) -> Apply:
        return super().make_node(x, *as_extents(sizes))

    def lower(self, b: Builder, x: Array, *sizes: Array) -> list[Array]:
        lengths = tuple(b.integer(size) for size in sizes)
        starts = b.running_sums(lengths)
        message = "Cannot split an extent of {} into the sizes {}."
        b.require(ir.all_of(n >= 0 for n in lengths), ValueError, message, x.shape[self.axis], lengths)
        b.same(x.shape[self.axis], starts[-1], message, x.shape[self.axis], lengths)

        def part(start: Expr, length: Expr) -> Array:
            shape = replaced(x.shape, self.axis, length)
            return b.map(shape, x.dtype, lambda *i: x[_shifted(i, self.axis, start)])

        return list(map(part, starts, lengths))

    def compute(self, x: np.ndarray, *sizes: np.ndarray) -> np.ndarray | list[np.ndarray]:
        return np.split(x, np.cumsum(sizes[:-1]), self.axis) if len(sizes) > 1 else x

    def gradients(self, g: Tensor | list[Tensor], output: Tensor | list[Tensor], *_: Tensor) -> list[Tensor]:
        pairs = zip(as_list(g), as_list(output))
        return [join(self.axis, *[zero_gradient(y) if is_disconnected(gy) else gy for gy, y in pairs])]


def join(axis: IntLike, *tensors_list: TensorLike) -> Tensor:
    """Concatenates tensors along `axis`."""
    parts = [as_tensor_variable(part) for part in tensors_list]
    if not parts:
        raise ValueError("There is nothing to join.")
    if {part.ndim for part in parts} != {parts[0].ndim or 1}:
        raise TypeError(f"Only tensors of one rank above 0 can be joined, not {[p.ndim for p in parts]}.")
    if len(parts) == 1:
        return parts[0]
    if not _is_symbolic(axis):
        return Join(normalize_axis(axis, parts[0].ndim))(*parts)
    # Along a symbolic axis, each part is written into its slice of the result.
    sizes, dtype = [shape(part)[axis] for part in parts], upcast(*[part.dtype for part in parts])
    joined = zeros(switch(_axis_mask(axis, parts[0]), add(*sizes), shape(parts[0])), dtype)
    for part, key in zip(parts, _keys(joined, axis, sizes)):
        joined = set_subtensor(joined[key], unbroadcast(part, *range(part.ndim)))
    return joined


def _is_symbolic(axis: IntLike) -> bool:
    return isinstance(axis, Variable) and not isinstance(axis, Constant)


def _axis_mask(axis: IntLike, x: Tensor) -> Tensor:
    """For each axis of `x`, whether it is the symbolic `axis`."""
    return constant(np.eye(x.ndim, dtype=bool))[as_integer(axis, "An axis")]


def _keys(whole: Tensor, axis: IntLike, sizes: Sequence[Tensor]) -> Iterator[tuple[slice, ...]]:
    """The keys of consecutive parts of `whole` along a symbolic axis."""
    is_cut = _axis_mask(axis, whole)
    for start, stop in itertools.pairwise(itertools.accumulate(sizes, initial=0)):
        yield tuple(map(slice, switch(is_cut, start, 0), switch(is_cut, stop, shape(whole))))


def concatenate(tensor_list: Sequence[TensorLike], axis: IntLike | None = 0) -> Tensor:
    """Concatenates a list of tensors along `axis`, or flattened if that is None."""
    if not isinstance(tensor_list, list | tuple):
        raise TypeError(f"concatenate takes a list or a tuple of tensors, not {tensor_list}.")
    return join(0, *map(flatten, tensor_list)) if axis is None else join(axis, *tensor_list)


def stack(*arguments: TensorLike, tensors: Sequence[TensorLike] | None = None, axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis: `stack([a, b], axis)`, or `stack(a, b)`."""
    if tensors is None and arguments and isinstance(arguments[0], list | tuple):
        return stack(tensors=arguments[0], axis=arguments[1] if len(arguments) > 1 else axis)  # type: ignore[arg-type]
    parts = [as_tensor_variable(part) for part in (arguments if tensors is None else tensors)]
    if parts and axis in (0, -1) and all(part.ndim == 0 for part in parts):
        return MakeVector()(*parts)
    return join(axis, *[expand_dims(part, axis) for part in parts])


def stacklists(arg: TensorLike) -> Tensor:
    """Stacks nested lists of tensors."""
    return stack(list(map(stacklists, arg))) if isinstance(arg, list | tuple) else arg  # type: ignore[return-value]


def horizontal_stack(*args: TensorLike) -> Tensor:
    """Joins matrices side by side."""
    return join(1, *args)


def vertical_stack(*args: TensorLike) -> Tensor:
    """Joins matrices one under the other."""
    return join(0, *args)


def split(x: TensorLike, splits_size: ShapeLike, n_splits: int, axis: IntLike = 0) -> list[Tensor]:
    """A list of `n_splits` consecutive parts of `x`, with the sizes `splits_size` along `axis`."""
    x = as_tensor_variable(x)
    sizes = as_extents(splits_size, n_splits)
    if len(sizes) != n_splits:
        raise ValueError(f"There are {len(sizes)} sizes for {n_splits} parts.")
    if not _is_symbolic(axis):
        return Split(normalize_axis(axis, x.ndim))(x, *sizes, return_list=True)
    # Splitting the positions along that axis checks the sizes.
    sizes = [extent(part, 0) for part in split(arange(shape(x)[axis]), sizes, n_splits)]
    return [x[key] for key in _keys(x, axis, sizes)]
