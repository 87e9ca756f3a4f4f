"""The linear algebra that is composed of other Ops: norms, powers and Kronecker products."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from graphc.graph.annotations import Axes, TensorLike
from graphc.graph.tensor import Tensor
from graphc.ops.convert import as_tensor_variable, is_complex, normalize_axes, normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import pad_rank
from graphc.ops.float16 import rounded_once
from graphc.ops.linalg.base import on_diagonal
from graphc.ops.linalg.norms import Norm
from graphc.ops.linalg.orthogonal import svd
from graphc.ops.linalg.products import dot
from graphc.ops.linalg.systems import matrix_inverse, solve
from graphc.ops.reductions import reduce
from graphc.ops.reductions.softmax import as_float
from graphc.ops.shapes.shape import (
    expand_dims,
    extent,
    extents,
    product_of,
    reshape,
    specify_shape,
)


def matrix_dot(*args: TensorLike) -> Tensor:
    """The `dot` product of all arguments, taken from left to right."""
    return functools.reduce(dot, args)  # type: ignore[return-value]  # A lone argument comes back as it is.


def matrix_power(M: TensorLike, n: int) -> Tensor:
    """The product of `n` copies of the square matrix `M`, or of `-n` copies of its inverse.

    `n` is a Python integer, and 0 gives the identity. `M` may be a stack.

    Examples
    --------
    >>> T.nlinalg.matrix_power([[1, 1], [1, 0]], 10).eval()
    array([[89, 55],
           [55, 34]])
    """
    M, n = as_tensor_variable(M), operator.index(n)
    if M.ndim < 2:
        raise TypeError(f"matrix_power needs a matrix or a stack of matrices, but {M} is a {M.type}.")
    M = specify_shape(M, [None] * (M.ndim - 1) + [extent(M, -2)])
    if n == 0:
        return math.fill(M, math.cast(on_diagonal(M), M.dtype))
    # Exponentiation by squaring, from the highest bit down.
    result = base = M if n > 0 else matrix_inverse(M)
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def kron(a: TensorLike, b: TensorLike) -> Tensor:
    """The Kronecker product: a block `a[i, j] * b` for each element of `a`.

    Examples
    --------
    >>> T.slinalg.kron([[1, 10]], [[1, 2], [3, 4]]).eval()
    array([[ 1,  2, 10, 20],
           [ 3,  4, 30, 40]])
    """
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    ndim = max(a.ndim, b.ndim)
    a, b = pad_rank(a, ndim), pad_rank(b, ndim)
    blocks = expand_dims(a, range(1, 2 * ndim, 2)) * expand_dims(b, range(0, 2 * ndim, 2))
    return reshape(blocks, [m * n for m, n in zip(extents(a), extents(b))])


def tensorinv(a: TensorLike, ind: int = 2) -> Tensor:
    """The inverse of `a`, seen as a matrix whose rows are its first `ind` axes, as in NumPy."""
    shape = extents(as_tensor_variable(a))
    matrix = reshape(a, [product_of(shape[:ind]), product_of(shape[ind:])])
    return reshape(matrix_inverse(matrix), shape[ind:] + shape[:ind])


def tensorsolve(a: TensorLike, b: TensorLike, axes: Sequence[int] | None = None) -> Tensor:
    """The `x` with `tensordot(a, x, x.ndim) == b`.

    Parameters
    ----------
    axes
        Axes of `a` to move to its end first.
    """
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    last = [normalize_axis(axis, a.ndim) for axis in axes or ()]
    a = a.dimshuffle([axis for axis in range(a.ndim) if axis not in last] + last)
    rows, columns = extents(a)[: b.ndim], extents(a)[b.ndim :]
    return reshape(solve(reshape(a, [product_of(rows), product_of(columns)]), b.flatten()), columns)


@rounded_once
def vector_norm(x: TensorLike, L: float | Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The norm `sum(abs(x) ** L) ** (1 / L)` over `axis`, or over all elements.

    Parameters
    ----------
    L
        The order. It may be infinite or symbolic. 0 counts the elements that are not 0.

    Examples
    --------
    >>> T.constant([3.0, -4.0]).norm(1).eval()
    array(7.)
    """
    x = abs(as_tensor_variable(x)) if is_complex(x) else as_float(x)
    if not isinstance(L, Tensor):
        L = float(L)
        if L in (np.inf, -np.inf):
            return (reduce.max if L > 0 else reduce.min)(abs(x), axis, keepdims)
        if L in (0, 1):
            return reduce.sum(abs(x) if L == 1 else math.neq(x, 0), axis, x.dtype, keepdims)
    elif L.ndim:
        raise TypeError(f"The order of a norm must be a scalar, but {L} is a {L.type}.")
    axes = normalize_axes(axis, x.ndim)
    result = Norm(axes)(x, math.cast(L, x.dtype))
    return result if keepdims else result.squeeze(axes)


def _matrix_norm(x: Tensor, ord: float | str | Tensor) -> Tensor:
    if ord == "fro":
        return vector_norm(x, 2, (-2, -1))
    if ord == "nuc":
        return vector_norm(svd(x, compute_uv=False), 1, -1)
    if ord not in (1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError(
            f"The norm of a matrix is 'fro', 'nuc', 1, 2, 'inf' or their negatives, not {ord!r}."
        )
    # At a singular value of 0, abs gives the usual subgradient.
    parts = abs(svd(x, compute_uv=False)) if abs(ord) == 2 else vector_norm(x, 1, -2 if abs(ord) == 1 else -1)
    return (reduce.max if ord > 0 else reduce.min)(parts, -1)


def norm(
    x: TensorLike, ord: float | str | Tensor | None = None, axis: Axes = None, keepdims: bool = False
) -> Tensor:
    """The norm of a vector or a matrix, as in NumPy.

    Parameters
    ----------
    ord
        For vectors: any number, "inf" or "-inf". For matrices: "fro", "nuc", 1, 2, "inf" or the negative of
        one of the last three. By default it is the root of the sum of all squares.
    axis
        One axis for the norms of the vectors along it, or two for those of matrices.

    Notes
    -----
    No power overflows or underflows on the way. Where the norm is 0, so is its gradient.

    Examples
    --------
    >>> T.nlinalg.norm([[3.0, 4.0], [5.0, 12.0]], axis=1).eval()
    array([ 5., 13.])
    """
    x = as_tensor_variable(x) if is_complex(x) else as_float(x)
    ord = float(ord) if ord in ("inf", "-inf") else ord
    axes = normalize_axes(axis, x.ndim)
    if ord is None or (len(axes) == 1 and not isinstance(ord, str)):
        return vector_norm(x, 2 if ord is None else ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError(f"There is no norm {ord!r} over {len(axes)} axes.")
    pair = [normalize_axis(one, x.ndim) for one in axis] if np.iterable(axis) else list(axes)
    result = _matrix_norm(x.dimshuffle([other for other in range(x.ndim) if other not in axes] + pair), ord)
    return expand_dims(result, axes) if keepdims else result
