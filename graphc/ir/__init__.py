"""The loop language: what an Op uses to say what each element of its result is."""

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

__all__ = [
    "INDEX",
    "Array",
    "Builder",
    "Expr",
    "Patch",
    "Shape",
    "all_of",
    "call",
    "cast",
    "constant",
    "equal",
    "fold",
    "guard",
    "identity_of",
    "index",
    "inside",
    "maximum",
    "minimum",
    "primitive",
    "product",
    "select",
]
