"""Where a call or an operator means one thing in Theano and another in NumPy: finds which, or refuses it."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphc.graph.dialect import is_theano_code
from graphc.graph.late import late
from graphc.graph.origin import is_own

if TYPE_CHECKING:
    from graphc.graph.tensor import Tensor

_signature = functools.cache(inspect.signature)


def _is_numpys(parameter: inspect.Parameter, value: object) -> bool:
    """Whether the argument at the position of one of Theano's parameters is meant for one of NumPy's."""
    if parameter.name in ("keepdims", "ddof"):  # NumPy has `out` or `dtype` there.
        return value is None or isinstance(value, str | type | np.dtype) or getattr(value, "ndim", 0) > 0
    if parameter.name == "mode":  # `decimals` or `out`
        return value is not parameter.default and not isinstance(value, str)
    if parameter.name == "ndim":  # `order`
        return isinstance(value, str)
    return parameter.name in ("a_min", "a_max") and value is None


def call_either(
    theanos: Callable[..., Any], numpy_name: str, arguments: Sequence[object], options: Mapping[str, object]
) -> Any:
    """Calls `theanos` if the arguments are of its kinds, and else NumPy's function."""
    signature = _signature(theanos)
    try:
        given = signature.bind(*arguments, **options).arguments
    except TypeError:
        return late.array_function(getattr(np, numpy_name), arguments, options)
    checked = [name for name in given if name not in options or name in ("a_min", "a_max")]
    if any(_is_numpys(signature.parameters[name], given[name]) for name in checked):
        return late.array_function(getattr(np, numpy_name), arguments, options)
    return theanos(*arguments, **options)


def with_numpys_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which now also takes the arguments of NumPy's function of its name."""

    @functools.wraps(function)
    def either(*arguments: object, **options: object) -> Any:
        return call_either(function, function.__name__, arguments, options)

    return either


def refuse_joining_shapes(x: Tensor, other: object) -> None:
    """`x.shape + (1,)` joins tuples in NumPy, and adds vectors in Theano."""
    is_ambiguous = late.is_shape(x) and (isinstance(other, tuple) or late.is_shape(other))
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
