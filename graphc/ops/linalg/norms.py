"""The p-norm, from which `composed` makes the norms of vectors and matrices."""

from collections.abc import Sequence

import numpy as np

from graphc import ir
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ops.base import TensorOp
from graphc.ops.elemwise import math
from graphc.ops.elemwise.scaling import is_ordinary
from graphc.ops.layers.activations import xlogx
from graphc.ops.reductions import reduce
from graphc.ops.shapes.create import uniform_value


class Norm(TensorOp):
    """`sum(abs(x) ** p) ** (1 / p)` over `axes`, which remain with a length of 1. `p` is a scalar.

    No power overflows or underflows on the way. Where the norm is 0, so is its gradient.
    """

    __props__ = ("axes",)

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def lower(self, b: Builder, x: Array, p: Array) -> Array:
        norms = self._euclidean(b, x) if p[()].value == 2 else self._general(b, x, ir.cast(p[()], x.dtype))
        shape = [1 if axis in self.axes else n for axis, n in enumerate(x.shape)]
        return b.map(shape, x.dtype, lambda *i: norms[self._group(i)])

    def _group(self, position: Sequence[Expr]) -> list[Expr]:
        """The position among the norms of the element at `position`."""
        return [at for axis, at in enumerate(position) if axis not in self.axes]

    def _euclidean(self, b: Builder, x: Array) -> Array:
        """In one pass, as in Blue (1978). float64 needs two scaled sums too, for huge and tiny elements."""

        def squares(scale: float = 1, least: float = 0) -> Array:
            def square(*i: Expr) -> Expr:
                # An underflow is slow on some processors, so what would not count is left out.
                value = ir.select(abs(x[i]) > least, x[i], 0) if least else ir.cast(x[i], "float64")
                return (value * scale) * (value * scale)

            return b.reduce("add", x.shape, self.axes, "float64", square)

        plain, step = squares(), 2.0**600
        if x.dtype != "float64":
            return b.map(plain.shape, "float64", lambda *i: ir.primitive("sqrt", plain[i]))
        large, small = squares(1 / step, least=2.0**400), squares(step)

        def root(*i: Expr) -> Expr:
            is_large, is_small = plain[i] > 2.0**950, plain[i] < 2.0**-900
            total = ir.select(is_large, large[i], ir.select(is_small, small[i], plain[i]))
            scale = ir.select(is_large, step, ir.select(is_small, ir.constant(1 / step, "float64"), 1))
            return ir.primitive("sqrt", total) * scale

        return b.map(plain.shape, "float64", root)

    def _general(self, b: Builder, x: Array, p: Expr) -> Array:
        """Divides by the element whose power is greatest, so that no power overflows."""
        top = b.reduce("max", x.shape, self.axes, x.dtype, lambda *i: ir.select(p > 0, abs(x[i]), -abs(x[i])))
        unit = b.map(top.shape, x.dtype, lambda *i: ir.select(is_ordinary(top[i]), abs(top[i]), 1))
        power = math.pow.scalar_op.express
        total = b.reduce(
            "add", x.shape, self.axes, "float64", lambda *i: power(abs(x[i]) / unit[self._group(i)], p)
        )
        root = 1 / ir.cast(p, "float64")
        return b.map(top.shape, "float64", lambda *i: ir.cast(unit[i], "float64") * power(total[i], root))

    def compute(self, x: np.ndarray, p: np.ndarray) -> np.ndarray:
        sizes, power = abs(x.astype("float64")), p.astype("float64")
        extreme, initial = (np.max, 0) if power > 0 else (np.min, np.inf)
        top = extreme(sizes, self.axes, keepdims=True, initial=initial)
        unit = np.where((top > 0) & (top < np.inf), top, 1)
        # A power of 2 keeps exact results exact, but would leave a high power out of range.
        unit = np.ldexp(0.5, np.frexp(unit)[1]) if abs(power) < 100 else unit
        return unit * ((sizes / unit) ** power).sum(self.axes, keepdims=True) ** (1 / power)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, p: Tensor) -> list[Tensor]:
        is_zero = math.eq(output, 0)
        # A norm that has overflowed would make each share 0.
        share = math.switch(is_zero, 0, x) / math.switch(is_zero, 1, math.nan_unless(output < np.inf, output))
        slope = share if uniform_value(p) == 2 else math.sgn(share) * abs(share) ** (p - 1)
        entropy = reduce.sum(xlogx(abs(share) ** p), self.axes, keepdims=True)
        return [g * math.switch(is_zero, 0, slope), reduce.sum(g * output * entropy) / (p * p)]
