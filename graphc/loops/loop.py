"""`Loop`, the one Op behind `scan` and its kin."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from graphc.graph.annotations import IntLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.graph.traversal import rebuild
from graphc.ir import Array, Builder, Expr
from graphc.ir.array import OBJECT
from graphc.ir.builder import Iteration
from graphc.loops.body import Body, GraphOp
from graphc.ops.base import Inference
from graphc.ops.convert import as_integer, constant
from graphc.ops.random.keys import keys_for_step
from graphc.ops.shapes.create import arange

NEGATIVE_COUNT = "A loop cannot take {} steps."
STATE_CHANGED = "A loop's state must keep its shape, but a step changed {} to {}."
WRONG_LENGTH = "A loop of {} steps got a sequence of length {}."


#: A state of a loop: its variable in the body, its first value, and its next value.
State: TypeAlias = tuple[Tensor, Tensor, Tensor]
#: A sequence or a constant of a loop: its variable in the body, and its value outside.
Operand: TypeAlias = tuple[Tensor, Tensor]
_Item = TypeVar("_Item")


class Inputs(NamedTuple, Generic[_Item]):
    """The inputs of a loop's body, or of its node after the count."""

    states: list[_Item]
    sequences: list[_Item]
    constants: list[_Item]


class Outputs(NamedTuple, Generic[_Item]):
    """The outputs of a loop's body or node. `stop` has the body's flag, or the node's number of steps."""

    states: list[_Item]
    rows: list[_Item]
    stop: list[_Item]


class Loop(GraphOp):
    """Runs a body `count` times.

    The node's inputs are the count, the first states, sequences of that length, and constants. The body gets
    the states, one row of each sequence, and the constants. It gives the next states, a row for each stack,
    and with `has_stop` a flag that ends the loop after that step. The node's outputs are the last states, the
    stacks, and with `has_stop` the number of steps taken.

    A loop that goes `backwards` reads and writes rows from the last to the first. Gradients look back at
    most `truncate` steps, unless that is -1. If it `recomputes`, they save only the states of each step.
    """

    __props__ = ("bodies", "state_count", "sequence_count", "has_stop", "backwards", "truncate", "recomputes")

    def __init__(
        self,
        body: Body,
        state_count: int,
        sequence_count: int,
        has_stop: bool = False,
        backwards: bool = False,
        truncate: int = -1,
        name: str | None = None,
        recomputes: bool = False,
    ) -> None:
        self.bodies, self.recomputes = (body,), recomputes
        self.state_count, self.sequence_count = state_count, sequence_count
        self.has_stop, self.backwards, self.truncate, self.name = has_stop, backwards, truncate, name

    @property
    def body(self) -> Body:
        """The one body."""
        return self.bodies[0]

    # Theano's programs find the body's variables by these names.
    inputs = property(lambda self: list(self.body.inputs))
    outputs = property(lambda self: list(self.body.outputs))

    def split_inputs(self, items: Sequence[_Item]) -> Inputs[_Item]:
        """One item for each input of the body, by role."""
        start, end = self.state_count, self.state_count + self.sequence_count
        return Inputs(list(items[:start]), list(items[start:end]), list(items[end:]))

    def split_outputs(self, items: Sequence[_Item]) -> Outputs[_Item]:
        """One item for each output, by role."""
        start, end = self.state_count, len(items) - 1 if self.has_stop else len(items)
        return Outputs(list(items[:start]), list(items[start:end]), list(items[end:]))

    def with_rows(self, rows: Sequence[Tensor]) -> Loop:
        """This loop, stacking other variables of its body."""
        states, _, stop = self.split_outputs(self.body.outputs)
        return self.with_bodies(Body(self.body.inputs, [*states, *rows, *stop]))

    def make_node(self, count: IntLike, *operands: Tensor) -> Apply:
        inner, outer = self.split_inputs(self.body.inputs), self.split_inputs(operands)
        states = [x.type.filter_variable(value) for x, value in zip(inner.states, outer.states, strict=True)]
        constants = [x.type.filter_variable(c) for x, c in zip(inner.constants, outer.constants, strict=True)]
        sequences = [
            TensorType(x.dtype, shape=(sequence.type.shape[0], *x.type.shape)).filter_variable(sequence)
            for x, sequence in zip(inner.sequences, outer.sequences, strict=True)
        ]
        _, rows, stop = self.split_outputs(self.body.outputs)
        if others := [row for row in rows if not isinstance(row, Tensor)]:
            found = others[0].type
            raise TypeError(f"A loop can keep each step's value of a dense tensor only, not of a {found}.")
        types = [state.type for state in inner.states]
        types += [TensorType(row.dtype, shape=(None, *row.type.shape)) for row in rows]
        types += [TensorType("int64", ())] * len(stop)
        inputs = [as_integer(count, "The number of steps"), *states, *sequences, *constants]
        return Apply(self, inputs, [type() for type in types])

    def lower(self, b: Builder, steps: Array, *operands: Array) -> list[Array]:
        initial, sequences, constants = self.split_inputs(operands)
        count = b.integer(steps)
        b.require(count >= 0, ValueError, NEGATIVE_COUNT, count)
        for sequence in sequences:
            b.same(count, sequence.shape[0], WRONG_LENGTH, count, sequence.shape[0])

        def step(position: Expr, states: list[Array]) -> Iteration:
            def row_of(x: Array) -> Array:
                return b.map(x.shape[1:], x.dtype, lambda *i: x[(position, *i)])

            results = b.graph(self.body.fgraph, [*states, *map(row_of, sequences), *constants])
            next_states, rows, stop = self.split_outputs(results)
            for state, value in zip(states, next_states):
                for was, now in zip(state.shape, value.shape):
                    b.same(was, now, STATE_CHANGED, state.shape, value.shape)
            return Iteration(next_states, rows, *stop)

        states, stacks, done = b.loop(count, initial, step, self.backwards)
        if not self.has_stop:
            return states + stacks

        def taken(stack: Array) -> Array:
            return b.map((done, *stack.shape[1:]), stack.dtype, lambda *i: stack[i])

        return [*states, *map(taken, stacks), b.map((), "int64", lambda: done)]

    def compute(self, count: np.ndarray, *operands: np.ndarray) -> list[np.ndarray]:
        if count < 0:
            raise ValueError(NEGATIVE_COUNT.format(count))
        states, sequences, constants = self.split_inputs(operands)
        if wrong := [len(sequence) for sequence in sequences if len(sequence) != count]:
            raise ValueError(WRONG_LENGTH.format(count, wrong[0]))
        stacks: list[list[np.ndarray]] = [[] for _ in self.split_outputs(self.body.outputs).rows]
        done = 0
        for position in reversed(range(count)) if self.backwards else range(count):
            results = self.body.evaluate([*states, *[x[position, ...] for x in sequences], *constants])
            next_states, rows, stop = self.split_outputs(results)
            for state, value in zip(states, next_states):
                if isinstance(state, np.ndarray) and state.shape != value.shape:
                    raise ValueError(STATE_CHANGED.format(state.shape, value.shape))
            for stack, row in zip(stacks, rows):
                stack.append(row)
            states, done = next_states, done + 1
            if any(stop):
                break
        if done:
            stacked = [np.stack(rows[::-1] if self.backwards else rows) for rows in stacks]
        else:
            stacked = self._empty_stacks(operands)
        return [*states, *stacked, np.asarray(done, "int64")] if self.has_stop else states + stacked

    def _empty_stacks(self, operands: Sequence[object]) -> list[np.ndarray]:
        """The stacks after no steps. The rows' shapes are inferred, with 0 for a length that needs a step."""
        b = Inference(checks=False)
        arrays = [b.literal(x) if isinstance(x, np.ndarray) else Array((), OBJECT) for x in operands]
        stacks = self.split_outputs(self.lower(b, b.literal(np.asarray(0)), *arrays)).rows
        return [
            np.zeros([max(n.value or 0, 0) for n in stack.shape[: 1 + row.ndim]], row.dtype)
            for stack, row in zip(stacks, self.split_outputs(self.body.outputs).rows)
        ]

    def reach(self) -> list[set[int]]:
        """For each output of the body, the inputs of the body that affect it over any number of steps."""
        reached = [set(sources) for sources in self.body.links]
        for sources in reached:
            pending = [state for state in sources if state < self.state_count]
            while pending:
                new = self.body.links[pending.pop()] - sources
                sources |= new
                pending += [state for state in new if state < self.state_count]
        return reached

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        reached = self.reach()
        for state in range(self.state_count):
            reached[state].add(state)
        if self.has_stop:
            reached[-1] = set()
        return [[position in sources for sources in reached] for position in range(-1, len(self.body.inputs))]

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
    ) -> Sequence[Variable]:
        from graphc.loops.reverse import loop_gradients  # noqa: PLC0415  (it builds another Loop)

        return loop_gradients(self, inputs, outputs, output_grads)

    def R_op(self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]) -> Sequence[Tensor | None]:
        from graphc.loops.forward import loop_tangents  # noqa: PLC0415

        return loop_tangents(self, inputs, eval_points)

    def __str__(self) -> str:
        details = [self.name, "backwards" if self.backwards else None, "until" if self.has_stop else None]
        text = ", ".join(str(detail) for detail in details if detail)
        return f"Loop{{{text}}}" if text else "Loop"


def row_variable(sequence: Tensor) -> Tensor:
    """A new variable of the type of one row of `sequence`."""
    return TensorType(sequence.dtype, shape=sequence.type.shape[1:])()


def with_own_draws(
    count: IntLike,
    states: list[State],
    sequences: list[Operand],
    constants: Sequence[Tensor],
    rows: list[Tensor],
    stop: list[Tensor],
) -> tuple[list[State], list[Operand], list[Tensor], list[Tensor]]:
    """The parts of a user's loop, so changed that what a `random.Generator` draws differs in each step."""
    step = TensorType("int64", ())()
    if not (keys := keys_for_step(constants, step)):
        return states, sequences, rows, stop
    states = [(inner, first, rebuild([value], keys)[0]) for inner, first, value in states]
    if stop:
        states.append((step, constant(0, dtype="int64"), step + 1))
    else:
        sequences = [*sequences, (step, arange(count, dtype="int64"))]
    return states, sequences, rebuild(rows, keys), rebuild(stop, keys)


def make_loop(
    count: IntLike,
    states: Sequence[State],
    sequences: Sequence[Operand],
    constants: Sequence[Operand],
    rows: Sequence[Tensor],
    stop: Sequence[Tensor] = (),
    **options: Any,
) -> Outputs[Tensor]:
    """Builds a loop from its parts, and gives its outputs. `options` are those of `Loop`."""
    parts: list[State | Operand] = [*states, *sequences, *constants]
    next_states = [inner.type.filter_variable(value) for inner, _, value in states]
    body = Body.cut([part[0] for part in parts], [*next_states, *rows, *stop])
    op = Loop(body, len(states), len(sequences), bool(stop), **options)
    return op.split_outputs(op.make_node(count, *[part[1] for part in parts]).outputs)
