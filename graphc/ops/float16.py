"""Lets a function that is made of several Ops treat float16 as a single Op does."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from graphc.graph.dtypes import arithmetic_dtype, float_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise.math import cast

_Parameters = ParamSpec("_Parameters")
_Results = TypeVar("_Results")


def rounded_once(function: Callable[_Parameters, _Results]) -> Callable[_Parameters, _Results]:
    """Makes `function` work in float32 on float16 tensors, and round only its results.

    Intermediate counts and sums would overflow in float16. If an argument is wider, the results stay wide.
    """

    @functools.wraps(function)
    def widening(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Results:
        tensors = [x for x in (*arguments, *options.values()) if isinstance(x, Tensor)]
        if all(x.dtype != "float16" for x in tensors):
            return function(*arguments, **options)
        results = function(*map(_widened, arguments), **{name: _widened(x) for name, x in options.items()})
        is_narrow = {x.dtype for x in tensors if x.dtype in float_dtypes} == {"float16"}
        return _rounded(results) if is_narrow else results

    return widening


def _widened(x: object) -> Any:
    return cast(x, arithmetic_dtype(x.dtype)) if isinstance(x, Tensor) else x


def _rounded(results: Any) -> Any:
    if isinstance(results, list | tuple):
        return type(results)(map(_rounded, results))
    return cast(results, "float16") if results.dtype == "float32" else results
