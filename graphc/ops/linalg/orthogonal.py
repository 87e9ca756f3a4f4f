"""The factorisations that have orthogonal factors: eigenvectors, singular vectors and QR."""

from typing import Any

import numpy as np

from graphc import ir
from graphc.ir import Array, Builder
from graphc.ops import math
from graphc.ops.base import zero_gradient
from graphc.ops.diagonals import tril, triu
from graphc.ops.join import join
from graphc.ops.linalg.base import MatrixOp, flipped, flows, half_triangle, on_diagonal, triangle_gradient
from graphc.ops.linalg.systems import Cholesky, solve_lower_triangular, solve_upper_triangular
from graphc.ops.shape import expand_dims, extent, patternbroadcast

#: How many vectors a factorisation gives, as the routines number it.
_NO_VECTORS, _REDUCED, _COMPLETE = range(3)


def _as_row(values: Any) -> Any:
    return expand_dims(values, -2)


def _over(numerator: Any, gap: Any) -> Any:
    """`numerator / gap`, where 0 / 0 is 0: vectors that the cost does not use may share their value."""
    return numerator / math.switch(math.eq(gap, 0) & math.eq(numerator, 0), 1, gap)


def _over_gaps(x: Any, values: Any) -> Any:
    """`x[i, j] / (values[j] - values[i])`, with zeros on the diagonal."""
    gaps = _as_row(values) - expand_dims(values, -1)
    return _over(math.switch(on_diagonal(x), 0, x), math.switch(on_diagonal(x), 1, gaps))


def _leading(basis: Any, g: Any, count: Any, is_complete: bool) -> tuple[Any, Any]:
    """The first `count` columns of an orthogonal factor, and the gradient for them.

    The other columns are not unique. They are taken to move only as far as staying orthogonal forces them.
    """
    first = basis[..., :count] if is_complete else basis
    if not flows(g):
        return first, zero_gradient(first)
    if not is_complete:
        return first, g
    return first, g[..., :count] - basis[..., count:] @ (flipped(g[..., count:]) @ first)


class Eigh(MatrixOp):
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns.

    Only the lower triangle is read, or the upper if `UPLO` is "U".
    """

    __props__ = ("UPLO",)
    longest_side = 32_000

    def __init__(self, UPLO: str = "L") -> None:
        if UPLO not in ("L", "U"):
            raise ValueError(f"UPLO is 'L' or 'U', not {UPLO!r}.")
        self.UPLO = UPLO

    def lower(self, b: Builder, x: Array) -> list[Array]:
        side = self.side(b, x)
        return self.run(b, "eigh", [x], [(side,), (side, side)], int(self.UPLO == "L"))

    def read_part(self, x: np.ndarray) -> np.ndarray:
        return np.tril(x) if self.UPLO == "L" else np.triu(x)

    def compute_one(self, *matrices: np.ndarray) -> Any:
        return np.linalg.eigh(matrices[0], "L" if self.UPLO == "L" else "U")

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        w, v = output
        terms = [v * _as_row(g[0])] if flows(g[0]) else []
        terms += [v @ _over_gaps(flipped(v) @ g[1], w)] if flows(g[1]) else []
        return [
            triangle_gradient(math.add(*terms) @ flipped(v), self.UPLO == "L") if terms else zero_gradient(x)
        ]


def eigh(a: Any, UPLO: str = "L") -> list[Any]:
    """The eigenvalues and eigenvectors of the symmetric matrix whose triangle `UPLO` is that of `a`."""
    return Eigh(UPLO)(a)


def eigvalsh(a: Any, b: Any = None, lower: bool = True) -> Any:
    """The rising `w` with `a @ v == w * b @ v`, for a symmetric `a` and a positive definite `b`, or None."""
    if b is None:
        return eigh(a, "L" if lower else "U")[0]
    a, b = (a, b) if lower else (flipped(a), flipped(b))
    factor, half = Cholesky()(b), half_triangle(math.identity(a))
    return eigh(
        solve_lower_triangular(factor, flipped(solve_lower_triangular(factor, half + flipped(half))))
    )[0]


class SVD(MatrixOp):
    """`u`, the falling singular values `s`, and `vh`; or `s` alone. See `svd`."""

    __props__ = ("full_matrices", "compute_uv")
    longest_side = 23_000

    def __init__(self, full_matrices: bool = True, compute_uv: bool = True) -> None:
        self.full_matrices, self.compute_uv = bool(full_matrices), bool(compute_uv)

    def lower(self, b: Builder, x: Array) -> Any:
        m, n = x.shape[-2:]
        k = ir.minimum(m, n)
        if not self.compute_uv:
            return self.run(b, "svd", [x], [(k,)], _NO_VECTORS)[0]
        vectors, option = (
            ([(m, m), (n, n)], _COMPLETE) if self.full_matrices else ([(m, k), (k, n)], _REDUCED)
        )
        s, u, vh = self.run(b, "svd", [x], [(k,), *vectors], option)
        return [u, s, vh]

    def compute_one(self, *matrices: np.ndarray) -> Any:
        found = np.linalg.svd(matrices[0], self.full_matrices)
        return found if self.compute_uv else found.S

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        if not self.compute_uv:
            u, _, vh = svd(x, full_matrices=False)
            return [u * _as_row(g) @ vh]
        s, k = output[1], extent(output[1], -1)
        u, gu = _leading(output[0], g[0], k, self.full_matrices)
        v, gv = _leading(flipped(output[2]), flipped(g[2]) if flows(g[2]) else g[2], k, self.full_matrices)
        terms = [u * _as_row(g[1]) @ flipped(v)] if flows(g[1]) else []
        if flows(g[0]):
            terms.append(_vector_gradient(u, gu, s) @ flipped(v))
        if flows(g[2]):
            terms.append(u @ flipped(_vector_gradient(v, gv, s)))
        return [math.add(*terms) if terms else zero_gradient(x)]


def _vector_gradient(u: Any, g: Any, s: Any) -> Any:
    """From `g` for the singular vectors `u` of one side: the gradient, times the other side's vectors."""
    inner = flipped(u) @ g
    turning = _over_gaps(inner - flipped(inner), s * s) * _as_row(s)
    # A square u leaves no direction outside it, and its rounding errors must not be divided by a small s.
    outside = math.switch(extent(u, -2) > extent(u, -1), g - u @ inner, 0)
    return u @ turning + _over(outside, _as_row(s))


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`[u, s, vh]` with `a == u * s @ vh`, or `s` alone. With `full_matrices`, `u` and `vh` are square."""
    return SVD(full_matrices, compute_uv)(a)


class QR(MatrixOp):
    """An orthogonal `q` and an upper triangular `r` whose product is the input. See `qr`."""

    __props__ = ("mode",)

    def __init__(self, mode: str = "reduced") -> None:
        if mode not in ("reduced", "complete", "r"):
            raise ValueError(f"The mode of qr is 'reduced', 'complete' or 'r', not {mode!r}.")
        self.mode: Any = mode

    def lower(self, b: Builder, x: Array) -> Any:
        m, n = x.shape[-2:]
        inner, option = (m, _COMPLETE) if self.mode == "complete" else (ir.minimum(m, n), _REDUCED)
        if self.mode == "r":
            return self.run(b, "qr", [x], [(inner, n)], _NO_VECTORS)[0]
        b.require(m * inner < 2**31, ValueError, "A q of shape {} is too large for LAPACK.", (m, inner))
        return self.run(b, "qr", [x], [(inner, n), (m, inner)], option)[::-1]

    def compute_one(self, *matrices: np.ndarray) -> Any:
        return np.linalg.qr(matrices[0], self.mode)

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        if self.mode == "r":
            output = qr(x)
            g = [zero_gradient(output[0]), g]
        k = math.minimum(extent(x, -2), extent(x, -1))
        q, gq = _leading(output[0], g[0], k, self.mode == "complete")
        r, gr = output[1][..., :k, :], triu(g[1] if flows(g[1]) else zero_gradient(output[1]))[..., :k, :]
        # The first k columns settle q. The others, which only a wide matrix has, are q @ r[:, k:].
        gq += x[..., k:] @ flipped(gr[..., k:])
        square = r[..., :k]
        mixed = square @ flipped(gr[..., :k]) - flipped(gq) @ q
        leading = solve_upper_triangular(square, flipped(gq + q @ (tril(mixed) + flipped(tril(mixed, -1)))))
        return [patternbroadcast(join(-1, flipped(leading), q @ gr[..., k:]), x.broadcastable)]


def qr(a: Any, mode: str = "reduced") -> Any:
    """`[q, r]` with `a == q @ r`. In the mode "complete" `q` is square; the mode "r" gives `r` alone."""
    return QR(mode)(a)
