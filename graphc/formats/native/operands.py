"""What the operands of an Op must be.

An Op that only graphc's own functions apply trusts them for ranks and dtypes, and its native code would read
out of bounds on others. A file can apply any Op to anything, so each node is first held against its Op's row.
"""

from collections.abc import Callable, Sequence
from typing import Any

from graphc.graph.dtypes import discrete_dtypes, float_dtypes
from graphc.graph.tensor import Tensor
from graphc.loops.branch import Branch
from graphc.loops.loop import Loop
from graphc.ops.indexing.selection import ARRAY, INTEGER, Pattern
from graphc.ops.random.draw import Draw


def _tensor(dtypes: Sequence[str] | None = None, ndim: int | None = None) -> Callable[[Any], bool]:
    return lambda x: isinstance(x, Tensor) and (not dtypes or x.dtype in dtypes) and ndim in (None, x.ndim)


_WORDS: dict[str, Callable[[Any], bool]] = {
    "any": lambda x: True,
    "tensor": _tensor(),
    "scalar": _tensor(ndim=0),
    "vector": _tensor(ndim=1),
    "matrix": _tensor(ndim=2),
    "float": _tensor(float_dtypes),
    "float64": _tensor(["float64"]),
    "index": _tensor(discrete_dtypes),
    "integer": _tensor(discrete_dtypes, 0),
    "integers": _tensor(discrete_dtypes, 1),
    "state": lambda x: _tensor(["uint64"])(x) and x.type.shape == (2,),
}


def matches(signature: str, operands: Sequence[Any]) -> bool:
    """Whether there is an operand for each word of `signature`. A last word with a * takes any number."""
    words = signature.split()
    if signature.endswith("*"):
        words[-1:] = [words[-1][:-1]] * (len(operands) - len(words) + 1)
    return len(words) == len(operands) and all(_WORDS[word](x) for word, x in zip(words, operands))


def have_one_rank(*operands: Any) -> bool:
    """Whether all have as many axes."""
    return len({x.ndim for x in operands}) == 1


def are_axes(axes: Sequence[int] | None, x: Any) -> bool:
    """Whether `axes` is None, or distinct axes of `x`."""
    return axes is None or (len(set(axes)) == len(axes) and all(axis < x.ndim for axis in axes))


def fit_key(pattern: Pattern, operands: Sequence[Any]) -> bool:
    """Whether these are the operands of an index of `pattern`."""
    is_array = []
    for entry in pattern:
        is_array += (
            [False] * sum(entry)
            if isinstance(entry, tuple)
            else {INTEGER: [False], ARRAY: [True]}.get(entry, [])
        )
    return is_array == [x.ndim > 0 for x in operands]


def fit_draw(op: Draw, state: Any, *operands: Any) -> bool:
    """Whether these are the parameters of the distribution, and then extents."""
    parameters, extents = operands[: op.count], operands[op.count :]
    word = {"integers": "index", "binomial": "float64", "poisson": "float64"}.get(op.distribution, "float")
    is_alike = word == "index" or len({x.dtype for x in parameters}) == 1
    return matches(f"{word} " * op.count, parameters) and is_alike and matches("integer*", extents)


def _types(variables: Sequence[Any]) -> list[Any]:
    return [x.type for x in variables]


def _are_alike(ones: Sequence[Any], others: Sequence[Any]) -> bool:
    """Whether the types agree but for extents that one side leaves free, which a run checks."""

    def is_alike(x: Any, y: Any) -> bool:
        if isinstance(x, Tensor) and isinstance(y, Tensor):
            return x.dtype == y.dtype and x.type.admits(y.type.shape)
        return bool(x.type == y.type)

    return len(ones) == len(others) and all(map(is_alike, ones, others))


def fit_loop(op: Loop, count: Any, *operands: Any) -> bool:
    """Whether the body has what the Op's counts say, and gives states like those that it gets."""
    inputs, outputs = op.body.inputs, op.body.outputs
    if op.state_count + op.sequence_count > len(inputs) or op.state_count + op.has_stop > len(outputs):
        return False
    next_states, _, stop = op.split_outputs(outputs)
    return (
        len(operands) == len(inputs)
        and _are_alike(op.split_inputs(inputs).states, next_states)
        and matches("tensor*", op.split_inputs(inputs).sequences)
        and matches("integer*", stop)
        and not (op.has_stop and op.backwards)
    )


def fit_branch(op: Branch, condition: Any, *operands: Any) -> bool:
    """Whether both bodies take these operands, and give the same types."""
    if_true, if_false = op.bodies
    takes_them = _types(if_true.inputs) == _types(if_false.inputs) == _types(operands)
    return takes_them and _types(if_true.outputs) == _types(if_false.outputs)
