"""Forms of an expression that do not overflow or cancel.

Rewriting substitutes them. Differentiation follows them, so gradients of every order are stable too.
Rewriting has already replaced the parts of an expression and differentiation has not, so each form
recognises its parts in both spellings.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from graphc import ir
from graphc.graph.basic import Apply, Constant, Variable
from graphc.graph.dtypes import arithmetic_dtype, float_dtypes, upcast
from graphc.graph.tensor import Tensor
from graphc.ir import Expr
from graphc.ops.control.gradient_control import ViewOp
from graphc.ops.elemwise import typing_rules as rules
from graphc.ops.elemwise.math import (
    Cast,
    add,
    cast,
    divide,
    eq,
    exp,
    expm1,
    hypot,
    inv,
    isinf,
    like,
    log,
    log1p,
    lt,
    mul,
    neg,
    pow,
    sigmoid,
    softplus,
    sqr,
    sub,
    switch,
)
from graphc.ops.elemwise.op import Elemwise, ScalarOp, elemwise
from graphc.ops.elemwise.special import ERF_SLOPE, erf, erfc, erfcx, scipy_function
from graphc.ops.indexing.subtensor import Subtensor
from graphc.ops.matching import OpPattern, axis_order, broadcasts, negated, operands_of
from graphc.ops.reductions.reduce import Mean, Sum
from graphc.ops.reductions.softmax import LogSoftmax, LogSumExp, Softmax
from graphc.ops.shapes.create import uniform_value
from graphc.ops.shapes.shape import AxisOrder, DimShuffle, Reshape, StaticShape, count_along, patternbroadcast

#: How many nodes a form looks back through, and how many terms of a sum it collects.
_DEPTH, _TERMS = 8, 16
_LOG_HALF = math.log(0.5)


def _logaddexp(x: Expr, y: Expr) -> Expr:
    gap = ir.select(ir.equal(x, y), 0, abs(x - y))
    return ir.maximum(x, y) + ir.call("log1p", ir.call("exp", -gap))


def _share(z: Tensor, own: Tensor, other: Tensor) -> Tensor:
    """`exp(own - z)`. Two equal infinities are a tie, and have half each."""
    return sigmoid(switch(eq(own, other) & isinf(own), 0, cast(own, z.dtype) - other))


logaddexp = elemwise(
    "logaddexp", rules.floating, np.logaddexp, _logaddexp,
    lambda g, z, x, y: g * _share(z, x, y), lambda g, z, x, y: g * _share(z, y, x),
)  # fmt: skip
logaddexp.__doc__ = "`logaddexp(x, y)` is `log(exp(x) + exp(y))`, without overflow."


def _log1mexp(x: Expr) -> Expr:
    far, near = ir.call("log1p", -ir.call("exp", x)), ir.call("log", -ir.call("expm1", x))
    return ir.select(x < _LOG_HALF, far, near)


def _log1mexp_reference(x: np.ndarray) -> np.ndarray:
    return np.where(x < _LOG_HALF, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


log1mexp = elemwise(
    "log1mexp", rules.floating, _log1mexp_reference, _log1mexp, lambda g, z, x: -g * exp(x) / sub(0, expm1(x))
)
log1mexp.__doc__ = "`log(1 - exp(x))`. It switches between two formulas, as in Mächler (2012)."


def _log_erfc(x: Expr) -> Expr:
    near, far = ir.call("log1p", -ir.call("erf", x)), ir.call("log", ir.call("erfcx", x)) - x * x
    return ir.select(x < 0.5, near, far)


def _log_erfc_reference(x: np.ndarray) -> np.ndarray:
    near, scaled = scipy_function("erf")(x), scipy_function("erfcx")(x)
    return np.where(x < 0.5, np.log1p(-near), np.log(scaled) - np.square(x, dtype="float64"))


def _log_erfc_partial(g: Tensor, z: Tensor, x: Tensor) -> Tensor:
    """The slope is `-2 / sqrt(pi) / erfcx(x)`. A negative `x`, where `erfcx` overflows, has its own form."""
    x = cast(x, z.dtype)
    left, right = switch(lt(x, 0), x, 0), switch(lt(x, 0), 0, x)
    return g * (switch(lt(x, 0), exp(-left * left) / erfc(left), inv(erfcx(right))) * like(-ERF_SLOPE, x))


log_erfc = elemwise("log_erfc", rules.floating, _log_erfc_reference, _log_erfc, _log_erfc_partial)
log_erfc.__doc__ = "`log(erfc(x))`, also where `erfc(x)` underflows."

#: A method of `Reader`: what it finds in an expression, or None if that does not match.
Matcher = Callable[[Tensor], Tensor | None]


def _first_match(y: Tensor, *matchers: Matcher) -> Tensor | None:
    """What the first successful matcher finds in `y`. The later ones do not run, so they build no nodes."""
    return next((found for matcher in matchers if (found := matcher(y)) is not None), None)


def _if_found(x: Tensor | None, function: Matcher) -> Tensor | None:
    return None if x is None else function(x)


def _only_renames(y: Tensor) -> bool:
    """Whether `y` is its operand under another name, as where a Python number becomes weak or strong."""
    node = y.owner
    return node is not None and type(node.op) in (ViewOp, Cast) and node.inputs[0].dtype == y.dtype


class Reader:
    """Matches patterns in the float expression behind a result of `dtype`.

    It looks behind no variable in `opaque`. A method gives None where its pattern does not match.
    """

    def __init__(self, dtype: str, opaque: Collection[Variable]) -> None:
        self.dtype, self.opaque = dtype, opaque

    def operands(self, y: Tensor, op: OpPattern) -> list[Tensor]:
        """The operands of `y` if `op` made it, and else `[]`."""
        while isinstance(op, Elemwise) and y not in self.opaque and _only_renames(y):
            y = y.owner.inputs[0]
        return operands_of(y, op) if y.dtype in float_dtypes and y not in self.opaque else []

    def widened(self, x: Tensor) -> Tensor:
        """`x` with at least the digits of the result."""
        return cast(x, upcast(x.dtype, self.dtype))

    def argument(self, y: Tensor, op: OpPattern) -> Tensor | None:
        """`x`, for `y = op(x)`."""
        return self.widened(operands[0]) if (operands := self.operands(y, op)) else None

    def exponent(self, y: Tensor) -> Tensor | None:
        """`x`, for `y = exp(x)`."""
        return self.argument(y, exp)

    def is_constant(self, c: Tensor, value: float, beside: Tensor) -> bool:
        """Whether `c` is `value` everywhere, and does not broadcast its neighbour `beside`."""
        if beside.dtype not in float_dtypes or uniform_value(c) != value or broadcasts(beside, c):
            return False
        while c.owner is not None and c not in self.opaque:
            c = c.owner.inputs[-1 if isinstance(c.owner.op, Elemwise) else 0]
        return c not in self.opaque

    def minus(self, y: Tensor) -> Tensor | None:
        """`x`, for `y = -x` or `0 - x`."""
        if (operands := self.operands(y, sub)) and self.is_constant(operands[0], 0, operands[1]):
            return operands[1]
        return next(iter(self.operands(y, neg)), None)

    def one_plus(self, y: Tensor) -> Tensor | None:
        """`x`, for `y = 1 + x`."""
        operands = self.operands(y, add)
        return next((x for x, c in zip(operands, operands[::-1]) if self.is_constant(c, 1, x)), None)

    def one_minus(self, y: Tensor) -> Tensor | None:
        """`x`, for `y = 1 - x` or `1 + -x`."""
        if (operands := self.operands(y, sub)) and self.is_constant(operands[0], 1, operands[1]):
            return operands[1]
        return _if_found(self.one_plus(y), self.minus)

    def one_plus_exp(self, y: Tensor) -> Tensor | None:
        """`x`, for `y = 1 + exp(x)`."""
        return _if_found(self.one_plus(y), lambda term: next(iter(self.operands(term, exp)), None))

    def are_equal(self, a: Tensor, b: Tensor, depth: int = _DEPTH) -> bool:
        """Whether two variables are the same expression. Only compiling merges equal nodes."""
        if a is b or not depth or a in self.opaque or b in self.opaque:
            return a is b
        if a.owner is None or b.owner is None:
            return isinstance(a, Constant) and isinstance(b, Constant) and a.signature() == b.signature()
        if (a.owner.op, a.index, a.owner.nin) != (b.owner.op, b.index, b.owner.nin) or a.owner.op.has_effects:
            return False
        return all(self.are_equal(x, y, depth - 1) for x, y in zip(a.owner.inputs, b.owner.inputs))

    def behind_views(self, y: Tensor, find: Matcher) -> Tensor | None:
        """`view(find(x))`, for `y = view(x)`: any number of indexings, reshapes and float conversions."""
        views: list[Apply] = []
        while len(views) < _DEPTH and self.operands(y, Subtensor | Reshape | DimShuffle | StaticShape | Cast):
            views.append(y.owner)
            y = y.owner.inputs[0]
        if (found := find(y)) is not None:
            for view in reversed(views):
                found = view.op(found, *view.inputs[1:])
        return found

    def logistic(self, operands: Sequence[Tensor]) -> Tensor | None:
        """`x`, for the operands of `1 / (1 + exp(-x))`, of its `inv`, or of `exp(x) / (1 + exp(x))`."""
        if not operands or (x := self.one_plus_exp(operands[-1])) is None:
            return None
        if len(operands) == 1 or self.is_constant(operands[0], 1, x):
            return negated(self.widened(x))
        return self.widened(x) if self.is_exp_of(operands[0], x) else None

    def is_exp_of(self, y: Tensor, x: Tensor) -> bool:
        """Whether `y = exp(x)`."""
        return any(self.are_equal(operand, x) for operand in self.operands(y, exp))

    def logit(self, y: Tensor) -> Tensor | None:
        """`x`, for `y = sigmoid(x)` in any spelling, and behind views."""

        def find(y: Tensor) -> Tensor | None:
            x = self.argument(y, sigmoid)
            return self.logistic(self.operands(y, divide) or self.operands(y, inv)) if x is None else x

        return self.behind_views(y, find)

    def normalized(self, operands: list[Tensor]) -> tuple[Tensor, tuple[int, ...]] | None:
        """`x` and the axes, for the operands of `exp(x) / sum(exp(x), axes, keepdims=True)`."""
        if not operands or not (powers := self.operands(operands[0], exp)):
            return None
        axes = self.axes_of_total(operands[1], operands[0])
        return (self.widened(powers[0]), axes) if axes else None

    def behind_axis_changes(self, y: Tensor) -> tuple[Tensor, AxisOrder]:
        """`x` and the order, for `y = x.dimshuffle(order)` in any spelling."""
        order: AxisOrder = tuple(range(y.ndim))
        while self.operands(y, Subtensor | DimShuffle) and (step := axis_order(y.owner.op)):
            order, y = tuple("x" if axis == "x" else step[axis] for axis in order), y.owner.inputs[0]
        return y, order

    def axes_of_total(self, y: Tensor, x: Tensor) -> tuple[int, ...] | None:
        """The axes, for `y = sum(x, axes, keepdims=True)`."""
        total, order = self.behind_axis_changes(y)
        if not (terms := self.operands(total, Sum)) or not self.are_equal(terms[0], x, _DEPTH + 1):
            return None
        axes, kept = _reduced_axes(total), iter(range(x.ndim))
        return axes if order == tuple("x" if axis in axes else next(kept) for axis in range(x.ndim)) else None

    def tail(self, operands: Sequence[Tensor], sign: int) -> tuple[float, Tensor] | None:
        """`c` and `x`, if `a + sign * b` of the operands is `c * erfc(x)`, as `0.5 - 0.5 * erf(x)` is."""
        signs = 1, sign
        for position, term in enumerate(operands):
            scale, term = self.scaled(term)
            if not (arguments := self.operands(term, erf)):
                continue
            for slope in (1, -1):
                # c + slope * c * erf(x) = c * erfc(-slope * x)
                c = slope * signs[position] * scale
                if self.is_constant(operands[1 - position], signs[1 - position] * c, operands[position]):
                    x = self.widened(arguments[0])
                    return c, negated(x) if slope > 0 else x
        return None

    def scaled(self, y: Tensor) -> tuple[float, Tensor]:
        """`c` and `x`, for `y = c * x` with a finite constant `c` that is not 0. Else 1 and `y`."""
        if (x := self.minus(y)) is not None:
            return -1, x
        factors, quotient = self.operands(y, mul), self.operands(y, divide)
        for x, c in [quotient] if quotient else zip(factors, factors[::-1]):
            value = uniform_value(c)
            if value is not None and 0 < abs(value) < math.inf and self.is_constant(c, value.item(), x):
                return 1 / value.item() if quotient else value.item(), x
        return 1, y

    def log_of_tail(self, y: Tensor) -> Tensor | None:
        """`log(y)`, for a positive multiple of `erfc(x)` in any spelling."""
        scale, y = self.scaled(y)
        written = self.tail(self.operands(y, add), 1) or self.tail(self.operands(y, sub), -1)
        factor, x = written or (1, self.argument(y, erfc))
        if x is None or scale * factor <= 0:
            return None
        return log_erfc(x) if scale * factor == 1 else log_erfc(x) + like(math.log(scale * factor), x)

    def log_of_sum(self, y: Tensor) -> Tensor | None:
        """`log(y)`, for a sum of exponentials, of which one may be written as 1."""
        pending = list(self.operands(y, add))
        powers: list[Tensor] = []
        ones: list[Tensor] = []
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

    def log_of_complement(self, y: Tensor) -> Tensor | None:
        """`log(1 - y)`, for a sigmoid or an exponential."""
        if (x := self.logit(y)) is not None:
            return -softplus(x)
        return _if_found(self.exponent(y), log1mexp)

    def log_of_total(self, y: Tensor) -> Tensor | None:
        """`log(y)`, for `y = sum(exp(x))` or `mean(exp(x))`."""
        x = self.exponent(terms[0]) if (terms := self.operands(y, Sum | Mean)) else None
        if x is None:
            return None
        axes = _reduced_axes(y)
        if isinstance(y.owner.op, Sum):
            return LogSumExp(axes)(x)
        wide = cast(x, arithmetic_dtype(x.dtype))
        return LogSumExp(axes)(wide) - log(cast(count_along(x, axes), wide.dtype))

    def log_of(self, y: Tensor) -> Tensor | None:
        """`log(y)` without computing `y`, which may underflow or overflow."""
        quotient = self.operands(y, divide)
        if (x := self.logit(y)) is not None:
            return -softplus(negated(x))
        if (x := self.argument(y, Softmax)) is not None and isinstance(y.owner.op, Softmax):
            return LogSoftmax(y.owner.op.axes)(x)
        if found := self.normalized(quotient):
            return LogSoftmax.over(*found)
        if quotient and (total := self.behind_views(quotient[0], self.log_of_total)) is not None:
            return total - log(self.widened(quotient[1]))
        if (x := self.one_minus(y)) is not None:
            return self.log_of_complement(x)
        if (negation := self.minus(y)) is not None and (x := self.argument(negation, expm1)) is not None:
            return log1mexp(x)
        return _first_match(y, self.exponent, self.log_of_total, self.log_of_sum, self.log_of_tail)


def _reduced_axes(total: Tensor) -> tuple[int, ...]:
    node: Apply[Sum | Mean] = total.owner  # type: ignore[assignment]
    return node.op.axes(node.inputs[0])


#: From a reader and the operands of a node: a variable that equals the node's output, or None.
Form = Callable[..., Tensor | None]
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
def log_of_exponentials(read: Reader, y: Tensor) -> Tensor | None:
    """log(sigmoid(x)) -> -softplus(-x), log(softmax(x)) -> logsoftmax(x), and all else in `Reader.log_of`"""
    return read.behind_views(y, read.log_of)


@form(log)
def log_near_one(read: Reader, y: Tensor) -> Tensor | None:
    """log(1 + x) -> log1p(x), log(1 - x) -> log1p(-x)"""
    if (x := read.one_plus(y)) is not None:
        return log1p(read.widened(x))
    return _if_found(read.one_minus(y), lambda x: log1p(-read.widened(x)))


@form(log1p)
def log1p_of_exponentials(read: Reader, y: Tensor) -> Tensor | None:
    """log1p(exp(x)) -> softplus(x), log1p(-sigmoid(x)) -> -softplus(x), log1p(-exp(x)) -> log1mexp(x)"""
    if (x := read.minus(y)) is not None:
        return read.log_of_complement(x)
    return _if_found(_first_match(y, read.exponent, read.log_of_total, read.log_of_sum), softplus)


@form(log1p)
def log1p_of_erf(read: Reader, y: Tensor) -> Tensor | None:
    """log1p(-erf(x)) -> log_erfc(x)"""
    scale, y = read.scaled(y)
    x = read.argument(y, erf) if abs(scale) == 1 else None
    return None if x is None else log_erfc(negated(x) if scale > 0 else x)


def _as_tail(read: Reader, operands: Sequence[Tensor], sign: int) -> Tensor | None:
    # `erfc` works in float64, which would slow down the GELU of a float32 network.
    found = read.tail(operands, sign) if read.dtype == "float64" else None
    return None if found is None else like(found[0], found[1]) * erfc(found[1])


@form(add)
def tail_as_sum(read: Reader, a: Tensor, b: Tensor) -> Tensor | None:
    """c + c * erf(x) -> c * erfc(-x), in float64"""
    return _as_tail(read, [a, b], 1)


@form(sub)
def tail_as_difference(read: Reader, a: Tensor, b: Tensor) -> Tensor | None:
    """c - c * erf(x) -> c * erfc(x), in float64, and 1 - erfc(x) -> erf(x)"""
    if read.operands(b, erfc) and read.is_constant(a, 1, b):
        return erf(read.argument(b, erfc))
    return _as_tail(read, [a, b], -1)


@form(sub)
def exp_less_one(read: Reader, a: Tensor, b: Tensor) -> Tensor | None:
    """exp(x) - 1 -> expm1(x), 1 - exp(x) -> 0 - expm1(x)"""
    if read.operands(a, exp) and read.is_constant(b, 1, a):
        return expm1(read.exponent(a))
    # A negation would give -0 at 0, and change the sign of a quotient's infinity.
    return 0 - expm1(read.exponent(b)) if read.operands(b, exp) and read.is_constant(a, 1, b) else None


@form(add)
def exp_plus_minus_one(read: Reader, a: Tensor, b: Tensor) -> Tensor | None:
    """exp(x) + -1 -> expm1(x)"""
    powers = [y for y, c in ((a, b), (b, a)) if read.operands(y, exp) and read.is_constant(c, -1, y)]
    return expm1(read.exponent(powers[0])) if powers else None


@form(divide, inv)
def written_sigmoid(read: Reader, *operands: Tensor) -> Tensor | None:
    """1 / (1 + exp(-x)) -> sigmoid(x), exp(x) / (1 + exp(x)) -> sigmoid(x)"""
    return _if_found(read.logistic(operands), sigmoid)


@form(divide)
def scaled_sigmoid(read: Reader, a: Tensor, b: Tensor) -> Tensor | None:
    """a / (1 + exp(x)) -> a * sigmoid(-x), a * exp(x) / (1 + exp(x)) -> a * sigmoid(x)"""
    if (x := read.one_plus_exp(b)) is None:
        return None
    factors = read.operands(a, mul)
    for factor, other in zip(factors, factors[::-1]):
        if read.is_exp_of(other, x):
            return factor * sigmoid(read.widened(x))
    return a * sigmoid(negated(read.widened(x)))


@form(divide)
def odds(read: Reader, a: Tensor, b: Tensor) -> Tensor | None:
    """a / (1 - sigmoid(x)) -> a / sigmoid(-x)"""
    x = _if_found(read.one_minus(b), read.logit)
    return None if x is None else a / sigmoid(negated(x))


@form(sqr, pow)
def squared_magnitude(read: Reader, y: Tensor, *exponent: Tensor) -> Tensor | None:
    """hypot(x, y) ** 2 -> x ** 2 + y ** 2, which is smooth at 0: `abs(z) ** 2` of a complex number"""
    if not (sides := read.operands(y, hypot)) or not all(read.is_constant(c, 2, y) for c in exponent):
        return None
    return add(*[sqr(read.widened(side)) for side in sides])


@form(divide)
def written_softmax(read: Reader, a: Tensor, b: Tensor) -> Tensor | None:
    """exp(x) / sum(exp(x), axes, keepdims=True) -> softmax(x)"""
    return Softmax.over(*found) if (found := read.normalized([a, b])) else None
