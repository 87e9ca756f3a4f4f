"""Rewrites a kernel's values into the few operations that every printer knows."""

from collections.abc import Sequence

from graphc import ir
from graphc.ir import INDEX, Expr
from graphc.ir.elementary import EXPANSIONS
from graphc.ir.expr import node
from graphc.ir.scalar import bitcast, rewrite


def expand(values: Sequence[Expr]) -> list[Expr]:
    """`values` with the functions that have an expansion written out, and with portable conversions."""
    memo: dict[Expr, Expr] = {}

    def visit(part: Expr) -> Expr:
        if part.op == "call" and part.attr in EXPANSIONS and part.dtype.startswith("float"):
            written = EXPANSIONS[part.attr](*part.args)
            memo.update({arg: arg for arg in part.args})
            return part if written is None else rewrite([written], memo, visit)[0]
        if part.op == "abs" and part.dtype != INDEX:
            return _absolute(part.args[0])
        if part.op == "cast" and part.args[0].dtype.startswith("float") and part.dtype in _THROUGH:
            return node("cast", part.dtype, (node("cast", _THROUGH[part.dtype], part.args),))
        return part

    return rewrite(values, memo, visit)


#: C leaves a float outside an integer's range undefined. Going through a wider one wraps, as NumPy does.
_THROUGH = {"int8": "int32", "uint8": "int32", "int16": "int32", "uint16": "int32", "uint32": "int64"}


def _absolute(x: Expr) -> Expr:
    if x.dtype.startswith("float"):
        bits = int(x.dtype[-2:])
        return bitcast(bitcast(x, f"int{bits}") & (2 ** (bits - 1) - 1), x.dtype)
    return x if x.dtype.startswith("uint") else ir.select(x < 0, -x, x)
