"""The scalar operations of the loop language, written in those that ONNX has.

A call whose name starts with a capital is ONNX's operator of that name. ONNX Runtime has several functions
only in float32, so their float64 versions are formulas here.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from graphc import ir
from graphc.graph.dtypes import float_dtypes
from graphc.ir import INDEX, Expr, call, select

Formula = Callable[..., Expr]

#: The operator for each primitive on numbers, and on bools.
OPERATORS = {
    "add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "neg": "Neg", "abs": "Abs",
    "max": "Max", "min": "Min", "lt": "Less", "le": "LessOrEqual", "eq": "Equal",
    "and": "BitwiseAnd", "or": "BitwiseOr", "xor": "BitwiseXor", "not": "BitwiseNot",
    "sqrt": "Sqrt", "floor": "Floor", "ceil": "Ceil", "rint": "Round", "select": "Where",
    "exp": "Exp", "log": "Log", "sin": "Sin", "cos": "Cos", "tanh": "Tanh",
}  # fmt: skip
LOGICAL_OPERATORS = {"and": "And", "or": "Or", "xor": "Xor", "not": "Not", "select": "Where"}


def _differ(a: Expr, b: Expr | float) -> Expr:
    return ~ir.equal(a, b)


def _with_sign(value: Expr, x: Expr) -> Expr:
    return select(x < 0, -value, value)


def _truncated_quotient(a: Expr, b: Expr) -> Expr:
    """The quotient of integers, rounded towards 0."""
    # ONNX Runtime would turn `1 / b * c` into `c / b`, for integers too.
    return select(ir.equal(abs(b), 1), b, 0) if a.value == 1 else call("Div", a, b)


def _divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The quotient rounded down, and the remainder."""
    if a.dtype in float_dtypes:
        rest = call("Fmod", a, b)
        quotient = ir.primitive("rint", (a - rest) / b)
    else:
        # Dividing by 0, or the least integer by -1, would kill the runtime's process.
        is_negation = ir.equal(b, -1) if a.dtype.startswith("int") else ir.constant(False, "bool")
        safe = select(ir.equal(b, 0) | is_negation, 1, b)
        truncated = _truncated_quotient(a, safe)
        quotient, rest = select(is_negation, -a, truncated), a - truncated * safe
    is_off = _differ(rest, 0) & ((rest < 0) ^ (b < 0))
    by_zero = a / b if a.dtype in float_dtypes else 0
    return select(ir.equal(b, 0), by_zero, select(is_off, quotient - 1, quotient)), select(
        is_off, rest + b, rest
    )


def _floor_divide(a: Expr, b: Expr) -> Expr:
    if a.dtype != INDEX:
        return _divmod(a, b)[0]
    if b.bounds[0] > 0:
        return _truncated_quotient(a if a.bounds[0] >= 0 else a - call("Mod", a, b), b)
    return _divmod(ir.cast(a, "int64"), ir.cast(b, "int64"))[0]


def _power(x: Expr, y: Expr) -> Expr:
    if x.dtype in float_dtypes:
        return call("Pow", x, y)
    # By squaring, since runtimes go through floats.
    result = ir.constant(1, x.dtype)
    for _ in range(8 * np.dtype(x.dtype).itemsize):
        result, x, y = select(_differ(y & 1, 0), result * x, result), x * x, call("Div", y, 2)
    return result


def _log1p(x: Expr) -> Expr:
    """Kahan's way: the quotient cancels the rounding of `1 + x`."""
    u = 1 + x
    return select(ir.equal(u, 1) | ir.equal(u, math.inf), x, call("log", u) * (x / (u - 1)))


def _expm1(x: Expr) -> Expr:
    u = call("exp", x)
    return select(ir.equal(u, 1), x, select(abs(x) > 1, u - 1, (u - 1) * (x / call("log", u))))


def _cosh(x: Expr) -> Expr:
    root = call("exp", abs(x) / 2)
    return root / 2 * root + 0.5 / root / root


def _atan(x: Expr) -> Expr:
    """One step of Halley's method from the float32 result."""
    guess = ir.cast(call("Atan", ir.cast(x, "float32")), x.dtype)
    sin, cos, x = call("sin", guess), call("cos", guess), ir.minimum(ir.maximum(x, -1e100), 1e100)
    return guess + (x * cos - sin) / (cos + x * sin)


def _atan2(y: Expr, x: Expr) -> Expr:
    slope = select(ir.equal(abs(x), abs(y)), ir.cast(_differ(x, 0), x.dtype), abs(y / x))
    angle = select((x < 0) | (1 / x < 0), math.pi - call("atan", slope), call("atan", slope))
    return select((y < 0) | (1 / y < 0), -angle, angle)


def _cathetus(x: Expr) -> Expr:
    return ir.primitive("sqrt", (1 - x) * (1 + x))


def _asinh(x: Expr) -> Expr:
    a = abs(x)
    near = _log1p(a + a * a / (1 + ir.primitive("sqrt", 1 + a * a)))
    return _with_sign(select(a > 1e9, call("log", a) + math.log(2), near), x)


def _acosh(x: Expr) -> Expr:
    near = _log1p(x - 1 + ir.primitive("sqrt", x - 1) * ir.primitive("sqrt", x + 1))
    return select(x > 1e9, call("log", x) + math.log(2), near)


#: Below this, the error function is a series. Above it, the complement is a continued fraction.
_ERF_SPLIT = 2


def _erf_series(x: Expr) -> Expr:
    total = functools.reduce(
        lambda t, n: 1 + t * (x * x) * (2 / n), range(69, 1, -2), ir.constant(1, x.dtype)
    )
    return total * x * call("exp", -x * x) * (2 / math.sqrt(math.pi))


def _erfcx_fraction(x: Expr) -> Expr:
    return 1 / math.sqrt(math.pi) / functools.reduce(lambda t, n: x + n / 2 / t, range(60, 0, -1), x)


def _erfc(x: Expr) -> Expr:
    tail = _erfcx_fraction(abs(x)) * call("exp", -x * x)
    return select(abs(x) < _ERF_SPLIT, 1 - _erf_series(x), select(x < 0, 2 - tail, tail))


def _erf(x: Expr) -> Expr:
    return select(abs(x) < _ERF_SPLIT, _erf_series(x), 1 - _erfc(x))


def _erfcx(x: Expr) -> Expr:
    return select(x < _ERF_SPLIT, _erfc(x) * call("exp", x * x), _erfcx_fraction(x))


#: The Bernoulli numbers B2, B4, ..., and how far the argument is raised before Stirling's series takes over.
_BERNOULLI, _RAISED = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6), 10


def _in_inverse_squares(z: Expr, coefficients: list[float]) -> Expr:
    return functools.reduce(lambda t, c: t / (z * z) + c, coefficients[::-1], ir.constant(0, z.dtype))


def _gammaln(x: Expr) -> Expr:
    a = select(x < 0, 1 - x, x)
    z, series = a + _RAISED, [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)]
    value = (z - 0.5) * call("log", z) - z + math.log(2 * math.pi) / 2 + _in_inverse_squares(z, series) / z
    value = functools.reduce(lambda v, k: v - call("log", a + k), range(_RAISED), value)
    sine = abs(call("sin", math.pi * (x - ir.primitive("rint", x))))
    return select(ir.equal(abs(x), math.inf), x, select(x < 0, call("log", math.pi / sine) - value, value))


def _gamma(x: Expr) -> Expr:
    whole, size = ir.primitive("floor", x), call("exp", _gammaln(x))
    mirrored = select(ir.equal(x, whole), math.nan, select(ir.equal(call("Fmod", whole, 2), 0), size, -size))
    return select(x < 0, mirrored, select(ir.equal(x, 0), 1 / x, size))


def _psi(x: Expr) -> Expr:
    a = select(x < 0, 1 - x, x)
    z, series = a + _RAISED, [b / (2 * n) for n, b in enumerate(_BERNOULLI, 1)]
    value = call("log", z) - 0.5 / z - _in_inverse_squares(z, series) / (z * z)
    value = functools.reduce(lambda v, k: v - 1 / (a + k), range(_RAISED), value)
    rest = x - ir.primitive("rint", x)
    reflected = select(ir.equal(rest, 0), math.nan, value - math.pi / call("tan", math.pi * rest))
    return select(x < 0, reflected, value)


def _in_float64(formula: Callable[[Expr], Expr]) -> Formula:
    return lambda x: ir.cast(formula(ir.cast(x, "float64")), x.dtype)


def _float32_or(operator: str, formula: Callable[[Expr], Expr]) -> Formula:
    return lambda x: call(operator, x) if x.dtype == "float32" else formula(x)


#: For each primitive or function that is no single operator: an expression that equals it.
FORMULAS: dict[str, Formula] = {
    "ne": _differ,
    "floordiv": _floor_divide,
    "mod": lambda a, b: _divmod(a, b)[1],
    "trunc": lambda x: select(x < 0, ir.primitive("ceil", x), ir.primitive("floor", x)),
    "fma": lambda a, b, c: a * b + c,
    "pow": _power,
    "exp2": lambda x: call("Pow", 2, x),
    "log2": lambda x: call("log", x) / math.log(2),
    "log10": lambda x: call("log", x) / math.log(10),
    "log1p": _log1p,
    "expm1": _expm1,
    "atan2": _atan2,
    "tan": _float32_or("Tan", lambda x: call("sin", x) / call("cos", x)),
    "sinh": _float32_or("Sinh", lambda x: call("tanh", x) * _cosh(x)),
    "cosh": _float32_or("Cosh", _cosh),
    "asin": _float32_or("Asin", lambda x: _atan(x / _cathetus(x))),
    "acos": _float32_or("Acos", lambda x: _atan2(_cathetus(x), x)),
    "atan": _float32_or("Atan", _atan),
    "asinh": _float32_or("Asinh", _asinh),
    "acosh": _float32_or("Acosh", _acosh),
    "atanh": _float32_or("Atanh", lambda x: _with_sign(_log1p(2 * abs(x) / (1 - abs(x))) / 2, x)),
    "erf": _float32_or("Erf", _erf),
    "erfc": _in_float64(_erfc),
    "erfcx": _in_float64(_erfcx),
    "gammaln": _in_float64(_gammaln),
    "psi": _in_float64(_psi),
    "tgamma": _in_float64(_gamma),
}
