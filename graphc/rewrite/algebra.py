"""Algebraic simplifications. They keep all values, but those for Theano's programs may hide a NaN."""

from typing import TypeGuard

import numpy as np

from graphc.graph.basic import Apply
from graphc.graph.dtypes import float_dtypes, integer_dtypes
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.ops.convert import constant
from graphc.ops.elemwise.math import add, cast, divide, fill, inv, mul, neg, pow, sqr, sub, switch
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.matching import operands_of
from graphc.ops.shapes.create import uniform_value
from graphc.rewrite.engine import rule
from graphc.rewrite.facts import constant_value, is_read_once

#: For each operation: the right operand that changes nothing, and whether the operands may be swapped.
_NEUTRAL = {
    add.scalar_op: (0, True),
    sub.scalar_op: (0, False),
    mul.scalar_op: (1, True),
    divide.scalar_op: (1, False),
    pow.scalar_op: (1, False),
}


def _as_result(x: Tensor, node: Apply, *dropped: Tensor) -> Tensor:
    """`x` in the dtype and the shape of the node's result. The `dropped` operands still check that shape."""
    x = cast(x, node.outputs[0].dtype)
    for other in dropped:
        if other is not x and not all(other.broadcastable):
            x = fill(other, x)
    return x


def _operands(x: Tensor, op: Elemwise, node: Apply) -> list[Tensor]:
    """The operands of `x = op(...)`, if that is computed in the node's dtype: else it may wrap or round."""
    return operands_of(x, op) if x.dtype == node.outputs[0].dtype else []


def _orders(operands: list[Tensor], commutes: bool = True) -> list[list[Tensor]]:
    """The orders in which a pattern may match two operands."""
    if not operands:
        return []
    return [operands, operands[::-1]] if commutes else [operands]


@rule(add, sub, mul, divide, pow)
def neutral_operand(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """x + 0, x - 0, x * 1, x / 1, x ** 1 -> x"""
    neutral, commutes = _NEUTRAL[node.op.scalar_op]
    for x, c in _orders(node.inputs, commutes):
        if constant_value(c) == neutral:
            return _as_result(x, node, c)
    return None


@rule(mul, divide)
def minus_one(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """x * -1, x / -1 -> -x"""
    for x, c in _orders(node.inputs, node.op.scalar_op is mul.scalar_op):
        if constant_value(c) == -1:
            return -_as_result(x, node, c)
    return None


@rule(mul, divide, stages=["canonicalize"], tags=["theano"])
def times_zero(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """0 * x, 0 / x -> 0, whatever x is. Only Theano's programs get this by default."""
    for zero, x in _orders(node.inputs, node.op.scalar_op is mul.scalar_op):
        if uniform_value(zero) == 0:
            return _as_result(zero, node, x)
    return None


@rule(neg)
def double_negation(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """--x -> x"""
    return operands[0] if (operands := operands_of(node.inputs[0], neg)) else None


@rule(add, sub)
def negated_term(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """a + -b -> a - b, a - -b -> a + b"""
    adds = node.op.scalar_op is add.scalar_op
    for a, negation in _orders(node.inputs, adds):
        for b in _operands(negation, neg, node):
            return a - b if adds else a + b
    return None


@rule(mul, divide)
def negated_factors(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """-a * -b -> a * b, -a * 2 -> a * -2, and the same for quotients"""
    negations = [_operands(x, neg, node) for x in node.inputs]
    if not any(negations) or not all(found or _is_number(x) for found, x in zip(negations, node.inputs)):
        return None
    dtype = node.outputs[0].dtype
    return node.op(*[found[0] if found else -cast(x, dtype) for found, x in zip(negations, node.inputs)])


def _is_number(x: Tensor) -> TypeGuard[TensorConstant]:
    return isinstance(x, TensorConstant) and x.data.size == 1


@rule(pow)
def small_power(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """x ** 2 -> sqr(x), x ** -1 -> 1 / x"""
    x, exponent = node.inputs
    if constant_value(exponent) == 2:
        return sqr(_as_result(x, node, exponent))
    is_inverse = constant_value(exponent) == -1 and node.outputs[0].dtype in float_dtypes
    return inv(_as_result(x, node, exponent)) if is_inverse else None


@rule(mul, divide, stages=["canonicalize"], tags=["theano"])
def cancel(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """(a * x) / x -> a, (a / x) * x -> a, for any x. Only Theano's programs get this by default."""
    multiplies = node.op.scalar_op is mul.scalar_op
    for inner, x in _orders(node.inputs, multiplies):
        for a, other in _orders(_operands(inner, divide if multiplies else mul, node), not multiplies):
            if other is x and not isinstance(x, TensorConstant):
                return _as_result(a, node, x)
    return None


@rule(add, mul)
def gather_constants(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """(x * 2) * 3 -> x * 6, and the same for sums of integers, where that rounds no differently"""
    dtype = node.outputs[0].dtype
    for inner, second in _orders(node.inputs):
        for x, first in _orders(_operands(inner, node.op, node)):
            if not (_is_number(second) and _is_number(first) and is_read_once(fgraph, inner)):
                continue
            numbers = [c.data.astype(dtype) for c in (first, second)]
            with np.errstate(all="ignore"):
                both = node.op.scalar_op.evaluate(*numbers)
            if dtype in integer_dtypes or (node.op.scalar_op is mul.scalar_op and _is_exact(numbers, both)):
                return node.op(x, constant(both))
    return None


def _is_exact(factors: list[np.ndarray], product: np.ndarray) -> bool:
    if product.dtype.name not in float_dtypes:
        return False
    is_normal = np.finfo(product.dtype).tiny <= abs(product.item()) < np.inf
    return bool(is_normal) and any(abs(np.frexp(factor.item())[0]) == 0.5 for factor in factors)


@rule(switch)
def useless_switch(fgraph: FunctionGraph, node: Apply[Elemwise]) -> Tensor | None:
    """switch(1, a, b) -> a, switch(0, a, b) -> b, switch(c, a, a) -> a"""
    condition, a, b = node.inputs
    known = constant_value(condition)
    if known is None and a is not b:
        return None
    return _as_result(a, node, condition, b) if known is None or known else _as_result(b, node, condition, a)
