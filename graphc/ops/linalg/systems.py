"""Linear systems, inverses and Cholesky factors."""

from collections.abc import Sequence

import numpy as np

from graphc import ir
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.ops.convert import as_tensor_variable
from graphc.ops.derivatives import tangent
from graphc.ops.elemwise import math
from graphc.ops.linalg.base import (
    MatrixOp,
    epsilon,
    equilibrated,
    flipped,
    half_triangle,
    probe,
    scale_of,
    triangle_gradient,
)
from graphc.ops.linalg.products import broadcast_stacks, outer
from graphc.ops.reductions import reduce
from graphc.ops.shapes.diagonals import tril, triu
from graphc.ops.shapes.shape import expand_dims

_TRIANGLES = {"lower_triangular": "upper_triangular", "upper_triangular": "lower_triangular"}
_STRUCTURES = ("general", "symmetric", "hermitian", "banded", "diagonal", "toeplitz", *_TRIANGLES)
_SINGULAR = "The matrix is singular."


def _solution(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NumPy's, on a system that is scaled if it must be."""
    scaled, rows, columns = equilibrated(a)
    if not (rows.any() or columns.any()):
        return np.linalg.solve(a, b)
    sides = b.reshape(len(b), -1).astype("float64")
    exponents = np.ma.array(np.frexp(sides)[1] + rows[:, None], mask=sides == 0)
    lifts = np.maximum(-exponents.max(0).filled(0), 0)
    solution = np.linalg.solve(scaled, np.ldexp(sides, rows[:, None] + lifts))
    return np.ldexp(solution, columns[:, None] - lifts).reshape(b.shape)


class Solve(MatrixOp):
    """`Solve(A_structure)(A, b)` is the `x` with `A @ x == b`. `b` may be a vector. Stacks broadcast.

    "lower_triangular" and "upper_triangular" read only that triangle of `A`. The other structures are solved
    as "general". `lower`, `overwrite_A` and `overwrite_b` have no effect.
    """

    __props__ = ("A_structure",)
    failure = _SINGULAR

    def __init__(
        self,
        A_structure: str = "general",
        lower: bool = False,
        overwrite_A: bool = False,
        overwrite_b: bool = False,
    ) -> None:
        if A_structure not in _STRUCTURES:
            raise ValueError(f"A_structure is one of {', '.join(_STRUCTURES)}, not {A_structure!r}.")
        self.A_structure = A_structure
        self.is_triangular, self.is_lower = A_structure in _TRIANGLES, A_structure == "lower_triangular"

    def make_node(self, x: TensorLike, *others: TensorLike) -> Apply:
        a, (rhs,) = as_tensor_variable(x), map(as_tensor_variable, others)
        if rhs.ndim == 0:
            raise TypeError(f"The right-hand side of {self} must be a vector or a matrix, not a scalar.")
        if a.ndim > 2 and rhs.ndim == 1:
            return self(a, expand_dims(rhs, -1))[..., 0].owner
        if a.ndim >= 2 and a.broadcastable[:-2] != rhs.broadcastable[:-2]:
            a, rhs = broadcast_stacks(a, rhs)
        return super().make_node(a, rhs)

    def lower(self, b: Builder, a: Array, rhs: Array) -> Array:
        message = "Cannot solve a system of shape {} for a right-hand side of shape {}."
        self.side(b, a)
        shape = [
            b.same(own, other, message, a.shape, rhs.shape) for own, other in zip(rhs.shape, a.shape[:-1])
        ]
        shape += rhs.shape[len(shape) :]
        columns = rhs if rhs.ndim == a.ndim else b.reshape(rhs, [*rhs.shape, ir.index(1)])
        routine = "solve_triangular" if self.is_triangular else "solve"
        return self.run(b, routine, [a, columns], [tuple(shape[a.ndim - 2 :])], int(self.is_lower))[0]

    def read_part(self, x: np.ndarray) -> np.ndarray:
        return (np.tril if self.is_lower else np.triu)(x) if self.is_triangular else x

    def compute_one(self, a: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        import scipy.linalg  # noqa: PLC0415

        if self.is_triangular:
            return scipy.linalg.solve_triangular(a, rhs, lower=self.is_lower, check_finite=False)
        return _solution(a, rhs)

    def _masked(self, x: Tensor) -> Tensor:
        return (tril if self.is_lower else triu)(x) if self.is_triangular else x

    def gradients(self, g: Tensor, output: Tensor, a: Tensor, rhs: Tensor) -> list[Tensor]:
        pulled = Solve(_TRIANGLES.get(self.A_structure, "general"))(flipped(a), g)
        return [-self._masked(outer(pulled, output) if rhs.ndim == 1 else pulled @ flipped(output)), pulled]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        (a, rhs), da, change = inputs, eval_points[0], tangent(inputs, eval_points, 1)
        return [self(a, change if da is None else change - self._masked(da) @ self(a, rhs))]


solve, solve_symmetric = Solve(), Solve("symmetric")
solve_lower_triangular, solve_upper_triangular = Solve("lower_triangular"), Solve("upper_triangular")


class MatrixInverse(MatrixOp):
    """The inverse. To apply it, `solve` is faster and more exact."""

    failure = _SINGULAR

    def lower(self, b: Builder, x: Array) -> Array:
        side = self.side(b, x)
        identity = b.map(x.shape, x.dtype, lambda *i: ir.equal(i[-2], i[-1]))
        return self.run(b, "solve", [x, identity], [(side, side)])[0]

    def compute_one(self, x: np.ndarray) -> np.ndarray:
        return _solution(x, np.eye(len(x), dtype=x.dtype))

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [-(flipped(output) @ g @ flipped(output))]


matrix_inverse = MatrixInverse()


class MatrixPinv(MatrixOp):
    """The pseudo-inverse. Singular values up to `max(m, n) * eps` times the largest count as 0.

    Its derivatives hold along changes that keep the rank.
    """

    longest_side = 23_000

    def lower(self, b: Builder, x: Array) -> Array:
        return self.run(b, "pinv", [x], [(x.shape[-1], x.shape[-2])])[0]

    def compute_one(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.pinv(x, max(x.shape) * np.finfo(x.dtype).eps)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        back = flipped(output)
        # The last two terms are the changes of the column space and of the row space.
        # The products are grouped for a tall x, the usual kind, so that none is larger than x.
        # The square of the result may leave the range where the gradient does not, so its scale is moved.
        scale = scale_of(output)
        unit = output / scale
        left, right = flipped(g * scale) @ (unit @ back), back @ (output @ flipped(g))
        return [-(back @ (g @ back)) + (left - x * scale @ (unit @ left)) + (right - right @ (output @ x))]


pinv = MatrixPinv()


class Cholesky(MatrixOp):
    """The lower factor `L` of `L @ L.T`, or else its transpose. Only that triangle of the input is read.

    A matrix that is not positive definite raises LinAlgError, or gives NaN if `on_error` is "nan".
    """

    __props__ = ("is_lower", "on_error")
    failure = "The matrix is not positive definite. Add a little to its diagonal, or pass on_error='nan'."

    def __init__(self, lower: bool = True, on_error: str = "raise") -> None:
        if on_error not in ("raise", "nan"):
            raise ValueError(f"on_error is 'raise' or 'nan', not {on_error!r}.")
        self.is_lower, self.on_error = bool(lower), on_error

    def lower(self, b: Builder, x: Array) -> Array:
        side = self.side(b, x)
        return self.run(b, "cholesky", [x], [(side, side)], self.is_lower + 2 * (self.on_error == "nan"))[0]

    def read_part(self, x: np.ndarray) -> np.ndarray:
        return np.tril(x) if self.is_lower else np.triu(x)

    def compute_one(self, x: np.ndarray) -> np.ndarray | float:
        try:
            return np.linalg.cholesky(x, upper=not self.is_lower)
        except np.linalg.LinAlgError:
            if self.on_error == "raise":
                raise
            return np.nan

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        upper, g = (flipped(output), g) if self.is_lower else (output, flipped(g))
        inner = half_triangle(upper @ tril(g))
        inner = solve_upper_triangular(upper, math.nan_unless(_is_definite(upper), inner))
        return [triangle_gradient(solve_upper_triangular(upper, flipped(inner)), self.is_lower)]


def _is_definite(upper: Tensor) -> Tensor:
    """Whether `upper.T @ upper` is positive definite by more than the rounding of its elements.

    The pivots do not tell. One step of inverse iteration bounds its least eigenvalue, at a unit diagonal.
    """
    sizes = math.sqrt(reduce.sum(math.sqr(upper), -2))[..., None]
    once = solve_lower_triangular(flipped(upper), sizes * probe(sizes, -2))
    twice = sizes * solve_upper_triangular(upper, once)
    excess = math.sqr(once) - math.sqr(twice) * (4 * epsilon(upper))
    return reduce.sum(excess, (-2, -1), keepdims=True) > 0


cholesky = Cholesky()
