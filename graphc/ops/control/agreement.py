"""Checks that the shapes of separate operands agree."""

from collections.abc import Sequence

from graphc.graph.annotations import IntLike
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder
from graphc.ops.base import PassThroughOp


class Agreement(PassThroughOp):
    """`Agreement(message)(value, *lengths)` is `value`, if the two halves of `lengths` are equal.

    Otherwise it raises a ValueError, with the halves in the braces of `message`.
    """

    __props__ = ("message",)

    def __init__(self, message: str) -> None:
        self.message = message

    def lower(self, b: Builder, value: Array, *extents: Array) -> Array:
        numbers, half = tuple(map(b.integer, extents)), len(extents) // 2
        left, right = numbers[:half], numbers[half:]
        for one, other in zip(left, right):
            b.same(one, other, self.message, *(numbers if half == 1 else (left, right)))
        return b.map(value.shape, value.dtype, lambda *i: value[i])

    def __str__(self) -> str:
        return type(self).__name__


def agreeing(value: Tensor, left: Sequence[IntLike], right: Sequence[IntLike], message: str) -> Tensor:
    """`value`, provided that two lists of as many lengths are equal. They fill the braces of `message`."""
    return Agreement(message)(value, *left, *right)
