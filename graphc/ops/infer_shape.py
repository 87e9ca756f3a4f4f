"""`infer_shape` for every built-in Op: the extents that its lowering states, written as a graph."""

import functools
from collections.abc import Sequence
from typing import Any

from graphc.graph.basic import Apply
from graphc.graph.tensor import Tensor
from graphc.ir import Expr
from graphc.ir.expr import walk
from graphc.ops.base import Inference
from graphc.ops.convert import as_integer, constant
from graphc.ops.elemwise import math
from graphc.ops.shapes.shape import extent

_OPS = {"floordiv": math.int_div, "min": math.minimum, "max": math.maximum, "select": math.switch}
_OPS |= {"and": math.and_, "or": math.or_, "not": math.invert}


def infer_shape(node: Apply, shapes: Sequence[Sequence[Any]]) -> list[tuple[Any, ...]]:
    """The outputs' extents in terms of `shapes`. One that depends on data is read from the output itself."""
    inference = Inference()
    results = inference.lower(node.op, node.inputs)
    given = dict(zip(node.inputs, shapes))
    variables = {array: variable for variable, array in inference.arrays.items()}
    made: dict[Expr, Any] = {}

    def symbol(part: Expr) -> Any:
        if part in inference.extents:
            variable, axis = inference.extents[part]
            return (
                as_integer(given[variable][axis], "An extent")
                if variable in given
                else extent(variable, axis)
            )
        array, offset = inference.reads[part]
        return variables[array].flatten()[offset] if array.ndim else variables[array]

    def is_known(part: Expr) -> bool:
        is_read = part in inference.reads and inference.reads[part][0] in variables
        return part.op != "symbol" or part in inference.extents or is_read

    def convert(value: Expr) -> Any:
        parts = walk([value], made.__contains__)
        if not all(map(is_known, parts)):
            return None
        for part in parts:
            args = [made[arg] for arg in part.args]
            made[part] = math.cast(symbol(part), "int64") if part.op == "symbol" else operation_of(part, args)
        return made[value]

    return [
        tuple(convert(value) or extent(output, axis) for axis, value in enumerate(array.shape))
        for output, array in zip(node.outputs, results)
    ]


def operation_of(part: Expr, args: list[Tensor]) -> Tensor:
    """One step of index arithmetic, on the variables `args` that stand for its arguments."""
    match part.op:
        case "const":
            return constant(part.value, dtype="bool" if part.dtype == "bool" else "int64")
        case "sum":
            offset, coefficients = part.offset, part.coefficients
            terms = [arg if scale == 1 else arg * scale for arg, scale in zip(args, coefficients)]
            return functools.reduce(math.add, terms + [offset] * bool(offset))
        case "product":
            return math.mul(*args)
        case "nonnegative":
            return math.ge(args[0], 0)
    return _OPS[part.op](*args)
