"""Where a call or an operator means one thing in Theano and another in NumPy: finds which, or refuses it."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec

import numpy as np

from graphc.graph.dialect import is_theano_code, is_traced_caller
from graphc.graph.origin import at_users_line, is_own
from graphc.graph.tensor import Tensor
from graphc.ops.indexing.subtensor import is_shape

_Parameters = ParamSpec("_Parameters")


def _is_numpys(parameter: inspect.Parameter, value: object) -> bool:
    """Whether the argument at the position of one of Theano's parameters is meant for one of NumPy's."""
    if parameter.name in ("keepdims", "ddof"):  # NumPy has `out` or `dtype` there.
        return value is None or isinstance(value, str | type | np.dtype) or getattr(value, "ndim", 0) > 0
    if parameter.name == "mode":  # `decimals` or `out`
        return value is not parameter.default and not isinstance(value, str)
    if parameter.name == "ndim":  # `order`
        return isinstance(value, str)
    return parameter.name in ("a_min", "a_max") and value is None


def numpys_function(
    function: Callable[..., object], arguments: Sequence[object], options: Mapping[str, object]
) -> Any:
    """One of NumPy's functions, on arguments among which is a variable."""
    from graphc.array_functions.dispatch import array_function  # noqa: PLC0415  (so that importing graphc stays quick)

    return array_function(function, arguments, options)


def numpys_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[object], options: Mapping[str, object]
) -> Any:
    """The same for a ufunc, or a method of one."""
    from graphc.array_functions.dispatch import array_ufunc  # noqa: PLC0415

    return array_ufunc(ufunc, method, inputs, options)


def with_numpys_arguments(
    function: Callable[_Parameters, Tensor], numpy_name: str | None = None
) -> Callable[_Parameters, Tensor]:
    """`function`, which hands a call with NumPy's arguments to NumPy's function, by default of its name."""
    signature = inspect.signature(function)

    def is_meant_for_numpy(arguments: Sequence[object], options: Mapping[str, object]) -> bool:
        try:
            given = signature.bind(*arguments, **options).arguments
        except TypeError:
            return True
        checked = [name for name in given if name not in options or name in ("a_min", "a_max")]
        return any(_is_numpys(signature.parameters[name], given[name]) for name in checked)

    @functools.wraps(function)
    def either(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> Tensor:
        if is_traced_caller() or is_meant_for_numpy(arguments, options):
            return numpys_function(getattr(np, numpy_name or function.__name__), arguments, options)
        return function(*arguments, **options)

    return either


def not_in_place(method: Callable[_Parameters, Tensor], way_out: str) -> Callable[_Parameters, Tensor]:
    """A method whose namesake in NumPy changes the array. A traced function would lose its effect."""

    @functools.wraps(method)
    def guarded(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> Tensor:
        if is_traced_caller():
            raise TypeError(f"A traced array cannot be changed. Write x = {way_out}.{at_users_line()}")
        return method(*arguments, **options)

    return guarded


def refuse_joining_shapes(x: Tensor, other: object) -> None:
    """`x.shape + (1,)` joins tuples in NumPy, and adds vectors in Theano."""
    is_ambiguous = is_shape(x) and (isinstance(other, tuple) or is_shape(other))
    # Two frames up is the code that wrote the operator.
    if is_ambiguous and not (is_own(sys._getframe(2)) or is_theano_code()):
        raise TypeError(
            "A shape is a vector, not a tuple, so + on it is ambiguous. To join, write (*x.shape, 1). "
            "To add, call tensor.add."
        )


def refuse_matrix_product(x: Tensor, other: object) -> None:
    """`x * np.matrix(...)` multiplies matrices in NumPy, and elements in Theano."""
    if isinstance(other, np.matrix) and x.ndim and not is_theano_code():
        raise TypeError(
            "* with an np.matrix is ambiguous. For the matrix product, write @. "
            "To multiply elements, pass np.asarray(matrix)."
        )
