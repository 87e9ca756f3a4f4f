"""`sort` and `argsort`, whose axis may be a variable."""

import functools
from collections.abc import Callable

from graphc import tensor as T
from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.tensor import Tensor
from graphc.ifelse import ifelse
from graphc.ops.control.checks import checked
from graphc.ops.shapes.create import known_value

__all__ = ["argsort", "sort"]


def _along_any_axis(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(function, assigned=("__name__", "__doc__"))
    def along(
        a: TensorLike, axis: IntLike | None = -1, kind: str = "quicksort", order: None = None
    ) -> Tensor:
        if not isinstance(axis, Tensor) or known_value(axis) is not None:
            return function(a, axis, kind, order)
        a = T.as_tensor_variable(a)
        a = checked(a, (-a.ndim <= axis) & (axis < a.ndim), "The axis to sort is out of range.")
        result = function(a, 0, kind, order)
        for other in range(1, a.ndim):
            result = ifelse(T.eq(axis % a.ndim, other), function(a, other, kind, order), result)
        return result

    return along


sort, argsort = _along_any_axis(T.sort), _along_any_axis(T.argsort)
