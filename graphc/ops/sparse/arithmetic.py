"""Elementwise arithmetic and sums. An element that is not stored stays 0, even beside an infinity."""

from __future__ import annotations

from collections.abc import Callable
from typing import overload

from graphc.graph.annotations import TensorLike
from graphc.graph.dtypes import discrete_dtypes, float_dtypes, upcast
from graphc.graph.operand_order import note_order
from graphc.graph.tensor import Tensor
from graphc.ops.control.agreement import agreeing
from graphc.ops.convert import as_tensor_variable, constant, normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.indexing.subtensor import inc_subtensor
from graphc.ops.reductions import reduce
from graphc.ops.shapes.create import alloc, zeros
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import expand_dims, extent
from graphc.ops.sparse.full_gradient import FullGradient
from graphc.ops.sparse.parts import DIFFERENT_SHAPES, Parts
from graphc.ops.sparse.structure import as_dense
from graphc.ops.sparse.types import (
    Operand,
    OperandLike,
    Sparse,
    SparseLike,
    as_sparse_or_tensor_variable,
    as_sparse_variable,
    is_sparse,
)


def operands(x: OperandLike, y: OperandLike) -> tuple[Operand, Operand]:
    """Two variables, of which at least one must be sparse."""
    x, y = as_sparse_or_tensor_variable(x), as_sparse_or_tensor_variable(y)
    if not (is_sparse(x) or is_sparse(y)):
        raise TypeError(f"Neither {x} nor {y} is sparse. Use the function of graphc.tensor.")
    if max(x.ndim, y.ndim) > 2:
        raise TypeError(f"A sparse matrix cannot go with a tensor of {max(x.ndim, y.ndim)} dimensions.")
    return x, y


@overload
def add(x: SparseLike, y: SparseLike) -> Sparse: ...  # type: ignore[overload-overlap]
@overload
def add(x: OperandLike, y: OperandLike) -> Tensor: ...
def add(x: OperandLike, y: OperandLike) -> Operand:
    """`x + y`, where at least one is sparse.

    The result is sparse if both are, in the format of `x`. Otherwise it is a tensor.

    Examples
    --------
    >>> x = graphc.sparse.csr_from_dense([[1.0, 0.0]])
    >>> graphc.sparse.add(x, x).eval().toarray()
    array([[2., 0.]])
    >>> graphc.sparse.add(x, 10).eval()
    array([[11., 10.]])
    """
    x, y = operands(x, y)
    if not (is_sparse(x) and is_sparse(y)):
        x, y = (x, y) if is_sparse(x) else (y, x)
        return as_dense(x) + as_dense(y)
    one, other = Parts.of(x), Parts.of(y)
    rows, columns = (join(0, *pair) for pair in zip(one.coordinates, other.coordinates))
    rows = agreeing(rows, one.shape, other.shape, DIFFERENT_SHAPES)
    total = Parts.at(one.format, join(0, one.data, other.data), (rows, columns), one.shape)
    return FullGradient(add, _to_both, is_sum=True)(total.without_zeros().matrix(), x, y)


def _to_both(g: Operand, x: Sparse, y: Operand) -> list[Operand]:
    return [g, g]


def neg(x: SparseLike) -> Sparse:
    """`-x` for a sparse matrix."""
    x = as_sparse_variable(x)
    parts = Parts.of(x)
    return FullGradient(neg, _negated)(parts.with_data(-parts.data).matrix(), x)


def _negated(g: Operand, x: Sparse) -> list[Operand]:
    return [-g]


@overload
def sub(x: SparseLike, y: SparseLike) -> Sparse: ...  # type: ignore[overload-overlap]
@overload
def sub(x: OperandLike, y: OperandLike) -> Tensor: ...
def sub(x: OperandLike, y: OperandLike) -> Operand:
    """`x - y`: sparse if both are, in the format of `x`, and otherwise dense."""
    x, y = operands(x, y)
    return add(x, -y.astype(upcast(x.dtype, y.dtype))) if is_sparse(y) else as_dense(x) - y


def _at_stored(parts: Parts, y: OperandLike) -> Tensor:
    """The element of `y` at each place that `parts` stores. A dense `y` broadcasts."""
    y = as_sparse_or_tensor_variable(y)
    if isinstance(y, Sparse):
        return parts.sample(y)
    if y.ndim > 2:
        raise TypeError(f"A sparse matrix cannot go with a tensor of {y.ndim} dimensions.")
    y = as_tensor_variable(y, ndim=2)
    axes = [axis for axis in (0, 1) if not y.broadcastable[axis]]
    if len(axes) == 2:
        return parts.sample(y)
    if not axes:
        return y.dimshuffle([])
    (axis,) = axes
    message = f"The matrix has {{}} {'columns' if axis else 'rows'}, but there are {{}} values for them."
    vector = agreeing(y.dimshuffle(axis), [parts.shape[axis]], [extent(y, axis)], message)
    return vector[parts.coordinates[axis]]


def mul(x: OperandLike, y: OperandLike) -> Sparse:
    """`x * y` element by element, where at least one is sparse. The result is sparse.

    A dense operand broadcasts. What a sparse operand does not store stays 0, even beside an infinity.

    Examples
    --------
    >>> x = graphc.sparse.csr_from_dense([[2.0, 0.0]])
    >>> graphc.sparse.mul(x, [10, np.inf]).eval().toarray()
    array([[20.,  0.]])
    """
    x, y = operands(x, y)
    x, y = (x, y) if is_sparse(x) else (y, x)
    y = y if is_sparse(y) else as_tensor_variable(y, ndim=2)
    parts = Parts.of(x)
    factors = _at_stored(parts, y)
    if is_sparse(y):
        data = math.switch(math.eq(factors, 0), factors, parts.data * factors)
        product = parts.with_data(data).without_zeros()
    else:
        product = parts.with_data(parts.data * factors)
    result = FullGradient(mul, _by_the_other)(product.matrix(), x, y)
    note_order(result.owner, [x, y], result.serial)
    return result


def _by_the_other(g: Operand, x: Sparse, y: Operand) -> list[Operand]:
    """The gradients of `mul`: `g` times the other operand, summed where `y` was broadcast."""
    if is_sparse(y):
        return [g * y, g * x]
    axes = [axis for axis in (0, 1) if y.broadcastable[axis]]
    if not axes:
        return [g * y, as_dense(x * g)]
    return [g * y, expand_dims(sp_sum(x * g, None if len(axes) == 2 else axes[0]), axes)]


def true_div(x: OperandLike, y: OperandLike) -> Sparse:
    """The sparse `x` times the reciprocal of the dense `y`."""
    x, y = operands(x, y)
    if is_sparse(y):
        raise TypeError("A sparse matrix cannot divide, since most of it is 0. Use dense_from_sparse.")
    return mul(x, math.true_div(constant(1, dtype=x.dtype), y))


def row_scale(x: SparseLike, s: TensorLike) -> Sparse:
    """`x` with each row multiplied by its element of the vector `s`."""
    return mul(x, as_tensor_variable(s).dimshuffle(0, "x"))


def col_scale(x: SparseLike, s: TensorLike) -> Sparse:
    """`x` with each column multiplied by its element of the vector `s`."""
    return mul(x, as_tensor_variable(s).dimshuffle("x", 0))


def sp_sum(x: SparseLike, axis: int | None = None, sparse_grad: bool = False) -> Tensor:
    """The sum of a sparse matrix over `axis`, or of all its elements, as a tensor.

    Parameters
    ----------
    sparse_grad
        Whether the gradient is sparse, and reaches only the stored elements.

    Examples
    --------
    >>> x = graphc.sparse.csr_from_dense([[1.0, 0.0], [2.0, 4.0]])
    >>> graphc.sparse.sp_sum(x, axis=0).eval()
    array([3., 4.])
    """
    x, axis = as_sparse_variable(x), None if axis is None else normalize_axis(axis, 2)
    parts = Parts.of(x)
    total = reduce.sum(parts.data)
    if axis is not None:
        totals = zeros([parts.shape[1 - axis]], "float64" if x.dtype in float_dtypes else total.dtype)
        total = math.cast(inc_subtensor(totals[parts.coordinates[1 - axis]], parts.data), total.dtype)
    if sparse_grad or x.dtype in discrete_dtypes:
        return total
    return FullGradient(sp_sum, _spread, axis=axis)(total, x)


def _spread(g: Tensor, x: Sparse, axis: int | None) -> list[Operand]:
    """The gradient of `sp_sum`: `g`, broadcast to the shape of `x`."""
    return [alloc(g if axis is None else expand_dims(g, axis), *Parts.of(x).shape)]


def on_stored(function: Callable[..., Tensor], name: str) -> Callable[..., Sparse]:
    """The elementwise `function` as one of sparse matrices, which changes only their stored elements."""

    def structured(x: SparseLike, *others: OperandLike) -> Sparse:
        parts = Parts.of(x)
        return parts.with_data(function(parts.data, *[_at_stored(parts, y) for y in others])).matrix()

    structured.__name__ = structured.__qualname__ = name
    structured.__doc__ = f"`{name.removeprefix('structured_')}` of the stored elements. The others stay 0."
    return structured


structured_add = on_stored(math.add, "structured_add")
structured_pow = on_stored(math.pow, "structured_pow")
structured_minimum = on_stored(math.minimum, "structured_minimum")
structured_maximum = on_stored(math.maximum, "structured_maximum")
structured_exp = on_stored(math.exp, "structured_exp")
structured_log = on_stored(math.log, "structured_log")
structured_sigmoid = on_stored(math.sigmoid, "structured_sigmoid")

# These map 0 to 0.
sin, tan = on_stored(math.sin, "sin"), on_stored(math.tan, "tan")
sinh, tanh = on_stored(math.sinh, "sinh"), on_stored(math.tanh, "tanh")
arcsin, arctan = on_stored(math.arcsin, "arcsin"), on_stored(math.arctan, "arctan")
arcsinh, arctanh = on_stored(math.arcsinh, "arcsinh"), on_stored(math.arctanh, "arctanh")
expm1, log1p = on_stored(math.expm1, "expm1"), on_stored(math.log1p, "log1p")
sqr, sqrt = on_stored(math.sqr, "sqr"), on_stored(math.sqrt, "sqrt")
floor, ceil = on_stored(math.floor, "floor"), on_stored(math.ceil, "ceil")
trunc, rint = on_stored(math.trunc, "trunc"), on_stored(math.round_half_to_even, "rint")
sgn = on_stored(math.sgn, "sgn")
