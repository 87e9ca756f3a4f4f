"""The matrix exponential."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc.graph.dtypes import upcast_to_float
from graphc.ir import Array, Builder
from graphc.ops import math
from graphc.ops.along import converted
from graphc.ops.create import zeros_like
from graphc.ops.join import join
from graphc.ops.linalg.base import MatrixOp, flipped
from graphc.ops.shape import extent


class Expm(MatrixOp):
    """The sum of the matrix powers `x ** k / k!`. It works in float64."""

    def lower(self, b: Builder, x: Array) -> Array:
        side = self.side(b, x)
        (result,) = self.run(b, "expm", [converted(b, x, "float64")], [(side, side)])
        return converted(b, result, upcast_to_float(x.dtype))

    def compute_one(self, *matrices: np.ndarray) -> Any:
        import scipy.linalg  # noqa: PLC0415

        return scipy.linalg.expm(matrices[0].astype("float64"))

    def gradients(self, g: Any, output: Any, x: Any) -> list[Any]:
        return [_change(flipped(x), g)]

    def R_op(self, inputs: Sequence[Any], eval_points: Sequence[Any]) -> list[Any]:
        return [_change(inputs[0], eval_points[0])]


def _change(x: Any, direction: Any) -> Any:
    """The derivative along `direction` is a corner of the exponential of `[[x, direction], [0, x]]`."""
    # A long direction would cost x its digits in the halvings. A power of 2 is exact, and has no derivative.
    length = abs(direction).sum((-2, -1), keepdims=True)
    scale = math.exp2(math.floor(math.log2(math.maximum(length, 1))))
    side = extent(x, -1)
    block = join(-2, join(-1, x, direction / scale), join(-1, zeros_like(x), x))
    return expm(block)[..., :side, side:] * scale


expm = Expm()
