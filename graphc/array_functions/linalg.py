"""`numpy.linalg`. Integers are taken as float64."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from graphc.array_functions import products, reductions, shapes
from graphc.array_functions.table import (
    ArrayLike,
    Axes,
    DType,
    Integer,
    Operand,
    Result,
    Unsupported,
    also_named,
    as_operand,
    as_operands,
    floating,
    in_double,
    one_of,
    provide,
)
from graphc.graph.dtypes import part_dtype
from graphc.graph.tensor import Tensor
from graphc.ops.complex import factorisations
from graphc.ops.complex.parts import adjoint
from graphc.ops.control.conditional import ifelse
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import like, switch
from graphc.ops.linalg import composed, determinants, orthogonal, systems
from graphc.ops.linalg.products import matmul as matrix_product
from graphc.ops.reductions import reduce
from graphc.ops.shapes import diagonals
from graphc.ops.shapes.shape import expand_dims, extent

Order = float | str | None


class EighResult(NamedTuple):
    """What `eigh` gives."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class EigResult(NamedTuple):
    """What `eig` gives."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    """What `qr` gives."""

    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    """What `slogdet` gives."""

    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    """What `svd` gives."""

    U: Tensor
    S: Tensor
    Vh: Tensor


def _in_linalg(function: Callable[..., Result]) -> Callable[..., Result]:
    return provide("numpy.linalg", function)


# Products

also_named("linalg.matrix_transpose", shapes.matrix_transpose)
also_named("linalg.tensordot", products.tensordot)
also_named("linalg.outer", products.outer)


@_in_linalg
def matmul(x1: Operand, x2: Operand, /) -> Tensor:
    """The matrix product, `x1 @ x2`."""
    return np.matmul(x1, x2)


@_in_linalg
def cross(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Tensor:
    """The cross product of the vectors along `axis`."""
    return products.cross(x1, x2, axis=axis)


@_in_linalg
def vecdot(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Tensor:
    """The dot product of the vectors along `axis`."""
    return np.vecdot(x1, x2, axis=axis)  # type: ignore[call-overload]


@_in_linalg
def multi_dot(arrays: Sequence[ArrayLike], *, out: Unsupported = None) -> Tensor:
    """The product of all arrays, from the left."""
    return functools.reduce(matrix_product, as_operands(arrays))


@_in_linalg
def matrix_power(a: Operand, n: int) -> Tensor:
    """The product of `n` copies of `a`, or of `-n` copies of its inverse."""
    return composed.matrix_power(floating(a) if n < 0 else a, n)


@_in_linalg
def diagonal(x: Operand, /, *, offset: Integer = 0) -> Tensor:
    """A diagonal of each matrix in the last two axes."""
    return diagonals.diagonal(x, offset, -2, -1)


@_in_linalg
def trace(x: Operand, /, *, offset: Integer = 0, dtype: DType = None) -> Tensor:
    """The sum of a diagonal of each matrix in the last two axes."""
    return products.trace(x, offset, -2, -1, dtype)


# Factorisations


@_in_linalg
def cholesky(a: Operand, /, *, upper: bool = False) -> Tensor:
    """The triangular factor of a positive definite matrix."""
    return systems.Cholesky(lower=not upper)(floating(a))


@_in_linalg
def eigh(a: Operand, UPLO: str = "L") -> EighResult:
    """The eigenvalues and eigenvectors of a symmetric or Hermitian matrix, of which one triangle is read."""
    return EighResult(*orthogonal.eigh(floating(a), UPLO.upper()))


@_in_linalg
def eigvalsh(a: Operand, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    return eigh(a, UPLO).eigenvalues


@_in_linalg
def eig(a: Operand) -> EigResult:
    """The eigenvalues and eigenvectors of any square matrix. Unlike NumPy's, they are always complex."""
    return EigResult(*factorisations.eig(floating(a)))


@_in_linalg
def eigvals(a: Operand) -> Tensor:
    """The eigenvalues of `eig`."""
    return eig(a).eigenvalues


@_in_linalg
def qr(a: Operand, mode: str = "reduced") -> QRResult | Tensor:
    """An orthogonal and an upper triangular factor, or in the mode "r" the second alone."""
    one_of("mode", mode, "reduced", "complete", "r")
    factors = orthogonal.qr(floating(a), mode)
    return factors if isinstance(factors, Tensor) else QRResult(*factors)


@_in_linalg
def svd(
    a: Operand, full_matrices: bool = True, compute_uv: bool = True, hermitian: Unsupported = False
) -> SVDResult | Tensor:
    """The singular value decomposition, or the singular values alone."""
    factors = orthogonal.svd(floating(a), full_matrices, compute_uv)
    return factors if isinstance(factors, Tensor) else SVDResult(*factors)


@_in_linalg
def svdvals(x: Operand, /) -> Tensor:
    """The singular values, largest first."""
    return orthogonal.svd(floating(x), compute_uv=False)


@_in_linalg
def det(a: Operand) -> Tensor:
    """The determinant."""
    return determinants.det(floating(a))


@_in_linalg
def slogdet(a: Operand) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its magnitude."""
    return SlogdetResult(*determinants.slogdet(floating(a)))


# Systems of equations


@_in_linalg
def solve(a: Operand, b: Operand) -> Tensor:
    """The `x` with `a @ x == b`."""
    return systems.solve(floating(a), floating(b))


@_in_linalg
def inv(a: Operand) -> Tensor:
    """The inverse."""
    return systems.matrix_inverse(floating(a))


@_in_linalg
def tensorsolve(a: Operand, b: Operand, axes: Sequence[int] | None = None) -> Tensor:
    """The `x` with `tensordot(a, x, x.ndim) == b`."""
    return composed.tensorsolve(floating(a), floating(b), axes)


@_in_linalg
def tensorinv(a: Operand, ind: int = 2) -> Tensor:
    """The inverse of `a` as a matrix whose rows are its first `ind` axes."""
    return composed.tensorinv(floating(a), ind)


def _rounding_level(a: Tensor) -> Tensor:
    """The share of its largest singular value below which another one is rounding error."""
    return math.cast(math.maximum(extent(a, -2), extent(a, -1)), part_dtype(a.dtype)) * np.finfo(a.dtype).eps


def _are_kept(singular_values: Tensor, share: Tensor) -> Tensor:
    return singular_values > expand_dims(share, -1) * reductions.max(singular_values, -1, None, True, 0)


def _pseudo_inverse(a: Tensor, share: Tensor) -> Tensor:
    """That of `a` in double precision, whose singular values up to `share` of the largest count as 0."""
    u, s, vh = orthogonal.svd(a, full_matrices=False)
    is_kept = _are_kept(s, share)
    cut = adjoint(vh) @ (expand_dims(switch(is_kept, 1 / switch(is_kept, s, 1), 0), -1) * adjoint(u))
    # The Op has its own threshold, but also derivatives where singular values repeat.
    values = svdvals(a)
    agrees = reduce.all(math.eq(_are_kept(values, share), _are_kept(values, _rounding_level(a))))
    return ifelse(agrees, systems.pinv(a), cut)


@_in_linalg
def pinv(
    a: Operand,
    rcond: Operand | None = None,
    hermitian: Unsupported = False,
    *,
    rtol: ArrayLike | None = 1e-15,
) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` or `rtol` of the largest count as 0."""
    a = floating(a)
    if rcond is None:
        rcond = _rounding_level(a) if rtol is None else as_operand(rtol)
    return math.cast(_pseudo_inverse(in_double(a), rcond), a.dtype)


@_in_linalg
def lstsq(
    a: Operand, b: Operand, rcond: Tensor | float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest `x` of least `norm(a @ x - b)`, its residuals, the rank and the singular values.

    There are residuals only if `a` has full rank and more rows than columns.
    """
    one_of("ndim", a.ndim, 2)
    dtype = np.result_type(floating(a).dtype, floating(b).dtype)
    a, b = in_double(a), in_double(b)
    share = _rounding_level(a) if rcond is None else math.cast(rcond, "float64")
    # As in LAPACK, a share that is not between 0 and 1 stands for the precision.
    share = math.switch((share <= 0) | (share >= 1), np.finfo(float).eps / 2, share)
    x, s = _pseudo_inverse(a, share) @ b, svdvals(a)
    rank = reduce.sum(_are_kept(s, share))
    squares = shapes.at_least(reduce.sum(math.sqr(abs(a @ x - b)), 0), 1)
    has_residuals = math.eq(rank, extent(a, 1)) & (extent(a, 0) > extent(a, 1))
    residuals = squares[: extent(squares, 0) * has_residuals]
    size = part_dtype(dtype.name)
    return math.cast(x, dtype), math.cast(residuals, size), math.cast(rank, "int32"), math.cast(s, size)


# Measures


@_in_linalg
def norm(x: Operand, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The norm of a vector or a matrix, or of those along one or two axes."""
    return composed.norm(floating(x), ord, axis, keepdims)


@_in_linalg
def vector_norm(x: Operand, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """The norm of the elements along `axis`, taken as a vector."""
    return composed.vector_norm(floating(x), ord, axis, keepdims)


@_in_linalg
def matrix_norm(x: Operand, /, *, keepdims: bool = False, ord: Order = "fro") -> Tensor:
    """The norm of each matrix in the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


@_in_linalg
def cond(x: Operand, p: Order = None) -> Tensor:
    """The condition number in the spectral norm. That of a singular matrix is infinite."""
    one_of("p", p, None, 2, -2)
    values = svdvals(x)
    largest, least = values[..., 0], values[..., -1]
    ratio = least / largest if p == -2 else largest / least
    return switch(math.eq(largest, 0), like(np.inf, ratio), ratio)


@_in_linalg
def matrix_rank(
    A: Operand, tol: Operand | None = None, hermitian: Unsupported = False, *, rtol: Operand | None = None
) -> Tensor:
    """The number of singular values above `tol`, or above `rtol` of the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("Give only one of tol and rtol.")
    if A.ndim < 2:
        return math.cast(reduce.any(A), "int64")
    values = orthogonal.svd(in_double(A), compute_uv=False)
    if tol is not None:
        return reduce.sum(values > expand_dims(tol, -1), -1)
    return reduce.sum(_are_kept(values, _rounding_level(floating(A)) if rtol is None else rtol), -1)
