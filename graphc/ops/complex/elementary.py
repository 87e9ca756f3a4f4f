"""Complex arithmetic and elementary functions, as rows of the elementwise table on the parts.

Each function has a row for its real part, and one for its imaginary part. A kernel that has both does their
common work once. The formulas and the branch cuts are those of Kahan, "Branch cuts for complex elementary
functions" (1987): on a cut, the sign of a zero part chooses the side.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from math import inf, pi
from typing import TypeAlias

import numpy as np

from graphc import ir
from graphc.graph.conversions import complex_view
from graphc.graph.tensor import Tensor
from graphc.ir import Expr
from graphc.ops.complex.parts import IMAGINARY, REAL, complex, imag, real
from graphc.ops.elemwise import math
from graphc.ops.elemwise import typing_rules as rules
from graphc.ops.elemwise.op import Elemwise, ScalarOp, elemwise

_Pair: TypeAlias = tuple[Expr, Expr]
#: From the result and the operands, all complex: the derivative in one operand.
_Slope: TypeAlias = Callable[..., Tensor]

# A rewrite may drop the 0 of a real sum, and with it change the sign of a zero. It leaves these alone.
plus = elemwise("part_sum", rules.floating, np.add, Expr.__add__, lambda g, *_: g, lambda g, *_: g)
minus = elemwise(
    "part_difference", rules.floating, np.subtract, Expr.__sub__, lambda g, *_: g, lambda g, *_: -g
)

#: For the real function: the rows that give the parts of the complex one, from the parts of each operand.
HOLOMORPHIC: dict[ScalarOp, Sequence[Elemwise]] = {}


def _enter(op: Elemwise, reference: np.ufunc, element: Callable[..., _Pair], *slopes: _Slope) -> None:
    """Enters a function whose derivative is one complex number. That gives the slopes of both parts."""

    def row(result_part: int) -> Elemwise:
        def on_arrays(*parts: np.ndarray) -> np.ndarray:
            pairs = [np.stack(np.broadcast_arrays(*pair), -1) for pair in zip(parts[::2], parts[1::2])]
            result = reference(*map(complex_view, pairs))
            return result.imag if result_part else result.real

        def partial(slope: _Slope, operand_part: int, g: Tensor, _: Tensor, *parts: Tensor) -> Tensor:
            operands = list(map(complex, parts[::2], parts[1::2]))
            found = slope(op(*operands), *operands)
            # These are the Cauchy-Riemann equations.
            if operand_part == result_part:
                return g * real(found)
            return g * imag(found) if result_part == IMAGINARY else -g * imag(found)

        partials = [
            functools.partial(partial, *pair) for pair in itertools.product(slopes, (REAL, IMAGINARY))
        ]
        name = f"{op.scalar_op.name}_{('real', 'imag')[result_part]}"
        return elemwise(name, rules.floating, on_arrays, lambda *x: element(*x)[result_part], *partials)

    HOLOMORPHIC[op.scalar_op] = row(REAL), row(IMAGINARY)


_hypot = math.hypot.scalar_op.express


def _with_sign_of(size: Expr, y: Expr) -> Expr:
    # The reciprocal tells -0.0 from 0.0.
    return ir.select((y < 0) | (1 / y < 0), -size, size)


def _times(factor: Expr, turn: Expr, is_exact: Expr) -> Expr:
    """`factor * turn`, where `turn` is a sine. If that is exactly 0, an infinite factor makes no NaN."""
    return ir.select(is_exact, ir.select(factor < 0, -turn, turn), factor * turn)


def _quotient(a: Expr, b: Expr, c: Expr, d: Expr) -> _Pair:
    """By Smith's method, in which no square of a part can overflow."""
    is_flat = abs(c) >= abs(d)
    large, small = ir.select(is_flat, c, d), ir.select(is_flat, d, c)
    ratio = ir.select(ir.equal(large, 0), 0, small / large)
    size = ir.select(ir.equal(large, 0), 0, large + small * ratio)
    x = ir.select(is_flat, a + b * ratio, a * ratio + b)
    return x / size, ir.select(is_flat, b - a * ratio, b * ratio - a) / size


def _sqrt(x: Expr, y: Expr) -> _Pair:
    scale = math.scale_for_squares(ir.maximum(abs(x), abs(y)))
    root = functools.partial(ir.primitive, "sqrt")
    # An even power of 2 has an exact root.
    larger = root((abs(x * scale) + _hypot(x * scale, y * scale)) / 2) / root(scale)
    larger = ir.select(ir.equal(abs(y), inf), inf, larger)
    smaller = ir.select(ir.equal(larger, 0) | ir.equal(abs(y), inf), larger, abs(y) / (larger * 2))
    return ir.select(x < 0, smaller, larger), _with_sign_of(ir.select(x < 0, larger, smaller), y)


def _exp(x: Expr, y: Expr) -> _Pair:
    # Near the end of the range, the parts may fit where the magnitude does not.
    is_large = x > float(np.log(np.finfo(x.dtype).max)) - 1
    size = ir.call("exp", ir.select(is_large, x / 2, x))
    rest = ir.select(is_large, size, 1)
    return size * ir.call("cos", y) * rest, ir.select(ir.equal(y, 0), y, size * ir.call("sin", y) * rest)


def _expm1(x: Expr, y: Expr) -> _Pair:
    half = ir.call("sin", y / 2)
    return ir.call("expm1", x) * ir.call("cos", y) - half * half * 2, _exp(x, y)[1]


def _log(x: Expr, y: Expr) -> _Pair:
    large, small = ir.maximum(abs(x), abs(y)), ir.minimum(abs(x), abs(y))
    scale = math.scale_for_squares(large)
    far = ir.call("log", _hypot(x * scale, y * scale)) - ir.call("log", scale)
    near = ir.call("log1p", (large - 1) * (large + 1) + small * small) / 2
    return ir.select((large > 0.5) & (large < 2), near, far), ir.call("atan2", y, x)


def _log1p(x: Expr, y: Expr) -> _Pair:
    far, angle = _log(x + 1, y)
    return ir.select(abs(x) + abs(y) < 0.5, ir.call("log1p", x * (x + 2) + y * y) / 2, far), angle


def _power(x: Expr, y: Expr, a: Expr, b: Expr) -> _Pair:
    size, angle = _log(x, y)
    u, v = _exp(a * size - b * angle, a * angle + b * size)
    is_zero, is_one = ir.equal(x, 0) & ir.equal(y, 0) & (a > 0), ir.equal(a, 0) & ir.equal(b, 0)
    return ir.select(is_one, 1, ir.select(is_zero, 0, u)), ir.select(is_one | is_zero, 0, v)


def _sinh(x: Expr, y: Expr) -> _Pair:
    return ir.call("sinh", x) * ir.call("cos", y), _times(
        ir.call("cosh", x), ir.call("sin", y), ir.equal(y, 0)
    )


def _cosh(x: Expr, y: Expr) -> _Pair:
    return ir.call("cosh", x) * ir.call("cos", y), _times(
        ir.call("sinh", x), ir.call("sin", y), ir.equal(y, 0)
    )


def _tanh(x: Expr, y: Expr) -> _Pair:
    # With e = exp(-2 |x|), nothing overflows and no denominator cancels.
    less_one, sine, cosine = ir.call("expm1", abs(x) * -2), ir.call("sin", y), ir.call("cos", y)
    e = ir.call("exp", abs(x) * -2)
    size = less_one * less_one + e * cosine * cosine * 4
    return _with_sign_of(abs(less_one) * (e + 1) / size, x), e * sine * cosine * 4 / size


def _asin(x: Expr, y: Expr) -> _Pair:
    (a, b), (c, d) = _sqrt(1 - x, -y), _sqrt(1 + x, y)
    return ir.call("atan2", x, a * c - b * d), ir.call("asinh", a * d - b * c)


def _acos(x: Expr, y: Expr) -> _Pair:
    (a, b), (c, d) = _sqrt(1 - x, -y), _sqrt(1 + x, y)
    return ir.call("atan2", a, c) * 2, ir.call("asinh", c * b - d * a)


def _acosh(x: Expr, y: Expr) -> _Pair:
    (a, b), (c, d) = _sqrt(x - 1, y), _sqrt(x + 1, y)
    return ir.call("asinh", a * c + b * d), ir.call("atan2", b, c) * 2


def _atanh(x: Expr, y: Expr) -> _Pair:
    distance, reach = _hypot(1 - abs(x), y), _hypot(x, y)
    size = ir.call("log1p", abs(x) / distance * 4 / distance) / 4
    # Beside a pole, that quotient overflows.
    size = ir.select(
        distance < 2.0**-30, (ir.call("log", _hypot(1 + abs(x), y)) - ir.call("log", distance)) / 2, size
    )
    angle = ir.call("atan2", y * 2, (1 - x) * (1 + x) - y * y) / 2
    angle = ir.select(reach > 2.0**60, _with_sign_of(ir.constant(pi / 2, x.dtype), y), angle)
    return _with_sign_of(ir.select(ir.equal(reach, inf), 0, size), x), angle


def _turned(function: Callable[[Expr, Expr], _Pair]) -> Callable[[Expr, Expr], _Pair]:
    """`function(iz) / i`, which leads from a hyperbolic function to the circular one, and back."""

    def element(x: Expr, y: Expr) -> _Pair:
        u, v = function(-y, x)
        return v, -u

    return element


def _asinh_slope(w: Tensor, z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    return 1 / (math.sqrt(complex(1 - y, x)) * math.sqrt(complex(1 + y, -x)))


def _asin_slope(w: Tensor, z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    return 1 / (math.sqrt(complex(1 - x, -y)) * math.sqrt(complex(1 + x, y)))


def _acosh_slope(w: Tensor, z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    return 1 / (math.sqrt(complex(x - 1, y)) * math.sqrt(complex(x + 1, y)))


def _power_by_base(w: Tensor, z: Tensor, exponent: Tensor) -> Tensor:
    return exponent * z ** math.switch(math.eq(exponent, 0), 1, exponent - 1)


_enter(math.divide, np.divide, _quotient, lambda w, a, b: 1 / b, lambda w, a, b: -w / b)
_enter(
    math.pow, np.power, _power, _power_by_base, lambda w, z, _: w * math.log(math.switch(math.eq(z, 0), 1, z))
)
_enter(math.sqrt, np.sqrt, _sqrt, lambda w, z: 1 / (w + w))
_enter(math.exp, np.exp, _exp, lambda w, z: w)
_enter(math.expm1, np.expm1, _expm1, lambda w, z: math.exp(z))
_enter(math.log, np.log, _log, lambda w, z: 1 / z)
_enter(math.log1p, np.log1p, _log1p, lambda w, z: 1 / (1 + z))
_enter(math.sinh, np.sinh, _sinh, lambda w, z: math.cosh(z))
_enter(math.cosh, np.cosh, _cosh, lambda w, z: math.sinh(z))
_enter(math.tanh, np.tanh, _tanh, lambda w, z: 1 - w * w)
_enter(math.sin, np.sin, _turned(_sinh), lambda w, z: math.cos(z))
_enter(math.cos, np.cos, lambda x, y: _cosh(-y, x), lambda w, z: -math.sin(z))
_enter(math.tan, np.tan, _turned(_tanh), lambda w, z: 1 + w * w)
_enter(math.arcsin, np.arcsin, _asin, _asin_slope)
_enter(math.arccos, np.arccos, _acos, lambda w, z: -_asin_slope(w, z))
_enter(math.arctan, np.arctan, _turned(_atanh), lambda w, z: 1 / (1 + z * z))
_enter(math.arcsinh, np.arcsinh, _turned(_asin), _asinh_slope)
_enter(math.arccosh, np.arccosh, _acosh, _acosh_slope)
_enter(math.arctanh, np.arctanh, _atanh, lambda w, z: 1 / ((1 - z) * (1 + z)))
