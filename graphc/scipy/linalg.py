"""The functions of `scipy.linalg`, for arrays and for variables. Each also takes a stack of matrices.

`check_finite` and the `overwrite_` arguments have no effect: a NaN gives NaN, and no argument is changed.
"""

import numpy as np

from graphc.array_functions import linalg
from graphc.array_functions.table import ArrayLike, as_operand, floating, one_of
from graphc.graph.tensor import Tensor
from graphc.loops.folds import foldl
from graphc.ops.complex.parts import adjoint
from graphc.ops.concrete import also_on_arrays
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import pad_rank
from graphc.ops.indexing.gather import take_along_axis
from graphc.ops.linalg import exponential, systems
from graphc.ops.linalg.base import flipped
from graphc.ops.linalg.elimination import LU, SolveTridiagonal, unit_lower
from graphc.ops.linalg.products import broadcast_stacks
from graphc.ops.reductions.sorting import argsort
from graphc.ops.shapes.along import positions
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.diagonals import eye, tril
from graphc.ops.shapes.join import join, stack
from graphc.ops.shapes.rearrange import pad, roll
from graphc.ops.shapes.shape import extent, specify_shape

__all__ = [
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eigh",
    "expm",
    "inv",
    "lu_factor",
    "lu_solve",
    "qr",
    "solve",
    "solve_banded",
    "solve_triangular",
    "svd",
    "tridiagonal_solve",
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
        triangle, lower = adjoint(triangle) if trans in (2, "C") else flipped(triangle), not lower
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
    triangle = _matrix(factor) if lower else adjoint(_matrix(factor))
    return systems.solve_upper_triangular(
        adjoint(triangle), systems.solve_lower_triangular(triangle, _matrix(b))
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


@also_on_arrays
def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Tensor, Tensor]:
    """Both triangular factors of a real square matrix in one, and the row that each step has swapped in."""
    factors, swaps, _ = LU()(_matrix(a))
    # A matrix that is not finite has no steps.
    return factors, math.cast(math.switch(math.isnan(swaps), 0, swaps), "int32")


def row_order(swaps: Tensor) -> Tensor:
    """The order of the rows after these swaps."""
    places = positions(swaps, -1)

    def step(row: Tensor, other: Tensor, order: Tensor) -> Tensor:
        other = other[..., None]
        swapped = math.switch(math.eq(places, other), order[..., row][..., None], order)
        return math.switch(math.eq(places, row), take_along_axis(order, other, -1), swapped)

    rows, first = swaps.dimshuffle(swaps.ndim - 1, *range(swaps.ndim - 1)), math.fill(swaps, places)
    return foldl(step, [arange(extent(swaps, -1)), rows], first)[0]


@also_on_arrays
def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The `x` with `a @ x == b`, or with `trans` that for the transpose, from `lu_factor(a)`.

    Examples
    --------
    >>> from graphc.scipy.linalg import lu_factor, lu_solve
    >>> lu_solve(lu_factor([[1.0, 1.0], [2.0, 0.0]]), [5.0, 4.0])
    array([2., 3.])
    """
    one_of("trans", trans, 0, 1, 2)
    factors, order, rhs = _matrix(lu_and_piv[0]), row_order(as_operand(lu_and_piv[1])), _matrix(b)
    factors, sides = broadcast_stacks(factors, rhs[:, None] if rhs.ndim == 1 else rhs)
    order = pad_rank(order[..., None], sides.ndim)
    if trans:
        once = systems.solve_lower_triangular(factors.mT, sides)
        x = take_along_axis(
            systems.solve_upper_triangular(unit_lower(factors).mT, once), argsort(order, -2), -2
        )
    else:
        once = systems.solve_lower_triangular(unit_lower(factors), take_along_axis(sides, order, -2))
        x = systems.solve_upper_triangular(factors, once)
    return x[..., 0] if rhs.ndim == 1 else x


@also_on_arrays
def block_diag(*arrs: ArrayLike) -> Tensor:
    """The matrix that has these along its diagonal, and zeros elsewhere. A vector counts as a row."""
    blocks = [pad_rank(x, max(x.ndim, 2)) for x in map(as_operand, arrs or [np.zeros(0)])]
    widths, rows = [extent(x, -1) for x in blocks], []
    for position, x in enumerate(blocks):
        before, after = (math.add(0, 0, *part) for part in (widths[:position], widths[position + 1 :]))
        rows.append(pad(x, [*[(0, 0)] * (x.ndim - 1), (before, after)]))
    return join(-2, *rows)


@also_on_arrays
def tridiagonal_solve(dl: ArrayLike, d: ArrayLike, du: ArrayLike, b: ArrayLike) -> Tensor:
    """The `x` with `dl[i] * x[i - 1] + d[i] * x[i] + du[i] * x[i + 1] == b[i]`, in linear time.

    The three are real and equally long, as in JAX: `dl[0]` and `du[-1]` do not count. `b` has their shape,
    or one more axis for several right-hand sides.

    Examples
    --------
    >>> graphc.scipy.linalg.tridiagonal_solve([0, 1, 1], [2, 2, 2], [1, 1, 0], [4, 8, 8]).round(6)
    array([1., 2., 3.])
    """
    rows, rhs = stack(list(map(_matrix, (dl, d, du))), -1), _matrix(b)
    is_single = rhs.ndim < rows.ndim
    x = SolveTridiagonal()(*broadcast_stacks(rows, rhs[..., None] if is_single else rhs))
    return x[..., 0] if is_single else x


@also_on_arrays
def solve_banded(
    l_and_u: tuple[int, int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """`tridiagonal_solve`, with the diagonals as SciPy stores them. `l_and_u` must be `(1, 1)`."""
    one_of("l_and_u", tuple(l_and_u), (1, 1))
    bands = _matrix(ab)
    bands = specify_shape(bands, [*[None] * (bands.ndim - 2), 3, None])
    return tridiagonal_solve(
        roll(bands[..., 2, :], 1, -1), bands[..., 1, :], roll(bands[..., 0, :], -1, -1), _matrix(b)
    )
