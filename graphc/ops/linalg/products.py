"""Products of vectors, matrices and stacks of them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import float_dtypes, upcast
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr, routines
from graphc.ops.base import TensorOp, zero_gradient
from graphc.ops.convert import as_tensor_variable, normalize_axis
from graphc.ops.derivatives import product_rule
from graphc.ops.elemwise.masking import mask_nan
from graphc.ops.elemwise.op import pad_rank, tangent_of
from graphc.ops.shapes.create import alloc
from graphc.ops.shapes.shape import (
    expand_dims,
    extent,
    extents,
    product_of,
    shape_padright,
    specify_shape,
)

#: How many axes `tensordot` sums over, or which ones of each operand.
SummedAxes = int | np.integer | Sequence[int | Sequence[int]] | np.ndarray


class Product(TensorOp):
    """Multiplies a vector or a matrix by a vector or a matrix. The first `batch_ndim` axes are a batch."""

    batch_ndim: ClassVar[int]
    #: The position of the operand whose zeros mask their terms, if there is one.
    masking: int | None = None

    def make_node(self, x: TensorLike, y: TensorLike) -> Apply:
        x, y = as_tensor_variable(x), as_tensor_variable(y)
        ranks = self.batch_ndim + 1, self.batch_ndim + 2
        if x.ndim not in ranks or y.ndim not in ranks:
            raise TypeError(f"{self} takes {ranks[0]} or {ranks[1]} dimensions, not {x.ndim} and {y.ndim}.")
        return super().make_node(x, y)

    def lower(self, b: Builder, x: Array, y: Array) -> Array:
        lead = self.batch_ndim
        message = "Shape mismatch: cannot multiply {} by {}, because their {} extents differ."
        batch = [b.same(p, q, message, x.shape, y.shape, "first") for p, q in zip(x.shape[:lead], y.shape)]
        inner = b.same(x.shape[-1], y.shape[lead], message, x.shape, y.shape, "inner")
        rows, columns = x.shape[lead:-1], y.shape[lead + 1 :]
        dtype = upcast(x.dtype, y.dtype)

        # Only a product of two floating matrices goes to the tuned routine.
        if rows and columns and dtype in float_dtypes:

            def stacked(operand: Array, *shape: Expr) -> Array:
                return b.map([ir.product(batch), *shape], dtype, lambda *i: operand[i[1 - lead :]])

            result = Array([*batch, *rows, *columns], dtype)
            operands = [stacked(x, *rows, inner), stacked(y, inner, *columns)]
            masking = 0 if self.masking is None else 1 + self.masking
            b.call(
                routines.MatMul(ir.product(batch), rows[0], columns[0], inner, masking), operands, [result]
            )
            return result

        # A reduction in the operands' own axis order reads them in step, and fuses with its neighbours.
        summed = x.ndim - 1

        def term(*i: Expr) -> Expr:
            left, right = ir.cast(x[i[: x.ndim]], dtype), ir.cast(y[i[:lead] + i[summed:]], dtype)
            if self.masking is None:
                return left * right
            return ir.select(ir.equal((left, right)[self.masking], 0), 0, left * right)

        return b.reduce("add", (*batch, *rows, inner, *columns), [summed], dtype, term)

    def compute(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if not self.batch_ndim:
            return np.matmul(x, y)
        product = np.matmul(x if x.ndim == 3 else x[:, None], y if y.ndim == 3 else y[..., None])
        return product.reshape(x.shape[:-1] + y.shape[2:])

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, y: Tensor) -> list[Tensor]:
        return self._gradients(g, output, x, y, is_masked=False)

    def masked_gradients(self, g: Tensor, output: Tensor, x: Tensor, y: Tensor) -> list[Tensor]:
        """The gradients, where a 0 in `g` contributes 0 even if it meets an infinity or a NaN."""
        return self._gradients(g, output, x, y, is_masked=True)

    def _gradients(self, g: Tensor, output: Tensor, x: Tensor, y: Tensor, is_masked: bool) -> list[Tensor]:
        if output.dtype not in float_dtypes:
            return [zero_gradient(x), zero_gradient(y)]
        plain, masked = (BatchedDot, MaskedBatchedDot) if self.batch_ndim else (Dot, MaskedDot)
        # The products that have `g` as their first operand, and as their second.
        g_first, g_second = (masked(position) if is_masked else plain() for position in (0, 1))

        def times(g: Tensor, other: Tensor) -> Tensor:
            return mask_nan(g * other, g) if is_masked else g * other

        match x.ndim - self.batch_ndim, y.ndim - self.batch_ndim:
            case 1, 1:
                return [times(expand_dims(g, -1), y), times(expand_dims(g, -1), x)]
            case 1, 2:
                return [g_second(y, g), times(expand_dims(g, -2), expand_dims(x, -1))]
            case 2, 1:
                return [times(expand_dims(g, -1), expand_dims(y, -2)), g_first(g, x)]
        return [g_first(g, y.mT), g_second(x.mT, g)]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        terms: list[Tensor] = product_rule(self, inputs, eval_points)
        output = self(*inputs)
        if not terms or output.dtype not in float_dtypes:
            return [zero_gradient(output)]
        return [tangent_of(output, terms)]


class Dot(Product):
    """The product of a vector or a matrix with a vector or a matrix."""

    batch_ndim = 0


class BatchedDot(Product):
    """`Dot` of each pair along the first axis."""

    batch_ndim = 1


class MaskedProduct(Product):
    """A product without the terms in which the operand at `masking` is 0, even if the other is not finite.

    That operand is a gradient, which is 0 for what a `switch` or an index did not select.
    """

    __props__ = ("masking",)
    masking: int

    def __init__(self, masking: int) -> None:
        self.masking = masking

    def compute(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        product = super().compute
        result = product(x, y)
        if not np.isnan(result).any():
            return result
        # Multiply by the other operand's finite elements. Then find the sums that its other elements reach.
        masks, other = (x, y) if self.masking == 0 else (y, x)

        def times(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return product(first, second) if self.masking == 0 else product(second, first)

        finite_part = times(masks, np.where(np.isfinite(other), other, 0))
        rises = times(masks > 0, other == np.inf) | times(masks < 0, other == -np.inf)
        falls = times(masks < 0, other == np.inf) | times(masks > 0, other == -np.inf)
        infinite_part = np.where(rises, np.inf, 0) + np.where(falls, -np.inf, 0)
        masked = np.where(times(masks != 0, np.isnan(other)), np.nan, finite_part + infinite_part)
        return np.where(np.isnan(result), masked, result)


class MaskedDot(MaskedProduct, Dot):
    """`Dot` with masked terms."""


class MaskedBatchedDot(MaskedProduct, BatchedDot):
    """`BatchedDot` with masked terms."""


def dot(a: TensorLike, b: TensorLike) -> Tensor:
    """The product of two tensors, as in NumPy's `dot`.

    For vectors it is the inner product, and for matrices the matrix product. In general it sums over the last
    axis of `a` and the last but one of `b`. A scalar multiplies each element. An operand may be sparse.

    Raises
    ------
    ValueError
        If the two summed axes differ in length: now if both lengths are known, and else at the call.

    Examples
    --------
    >>> a, v = T.dmatrix("a"), T.dvector("v")
    >>> T.dot(a, v).eval({a: [[1, 2], [3, 4]], v: [1, 10]})
    array([21., 43.])
    """
    if any(isinstance(x, Variable) and not isinstance(x, Tensor) for x in (a, b)):
        # A variable of another kind, such as a sparse one, has its own product.
        return operator.matmul(a, b)
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return contract(a, b, [a.ndim - 1], [max(b.ndim - 2, 0)])


def batched_dot(a: TensorLike, b: TensorLike) -> Tensor:
    """`dot(a[i], b[i])` for each `i` along the first axis.

    Examples
    --------
    >>> T.batched_dot([[1, 2], [3, 4]], [[1, 1], [10, 10]]).eval()
    array([ 3, 70])
    >>> T.batched_dot(T.ones((8, 2, 3)), T.ones((8, 3, 5))).eval().shape
    (8, 2, 5)
    """
    a, b = _stacks(a, b)
    if a.ndim == 1 or b.ndim == 1:
        return shape_padright(a, b.ndim - 1) * shape_padright(b, a.ndim - 1)
    return contract(a, b, [a.ndim - 1], [max(b.ndim - 2, 1)], batch_ndim=1)


def tensordot(a: TensorLike, b: TensorLike, axes: SummedAxes = 2) -> Tensor:
    """The sum of products over chosen axes of two tensors.

    The result has the other axes of `a`, and then the other axes of `b`.

    Parameters
    ----------
    axes
        A number `n`, to sum over the last `n` axes of `a` and the first `n` of `b`. Or a pair: the axes
        of `a`, and the matching axes of `b`.

    Examples
    --------
    >>> a, b = T.ones((2, 3, 4)), T.ones((3, 4, 5))
    >>> T.tensordot(a, b).eval().shape
    (2, 5)
    >>> T.tensordot(a, b, axes=[[1], [0]]).eval().shape
    (2, 4, 4, 5)
    """
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    return contract(a, b, *_summed_axes(a, b, axes, 0))


def batched_tensordot(x: TensorLike, y: TensorLike, axes: SummedAxes = 2) -> Tensor:
    """`tensordot(x[i], y[i])` for each `i` along the first axis.

    Parameters
    ----------
    axes
        As in `tensordot`. Listed axes are numbered with the batch axis as 0, and must not include it.
    """
    x, y = _stacks(x, y)
    return contract(x, y, *_summed_axes(x, y, axes, 1), batch_ndim=1)


def outer(x: TensorLike, y: TensorLike) -> Tensor:
    """The matrix of the products of each element of `x` with each element of `y`. Both are flattened first.

    Examples
    --------
    >>> T.outer([1, 2], [1, 10, 100]).eval()
    array([[  1,  10, 100],
           [  2,  20, 200]])
    """
    x, y = as_tensor_variable(x), as_tensor_variable(y)
    return expand_dims(x.flatten(), 1) * expand_dims(y.flatten(), 0)


def matmul(x1: TensorLike, x2: TensorLike) -> Tensor:
    """The matrix product `x1 @ x2`, of the matrices in the last two axes.

    The other axes broadcast where their type says that their length is 1. A vector counts as a row on the
    left and as a column on the right. Neither operand may be a scalar.

    Examples
    --------
    >>> stack, w = T.dtensor3("stack"), T.dmatrix("w")
    >>> T.matmul(stack, w).eval({stack: np.ones((8, 2, 3)), w: np.ones((3, 5))}).shape
    (8, 2, 5)
    """
    a, b = as_tensor_variable(x1), as_tensor_variable(x2)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul does not take a scalar. Use * to scale.")
    if a.ndim == 1 or b.ndim <= 2:
        return dot(a, b)
    a, b = broadcast_stacks(a, b)
    return contract(a, b, [a.ndim - 1], [a.ndim - 2], batch_ndim=a.ndim - 2)


def broadcast_stacks(a: Tensor, b: Tensor) -> list[Tensor]:
    """Two stacks of matrices, broadcast against each other in all but their last two axes."""
    ndim = max(a.ndim, b.ndim)
    a, b = pad_rank(a, ndim), pad_rank(b, ndim)
    batch = [extent(b if a.broadcastable[axis] else a, axis) for axis in range(ndim - 2)]
    return [alloc(operand, *batch, *extents(operand)[-2:]) for operand in (a, b)]


def _stacks(a: TensorLike, b: TensorLike) -> tuple[Tensor, Tensor]:
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if a.ndim == 0 or b.ndim == 0:
        raise TypeError("A batched product needs a first axis in both operands, so it takes no scalar.")
    return a, b


def _summed_axes(a: Tensor, b: Tensor, axes: SummedAxes, batch_ndim: int) -> tuple[list[int], list[int]]:
    """The axes of `a` and of `b` that the argument `axes` of `tensordot` names."""
    if isinstance(axes, int | np.integer) or not np.iterable(axes):
        count = int(axes)
        if not 0 <= count <= min(a.ndim, b.ndim) - batch_ndim:
            raise ValueError(f"Cannot sum over {count} axes of operands that have {a.ndim} and {b.ndim}.")
        return list(range(a.ndim - count, a.ndim)), list(range(batch_ndim, batch_ndim + count))
    if len(list(axes)) != 2:
        raise ValueError(f"axes must be a number, or a pair of axes or of lists of axes, not {axes}.")
    listed = [own if np.iterable(own) else [own] for own in axes]
    a_axes, b_axes = ([normalize_axis(i, x.ndim) for i in own] for x, own in zip((a, b), listed))
    if not len(set(a_axes)) == len(a_axes) == len(b_axes) == len(set(b_axes)):
        raise ValueError(f"The axes {axes} must be as many for both operands, and each be named once.")
    if any(axis < batch_ndim for axis in a_axes + b_axes):
        raise ValueError(f"The axes {axes} must leave out the batch axis, 0.")
    return a_axes, b_axes


def contract(
    a: Tensor, b: Tensor, a_axes: Sequence[int], b_axes: Sequence[int], batch_ndim: int = 0
) -> Tensor:
    """Sums products over pairs of axes. The result has the batch axes, the rest of `a`, then of `b`."""
    batch = list(range(batch_ndim))
    rows = [axis for axis in range(batch_ndim, a.ndim) if axis not in a_axes]
    columns = [axis for axis in range(batch_ndim, b.ndim) if axis not in b_axes]
    a_shape, b_shape = extents(a), extents(b)
    # Axes that are collapsed into one must agree one by one, and not just in their product.
    for a_group, b_group in ((batch, batch), (a_axes, b_axes)):
        if len(a_group) > 1:
            wanted = dict(zip(b_group, a_group))
            b = specify_shape(b, [a_shape[wanted[i]] if i in wanted else None for i in range(b.ndim)])
    left = _grouped(a, [group for group in (batch, rows) if group] + [a_axes])
    right = _grouped(b, ([batch] if batch else []) + [b_axes] + ([columns] if columns else []))
    result = (BatchedDot() if batch else Dot())(left, right)
    shape = [a_shape[axis] for axis in batch + rows] + [b_shape[axis] for axis in columns]
    return result if result.ndim == len(shape) else result.reshape(shape)


def _grouped(x: Tensor, groups: Sequence[Sequence[int]]) -> Tensor:
    """`x` with each group of its axes collapsed into one axis."""
    order = [axis for group in groups for axis in group]
    moved = x if order == sorted(order) else x.transpose(order)
    if all(len(group) == 1 for group in groups):
        return moved
    return moved.reshape([product_of([extent(x, axis) for axis in group]) for group in groups])
