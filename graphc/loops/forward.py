"""The tangents of a loop: the same loop, carrying a tangent beside each state."""

from collections.abc import Sequence

from graphc.autodiff.forward import propagate
from graphc.autodiff.paths import is_continuous, or_zeros, zeros_for
from graphc.graph.gradient_types import is_disconnected, is_null
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.loops.loop import Loop, make_loop, row_variable
from graphc.ops.elemwise.math import cast, switch


def loop_tangents(
    op: Loop, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]
) -> Sequence[Tensor | None]:
    """`R_op` of a loop."""
    body, reach, operands = op.body, op.reach(), inputs[1:]
    # `j` is a position among the body's inputs or outputs. A state has the same one among both.
    points = {j: point for j, point in enumerate(eval_points[1:]) if point is not None}
    is_moved = [
        is_continuous(y) and not sources.isdisjoint(points) for y, sources in zip(body.outputs, reach)
    ]
    carried = [
        j for j in range(op.state_count) if is_continuous(body.inputs[j]) and (j in points or is_moved[j])
    ]
    stacked = [j for j in range(op.state_count, len(body.outputs) - op.has_stop) if is_moved[j]]
    _, sequences, constants = op.split_inputs(range(len(body.inputs)))
    sequences, constants = ([j for j in role if j in points] for role in (sequences, constants))

    tangents = {j: body.inputs[j].type() for j in carried}
    tangents |= {j: row_variable(points[j]) for j in sequences} | {j: points[j].type() for j in constants}
    results = [body.outputs[j] for j in carried + stacked]
    found = propagate(results, [(body.inputs[j], tangent) for j, tangent in tangents.items()])
    if nulls := list(filter(is_null, found)):
        return nulls[:1] * len(body.outputs)
    found = [zeros_for(y) if is_disconnected(tangent) else tangent for y, tangent in zip(results, found)]

    parts = op.split_inputs(list(zip(body.inputs, operands)))
    states = [(inner, first, value) for (inner, first), value in zip(parts.states, body.outputs)]
    counters = []
    if op.truncate >= 0:
        # To match the truncated gradient, the tangents are 0 until only `truncate` steps are left.
        done = op.make_node(*inputs).outputs[-1] if op.has_stop else inputs[0]
        left = TensorType("int64", ())()
        counters.append((left, cast(done, "int64"), left - 1))
        found = [switch(left <= op.truncate, tangent, 0) for tangent in found]
    for j, value in zip(carried, found):
        dtype = tangents[j].dtype
        states.append((tangents[j], cast(or_zeros(points.get(j), operands[j]), dtype), cast(value, dtype)))
    outputs = make_loop(
        inputs[0],
        states + counters,
        parts.sequences + [(tangents[j], points[j]) for j in sequences],
        parts.constants + [(tangents[j], points[j]) for j in constants],
        found[len(carried) :],
        op.split_outputs(body.outputs).stop,
        backwards=op.backwards,
        recomputes=op.recomputes,
        name=f"tangent of {op.name or 'loop'}",
    )
    moved = dict(zip(carried + stacked, outputs.states[op.state_count : len(states)] + outputs.rows))
    return [moved.get(j) for j in range(len(body.outputs))]
