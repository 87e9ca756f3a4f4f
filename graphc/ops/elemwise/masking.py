"""The Op with which differentiation keeps a NaN in an unselected branch out of the gradient."""

import numpy as np

from graphc import ir
from graphc.graph.tensor import Tensor
from graphc.ir import Expr
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import elemwise
from graphc.ops.elemwise.typing_rules import Typed


def _typing(term: str, selected: str) -> Typed:
    return (term, "bool"), term


def _reference(term: np.ndarray, selected: np.ndarray) -> np.ndarray:
    return np.where(selected | (term == term), term, 0)


def _element(term: Expr, selected: Expr) -> Expr:
    return ir.select(selected | ir.equal(term, term), term, 0)


def _partial(g: Tensor, z: Tensor, term: Tensor, selected: Tensor) -> Tensor:
    is_kept = math.neq(selected, 0) | ~math.isnan(term)
    return mask_nan(math.switch(is_kept, g, 0), selected)


mask_nan = elemwise("mask_nan", _typing, _reference, _element, _partial, None)
mask_nan.__doc__ = """`mask_nan(term, selected)` is `term`, but 0 where that is NaN and `selected` is 0.

It changes no number, so its derivative is right even where `selected` is a gradient that is 0 only by chance.
"""
