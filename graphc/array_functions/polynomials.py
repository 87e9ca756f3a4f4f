"""Polynomials as vectors of coefficients, highest power first."""

import functools

from graphc.array_functions.creation import vander
from graphc.array_functions.linalg import lstsq, norm
from graphc.array_functions.shapes import at_least
from graphc.array_functions.table import Operand, Unsupported, in_numpy, one_of, promoted
from graphc.graph.tensor import Tensor
from graphc.loops.folds import foldl
from graphc.ops.elemwise import math
from graphc.ops.shapes.along import lying_along
from graphc.ops.shapes.create import arange, zeros, zeros_like
from graphc.ops.shapes.join import join
from graphc.ops.shapes.rearrange import pad
from graphc.ops.shapes.shape import extent


@in_numpy
def polyval(p: Operand, x: Operand) -> Tensor:
    """The polynomial `p` at `x`, by Horner's rule."""
    one_of("ndim", p.ndim, 1)
    p, x = promoted(p, x)

    def step(total: Tensor, coefficient: Tensor) -> Tensor:
        return total * x + coefficient

    if p.type.shape[0] is None:
        return foldl(lambda coefficient, total: step(total, coefficient), p, zeros_like(x))[0]
    return functools.reduce(step, p, zeros_like(x))


def _equally_long(*polynomials: Tensor) -> list[Tensor]:
    vectors = [at_least(p, 1) for p in polynomials]
    length = math.largest(*[extent(p, 0) for p in vectors])
    return [pad(p, (length - extent(p, 0), 0)) for p in vectors]


@in_numpy
def polyadd(a1: Operand, a2: Operand) -> Tensor:
    """The sum of two polynomials."""
    return math.add(*_equally_long(a1, a2))


@in_numpy
def polysub(a1: Operand, a2: Operand) -> Tensor:
    """The difference of two polynomials."""
    return math.sub(*_equally_long(a1, a2))


def _steps(order: int) -> range:
    if order < 0:
        raise ValueError(f"The order cannot be negative, but it is {order}.")
    return range(order)


@in_numpy
def polyder(p: Operand, m: int = 1) -> Tensor:
    """The derivative of order `m`."""
    for _ in _steps(m):
        p = p[:-1] * arange(extent(p, 0) - 1, 0, -1)
    return p


@in_numpy
def polyint(p: Operand, m: int = 1, k: Unsupported = None) -> Tensor:
    """The antiderivative of order `m` whose constants are 0."""
    for _ in _steps(m):
        p = join(0, math.cast(p, "float64") / arange(extent(p, 0), 0, -1), zeros(1, "float64"))
    return p


@in_numpy
def polyfit(
    x: Operand,
    y: Operand,
    deg: int,
    rcond: Unsupported = None,
    full: Unsupported = False,
    w: Unsupported = None,
    cov: Unsupported = False,
) -> Tensor:
    """The polynomial of degree `deg` that fits the points by least squares."""
    powers = vander(math.cast(x, "float64"), len(_steps(deg)) + 1)
    # Columns of one length make the system better conditioned.
    lengths = norm(powers, axis=0)
    return lstsq(powers / lengths, y)[0] / lying_along(lengths, 0, y.ndim)
