"""The factorisations that have orthogonal factors: eigenvectors, singular vectors and QR."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, overload

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Variable, as_list
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ops.base import zero_gradient
from graphc.ops.complex.parts import adjoint, conj, real
from graphc.ops.convert import as_tensor_variable, is_complex
from graphc.ops.derivatives import may_be_nonzero, tangent
from graphc.ops.elemwise import math
from graphc.ops.linalg.base import (
    MatrixOp,
    NoDerivative,
    epsilon,
    half_triangle,
    on_diagonal,
    probe,
    rounding_noise,
    triangle_gradient,
)
from graphc.ops.linalg.norms import Norm
from graphc.ops.linalg.systems import Cholesky, solve_lower_triangular, solve_upper_triangular
from graphc.ops.linalg.usage import used_elements
from graphc.ops.reductions import reduce
from graphc.ops.shapes.diagonals import tril, triu
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import expand_dims, extent, extents, patternbroadcast

#: How many vectors a factorisation gives, as the routines number it.
_NO_VECTORS, _REDUCED, _COMPLETE = range(3)


def _as_row(values: Tensor) -> Tensor:
    return expand_dims(values, -2)


class _Spectrum:
    """Sorted eigenvalues or singular values, and which of them equal another or 0 up to rounding.

    The vectors of tied values are not unique. They have no derivative, and their values only a first one.
    """

    def __init__(self, values: Tensor) -> None:
        self.row, self.column = _as_row(values), expand_dims(values, -1)
        self.gaps = self.row - self.column
        tolerance = math.maximum(abs(self.row[..., :1]), abs(self.row[..., -1:])) * rounding_noise(values)
        tolerance = reduce.sum(tolerance, -1, keepdims=True)
        # Rounding errors are divided by the gaps. In float64, about seven digits are left after that.
        self.are_equal = abs(self.gaps) <= tolerance + abs(self.row) * 1e-9
        #: These two are rows, with an element for each value.
        self.is_tied = reduce.any(self.are_equal & ~on_diagonal(self.gaps), -2, keepdims=True)
        self.is_zero = abs(self.row) <= tolerance

    def divided_by_gaps(self, x: Tensor) -> Tensor:
        """`x[i, j] / (values[j] - values[i])`, and 0 for equal values."""
        return x / math.switch(self.are_equal, math.like(np.inf, self.gaps), self.gaps)


def _nan_if_ambiguous(g: Tensor, is_ambiguous: Tensor) -> Tensor:
    """The gradient `g` for some vectors, or NaN if the cost uses one that is not unique."""
    is_valid = ~reduce.any(used_elements(g, (Eigh, SVD)) & is_ambiguous, (-2, -1), keepdims=True)
    return math.nan_unless(is_valid, NoDerivative()(g, is_ambiguous))


def _surplus_gradient(basis: Tensor, g: Tensor, count: Tensor) -> Tensor:
    """The gradient for the first `count` columns of an orthogonal `basis`, given `g` for its other columns.

    Only the space that those surplus columns span is unique. It is NaN if rotating them changes the cost.
    """
    surplus, test = basis[..., count:], probe(real(g).mT, -2)
    rotation = adjoint(surplus) @ (g @ test) - adjoint(g) @ (surplus @ test)
    length, two = Norm((g.ndim - 2, g.ndim - 1)), math.like(2, real(g))
    is_valid = length(rotation, two) <= length(g, two) * length(test, two) * epsilon(g) ** 0.5
    return math.nan_unless(is_valid, -(surplus @ (adjoint(g) @ basis[..., :count])))


class Eigh(MatrixOp):
    """The Op of `eigh`."""

    __props__ = ("UPLO",)
    __call__: Callable[..., list[Tensor]]  # type: ignore[assignment]
    max_side = 32_000

    def __init__(self, UPLO: str = "L") -> None:
        if UPLO not in ("L", "U"):
            raise ValueError(f"UPLO is 'L' or 'U', not {UPLO!r}.")
        self.UPLO = UPLO

    def lower(self, b: Builder, x: Array) -> list[Array]:
        side = self.side(b, x)
        return self.run(b, "eigh", [x], [(side,), (side, side)], int(self.UPLO == "L"))

    def read_part(self, x: np.ndarray) -> np.ndarray:
        return np.tril(x) if self.UPLO == "L" else np.triu(x)

    def compute_one(self, x: np.ndarray) -> np.ndarray | tuple[np.ndarray, ...]:
        return np.linalg.eigh(x, "L" if self.UPLO == "L" else "U")

    def gradients(self, g: list[Tensor], output: list[Tensor], x: Tensor) -> list[Tensor]:
        w, v = output
        spectrum, terms = _Spectrum(w), []
        if may_be_nonzero(g[0]):
            terms.append(v * NoDerivative()(_as_row(g[0]), spectrum.is_tied))
        if may_be_nonzero(g[1]):
            terms.append(v @ spectrum.divided_by_gaps(adjoint(v) @ _nan_if_ambiguous(g[1], spectrum.is_tied)))
        if not terms:
            return [zero_gradient(x)]
        return [triangle_gradient(math.add(*terms) @ adjoint(v), self.UPLO == "L")]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        w, v = self(*inputs)
        return self.tangents(w, v, tangent(inputs, eval_points))

    def tangents(self, w: Tensor, v: Tensor, change: Tensor) -> list[Tensor]:
        """How the values `w` and the vectors `v` follow a change of the matrix."""
        spectrum, half = _Spectrum(w), half_triangle(change if self.UPLO == "L" else adjoint(change))
        pushed = (half + adjoint(half)) @ v
        rotation = v @ spectrum.divided_by_gaps(adjoint(v) @ pushed)
        return [reduce.sum(real(conj(v) * pushed), -2), math.nan_unless(~spectrum.is_tied, rotation)]


def eigh(a: TensorLike, UPLO: str = "L") -> list[Tensor]:
    """The eigenvalues and eigenvectors of a symmetric or Hermitian matrix, or of each in a stack.

    Parameters
    ----------
    UPLO
        The triangle of `a` that is read: "L" for the lower, "U" for the upper.

    Returns
    -------
    w, v
        The eigenvalues in ascending order, and a matrix that has their unit eigenvectors as columns.

    Notes
    -----
    The eigenvectors of equal eigenvalues are not unique. A cost that uses them has the gradient NaN.

    Examples
    --------
    >>> w, v = T.nlinalg.eigh([[2.0, 1.0], [1.0, 2.0]])
    >>> w.eval().round(6)
    array([1., 3.])
    """
    return Eigh(UPLO)(a)


def eigvalsh(a: TensorLike, b: TensorLike | None = None, lower: bool = True) -> Tensor:
    """The eigenvalues of a symmetric matrix, in ascending order.

    Parameters
    ----------
    b
        A positive definite matrix, for the generalised problem `a @ v == w * b @ v`.
    lower
        Whether the lower triangles are read, or else the upper ones.

    Examples
    --------
    >>> T.slinalg.eigvalsh([[2.0, 1.0], [1.0, 2.0]]).eval().round(6)
    array([1., 3.])
    """
    if b is None:
        return eigh(a, "L" if lower else "U")[0]
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if not lower:
        a, b = adjoint(a), adjoint(b)
    factor, half = Cholesky()(b), half_triangle(math.identity(a))
    # With b = L @ L.T, these are the eigenvalues of inv(L) @ a @ inv(L).T.
    one_sided = solve_lower_triangular(factor, half + adjoint(half))
    return eigh(solve_lower_triangular(factor, adjoint(one_sided)))[0]


class SVD(MatrixOp):
    """The Op of `svd`."""

    __props__ = ("full_matrices", "compute_uv")
    max_side = 23_000

    def __init__(self, full_matrices: bool = True, compute_uv: bool = True) -> None:
        self.full_matrices, self.compute_uv = bool(full_matrices), bool(compute_uv)

    def lower(self, b: Builder, x: Array) -> Array | list[Array]:
        return self.factors(b, x, "svd", x.shape[-1], width=1)

    def factors(self, b: Builder, x: Array, routine: str, n: Expr, width: int) -> Array | list[Array]:
        """Calls the routine on matrices of `n` columns, each of whose elements is `width` reals."""
        m = x.shape[-2]
        k = ir.minimum(m, n)
        if not self.compute_uv:
            return self.run(b, routine, [x], [(k,)], _NO_VECTORS)[0]
        count, extent = ((m, n), _COMPLETE) if self.full_matrices else ((k, k), _REDUCED)
        s, u, vh = self.run(b, routine, [x], [(k,), (m, count[0] * width), (count[1], n * width)], extent)
        return [u, s, vh]

    def compute_one(self, x: np.ndarray) -> np.ndarray | tuple[np.ndarray, ...]:
        found = np.linalg.svd(x, self.full_matrices)
        return found if self.compute_uv else found.S

    def gradients(self, g: Tensor | list[Tensor], output: Tensor | list[Tensor], x: Tensor) -> list[Tensor]:
        if not self.compute_uv:
            output = svd(x, full_matrices=False)
            g = [zero_gradient(output[0]), *as_list(g), zero_gradient(output[2])]
        spectrum, k = _Spectrum(output[1]), extent(output[1], -1)
        is_complete = self.full_matrices and self.compute_uv
        bases = output[0], adjoint(output[2])
        u, v = (basis[..., :k] if is_complete else basis for basis in bases)
        terms = []
        if may_be_nonzero(g[1]):
            is_kink = spectrum.is_tied | (spectrum.is_zero & (math.neq(*extents(x)[-2:]) | is_complex(x)))
            terms.append(u * NoDerivative()(_as_row(g[1]), is_kink) @ adjoint(v))
        if may_be_nonzero(g[0]):
            terms.append(_vector_gradient(bases[0], g[0], spectrum, is_complete) @ adjoint(v))
        if may_be_nonzero(g[2]):
            terms.append(u @ adjoint(_vector_gradient(bases[1], adjoint(g[2]), spectrum, is_complete)))
        return [math.add(*terms) if terms else zero_gradient(x)]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Variable | None]:
        # Transposing the gradient would give NaN for tied values, whose sum has a derivative.
        of_values = self.value_tangents(inputs[0], tangent(inputs, eval_points))
        if not self.compute_uv:
            return [of_values]
        of_u, _, of_vh = super().R_op(inputs, eval_points)
        return [of_u, of_values, of_vh]

    def value_tangents(self, x: Tensor, change: Tensor) -> Tensor:
        """How the singular values follow a change of `x`."""
        u, s, vh = svd(x, self.full_matrices and self.compute_uv)
        k = extent(s, -1)
        found = reduce.sum(real(conj(u[..., :k]) * (change @ adjoint(vh[..., :k, :]))), -2)
        return patternbroadcast(found, s.broadcastable)


def _vector_gradient(basis: Tensor, g: Tensor, spectrum: _Spectrum, is_complete: bool) -> Tensor:
    """The gradient for the matrix times the other side's vectors, given `g` for this side's vectors."""
    k = extent(spectrum.row, -1)
    u, own = (basis[..., :k], g[..., :k]) if is_complete else (basis, g)
    # Only if u is tall are there directions outside it. The vector of a value of 0 may then be any of them.
    is_tall = extent(u, -2) > k
    is_arbitrary = spectrum.is_zero & (is_tall | is_complex(u))
    own = _nan_if_ambiguous(own, spectrum.is_tied | is_arbitrary)
    inner = adjoint(u) @ own
    mean = math.switch(spectrum.are_equal, 1, spectrum.row / 2 + spectrum.column / 2)
    rotation = spectrum.divided_by_gaps(inner - adjoint(inner)) * (spectrum.row / mean / 2)
    if is_complex(u):
        # The two vectors of a value share a change of its phase.
        turning = (inner - adjoint(inner)) / (4 * math.switch(spectrum.is_zero, 1, spectrum.row))
        rotation = math.switch(on_diagonal(inner), turning, rotation)
    outside = math.switch(is_tall, own - u @ inner, 0)
    if is_complete:
        surplus = _nan_if_ambiguous(g[..., k:], reduce.any(is_arbitrary, -1, keepdims=True))
        outside += _surplus_gradient(basis, surplus, k)
    return u @ rotation + outside / math.switch(spectrum.is_zero, 1, spectrum.row)


@overload
def svd(a: TensorLike, full_matrices: bool = True, compute_uv: Literal[True] = True) -> list[Tensor]: ...
@overload
def svd(a: TensorLike, full_matrices: bool = True, *, compute_uv: Literal[False]) -> Tensor: ...
@overload
def svd(a: TensorLike, full_matrices: bool = True, compute_uv: bool = True) -> Tensor | list[Tensor]: ...
def svd(a: TensorLike, full_matrices: bool = True, compute_uv: bool = True) -> Tensor | list[Tensor]:
    """The singular value decomposition of a matrix, or of each in a stack.

    Parameters
    ----------
    full_matrices
        Whether `u` and `vh` are square. Otherwise they have one vector for each singular value.
    compute_uv
        If False, the result is `s` alone.

    Returns
    -------
    u, s, vh
        The left singular vectors as columns, the singular values in descending order, and the right
        singular vectors as rows. Without `full_matrices`, `u * s @ vh` is `a`.

    Notes
    -----
    A cost that uses singular vectors which are not unique has the gradient NaN.

    Examples
    --------
    >>> a = T.constant([[3.0, 0.0], [0.0, -4.0], [0.0, 0.0]])
    >>> u, s, vh = T.nlinalg.svd(a, full_matrices=False)
    >>> s.eval().round(6)
    array([4., 3.])
    >>> u.eval().shape, vh.eval().shape
    ((3, 2), (2, 2))
    """
    return SVD(full_matrices, compute_uv)(a)


class QR(MatrixOp):
    """The Op of `qr`."""

    __props__ = ("mode",)

    def __init__(self, mode: str = "reduced") -> None:
        if mode not in ("reduced", "complete", "r"):
            raise ValueError(f"The mode of qr is 'reduced', 'complete' or 'r', not {mode!r}.")
        self.mode = mode

    def lower(self, b: Builder, x: Array) -> Array | list[Array]:
        m, n = x.shape[-2:]
        inner, option = (m, _COMPLETE) if self.mode == "complete" else (ir.minimum(m, n), _REDUCED)
        if self.mode == "r":
            return self.run(b, "qr", [x], [(inner, n)], _NO_VECTORS)[0]
        b.require(m * inner < 2**31, ValueError, "A q of shape {} is too large for LAPACK.", (m, inner))
        return self.run(b, "qr", [x], [(inner, n), (m, inner)], option)[::-1]

    def compute_one(self, x: np.ndarray) -> np.ndarray | tuple[np.ndarray, ...]:
        return np.linalg.qr(x, self.mode)  # type: ignore[call-overload]

    def gradients(self, g: Tensor | list[Tensor], output: Tensor | list[Tensor], x: Tensor) -> list[Tensor]:
        if self.mode == "r":
            output = qr(x)
            g = [zero_gradient(output[0]), *as_list(g)]
        k = math.minimum(extent(x, -2), extent(x, -1))
        q, gq = output[0], g[0] if may_be_nonzero(g[0]) else zero_gradient(output[0])
        if self.mode == "complete":
            q, gq = (
                q[..., :k],
                gq[..., :k] + (_surplus_gradient(q, gq[..., k:], k) if may_be_nonzero(g[0]) else 0),
            )
        r, gr = (
            output[1][..., :k, :],
            triu(g[1] if may_be_nonzero(g[1]) else zero_gradient(output[1]))[..., :k, :],
        )
        # The first k columns settle q. The others, which only a wide matrix has, are q @ r[:, k:].
        gq += x[..., k:] @ gr[..., k:].mT
        square = r[..., :k]
        mixed = square @ gr[..., :k].mT - gq.mT @ q
        pulled = (gq + q @ (tril(mixed) + tril(mixed, -1).mT)).mT
        # A column that is a combination of those before it, up to rounding, makes q ambiguous.
        lengths = Norm((x.ndim - 2,))(square, math.like(2, square))
        is_dependent = on_diagonal(square) & (abs(square) <= lengths * rounding_noise(square))
        pulled = math.nan_unless(~reduce.any(is_dependent, (-2, -1), keepdims=True), pulled)
        leading = solve_upper_triangular(math.switch(is_dependent, 1, square), pulled)
        return [patternbroadcast(join(-1, leading.mT, q @ gr[..., k:]), x.broadcastable)]


@overload
def qr(a: TensorLike, mode: Literal["r"]) -> Tensor: ...  # type: ignore[overload-overlap]
@overload
def qr(a: TensorLike, mode: str = "reduced") -> list[Tensor]: ...
def qr(a: TensorLike, mode: str = "reduced") -> Tensor | list[Tensor]:
    """The QR decomposition of a matrix, or of each in a stack.

    It gives `q`, which has orthonormal columns, and the upper triangular `r`.

    Parameters
    ----------
    mode
        For an `a` of shape (m, n), "reduced" gives `q` `min(m, n)` columns, and "complete" gives it `m`.
        With "r", the result is `r` alone.

    Examples
    --------
    >>> q, r = T.nlinalg.qr([[3.0, 1.0], [4.0, 2.0]])
    >>> (q @ r).eval().round(6)
    array([[3., 1.],
           [4., 2.]])
    """
    return QR(mode)(a)
