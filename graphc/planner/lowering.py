"""Lowers a graph to blocks of work, by asking each Op what its elements are."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphc import ir
from graphc.graph.basic import Apply, Constant
from graphc.graph.fgraph import FunctionGraph
from graphc.ir import Array, Builder, Expr, Patch, polynomial
from graphc.ir.builder import Failures, Iteration
from graphc.ir.expr import walk
from graphc.ir.polynomial import FALSE, ONE, TRUE, ZERO
from graphc.ops.base import TensorOp
from graphc.planner.equalities import Equalities
from graphc.planner.float16 import lower_in_float32
from graphc.planner.work import Block, Branch, Call, Callback, Check, Loop, Open, Read, Source, Stage, Work


class _CertainFailure(Exception):
    """A check can never hold, so the rest of its node makes no sense."""


@dataclass
class _Scope:
    """What is known while one block is recorded."""

    block: Block
    equalities: Equalities
    #: The arrays that the block's items write, and the symbols that they define.
    computed: set[Any] = field(default_factory=set)
    checks: dict[Expr, Work] = field(default_factory=dict)
    reads: dict[tuple[Array, int], Read] = field(default_factory=dict)
    indices: dict[tuple[Array, Expr], tuple[Array, frozenset[Work]]] = field(default_factory=dict)
    last_effect: frozenset[Work] = frozenset()
    has_called_effect: bool = False


class Recorder(Builder):
    """A builder that records the work."""

    def __init__(self) -> None:
        super().__init__()
        self.constants: dict[Array, Any] = {}
        self._scopes: list[_Scope] = []
        self._source: Source = ("", None)
        # The checks and reads that the node being lowered relies on, apart from those of a prologue.
        self._after: frozenset[Work] = frozenset()

    @contextlib.contextmanager
    def block(self) -> Iterator[Block]:
        """Records into a new block."""
        equalities = Equalities(self._scopes[-1].equalities if self._scopes else None)
        self._scopes.append(_Scope(Block(resolve=equalities.resolve), equalities))
        outer = self._after, self._source
        self._after = frozenset()
        yield self._scopes[-1].block
        self._scopes.pop()
        self._after, self._source = outer

    def graph(self, fgraph: FunctionGraph, inputs: Sequence[Array]) -> list[Array]:
        scope, source, inherited = self._scopes[-1], self._source, self._after
        arrays = dict(zip(fgraph.inputs, inputs, strict=True))
        after: dict[Any, frozenset[Work]] = {}
        for variable in fgraph.clients:
            if isinstance(variable, Constant):
                arrays[variable] = self.declare(variable)
                self.constants[arrays[variable]] = variable.data
        for node in fgraph.toposort():
            self._source = str(node.op), node.origin
            self._after = inherited.union(*[after.get(variable, ()) for variable in node.inputs])
            if node.op.has_effects:
                self._after |= scope.last_effect
            if len(self._after) > 4:
                self._wait_for(self._add(Work()))
            arrays.update(zip(node.outputs, self._lower(node, [arrays[x] for x in node.inputs]), strict=True))
            after.update(dict.fromkeys(node.outputs, self._after))
            if node.op.has_effects:
                scope.last_effect = self._after
        self._source = source
        self._after = inherited.union(*[after.get(variable, ()) for variable in fgraph.outputs])
        return [arrays[variable] for variable in fgraph.outputs]

    def _lower(self, node: Apply, operands: list[Array]) -> list[Array]:
        if not isinstance(node.op, TensorOp):
            results = [self.declare(output) for output in node.outputs]
            shapes = [operand.shape for operand in operands]
            callback = Callback(node, operands, shapes, results, is_needed=node.op.has_effects)
            self._scopes[-1].has_called_effect |= node.op.has_effects
            self._wait_for(self._add(callback, *[n for result in results for n in result.shape]))
            return results
        try:
            return lower_in_float32(self, node, operands)
        except _CertainFailure:
            zero = ir.index(0)
            return [self.map([n or 0 for n in y.type.shape], y.dtype, lambda *_: zero) for y in node.outputs]

    def _add(self, item: Work, *symbols: Expr) -> Work:
        scope = self._scopes[-1]
        item.after |= self._after
        item.sources = frozenset([self._source])
        scope.block.items.append(item)
        scope.computed.update(item.writes(), [symbol for symbol in symbols if symbol.op == "symbol"])
        return item

    def _wait_for(self, item: Work) -> None:
        self._after = frozenset([item])

    def _is_early(self, *values: Expr) -> bool:
        """Whether these are known before the block computes anything."""
        return self._scopes[-1].computed.isdisjoint(walk(values))

    def require(self, condition: Expr, error: type[Exception], message: str, *details: Any) -> None:
        scope = self._scopes[-1]
        resolved = scope.equalities.resolve(condition)
        if resolved is TRUE:
            return
        if resolved not in scope.checks:
            check = Check(resolved, error, message, details, self._source, is_needed=True)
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
        if resolved is FALSE:
            raise _CertainFailure

    def same(self, a: Expr, b: Expr, message: str, *details: Any) -> Expr:
        scope = self._scopes[-1]
        condition = scope.equalities.resolve(ir.equal(a, b))
        simpler = super().same(a, b, message, *details)
        if condition is not TRUE and not scope.checks[condition].is_needed:
            scope.equalities.add(a, b)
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

    def checked(self, indices: Array, extent: Expr, axis: int) -> Array:
        # A gather and its gradient check the same indices.
        scope = self._scopes[-1]
        key = indices, scope.equalities.resolve(extent)
        if key not in scope.indices:
            scope.indices[key] = super().checked(indices, extent, axis), self._after
        self._after |= scope.indices[key][1]
        return scope.indices[key][0]

    def store(self, target: Array, patch: Patch, kind: str) -> None:
        if patch.combiner and target.dtype == "float16":
            raise TypeError(f"{self._source[0]} cannot accumulate in float16. Use float32.")
        position: list[Expr] = []
        for extent in map(ir.index, patch.extents):
            position.append(polynomial.axis(sum(i is not ZERO for i in position), extent))
        at = tuple([ZERO if n is ONE else ir.index(i) for i, n in zip(patch.at(*position), target.shape)])
        value = ir.cast(patch.value(*position), target.dtype)
        self._add(
            Stage(kind, target, tuple([i for i in position if i is not ZERO]), at, value, patch.combiner)
        )

    def call(
        self,
        routine: str,
        operands: Sequence[Array],
        results: Sequence[Array],
        parameters: Sequence[Expr | int],
        strided: bool = False,
        failures: Failures | None = None,
    ) -> None:
        offsets, numbers = [ZERO] * len(operands), list(map(ir.index, parameters))
        self._add(
            Call(
                routine,
                list(operands),
                offsets,
                list(results),
                numbers,
                strided,
                failures or {},
                self._source,
            )
        )

    def loop(
        self,
        count: Expr,
        initial: Sequence[Array],
        body: Callable[[Expr, list[Array]], Iteration],
        backwards: bool,
    ) -> tuple[list[Array], list[Array], Expr]:
        counter, states = self.symbol(), [Array(array.shape, array.dtype) for array in initial]
        position = count - 1 - counter if backwards else counter
        stacks: list[Array] = []
        late: list[Array] = []
        with self.block() as block:
            self._scopes[-1].computed.update([counter, *states])
            step = body(position, states)
            local = set(self._scopes[-1].computed)
            local.update(read.symbol for read in self._scopes[-1].reads.values())
            for row in step.rows:
                is_known = local.isdisjoint(walk(row.shape))
                stack = Array(
                    [count, *(row.shape if is_known else [self.symbol() for _ in row.shape])], row.dtype
                )
                stacks.append(stack)
                if not is_known:
                    self._wait_for(self._add(Open(stack, row.shape, counter, self._source)))
                self.store(stack, Patch(row.shape, lambda *i: (position, *i), _reader(row)), "patch")
                block.items[-1].is_needed = True
                late += [] if is_known else [stack]
            block.results = step.states + ([] if step.stop is None else [step.stop])
        done = count if step.stop is None else self.symbol()
        loop = Loop(counter, count, done, block, list(initial), states, stacks, late)
        defined = [done] * (step.stop is not None) + [n for stack in late for n in stack.shape[1:]]
        self._add_compound(loop, [block], defined)
        return states, stacks, done

    def branch(self, condition: Expr, *sides: Callable[[], list[Array]]) -> list[Array]:
        blocks, local = [], set()
        for side in sides:
            with self.block() as block:
                block.results = side()
                local |= self._scopes[-1].computed | {read.symbol for read in self._scopes[-1].reads.values()}
            blocks.append(block)
        resolve, results, defined = self._scopes[-1].equalities.resolve, [], []
        for first, second in zip(*[block.results for block in blocks]):
            shape = []
            for a, b in zip(first.shape, second.shape):
                is_known = resolve(a) is resolve(b) and local.isdisjoint(walk([a]))
                shape.append(a if is_known else self.symbol())
                defined += [] if is_known else shape[-1:]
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
