"""Operators that make tensors, read shapes, and rearrange elements."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from graphc.formats.onnx import limits
from graphc.formats.onnx.errors import UnsupportedError
from graphc.formats.onnx.extents import vector_of
from graphc.formats.onnx.operators.table import Integers, Node, chosen, operator, scalar
from graphc.formats.onnx.tensors import dtype_of
from graphc.graph.tensor import Tensor
from graphc.ops.convert import as_integer, constant
from graphc.ops.elemwise import math
from graphc.ops.shapes import diagonals, join, rearrange
from graphc.ops.shapes.along import key_along
from graphc.ops.shapes.create import arange, full, zeros
from graphc.ops.shapes.shape import expand_dims, reshape, squeeze, transpose


def at_least_zero(n: int | Tensor) -> int | Tensor:
    """`max(n, 0)` of a number or a scalar."""
    return math.maximum(n, 0) if isinstance(n, Tensor) else max(n, 0)


@operator("Identity")
def _identity(node: Node, x: Tensor) -> list[Tensor]:
    return [x]


@operator("Constant")
def _constant(
    node: Node,
    *,
    value: np.ndarray | None = None,
    sparse_value: Any = None,
    value_int: Any = None,
    value_ints: Sequence[int] | None = None,
    value_float: float | None = None,
    value_floats: Any = None,
) -> Tensor:
    forms = {
        None: (value, sparse_value),
        "int64": (value_int, value_ints),
        "float32": (value_float, value_floats),
    }
    (result,) = [constant(x, dtype=dtype) for dtype, given in forms.items() for x in given if x is not None]
    return result


@operator("ConstantOfShape")
def _constant_of_shape(node: Node, shape: Tensor, *, value: Any = None) -> Tensor:
    return full(node.integers(shape), constant(np.float32(0) if value is None else value.reshape(())))


@operator("Range")
def _range(node: Node, start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    return arange(scalar(start), scalar(limit), scalar(delta), start.dtype)


@operator("EyeLike")
def _eye_like(node: Node, x: Tensor, *, k: int, dtype: int | None = None) -> Any:
    rows, columns = node.shape(x)
    return diagonals.eye(rows, columns, k, x.dtype if dtype is None else dtype_of(dtype))


@operator("Trilu")
def _triangle(node: Node, x: Tensor, k: Any = None, *, upper: int) -> Any:
    return (diagonals.triu if upper else diagonals.tril)(x, 0 if k is None else scalar(k))


@operator("Shape")
def _shape(node: Node, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return vector_of(node.shape(x)[start:end])


@operator("Size")
def _size(node: Node, x: Tensor) -> Tensor:
    return as_integer(prod(node.shape(x)), "A size")


@operator("Reshape")
def _reshape(node: Node, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    wanted = node.integers(shape)
    if not allowzero:
        for axis, (n, own) in enumerate(zip(wanted, node.shape(x))):
            if isinstance(n, int):
                wanted[axis] = n or own
            elif node.extents.elements(n) == [None]:
                # An extent that was computed from shapes means what it says, even if it is 0.
                wanted[axis] = math.switch(math.eq(n, 0), own, n)
    return reshape(x, wanted)


@operator("Flatten")
def _flatten(node: Node, x: Tensor, *, axis: int) -> Any:
    shape = node.shape(x)
    return reshape(x, [prod(shape[:axis]), prod(shape[axis:])])


@operator("Squeeze")
def _squeeze(node: Node, x: Tensor, axes: Integers | None = None) -> Tensor:
    if axes is None:
        shape = node.known(vector_of(node.shape(x)), "Without axes, the shape for Squeeze")
        axes = [axis for axis, n in enumerate(shape) if n == 1]
    return squeeze(x, node.axes(axes, x.ndim))


@operator("Unsqueeze")
def _unsqueeze(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    return expand_dims(x, np.ravel(node.known(axes, "An axis")).tolist())


@operator("Transpose")
def _transpose(node: Node, x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return transpose(x, perm)


@operator("Expand")
def _expand(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    return math.fill(*node.extents.broadcast(zeros(node.integers(shape), "bool"), x))


@operator("Tile")
def _tile(node: Node, x: Tensor, repeats: Any) -> Any:
    return rearrange.tile(x, node.integers(repeats))


@operator("Concat")
def _concat(node: Node, *parts: Tensor, axis: int) -> Tensor:
    return join.concatenate(parts, axis)


@operator("Split")
def _split(node: Node, x: Tensor, split: Any = None, *, axis: int, num_outputs: int | None = None) -> Any:
    count, total = num_outputs or len(node.outputs), node.shape(x)[axis]
    if split is None:
        each = (total + count - 1) // count
        # Only with num_outputs may the last part be shorter.
        split = [each for _ in limits.parts(count, "The number of parts")[1:]] + [
            total - each * (count - 1) if num_outputs else each
        ]
    return join.split(x, node.integers(split), count, axis)


def padded(
    x: Tensor, widths: Sequence[tuple[Any, Any]], mode: str = "constant", value: float | Tensor = 0
) -> Tensor:
    """`x` with a (low, high) pair of widths added on each axis. A negative width cuts instead."""

    def cut(x: Tensor) -> Tensor:
        for axis, pair in enumerate(widths):
            if any(isinstance(width, Tensor) or width < 0 for width in pair):
                low, high = (at_least_zero(-width) for width in pair)
                x = x[key_along(axis, slice(low, x.shape[axis] - high))]
        return x

    def grown(x: Tensor) -> Tensor:
        return rearrange.pad(x, [tuple(map(at_least_zero, pair)) for pair in widths], mode, value)

    # A cut may reach into the other side's constants, but what is cut is not repeated.
    return x if x.ndim == 0 else cut(grown(x)) if mode == "constant" else grown(cut(x))


@operator("Pad")
def _pad(node: Node, x: Tensor, pads: Tensor, value: Any = None, axes: Any = None, *, mode: str) -> Tensor:
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise UnsupportedError(f"The padding mode {mode!r} is not supported.")
    axes, amounts = node.axes(axes, x.ndim), node.integers(pads)
    widths = dict(zip(axes, zip(amounts[: len(axes)], amounts[len(axes) :], strict=True)))
    value = 0 if value is None else scalar(value)
    return padded(x, [widths.get(axis, (0, 0)) for axis in range(x.ndim)], mode, value)


#: For each mode: the order in which the channels hold the depth and a block's row and column.
_BLOCK_ORDERS = {"DCR": "ijc", "CRD": "cij"}


def _rearranged(x: Tensor, source: str, target: str, sizes: dict[str, Any]) -> Any:
    """`x` with its axes split into the letters of `source`, and regrouped as in `target`."""
    letters = source.replace(" ", "")
    moved = transpose(reshape(x, [sizes[a] for a in letters]), [letters.index(a) for a in target if a != " "])
    return reshape(moved, [prod(sizes[a] for a in group) for group in target.split()])


@operator("DepthToSpace")
def _depth_to_space(node: Node, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Any:
    n, c, h, w = node.shape(x)
    sizes = dict(zip("nchwij", (n, c // blocksize**2, h, w, blocksize, blocksize)))
    return _rearranged(x, f"n {chosen(_BLOCK_ORDERS, mode)} h w", "n c hi wj", sizes)


@operator("SpaceToDepth")
def _space_to_depth(node: Node, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Any:
    n, c, h, w = node.shape(x)
    sizes = dict(zip("nchwij", (n, c, h // blocksize, w // blocksize, blocksize, blocksize)))
    return _rearranged(x, "n c hi wj", f"n {chosen(_BLOCK_ORDERS, mode)} h w", sizes)
