"""Rules that leave a loop with just the states and stacks that are used, and run it once."""

from graphc.graph.basic import Apply, applies
from graphc.graph.fgraph import FunctionGraph, Reader
from graphc.graph.op import call_infer_shape
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import ancestors
from graphc.loops.body import Body
from graphc.loops.loop import Loop, make_loop
from graphc.ops.base import static_elements
from graphc.ops.indexing.selection import INTEGER
from graphc.ops.indexing.subtensor import Subtensor
from graphc.ops.shapes.create import alloc, zeros
from graphc.ops.shapes.shape import extents, shape_padleft
from graphc.rewrite.engine import Replacement, rule
from graphc.rewrite.facts import reads_only_shape

_TAGS = ("fast_run", "fast_compile", "scan")
#: A stack that is read only this near its end becomes states. The planner trims the others.
MAX_LAST_ROWS = 8
_FROM_START = (True, False, False)


def _recurrence(node: Apply[Loop]) -> tuple[object, ...]:
    """What two loops must share to be one: all but the rows that they stack."""
    states, _, stop = node.op.split_outputs(node.op.body.outputs)
    return *node.inputs, *node.op.body.inputs, *states, *stop, node.op.state_count, node.op.backwards


def _rows(node: Apply[Loop]) -> list[Tensor]:
    return node.op.split_outputs(node.op.body.outputs).rows


@rule(Loop, stages=("merge",), tags=(*_TAGS, "merge"))
def merge_loops(fgraph: FunctionGraph, node: Apply[Loop]) -> Replacement:
    """loop(x) stacking a, loop(x) stacking b -> loop(x) stacking both: a gradient's loop stacks more"""
    readers = dict.fromkeys(reader for reader, _ in fgraph.clients[node.inputs[-1]])
    twins = [other for other in readers if applies(other, Loop) and _recurrence(other) == _recurrence(node)]
    if len(twins) < 2:
        return None
    rows = list(dict.fromkeys(row for twin in twins for row in _rows(twin)))
    op = node.op.with_rows(rows)
    states, stacks, stop = op.split_outputs(op.make_node(*node.inputs).outputs)
    found: dict[Tensor, Tensor] = {}
    for twin in twins:
        own = [stacks[rows.index(row)] for row in _rows(twin)]
        found.update(zip(twin.outputs, [*states, *own, *stop]))
    return found


@rule(Loop, stages=("canonicalize", "specialize"), tags=_TAGS)
def drop_unused_of_loop(fgraph: FunctionGraph, node: Apply[Loop]) -> Replacement:
    """A loop -> the same, without the stacks, states and operands that nothing reads"""
    op, body = node.op, node.op.body
    kept = {j for j, y in enumerate(node.outputs) if fgraph.clients[y]}
    if op.has_stop:
        kept.add(len(node.outputs) - 1)
    while True:
        used = set(ancestors([body.outputs[j] for j in kept]))
        if not (more := {j for j in range(op.state_count) if body.inputs[j] in used} - kept):
            break
        kept |= more
    operands = [j for j, x in enumerate(body.inputs) if (j in kept if j < op.state_count else x in used)]
    if len(kept) == len(node.outputs) and len(operands) == len(body.inputs):
        return None
    counts = [sum(j in operands for j in role) for role in op.split_inputs(range(len(body.inputs)))]
    smaller = Body([body.inputs[j] for j in operands], [body.outputs[j] for j in sorted(kept)])
    new = op.with_bodies(smaller, state_count=counts[0], sequence_count=counts[1])
    outputs = new.make_node(node.inputs[0], *[node.inputs[1 + j] for j in operands]).outputs
    return {node.outputs[j]: output for j, output in zip(sorted(kept), outputs)}


def _distance_from_end(reader: Reader, position: int) -> int | None:
    """`k`, if the reader is `stack[-k]` or `stack[-1:]`, whatever its keys for the other axes."""
    if position != 0 or not applies(reader, Subtensor):
        return None
    if (kind := reader.op.pattern[0]) not in (INTEGER, _FROM_START):
        return None
    (index,) = static_elements(reader.inputs[1]) or [None]
    farthest = MAX_LAST_ROWS if kind == INTEGER else 1
    return -index if index is not None and -farthest <= index < 0 else None


@rule(Loop, stages=("canonicalize", "specialize"), tags=_TAGS)
def keep_last_rows(fgraph: FunctionGraph, node: Apply[Loop]) -> Replacement:
    """loop(...)[-k] -> a state that follows the rows k steps behind, so that no stack is stored"""
    op, body = node.op, node.op.body
    if op.backwards:
        return None
    for j in op.split_outputs(range(len(node.outputs))).rows:
        stack, row = node.outputs[j], body.outputs[j]
        readers = {r: _distance_from_end(r, at) for r, at in fgraph.clients[stack] if not reads_only_shape(r)}
        if not readers or None in readers.values():
            continue
        parts = op.split_inputs(list(zip(body.inputs, node.inputs[1:])))
        next_states, rows, stop = op.split_outputs(body.outputs)
        states = [(inner, first, value) for (inner, first), value in zip(parts.states, next_states)]
        # The positions of the states that hold the last row, the one before it, and so on.
        followers = [next_states.index(row)] if row in next_states else []
        if (first := states[followers[0]][1] if followers else _zero_row(node, stack)) is None:
            continue
        while len(followers) < max(distance or 0 for distance in readers.values()):
            states.append((row.type(), first, states[followers[-1]][0] if followers else row))
            followers.append(len(states) - 1)
        loop = make_loop(node.inputs[0], states, parts.sequences, parts.constants, rows, stop, name=op.name)
        found = dict(zip(node.outputs, [*loop.states[: op.state_count], *loop.rows, *loop.stop]))
        # Each row is broadcast to the stack's shape, so indexing still raises if there are too few steps.
        shape = [(loop.stop or node.inputs)[0], *extents(loop.states[followers[0]])]
        found[stack] = alloc(shape_padleft(loop.states[followers[0]]), *shape)
        for reader, distance in readers.items():
            if reader != "output" and distance is not None and distance > 1:
                view = alloc(shape_padleft(loop.states[followers[distance - 1]]), *shape)
                found = {reader.outputs[0]: reader.op(view, *reader.inputs[1:])} | found
        return found
    return None


def _zero_row(node: Apply[Loop], stack: Tensor) -> Tensor | None:
    """Zeros in the shape of a row of `stack`, if that can be had without running the loop."""
    given = [tuple(extents(x)) if isinstance(x, Tensor) else None for x in node.inputs]
    shape = call_infer_shape(node, given)[stack.index][1:]
    return None if stack in ancestors(shape, node.inputs) else zeros(shape, stack.dtype)
