"""Lets the backward loop restore a state that each step changes only in part, such as a buffer or a table.

The forward loop saves only the elements that it overwrites. The backward loop starts from the last state, and
puts them back step by step.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from graphc.graph.basic import Apply, applies
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.loops.body import depending_on
from graphc.loops.loop import Loop
from graphc.loops.saving import with_fixed_shapes
from graphc.ops.indexing.subtensor import IncSubtensor, Subtensor


@dataclass
class Undo:
    """How to go back over the changes of the state at `position`."""

    position: int
    #: The backward loop's own state. In each step, it starts as the forward step's last version.
    carried: Tensor
    #: For each version of the state within the forward step: the same value, in the backward step.
    restored: dict[Tensor, Tensor]
    #: What the forward step must save: the overwritten parts, and where they lie.
    log: list[Tensor]


def undos_of(op: Loop) -> list[Undo]:
    """One for each state that the step changes only by indexing, at places that vary."""
    body, inner = op.body, op.split_inputs(op.body.inputs)
    varying = depending_on([*inner.states, *inner.sequences], body.nodes)
    found = []
    for position, (state, value) in enumerate(zip(inner.states, body.outputs)):
        changes = _changes(state, value)
        if any(x in varying for node in changes for x in node.inputs[2:]):
            found.append(_undo(position, changes, varying.difference(inner.sequences)))
    logged = [x for undo in found for x in undo.log]
    fixed = with_fixed_shapes(body.inputs, inner.constants, toposort(logged))
    versions = {x for undo in found for x in undo.restored}
    return [undo for undo in found if fixed.issuperset(undo.log) and versions.isdisjoint(undo.log)]


def _changes(state: Tensor, value: Tensor) -> list[Apply[IncSubtensor]]:
    """The nodes that lead from `state` to `value`, the last first. None, unless all only change a part."""
    changes = []
    while applies(node := value.owner, IncSubtensor):
        changes.append(node)
        value = node.inputs[0]
    return changes if value is state else []


def _undo(position: int, changes: Sequence[Apply[IncSubtensor]], computed: set[Tensor]) -> Undo:
    carried = changes[0].outputs[0].type()
    restored, log = {changes[0].outputs[0]: carried}, []
    for node in changes:
        before, _, *key = node.inputs
        # Subtracting an increment would not give the same bits back.
        old, put_back = Subtensor(node.op.pattern)(before, *key), IncSubtensor(node.op.pattern, True)
        restored[before] = put_back(restored[node.outputs[0]], old, *key)
        log += [old, *[x for x in key if x in computed]]
    return Undo(position, carried, restored, list(dict.fromkeys(log)))
