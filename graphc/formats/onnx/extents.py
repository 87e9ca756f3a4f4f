"""The extents of a graph that is being imported, as expressions over those of its inputs.

ONNX computes shapes with tensor operators, and broadcasts any axis that turns out to be 1. Following the
extents makes the first plain integer arithmetic, and shows where the second cannot happen.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc import ir
from graphc.graph.dtypes import integer_dtypes
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.ir import Array, Expr
from graphc.ir.builder import is_extent
from graphc.ir.expr import walk
from graphc.ir.scalar import substitute
from graphc.ops.base import Inference, TensorOp, lower_node
from graphc.ops.convert import as_tensor_variable, constant
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import pad_rank
from graphc.ops.infer_shape import operation_of
from graphc.ops.shapes.broadcast import broadcast_to
from graphc.ops.shapes.join import stack
from graphc.ops.shapes.shape import extent, with_static_shape


class Extents(Inference):
    """Lowers each variable once, for its shape and for the elements of small integer tensors."""

    def __init__(self) -> None:
        super().__init__(checks=False)
        self._named: dict[str, Expr] = {}
        self._variables: dict[Expr, Any] = {}

    def add_input(self, x: Tensor, names: Sequence[str]) -> None:
        """Declares an input. Free axes that have the same name have the same extent."""
        shape: list[Any] = list(x.type.shape)
        for axis, name in enumerate(names):
            if shape[axis] is None:
                # Exporters use "?" and "None" for axes that have nothing in common.
                is_name = name not in ("", "?", "None")
                shape[axis] = self._named.setdefault(name, self.symbol()) if is_name else self.symbol()
                self._variables.setdefault(shape[axis], extent(x, axis))
        self.arrays[x] = Array(shape, x.dtype)

    def like(self, x: Tensor, dropped: int = 0) -> Tensor:
        """A new variable with the extents of `x` but for its first `dropped` axes, for a loop's body."""
        twin = x.type.clone(shape=x.type.shape[dropped:])()
        self.arrays[twin] = Array(self.array(x).shape[dropped:], x.dtype)
        return twin

    def array(self, x: Tensor) -> Array:
        """What is known of `x`."""
        for node in toposort([x], self.arrays):
            operands = [self.array(operand) for operand in node.inputs]
            assert isinstance(node.op, TensorOp)
            self.arrays.update(zip(node.outputs, lower_node(self, node.op, node.inputs, operands)))
        if x not in self.arrays:
            self.arrays[x] = self.declare(x)
        return self.arrays[x]

    def same(self, a: Expr, b: Expr, message: str, *details: Any) -> Expr:
        return min(a, b, key=lambda n: (n.op != "const", len(walk([n]))))

    def _scalar(self, value: Expr) -> int | Tensor | None:
        """An integer as a number, as arithmetic on the inputs' extents, or as None if it depends on data."""
        value = ir.index(value)
        if value.op == "const":
            return value.value
        parts = walk([value], self._variables.__contains__)
        if not is_extent(value) or any(part.op == "symbol" for part in parts):
            return None
        for part in parts:
            self._variables[part] = operation_of(part, [self._variables[arg] for arg in part.args])
        return self._variables[value]

    def shape(self, x: Tensor) -> list[int | Tensor]:
        """Each extent, as a number if it is static and else as a scalar."""
        found = map(self._scalar, self.array(x).shape)
        return [extent(x, axis) if n is None else n for axis, n in enumerate(found)]

    def elements(self, x: Tensor) -> list[int | Tensor | None]:
        """Each element of a small integer tensor as in `shape`, or None where it depends on data."""
        followed = self.array(x).elements
        return [None] * self.array(x).size.value if followed is None else list(map(self._scalar, followed))

    def are_equal(self, a: Any, b: Any) -> bool:
        """Whether two integer scalars are sure to be equal."""
        first, second = (ir.index(self.array(as_tensor_variable(n))[()]) for n in (a, b))
        return first is second

    def settled(self, x: Tensor) -> Tensor:
        """`x` with all the static extents that are known. Shape arithmetic is replaced by its result."""
        array = self.array(x)
        if array.elements is not None and x.owner is not None:
            values = [element.value for element in array.elements]
            if None not in values:
                return constant(np.reshape(np.array(values, x.dtype), [n.value for n in array.shape]))
            if x.dtype in integer_dtypes and x.ndim < 2:
                scalars = [n for n in self.elements(x) if n is not None]
                if len(scalars) == len(values):
                    return math.cast(vector_of(scalars) if x.ndim else scalars[0], x.dtype)
        return with_static_shape(
            x, [n.value if own is None else own for own, n in zip(x.type.shape, array.shape)]
        )

    def broadcast(self, *operands: Tensor, kept: int = 0) -> list[Tensor]:
        """Tensors of one rank that broadcast by graphc's rule as `operands` do by NumPy's.

        The last `kept` axes take no part.
        """
        ndim = max(x.ndim for x in operands)
        tensors = [self.settled(pad_rank(x, ndim)) for x in operands]
        stretched: dict[tuple[int, int], Any] = {}
        for axis in range(ndim - kept):
            free = {i: self.array(x).shape[axis] for i, x in enumerate(tensors) if not x.broadcastable[axis]}
            first = next(iter(free.values()), None)
            if all(_are_one_together(n, first) for n in free.values()):
                continue
            common, *others = (self.shape(tensors[i])[axis] for i in free)
            if static := [n.value for n in free.values() if n.value is not None]:
                common, others = static[0], []
            for n in others:
                common = math.switch(math.eq(common, 1), n, common)
            stretched |= {(i, axis): common for i, n in free.items() if n.value is None}
        for i in {i for i, _ in stretched}:
            shape = [stretched.get((i, axis), n) for axis, n in enumerate(self.shape(tensors[i]))]
            tensors[i] = broadcast_to(tensors[i], shape)
        return tensors


def _are_one_together(a: Expr, b: Any) -> bool:
    """Whether neither of two extents can be 1 unless the other is too, as with `n` and `min(n, 512)`."""
    if a is b:
        return True
    symbols = [part for part in walk([a, b]) if part.op == "symbol"]
    cases: list[dict[Expr, Expr]] = [{}]
    if len(symbols) == 1 and symbols[0].bounds[0] == 0:
        cases = [{symbols[0]: value} for value in (ir.index(0), ir.index(1), symbols[0] + 2)]
    verdicts = [[ir.equal(substitute(n, case), 1).value for n in (a, b)] for case in cases]
    return all(first is not None and first == second for first, second in verdicts)


def vector_of(scalars: Sequence[int | Tensor]) -> Tensor:
    """The int64 vector of numbers and scalars."""
    if all(isinstance(n, int) for n in scalars):
        return constant(scalars, dtype="int64")
    return stack([constant(n, dtype="int64") if isinstance(n, int) else n for n in scalars])
