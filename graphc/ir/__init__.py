"""The loop language: what an Op uses to say what each element of its result is.

The names in `__all__` are public. The others are for graphc's own Ops, and may change.
"""
# ruff: noqa: F401

from graphc.ir.array import Array, Shape
from graphc.ir.builder import Builder, Patch
from graphc.ir.expr import INDEX, Expr
from graphc.ir.scalar import (
    all_of,
    call,
    cast,
    constant,
    equal,
    fold,
    guard,
    identity_of,
    index,
    inside,
    maximum,
    minimum,
    primitive,
    product,
    select,
)

__all__ = ["call", "cast", "constant", "equal", "fold", "guard", "inside", "maximum", "minimum", "select"]
