"""Branches and loops. A subgraph arrives as a function from its inputs to its outputs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphc.formats.onnx.errors import NotStatic, UnsupportedError
from graphc.formats.onnx.operators.table import Node, operator, scalar
from graphc.graph.basic import next_serial
from graphc.graph.shared import SharedVariable
from graphc.graph.tensor import Tensor
from graphc.loops.body import captured
from graphc.loops.loop import Outputs, make_loop
from graphc.ops.control.conditional import ifelse
from graphc.ops.convert import constant, normalize_axis
from graphc.ops.elemwise import math
from graphc.ops.shapes.along import moved
from graphc.ops.shapes.shape import dimshuffle

#: A loop that may stop early has room for this many steps at most. With more, its steps are counted first.
_MAX_STEPS = 2**16
_FOREVER = 2**62

#: From the states and a row of each sequence: the next states, the rows to stack, and any stop flag.
Step = Callable[[list[Any], list[Any]], tuple[Sequence[Any], Sequence[Any], Sequence[Any]]]


def loop(
    node: Node, count: int | Tensor, initial: Sequence[Tensor], sequences: Sequence[Any], step: Step
) -> Outputs:
    """The loop around `step`. What that reads from outside becomes a constant of the loop."""
    if not all(isinstance(x, Tensor) for x in initial):
        raise UnsupportedError("A loop can carry only tensors.")
    first = next_serial()
    states, rows = [node.extents.like(x) for x in initial], [node.extents.like(x, 1) for x in sequences]
    following, stacked, stop = step(states, rows)
    for state, value in zip(states, following, strict=True):
        if not state.type.admits(value.type.shape):
            shapes = f"{state.type.shape} to {value.type.shape}"
            raise UnsupportedError(f"A loop's state must keep its shape, but a step changes {shapes}.")
    outside = captured(
        [*following, *stacked, *stop], lambda x: x.serial > first and not isinstance(x, SharedVariable)
    )
    constants = [(x, x) for x in outside]
    return make_loop(
        count, [*zip(states, initial, following)], [*zip(rows, sequences)], constants, stacked, stop
    )


@operator("If")
def _if(node: Node, condition: Any, *, then_branch: Any, else_branch: Any) -> Any:
    if (value := node.value(condition)) is not None:
        return then_branch() if value.item() else else_branch()
    sides = then_branch(), else_branch()
    for a, b in zip(*sides, strict=True):
        if not (isinstance(a, Tensor) and isinstance(b, Tensor)) or a.ndim != b.ndim:
            raise NotStatic(condition, "The condition of branches that differ in rank")
    return ifelse(scalar(condition), *sides)


@operator("Loop")
def _loop(
    node: Node, count: Tensor | None = None, condition: Tensor | None = None, *initial: Tensor, body: Any
) -> list[Tensor]:
    def run(steps: Tensor, may_stop: bool, stacks: bool) -> Outputs:
        def step(states: Sequence[Tensor], _: list[Any]) -> Any:
            goes_on, *results = body(states[0], constant(True), *states[1:])
            is_endless = not may_stop or condition is None or np.all(node.value(goes_on))
            stop = [] if is_endless else [math.invert(scalar(goes_on))]
            return [states[0] + 1, *results[: len(initial)]], results[len(initial) :] if stacks else [], stop

        return loop(node, steps, [constant(0, dtype="int64"), *initial], [], step)

    if count is None and condition is None:
        raise UnsupportedError("A loop without a count and a condition never ends.")
    steps = constant(_FOREVER, dtype="int64") if count is None else math.clip(scalar(count), 0, _FOREVER)
    is_long = (node.value(steps) or 0) > _MAX_STEPS
    if condition is not None:
        steps = math.switch(scalar(condition), steps, 0)
    if is_long:
        steps = run(steps, may_stop=True, stacks=False).states[0]
    states, stacks, _ = run(steps, may_stop=not is_long, stacks=True)
    return [*states[1:], *stacks]


@operator("Scan")
def _scan(
    node: Node,
    *operands: Any,
    body: Any,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Any:
    def scan(operands: Sequence[Any]) -> list[Any]:
        initial, sequences = list(operands[:-num_scan_inputs]), list(operands[-num_scan_inputs:])
        for i, axis in enumerate(scan_input_axes):
            sequences[i] = _moved(sequences[i], axis, 0)
        for i in np.flatnonzero(directions or scan_input_directions).tolist():
            sequences[i] = sequences[i][::-1]

        def step(states: list[Any], rows: list[Any]) -> Any:
            results = body(*states, *rows)
            return results[: len(states)], results[len(states) :], []

        states, stacks, _ = loop(node, node.shape(sequences[0])[0], initial, sequences, step)
        for i in np.flatnonzero(scan_output_directions).tolist():
            stacks[i] = stacks[i][::-1]
        for i, axis in enumerate(scan_output_axes):
            stacks[i] = _moved(stacks[i], 0, axis)
        return [*states, *stacks]

    if node.version > 8:
        return scan(operands)
    # In opset 8 the lengths come first, and each operand has a batch axis.
    if operands[0] is not None:
        raise UnsupportedError("The sequence lengths of Scan are not supported.")
    return loop(node, node.shape(operands[1])[0], [], operands[1:], lambda _, rows: ([], scan(rows), [])).rows


def _moved(x: Tensor, source: int, target: int) -> Any:
    return dimshuffle(x, moved(range(x.ndim), normalize_axis(source, x.ndim), target))
