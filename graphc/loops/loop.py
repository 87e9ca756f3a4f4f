"""`Loop`, the one Op behind `scan` and its kin."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphc.graph.basic import Apply
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.ir import Array, Builder, Expr
from graphc.ir.array import OBJECT
from graphc.ir.builder import Iteration
from graphc.loops.body import Body, GraphOp
from graphc.ops.base import Inference
from graphc.ops.convert import as_integer

NEGATIVE_COUNT = "A loop cannot take {} steps."
STATE_CHANGED = "A loop's state must keep its shape, but a step changed {} to {}."
WRONG_LENGTH = "A loop of {} steps got a sequence of length {}."


class Inputs(NamedTuple):
    """The inputs of a loop's body, or of its node after the count."""

    states: list[Any]
    sequences: list[Any]
    constants: list[Any]


class Outputs(NamedTuple):
    """The outputs of a loop's body or node. `stop` has the body's flag, or the node's number of steps."""

    states: list[Any]
    rows: list[Any]
    stop: list[Any]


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

    def split_inputs(self, items: Sequence[Any]) -> Inputs:
        """One item for each input of the body, by role."""
        cut = self.state_count + self.sequence_count
        return Inputs(list(items[: self.state_count]), list(items[self.state_count : cut]), list(items[cut:]))

    def split_outputs(self, items: Sequence[Any]) -> Outputs:
        """One item for each output, by role."""
        cut = len(items) - self.has_stop
        return Outputs(
            list(items[: self.state_count]), list(items[self.state_count : cut]), list(items[cut:])
        )

    def with_rows(self, rows: Sequence[Any]) -> "Loop":
        """This loop, stacking other variables of its body."""
        states, _, stop = self.split_outputs(self.body.outputs)
        return self.with_bodies(Body(self.body.inputs, [*states, *rows, *stop]))

    def make_node(self, count: Any, *operands: Any) -> Apply:
        inner, outer = self.split_inputs(self.body.inputs), self.split_inputs(operands)
        states = [x.type.filter_variable(value) for x, value in zip(inner.states, outer.states, strict=True)]
        constants = [x.type.filter_variable(c) for x, c in zip(inner.constants, outer.constants, strict=True)]
        sequences = [
            TensorType(x.dtype, shape=(sequence.type.shape[0], *x.type.shape)).filter_variable(sequence)
            for x, sequence in zip(inner.sequences, outer.sequences, strict=True)
        ]
        _, rows, stop = self.split_outputs(self.body.outputs)
        if others := [row for row in rows if not isinstance(row, Tensor)]:
            raise TypeError(
                f"A loop can keep each step's value of a dense tensor only, not of a {others[0].type}."
            )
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

    def compute(self, count: np.ndarray, *operands: Any) -> list[Any]:
        if count < 0:
            raise ValueError(NEGATIVE_COUNT.format(count))
        states, sequences, constants = self.split_inputs(operands)
        if wrong := [len(sequence) for sequence in sequences if len(sequence) != count]:
            raise ValueError(WRONG_LENGTH.format(count, wrong[0]))
        stacks: list[list[Any]] = [[] for _ in self.split_outputs(self.body.outputs).rows]
        done = 0
        for position in range(count)[:: -1 if self.backwards else 1]:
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
        return [*states, *stacked, *[np.asarray(done, "int64")] * self.has_stop]

    def _empty_stacks(self, operands: Sequence[Any]) -> list[np.ndarray]:
        """No step has shown the rows' extents, so they are inferred. One that cannot be is 0."""
        b = Inference(checks=False)
        arrays = [b.literal(x) if isinstance(x, np.ndarray) else Array((), OBJECT) for x in operands]
        stacks = self.split_outputs(self.lower(b, b.literal(np.asarray(0)), *arrays)).rows
        return [np.zeros([max(n.value or 0, 0) for n in stack.shape], stack.dtype) for stack in stacks]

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

    def L_op(self, inputs: Sequence[Any], outputs: Sequence[Any], output_grads: Sequence[Any]) -> list[Any]:
        from graphc.loops.reverse import loop_gradients  # noqa: PLC0415  (it builds another Loop)

        return loop_gradients(self, inputs, outputs, output_grads)

    def R_op(self, inputs: Sequence[Any], eval_points: Sequence[Any]) -> list[Any]:
        from graphc.loops.forward import loop_tangents  # noqa: PLC0415

        return loop_tangents(self, inputs, eval_points)

    def __str__(self) -> str:
        details = [
            *[self.name] * bool(self.name),
            *["backwards"] * self.backwards,
            *["until"] * self.has_stop,
        ]
        return "Loop" + (f"{{{', '.join(map(str, details))}}}" if details else "")


def row_variable(sequence: Tensor) -> Any:
    """A new variable of the type of one row of `sequence`."""
    return TensorType(sequence.dtype, shape=sequence.type.shape[1:])()


def make_loop(
    count: Any,
    states: Sequence[tuple[Any, Any, Any]],
    sequences: Sequence[tuple[Any, Any]],
    constants: Sequence[tuple[Any, Any]],
    rows: Sequence[Any],
    stop: Sequence[Any] = (),
    **options: Any,
) -> Outputs:
    """Builds a loop from its parts, and gives its outputs. `options` are those of `Loop`.

    A state is (its variable in the body, its first value, its next value). A sequence or a constant is (its
    variable in the body, its value outside).
    """
    parts = [*states, *sequences, *constants]
    next_states = [inner.type.filter_variable(value) for inner, _, value in states]
    body = Body.cut([part[0] for part in parts], [*next_states, *rows, *stop])
    op = Loop(body, len(states), len(sequences), bool(stop), **options)
    return op.split_outputs(op.make_node(count, *[part[1] for part in parts]).outputs)
