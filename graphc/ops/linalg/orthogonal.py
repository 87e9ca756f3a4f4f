"""The factorisations that have orthogonal factors: eigenvectors, singular vectors and QR."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, overload

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Variable, as_list
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.ops.base import zero_gradient
from graphc.ops.derivatives import may_be_nonzero, tangent
from graphc.ops.elemwise import math
from graphc.ops.linalg.base import (
    MatrixOp,
    NoDerivative,
    epsilon,
    flipped,
    half_triangle,
    noise,
    on_diagonal,
    probe,
    triangle_gradient,
)
from graphc.ops.linalg.norms import Norm
from graphc.ops.linalg.systems import Cholesky, solve_lower_triangular, solve_upper_triangular
from graphc.ops.linalg.usage import used_elements
from graphc.ops.reductions import reduce
from graphc.ops.shapes.diagonals import tril, triu
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import expand_dims, extent, patternbroadcast

#: How many vectors a factorisation gives, as the routines number it.
_NO_VECTORS, _REDUCED, _COMPLETE = range(3)


def _as_row(values: Tensor) -> Tensor:
    return expand_dims(values, -2)


class _Spectrum:
    """Sorted eigenvalues or singular values, and those that rounding cannot tell from another or from 0.

    The vectors of tied values are not unique. They have no derivative, and their values only a first one.
    """

    def __init__(self, values: Tensor) -> None:
        self.row, self.column = _as_row(values), expand_dims(values, -1)
        self.gaps = self.row - self.column
        floor = math.maximum(abs(self.row[..., :1]), abs(self.row[..., -1:])) * noise(values)
        floor = reduce.sum(floor, -1, keepdims=True)
        # Rounding errors are divided by the gaps. In float64, about seven digits are left after that.
        self.are_equal = abs(self.gaps) <= floor + abs(self.row) * 1e-9
        #: These two are rows, with an element for each value.
        self.is_tied = reduce.any(self.are_equal & ~on_diagonal(self.gaps), -2, keepdims=True)
        self.is_zero = abs(self.row) <= floor

    def over_gaps(self, x: Tensor) -> Tensor:
        """`x[i, j] / (values[j] - values[i])`, and 0 for equal values."""
        return x / math.switch(self.are_equal, math.like(np.inf, self.gaps), self.gaps)


def _unless_free(g: Tensor, is_free: Tensor) -> Tensor:
    """The gradient `g` for some columns. It is NaN if the cost uses one that `is_free`, and so not unique."""
    is_right = ~reduce.any(used_elements(g, (Eigh, SVD)) & is_free, (-2, -1), keepdims=True)
    return math.nan_unless(is_right, NoDerivative()(g, is_free))


def _from_surplus(basis: Tensor, g: Tensor, count: Tensor) -> Tensor:
    """From `g` for the columns of an orthogonal factor after the first `count`: the gradient for those first.

    Only the space of those surplus columns is unique. So it is NaN if the cost changes as they turn in it.
    """
    surplus, test = basis[..., count:], probe(flipped(g), -2)
    turning = flipped(surplus) @ (g @ test) - flipped(g) @ (surplus @ test)
    length, two = Norm((g.ndim - 2, g.ndim - 1)), math.like(2, g)
    is_right = length(turning, two) <= length(g, two) * length(test, two) * epsilon(g) ** 0.5
    return math.nan_unless(is_right, -(surplus @ (flipped(g) @ basis[..., :count])))


class Eigh(MatrixOp):
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns.

    Only the lower triangle is read, or the upper if `UPLO` is "U".
    """

    __props__ = ("UPLO",)
    __call__: Callable[..., list[Tensor]]  # type: ignore[assignment]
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

    def compute_one(self, x: np.ndarray) -> np.ndarray | tuple[np.ndarray, ...]:
        return np.linalg.eigh(x, "L" if self.UPLO == "L" else "U")

    def gradients(self, g: list[Tensor], output: list[Tensor], x: Tensor) -> list[Tensor]:
        w, v = output
        spectrum, terms = _Spectrum(w), []
        if may_be_nonzero(g[0]):
            terms.append(v * NoDerivative()(_as_row(g[0]), spectrum.is_tied))
        if may_be_nonzero(g[1]):
            terms.append(v @ spectrum.over_gaps(flipped(v) @ _unless_free(g[1], spectrum.is_tied)))
        return [
            triangle_gradient(math.add(*terms) @ flipped(v), self.UPLO == "L") if terms else zero_gradient(x)
        ]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        (w, v), change = self(*inputs), tangent(inputs, eval_points)
        spectrum, half = _Spectrum(w), half_triangle(change if self.UPLO == "L" else flipped(change))
        pushed = (half + flipped(half)) @ v
        turning = v @ spectrum.over_gaps(flipped(v) @ pushed)
        return [reduce.sum(v * pushed, -2), math.nan_unless(~spectrum.is_tied, turning)]


def eigh(a: TensorLike, UPLO: str = "L") -> list[Tensor]:
    """The eigenvalues and eigenvectors of the symmetric matrix whose triangle `UPLO` is that of `a`."""
    return Eigh(UPLO)(a)


def eigvalsh(a: TensorLike, b: TensorLike | None = None, lower: bool = True) -> Tensor:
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

    def lower(self, b: Builder, x: Array) -> Array | list[Array]:
        m, n = x.shape[-2:]
        k = ir.minimum(m, n)
        if not self.compute_uv:
            return self.run(b, "svd", [x], [(k,)], _NO_VECTORS)[0]
        vectors, option = (
            ([(m, m), (n, n)], _COMPLETE) if self.full_matrices else ([(m, k), (k, n)], _REDUCED)
        )
        s, u, vh = self.run(b, "svd", [x], [(k,), *vectors], option)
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
        bases = output[0], flipped(output[2])
        u, v = (basis[..., :k] if is_complete else basis for basis in bases)
        terms = []
        if may_be_nonzero(g[1]):
            is_kink = spectrum.is_tied | (spectrum.is_zero & math.neq(extent(x, -2), extent(x, -1)))
            terms.append(u * NoDerivative()(_as_row(g[1]), is_kink) @ flipped(v))
        if may_be_nonzero(g[0]):
            terms.append(_vector_gradient(bases[0], g[0], spectrum, is_complete) @ flipped(v))
        if may_be_nonzero(g[2]):
            terms.append(u @ flipped(_vector_gradient(bases[1], flipped(g[2]), spectrum, is_complete)))
        return [math.add(*terms) if terms else zero_gradient(x)]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Variable | None]:
        u, s, vh = self(*inputs) if self.compute_uv else svd(inputs[0], full_matrices=False)
        k = extent(s, -1)
        # Transposing the gradient would give NaN for tied values, whose sum has a derivative.
        of_values = reduce.sum(u[..., :k] * (tangent(inputs, eval_points) @ flipped(vh[..., :k, :])), -2)
        of_values = patternbroadcast(of_values, s.broadcastable)
        if not self.compute_uv:
            return [of_values]
        of_u, _, of_vh = super().R_op(inputs, eval_points)
        return [of_u, of_values, of_vh]


def _vector_gradient(basis: Tensor, g: Tensor, spectrum: _Spectrum, is_complete: bool) -> Tensor:
    """From `g` for the singular vectors of one side: the gradient, times the other side's vectors."""
    k = extent(spectrum.row, -1)
    u, own = (basis[..., :k], g[..., :k]) if is_complete else (basis, g)
    # Only if u is tall are there directions outside it. The vector of a value of 0 may then be any of them.
    is_tall = extent(u, -2) > k
    is_loose = spectrum.is_zero & is_tall
    own = _unless_free(own, spectrum.is_tied | is_loose)
    inner = flipped(u) @ own
    mean = math.switch(spectrum.are_equal, 1, spectrum.row / 2 + spectrum.column / 2)
    turning = spectrum.over_gaps(inner - flipped(inner)) * (spectrum.row / mean / 2)
    outside = math.switch(is_tall, own - u @ inner, 0)
    if is_complete:
        surplus = _unless_free(g[..., k:], reduce.any(is_loose, -1, keepdims=True))
        outside += _from_surplus(basis, surplus, k)
    return u @ turning + outside / math.switch(spectrum.is_zero, 1, spectrum.row)


@overload
def svd(a: TensorLike, full_matrices: bool = True, compute_uv: Literal[True] = True) -> list[Tensor]: ...
@overload
def svd(a: TensorLike, full_matrices: bool = True, *, compute_uv: Literal[False]) -> Tensor: ...
@overload
def svd(a: TensorLike, full_matrices: bool = True, compute_uv: bool = True) -> Tensor | list[Tensor]: ...
def svd(a: TensorLike, full_matrices: bool = True, compute_uv: bool = True) -> Tensor | list[Tensor]:
    """`[u, s, vh]` with `a == u * s @ vh`, or `s` alone. With `full_matrices`, `u` and `vh` are square."""
    return SVD(full_matrices, compute_uv)(a)


class QR(MatrixOp):
    """An orthogonal `q` and an upper triangular `r` whose product is the input. See `qr`."""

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
                gq[..., :k] + (_from_surplus(q, gq[..., k:], k) if may_be_nonzero(g[0]) else 0),
            )
        r, gr = (
            output[1][..., :k, :],
            triu(g[1] if may_be_nonzero(g[1]) else zero_gradient(output[1]))[..., :k, :],
        )
        # The first k columns settle q. The others, which only a wide matrix has, are q @ r[:, k:].
        gq += x[..., k:] @ flipped(gr[..., k:])
        square = r[..., :k]
        mixed = square @ flipped(gr[..., :k]) - flipped(gq) @ q
        pulled = flipped(gq + q @ (tril(mixed) + flipped(tril(mixed, -1))))
        # A column that is a combination of those before it, up to rounding, leaves q free.
        lengths = Norm((x.ndim - 2,))(square, math.like(2, square))
        is_lost = on_diagonal(square) & (abs(square) <= lengths * noise(square))
        pulled = math.nan_unless(~reduce.any(is_lost, (-2, -1), keepdims=True), pulled)
        leading = solve_upper_triangular(math.switch(is_lost, 1, square), pulled)
        return [patternbroadcast(join(-1, flipped(leading), q @ gr[..., k:]), x.broadcastable)]


@overload
def qr(a: TensorLike, mode: Literal["r"]) -> Tensor: ...  # type: ignore[overload-overlap]
@overload
def qr(a: TensorLike, mode: str = "reduced") -> list[Tensor]: ...
def qr(a: TensorLike, mode: str = "reduced") -> Tensor | list[Tensor]:
    """`[q, r]` with `a == q @ r`. In the mode "complete" `q` is square; the mode "r" gives `r` alone."""
    return QR(mode)(a)
