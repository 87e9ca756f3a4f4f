"""The table of elementwise operations.

A row gives, in this order:
- the name;
- the rule for dtypes;
- the reference in NumPy;
- the expression for one element, or None to call the runtime's function of that name;
- for each input, `g` times the partial derivative, where `z` is the result. None stands for zero.
  The same rule serves `grad` and `R_op`.

The public rows' docstrings are in `docstrings.py`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from graphc import ir
from graphc.config import config
from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import (
    arithmetic_dtype,
    complex_dtypes,
    dtype_name,
    float_dtypes,
    int_dtypes,
    real_dtypes,
)
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.ir import Array, Builder, Expr
from graphc.ir.builder import Element
from graphc.ops.convert import as_integer, as_tensor_variable, constant, is_complex
from graphc.ops.elemwise import typing_rules as rules
from graphc.ops.elemwise.op import Elemwise, Partial, Reference, ScalarOp, Variadic, elemwise, unconnected

#: A degree in radians, and a radian in degrees.
_DEGREE, _RADIAN = math.pi / 180, 180 / math.pi
#: A formula that is written once for the reference and for the expression takes either.
_Value = TypeVar("_Value", np.ndarray, Expr)


def like(value: float, x: Tensor) -> Tensor:
    """`value` as a constant of the dtype of `x`, which neither widens `x` nor loses digits."""
    return constant(value, dtype=x.dtype)


def _op(name: str) -> Element:
    return functools.partial(ir.primitive, name)


def _call(name: str) -> Element:
    return functools.partial(ir.call, name)


def _unchanged(first: Any, *_: object) -> Any:
    return first


# Conversions

identity = elemwise("identity", rules.common, _unchanged, _unchanged, _unchanged)
second = fill = elemwise("second", rules.last, lambda _, y: y, lambda _, y: y, unconnected, _unchanged)


class Cast(Elemwise):
    """Converts each element. A gradient is converted back."""

    def adapted(self, variables: list[Tensor]) -> list[Tensor]:
        return variables

    def weak_numbers(self, node: Apply) -> None:
        return None

    def gradients(self, g: Tensor, output: Tensor, *inputs: Tensor) -> list[Variable]:
        (x,), (found,) = inputs, super().gradients(g, output, *inputs)
        return [cast(as_tensor_variable(found), x.dtype) if x.dtype in float_dtypes else found]


def _cast_to(dtype: str) -> Elemwise:
    op = elemwise(f"cast_{dtype}", rules.into(dtype), _unchanged, _unchanged, _unchanged, op=Cast)
    op.__doc__ = f"Converts each element to {dtype}."
    return op


CASTS = {dtype: _cast_to(dtype) for dtype in real_dtypes}


def cast(x: TensorLike, dtype: DTypeLike | None) -> Tensor:
    """`x` converted to `dtype`, or `x` itself if it has that dtype. Floats are cut towards zero.

    A complex tensor cannot become a real one: take its real part or its magnitude.
    """
    x, dtype = as_tensor_variable(x), dtype_name(dtype)
    if (x.dtype in complex_dtypes or dtype in complex_dtypes) and (x.dtype != dtype or x.weak is not None):
        from graphc.ops.complex.parts import converted  # noqa: PLC0415  (it is written with these Ops)

        return converted(x, dtype)
    if x.weak is None:
        return x if x.dtype == dtype else CASTS[dtype](x)
    if isinstance(x, TensorConstant) and x.name is None:
        # From the Python number, which may have more digits than floatX.
        return constant(x.weak[0], ndim=x.ndim, dtype=dtype)
    return CASTS[dtype](x)


def as_int64_scalar(x: IntLike, what: str) -> Tensor:
    """An integer scalar as an int64, in which arithmetic on lengths cannot wrap. An error calls it `what`."""
    return cast(as_integer(x, what), "int64")


# Arithmetic

add = elemwise("add", rules.common, np.add, _op("add"), _unchanged, _unchanged, op=Variadic)
mul = elemwise(
    "mul", rules.common, np.multiply, _op("mul"),
    lambda g, z, x, y: g * y, lambda g, z, x, y: g * x, op=Variadic,
)  # fmt: skip
sub = elemwise("sub", rules.numeric, np.subtract, _op("sub"), _unchanged, lambda g, z, x, y: -g)
neg = elemwise("neg", rules.numeric, np.negative, _op("neg"), lambda g, z, x: -g)
divide = elemwise(
    "true_div", rules.floating, np.divide, _op("div"), lambda g, z, x, y: g / y, lambda g, z, x, y: -g * z / y
)
int_div = elemwise("int_div", rules.common, np.floor_divide, _op("floordiv"), None, None)
mod = elemwise("mod", rules.common, np.mod, _op("mod"), _unchanged, lambda g, z, x, y: -g * (x // y))
inv = elemwise("inv", rules.floating, np.reciprocal, lambda x: 1 / x, lambda g, z, x: -g * z * z)
sqr = elemwise("sqr", rules.common, lambda x: x * x, lambda x: x * x, lambda g, z, x: g * x * 2)
sqrt = elemwise("sqrt", rules.floating, np.sqrt, _op("sqrt"), lambda g, z, x: g / (z * 2))
abs_ = elemwise("abs", rules.common, np.abs, _op("abs"), lambda g, z, x: g * sgn(x))


def _sign(x: Expr) -> Expr:
    below = ir.select(x < 0, ir.constant(-1, x.dtype), x)
    return ir.select(x > 0, 1, below)


sgn: Elemwise = elemwise("sgn", rules.numeric, np.sign, _sign, None)


class _Quotient(Elemwise):
    """`x / y`. The quotient of two integers is a floatX. Its nodes are those of `divide`."""

    def make_node(self, *inputs: TensorLike) -> Apply:
        x, y = map(as_tensor_variable, inputs)
        if x.dtype not in float_dtypes and y.dtype not in float_dtypes:
            dtype = arithmetic_dtype(config.floatX)
            return cast(divide(cast(x, dtype), cast(y, dtype)), config.floatX).owner
        return divide.make_node(x, y)


true_div: Elemwise = _Quotient(divide.scalar_op)


def _weighted_by_weight(g: Tensor, z: Tensor, weight: Tensor, x: Tensor) -> Tensor:
    return g * switch(_is_masked(weight, x), 0, x)


def _weighted_by_term(g: Tensor, z: Tensor, weight: Tensor, x: Tensor) -> Tensor:
    return switch(_is_masked(weight, x), 0, weighted(weight, g))


def _is_masked(weight: Tensor, x: Tensor) -> Tensor:
    return eq(weight, 0) & ~lt(abs(x), math.inf)


weighted: Elemwise = elemwise(
    "weighted", rules.floating,
    lambda weight, x: np.where(weight == 0, 0, weight * x),
    lambda weight, x: ir.select(ir.equal(weight, 0), 0, weight * x),
    _weighted_by_weight, _weighted_by_term,
)  # fmt: skip


def divmod(x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    """`x // y` and `x % y`."""
    return int_div(x, y), mod(x, y)


def ceil_intdiv(a: TensorLike, b: TensorLike) -> Tensor:
    """The quotient of two integers, rounded up."""
    return int_div(a, b) + neq(mod(a, b), 0)


class _Power(ScalarOp):
    def check(self, b: Builder, *inputs: Array) -> None:
        base, exponent = inputs
        if self.typing(base.dtype, exponent.dtype)[1] in int_dtypes and exponent.dtype in int_dtypes:
            least = b.reduce("min", exponent.shape, range(exponent.ndim), "int64", lambda *i: exponent[i])
            message = "Integers to negative integer powers are not allowed."
            b.require(b.integer(least) >= 0, ValueError, message)


def _power(x: Expr, y: Expr) -> Expr:
    """A small constant exponent becomes a few products by repeated squaring, of `x` or of its square root."""
    if y.value in (0.5, -0.5, 1.5, -1.5, 2.5, -2.5):
        # A root's power overflows or underflows only if the result does.
        root = ir.primitive("sqrt", x)
        return _power(root if y.value > 0 else 1 / root, ir.constant(abs(2 * y.value), x.dtype))
    if y.value not in range(-2 if x.dtype in float_dtypes else 0, 17):
        return ir.call("pow", x, y)
    result = ir.constant(1, x.dtype)
    for bit in f"{abs(int(y.value)):b}":
        result = result * result * x if bit == "1" else result * result
    return 1 / result if y.value < 0 else result


def _power_by_base(g: Tensor, z: Tensor, x: Tensor, y: Tensor) -> Tensor:
    # x ** 0 is constant: keep 0 * 0 ** -1 from making its derivative NaN.
    if isinstance(y, TensorConstant):
        known = y.data.astype(z.dtype)
        return g * y * x ** constant(np.where(known == 0, 1, known - 1), dtype=z.dtype)
    x, y = cast(x, z.dtype), cast(y, z.dtype)
    # A small exponent may bring x ** (y - 1) back into range, so there the division by x comes last.
    divides = lt(abs(y), 1) & lt(abs(x), 1) & neq(x, 0)
    exponent = switch(divides | (eq(x, 0) & eq(y, 0)), y, y - 1)
    return g * (y * x**exponent / switch(divides, x, 1))


def _power_by_exponent(g: Tensor, z: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * z * log(switch(eq(z, 0) | eq(x, 0), 1, cast(x, z.dtype)))


pow = elemwise("pow", rules.promoting, np.power, _power, _power_by_base, _power_by_exponent, row=_Power)

# Comparisons and logic


def _comparison(name: str, reference: Reference, op: str, swapped: bool = False) -> Elemwise:
    def element(x: Expr, y: Expr) -> Expr:
        x, y = (y, x) if swapped else (x, y)
        if x.dtype == y.dtype:
            return ir.primitive(op, x, y)
        # An int64 and a uint64: a negative one is the lesser, and the others compare as uint64.
        signed, if_negative = (x, (0, 1)) if x.dtype == "int64" else (y, (1, 0))
        unsigned = ir.primitive(op, ir.cast(x, "uint64"), ir.cast(y, "uint64"))
        return ir.select(signed < 0, ir.primitive(op, *if_negative), unsigned)

    return elemwise(name, rules.predicate, reference, element, None, None)


lt, gt = _comparison("lt", np.less, "lt"), _comparison("gt", np.greater, "lt", swapped=True)
le, ge = _comparison("le", np.less_equal, "le"), _comparison("ge", np.greater_equal, "le", swapped=True)
eq, neq = _comparison("eq", np.equal, "eq"), _comparison("neq", np.not_equal, "ne")


def _is_infinite(x: Expr) -> Expr:
    return ir.equal(abs(x), math.inf) if x.dtype in float_dtypes else ir.constant(False, "bool")


isnan = elemwise("isnan", rules.predicate, np.isnan, lambda x: ir.primitive("ne", x, x), None)
isinf = elemwise("isinf", rules.predicate, np.isinf, _is_infinite, None)
and_ = elemwise("and", rules.bitwise, np.bitwise_and, _op("and"), None, None, op=Variadic)
or_ = elemwise("or", rules.bitwise, np.bitwise_or, _op("or"), None, None, op=Variadic)
xor = elemwise("xor", rules.bitwise, np.bitwise_xor, _op("xor"), None, None, op=Variadic)
invert = elemwise("invert", rules.bitwise, np.invert, _op("not"), None)

# Choices. At a tie, the first input gets the gradient.

switch: Elemwise = elemwise(
    "switch", rules.choosing, np.where, ir.select,
    None, lambda g, z, c, x, y: switch(c, g, 0), lambda g, z, c, x, y: switch(c, 0, g),
)  # fmt: skip


def nan_unless(condition: TensorLike, x: Tensor) -> Tensor:
    """`x` where `condition` holds. Elsewhere it is NaN, and so are its derivatives."""
    return x * switch(condition, like(1, x), like(math.nan, x))


maximum = elemwise(
    "maximum", rules.common, np.maximum, ir.maximum,
    lambda g, z, x, y: switch(lt(x, y), 0, nan_unless(ge(x, y), g)),
    lambda g, z, x, y: switch(ge(x, y), 0, nan_unless(lt(x, y), g)),
)  # fmt: skip
minimum = elemwise(
    "minimum", rules.common, np.minimum, ir.minimum,
    lambda g, z, x, y: switch(gt(x, y), 0, nan_unless(le(x, y), g)),
    lambda g, z, x, y: switch(le(x, y), 0, nan_unless(gt(x, y), g)),
)  # fmt: skip


def clip(x: TensorLike, min: TensorLike | None, max: TensorLike | None) -> Tensor:
    """`min` where `x` is below it, else `max` where `x` is above it, else `x`. None is no bound."""
    below_max = as_tensor_variable(x) if max is None else switch(gt(x, max), max, x)
    return below_max if min is None else switch(lt(x, min), min, below_max)


def largest(*values: TensorLike) -> Tensor:
    """The elementwise maximum of any number of tensors."""
    return functools.reduce(maximum, map(as_tensor_variable, values))


def smallest(*values: TensorLike) -> Tensor:
    """The elementwise minimum of any number of tensors."""
    return functools.reduce(minimum, map(as_tensor_variable, values))


def isclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    a, b = (cast(x, "complex128" if is_complex(x) else "float64") for x in (a, b))
    close = eq(a, b) | (le(abs(a - b), np.float64(atol) + np.float64(rtol) * abs(b)) & ~isinf(b))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


# Rounding


def _round_away_reference(x: np.ndarray) -> np.ndarray:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _round_away(x: Expr) -> Expr:
    whole = ir.primitive("trunc", x)
    return ir.select(abs(x - whole) >= 0.5, whole + _sign(x), whole)


floor = elemwise("floor", rules.floating, np.floor, _op("floor"), None)
ceil = elemwise("ceil", rules.floating, np.ceil, _op("ceil"), None)
trunc = elemwise("trunc", rules.floating, np.trunc, _op("trunc"), None)
round_half_to_even = elemwise("round_half_to_even", rules.floating, np.rint, _op("rint"), None)
round_half_away_from_zero = elemwise(
    "round_half_away_from_zero", rules.floating, _round_away_reference, _round_away, None
)


def round(a: TensorLike, mode: str | None = None) -> Tensor:
    """The nearest whole number. `mode` is "half_to_even", the default, or "half_away_from_zero"."""
    if mode not in (None, "half_to_even", "half_away_from_zero"):
        raise ValueError(f"The rounding mode is 'half_to_even' or 'half_away_from_zero', not {mode!r}.")
    return round_half_away_from_zero(a) if mode == "half_away_from_zero" else round_half_to_even(a)


def iround(a: TensorLike, mode: str | None = None) -> Tensor:
    """`round`, as an int64."""
    return cast(round(a, mode), "int64")


# Elementary functions


def _function(name: str, reference: Reference, partial: Partial, element: Element | None = None) -> Elemwise:
    """A row for a function of one float. Its rule sees an integer input as a float, so that nothing wraps."""
    return elemwise(name, rules.floating, reference, element, lambda g, z, x: partial(g, z, cast(x, z.dtype)))


exp = _function("exp", np.exp, lambda g, z, x: g * z)
exp2 = _function("exp2", np.exp2, lambda g, z, x: g * z * like(math.log(2), z))
expm1 = _function("expm1", np.expm1, lambda g, z, x: g * exp(x))
log = _function("log", np.log, lambda g, z, x: g / x)
log2 = _function("log2", np.log2, lambda g, z, x: g * like(1 / math.log(2), z) / x)
log10 = _function("log10", np.log10, lambda g, z, x: g * like(1 / math.log(10), z) / x)
log1p = _function("log1p", np.log1p, lambda g, z, x: g / (1 + x))
sin = _function("sin", np.sin, lambda g, z, x: g * cos(x))
cos: Elemwise = _function("cos", np.cos, lambda g, z, x: -g * sin(x))
tan = _function("tan", np.tan, lambda g, z, x: g * (1 + sqr(z)))
sinh = _function("sinh", np.sinh, lambda g, z, x: g * cosh(x))
cosh: Elemwise = _function("cosh", np.cosh, lambda g, z, x: g * sinh(x))
tanh: Elemwise = _function(
    "tanh", np.tanh, lambda g, z, x: g * (tanh_slope(x) if z.dtype == "float64" else 1 - sqr(z))
)
arcsin = _function("arcsin", np.arcsin, lambda g, z, x: g / sqrt((1 - x) * (1 + x)), _call("asin"))
arccos = _function("arccos", np.arccos, lambda g, z, x: -g / sqrt((1 - x) * (1 + x)), _call("acos"))
arctan = _function("arctan", np.arctan, lambda g, z, x: g * arctan_slope(x), _call("atan"))
arcsinh = _function("arcsinh", np.arcsinh, lambda g, z, x: g / hypot(x, like(1, z)), _call("asinh"))
arccosh = _function("arccosh", np.arccosh, lambda g, z, x: g / (sqrt(x - 1) * sqrt(x + 1)), _call("acosh"))
arctanh = _function("arctanh", np.arctanh, lambda g, z, x: g / ((1 - x) * (1 + x)), _call("atanh"))
deg2rad = _function("deg2rad", np.deg2rad, lambda g, z, x: g * like(_DEGREE, z), lambda x: x * _DEGREE)
rad2deg = _function("rad2deg", np.rad2deg, lambda g, z, x: g * like(_RADIAN, z), lambda x: x * _RADIAN)


def scale_for_squares(reach: Expr) -> Expr:
    """A power of 2 that brings the squares of numbers up to `reach` into range. It is 1 if they are there."""
    limit = np.finfo(reach.dtype).maxexp
    step = ir.constant(2.0 ** (limit * 11 // 16), reach.dtype)
    is_large, is_small = reach > 2.0 ** (limit * 3 // 8), reach < 2.0 ** -(limit * 3 // 8)
    return ir.select(is_large, 1 / step, ir.select(is_small, step, 1))


def _hypot(x: Expr, y: Expr) -> Expr:
    scale = scale_for_squares(ir.maximum(abs(x), abs(y)))
    root = ir.primitive("sqrt", (x * scale) * (x * scale) + (y * scale) * (y * scale))
    return ir.select(_is_infinite(x) | _is_infinite(y), math.inf, root / scale)


def _cosine(side: Tensor, radius: Tensor) -> Tensor:
    """`side / radius`, which an infinite side takes to its limit."""
    side = cast(side, radius.dtype)
    return switch(isinf(side), sgn(side), side) / switch(isinf(side), 1, radius)


def _hypot_by_side(g: Tensor, z: Tensor, side: Tensor) -> Tensor:
    return g * _cosine(side, switch(eq(z, 0), 1, z))


hypot: Elemwise = elemwise(
    "hypot", rules.floating, np.hypot, _hypot,
    lambda g, z, x, y: _hypot_by_side(g, z, x), lambda g, z, x, y: _hypot_by_side(g, z, y),
)  # fmt: skip
arctan2 = elemwise(
    "arctan2", rules.floating, np.arctan2, _call("atan2"),
    lambda g, z, y, x: g * (_cosine(x, hypot(x, y)) / hypot(x, y)),
    lambda g, z, y, x: -g * (_cosine(y, hypot(x, y)) / hypot(x, y)),
)  # fmt: skip


def _arctan_slope(x: _Value) -> _Value:
    return 1 / (1 + x * x)


# It is a row so that its derivative can avoid `z * z`, which underflows long before the derivative does.
arctan_slope: Elemwise = elemwise(
    "arctan_slope", rules.floating, _arctan_slope, _arctan_slope, lambda g, z, x: g * z * (z * x) * -2
)


def _bell(name: str, rate: int, log_slope: Callable[[Tensor], Tensor]) -> Elemwise:
    """A row for `rate ** 2 * e / (1 + e) ** 2`, where `e = exp(-rate * abs(x))`.

    `log_slope` is the derivative of its logarithm.
    """

    def bell(exp: Callable[[_Value], _Value], x: _Value) -> _Value:
        small = exp(-abs(x) * rate)
        return small * rate**2 / ((1 + small) * (1 + small))

    element = functools.partial(bell, _call("exp"))
    return _function(name, lambda x: bell(np.exp, x), lambda g, z, x: g * z * log_slope(x), element)


# `1 - z * z` and `1 - z` have no digits left where the result z is near 1, so float64 slopes come from x.
# Narrower ones keep the short forms: storing x and a second exponential slow a network down by 6 to 10%.
tanh_slope: Elemwise = _bell("tanh_slope", 2, lambda x: tanh(x) * -2)
sigmoid_slope = _bell("sigmoid_slope", 1, lambda x: -tanh(x / 2))


def _sigmoid_reference(x: np.ndarray) -> np.ndarray:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _sigmoid(x: Expr) -> Expr:
    small = ir.call("exp", -abs(x))
    return ir.select(x < 0, small, 1) / (1 + small)


def _sigmoid_partial(g: Tensor, z: Tensor, x: Tensor) -> Tensor:
    return g * sigmoid_slope(x) if z.dtype == "float64" else g * z * (1 - z)


def _softplus(x: Expr) -> Expr:
    # The same exponential as in the sigmoid, so a kernel that holds both computes it once.
    return ir.maximum(x, 0) + ir.call("log1p", ir.call("exp", -abs(x)))


sigmoid = _function("sigmoid", _sigmoid_reference, _sigmoid_partial, _sigmoid)
softplus = elemwise(
    "softplus", rules.floating, lambda x: np.logaddexp(0, x), _softplus, lambda g, z, x: g * sigmoid(x)
)
