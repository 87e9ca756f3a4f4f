"""Lets a function that builds a graph also be called on arrays."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from graphc.graph.basic import Constant, Variable
from graphc.graph.dialect import is_tracing
from graphc.graph.evaluate import Evaluator
from graphc.ops.convert import holds_variables

_Parameters = ParamSpec("_Parameters")


def evaluated(result: object) -> Any:
    """The value of a variable that is made of constants, or of each in a tuple. NumPy computes it."""
    if isinstance(result, tuple):
        return tuple(map(evaluated, result))
    if not isinstance(result, Variable) or not _is_constant(result):
        return result
    return Evaluator([], [result])([])[0].copy()


def _is_constant(result: Variable) -> bool:
    # It stops at the first input, so that it is quick for a large graph too.
    pending, seen = [result], {result}
    while pending:
        if (x := pending.pop()).owner is None and not isinstance(x, Constant):
            return False
        new = [operand for operand in (x.owner.inputs if x.owner else ()) if operand not in seen]
        pending += new
        seen.update(new)
    return True


def also_on_arrays(build: Callable[_Parameters, object]) -> Callable[_Parameters, Any]:
    """`build`, which gives arrays for arrays, unless a function is being traced."""

    @functools.wraps(build)
    def call(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> object:
        result = build(*arguments, **options)
        is_symbolic = is_tracing() or holds_variables([*arguments, *options.values()])
        return result if is_symbolic else evaluated(result)

    return call
