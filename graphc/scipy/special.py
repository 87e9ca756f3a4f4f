"""The functions of `scipy.special`, for arrays and for variables."""

from typing import Any

import numpy as np
import scipy.special

from graphc.array_functions.special import FORMULAS
from graphc.array_functions.table import ArrayLike, as_operand, floating
from graphc.graph.annotations import Axes, TensorLike
from graphc.graph.tensor import Tensor
from graphc.nn import activations
from graphc.nn.activations import logsumexp
from graphc.numpy._namespace import from_ufunc
from graphc.ops.concrete import also_on_arrays
from graphc.ops.elemwise import special

_functions = {name: from_ufunc(getattr(scipy.special, name), __name__) for name in FORMULAS}
_functions["digamma"] = _functions["psi"]
globals().update(_functions)
__all__ = ["log_softmax", "logsumexp", "multigammaln", "polygamma", "softmax", *_functions]


def softmax(x: TensorLike, axis: Axes = None) -> Tensor:
    """`nn.softmax`, by default over all axes."""
    return activations.softmax(x, axis)


def log_softmax(x: TensorLike, axis: Axes = None) -> Tensor:
    """`nn.log_softmax`, by default over all axes."""
    return activations.log_softmax(x, axis)


@also_on_arrays
def polygamma(n: ArrayLike, x: ArrayLike) -> Tensor:
    """The derivative of `digamma` of the whole order `n`."""
    return special.polygamma(as_operand(n), floating(as_operand(x)))


@also_on_arrays
def multigammaln(a: ArrayLike, d: int) -> Tensor:
    """The logarithm of the gamma function of `d` dimensions."""
    x = floating(as_operand(a))
    terms = special.gammaln(x[..., None] - np.arange(d, dtype=x.dtype) / 2)
    return terms.sum(-1) + np.asarray(d * (d - 1) / 4 * np.log(np.pi), x.dtype)


def __getattr__(name: str) -> Any:
    raise AttributeError(
        f"graphc.scipy.special has no {name!r}. Its __all__ lists the functions that it has."
    )
