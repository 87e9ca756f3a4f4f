"""What the operands of an Op must be.

An Op that only graphc's own functions apply trusts them for ranks and dtypes, and its native code would read
out of bounds on others. A file can apply any Op to anything, so each node is first checked against its row.
"""

from collections.abc import Callable, Sequence

from graphc.graph.basic import Type, Variable
from graphc.graph.dtypes import all_dtypes, complex_dtypes, discrete_dtypes, float_dtypes, real_dtypes
from graphc.graph.tensor import Tensor
from graphc.loops.branch import Branch
from graphc.loops.loop import Loop
from graphc.ops.indexing.selection import ARRAY, INTEGER, Pattern
from graphc.ops.random.draw import Draw


def _tensor(dtypes: Sequence[str] = real_dtypes, ndim: int | None = None) -> Callable[[Variable], bool]:
    return lambda x: isinstance(x, Tensor) and x.dtype in dtypes and ndim in (None, x.ndim)


#: What each word of a signature asks of an operand.
_WORDS: dict[str, Callable[[Variable], bool]] = {
    "any": lambda x: True,
    "dense": _tensor(all_dtypes),
    "complex": _tensor(complex_dtypes),
    "tensor": _tensor(),
    "scalar": _tensor(ndim=0),
    "vector": _tensor(ndim=1),
    "matrix": _tensor(ndim=2),
    "float": _tensor(float_dtypes),
    "float64": _tensor(["float64"]),
    "index": _tensor(discrete_dtypes),
    "integer": _tensor(discrete_dtypes, 0),
    "integers": _tensor(discrete_dtypes, 1),
    "state": lambda x: isinstance(x, Tensor) and x.dtype == "uint64" and x.type.shape == (2,),
}


def matches(signature: str, operands: Sequence[Variable]) -> bool:
    """Whether there is an operand for each word of `signature`. A last word with a * takes any number."""
    words = signature.split()
    if signature.endswith("*"):
        words[-1:] = [words[-1][:-1]] * (len(operands) - len(words) + 1)
    return len(words) == len(operands) and all(_WORDS[word](x) for word, x in zip(words, operands))


def have_one_rank(*operands: Tensor) -> bool:
    """Whether all have the same number of axes."""
    return len({x.ndim for x in operands}) == 1


def are_axes(axes: Sequence[int] | None, x: Tensor) -> bool:
    """Whether `axes` is None, or distinct axes of `x`."""
    return axes is None or (len(set(axes)) == len(axes) and all(axis < x.ndim for axis in axes))


def fit_key(pattern: Pattern, operands: Sequence[Tensor]) -> bool:
    """Whether these are the operands of an index of `pattern`."""
    is_array = []
    for entry in pattern:
        if isinstance(entry, tuple):
            # A slice has a scalar for each bound that is given.
            is_array += [False] * sum(entry)
        elif entry in (INTEGER, ARRAY):
            is_array.append(entry == ARRAY)
    return is_array == [x.ndim > 0 for x in operands]


def fit_draw(op: Draw, state: Tensor, *operands: Tensor) -> bool:
    """Whether these are the parameters of the distribution, and then the lengths of the axes."""
    parameters, lengths = operands[: op.count], operands[op.count :]
    word = {"integers": "index", "binomial": "float64", "poisson": "float64"}.get(op.distribution, "float")
    is_alike = word == "index" or len({x.dtype for x in parameters}) == 1
    return matches(f"{word} " * op.count, parameters) and is_alike and matches("integer*", lengths)


def _types(variables: Sequence[Tensor]) -> list[Type]:
    return [x.type for x in variables]


def _are_alike(ones: Sequence[Tensor], others: Sequence[Tensor]) -> bool:
    """Whether the types agree but for lengths that one side leaves free. Those are checked at run time."""

    def is_alike(x: Variable, y: Variable) -> bool:
        if isinstance(x, Tensor) and isinstance(y, Tensor):
            return x.dtype == y.dtype and x.type.admits(y.type.shape)
        return x.type == y.type

    return len(ones) == len(others) and all(map(is_alike, ones, others))


def fit_loop(op: Loop, count: Tensor, *operands: Tensor) -> bool:
    """Whether the body has what the Op's counts say, and gives states like those that it gets."""
    inputs, outputs = op.body.inputs, op.body.outputs
    if op.state_count + op.sequence_count > len(inputs) or op.state_count + op.has_stop > len(outputs):
        return False
    next_states, _, stop = op.split_outputs(outputs)
    return (
        len(operands) == len(inputs)
        and _are_alike(op.split_inputs(inputs).states, next_states)
        and matches("dense*", op.split_inputs(inputs).sequences)
        and matches("integer*", stop)
        and not (op.has_stop and op.backwards)
    )


def fit_branch(op: Branch, condition: Tensor, *operands: Tensor) -> bool:
    """Whether both bodies take these operands, and give the same types."""
    if_true, if_false = op.bodies
    takes_them = _types(if_true.inputs) == _types(if_false.inputs) == _types(operands)
    return takes_them and _types(if_true.outputs) == _types(if_false.outputs)
