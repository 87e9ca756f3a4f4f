"""Lowers a graph to blocks of work, by asking each Op what its elements are."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from graphc import ir
from graphc.graph.basic import Apply, Constant, Variable
from graphc.graph.conversions import pairs_view
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Builder, Expr, Patch
from graphc.ir.builder import Iteration
from graphc.ir.expr import walk
from graphc.ir.polynomial import FALSE, ONE, TRUE, ZERO
from graphc.ir.routines import Routine
from graphc.ops.base import TensorOp
from graphc.ops.shapes.along import replaced
from graphc.planner.float16 import lower_in_float32
from graphc.planner.stages import counters, loops_of
from graphc.planner.unification import Unifier
from graphc.planner.versions import Version
from graphc.planner.work import (
    AllocateStack,
    Assign,
    Block,
    Branch,
    Call,
    Callback,
    Check,
    Loop,
    NodeOrigin,
    Plan,
    Read,
    Stage,
    Work,
)


def lower(fgraph: FunctionGraph, updated_inputs: Sequence[int], version: Version) -> Plan:
    """The plan as the Ops state it: each node's work by itself, in the order of the graph."""
    recorder = Recorder()
    inputs = [recorder.declare(variable) for variable in fgraph.inputs]
    # The graph keeps its types. There, a static length of 1 would mean that the axis broadcasts.
    for (position, axis), length in version.lengths:
        inputs[position].shape = tuple(replaced(inputs[position].shape, axis, ir.index(length)))
    for array, variable in zip(inputs, fgraph.inputs):
        array.label = variable.name
    with recorder.block() as block:
        block.results = recorder.graph(fgraph, inputs)
    shapes, updated = list(map(block.shape, block.results)), [inputs[position] for position in updated_inputs]
    may_retry = version.may_retry and not any(node.op.has_effects for node in fgraph.apply_nodes)
    return Plan(
        block, inputs, recorder.constants, shapes, updated, recorder.symbol(), recorder.symbol, may_retry
    )


class _CertainFailure(Exception):
    """A check can never hold, so the rest of its node makes no sense."""


@dataclass
class _Scope:
    """What is known while one block is recorded."""

    block: Block
    unifier: Unifier
    #: The arrays that the block's items write, and the symbols that they define.
    computed: set[Array | Expr] = field(default_factory=set)
    checks: dict[Expr, Work] = field(default_factory=dict)
    reads: dict[tuple[Array, int], Read] = field(default_factory=dict)
    indices: dict[tuple[Array, Expr], tuple[Array, frozenset[Work]]] = field(default_factory=dict)
    sums: dict[Expr, Assign] = field(default_factory=dict)
    last_effect: frozenset[Work] = frozenset()
    has_called_effect: bool = False
    #: Whether one of the block's own nodes is being lowered.
    is_in_node: bool = False

    def own_values(self) -> set[Array | Expr]:
        """All that has no value outside the block."""
        return self.computed | {item.symbol for item in self.block.prologue if not isinstance(item, Check)}


class Recorder(Builder):
    """A builder that records the work."""

    def __init__(self) -> None:
        super().__init__()
        self.constants: dict[Array, object] = {}
        self._scopes: list[_Scope] = []
        self._origin: NodeOrigin = NodeOrigin("", None)
        # The checks and reads that the node being lowered relies on, apart from those of a prologue.
        self._after: frozenset[Work] = frozenset()

    @contextlib.contextmanager
    def block(self) -> Iterator[Block]:
        """Records into a new block."""
        unifier = Unifier(self._scopes[-1].unifier if self._scopes else None)
        self._scopes.append(_Scope(Block(resolve=unifier.resolve), unifier))
        outer = self._after, self._origin
        self._after = frozenset()
        yield self._scopes[-1].block
        self._scopes.pop()
        self._after, self._origin = outer

    def graph(self, fgraph: FunctionGraph, inputs: Sequence[Array]) -> list[Array]:
        scope, source, inherited = self._scopes[-1], self._origin, self._after
        arrays: dict[Variable, Array] = dict(zip(fgraph.inputs, inputs, strict=True))
        after: dict[Variable, frozenset[Work]] = {}
        for variable in fgraph.clients:
            if isinstance(variable, Constant):
                arrays[variable] = self.declare(variable)
                is_dense = isinstance(variable, Tensor)
                self.constants[arrays[variable]] = pairs_view(variable.data) if is_dense else variable.data
        for node in fgraph.toposort():
            self._origin = NodeOrigin(str(node.op), node.origin)
            self._after = inherited.union(*[after.get(variable, ()) for variable in node.inputs])
            if node.op.has_effects:
                self._after |= scope.last_effect
            if len(self._after) > 4:
                # One empty item stands for them all, which keeps the sets small.
                self._wait_for(self._add(Work()))
            arrays.update(zip(node.outputs, self._lower(node, [arrays[x] for x in node.inputs]), strict=True))
            after.update(dict.fromkeys(node.outputs, self._after))
            if node.op.has_effects:
                scope.last_effect = self._after
        self._origin = source
        self._after = inherited.union(*[after.get(variable, ()) for variable in fgraph.outputs])
        return [arrays[variable] for variable in fgraph.outputs]

    def _lower(self, node: Apply, operands: list[Array]) -> list[Array]:
        if not isinstance(op := node.op, TensorOp):
            results = [self.declare(output) for output in node.outputs]
            shapes = [operand.shape for operand in operands]
            callback = Callback(node, operands, shapes, results, is_needed=node.op.has_effects)
            self._scopes[-1].has_called_effect |= node.op.has_effects
            self._wait_for(self._add(callback, *[n for result in results for n in result.shape]))
            return results
        scope = self._scopes[-1]
        was_in_node, scope.is_in_node = scope.is_in_node, True
        try:
            return lower_in_float32(self, op, node, operands)
        except _CertainFailure:
            zero = ir.index(0)
            return [self.map([n or 0 for n in y.type.shape], y.dtype, lambda *_: zero) for y in node.outputs]
        finally:
            scope.is_in_node = was_in_node

    def _add(self, item: Work, *symbols: Expr) -> Work:
        scope = self._scopes[-1]
        item.after |= self._after
        item.origins = frozenset([self._origin])
        scope.block.items.append(item)
        scope.computed.update(item.writes(), [symbol for symbol in symbols if symbol.op == "symbol"])
        return item

    def _wait_for(self, item: Work) -> None:
        self._after = frozenset([item])

    def _is_early(self, *values: Expr) -> bool:
        """Whether these are known before the block computes anything."""
        return self._scopes[-1].computed.isdisjoint(walk(values))

    def require(self, condition: Expr, error: type[Exception], message: str, *details: object) -> None:
        scope = self._scopes[-1]
        resolved = scope.unifier.resolve(condition)
        if resolved is TRUE:
            return
        if resolved not in scope.checks:
            check = Check(resolved, error, message, details, self._origin, is_needed=True)
            shown = [n for detail in details for n in (detail if isinstance(detail, tuple) else [detail])]
            # What a callback has printed before must be out when the check fails.
            is_after_effect = scope.has_called_effect and bool(self._after)
            if not is_after_effect and self._is_early(resolved, *[n for n in shown if isinstance(n, Expr)]):
                scope.block.prologue.append(check)
                scope.checks[resolved] = check
                check.is_needed = False
            else:
                scope.checks[resolved] = self._add(check)
        if scope.checks[resolved].is_needed:
            self._after |= {scope.checks[resolved]}
        # A loop's own check within its body fails only if a step runs, so the loop still has results.
        if resolved is FALSE and scope.is_in_node:
            raise _CertainFailure

    def same(self, a: Expr, b: Expr, message: str, *details: object) -> Expr:
        scope = self._scopes[-1]
        condition = scope.unifier.resolve(ir.equal(a, b))
        simpler = super().same(a, b, message, *details)
        if condition is not TRUE and not scope.checks[condition].is_needed:
            scope.unifier.add(a, b)
        return simpler

    def _read(self, array: Array, offset: int) -> Expr:
        scope = self._scopes[-1]
        for known in self._scopes[:-1]:
            if (array, offset) in known.reads and array not in known.computed:
                return known.reads[array, offset].symbol
        if (array, offset) not in scope.reads:
            read = scope.reads[array, offset] = Read(self.symbol(signed=True), array, offset)
            if array in scope.computed:
                self._add(read, read.symbol)
            else:
                scope.block.prologue.append(read)
        if array in scope.computed:
            self._after |= {scope.reads[array, offset]}
        return scope.reads[array, offset].symbol

    def _abbreviated(self, total: Expr) -> Expr:
        scope = self._scopes[-1]
        if total not in scope.sums:
            named = scope.sums[total] = Assign(self.symbol(signed=total.bounds[0] < 0), total)
            if self._is_early(total):
                scope.block.prologue.append(named)
            else:
                self._add(named, named.symbol)
        if scope.sums[total].symbol in scope.computed:
            self._after |= {scope.sums[total]}
        return scope.sums[total].symbol

    def checked(self, indices: Array, extent: Expr, axis: int) -> Array:
        # A gather and its gradient check the same indices.
        scope = self._scopes[-1]
        key = indices, scope.unifier.resolve(extent)
        if key not in scope.indices:
            scope.indices[key] = super().checked(indices, extent, axis), self._after
        self._after |= scope.indices[key][1]
        return scope.indices[key][0]

    def store(self, target: Array, patch: Patch, kind: Literal["map", "reduce", "patch"]) -> None:
        if patch.combiner and target.dtype == "float16":
            raise TypeError(f"{self._origin.op} cannot accumulate in float16. Use float32.")
        position = counters(list(map(ir.index, patch.extents)))
        at = tuple([ZERO if n is ONE else ir.index(i) for i, n in zip(patch.at(*position), target.shape)])
        value = ir.cast(patch.value(*position), target.dtype)
        self._add(Stage(kind, target, loops_of(position), at, value, patch.combiner))

    def call(self, routine: Routine, operands: Sequence[Array], results: Sequence[Array]) -> None:
        self._add(Call(routine, list(operands), [ZERO] * len(operands), list(results), self._origin))

    def loop(
        self,
        count: Expr,
        initial: Sequence[Array],
        body: Callable[[Expr, list[Array]], Iteration],
        backwards: bool,
    ) -> tuple[list[Array], list[Array], Expr]:
        counter, states = self.symbol(), [Array(array.shape, array.dtype) for array in initial]
        position, first, end = count - 1 - counter if backwards else counter, self.symbol(), self.symbol()
        stacks: list[Array] = []
        late: list[Array] = []
        with self.block() as block:
            self._scopes[-1].computed.update([counter, *states])
            step = body(position, states)
            local = self._scopes[-1].own_values()
            for row in step.rows:
                is_known = local.isdisjoint(walk(row.shape))
                row_shape = row.shape if is_known else [self.symbol() for _ in row.shape]
                # The stack of a loop that may stop early grows with each chunk.
                stack = Array([count if step.stop is None else end, *row_shape], row.dtype)
                stacks.append(stack)
                if not is_known:
                    self._wait_for(self._add(AllocateStack(stack, row.shape, counter, self._origin)))
                    late.append(stack)
                self.store(stack, Patch(row.shape, lambda *i: (position, *i), _reader(row)), "patch")
                block.items[-1].is_needed = True
            block.results = step.states + ([] if step.stop is None else [step.stop])
        block.states, block.stacks = states, stacks
        done = count if step.stop is None else self.symbol()
        loop = Loop(counter, count, done, first, end, backwards, block, list(initial), states, stacks, late)
        defined = [extent for stack in late for extent in stack.shape[1:]]
        if step.stop is not None:
            defined.append(done)
        self._add_compound(loop, [block], defined)
        return states, stacks, done

    def branch(self, condition: Expr, *sides: Callable[[], list[Array]]) -> list[Array]:
        blocks, local = [], set()
        for side in sides:
            with self.block() as block:
                block.results = side()
                local |= self._scopes[-1].own_values()
            blocks.append(block)
        resolve, results, defined = self._scopes[-1].unifier.resolve, [], []
        for first, second in zip(*[block.results for block in blocks]):
            shape = []
            for a, b in zip(first.shape, second.shape):
                is_known = resolve(a) is resolve(b) and local.isdisjoint(walk([a]))
                shape.append(a if is_known else self.symbol())
                if not is_known:
                    defined.append(shape[-1])
            results.append(Array(shape, first.dtype))
        shapes = [[array.shape for array in block.results] for block in blocks]
        self._add_compound(Branch(condition, blocks, shapes, results, defined), blocks, defined)
        return results

    def _add_compound(self, item: Work, blocks: list[Block], defined: list[Expr]) -> None:
        inner = [w for block in blocks for w in block.items if isinstance(w, Callback | Loop | Branch)]
        item.is_needed = any(w.is_needed for w in inner)
        self._add(item, *defined)
        if defined or item.is_needed:
            self._wait_for(item)


def _reader(array: Array) -> Callable[..., Expr]:
    return lambda *position: array[position]
