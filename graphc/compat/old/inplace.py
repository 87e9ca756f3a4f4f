"""`theano.tensor.inplace`. These overwrite nothing, since the compiler decides what is done in place."""

from collections.abc import Callable

from graphc import tensor as T
from graphc.graph.annotations import TensorLike
from graphc.graph.tensor import Tensor

_NAMES = """abs_ add and_ arccos arccosh arcsin arcsinh arctan arctan2 arctanh ceil chi2sf conj cos cosh
    deg2rad eq erf erfc erfcinv erfcx erfinv exp exp2 expm1 floor gamma gammaln ge gt i0 i1 int_div inv
    invert iv j0 j1 jv le log log10 log1p log2 lt maximum minimum mod mul neg neq or_ pow psi rad2deg
    round_half_away_from_zero round_half_to_even second sgn sin sinh sqr sqrt sub tan tanh tri_gamma
    true_div trunc xor"""


def _in_dtype_of_first(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, *others: T.cast(function(x, *others), T.as_tensor_variable(x).dtype)


def transpose_inplace(x: TensorLike) -> Tensor:
    """`x` with its axes reversed."""
    return T.transpose(x)


_FUNCTIONS = {f"{name}_inplace": _in_dtype_of_first(getattr(T, name)) for name in _NAMES.split()}
globals().update(_FUNCTIONS)
__all__ = ["transpose_inplace", *_FUNCTIONS]
