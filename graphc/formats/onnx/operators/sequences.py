"""Sequences and optional values. They exist only while importing: an absent value is None."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphc.formats.onnx import limits
from graphc.formats.onnx.operators.table import Node, operator
from graphc.graph.tensor import Tensor
from graphc.ops.convert import constant
from graphc.ops.shapes import join
from graphc.ops.shapes.shape import squeeze


@dataclass(frozen=True)
class _Sequence:
    """Tensors whose number is known."""

    items: tuple[Any, ...]


def _position(node: Node, position: Tensor) -> int:
    (index,) = np.ravel(node.known(position, "A position in a sequence"))
    return int(index)


@operator("SequenceEmpty", "SequenceConstruct")
def _construct(node: Node, *items: Any, dtype: int | None = None) -> Any:
    return _Sequence(items)


@operator("SequenceLength")
def _length(node: Node, sequence: _Sequence) -> Any:
    return constant(len(sequence.items), dtype="int64")


@operator("SequenceAt")
def _at(node: Node, sequence: _Sequence, position: Any) -> Any:
    return sequence.items[_position(node, position)]


@operator("SequenceInsert")
def _insert(node: Node, sequence: _Sequence, x: Tensor, position: Any = None) -> Any:
    index = len(sequence.items) if position is None else _position(node, position)
    if abs(index) > len(sequence.items):
        raise IndexError(f"The position {index} lies outside a sequence of {len(sequence.items)} tensors.")
    return _Sequence((*sequence.items[:index], x, *sequence.items[index:]))


@operator("SequenceErase")
def _erase(node: Node, sequence: _Sequence, position: Any = None) -> Any:
    items = list(sequence.items)
    del items[-1 if position is None else _position(node, position)]
    return _Sequence(tuple(items))


@operator("SplitToSequence")
def _split(node: Node, x: Tensor, sizes: Tensor | None = None, *, axis: int, keepdims: int) -> Any:
    if sizes is not None and sizes.ndim:
        lengths = node.integers(sizes)
    else:
        total = node.known(node.shape(x)[axis], "The extent that is split")
        each = 1 if sizes is None else node.known(sizes, "The size of a part")
        lengths = [
            min(each, total - i * each) for i in limits.parts(-(-total // each), "The number of parts")
        ]
    parts = join.split(x, lengths, len(lengths), axis)
    return _Sequence(tuple(part if keepdims or sizes is not None else squeeze(part, axis) for part in parts))


@operator("ConcatFromSequence")
def _concat(node: Node, sequence: _Sequence, *, axis: int, new_axis: int) -> Any:
    return (join.stack if new_axis else join.concatenate)(sequence.items, axis)


@operator("Optional", "OptionalGetElement")
def _optional(node: Node, x: Any = None, *, type: Any = None) -> Any:
    return [x]


@operator("OptionalHasElement")
def _has_element(node: Node, x: Any = None) -> Any:
    return constant(x is not None)
