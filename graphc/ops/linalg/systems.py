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
    half_triangle,
    probe,
    scale_of,
    triangle_gradient,
)
from graphc.ops.linalg.products import broadcast_stacks, outer
from graphc.ops.reductions import reduce
from graphc.ops.shapes.diagonals import tril, triu
from graphc.ops.shapes.shape import expand_dims

#: Each triangular structure, and that of its transpose.
_TRIANGLES = {"lower_triangular": "upper_triangular", "upper_triangular": "lower_triangular"}
_STRUCTURES = ("general", "symmetric", "hermitian", "banded", "diagonal", "toeplitz", *_TRIANGLES)
_SINGULAR = "The matrix is singular."


def _solution(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NumPy's `solve`. A system that might overflow or underflow is scaled first."""
    scaled, rows, columns = equilibrated(a)
    if not (rows.any() or columns.any()):
        return np.linalg.solve(a, b)
    sides = b.reshape(len(b), -1).astype("float64")
    exponents = np.ma.array(np.frexp(sides)[1] + rows[:, None], mask=sides == 0)
    boosts = np.maximum(-exponents.max(0).filled(0), 0)
    solution = np.linalg.solve(scaled, np.ldexp(sides, rows[:, None] + boosts))
    return np.ldexp(solution, columns[:, None] - boosts).reshape(b.shape)


class Solve(MatrixOp):
    """The Op of `solve` and its kin: `Solve(A_structure)(A, b)` is the `x` with `A @ x == b`.

    Parameters
    ----------
    A_structure
        "lower_triangular" and "upper_triangular" read only that triangle of `A`. "symmetric", "hermitian",
        "banded", "diagonal" and "toeplitz" are solved as "general" is.
    lower, overwrite_A, overwrite_b
        Have no effect.
    """

    __props__ = ("A_structure",)
    failure = _SINGULAR
    gives_nan = False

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
        shape = [b.same(m, n, message, a.shape, rhs.shape) for m, n in zip(rhs.shape, a.shape[:-1])]
        shape += rhs.shape[len(shape) :]
        columns = rhs if rhs.ndim == a.ndim else b.reshape(rhs, [*rhs.shape, ir.index(1)])
        routine = "solve_triangular" if self.is_triangular else "solve"
        return self.run(
            b, routine, [a, columns], [tuple(shape[a.ndim - 2 :])], self.is_lower | 2 * self.gives_nan
        )[0]

    def read_part(self, x: np.ndarray) -> np.ndarray:
        return (np.tril if self.is_lower else np.triu)(x) if self.is_triangular else x

    def compute_one(self, a: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        import scipy.linalg  # noqa: PLC0415

        if self.is_triangular:
            return scipy.linalg.solve_triangular(a, rhs, lower=self.is_lower, check_finite=False)
        return _solution(a, rhs)

    def masked(self, x: Tensor) -> Tensor:
        """`x` with zeros in the triangle that the Op does not read."""
        return (tril if self.is_lower else triu)(x) if self.is_triangular else x

    def gradients(self, g: Tensor, output: Tensor, a: Tensor, rhs: Tensor) -> list[Tensor]:
        for_rhs = type(self)(_TRIANGLES.get(self.A_structure, "general"))(a.mT, g)
        return [
            -self.masked(outer(for_rhs, output) if rhs.ndim == 1 else for_rhs @ output.mT),
            for_rhs,
        ]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        (a, rhs), da, change = inputs, eval_points[0], tangent(inputs, eval_points, 1)
        return [self(a, change if da is None else change - self.masked(da) @ self(a, rhs))]


class SolveOrNaN(Solve):
    """`Solve`, which gives NaN for a singular matrix."""

    gives_nan = True

    def compute_one(self, a: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        try:
            return super().compute_one(a, rhs)
        except np.linalg.LinAlgError:
            return np.full_like(rhs, np.nan)


solve, solve_symmetric = Solve(), Solve("symmetric")
solve_lower_triangular, solve_upper_triangular = Solve("lower_triangular"), Solve("upper_triangular")
solve.__doc__ = """`solve(A, b)` is the `x` with `A @ x == b`.

`A` is a square matrix, and `b` is a vector or a matrix. Stacks of matrices broadcast.

Raises
------
numpy.linalg.LinAlgError
    At the call, if `A` is singular.

Examples
--------
>>> T.slinalg.solve([[2.0, 0.0], [1.0, 1.0]], [4.0, 5.0]).eval()
array([2., 3.])
"""
solve_symmetric.__doc__ = "`solve` for a symmetric matrix. It reads both triangles, and is no faster."
solve_lower_triangular.__doc__ = """`solve` by forward substitution. Only the lower triangle is read.

Examples
--------
>>> T.slinalg.solve_lower_triangular([[2.0, 99.0], [1.0, 1.0]], [4.0, 5.0]).eval()
array([2., 3.])
"""
solve_upper_triangular.__doc__ = "`solve` by back substitution. Only the upper triangle is read."


class MatrixInverse(MatrixOp):
    """The Op of `matrix_inverse`."""

    failure = _SINGULAR

    def lower(self, b: Builder, x: Array) -> Array:
        side = self.side(b, x)
        identity = b.map(x.shape, x.dtype, lambda *i: ir.equal(i[-2], i[-1]))
        return self.run(b, "solve", [x, identity], [(side, side)])[0]

    def compute_one(self, x: np.ndarray) -> np.ndarray:
        return _solution(x, np.eye(len(x), dtype=x.dtype))

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [-(output.mT @ g @ output.mT)]


matrix_inverse = MatrixInverse()
matrix_inverse.__doc__ = """The inverse of a square matrix, or of each in a stack.

To multiply by an inverse, use `solve`, which is faster and more accurate.

Raises
------
numpy.linalg.LinAlgError
    At the call, if the matrix is singular.

Examples
--------
>>> T.nlinalg.matrix_inverse([[2.0, 1.0], [1.0, 1.0]]).eval()
array([[ 1., -1.],
       [-1.,  2.]])
"""


class MatrixPinv(MatrixOp):
    """The Op of `pinv`."""

    max_side = 23_000

    def lower(self, b: Builder, x: Array) -> Array:
        return self.run(b, "pinv", [x], [(x.shape[-1], x.shape[-2])])[0]

    def compute_one(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.pinv(x, max(x.shape) * np.finfo(x.dtype).eps)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        transposed = output.mT
        # The last two terms are the changes of the column space and of the row space.
        # The products are grouped for a tall x, the usual kind, so that none is larger than x.
        # The square of the result may overflow where the gradient does not, so one factor is scaled down.
        scale = scale_of(output)
        unit = output / scale
        left, right = (g * scale).mT @ (unit @ transposed), transposed @ (output @ g.mT)
        return [
            -(transposed @ (g @ transposed))
            + (left - x * scale @ (unit @ left))
            + (right - right @ (output @ x))
        ]


pinv = MatrixPinv()
pinv.__doc__ = """The Moore-Penrose pseudo-inverse of a matrix, or of each in a stack.

Singular values up to `max(m, n) * eps` times the largest count as 0. The derivatives hold for changes that
keep the rank.

Examples
--------
>>> T.nlinalg.pinv([[3.0], [4.0]]).eval().round(6)
array([[0.12, 0.16]])
"""


class Cholesky(MatrixOp):
    """The Op of `cholesky`, with its options.

    Parameters
    ----------
    lower
        Whether to read the lower triangle and give `L`. Otherwise it reads the upper one and gives `L.T`.
    on_error
        What a matrix that is not positive definite does: "raise" a LinAlgError, or give "nan".

    Examples
    --------
    >>> T.slinalg.Cholesky(on_error="nan")([[-1.0]]).eval()
    array([[nan]])
    """

    __props__ = ("is_lower", "on_error")
    failure = "The matrix is not positive definite. Add a little to its diagonal, or pass on_error='nan'."

    def __init__(self, lower: bool = True, on_error: str = "raise") -> None:
        if on_error not in ("raise", "nan"):
            raise ValueError(f"on_error is 'raise' or 'nan', not {on_error!r}.")
        self.is_lower, self.on_error = bool(lower), on_error

    def lower(self, b: Builder, x: Array) -> Array:
        side = self.side(b, x)
        flags = (1 if self.is_lower else 0) | (2 if self.on_error == "nan" else 0)
        return self.run(b, "cholesky", [x], [(side, side)], flags)[0]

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
        upper, g = (output.mT, g) if self.is_lower else (output, g.mT)
        inner = half_triangle(upper @ tril(g))
        inner = solve_upper_triangular(upper, math.nan_unless(_is_definite(upper), inner))
        return [triangle_gradient(solve_upper_triangular(upper, inner.mT), self.is_lower)]


def _is_definite(upper: Tensor) -> Tensor:
    """Whether `upper.T @ upper` is positive definite by more than the rounding of its elements.

    The pivots do not tell. So the matrix is scaled to a unit diagonal, and one step of inverse iteration
    bounds its least eigenvalue.
    """
    sizes = math.sqrt(reduce.sum(math.sqr(upper), -2))[..., None]
    once = solve_lower_triangular(upper.mT, sizes * probe(sizes, -2))
    twice = sizes * solve_upper_triangular(upper, once)
    excess = math.sqr(once) - math.sqr(twice) * (4 * epsilon(upper))
    return reduce.sum(excess, (-2, -1), keepdims=True) > 0


cholesky = Cholesky()
cholesky.__doc__ = """The lower triangular `L` with `L @ L.T == x`, for a positive definite matrix or a stack.

Only the lower triangle of `x` is read, so the gradient lies in that triangle. `Cholesky` has more options.

Raises
------
numpy.linalg.LinAlgError
    At the call, if the matrix is not positive definite.

Examples
--------
>>> T.slinalg.cholesky([[4.0, 2.0], [2.0, 10.0]]).eval()
array([[2., 0.],
       [1., 3.]])
"""
