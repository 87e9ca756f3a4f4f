"""Arithmetic, comparisons, conversions and activations."""

import functools
from typing import Any

import numpy as np

from graphc.formats.onnx.errors import UnsupportedError
from graphc.formats.onnx.operators.table import OPERATORS, Node, Row, chosen, operator, scalar
from graphc.formats.onnx.tensors import dtype_of
from graphc.graph.dtypes import discrete_dtypes, float_dtypes, integer_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise import math, special
from graphc.ops.elemwise.math import cast, like, switch
from graphc.ops.float16 import rounded_once
from graphc.ops.layers import activations


def _rounds_down(x: Tensor, y: Tensor) -> Tensor:
    """Where `x // y` of integers is below the quotient that is cut towards zero."""
    return math.neq(x % y, 0) & math.neq(x < 0, y < 0)


def _divide(x: Tensor, y: Tensor) -> Tensor:
    return x / y if x.dtype in float_dtypes else x // y + _rounds_down(x, y)


def _remainder(x: Tensor, y: Tensor) -> Any:
    if x.dtype in float_dtypes:
        return math.sgn(x) * (abs(x) % abs(y))
    return switch(_rounds_down(x, y), x % y - y, x % y)


def _power(x: Tensor, y: Tensor) -> Tensor:
    return cast(x ** (cast(y, x.dtype) if {x.dtype, y.dtype} <= {*integer_dtypes} else y), x.dtype)


def _relu(x: Tensor) -> Any:
    # Unlike that of `relu`, the derivative at 0 is 0, as in the frameworks that train these models.
    return math.maximum(like(0, x), x)


_FUNCTIONS = {
    "Abs": math.abs_, "Neg": math.neg, "Sign": math.sgn, "Reciprocal": math.inv, "Sqrt": math.sqrt,
    "Ceil": math.ceil, "Floor": math.floor, "Round": math.round_half_to_even,
    "Exp": math.exp, "Expm1": math.expm1, "Log": math.log, "Log1p": math.log1p,
    "Sin": math.sin, "Cos": math.cos, "Tan": math.tan,
    "Asin": math.arcsin, "Acos": math.arccos, "Atan": math.arctan,
    "Sinh": math.sinh, "Cosh": math.cosh, "Tanh": math.tanh,
    "Asinh": math.arcsinh, "Acosh": math.arccosh, "Atanh": math.arctanh,
    "Erf": lambda x: cast(special.erf(x), x.dtype), "IsNaN": math.isnan,
    "Relu": _relu, "Sigmoid": math.sigmoid, "Softplus": math.softplus, "Softsign": activations.softsign,
    "Add": math.add, "Sub": math.sub, "Mul": math.mul, "Div": _divide, "Pow": _power,
    "Sum": math.add, "Max": math.largest, "Min": math.smallest,
    "Mean": rounded_once(lambda *terms: math.add(*terms) / like(len(terms), terms[0])),
    "Equal": math.eq, "Less": math.lt, "LessOrEqual": math.le, "Greater": math.gt, "GreaterOrEqual": math.ge,
    "And": math.and_, "Or": math.or_, "Xor": math.xor, "Not": math.invert,
    "BitwiseAnd": math.and_, "BitwiseOr": math.or_, "BitwiseXor": math.xor, "BitwiseNot": math.invert,
    "Where": switch, "PRelu": lambda x, slope: switch(x < 0, x * slope, x),
}  # fmt: skip


def _broadcasting(function: Any) -> Row:
    return lambda node, *operands: function(*node.extents.broadcast(*operands))


OPERATORS.update({name: _broadcasting(function) for name, function in _FUNCTIONS.items()})


@operator("Mod")
def _mod(node: Node, x: Tensor, y: Tensor, *, fmod: int) -> Tensor:
    return (_remainder if fmod else math.mod)(*node.extents.broadcast(x, y))


@operator("BitShift")
def _shift(node: Node, x: Tensor, count: Any, *, direction: str) -> Any:
    x, count = node.extents.broadcast(x, count)
    bits = 8 * np.dtype(x.dtype).itemsize
    count = switch((count < 0) | (count > like(bits, x)), like(bits, x), count)
    two = like(2, x)
    # In three steps, so that each factor fits the dtype.
    parts = [(count + like(extra, x)) // like(3, x) for extra in range(3)]
    step = chosen({"LEFT": math.mul, "RIGHT": math.int_div}, direction)
    return functools.reduce(step, [two**part for part in parts], x)


@operator("IsInf")
def _is_infinite(node: Node, x: Tensor, *, detect_negative: int, detect_positive: int) -> Any:
    return math.isinf(x) & switch(x < 0, bool(detect_negative), bool(detect_positive))


@operator("Clip")
def _clip(
    node: Node, x: Tensor, min: float | Tensor | None = None, max: float | Tensor | None = None
) -> Tensor:
    if x.dtype in float_dtypes:
        # A bound that is not given is the largest number, so no infinity passes.
        largest = float(np.finfo(x.dtype).max)
        min, max = -largest if min is None else min, largest if max is None else max
    for limit, bound in (math.maximum, min), (math.minimum, max):
        if bound is not None:
            x = limit(x, scalar(bound) if isinstance(bound, Tensor) else like(bound, x))
    return x


# Conversions. `saturate` and `round_mode` matter only to types that graphc lacks.


@operator("Cast")
def _cast(node: Node, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, dtype_of(to))


@operator("CastLike")
def _cast_like(node: Node, x: Tensor, model: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, model.dtype)


@operator("BitCast")
def _bit_cast(node: Node, x: Tensor, *, to: int) -> Any:
    dtype = dtype_of(to)
    if x.dtype == dtype:
        return x
    if not {x.dtype, dtype} <= {*discrete_dtypes} or np.dtype(dtype).itemsize != np.dtype(x.dtype).itemsize:
        raise UnsupportedError(f"The bits of {x.dtype} cannot be read as {dtype}.")
    return cast(x, dtype)


# Activations with options. The recurrent operators name them too.


@operator("LeakyRelu")
def _leaky_relu(node: Node, x: Tensor, alpha: float = 0.01) -> Any:
    return switch(x < 0, x * like(alpha, x), x)


@operator("ThresholdedRelu")
def _thresholded_relu(node: Node, x: Tensor, alpha: float = 1.0) -> Any:
    return switch(x > like(alpha, x), x, like(0, x))


@operator("Elu")
def _elu(node: Node, x: Tensor, alpha: float = 1.0) -> Any:
    return activations.elu(x, like(alpha, x))


@operator("Selu")
def _selu(node: Node, x: Tensor, alpha: float, gamma: float) -> Any:
    return like(gamma, x) * activations.elu(x, like(alpha, x))


@operator("HardSigmoid")
def _hard_sigmoid(node: Node, x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return math.clip(x * like(alpha, x) + like(beta, x), 0, 1)


@operator("Shrink")
def _shrink(node: Node, x: Tensor, *, bias: float, lambd: float) -> Any:
    # ONNX's own definition would round the attributes to the dtype of integers.
    real = x if x.dtype in float_dtypes else cast(x, "float64")
    shift, limit = like(bias, real), like(lambd, real)
    return cast(switch(real < -limit, real + shift, switch(real > limit, real - shift, 0)), x.dtype)


@operator("Dropout")
def _dropout(
    node: Node, x: Tensor, ratio: float | Tensor | None = 0.5, training_mode: Any = None, *, seed: int = 0
) -> list[Tensor]:
    is_training = training_mode is not None and np.any(node.known(training_mode, "training_mode"))
    if is_training and (ratio is None or np.any(node.known(ratio, "The ratio"))):
        raise UnsupportedError("ONNX does not define the random numbers of Dropout. Export for inference.")
    return [x, x.ones_like("bool" if node.version >= 10 else x.dtype)]
