"""Forms of an expression that do not overflow or cancel.

Rewriting substitutes them. Differentiation follows them, so gradients of every order are stable too.
Rewriting has already replaced the parts of an expression and differentiation has not, so each form
recognises its parts in both spellings.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from graphc import ir
from graphc.graph.basic import Apply, Constant, Variable
from graphc.graph.dtypes import arithmetic_dtype, float_dtypes, upcast
from graphc.graph.tensor import Tensor
from graphc.ir import Expr
from graphc.ops.elemwise import typing_rules as rules
from graphc.ops.elemwise.math import (
    Cast,
    add,
    cast,
    divide,
    eq,
    exp,
    expm1,
    inv,
    isinf,
    like,
    log,
    log1p,
    lt,
    mul,
    neg,
    sigmoid,
    softplus,
    sub,
    switch,
)
from graphc.ops.elemwise.op import Elemwise, ScalarOp, elemwise
from graphc.ops.elemwise.special import ERF_SLOPE, erf, erfc, erfcx, scipy_function
from graphc.ops.indexing.subtensor import Subtensor
from graphc.ops.matching import axis_order, broadcasts, negated, operands_of
from graphc.ops.reductions.reduce import Mean, Sum
from graphc.ops.reductions.softmax import LogSoftmax, LogSumExp, Softmax
from graphc.ops.shapes.create import uniform_value
from graphc.ops.shapes.shape import DimShuffle, Reshape, StaticShape, extent, patternbroadcast, product_of

#: How many nodes a form looks back through, and how many terms of a sum it collects.
_DEPTH, _TERMS = 8, 16
_LOG_HALF = math.log(0.5)


def _logaddexp(x: Expr, y: Expr) -> Expr:
    gap = ir.select(ir.equal(x, y), 0, abs(x - y))
    return ir.maximum(x, y) + ir.call("log1p", ir.call("exp", -gap))


def _share(z: Any, own: Any, other: Any) -> Any:
    """`exp(own - z)`. Two equal infinities are a tie, and have half each."""
    return sigmoid(switch(eq(own, other) & isinf(own), 0, cast(own, z.dtype) - other))


#: `log(exp(x) + exp(y))`.
logaddexp = elemwise(
    "logaddexp", rules.floating, np.logaddexp, _logaddexp,
    lambda g, z, x, y: g * _share(z, x, y), lambda g, z, x, y: g * _share(z, y, x),
)  # fmt: skip

#: `log(1 - exp(x))`, switching between two formulas as in Mächler (2012).
log1mexp = elemwise(
    "log1mexp",
    rules.floating,
    lambda x: np.where(x < _LOG_HALF, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    lambda x: ir.select(
        x < _LOG_HALF, ir.call("log1p", -ir.call("exp", x)), ir.call("log", -ir.call("expm1", x))
    ),
    lambda g, z, x: -g * exp(x) / (0 - expm1(x)),
)


def _log_erfc(x: Expr) -> Expr:
    return ir.select(
        x < 0.5, ir.call("log1p", -ir.call("erf", x)), ir.call("log", ir.call("erfcx", x)) - x * x
    )


def _log_erfc_reference(x: Any) -> Any:
    near, scaled = scipy_function("erf")(x), scipy_function("erfcx")(x)
    return np.where(x < 0.5, np.log1p(-near), np.log(scaled) - np.square(x, dtype="float64"))


def _log_erfc_slope(x: Any) -> Any:
    """`-2 / sqrt(pi) / erfcx(x)`, in two ways, so that no derivative meets the overflow of `erfcx`."""
    left, right = switch(lt(x, 0), x, 0), switch(lt(x, 0), 0, x)
    return switch(lt(x, 0), exp(-left * left) / erfc(left), inv(erfcx(right))) * like(-ERF_SLOPE, x)


#: `log(erfc(x))`.
log_erfc = elemwise(
    "log_erfc", rules.floating, _log_erfc_reference, _log_erfc,
    lambda g, z, x: g * _log_erfc_slope(cast(x, z.dtype)),
)  # fmt: skip


class Reader:
    """Takes floating expressions apart, but none in `opaque`. Its answers are None where nothing fits."""

    def __init__(self, dtype: str, opaque: Collection[Any]) -> None:
        self.dtype, self.opaque = dtype, opaque

    def operands(self, y: Any, op: Any) -> list[Any]:
        """The operands of `y`, if `op` made it."""
        return operands_of(y, op) if y.dtype in float_dtypes and y not in self.opaque else []

    def widened(self, x: Any) -> Any:
        """`x` with at least the digits of the result."""
        return cast(x, upcast(x.dtype, self.dtype))

    def argument(self, y: Any, op: Any) -> Any:
        """`x`, for `y = op(x)`."""
        return self.widened(operands[0]) if (operands := self.operands(y, op)) else None

    def is_constant(self, c: Any, value: float, beside: Any) -> bool:
        """Whether `c` is `value` everywhere, and does not broadcast its neighbour `beside`."""
        if beside.dtype not in float_dtypes or uniform_value(c) != value or broadcasts(beside, c):
            return False
        while c.owner is not None and c not in self.opaque:
            c = c.owner.inputs[-1 if isinstance(c.owner.op, Elemwise) else 0]
        return c not in self.opaque

    def minus(self, y: Any) -> Any:
        """`x`, for `y = -x` or `0 - x`."""
        if (operands := self.operands(y, sub)) and self.is_constant(operands[0], 0, operands[1]):
            return operands[1]
        return next(iter(self.operands(y, neg)), None)

    def one_plus(self, y: Any) -> Any:
        """`x`, for `y = 1 + x`."""
        operands = self.operands(y, add)
        return next((x for x, c in zip(operands, operands[::-1]) if self.is_constant(c, 1, x)), None)

    def one_minus(self, y: Any) -> Any:
        """`x`, for `y = 1 - x` or `1 + -x`."""
        if (operands := self.operands(y, sub)) and self.is_constant(operands[0], 1, operands[1]):
            return operands[1]
        return (x := self.one_plus(y)) and self.minus(x)

    def one_plus_exp(self, y: Any) -> Any:
        """`x`, for `y = 1 + exp(x)`."""
        return (term := self.one_plus(y)) and next(iter(self.operands(term, exp)), None)

    def are_equal(self, a: Any, b: Any, depth: int = _DEPTH) -> bool:
        """Whether two variables are the same expression. Only compiling merges equal nodes."""
        if a is b or not depth or a in self.opaque or b in self.opaque:
            return a is b
        if a.owner is None or b.owner is None:
            return isinstance(a, Constant) and isinstance(b, Constant) and a.signature() == b.signature()
        if (a.owner.op, a.index, a.owner.nin) != (b.owner.op, b.index, b.owner.nin) or a.owner.op.has_effects:
            return False
        return all(self.are_equal(x, y, depth - 1) for x, y in zip(a.owner.inputs, b.owner.inputs))

    def behind_views(self, y: Any, find: Callable[[Any], Any]) -> Any:
        """`view(find(x))`, for `y = view(x)`: any number of indexings, reshapes and float conversions."""
        views: list[Apply] = []
        while len(views) < _DEPTH and self.operands(y, Subtensor | Reshape | DimShuffle | StaticShape | Cast):
            views.append(y.owner)
            y = y.owner.inputs[0]
        if (found := find(y)) is not None:
            for view in reversed(views):
                found = view.op(found, *view.inputs[1:])
        return found

    def logistic(self, operands: list[Any]) -> Any:
        """`x`, for the operands of `1 / (1 + exp(-x))`, of its `inv`, or of `exp(x) / (1 + exp(x))`."""
        if not operands or (x := self.one_plus_exp(operands[-1])) is None:
            return None
        if len(operands) == 1 or self.is_constant(operands[0], 1, x):
            return negated(self.widened(x))
        return self.widened(x) if self.is_exp_of(operands[0], x) else None

    def is_exp_of(self, y: Any, x: Any) -> bool:
        """Whether `y = exp(x)`."""
        return any(self.are_equal(operand, x) for operand in self.operands(y, exp))

    def logit(self, y: Any) -> Any:
        """`x`, for `y = sigmoid(x)` in any spelling, and behind views."""

        def find(y: Any) -> Any:
            return self.argument(y, sigmoid) or self.logistic(
                self.operands(y, divide) or self.operands(y, inv)
            )

        return self.behind_views(y, find)

    def normalized(self, operands: list[Any]) -> tuple[Any, tuple[int, ...]] | None:
        """`x` and the axes, for the operands of `exp(x) / sum(exp(x), axes, keepdims=True)`."""
        if not operands or not (powers := self.operands(operands[0], exp)):
            return None
        axes = self.axes_of_total(operands[1], operands[0])
        return (self.widened(powers[0]), axes) if axes else None

    def behind_axis_changes(self, y: Any) -> tuple[Any, list[Any]]:
        """`x` and the order, for `y = x.dimshuffle(order)` in any spelling."""
        order: list[Any] = list(range(y.ndim))
        while self.operands(y, Subtensor | DimShuffle) and (step := axis_order(y.owner.op)):
            order, y = [a if a == "x" else step[a] for a in order], y.owner.inputs[0]
        return y, order

    def axes_of_total(self, y: Any, x: Any) -> tuple[int, ...] | None:
        """The axes, for `y = sum(x, axes, keepdims=True)`."""
        total, order = self.behind_axis_changes(y)
        if not (terms := self.operands(total, Sum)) or not self.are_equal(terms[0], x, _DEPTH + 1):
            return None
        axes, kept = total.owner.op.axes(x), iter(range(x.ndim))
        return axes if order == ["x" if axis in axes else next(kept) for axis in range(x.ndim)] else None

    def tail(self, operands: Sequence[Any], sign: int) -> tuple[float, Any] | None:
        """`c` and `x`, if `a + sign * b` of the operands is `c * erfc(x)`, as `0.5 - 0.5 * erf(x)` is."""
        signs = 1, sign
        for position, term in enumerate(operands):
            scale, term = self.scaled(term)
            if not self.operands(term, erf):
                continue
            for slope in (1, -1):
                # c + slope * c * erf(x) = c * erfc(-slope * x)
                c = slope * signs[position] * scale
                if self.is_constant(operands[1 - position], signs[1 - position] * c, operands[position]):
                    x = self.argument(term, erf)
                    return c, negated(x) if slope > 0 else x
        return None

    def scaled(self, y: Any) -> tuple[float, Any]:
        """A finite constant `c` that is not 0, but may be 1, and the `x` with `y = c * x`."""
        if (x := self.minus(y)) is not None:
            return -1, x
        factors, quotient = self.operands(y, mul), self.operands(y, divide)
        for x, c in [*zip(factors, factors[::-1]), *([quotient] if quotient else [])]:
            value = uniform_value(c)
            if value is not None and 0 < abs(value) < math.inf and self.is_constant(c, value.item(), x):
                return 1 / value.item() if quotient else value.item(), x
        return 1, y

    def log_of_tail(self, y: Any) -> Any:
        """`log(y)`, for a positive multiple of `erfc(x)` in any spelling."""
        scale, y = self.scaled(y)
        written = self.tail(self.operands(y, add), 1) or self.tail(self.operands(y, sub), -1)
        factor, x = written or (1, self.argument(y, erfc))
        if x is None or scale * factor <= 0:
            return None
        return log_erfc(x) if scale * factor == 1 else log_erfc(x) + like(math.log(scale * factor), x)

    def log_of_sum(self, y: Any) -> Any:
        """`log(y)`, for a sum of exponentials, of which one may be written as 1."""
        pending = list(self.operands(y, add))
        powers: list[Any] = []
        ones: list[Any] = []
        while pending and len(pending) + len(powers) + len(ones) <= _TERMS:
            term = pending.pop(0)
            if operands := self.operands(term, add):
                pending[:0] = operands
            elif operands := self.operands(term, exp):
                powers += operands
            else:
                ones.append(term)
        if pending or not powers or len(ones) > 1:
            return None
        if not all(any(self.is_constant(one, 1, x) for x in powers) for one in ones):
            return None
        total = functools.reduce(logaddexp, map(self.widened, powers))
        return softplus(total) if ones else total

    def log_of_complement(self, y: Any) -> Any:
        """`log(1 - y)`, for a sigmoid or an exponential."""
        if (x := self.logit(y)) is not None:
            return -softplus(x)
        return (x := self.argument(y, exp)) and log1mexp(x)

    def log_of_total(self, y: Any) -> Any:
        """`log(y)`, for `y = sum(exp(x))` or `mean(exp(x))`."""
        x = self.argument(terms[0], exp) if (terms := self.operands(y, Sum | Mean)) else None
        if x is None:
            return None
        axes = y.owner.op.axes(x)
        if isinstance(y.owner.op, Sum):
            return LogSumExp(axes)(x)
        wide = cast(x, arithmetic_dtype(x.dtype))
        return LogSumExp(axes)(wide) - log(cast(product_of([extent(x, axis) for axis in axes]), wide.dtype))

    def log_of(self, y: Any) -> Any:
        """`log(y)` without computing `y`, which may underflow or overflow."""
        quotient = self.operands(y, divide)
        if (x := self.logit(y)) is not None:
            return -softplus(negated(x))
        if (x := self.argument(y, Softmax)) is not None:
            return LogSoftmax(y.owner.op.axes)(x)
        if found := self.normalized(quotient):
            return LogSoftmax.over(*found)
        if quotient and (total := self.behind_views(quotient[0], self.log_of_total)):
            return total - log(self.widened(quotient[1]))
        if (x := self.one_minus(y)) is not None:
            return self.log_of_complement(x)
        if (negation := self.minus(y)) and (x := self.argument(negation, expm1)):
            return log1mexp(x)
        return self.argument(y, exp) or self.log_of_total(y) or self.log_of_sum(y) or self.log_of_tail(y)


#: From a reader and the operands of a node: a variable that equals the node's output, or None.
Form = Callable[..., Any]
#: The forms for each elementwise operation, in the order in which they are tried.
STABLE_FORMS: dict[ScalarOp, list[Form]] = {}


def form(*ops: Elemwise) -> Callable[[Form], Form]:
    """Registers a stable form of the results of `ops`."""

    def register(function: Form) -> Form:
        for op in ops:
            STABLE_FORMS.setdefault(op.scalar_op, []).append(function)
        return function

    return register


def stable_form(variable: Tensor, opaque: Collection[Variable] = ()) -> Tensor | None:
    """A stable variable that equals `variable`, or None. No variable in `opaque` is bypassed."""
    node = variable.owner
    if node is None or not isinstance(node.op, Elemwise) or variable.dtype not in float_dtypes:
        return None
    for candidate in STABLE_FORMS.get(node.op.scalar_op, ()):
        if (found := candidate(Reader(variable.dtype, opaque), *node.inputs)) is not None:
            return patternbroadcast(cast(found, variable.dtype), variable.broadcastable)
    return None


@form(log)
def log_of_exponentials(read: Reader, y: Any) -> Any:
    """log(sigmoid(x)) -> -softplus(-x), log(softmax(x)) -> logsoftmax(x), and all else in `Reader.log_of`"""
    return read.behind_views(y, read.log_of)


@form(log)
def log_near_one(read: Reader, y: Any) -> Any:
    """log(1 + x) -> log1p(x), log(1 - x) -> log1p(-x)"""
    if (x := read.one_plus(y)) is not None:
        return log1p(read.widened(x))
    return (x := read.one_minus(y)) and log1p(-read.widened(x))


@form(log1p)
def log1p_of_exponentials(read: Reader, y: Any) -> Any:
    """log1p(exp(x)) -> softplus(x), log1p(-sigmoid(x)) -> -softplus(x), log1p(-exp(x)) -> log1mexp(x)"""
    if (x := read.minus(y)) is not None:
        return read.log_of_complement(x)
    return (x := read.argument(y, exp) or read.log_of_total(y) or read.log_of_sum(y)) and softplus(x)


@form(log1p)
def log1p_of_erf(read: Reader, y: Any) -> Any:
    """log1p(-erf(x)) -> log_erfc(x)"""
    scale, y = read.scaled(y)
    x = read.argument(y, erf) if abs(scale) == 1 else None
    return x and log_erfc(negated(x) if scale > 0 else x)


def _as_tail(read: Reader, operands: Sequence[Any], sign: int) -> Any:
    # `erfc` works in float64, which would slow down the GELU of a float32 network.
    found = read.tail(operands, sign) if read.dtype == "float64" else None
    return found and like(found[0], found[1]) * erfc(found[1])


@form(add)
def tail_as_sum(read: Reader, a: Any, b: Any) -> Any:
    """c + c * erf(x) -> c * erfc(-x), in float64"""
    return _as_tail(read, [a, b], 1)


@form(sub)
def tail_as_difference(read: Reader, a: Any, b: Any) -> Any:
    """c - c * erf(x) -> c * erfc(x), in float64, and 1 - erfc(x) -> erf(x)"""
    if read.operands(b, erfc) and read.is_constant(a, 1, b):
        return erf(read.argument(b, erfc))
    return _as_tail(read, [a, b], -1)


@form(sub)
def exp_less_one(read: Reader, a: Any, b: Any) -> Any:
    """exp(x) - 1 -> expm1(x), 1 - exp(x) -> 0 - expm1(x)"""
    if read.operands(a, exp) and read.is_constant(b, 1, a):
        return expm1(read.argument(a, exp))
    # A negation would give -0 at 0, and change the sign of a quotient's infinity.
    return 0 - expm1(read.argument(b, exp)) if read.operands(b, exp) and read.is_constant(a, 1, b) else None


@form(add)
def exp_plus_minus_one(read: Reader, a: Any, b: Any) -> Any:
    """exp(x) + -1 -> expm1(x)"""
    powers = [y for y, c in ((a, b), (b, a)) if read.operands(y, exp) and read.is_constant(c, -1, y)]
    return expm1(read.argument(powers[0], exp)) if powers else None


@form(divide, inv)
def written_sigmoid(read: Reader, *operands: Any) -> Any:
    """1 / (1 + exp(-x)) -> sigmoid(x), exp(x) / (1 + exp(x)) -> sigmoid(x)"""
    return (x := read.logistic(list(operands))) and sigmoid(x)


@form(divide)
def scaled_sigmoid(read: Reader, a: Any, b: Any) -> Any:
    """a / (1 + exp(x)) -> a * sigmoid(-x), a * exp(x) / (1 + exp(x)) -> a * sigmoid(x)"""
    if (x := read.one_plus_exp(b)) is None:
        return None
    factors = read.operands(a, mul)
    for factor, other in zip(factors, factors[::-1]):
        if read.is_exp_of(other, x):
            return factor * sigmoid(read.widened(x))
    return a * sigmoid(negated(read.widened(x)))


@form(divide)
def odds(read: Reader, a: Any, b: Any) -> Any:
    """a / (1 - sigmoid(x)) -> a / sigmoid(-x)"""
    return (y := read.one_minus(b)) and (x := read.logit(y)) and a / sigmoid(negated(x))


@form(divide)
def written_softmax(read: Reader, a: Any, b: Any) -> Any:
    """exp(x) / sum(exp(x), axes, keepdims=True) -> softmax(x)"""
    return (found := read.normalized([a, b])) and Softmax.over(*found)
