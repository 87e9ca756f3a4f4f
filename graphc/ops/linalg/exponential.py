"""The matrix exponential."""

import functools
from collections.abc import Sequence

import numpy as np

from graphc.graph.dtypes import upcast_to_float
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.ops.derivatives import tangent
from graphc.ops.linalg.base import MatrixOp, scale_of
from graphc.ops.shapes.along import converted
from graphc.ops.shapes.create import zeros_like
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import extent


class Expm(MatrixOp):
    """The Op of `expm`."""

    def lower(self, b: Builder, x: Array) -> Array:
        side = self.side(b, x)
        (result,) = self.run(b, "expm", [converted(b, x, "float64")], [(side, side)])
        return converted(b, result, upcast_to_float(x.dtype))

    def compute_one(self, matrix: np.ndarray) -> np.ndarray:
        """Scaling and squaring, as lapack_exponential.c explains.

        SciPy's own `expm` is inaccurate where the elements differ much in size.
        """
        from scipy.linalg.lapack import dgebal  # noqa: PLC0415

        x = matrix.astype("float64")
        balanced, _, _, scales, _ = dgebal(x, scale=1)
        halvings = max(0, np.frexp(abs(balanced).max())[1] + len(x).bit_length())
        small, identity, exponents = np.ldexp(balanced, -halvings), np.eye(len(x)), np.frexp(scales)[1]
        series = functools.reduce(lambda total, k: small @ (identity + total) / k, range(18, 0, -1), 0 * x)
        result = np.ldexp(series, exponents[:, None] - exponents) + identity
        # The diagonal minus 1 is carried apart, since adding 1 would round its digits away.
        excess = series.diagonal()
        for _ in range(halvings):
            excess = excess * (2 + excess) + np.where(identity, 0, result * result.T).sum(1)
            result = result @ result
            is_near_one = abs(result.diagonal() - 1) < 0.5
            excess = np.where(is_near_one, excess, result.diagonal() - 1)
            np.fill_diagonal(result, np.where(is_near_one, 1 + excess, result.diagonal()))
        return result

    def gradients(self, g: Tensor, output: Tensor, x: Tensor) -> list[Tensor]:
        return [_frechet_derivative(x.mT, g)]

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> list[Tensor]:
        return [_frechet_derivative(inputs[0], tangent(inputs, eval_points))]


def _frechet_derivative(x: Tensor, direction: Tensor) -> Tensor:
    """The derivative along `direction`: a corner of the exponential of `[[x, direction], [0, x]]`."""
    # A large direction would add squarings, and a small one would underflow while it is halved.
    scale = scale_of(direction)
    side = extent(x, -1)
    block = join(-2, join(-1, x, direction / scale), join(-1, zeros_like(x), x))
    return expm(block)[..., :side, side:] * scale


expm = Expm()
expm.__doc__ = """The matrix exponential: the sum of the matrix powers `x ** k / k!`.

It takes a square matrix or a stack of them, and computes in float64 whatever the dtype.

Examples
--------
>>> T.slinalg.expm([[0.0, 3.0], [0.0, 0.0]]).eval()
array([[1., 3.],
       [0., 1.]])
"""
