"""Rewrites a kernel's values into the few operations that every printer knows."""

from collections.abc import Sequence

from graphc import ir
from graphc.ir import INDEX, Expr
from graphc.ir.elementary import EXPANSIONS
from graphc.ir.expr import node, walk
from graphc.ir.scalar import bitcast, rewrite
from graphc.planner.float16 import without_float16


def expand(values: Sequence[Expr], memo: dict[Expr, Expr] | None = None) -> list[Expr]:
    """`values` with the functions that have an expansion inlined, and with portable conversions."""
    if memo is None:
        values, memo = without_float16(values), {}
    for part in walk(values, memo.__contains__):
        # An expansion sees its operands as they were written, since their form may allow a shortcut.
        is_known = part.op == "call" and part.name in EXPANSIONS
        if is_known and (written := EXPANSIONS[part.name](*part.args)) is not None:
            memo[part] = expand([written], memo)[0]
    return rewrite(values, memo, _portable)


def _portable(part: Expr) -> Expr:
    if part.op == "abs" and part.dtype != INDEX:
        return _absolute(part.args[0])
    if part.op == "cast" and part.args[0].dtype.startswith("float") and part.dtype in _THROUGH:
        return node("cast", part.dtype, (node("cast", _THROUGH[part.dtype], part.args),))
    if part.op in ("floordiv", "mod") and "int" in part.dtype and (part.args[1].value or 0) > 0:
        # C's division by a constant has a vector form. It rounds towards 0.
        a, b = part.args
        quotient = node("div", part.dtype, (a, b))
        quotient = ir.select(a < quotient * b, quotient - 1, quotient)
        return quotient if part.op == "floordiv" else a - quotient * b
    return part


#: C leaves a float outside an integer's range undefined. Going through a wider one wraps, as NumPy does.
_THROUGH = {"int8": "int32", "uint8": "int32", "int16": "int32", "uint16": "int32", "uint32": "int64"}


def _absolute(x: Expr) -> Expr:
    if x.dtype.startswith("float"):
        bits = int(x.dtype[-2:])
        return bitcast(bitcast(x, f"int{bits}") & (2 ** (bits - 1) - 1), x.dtype)
    return x if x.dtype.startswith("uint") else ir.select(x < 0, -x, x)
