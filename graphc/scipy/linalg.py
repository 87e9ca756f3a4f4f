"""The functions of `scipy.linalg`, for arrays and for variables. Each also takes a stack of matrices.

`check_finite` and the `overwrite_` arguments have no effect: a NaN gives NaN, and no argument is changed.
"""

from graphc.array_functions import linalg
from graphc.array_functions.table import ArrayLike, as_operand, floating, one_of
from graphc.graph.tensor import Tensor
from graphc.ops.concrete import also_on_arrays
from graphc.ops.elemwise import math
from graphc.ops.linalg import exponential, systems
from graphc.ops.linalg.base import flipped
from graphc.ops.shapes.diagonals import eye, tril
from graphc.ops.shapes.shape import extent

__all__ = [
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eigh",
    "expm",
    "inv",
    "qr",
    "solve",
    "solve_triangular",
    "svd",
]


def _matrix(a: ArrayLike) -> Tensor:
    return floating(as_operand(a))


@also_on_arrays
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
) -> Tensor:
    """The `x` with `a @ x == b`. If `assume_a` is "sym" or "pos", one triangle of `a` is read."""
    one_of("assume_a", assume_a, None, "gen", "general", "sym", "symmetric", "pos", "positive definite")
    if assume_a in ("pos", "positive definite"):
        return cho_solve(cho_factor(_matrix(a), lower), _matrix(b))
    full = _matrix(a)
    if assume_a in ("sym", "symmetric"):
        triangle = tril(full if lower else flipped(full))
        full = triangle + flipped(tril(triangle, -1))
    return systems.solve(full, _matrix(b))


@also_on_arrays
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """`solve` for the upper or the `lower` triangle of `a`, or with `trans` for that triangle's transpose.

    Examples
    --------
    >>> graphc.scipy.linalg.solve_triangular([[2.0, 0.0], [1.0, 1.0]], [4.0, 5.0], lower=True)
    array([2., 3.])
    """
    one_of("trans", trans, 0, 1, 2, "N", "T", "C")
    triangle = _matrix(a)
    if unit_diagonal:
        triangle = math.switch(eye(extent(triangle, -1), dtype="bool"), math.like(1, triangle), triangle)
    if trans not in (0, "N"):
        triangle, lower = flipped(triangle), not lower
    return (systems.solve_lower_triangular if lower else systems.solve_upper_triangular)(triangle, _matrix(b))


@also_on_arrays
def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Tensor:
    """The upper or the `lower` triangular factor of a positive definite matrix. That triangle is read."""
    return systems.Cholesky(lower=lower)(_matrix(a))


@also_on_arrays
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """The pair of `cholesky(a, lower)` and `lower`, for `cho_solve`."""
    return cholesky(_matrix(a), lower), lower


@also_on_arrays
def cho_solve(
    c_and_lower: tuple[ArrayLike, bool], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    """The `x` with `a @ x == b`, from `cho_factor(a)`."""
    factor, lower = c_and_lower
    triangle = _matrix(factor) if lower else flipped(_matrix(factor))
    return systems.solve_upper_triangular(
        flipped(triangle), systems.solve_lower_triangular(triangle, _matrix(b))
    )


@also_on_arrays
def inv(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """The inverse of `a`."""
    return linalg.inv(a)


@also_on_arrays
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """The determinant of `a`."""
    return linalg.det(a)


@also_on_arrays
def eigh(a: ArrayLike, *, lower: bool = True, eigvals_only: bool = False) -> Tensor | tuple[Tensor, Tensor]:
    """The eigenvalues of a symmetric matrix in rising order, and its eigenvectors as columns."""
    found = linalg.eigh(a, "L" if lower else "U")
    return found.eigenvalues if eigvals_only else found


@also_on_arrays
def qr(a: ArrayLike, *, mode: str = "full") -> tuple[Tensor, ...]:
    """An orthogonal and an upper triangular factor of `a`. The mode "r" gives a tuple of the second alone."""
    one_of("mode", mode, "full", "r", "economic")
    q, r = linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@also_on_arrays
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True) -> Tensor | tuple[Tensor, ...]:
    """The singular value decomposition of `a`, or its singular values alone."""
    return linalg.svd(a, full_matrices, compute_uv)


@also_on_arrays
def expm(A: ArrayLike) -> Tensor:
    """The matrix exponential."""
    return exponential.expm(_matrix(A))
