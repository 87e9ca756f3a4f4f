"""There is no float16 arithmetic. Ops work in float32, and kernels hold a float16 as its 16 bits."""

from collections.abc import Sequence

from graphc import ir
from graphc.graph.basic import Apply
from graphc.graph.dtypes import arithmetic_dtype
from graphc.ir import Array, Builder, Expr
from graphc.ir.expr import node, walk
from graphc.ir.scalar import bitcast, with_args
from graphc.ops.base import TensorOp, lower_node
from graphc.ops.shapes.along import converted

#: The calls that a printer must provide. The second rounds to the nearest, and a tie to even.
CONVERSIONS = ("from_float16", "to_float16")


def lower_in_float32(b: Builder, op: TensorOp, apply: Apply, arrays: Sequence[Array]) -> list[Array]:
    """The results of a node. Unless its Op keeps float16, it gets float32 and its results are rounded."""
    if op.keeps_float16 or all(array.dtype != "float16" for array in arrays):
        return lower_node(b, op, apply.inputs, arrays)
    operands = [converted(b, x, arithmetic_dtype(x.dtype)) for x in arrays]
    results = lower_node(b, op, apply.inputs, operands)
    return [converted(b, result, output.dtype) for result, output in zip(results, apply.outputs, strict=True)]


def stored_dtype(dtype: str) -> str:
    """The dtype in which a kernel holds values of `dtype`."""
    return "uint16" if dtype == "float16" else dtype


def without_float16(values: Sequence[Expr]) -> list[Expr]:
    """`values` with each float16 replaced by its bits."""
    memo: dict[Expr, Expr] = {}
    for part in walk(values):
        args = tuple([memo[arg] for arg in part.args])
        if part.dtype == "float16" or any(arg.dtype == "float16" for arg in part.args):
            memo[part] = _on_bits(part, args)
        else:
            memo[part] = part if args == part.args else with_args(part, args)
    return [memo[value] for value in values]


def _on_bits(part: Expr, args: tuple[Expr, ...]) -> Expr:
    match part.op:
        case "const":
            return bitcast(part, "uint16")
        case "load":
            return node("load", "uint16", args, part.bounds, **part.fields)
        case "select":
            return ir.select(*args)
        case "bitcast":
            return bitcast(args[0], stored_dtype(part.dtype))
    wide = [_widened(new) if old.dtype == "float16" else new for old, new in zip(part.args, args)]
    if part.op == "cast":
        result = wide[0]
    else:
        result = ir.call(part.name, *wide) if part.op == "call" else with_args(part, wide)
    return _rounded(result) if part.dtype == "float16" else ir.cast(result, part.dtype)


def _widened(bits: Expr) -> Expr:
    if bits.op == "const":
        return ir.cast(bitcast(bits, "float16"), "float32")
    return node("call", "float32", (bits,), name="from_float16")


def _rounded(value: Expr) -> Expr:
    single = _rounded_to_odd(value) if value.dtype == "float64" else ir.cast(value, "float32")
    return node("call", "uint16", (single,), name="to_float16")


def _rounded_to_odd(value: Expr) -> Expr:
    """A float32 that rounds to float16 as the float64 would. The nearest one could land on a false tie."""
    nearest = ir.cast(value, "float32")
    exact = ir.cast(nearest, "float64")
    truncated = bitcast(nearest, "uint32") - ir.cast(abs(exact) > abs(value), "uint32")
    return bitcast(truncated | ir.cast(~ir.equal(exact, value), "uint32"), "float32")
