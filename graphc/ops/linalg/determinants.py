"""Determinants."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.ops.base import zero_gradient
from graphc.ops.derivatives import Nondifferentiable, may_be_nonzero
from graphc.ops.elemwise import math
from graphc.ops.elemwise.scaling import exponent_of, ldexp
from graphc.ops.linalg.base import MatrixOp, equilibrated, on_diagonal, rounding_noise
from graphc.ops.linalg.systems import matrix_inverse
from graphc.ops.reductions import reduce
from graphc.ops.shapes.along import converted, positions
from graphc.ops.shapes.shape import dimshuffle, shape_padright


class Det(MatrixOp):
    """The Op of `det`."""

    def lower(self, b: Builder, x: Array) -> Array:
        self.side(b, x)
        return self.run(b, "determinant", [x], [(), (), ()])[0]

    def compute_one(self, matrix: np.ndarray) -> np.ndarray:
        scaled, rows, columns = equilibrated(matrix)
        if not (rows.any() or columns.any()):
            return np.linalg.det(scaled)
        sign, log = np.linalg.slogdet(scaled)
        exponent = round(log / np.log(2)) if sign else 0
        return np.ldexp(sign * np.exp(log - exponent * np.log(2)), exponent - rows.sum() - columns.sum())

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [shape_padright(g, 2) * Adjugate()(x).mT]


class SLogDet(MatrixOp):
    """The Op of `slogdet`."""

    __call__: Callable[..., list[Tensor]]  # type: ignore[assignment]

    def lower(self, b: Builder, x: Array) -> list[Array]:
        self.side(b, x)
        return self.run(b, "determinant", [x], [(), (), ()])[1:]

    def compute_one(self, matrix: np.ndarray) -> tuple[float, float]:
        scaled, rows, columns = equilibrated(matrix)
        sign, log = np.linalg.slogdet(scaled)
        return sign, log - (rows.sum() + columns.sum()) * np.log(2)

    def gradients(self, g: list[Tensor], output: list[Tensor], x: Tensor) -> list[Tensor]:
        if not may_be_nonzero(g[1]):
            return [zero_gradient(x)]
        slopes = matrix_inverse(x).mT
        # If the rounding of the elements can make the determinant 0, there is no derivative.
        is_regular = reduce.sum(math.sqr(slopes * x * rounding_noise(slopes)), (-2, -1)) < 1
        return [shape_padright(math.nan_unless(is_regular, g[1]), 2) * slopes]


class Adjugate(MatrixOp):
    """`det(x) * matrix_inverse(x)`, continued to singular matrices."""

    def lower(self, b: Builder, x: Array) -> Array:
        side = self.side(b, x)
        return self.run(b, "adjugate", [x], [(side, side)])[0]

    def compute_one(self, matrix: np.ndarray) -> np.ndarray:
        scaled, rows, columns = equilibrated(matrix, always=True)
        u, s, vh = np.linalg.svd(scaled)
        others = np.where(np.eye(len(s), dtype=bool), 0, np.log2(s)).sum(1)
        exponent = round(others[-1]) if np.isfinite(others[-1]) else 0
        adjugate = np.sign(np.linalg.det(u @ vh)) * (vh.T * np.exp2(others - exponent)) @ u.T
        return np.ldexp(adjugate, columns[:, None] + rows + exponent - rows.sum() - columns.sum())

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [_det_derivative(x, [g.mT])]


class Diagonalization(Nondifferentiable, MatrixOp):
    """`d`, `left` and `right` with `left @ x @ right.T == diag(d)`, where `det(left @ right)` is 1.

    This is Gaussian elimination with complete pivoting, in float64. It keeps small pivots apart from large
    ones, however the rows and columns are scaled.
    """

    def lower(self, b: Builder, x: Array) -> list[Array]:
        side = self.side(b, x)
        return self.run(b, "diagonalize", [converted(b, x, "float64")], [(side,), (side, side), (side, side)])

    def compute_one(self, matrix: np.ndarray) -> tuple[np.ndarray, ...]:
        x = matrix.copy()
        left, right, sign = np.eye(len(x)), np.eye(len(x)), 1
        for k in range(len(x)):
            if not x[k:, k:].any():
                break
            pivot = np.unravel_index(abs(x[k:, k:]).argmax(), x[k:, k:].shape)
            for lines, factor, at in zip((x, x.T), (left, right), np.add(pivot, k)):
                lines[[k, at]], factor[[k, at]] = lines[[at, k]], factor[[at, k]]
                sign *= 1 if at == k else -1
            for lines, factor in ((x, left), (x.T, right)):
                multiples = lines[k + 1 :, k, None] / x[k, k]
                lines[k + 1 :] -= multiples * lines[k]
                lines[k + 1 :, k] = 0
                factor[k + 1 :] -= multiples * factor[k]
        x[0], left[0] = x[0] * sign, left[0] * sign
        return x.diagonal(), left, right


class DetDerivative(MatrixOp):
    """`DetDerivative()(value, x, *directions)` is `value`. The Op exists to give that its gradients.

    `value` is the gradient in `x` of the determinant's mixed derivative along the directions. Such a
    derivative is symmetric in its directions, so each gradient is again a `DetDerivative`.
    """

    data_inputs = slice(1, None)

    def lower(self, b: Builder, value: Array, x: Array, *directions: Array) -> Array:
        return value

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        return inputs[0]

    def gradients(self, g: Tensor, output: Tensor, value: Tensor, x: Tensor, *along: Tensor) -> list[Tensor]:
        others = [[*along[:k], *along[k + 1 :]] for k in range(len(along))]
        return [_det_derivative(x, [*directions, g]) for directions in [along, *others]]


def _det_derivative(x: Tensor, directions: Sequence[Tensor]) -> Tensor:
    """The gradient in `x` of the determinant's mixed derivative along `directions`.

    `x` is first made diagonal, so that Leibniz's formula needs no inverse. In its sum, each direction and
    the gradient replace one row. The sum has an axis for each, so order `k` takes `n ** k` steps.
    """
    d, left, right = Diagonalization()(x, return_list=True)
    transformed = [left @ math.cast(direction, "float64") @ right.mT for direction in directions]
    stack, order = list(range(x.ndim - 2)), len(directions) + 1

    def placed(operand: Tensor, *axes: int) -> Tensor:
        """A vector or a matrix, with its axes placed at these axes of the sum."""
        pattern: list[int | str] = [len(stack) + axes.index(k) if k in axes else "x" for k in range(order)]
        return dimshuffle(operand, [*stack, *pattern])

    def entry(matrix: Tensor, row: int, column: int) -> Tensor:
        if row != column:
            return placed(matrix, row, column)
        return placed(reduce.sum(math.switch(on_diagonal(matrix), matrix, 0), -1), row)

    # Each row that is not replaced contributes its pivot. Fractions and exponents are multiplied apart, so
    # that a pivot can be divided out again: a pivot of 0 counts as 1 with a hugely negative exponent.
    fractions = math.switch(math.eq(d, 0), 1, ldexp(d, -exponent_of(d)))
    exponents = math.switch(math.eq(d, 0), -(2**30), exponent_of(d))
    fraction = shape_padright(reduce.prod(fractions, -1), order)
    exponent = shape_padright(reduce.sum(exponents, -1), order)
    for k in range(order):
        fraction, exponent = fraction / placed(fractions, k), exponent - placed(exponents, k)
    rows = [placed(positions(d, -1), k) for k in range(order)]
    are_distinct = math.and_(*itertools.starmap(math.neq, itertools.combinations(rows, 2)))
    weights = math.switch(are_distinct, ldexp(fraction, exponent), 0)

    terms = []
    for *columns, column in itertools.permutations(range(order)):
        products = math.mul(weights, *map(entry, transformed, range(order), columns))
        summed = [len(stack) + k for k in range(order - 1) if k != column]
        total = reduce.sum(products, summed)
        term = math.switch(on_diagonal(left), total[..., None], 0) if column == order - 1 else total.mT
        inversions = sum(a > b for a, b in itertools.combinations([*columns, column], 2))
        terms.append(-term if inversions % 2 else term)
    value = math.cast(left.mT @ math.add(*terms) @ right, directions[-1].dtype)
    return DetDerivative()(value, x, *directions)


det, slogdet = Det(), SLogDet()
det.__doc__ = """The determinant of a square matrix, or of each in a stack.

It has derivatives of every order, at a singular matrix too. It overflows easily: see `slogdet`.

Examples
--------
>>> print(T.nlinalg.det([[2.0, 1.0], [1.0, 3.0]]).eval().round(6))
5.0
"""
slogdet.__doc__ = """The sign of the determinant and the logarithm of its magnitude, which does not overflow.

It takes a square matrix or a stack of them. A singular matrix gives 0 and `-inf`, and has no gradient.

Examples
--------
>>> sign, log = T.nlinalg.slogdet([[0.0, 1e200], [1e200, 0.0]])
>>> print(sign.eval(), log.eval().round(2))
-1.0 921.03
"""
