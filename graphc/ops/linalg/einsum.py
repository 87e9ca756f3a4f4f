"""Einstein's summation, as a chain of products of two tensors."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from graphc.graph.annotations import TensorLike
from graphc.graph.dtypes import upcast
from graphc.graph.tensor import Tensor
from graphc.ops import weak
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.linalg.products import contract
from graphc.ops.reductions import reduce
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.shape import dimshuffle, extent, specify_shape

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")

#: A letter, or for an axis under an ellipsis its position from the end, as a negative number.
Label = str | int


class _Labelled(NamedTuple):
    """A tensor, and the label of each of its axes."""

    tensor: Tensor
    labels: list[Label]

    def arranged(self, labels: Sequence[Label]) -> Tensor:
        """The tensor with its axes in this order. A label that it lacks is a broadcastable axis."""
        pattern = [self.labels.index(label) if label in self.labels else "x" for label in labels]
        return self.tensor if pattern == list(range(self.tensor.ndim)) else dimshuffle(self.tensor, pattern)


def einsum(subscripts: str, *operands: TensorLike, optimize: object = None) -> Tensor:
    """A sum of products in Einstein's notation, as in NumPy.

    Parameters
    ----------
    subscripts
        A letter for each axis of each operand, and after "->" those of the result. Letters that the result
        lacks are summed over. "..." stands for the remaining axes.
    optimize
        Has no effect. Lengths are not known when the graph is built, so each step multiplies the first pair
        of operands whose product has the fewest axes.

    Notes
    -----
    Unlike in NumPy, an axis broadcasts only if its type says that its length is 1.

    Examples
    --------
    >>> a = T.constant([[1, 2], [3, 4]])
    >>> T.einsum("ij,j->i", a, [1, 10]).eval()
    array([21, 43])
    >>> T.einsum("ii", a).eval()
    array(5)
    """
    tensors = weak.adapted([as_tensor_variable(operand) for operand in operands])
    terms, wanted = _parse(subscripts, [x.ndim for x in tensors])
    dtype = upcast(*[x.dtype for x in tensors])
    pending = [_distinct(_Labelled(math.cast(x, dtype), labels)) for x, labels in zip(tensors, terms)]

    def needed_without(*taken: int) -> set[Label]:
        return set(wanted).union(*[x.labels for position, x in enumerate(pending) if position not in taken])

    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        """Outer products come last. Among the others, the result with the fewest axes is best."""
        first, second = (set(pending[position].labels) for position in pair)
        return first.isdisjoint(second), len((first | second) & needed_without(*pair))

    pending = [_summed(x, needed_without(position)) for position, x in enumerate(pending)]
    while len(pending) > 1:
        i, j = min(itertools.combinations(range(len(pending)), 2), key=cost)
        pending[i] = _product(pending[i], pending[j], needed_without(i, j))
        del pending[j]
    return pending[0].arranged(wanted)


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[list[Label]], list[Label]]:
    """The labels of each operand, and of the result."""
    if not isinstance(subscripts, str):
        raise TypeError(f"The subscripts of einsum must be a string such as 'ij,jk->ik', not {subscripts!r}.")
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(ranks):
        raise ValueError(f"{subscripts!r} has subscripts for {len(texts)} operands, not for {len(ranks)}.")
    terms = [_labels(text, ndim) for text, ndim in zip(texts, ranks)]
    used = [label for labels in terms for label in labels]
    unnamed: list[Label] = [*sorted({label for label in used if isinstance(label, int)})]
    if not arrow:
        single = [label for label in used if isinstance(label, str) and used.count(label) == 1]
        return terms, unnamed + sorted(single)
    if unnamed and "..." not in right:
        raise ValueError(f"The result of {subscripts!r} needs an ellipsis, for the axes that have no letter.")
    wanted = _labels(right, len(right.replace("...", "")) + len(unnamed))
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set(used):
        raise ValueError(f"Each letter of the result of {subscripts!r} must be an operand's, and stand once.")
    return terms, wanted


def _labels(text: str, ndim: int) -> list[Label]:
    """The label of each axis of one operand."""
    if not (match := _TERM.fullmatch(text)):
        raise ValueError(f"Subscripts are letters and at most one '...', unlike {text!r}.")
    before, ellipsis, after = match.groups()
    unnamed = ndim - len(before + after)
    if unnamed < 0 or (unnamed and not ellipsis):
        raise ValueError(f"The subscripts {text!r} do not fit an operand of {ndim} dimensions.")
    return [*before, *range(-unnamed, 0), *after]


def _distinct(x: _Labelled) -> _Labelled:
    """`x` with its diagonal taken along each repeated label, and without its broadcastable axes."""
    tensor, labels = x
    for label in dict.fromkeys(x.labels):
        if labels.count(label) > 1:
            axes = [axis for axis, own in enumerate(labels) if own == label]
            others = [axis for axis in range(len(labels)) if axis not in axes]
            length = extent(tensor, axes[0])
            wanted = [length] * len(axes) + [None] * len(others)
            cube = specify_shape(dimshuffle(tensor, axes + others), wanted)
            tensor, labels = cube[(arange(length),) * len(axes)], [label] + [labels[axis] for axis in others]
    kept = [label for label, broadcasts in zip(labels, tensor.broadcastable) if not broadcasts]
    return _Labelled(_Labelled(tensor, labels).arranged(kept), kept)


def _summed(x: _Labelled, needed: Collection[Label]) -> _Labelled:
    """`x` summed over the labels that are not `needed`."""
    axes = [axis for axis, label in enumerate(x.labels) if label not in needed]
    total = reduce.sum(x.tensor, axes, x.tensor.dtype) if axes else x.tensor
    return _Labelled(total, [label for label in x.labels if label in needed])


def _product(a: _Labelled, b: _Labelled, needed: Collection[Label]) -> _Labelled:
    """The product of two operands, summed over the labels that are not `needed`."""
    batch = [label for label in a.labels if label in b.labels and label in needed]
    summed = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    if not summed:
        labels = a.labels + columns
        return _Labelled(a.arranged(labels) * b.arranged(labels), labels)
    left, right = batch + rows + summed, batch + summed + columns
    left_axes, right_axes = ([order.index(label) for label in summed] for order in (left, right))
    product = contract(a.arranged(left), b.arranged(right), left_axes, right_axes, len(batch))
    return _Labelled(product, batch + rows + columns)
