"""What an Op's `lower` talks to.

This base class follows only shapes, checks and small integer values. That alone gives static types and
`infer_shape`. A backend's subclass also records the work.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from graphc.graph.basic import Variable
from graphc.graph.conversions import pairs_view
from graphc.graph.dtypes import complex_dtypes, part_dtype
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.origin import as_conflict
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.ir import polynomial
from graphc.ir.array import OBJECT, Array, Shape, flat_offset
from graphc.ir.expr import INDEX, Expr, loads_in, walk
from graphc.ir.polynomial import FALSE
from graphc.ir.routines import Routine
from graphc.ir.scalar import (
    cast,
    constant,
    equal,
    fold,
    identity_of,
    index,
    maximum,
    primitive,
    product,
    rewrite,
    select,
)

#: Integer arrays of at most this many elements are followed element by element.
FOLLOWED_SIZE = 32
#: A running sum of extents with more terms than this is abbreviated.
MAX_SUMMANDS = 8
#: A value below this stands for "no index is out of range".
_NO_INDEX = -(2**62)
_EXTENT_OPS = {"const", "symbol", "sum", "product", "floordiv", "min", "max", "select"}
_EXTENT_OPS |= {"nonnegative", "and", "or", "not"}

Element = Callable[..., Expr]


@dataclass(frozen=True)
class Patch:
    """Over the box `extents`, in row-major order: store `value(*position)` at `at(*position)`.

    With a `combiner` ("add", "mul", "max" or "min"), the value is combined with what is there.
    """

    extents: Shape
    at: Callable[..., Sequence[Expr]]
    value: Element
    combiner: str | None = None


@dataclass(frozen=True)
class Iteration:
    """What one run of a loop's body gives: the next states, a row for each stack, and a stop flag."""

    states: list[Array]
    rows: list[Array]
    stop: Array | None = None


class Builder:
    """Makes arrays, and states what must hold for them."""

    def __init__(self) -> None:
        #: For each input of the node being lowered, which axes its type lets broadcast.
        self.broadcastable: list[tuple[bool, ...]] = []
        #: The element that each symbol made by `integer` stands for.
        self.reads: dict[Expr, tuple[Array, int]] = {}
        self._read_symbols: dict[tuple[Array, int], Expr] = {}
        self._symbol_numbers = itertools.count()

    def symbol(self, signed: bool = False) -> Expr:
        """A new run-time integer."""
        return polynomial.symbol(next(self._symbol_numbers), signed)

    def placeholder(self, static_shape: Sequence[int | None], dtype: str) -> Array:
        """An array that is made elsewhere, with a new symbol for each extent that is not static."""
        return Array([self.symbol() if extent is None else extent for extent in static_shape], dtype)

    def declare(self, variable: Variable) -> Array:
        """The array for a variable whose value comes from Python. A complex one is an array of pairs."""
        if isinstance(variable, TensorConstant):
            return self.literal(variable.data)
        if isinstance(variable, Tensor):
            pair = (2,) if variable.dtype in complex_dtypes else ()
            return self.placeholder((*variable.type.shape, *pair), part_dtype(variable.dtype))
        return Array((), OBJECT)

    def literal(self, data: np.ndarray) -> Array:
        """A constant array."""
        data = pairs_view(data)
        array = Array(data.shape, data.dtype.name)
        if data.size == 1 or _is_followed(array):
            array.elements = [constant(value, array.dtype) for value in data.flat]
        return array

    def require(self, condition: Expr, error: type[Exception], message: str, *details: object) -> None:
        """Raises `error` unless `condition` on extents holds: now if that is known, else at the call.

        The `details` fill the braces of `message`. They are extents, tuples of extents, or plain values.
        """
        if condition is FALSE:
            raise as_conflict(error(message.format(*map(_describe, details))))

    def same(self, a: Expr, b: Expr, message: str, *details: object) -> Expr:
        """Requires two extents to be equal, or else raises a ValueError. Returns the simpler."""
        if a is not b:
            self.require(equal(a, b), ValueError, message, *details)
        return b if b.op == "const" else a

    def integer(self, array: Array, offset: int = 0) -> Expr:
        """One element of an integer or bool array, as an index that extents and checks may use."""
        value = index(array.flat(index(offset)))
        if value.has_loads:
            value = self._with_reads(value)
        return value if is_extent(value) else self._read(array, offset)

    def integers(self, vector: Array) -> Shape:
        """All elements of an integer vector of static length."""
        return tuple([self.integer(vector, offset) for offset in range(vector.shape[0].value)])

    def _with_reads(self, value: Expr) -> Expr:
        memo = {}
        for load in loads_in([value]):
            array, offset = load.array, flat_offset(load.args, load.array.shape).value
            if offset is not None and not load.is_speculative and not array.dtype.startswith("float"):
                memo[load] = cast(self._read(array, offset), array.dtype)
                memo[index(load)] = self._read(array, offset)
        return rewrite([value], memo)[0]

    def _read(self, array: Array, offset: int) -> Expr:
        if (array, offset) not in self._read_symbols:
            symbol = self._read_symbols[array, offset] = self.symbol(signed=True)
            self.reads[symbol] = array, offset
        return self._read_symbols[array, offset]

    def running_sums(self, extents: Sequence[Expr]) -> list[Expr]:
        """0, the first of `extents`, the sum of the first two, and so on."""
        sums = [index(0)]
        for extent in extents:
            total = sums[-1] + extent
            sums.append(self._abbreviated(total) if len(total.args) > MAX_SUMMANDS else total)
        return sums

    def _abbreviated(self, total: Expr) -> Expr:
        """A short form of a long sum. Without one, the running sums of many extents take quadratic time."""
        return total

    def checked(self, indices: Array, extent: Expr, axis: int) -> Array:
        """A user's indices into `axis`, with negative ones wrapped. One out of range is an IndexError."""

        def wide(*position: Expr) -> Expr:
            return cast(indices[position], "int64")

        def wrapped(*position: Expr) -> Expr:
            value = wide(*position)
            return select(value < 0, value + cast(extent, "int64"), value)

        def offender(*position: Expr) -> Expr:
            value, limit = wide(*position), cast(extent, "int64")
            return select(
                (value >= -limit) & (value < limit),
                constant(_NO_INDEX - 1, "int64"),
                maximum(value, _NO_INDEX),
            )

        worst = self.integer(self.reduce("max", indices.shape, range(indices.ndim), "int64", offender))
        message = "Index {} is out of bounds for axis {} of extent {}."
        self.require(worst < _NO_INDEX, IndexError, message, worst, axis, extent)
        return self.map(indices.shape, "int64", wrapped)

    def map(self, shape: Sequence[Expr | int], dtype: str, element: Element) -> Array:
        """The array whose element at each position is `element(*position)`."""
        result = Array(shape, dtype)
        if _is_followed(result):
            values = [cast(element(*position), dtype) for position in _positions(result.shape)]
            # A value that loads several others is real work, and is not repeated for each reader.
            if all(len(loads_in([value])) <= 1 and value.op != "fold" for value in values):
                result.elements = [value if _is_simple(value) else result.flat(index(offset))
                                   for offset, value in enumerate(values)]  # fmt: skip
        self.store(result, Patch(result.shape, lambda *position: position, element), "map")
        return result

    def reduce(self, combiner: str, shape: Shape, axes: Sequence[int], dtype: str, element: Element) -> Array:
        """Combines `element(*position)` over `axes` of `shape`, in `dtype`. The other axes remain."""
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        result = Array([shape[axis] for axis in kept], dtype)
        steps = product(shape[axis] for axis in axes).value
        if steps == 0:
            return self.map(result.shape, dtype, lambda *_: identity_of(combiner, dtype))
        if steps is not None and steps <= 8:

            def term(outer: Shape, inner: Shape) -> Expr:
                position = dict(zip([*kept, *axes], outer + inner))
                return cast(element(*[position[axis] for axis in range(len(shape))]), dtype)

            box = [shape[axis] for axis in axes]
            return self.map(result.shape, dtype, lambda *i: fold(combiner, box, lambda *j: term(i, j)))
        self.store(result, Patch(shape, lambda *i: [i[axis] for axis in kept], element, combiner), "reduce")
        return result

    def reshape(self, array: Array, shape: Sequence[Expr]) -> Array:
        """The same elements in row-major order, in a shape of the same size."""
        if [n for n in array.shape if n.value != 1] != [n for n in shape if n.value != 1]:
            return self.map(shape, array.dtype, lambda *position: array.flat(flat_offset(position, shape)))

        def element(*position: Expr) -> Expr:
            moving = iter([i for i, extent in zip(position, shape) if extent.value != 1])
            return array[[0 if extent.value == 1 else next(moving) for extent in array.shape]]

        return self.map(shape, array.dtype, element)

    def assemble(
        self, shape: Sequence[Expr | int], dtype: str, patches: Sequence[Patch], base: Element | None = None
    ) -> Array:
        """The array that starts as `base`, and then takes each patch. Without a base they must cover it."""
        result = Array(shape, dtype)
        if _is_followed(result) and (elements := _apply_patches(result, patches, base)) is not None:
            return self.table(result.shape, dtype, elements)
        if base is not None:
            self.store(result, Patch(result.shape, lambda *position: position, base), "map")
        for patch in patches:
            self.store(result, patch, "patch")
        return result

    def table(self, shape: Sequence[Expr | int], dtype: str, elements: Sequence[Expr]) -> Array:
        """The small array that has these elements, in row-major order."""
        extents = [index(extent) for extent in shape]

        def element(*position: Expr) -> Expr:
            offset = flat_offset(position, extents)
            if offset.value is not None:
                return elements[offset.value]
            value = constant(0, dtype)
            for candidate in reversed(range(len(elements))):
                value = select(offset <= candidate, cast(elements[candidate], dtype), value)
            return value

        return self.map(extents, dtype, element)

    def graph(self, fgraph: FunctionGraph, inputs: Sequence[Array]) -> list[Array]:
        """The outputs of a graph that an Op holds."""
        raise NotImplementedError

    def loop(
        self,
        count: Expr,
        initial: Sequence[Array],
        body: Callable[[Expr, list[Array]], Iteration],
        backwards: bool,
    ) -> tuple[list[Array], list[Array], Expr]:
        """Runs `body(position, states)` for `count` positions, or until it stops.

        Returns the last states, for each of the body's rows a stack of `count`, and the number of runs.
        """
        states = [Array(array.shape, array.dtype) for array in initial]
        step = body(self.symbol(), states)
        stacks = [Array((count, *row.shape), row.dtype) for row in step.rows]
        return states, stacks, count if step.stop is None else self.symbol()

    def branch(self, condition: Expr, *sides: Callable[[], list[Array]]) -> list[Array]:
        """Runs the first of two sides if `condition` holds, else the second, and gives its results."""
        pairs = zip(*[side() for side in sides])
        return [
            Array([m if m is n else self.symbol() for m, n in zip(a.shape, b.shape)], a.dtype)
            for a, b in pairs
        ]

    def store(self, target: Array, patch: Patch, kind: Literal["map", "reduce", "patch"]) -> None:
        """Records one loop nest that writes `target`: a "map" of all of it, a "reduce" or a "patch"."""

    def call(self, routine: Routine, operands: Sequence[Array], results: Sequence[Array]) -> None:
        """Fills the new arrays `results` through a routine of the runtime."""


def is_extent(value: Expr) -> bool:
    """Whether `value` is arithmetic on symbols alone, which a program does between its kernels."""
    if not value.is_uniform:
        return False
    return all(part.op in _EXTENT_OPS and part.dtype in (INDEX, "bool") for part in walk([value]))


def _is_followed(array: Array) -> bool:
    is_small = array.ndim <= 1 and array.size.value in range(FOLLOWED_SIZE + 1)
    return is_small and not array.dtype.startswith("float")


def _is_simple(value: Expr) -> bool:
    return not value.has_loads or value.op == "load" or (value.op == "cast" and value.args[0].op == "load")


def _positions(shape: Shape) -> list[Shape]:
    return list(itertools.product(*[map(index, range(extent.value)) for extent in shape]))


def _apply_patches(array: Array, patches: Sequence[Patch], base: Element | None) -> list[Expr] | None:
    """The elements of a small assembled array, if the place of each store is known."""
    elements = [base(*i) if base else constant(0, array.dtype) for i in _positions(array.shape)]
    for patch in patches:
        if any(extent.value not in range(FOLLOWED_SIZE + 1) for extent in patch.extents):
            return None
        for position in _positions(patch.extents):
            offset = flat_offset(patch.at(*position), array.shape).value
            if offset not in range(len(elements)):
                return None
            value = cast(patch.value(*position), array.dtype)
            elements[offset] = primitive(patch.combiner, elements[offset], value) if patch.combiner else value
    return elements


def _describe(detail: object) -> object:
    if isinstance(detail, tuple):
        return tuple(map(_describe, detail))
    return detail.value if isinstance(detail, Expr) else detail
