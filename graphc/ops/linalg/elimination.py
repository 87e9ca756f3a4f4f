"""LU factors, and tridiagonal systems."""

from collections.abc import Callable

import numpy as np

from graphc import ir
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.ops.base import zero_gradient
from graphc.ops.derivatives import may_be_nonzero
from graphc.ops.elemwise import math
from graphc.ops.indexing.gather import take_along_axis
from graphc.ops.linalg.base import MatrixOp, on_diagonal
from graphc.ops.linalg.systems import solve_upper_triangular
from graphc.ops.reductions import reduce
from graphc.ops.reductions.sorting import argsort
from graphc.ops.shapes.create import zeros_like
from graphc.ops.shapes.diagonals import tril, triu
from graphc.ops.shapes.join import join, stack
from graphc.ops.shapes.shape import patternbroadcast


class LU(MatrixOp):
    """Gaussian elimination with partial pivoting, of a square matrix.

    It gives both factors in one matrix, the row that each step swaps in, and the order of the rows after all
    steps. The last two are floats. A singular matrix is no failure.
    """

    __call__: Callable[..., list[Tensor]]  # type: ignore[assignment]

    def lower(self, b: Builder, x: Array) -> list[Array]:
        side = self.side(b, x)
        return self.run(b, "lu", [x], [(side, side), (side,), (side,)])

    def compute_one(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        from scipy.linalg import get_lapack_funcs  # noqa: PLC0415

        factors, swaps, _ = get_lapack_funcs("getrf", [x])(x)
        order = np.arange(len(x))
        for row, other in enumerate(swaps):
            order[[row, other]] = order[[other, row]]
        return factors, swaps, order

    def gradients(self, g: list[Tensor], output: list[Tensor], x: Tensor) -> list[Tensor]:
        if not may_be_nonzero(g[0]):
            return [zero_gradient(x)]
        lower, upper = unit_lower(output[0]), triu(output[0])
        inner = tril(lower.mT @ tril(g[0], -1), -1) + triu(triu(g[0]) @ upper.mT)
        ordered = solve_upper_triangular(lower.mT, solve_upper_triangular(upper, inner.mT).mT)
        return [take_along_axis(ordered, argsort(output[2])[..., None], -2)]


def unit_lower(factors: Tensor) -> Tensor:
    """The lower factor of `LU`, whose diagonal of ones is not stored."""
    return math.switch(on_diagonal(factors), 1, tril(factors))


class SolveTridiagonal(MatrixOp):
    """`SolveTridiagonal()(rows, b)` solves a system for a matrix `b`, with partial pivoting.

    Each of `rows` has three elements: the one left of the diagonal, the one on it and the one right of it.
    The first row's first and the last row's last do not count.
    """

    failure = "The matrix is singular."

    def lower(self, b: Builder, rows: Array, rhs: Array) -> Array:
        message = "Cannot solve a tridiagonal system of shape {} for a right-hand side of shape {}."
        for own, wanted in zip(rows.shape, [*rhs.shape[:-1], ir.index(3)], strict=True):
            b.same(own, wanted, message, rows.shape, rhs.shape)
        return self.run(b, "tridiagonal", [rows, rhs], [rhs.shape[-2:]])[0]

    def read_part(self, x: np.ndarray) -> np.ndarray:
        x = x.copy()
        x[..., :1, 0] = x[..., -1:, 2] = 0
        return x

    def compute_one(self, rows: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        from scipy.linalg import solve_banded  # noqa: PLC0415

        if len(rows) == 1 and rows[0, 1] == 0:
            raise np.linalg.LinAlgError
        bands = np.stack([np.roll(rows[:, 2], 1), rows[:, 1], np.roll(rows[:, 0], -1)])
        return solve_banded((1, 1), bands, rhs, check_finite=False)

    def gradients(self, g: Tensor, output: Tensor, rows: Tensor, rhs: Tensor) -> list[Tensor]:
        transposed = join(-1, _from_above(rows[..., 2:]), rows[..., 1:2], _from_below(rows[..., :1]))
        for_rhs = self(transposed, g)
        neighbours = _from_above(output), output, _from_below(output)
        return [stack([-reduce.sum(for_rhs * x, -1) for x in neighbours], -1), for_rhs]


def _from_above(x: Tensor) -> Tensor:
    """In each row the one above it, and zeros in the first."""
    return patternbroadcast(join(-2, zeros_like(x[..., :1, :]), x[..., :-1, :]), x.broadcastable)


def _from_below(x: Tensor) -> Tensor:
    return _from_above(x[..., ::-1, :])[..., ::-1, :]
