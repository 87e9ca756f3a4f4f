"""`x.at[key].set(y)` and its kin, which give changed copies."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from graphc.graph.dtypes import continuous_dtypes
from graphc.graph.tensor import Tensor
from graphc.loops.folds import folded_in
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.indexing.extremes import extreme_at
from graphc.ops.indexing.keys import parse_key
from graphc.ops.indexing.selection import ARRAY
from graphc.ops.indexing.subtensor import IncSubtensor, Subtensor
from graphc.ops.shapes.broadcast import broadcast_to
from graphc.ops.shapes.shape import extents

if TYPE_CHECKING:
    from graphc.graph.annotations import TensorLike


class Indexer:
    """What `x.at` gives. Each result passes through `finish`."""

    def __init__(self, x: Tensor, finish: Callable[[Tensor], Tensor] = lambda result: result) -> None:
        self._x, self._finish = x, finish

    def __getitem__(self, key: object) -> Part:
        return Part(self._x, key, self._finish)


class Part:
    """What `x.at[key]` gives. Each method but `get` returns a changed copy of all of `x`."""

    def __init__(self, x: Tensor, key: object, finish: Callable[[Tensor], Tensor]) -> None:
        self._x, self._key, self._finish = x, key, finish
        self._pattern, self._operands = parse_key(x, key)

    def get(self) -> Tensor:
        """`x[key]`."""
        return self._finish(Subtensor(self._pattern)(self._x, *self._operands))

    def set(self, values: TensorLike) -> Tensor:
        """Replaces the part."""
        return self._stored(values, replaces=True)

    def add(self, values: TensorLike) -> Tensor:
        """Adds to the part."""
        return self._stored(values, replaces=False)

    def subtract(self, values: TensorLike) -> Tensor:
        """Subtracts from the part."""
        return self.add(-self._converted(values))

    def mul(self, values: TensorLike) -> Tensor:
        """Multiplies the part."""
        return self._combined(math.mul, values)

    multiply = mul

    def divide(self, values: TensorLike) -> Tensor:
        """Divides the part, which must be of floats."""
        if self._x.dtype not in continuous_dtypes:
            raise TypeError(f"An array of {self._x.dtype} cannot hold quotients. Convert it with astype.")
        return self._combined(math.true_div, values)

    def min(self, values: TensorLike) -> Tensor:
        """Lowers the part to `values`, where it is above them."""
        return self._finish(extreme_at("min", self._x, self._key, self._converted(values)))

    def max(self, values: TensorLike) -> Tensor:
        """Raises the part to `values`, where it is below them."""
        return self._finish(extreme_at("max", self._x, self._key, self._converted(values)))

    def _stored(self, values: TensorLike, replaces: bool) -> Tensor:
        return self._finish(
            IncSubtensor(self._pattern, replaces)(self._x, self._converted(values), *self._operands)
        )

    def _converted(self, values: TensorLike) -> Tensor:
        given, dtype = as_tensor_variable(values), self._x.dtype
        if given.dtype in continuous_dtypes and dtype not in continuous_dtypes:
            raise TypeError(
                f"An array of {dtype} cannot hold {given.dtype}. Convert one of them with astype."
            )
        return math.cast(given, dtype)

    def _combined(self, combine: Callable[[Tensor, Tensor], Tensor], values: TensorLike) -> Tensor:
        old, new = self._x[self._key], self._converted(values)
        if ARRAY not in self._pattern:
            return self.set(combine(old, new))
        return self._finish(folded_in(combine, self._x, self._key, broadcast_to(new, extents(old))))
