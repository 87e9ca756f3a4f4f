"""The orders in which Theano's `scan` lists its operands and its updates."""

from collections.abc import Mapping, Sequence

from graphc.graph.basic import Constant, Variable
from graphc.graph.shared import SharedVariable
from graphc.graph.walks import ancestors, shared_in_order
from graphc.loops.arguments import Tapped


def theanos_orders(
    count: Variable,
    sequences: Sequence[Variable],
    recurrences: Sequence[Tapped | None],
    passed: Sequence[Variable],
    outputs: Sequence[Variable],
    updates: Mapping[SharedVariable, Variable],
) -> tuple[list[Variable], list[SharedVariable]]:
    """The loop's operands and its updated variables. `outputs` and `updates` are the step's."""
    arguments = [x for x in passed if not isinstance(x, Constant | SharedVariable)]
    shared = shared_in_order(outputs, updates, arguments)
    objects = [x for x in shared if x in updates and getattr(x.tag, "was_object", False)]
    tensors = [x for x in shared if x in updates and x not in objects]
    with_taps = [output.value for output in recurrences if output and output.taps != [-1]]
    without_taps = [output.value for output in recurrences if output and output.taps == [-1]]
    # Theano copies what the step takes from around it into the body, so only its inputs are operands.
    # The step's own rows and past values are among these too, but no path leads to them.
    others = [x for x in ancestors(outputs, arguments) if x.owner is None and not isinstance(x, Constant)]
    states = [*with_taps, *without_taps, *tensors, *objects]
    return [count, *sequences, *states, *shared, *arguments, *others], objects + tensors
