"""`infer_shape` for every built-in Op: the extents that its lowering states, written as a graph."""

import functools
from collections.abc import Sequence

from graphc.graph.annotations import IntLike
from graphc.graph.basic import Apply
from graphc.graph.tensor import Tensor
from graphc.ir import Expr
from graphc.ir.expr import walk
from graphc.ops.base import Inference, TensorOp
from graphc.ops.convert import as_integer, constant
from graphc.ops.elemwise import math
from graphc.ops.shapes.shape import extent

_OPS = {"floordiv": math.int_div, "min": math.minimum, "max": math.maximum, "select": math.switch}
_OPS |= {"and": math.and_, "or": math.or_, "not": math.invert}


def infer_shape(node: Apply, shapes: Sequence[Sequence[IntLike]]) -> list[tuple[Tensor, ...]]:
    """The outputs' shapes from the inputs' `shapes`. A length that depends on data is the output's own."""
    assert isinstance(node.op, TensorOp)
    inference = Inference()
    results = inference.lower(node.op, node.inputs)
    given = dict(zip(node.inputs, shapes))
    variables = {array: variable for variable, array in inference.arrays.items()}
    converted: dict[Expr, Tensor] = {}

    def symbol(part: Expr) -> Tensor:
        if part in inference.extents:
            x, axis = inference.extents[part]
            return as_integer(given[x][axis], "An extent") if x in given else extent(x, axis)
        array, offset = inference.reads[part]
        return variables[array].flatten()[offset] if array.ndim else variables[array]

    def is_known(part: Expr) -> bool:
        is_read = part in inference.reads and inference.reads[part][0] in variables
        return part.op != "symbol" or part in inference.extents or is_read

    def length(output: Tensor, axis: int, value: Expr) -> Tensor:
        parts = walk([value], converted.__contains__)
        if not all(map(is_known, parts)):
            return extent(output, axis)
        for part in parts:
            if part.op == "symbol":
                converted[part] = math.cast(symbol(part), "int64")
            else:
                converted[part] = operation_of(part, [converted[arg] for arg in part.args])
        return converted[value]

    return [
        tuple(length(output, axis, value) for axis, value in enumerate(array.shape[: output.ndim]))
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
            total = functools.reduce(math.add, terms)
            return total + offset if offset else total
        case "product":
            return math.mul(*args)
        case "nonnegative":
            return math.ge(args[0], 0)
    return _OPS[part.op](*args)
