"""What a `switch` or an index does not select adds nothing to a derivative.

Take `switch(x > 0, sqrt(x), 0)` at x = -1. The gradient that reaches `sqrt(x)` is 0, but the slope of `sqrt`
is NaN there, and 0 times NaN is NaN. So each derivative carries a *mask* of the elements that were selected,
and a NaN that arises outside the mask is set back to 0. A 0 that does not come from a selection hides no NaN.
"""

import contextlib
import enum
import functools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TypeAlias

import numpy as np

from graphc.autodiff.paths import Step, is_continuous
from graphc.config import config
from graphc.graph.basic import Variable, typed_as_tensors
from graphc.graph.op import Op
from graphc.graph.tensor import Tensor, TensorOrVariable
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
from graphc.ops.shapes.rearrange import Roll
from graphc.ops.shapes.shape import DimShuffle, Reshape, SpecifyShape, StaticShape, shape_padright
from graphc.ops.windows.convolution.ops import ConvolutionOp
from graphc.ops.windows.pooling.ops import Pool


class Zeros(enum.Enum):
    """Masks that are given by the derivative itself: an element that is 0 counts as not selected."""

    #: The zeros that it has now. This is the mask behind a matrix product.
    PRESENT = enum.auto()
    #: Those, and all that arise further on. A masked derivative is differentiated under this mask.
    ALL = enum.auto()


#: A bool tensor that broadcasts against the derivative. None says that every element is selected.
Mask: TypeAlias = Tensor | Zeros | None
#: The gradient for each input of a step, and the mask of each.
_Terms: TypeAlias = tuple[Sequence[Variable], list[Mask]]

#: These only move or add elements. So their gradient rule, applied to a mask, gives the next mask.
_RESHAPING = Alloc | BroadcastTo | DimShuffle | Reshape | SpecifyShape | StaticShape
_MOVING = _RESHAPING | reduce.Sum | IncSubtensor | Join | MakeVector | Roll | Split | Subtensor
_CHOICES = {"switch", "maximum", "minimum", "relu", "mask_nan"}
#: The slopes of these are finite wherever their values are, so the gradient's zeros are mask enough.
_REGULAR = {"mul", "sqr", "abs", "centred_product"}
_REGULAR |= {"exp", "expm1", "sin", "cos", "tanh", "sigmoid", "softplus"}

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
    tensors = [mask for mask in masks if isinstance(mask, Tensor)]
    if len(tensors) < len(masks):
        return loosened(masks)
    return functools.reduce(math.or_, dict.fromkeys(tensors))


def loosened(masks: Sequence[Mask]) -> Zeros | None:
    """A mask that is safe for any function of derivatives with these masks."""
    if any(mask is Zeros.ALL for mask in masks):
        return Zeros.ALL
    return None if all(mask is None for mask in masks) else Zeros.PRESENT


def _selects(op: Op) -> bool:
    """Whether some elements of the Op's operands may have no effect on its results."""
    if isinstance(op, Elemwise):
        return op.scalar_op.name in _CHOICES
    if isinstance(op, IncSubtensor):
        return op.set_instead_of_inc
    if isinstance(op, Subtensor | Split | TopK | Pool | reduce.Max | reduce.Min):
        return True
    return any(_selects(node.op) for body in getattr(op, "bodies", ()) for node in body.nodes)


def pull_back(step: Step, gradients: list[Tensor], masks: list[Mask]) -> _Terms:
    """`L_op` of a step, and the mask of each result. `masks` are those of the gradients that are not zero."""
    op, inputs = step.op, step.inputs
    if isinstance(op, Elemwise) and is_continuous(step.outputs[0]) and not isinstance(op, math.Cast):
        return _through_elemwise(op, step, gradients[0], masks[0])
    loose = Zeros.ALL if isinstance(op, MaskedProduct) else loosened(masks)
    if loose is None and not _selects(op):
        return op.L_op(inputs, step.outputs, gradients), [None] * len(inputs)
    is_masked = loosened(masks) is not None
    with _seeds_masked(loose or Zeros.PRESENT):
        terms = _masked(step, gradients) if is_masked else op.L_op(inputs, step.outputs, gradients)
    if isinstance(op, ViewOp | Check | math.Cast):
        return terms, [masks[0]] * len(inputs)
    if isinstance(op, _MOVING) and loose is not Zeros.ALL:
        selected = [_as_tensor(*parts) for parts in zip(masks, gradients, step.outputs)]
        return terms, list(map(_as_mask, op.L_op(inputs, step.outputs, selected)))
    return terms, [loose or Zeros.PRESENT] * len(inputs)


def push_forward(
    step: Step, tangents: list[Tensor | None], masks: list[Mask]
) -> tuple[Sequence[Variable | None], Mask]:
    """`R_op` of a step, and the mask of its results."""
    op = step.op
    moving = {position: tangent for position, tangent in enumerate(tangents) if tangent is not None}
    if isinstance(op, Elemwise) and is_continuous(step.outputs[0]):
        found: list[Mask] = []

        def finish(position: int, term: Tensor) -> Tensor:
            # In forward mode, a regular slope gives NaN only where the value itself is not finite.
            is_safe = op.scalar_op.name in _REGULAR
            term, mask = _finished(op, term, moving[position], masks[position], is_safe)
            found.append(mask)
            return term

        return op.tangents(step.inputs, tangents, finish), union(found) if found else None
    # An Op that moves elements puts zeros in the place of an input that has no tangent.
    adds_zeros = any(t is None for t in tangents[op.data_inputs]) if isinstance(op, _MOVING) else _selects(op)
    loose = loosened([masks[position] for position in moving]) or (Zeros.PRESENT if adds_zeros else None)
    with _seeds_masked(loose):
        return op.R_op(step.inputs, tangents), loose


def _as_tensor(mask: Mask, gradient: Tensor, output: Tensor) -> Tensor:
    """A mask as a bool tensor in the shape of `output`. A gradient that is no tensor stays as it is."""
    if not isinstance(gradient, Tensor):
        return gradient
    if isinstance(mask, Zeros):
        return math.neq(gradient, 0)
    return math.fill(output, constant(uniform_value(gradient) != 0) if mask is None else mask)


def _as_mask(counts: Variable) -> Mask:
    return math.cast(counts, "bool") if isinstance(counts, Tensor) else Zeros.PRESENT


def _through_elemwise(op: Elemwise, step: Step, g: Tensor, mask: Mask) -> _Terms:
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
    if mask is not None and not is_safe and _may_be_nan(term, g):
        term = mask_nan(term, mask if isinstance(mask, Tensor) and op.scalar_op.name not in _REGULAR else g)
    if choice is None or mask is Zeros.ALL:
        return term, mask
    return term, choice if mask is None else mask & choice


def _choice(term: Tensor) -> Tensor | None:
    """If `term` is a `switch` between something and 0, the mask of where it takes that something."""
    if operands := operands_of(term, math.switch):
        condition, a, b = operands
        if uniform_value(b) == 0:
            return math.cast(condition, "bool")
        if uniform_value(a) == 0:
            return math.eq(condition, 0)
    return None


def _may_be_nan(term: Tensor, g: Tensor) -> bool:
    """Whether `term` may be NaN where `g` is 0."""
    if term is g or _is_plain_factor(term) or uniform_value(term) == 0:
        return False
    if operands := operands_of(term, math.switch):
        return any(_may_be_nan(x, g) for x in operands[1:])
    if operands := operands_of(term, math.divide):
        return _may_be_nan(operands[0], g) or not _is_plain_factor(operands[1])
    operands = operands_of(term, math.neg) or operands_of(term, math.mul)
    return not operands or any(_may_be_nan(x, g) for x in operands)


def _is_plain_factor(x: Tensor) -> bool:
    value = uniform_value(x)
    return value is not None and bool(np.isfinite(value) and value != 0)


def _masked(step: Step, gradients: list[Tensor]) -> Sequence[Variable]:
    """`L_op` of an Op that is not elementwise, for gradients whose zeros stand for what was not selected."""
    op, inputs, outputs = step.op, step.inputs, step.outputs
    g = gradients[0]
    if isinstance(op, Product):
        return op.masked_gradients(g, outputs[0], *inputs)
    if isinstance(op, ConvolutionOp):
        cleaned = [_cleaned(x, g, outputs[0]) for x in inputs[:2]]
        return op.L_op([*cleaned, *inputs[2:]], outputs, gradients)
    if isinstance(op, CumOp) and op.mode == "mul":
        # After the last selected product, a factor counts as 1 where the product is not finite.
        is_needed = CumOp(op.axis, "add", not op.reverse)(math.neq(g, 0)) > 0
        factors = math.switch(is_needed | _is_finite(outputs[0]), inputs[0], 1)
        return op.L_op([factors], [op(factors)], gradients)
    if op.is_elementwise:
        full = typed_as_tensors(op.L_op([math.fill(outputs[0], x) for x in inputs], outputs, gradients))
        return [sum_broadcast(_without_nan(term, gradients), x) for term, x in zip(full, inputs)]
    terms = op.L_op(inputs, outputs, gradients)
    if isinstance(op, reduce.Reduction) and not isinstance(op, reduce.Sum):
        return [_without_nan(terms[0], [op.with_reduced_axes(g, inputs[0])])]
    if isinstance(op, Normalization | Moments | Norm):
        axes = op.axes_of(inputs[0]) if isinstance(op, Normalization) else ()
        return [_without_nan(terms[0], gradients, axes), *terms[1:]]
    if isinstance(op, MatrixOp) and (stack := inputs[0].ndim - 2):
        # Each matrix of a stack is selected as a whole.
        used = [reduce.any(g, range(stack, g.ndim)) for g in gradients if isinstance(g, Tensor)]
        terms = typed_as_tensors(terms)
        return [_without_nan(term, [shape_padright(x, term.ndim - stack) for x in used]) for term in terms]
    return terms


def _cleaned(x: Tensor, g: Tensor, output: Tensor) -> Tensor:
    """An operand of a convolution, with 0 for each NaN or infinity if no selected output has one."""
    is_selected = reduce.any(math.neq(g, 0) & ~_is_finite(output))
    cleaned = math.switch(is_selected | _is_finite(x), x, 0)
    # A GPU would rather do that work than wait for the answer.
    return ifelse(reduce.all(_is_finite(x)), x, cleaned) if config.device == "cpu" else cleaned


def _without_nan(
    term: TensorOrVariable, gradients: Sequence[Tensor], axes: Sequence[int] = ()
) -> TensorOrVariable:
    """`term`, without NaN where all `gradients` are 0 along `axes`."""
    if not is_continuous(term):
        return term
    tensors = [g for g in gradients if isinstance(g, Tensor)]
    selected = [reduce.any(g, axes, keepdims=True) if axes else math.neq(g, 0) for g in tensors]
    return mask_nan(term, math.or_(*selected))


def _is_finite(x: Tensor) -> Tensor:
    return abs(x) < np.inf
