"""The functions of `scipy.special`, for arrays and for variables."""

from typing import Any

import scipy.special

from graphc.array_functions.special import FORMULAS
from graphc.graph.annotations import Axes, TensorLike
from graphc.graph.tensor import Tensor
from graphc.nn import activations
from graphc.nn.activations import logsumexp
from graphc.numpy._namespace import from_ufunc

_functions = {name: from_ufunc(getattr(scipy.special, name), __name__) for name in FORMULAS}
_functions["digamma"] = _functions["psi"]
globals().update(_functions)
__all__ = ["log_softmax", "logsumexp", "softmax", *_functions]


def softmax(x: TensorLike, axis: Axes = None) -> Tensor:
    """`nn.softmax`, by default over all axes."""
    return activations.softmax(x, axis)


def log_softmax(x: TensorLike, axis: Axes = None) -> Tensor:
    """`nn.log_softmax`, by default over all axes."""
    return activations.log_softmax(x, axis)


def __getattr__(name: str) -> Any:
    raise AttributeError(
        f"graphc.scipy.special has no {name!r}. Its __all__ lists the functions that it has."
    )
