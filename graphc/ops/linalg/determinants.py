"""Determinants."""

from typing import Any

import numpy as np

from graphc.ir import Array, Builder
from graphc.ops.base import zero_gradient
from graphc.ops.linalg.base import MatrixOp, flipped, flows
from graphc.ops.linalg.systems import matrix_inverse
from graphc.ops.shape import shape_padright


class Det(MatrixOp):
    """The determinant. Its gradient exists at a singular matrix too."""

    def lower(self, b: Builder, x: Array) -> Array:
        self.side(b, x)
        return self.run(b, "determinant", [x], [(), (), ()])[0]

    def compute_one(self, *matrices: np.ndarray) -> Any:
        return np.linalg.det(*matrices)

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        return [shape_padright(g, 2) * flipped(Adjugate()(x))]


class SLogDet(MatrixOp):
    """The sign of the determinant, and the logarithm of its magnitude, which does not overflow."""

    def lower(self, b: Builder, x: Array) -> list[Array]:
        self.side(b, x)
        return self.run(b, "determinant", [x], [(), (), ()])[1:]

    def compute_one(self, *matrices: np.ndarray) -> Any:
        return np.linalg.slogdet(*matrices)

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        return [shape_padright(g[1], 2) * flipped(matrix_inverse(x)) if flows(g[1]) else zero_gradient(x)]


class Adjugate(MatrixOp):
    """`det(x) * matrix_inverse(x)`, continued to singular matrices. Its own gradient needs the inverse."""

    def lower(self, b: Builder, x: Array) -> Array:
        side = self.side(b, x)
        return self.run(b, "adjugate", [x], [(side, side)])[0]

    def compute_one(self, *matrices: np.ndarray) -> Any:
        u, s, vh = np.linalg.svd(matrices[0].astype("float64"))
        others = np.where(np.eye(len(s), dtype=bool), 1, s).prod(1)
        return np.sign(np.linalg.det(u @ vh)) * (vh.T * others) @ u.T

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        back = flipped(matrix_inverse(x))
        return [(g * output).sum((-2, -1), keepdims=True) * back - back @ g @ flipped(output)]


det, slogdet = Det(), SLogDet()
