"""Products of many complex numbers."""

import numpy as np

from graphc import ir
from graphc.graph.conversions import complex_view, pairs_view
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr
from graphc.ir.builder import Iteration
from graphc.ops.base import TensorOp
from graphc.ops.complex.parts import as_pairs, conj, from_pairs
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import broadcast_shape
from graphc.ops.indexing.subtensor import set_subtensor
from graphc.ops.reductions.cumulative import CumOp
from graphc.ops.reductions.reduce import Prod
from graphc.ops.shapes.create import ones, ones_like, zeros_like
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import count_along, dimshuffle, extent, patternbroadcast, reshape


class ComplexRecurrence(TensorOp):
    """`y[i] = x[i] + factors[i] * y[i - 1]` along the first axis, on pairs of float64.

    A running product is one, and so is its gradient. Neither divides, so a factor may be 0.
    """

    def lower(self, b: Builder, x: Array, factors: Array) -> Array:
        count, *row = broadcast_shape(b, [x.shape, factors.shape], [[False] * x.ndim] * 2)
        b.same(row[-1], ir.index(2), "The last axis must hold a real and an imaginary part, not {}.", row[-1])

        def step(position: Expr, states: list[Array]) -> Iteration:
            def part(which: int) -> Array:
                def element(*i: Expr) -> Expr:
                    own, other = factors[(position, *i, 0)], factors[(position, *i, 1)]
                    carried = own * states[which][i] + (other if which else -other) * states[1 - which][i]
                    return x[(position, *i, which)] + ir.select(position > 0, carried, 0)

                return b.map(row[:-1], x.dtype, element)

            parts = [part(0), part(1)]
            return Iteration(parts, parts)

        nothing = b.map(row[:-1], x.dtype, lambda *_: ir.constant(0, x.dtype))
        _, stacks, _ = b.loop(count, [nothing, nothing], step, backwards=False)
        return b.map(x.shape, x.dtype, lambda *i: ir.select(i[-1] > 0, stacks[1][i[:-1]], stacks[0][i[:-1]]))

    def compute(self, x: np.ndarray, factors: np.ndarray) -> np.ndarray:
        totals, scales = complex_view(x).copy(), complex_view(factors)
        for step in range(1, len(totals)):
            totals[step] += scales[step] * totals[step - 1]
        return pairs_view(totals)

    def gradients(self, g: Tensor, output: Tensor, x: Tensor, factors: Tensor) -> list[Tensor]:
        totals = _recurrence(from_pairs(g)[::-1], _delayed(conj(from_pairs(factors))[::-1]))[::-1]
        return [as_pairs(totals), as_pairs(totals * conj(_delayed(from_pairs(output))))]


def _recurrence(x: Tensor, factors: Tensor) -> Tensor:
    return patternbroadcast(from_pairs(ComplexRecurrence()(as_pairs(x), as_pairs(factors))), x.broadcastable)


def _delayed(z: Tensor) -> Tensor:
    return set_subtensor(zeros_like(z)[1:], z[:-1])


def _products(z: Tensor) -> Tensor:
    """The running product along the first axis."""
    wide = math.cast(z, "complex128")
    first = set_subtensor(zeros_like(wide)[:1], wide[:1])
    return math.cast(_recurrence(first, set_subtensor(wide[:1], ones_like(wide[:1]))), z.dtype)


def running_product(op: CumOp, z: Tensor) -> Tensor:
    """The form of `cumprod`."""
    order = -1 if op.reverse else 1
    return _products(z.swapaxes(0, op.axis)[::order])[::order].swapaxes(0, op.axis)


def product(op: Prod, z: Tensor) -> Tensor:
    """The form of `prod`."""
    axes = op.axes(z)
    kept = [axis for axis in range(z.ndim) if axis not in axes]
    shape = [extent(z, axis) for axis in kept]
    rows = reshape(dimshuffle(z, [*axes, *kept]), [count_along(z, axes), *shape])
    return _products(join(0, ones([1, *shape], z.dtype), rows))[-1]
