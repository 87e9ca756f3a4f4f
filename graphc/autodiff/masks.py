"""What a `switch` or an index does not select adds nothing to a derivative.

The derivative of such an element is 0. But it goes on to meet the slopes of what computed the element, and
those may be infinite or NaN just there. So each derivative carries a *mask* of what was selected, and a NaN
that arises outside the mask is set back to 0. A 0 that no selection made hides nothing.
"""

import contextlib
import enum
import functools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from graphc.autodiff.paths import Step, is_float
from graphc.config import config
from graphc.graph.basic import Variable
from graphc.graph.op import Op
from graphc.graph.tensor import Tensor
from graphc.ops.control.checks import Check
from graphc.ops.control.conditional import ifelse
from graphc.ops.control.gradient_control import ViewOp
from graphc.ops.convert import constant
from graphc.ops.elemwise import math
from graphc.ops.elemwise.masking import mask_nan
from graphc.ops.elemwise.op import Elemwise, sum_broadcast
from graphc.ops.indexing.subtensor import IncSubtensor, Subtensor
from graphc.ops.layers.moments import Moments
from graphc.ops.linalg.base import MatrixOp
from graphc.ops.linalg.norms import Norm
from graphc.ops.linalg.products import MaskedProduct, Product
from graphc.ops.matching import operands_of
from graphc.ops.reductions import reduce
from graphc.ops.reductions.cumulative import CumOp
from graphc.ops.reductions.softmax import Normalization
from graphc.ops.reductions.sorting import TopK
from graphc.ops.shapes.broadcast import BroadcastTo
from graphc.ops.shapes.create import Alloc, uniform_value
from graphc.ops.shapes.join import Join, MakeVector, Split
from graphc.ops.shapes.shape import DimShuffle, Reshape, SpecifyShape, StaticShape, shape_padright
from graphc.ops.windows.convolution.ops import ConvolutionOp
from graphc.ops.windows.pooling.ops import Pool


class Zeros(enum.Enum):
    """Masks for where no tensor tells what was selected, so that the derivative's own zeros must."""

    #: Those that it has now, as behind a matrix product.
    PRESENT = enum.auto()
    #: Also all that arise further on. A masked derivative is differentiated under this mask.
    ALL = enum.auto()


#: A bool tensor that broadcasts against the derivative. None says that every element is selected.
Mask = Tensor | Zeros | None

#: These only move or add elements. Their derivative of a mask is the next mask.
_MOVING = Alloc | BroadcastTo | DimShuffle | Reshape | SpecifyShape | StaticShape | reduce.Sum
_MOVING |= IncSubtensor | Join | MakeVector | Split | Subtensor
_CHOICES = {"switch", "maximum", "minimum", "relu", "mask_nan"}
#: The slopes of these are finite wherever their values are, so the gradient's zeros are mask enough.
_REGULAR = {
    "mul",
    "sqr",
    "abs",
    "exp",
    "expm1",
    "sin",
    "cos",
    "tanh",
    "sigmoid",
    "softplus",
    "centred_product",
}

_seed_mask: ContextVar[Mask] = ContextVar("seed_mask", default=None)
#: The mask of the seeds: not None while an Op differentiates a graph of its own for a masked derivative.
seed_mask = _seed_mask.get


@contextlib.contextmanager
def _seeds_masked(mask: Mask) -> Iterator[None]:
    token = _seed_mask.set(mask)
    try:
        yield
    finally:
        _seed_mask.reset(token)


def union(masks: Sequence[Mask]) -> Mask:
    """The mask of a sum, from those of its terms."""
    if any(mask is None for mask in masks):
        return None
    tensors = list(dict.fromkeys(mask for mask in masks if isinstance(mask, Tensor)))
    return (
        functools.reduce(math.or_, tensors) if all(isinstance(m, Tensor) for m in masks) else loosened(masks)
    )


def loosened(masks: Sequence[Mask]) -> Zeros | None:
    """The mask of what depends on derivatives with these masks in any way."""
    if any(mask is Zeros.ALL for mask in masks):
        return Zeros.ALL
    return None if all(mask is None for mask in masks) else Zeros.PRESENT


def _selects(op: Op) -> bool:
    """Whether some elements of the Op's operands may have no effect on its results."""
    if isinstance(op, Elemwise):
        return op.scalar_op.name in _CHOICES
    if isinstance(op, IncSubtensor):
        return op.set_instead_of_inc
    inner = (node.op for body in getattr(op, "bodies", ()) for node in body.nodes)
    return isinstance(op, Subtensor | Split | TopK | Pool | reduce.Max | reduce.Min) or any(
        map(_selects, inner)
    )


def pull_back(step: Step, gradients: list[Any], masks: list[Mask]) -> tuple[Sequence[Variable], list[Mask]]:
    """`L_op` of a step, and the mask of each result. `masks` are those of the gradients that are not zero."""
    op, inputs = step.op, step.inputs
    if isinstance(op, Elemwise) and is_float(step.outputs[0]) and not isinstance(op, math.Cast):
        return _through_elemwise(op, step, gradients[0], masks[0])
    loose = Zeros.ALL if isinstance(op, MaskedProduct) else loosened(masks)
    if loose is None and not _selects(op):
        return op.L_op(inputs, step.outputs, gradients), [None] * len(inputs)
    with _seeds_masked(loose or Zeros.PRESENT):
        terms = (
            op.L_op(inputs, step.outputs, gradients) if loosened(masks) is None else _masked(step, gradients)
        )
    if isinstance(op, ViewOp | Check | math.Cast):
        return terms, [masks[0]] * len(inputs)
    if isinstance(op, _MOVING) and loose is not Zeros.ALL:
        selected = [_as_tensor(*parts) for parts in zip(masks, gradients, step.outputs)]
        return terms, list(map(_as_mask, op.L_op(inputs, step.outputs, selected)))
    return terms, [loose or Zeros.PRESENT] * len(inputs)


def push_forward(step: Step, tangents: list[Any], masks: list[Mask]) -> tuple[Sequence[Variable], Mask]:
    """`R_op` of a step, and the mask of its results."""
    op = step.op
    moving = [mask for mask, tangent in zip(masks, tangents) if tangent is not None]
    if isinstance(op, Elemwise) and is_float(step.outputs[0]):
        found: list[Mask] = []

        def finish(position: int, term: Tensor) -> Tensor:
            # Forward, a NaN beside a regular slope belongs to a value that is not finite itself.
            term, mask = _finished(
                op, term, tangents[position], masks[position], op.scalar_op.name in _REGULAR
            )
            found.append(mask)
            return term

        return op.tangents(step.inputs, tangents, finish), union(found) if found else None
    pads = isinstance(op, _MOVING) and any(tangent is None for tangent in tangents[op.data_inputs])
    loose = loosened(moving) or (
        Zeros.PRESENT if pads or (_selects(op) and not isinstance(op, _MOVING)) else None
    )
    with _seeds_masked(loose):
        return op.R_op(step.inputs, tangents), loose


def _as_tensor(mask: Mask, gradient: Variable, output: Tensor) -> Variable:
    """A mask as a bool tensor in the shape of `output`. A gradient that is no tensor stays as it is."""
    if not isinstance(gradient, Tensor):
        return gradient
    if isinstance(mask, Zeros):
        return math.neq(gradient, 0)
    return math.fill(output, constant(uniform_value(gradient) != 0) if mask is None else mask)


def _as_mask(counts: Variable) -> Mask:
    return math.cast(counts, "bool") if isinstance(counts, Tensor) else Zeros.PRESENT


def _through_elemwise(op: Elemwise, step: Step, g: Tensor, mask: Mask) -> tuple[list[Variable], list[Mask]]:
    found: list[Mask] = [None] * len(step.inputs)
    if op.scalar_op is mask_nan.scalar_op:
        return op.L_op(step.inputs, step.outputs, [g]), [Zeros.ALL] * len(found)

    def finish(position: int, term: Tensor) -> Tensor:
        term, own = _finished(op, term, g, mask)
        x = step.inputs[position]
        found[position] = _as_mask(sum_broadcast(own, x)) if isinstance(own, Tensor) else own
        return term

    return op.gradient_terms(g, step.outputs[0], step.inputs, finish), found


def _finished(
    op: Elemwise, term: Tensor, g: Tensor, mask: Mask, is_safe: bool = False
) -> tuple[Tensor, Mask]:
    """`term`, which is `g` times a slope of `op`, without NaN outside `mask`; and its own mask."""
    mask = math.neq(g, 0) if mask is Zeros.PRESENT else mask
    choice = _choice(term)
    if mask is not None and not is_safe and _may_spoil(term, g):
        is_exact = isinstance(mask, Tensor) and op.scalar_op.name not in _REGULAR
        term = mask_nan(term, mask if is_exact else g)
    if choice is None or mask is Zeros.ALL:
        return term, mask
    return term, choice if mask is None else mask & choice


def _choice(term: Tensor) -> Tensor | None:
    """Where a `switch` between something and 0 takes the former."""
    for condition, a, b in [operands] if (operands := operands_of(term, math.switch)) else []:
        if uniform_value(b) == 0:
            return math.cast(condition, "bool")
        if uniform_value(a) == 0:
            return math.eq(condition, 0)
    return None


def _may_spoil(term: Tensor, g: Tensor) -> bool:
    """Whether `term` may be NaN where `g` is 0."""
    if term is g or _is_plain_factor(term) or uniform_value(term) == 0:
        return False
    if operands := operands_of(term, math.switch):
        return any(_may_spoil(x, g) for x in operands[1:])
    if operands := operands_of(term, math.divide):
        return _may_spoil(operands[0], g) or not _is_plain_factor(operands[1])
    operands = operands_of(term, math.neg) or operands_of(term, math.mul)
    return not operands or any(_may_spoil(x, g) for x in operands)


def _is_plain_factor(x: Tensor) -> bool:
    value = uniform_value(x)
    return value is not None and bool(np.isfinite(value) and value != 0)


def _masked(step: Step, gradients: list[Variable]) -> Sequence[Variable]:
    """`L_op` of an Op that is not elementwise, for gradients whose zeros stand for what was not selected."""
    op, inputs, outputs = step.op, step.inputs, step.outputs
    g = gradients[0]
    if isinstance(op, Product):
        return op.masked_gradients(g, outputs[0], *inputs)
    if isinstance(op, ConvolutionOp):
        cleaned = [_cleaned(x, g, outputs[0]) for x in inputs[:2]]
        return op.L_op([*cleaned, *inputs[2:]], outputs, gradients)
    if isinstance(op, CumOp) and op.mode == "mul":
        # The factors behind the last product that counts are taken for 1.
        counts = CumOp(op.axis, "add", not op.reverse)(math.neq(g, 0)) > 0
        factors = math.switch(counts | _is_finite(outputs[0]), inputs[0], 1)
        return op.L_op([factors], [op(factors)], gradients)
    if op.is_elementwise:
        terms = op.L_op([math.fill(outputs[0], x) for x in inputs], outputs, gradients)
        return [sum_broadcast(_without_nan(term, gradients, ()), x) for term, x in zip(terms, inputs)]
    terms = op.L_op(inputs, outputs, gradients)
    if isinstance(op, reduce.Reduction) and not isinstance(op, reduce.Sum):
        return [_without_nan(terms[0], [op.spread(g, inputs[0])], ())]
    if isinstance(op, Normalization | Moments | Norm):
        axes = op.axes_of(inputs[0]) if isinstance(op, Normalization) else ()
        return [_without_nan(terms[0], gradients, axes), *terms[1:]]
    if isinstance(op, MatrixOp) and (stack := inputs[0].ndim - 2):
        counts = [reduce.any(g, range(stack, g.ndim)) for g in gradients if isinstance(g, Tensor)]
        return [
            _without_nan(term, [shape_padright(c, term.ndim - stack) for c in counts], ()) for term in terms
        ]
    return terms


def _cleaned(x: Tensor, g: Tensor, output: Tensor) -> Tensor:
    """An operand of a convolution, with 0 for what is not finite if no window that holds such is selected."""
    is_selected = reduce.any(math.neq(g, 0) & ~_is_finite(output))
    cleaned = math.switch(is_selected | _is_finite(x), x, 0)
    # A GPU would rather do that work than wait for the answer.
    return ifelse(reduce.all(_is_finite(x)), x, cleaned) if config.device == "cpu" else cleaned


def _without_nan(term: Variable, gradients: Sequence[Variable], axes: Sequence[int]) -> Variable:
    """`term`, without NaN where all `gradients` are 0 along `axes`."""
    if not is_float(term):
        return term
    counts = [
        reduce.any(g, axes, keepdims=True) if axes else math.neq(g, 0)
        for g in gradients
        if isinstance(g, Tensor)
    ]
    return mask_nan(term, math.or_(*counts))


def _is_finite(x: Tensor) -> Tensor:
    return abs(x) < np.inf
