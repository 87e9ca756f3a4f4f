"""The `Builder` that Ops lower through to become ONNX nodes."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from graphc import ir
from graphc.formats.onnx.export.frame import Frame
from graphc.formats.onnx.export.nodes import Graph, Nodes, Value
from graphc.graph.basic import Apply
from graphc.graph.conversions import pairs_view
from graphc.graph.dtypes import float_dtypes, part_dtype
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr, Patch, Shape
from graphc.ir.array import flat_offset
from graphc.ir.builder import Element, Iteration
from graphc.ir.expr import walk
from graphc.ir.routines import Routine
from graphc.ir.scalar import substitute
from graphc.loops.body import GraphOp
from graphc.ops.base import TensorOp, lower_node

#: From the builder, the Op, the results of its lowering and its operands: the results' values. None keeps
#: what the lowering gave.
Form = Callable[..., Any]
FORMS: dict[type, Form] = {}


def form(*kinds: type) -> Callable[[Form], Form]:
    """Makes a function the form of the Ops of these classes."""

    def register(function: Form) -> Form:
        FORMS.update(dict.fromkeys(kinds, function))
        return function

    return register


class OnnxBuilder(Builder):
    """Gives each array a value. ONNX cannot raise an error, so checks only teach it which extents agree."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes = Nodes()
        self.values: dict[Array, Value] = {}
        #: Each symbol is a scalar, or the extent of one axis of a value.
        self._symbols: dict[Expr, tuple[Value, int | None]] = {}
        self._equals: dict[Expr, Expr] = {}
        self._depth = 0

    # Extents

    def require(self, condition: Expr, error: type[Exception], message: str, *details: Any) -> None:
        # A check that is sure to fail may lie in a branch that never runs.
        if self._depth == 0:
            super().require(condition, error, message, *details)

    def same(self, a: Expr, b: Expr, message: str, *details: Any) -> Expr:
        a, b = self.resolved(a), self.resolved(b)
        super().same(a, b, message, *details)
        kept, dropped = sorted((a, b), key=_complexity)
        if dropped is not kept and dropped.op != "const":
            self._equals[dropped] = kept
        return kept

    def resolved(self, extent: Expr) -> Expr:
        """The one spelling of all the extents that are known to equal this one."""
        while (simpler := substitute(extent, self._equals)) is not extent:
            extent = simpler
        return extent

    def symbol_value(self, symbol: Expr) -> Value:
        """The scalar that a symbol stands for."""
        emit = self.nodes
        if symbol in self.reads:
            array, offset = self.reads[symbol]
            x = self.values[array]
            return emit.cast(emit.gather(emit.flatten(x), emit.constant(offset)) if x.ndim else x, "int64")
        x, axis = self._symbols[symbol]
        return (
            x if axis is None else emit.gather(emit("Shape", x, dtype="int64", ndim=1), emit.constant(axis))
        )

    def _named(self, x: Value, axis: int | None = None) -> Expr:
        symbol = self.symbol()
        self._symbols[symbol] = x, axis
        return symbol

    # Arrays

    def array(self, x: Value, shape: Sequence[Expr | int | None]) -> Array:
        """The array of a value. An extent that is None is read from it."""
        result = Array([self._named(x, axis) if n is None else n for axis, n in enumerate(shape)], x.dtype)
        self.values[result] = x
        return result

    def vector(self, integers: Sequence[Expr | int]) -> Value:
        """The int64 vector of extents."""
        return Frame(self).vector([ir.index(n) for n in integers])

    def reshaped(self, x: Array | Value, shape: Sequence[Expr | int]) -> Value:
        """The value of `x` in another shape."""
        if isinstance(x, Array) and x.shape == tuple(shape):
            return self.values[x]
        return Frame(self).reshape(
            self.values[x] if isinstance(x, Array) else x, [ir.index(n) for n in shape]
        )

    def literal(self, data: np.ndarray) -> Array:
        array = super().literal(data)
        self.values[array] = self.nodes.constant(pairs_view(data), array.dtype)
        return array

    def store(self, target: Array, patch: Patch, kind: str) -> None:
        frame, emit = Frame.over(self, patch.extents), self.nodes
        values = frame.whole(ir.cast(patch.value(*frame.counters), target.dtype))
        if kind == "map":
            self.values[target] = values
            return
        if target not in self.values:
            self.values[target] = Frame.over(self, target.shape).whole(ir.constant(0, target.dtype))
        offsets = frame.whole(flat_offset([ir.index(i) for i in patch.at(*frame.counters)], target.shape))
        old, offsets, values = map(emit.flatten, (self.values[target], offsets, values))
        changed = emit("ScatterElements", old, offsets, values, reduction=patch.combiner or "none")
        if patch.combiner in ("max", "min") and target.dtype in float_dtypes:
            # ONNX leaves it open whether a NaN wins. In a sum it does.
            zero = emit.constant(0, target.dtype)
            old, values = (emit("Where", emit.is_nan(x), x, zero) for x in (old, values))
            changed = emit("Add", changed, emit("ScatterElements", old, offsets, values, reduction="add"))
        self.values[target] = changed if target.ndim == 1 else self.reshaped(changed, target.shape)

    def reduce(self, combiner: str, shape: Shape, axes: Sequence[int], dtype: str, element: Element) -> Array:
        frame = Frame.over(self, shape)
        terms = frame.whole(ir.cast(element(*frame.counters), dtype))
        kept = [n for axis, n in enumerate(shape) if axis not in axes]
        return self.array(self.nodes.reduce(combiner, terms, axes), kept)

    def call(self, routine: Routine, operands: Sequence[Array], results: Sequence[Array]) -> None:
        self.values.update({result: self.nodes.lacking(result.dtype, result.ndim) for result in results})

    # Graphs

    def graph(self, fgraph: FunctionGraph, inputs: Sequence[Array]) -> list[Array]:
        arrays = dict(zip(fgraph.inputs, inputs))

        def array_of(x: Tensor) -> Array:
            return arrays[x] if x in arrays else self.declare(x)

        for node in fgraph.toposort():
            arrays.update(zip(node.outputs, self._node(node, list(map(array_of, node.inputs)))))
        return list(map(array_of, fgraph.outputs))

    def _node(self, node: Apply, operands: list[Array]) -> list[Array]:
        op, emit = node.op, self.nodes
        emit.culprit = f"{op}" + (f", made at {node.origin}" if node.origin else "")
        is_dense = all(isinstance(x, Tensor) for x in node.inputs + node.outputs)
        if not (is_dense and isinstance(op, TensorOp)) or (op.has_effects and not isinstance(op, GraphOp)):
            return [self._lacking(y) for y in node.outputs]
        results = lower_node(self, op, node.inputs, operands)
        better = FORMS[type(op)](self, op, results, *operands) if type(op) in FORMS else None
        values = (
            [self.values[y] for y in results]
            if better is None
            else better
            if isinstance(better, list)
            else [better]
        )
        return list(map(self._settled, node.outputs, results, values))

    def _lacking(self, y: Tensor) -> Array:
        if isinstance(y, Tensor):
            array = self.declare(y)
            return self.array(self.nodes.lacking(array.dtype, array.ndim), [n.value for n in array.shape])
        return self.array(self.nodes.lacking("bool", 0), ())

    def _settled(self, y: Tensor, lowered: Array, value: Value) -> Array:
        """The array of a node's output, with its type's static extents, since only those broadcast."""
        shape = [
            self.resolved(n) if static is None else static for n, static in zip(lowered.shape, y.type.shape)
        ]
        result = self.array(self.nodes.cast(value, part_dtype(y.dtype)), [*shape, *lowered.shape[y.ndim :]])
        if value is self.values[lowered] or not any(element.has_loads for element in lowered.elements or ()):
            result.elements = lowered.elements
        return result

    @contextlib.contextmanager
    def _subgraph(self) -> Iterator[Graph]:
        """What is learnt inside holds only there."""
        equals, self._depth = dict(self._equals), self._depth + 1
        with self.nodes.subgraph() as graph:
            yield graph
        self._equals, self._depth = equals, self._depth - 1

    def _outer_shape(self, array: Array, first: Expr) -> list[Expr | None]:
        """The extents of an array of a subgraph, or None for those that need a symbol from `first` on."""
        shape = [self.resolved(n) for n in array.shape]
        return [n if _newest(n) < _newest(first) else None for n in shape]

    def loop(
        self,
        count: Expr,
        initial: Sequence[Array],
        body: Callable[[Expr, list[Array]], Iteration],
        backwards: bool,
    ) -> tuple[list[Array], list[Array], Expr]:
        emit, first = self.nodes, self.symbol()
        with self._subgraph() as graph:
            counter, flag, done = (emit.fresh("step", dtype, 0) for dtype in ("int64", "bool", "int64"))
            states = [emit.fresh("state", x.dtype, x.ndim) for x in initial]
            position = self._named(counter)
            step = body(
                count - 1 - position if backwards else position,
                [self.array(state, x.shape) for state, x in zip(states, initial)],
            )
            goes_on = flag if step.stop is None else Frame(self)(~ir.cast(step.stop[()], "bool"))
            results = [goes_on, Frame(self)(position + 1), *[self.values[y] for y in step.states + step.rows]]
            graph.inputs, graph.outputs = [counter, flag, done, *states], list(map(emit.copy, results))
            shapes = [self._outer_shape(row, first) for row in step.rows]
        operands = [
            Frame(self)(count),
            emit.constant(True, "bool"),
            emit.constant(0),
            *[self.values[x] for x in initial],
        ]
        types = [(x.dtype, x.ndim) for x in (done, *states)] + [
            (row.dtype, row.ndim + 1) for row in step.rows
        ]
        done, *outputs = emit.several("Loop", operands, types, body=graph)
        steps = count if step.stop is None else self._named(done)
        stacks = []
        for value, shape in zip(outputs[len(initial) :], shapes):
            # After no step, the runtime does not know the rows' extents.
            full = self.array(value, [steps, *shape]).shape
            stack = self.array(self.reshaped(value, full), full)
            stacks.append(
                self.map(full, stack.dtype, lambda i, *j, x=stack: x[(steps - 1 - i, *j)])
                if backwards
                else stack
            )
        return [self.array(value, x.shape) for value, x in zip(outputs, initial)], stacks, steps

    def branch(self, condition: Expr, *sides: Callable[[], list[Array]]) -> list[Array]:
        first, graphs, shapes = self.symbol(), [], []
        for side in sides:
            with self._subgraph() as graph:
                results = side()
                graph.outputs = [self.nodes.copy(self.values[y]) for y in results]
                shapes.append([self._outer_shape(y, first) for y in results])
            graphs.append(graph)
        types = [(y.dtype, y.ndim) for y in results]
        values = self.nodes.several(
            "If", [Frame(self)(condition)], types, then_branch=graphs[0], else_branch=graphs[1]
        )
        return [
            self.array(y, [m if m is n else None for m, n in zip(*pair)]) for y, *pair in zip(values, *shapes)
        ]


def _newest(extent: Expr) -> int:
    """The number of the last symbol that an extent needs."""
    return max((part.number for part in walk([extent]) if part.op == "symbol"), default=-1)


def _complexity(extent: Expr) -> tuple[int, int, int]:
    return _newest(extent), len(walk([extent])), extent.digest
