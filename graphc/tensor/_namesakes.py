"""The functions that share a name with one of NumPy's, and would silently misread its arguments."""

from typing import Any

from graphc.graph.dtypes import integer_dtypes
from graphc.methods.habits import with_numpys_arguments
from graphc.ops.elemwise import math
from graphc.ops.reductions import reduce
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise.op import Elemwise

var, std, round = map(with_numpys_arguments, (reduce.var, reduce.std, math.round))
# Pickles find a function by its module.
var.__module__ = std.__module__ = round.__module__ = __name__


class _Identity(Elemwise):
    """A copy of a tensor. It refuses what NumPy's `identity` takes: the side of a matrix."""

    def __call__(self, *inputs: Any, return_list: bool = False, **options: Any) -> Any:
        if any(x.ndim == 0 and x.dtype in integer_dtypes for x in map(as_tensor_variable, inputs[:1])):
            raise TypeError("identity of an integer is ambiguous. Use eye for a matrix, or tensor_copy.")
        return math.identity(*inputs, return_list=return_list, **options)


identity = _Identity(math.identity.scalar_op)
