"""The functions that share a name with one of NumPy's, and would silently misread its arguments."""

from typing import Any

from graphc.graph.dtypes import integer_dtypes
from graphc.methods.habits import with_numpys_arguments
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.reductions import reduce

var, std = with_numpys_arguments(reduce.var), with_numpys_arguments(reduce.std)
round = with_numpys_arguments(math.round)
# Pickles find a function by its module.
var.__module__ = std.__module__ = round.__module__ = __name__


class _Identity(Elemwise):
    """`tensor_copy`, but it refuses what NumPy's `identity` takes: the side of a matrix."""

    def __call__(self, *inputs: object, **options: Any) -> Any:
        if any(x.ndim == 0 and x.dtype in integer_dtypes for x in map(as_tensor_variable, inputs[:1])):
            raise TypeError("identity of an integer is ambiguous. Use eye for a matrix, or tensor_copy.")
        return math.identity(*inputs, **options)


identity: Elemwise = _Identity(math.identity.scalar_op)
identity.__doc__ = """`identity(x)` is a new variable that equals `x`. For the identity matrix, call `eye`.

Raises
------
TypeError
    If `x` is an integer scalar, which NumPy would take for the side of a matrix. `tensor_copy` accepts one.
"""
