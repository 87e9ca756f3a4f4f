"""Computes an expression at all the positions of a loop nest at once."""

import functools
from collections.abc import Sequence
from typing import Protocol

from graphc import ir
from graphc.formats.onnx.export.functions import FORMULAS, LOGICAL_OPERATORS, OPERATORS
from graphc.formats.onnx.export.nodes import Nodes, Value
from graphc.ir import INDEX, Array, Expr, polynomial
from graphc.ir.array import flat_offset
from graphc.ir.expr import walk
from graphc.ir.polynomial import ONE, ZERO

#: As the end of a backward slice, this is before the start of any axis.
_BEFORE_START = -(2**62)


class Environment(Protocol):
    """What an expression reads."""

    nodes: Nodes
    values: dict[Array, Value]

    def symbol_value(self, symbol: Expr) -> Value:
        """The scalar that a symbol stands for."""

    def resolved(self, extent: Expr) -> Expr:
        """The one spelling of all the extents that are known to equal this one."""


class Frame:
    """A nest of loops over `counters`, which become the axes of tensors.

    The tensor of an expression has the extent 1 where that does not depend on the counter, and may lack
    leading axes. So ONNX's broadcasting lines the operands up.
    """

    def __init__(self, source: Environment, counters: Sequence[Expr] = ()) -> None:
        self.source, self.emit, self.counters = source, source.nodes, tuple(counters)
        self.extents = [ONE if counter is ZERO else counter.args[0] for counter in counters]
        self._values: dict[Expr, Value] = {}

    @classmethod
    def over(cls, source: Environment, shape: Sequence[Expr]) -> "Frame":
        """The frame of the positions in `shape`."""
        return cls(source, [polynomial.axis(position, n) for position, n in enumerate(shape)])

    def __call__(self, expression: Expr) -> Value:
        # Operands first, so that a long chain needs no recursion. Loads and folds pick their own.
        operands = walk(
            [expression], lambda part: part in self._values or part.op in ("load", "fold", "axis")
        )
        for part in [*operands, expression]:
            if part not in self._values:
                self._values[part] = self._translate(part)
        return self._values[expression]

    def whole(self, expression: Expr) -> Value:
        """The tensor of `expression`, with the full extent on each axis."""
        value = self._covering(expression, frozenset(self.counters) - {ZERO})
        return self.emit.unsqueeze(value, range(len(self.counters) - value.ndim))

    def vector(self, integers: Sequence[Expr]) -> Value:
        """The int64 vector of expressions that depend on no counter."""
        integers = [self.source.resolved(n) for n in integers]
        if all(n.op == "const" for n in integers):
            return self.emit.constant([n.value for n in integers])
        parts = [self.vector([n]) if n.op == "const" else self.emit.unsqueeze(self(n), [0]) for n in integers]
        return parts[0] if len(parts) == 1 else self.emit("Concat", *parts, axis=0)

    def reshape(self, x: Value, shape: Sequence[Expr]) -> Value:
        """The elements of `x` in another shape."""
        return self.emit("Reshape", x, self.vector(shape), ndim=len(shape), allowzero=1)

    def _translate(self, part: Expr) -> Value:
        emit, dtype = self.emit, "int64" if part.dtype == INDEX else part.dtype
        match part.op:
            case "const":
                return emit.constant(part.value, dtype)
            case "symbol":
                return self.source.symbol_value(part)
            case "axis":
                positions = emit(
                    "Range",
                    emit.constant(0),
                    self(self.source.resolved(part.args[0])),
                    emit.constant(1),
                    ndim=1,
                )
                return emit.unsqueeze(positions, range(1, len(self.counters) - self.counters.index(part)))
            case "load":
                return self._load(part)
            case "fold":
                return self._fold(part)
        args = [self(arg) for arg in part.args]
        name = part.name if part.op == "call" else part.op
        match name:
            case "cast":
                return emit.cast(args[0], dtype)
            case "sum":
                offset, scales = part.offset, part.coefficients
                terms = [
                    x if scale == 1 else emit("Mul", x, emit.constant(scale))
                    for x, scale in zip(args, scales)
                ]
                if offset:
                    terms.append(emit.constant(offset))
                return functools.reduce(functools.partial(emit, "Add"), terms)
            case "product":
                return functools.reduce(functools.partial(emit, "Mul"), args)
            case "nonnegative":
                return emit("GreaterOrEqual", args[0], emit.constant(0), dtype="bool")
            case "Fmod":
                return emit("Mod", *args, fmod=1)
        if name in FORMULAS:
            return self._covering(FORMULAS[name](*part.args), part.axes)
        operator = (LOGICAL_OPERATORS if args[-1].dtype == "bool" else OPERATORS).get(name, name)
        if operator.islower():
            return emit.lacking(dtype, max(x.ndim for x in args))
        return emit(operator, *args, dtype="bool" if name in ("lt", "le", "eq") else None)

    def _covering(self, expression: Expr, counters: frozenset[Expr]) -> Value:
        """The tensor of `expression`, with the full extent for each of `counters`."""
        value = self(expression)
        if expression.axes >= counters:
            return value
        shape = [n if counter in counters else ONE for counter, n in zip(self.counters, self.extents)]
        return self.emit("Expand", value, self.vector(shape), ndim=len(shape))

    def _fold(self, fold: Expr) -> Value:
        counter, body = fold.args
        inner = Frame(self.source, [counter, *self.counters])
        terms = inner._covering(body, body.axes | {counter})
        return self.emit.reduce(fold.combiner, terms, [0])

    def _load(self, load: Expr) -> Value:
        array, is_speculative, indices = load.array, load.is_speculative, load.args
        x, shape = self.source.values[array], array.shape
        if len(indices) != array.ndim:
            if self._is_whole(array.size, ir.product(self.extents)) and indices[0] is flat_offset(
                self.counters, self.extents
            ):
                return self.reshape(x, self.extents)
            x, shape = self.emit.flatten(x), (array.size,)
        elif len(indices) == len(self.counters) and all(map(self._runs_along, indices, shape, self.counters)):
            return x
        if sum(len(index.axes) for index in indices) > len(load.axes):
            # Two indices share a counter, as on a diagonal.
            x, indices, shape = self.emit.flatten(x), (flat_offset(indices, shape),), (array.size,)
        fixed = [axis for axis, n in enumerate(shape) if n is ONE and indices[axis] is ZERO]
        x, kept = self.emit.squeeze(x, fixed), [axis for axis in range(len(shape)) if axis not in fixed]
        for position, axis in reversed(list(enumerate(kept))):
            x = self._pick(x, position, indices[axis], shape[axis], is_speculative)
        places = [place for index in indices for place in self._places(index)]
        x = self.emit.transpose(x, sorted(range(len(places)), key=places.__getitem__))
        first = min(places, default=len(self.counters))
        return self.emit.unsqueeze(
            x, [p - first for p in range(first, len(self.counters)) if p not in places]
        )

    def _is_whole(self, extent: Expr, other: Expr) -> bool:
        return self.source.resolved(extent) is self.source.resolved(other)

    def _runs_along(self, index: Expr, extent: Expr, counter: Expr) -> bool:
        if index is ZERO:
            return extent is ONE
        return index is counter and self._is_whole(extent, counter.args[0])

    def _places(self, expression: Expr) -> list[int]:
        """The positions of the counters that `expression` depends on."""
        return [place for place, counter in enumerate(self.counters) if counter in expression.axes]

    def _pick(self, x: Value, axis: int, index: Expr, extent: Expr, is_speculative: bool) -> Value:
        """`x` with `axis` replaced by the axes of the counters of `index`."""
        emit = self.emit
        if index.op == "axis" and self._is_whole(extent, index.args[0]):
            return x
        if len(index.axes) == 1 and not is_speculative:
            (counter,) = index.axes
            slope, start = polynomial.linear_part(index, counter) or (ZERO, ZERO)
            if slope.value:
                stop = start + slope * counter.args[0]
                stop = (
                    stop if slope.value > 0 else ir.select((stop < 0) & (stop < start), _BEFORE_START, stop)
                )
                return emit(
                    "Slice", x, *[self.vector([n]) for n in (start, stop, ir.index(axis), slope)], ndim=x.ndim
                )
        indices = self(index)
        if is_speculative:
            if (extent > 0).value is not True:
                # There must be an element to read, though it is then discarded.
                widths = [ZERO] * (2 * x.ndim)
                widths[axis] = ir.select(extent > 0, 0, 1)
                x = emit("Pad", x, self.vector(widths), ndim=x.ndim)
            indices = emit("Clip", indices, emit.constant(0), self(ir.maximum(extent - 1, 0)))
        first, places = len(self.counters) - indices.ndim, self._places(index)
        idle = [i for i in range(indices.ndim) if first + i not in places]
        return emit.gather(x, emit.squeeze(indices, idle), axis)
