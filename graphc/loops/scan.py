"""`scan`: from Theano's description of a loop to a `Loop`."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from graphc.graph.basic import Constant, Variable, as_list, next_serial
from graphc.graph.dialect import is_theano_code
from graphc.graph.dtypes import float_dtypes, upcast
from graphc.graph.fgraph import MissingInputError
from graphc.graph.operand_order import note_order
from graphc.graph.shared import SharedVariable
from graphc.graph.tensor import Tensor
from graphc.graph.test_values import attach_test_values, lend_test_value, wants_test_values
from graphc.graph.traversal import ancestors, rebuild, toposort
from graphc.loops.arguments import OrderedUpdates, Tapped, parse_output, parse_returned, parse_sequence
from graphc.loops.body import captured, depending_on
from graphc.loops.loop import make_loop, row_variable
from graphc.loops.scan_order import theanos_orders
from graphc.ops import weak
from graphc.ops.convert import as_integer, as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.shapes.create import uniform_value
from graphc.ops.shapes.shape import extent


def scan(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
    profile: bool = False,
    allow_gc: bool | None = None,
    strict: bool = False,
    return_list: bool = False,
) -> tuple[Any, OrderedUpdates]:
    """A loop. Returns each output of `fn`, stacked over the steps, and the updates of shared variables.

    `fn` gets a row of each of `sequences` for each of its taps, the past values of the outputs that have an
    initial value in `outputs_info`, and `non_sequences`. It returns its outputs, optionally updates, and
    optionally `until(condition)`. The loop takes `n_steps` steps, or as many as the shortest sequence allows.

    `go_backwards` reads the sequences from their ends. Gradients look back `truncate_gradient` steps, or all.
    With `strict`, `fn` may use only the shared variables that are passed to it. The body is compiled as part
    of the function around it, so `mode`, `profile` and `allow_gc` have no effect.
    """
    count, rows = _cut_sequences(list(map(parse_sequence, as_list(sequences))), n_steps, go_backwards)
    recurrences = list(map(parse_output, as_list(outputs_info)))
    # For each recurrent output: its past values, the oldest first.
    firsts = [_past_values(output) if output else [] for output in recurrences]
    passed = [x if isinstance(x, Variable) else as_tensor_variable(x) for x in as_list(non_sequences)]

    start = next_serial()
    slices = [row_variable(sequence) for sequence in rows]
    pasts = [[first.type() for first in values] for values in firsts]
    for past, values in zip(pasts, firsts):
        for inner, first in zip(past, values):
            # Nobody knows how far a weak integer will count.
            inner.weak = first.weak if first.weak is None or first.dtype in float_dtypes else weak.UNBOUNDED
    for inner, sequence in zip(slices, rows):
        inner.weak = sequence.weak
        lend_test_value(inner, sequence, first_row=True)
    for inner, first in zip(itertools.chain(*pasts), itertools.chain(*firsts)):
        lend_test_value(inner, first)
    tapped = [past[tap] for past, output in zip(pasts, recurrences) if output for tap in output.taps]
    outputs, updates, stop = parse_returned(fn(*slices, *tapped, *passed))
    if recurrences and len(outputs) != len(recurrences):
        raise ValueError(
            f"The step function gave {len(outputs)} outputs, but outputs_info has {len(recurrences)}. "
            "Put None there for each output that is not fed back."
        )

    while retyped := _retype_weak_states(pasts, firsts, outputs):
        outputs, stop = rebuild(outputs, retyped, strict=False), rebuild(stop, retyped, strict=False)
        updates = [
            (x, rebuild([y], retyped, strict=False)[0] if isinstance(y, Variable) else y) for x, y in updates
        ]
    weak_outputs = [y.weak for y in outputs]
    states: list[tuple[Any, Any, Any]] = []
    for position, (past, values) in enumerate(zip(pasts, firsts)):
        if past and uniform_value(count) == 1:
            # Nothing is fed back, so the output may have any type.
            states += zip(past, values, past)
        elif past:
            outputs[position] = _as_state(outputs[position], past[-1], position)
            states += zip(past, values, [*past[1:], outputs[position]])
    # Theano's step also repeats a random draw that was made outside it, unless that is passed to it.
    is_theanos = is_theano_code()
    changing = _all_updates(
        updates, outputs + stop, lambda x: x not in passed if is_theanos else x.serial > start
    )
    states += [(variable, variable, value) for variable, value in changing.items()]

    results = [*[value for _, _, value in states], *outputs, *stop]
    # The body holds what the step built, and what was built earlier on a variable that the step updates.
    updated = [x for x in changing if x.serial < start]
    inside = depending_on(updated, toposort(results, passed)) if updated else set()
    own = {*slices, *[inner for inner, _, _ in states]}
    constants = captured(
        results, lambda x: x in own or x in inside or (x.owner is not None and x.serial > start)
    )
    if strict:
        _check_passed(constants, passed, start)
    # What was passed counts as used, so that it can be an input of a function.
    constants += dict.fromkeys(
        x for x in passed if not isinstance(x, Constant | SharedVariable) and x not in constants
    )
    if not states and not outputs:
        return [] if return_list else None, OrderedUpdates()
    loop = make_loop(
        count, states, list(zip(slices, rows)), [(x, x) for x in constants], outputs, stop,
        truncate=max(int(truncate_gradient), -1), name=name,
    )  # fmt: skip
    for stack, numbers in zip(loop.rows, weak_outputs):
        stack.weak = numbers
    if wants_test_values():
        attach_test_values([*loop.states, *loop.rows])
    last_values = OrderedUpdates(zip(changing, loop.states[len(states) - len(changing) :]))
    if is_theanos:
        operands, in_order = theanos_orders(count, rows, recurrences, passed, outputs + stop, changing)
        note_order([*loop.states, *loop.rows][0].owner, operands)
        last_values = OrderedUpdates((x, last_values[x]) for x in in_order)
    for variable, value in last_values.items():
        # A random draw of the body advances by the whole loop, even if these updates are not used.
        if variable.serial > start and hasattr(variable, "default_update"):
            variable.default_update = value
    if return_list or len(outputs) > 1:
        return loop.rows, last_values
    return loop.rows[0] if outputs else None, last_values


def _cut_sequences(sequences: Sequence[Tapped], n_steps: Any, go_backwards: bool) -> tuple[Any, list[Any]]:
    """The number of steps, and for each tap of each sequence the rows that those steps read."""
    rows, lengths = [], []
    for sequence in sequences:
        before, after = -min(0, *sequence.taps), max(0, *sequence.taps)
        length = extent(sequence.value, 0)
        lengths.append(math.maximum(length - (before + after), 0) if before + after else length)
        for tap in sequence.taps:
            part = (
                sequence.value[before + tap : before + tap + lengths[-1]]
                if before + after
                else sequence.value
            )
            rows.append(part[::-1] if go_backwards else part)
    if n_steps is None and not sequences:
        raise ValueError("scan needs n_steps, or a sequence, to know the number of steps.")
    count = functools.reduce(math.minimum, lengths) if n_steps is None else _as_count(n_steps)
    return count, rows if n_steps is None and len(sequences) == 1 else [part[:count] for part in rows]


def _as_count(n_steps: Any) -> Any:
    try:
        count = as_integer(n_steps, "n_steps")
    except TypeError as error:
        raise ValueError(str(error)) from None
    if isinstance(count, Constant) and count.data < 0:
        raise ValueError(f"n_steps cannot be {count.data}. Use go_backwards to go the other way.")
    return math.cast(count, "int64")


def _past_values(output: Tapped) -> list[Any]:
    if output.taps == [-1]:
        return [output.value]
    if output.value.ndim == 0:
        raise ValueError(f"With the taps {output.taps}, the initial value needs a row for each past step.")
    return [output.value[position] for position in range(-min(output.taps))]


def _retype_weak_states(
    pasts: list[list[Tensor]], firsts: list[list[Tensor]], outputs: Sequence[Variable]
) -> dict[Variable, Variable]:
    """Lets each state that starts weak take the dtype of its step. Returns the variables that it replaced."""
    retyped: dict[Variable, Variable] = {}
    for past, values, output in zip(pasts, firsts, outputs):
        if not past or past[0].weak is None or not isinstance(output, Tensor):
            continue
        if output.dtype in float_dtypes and output.dtype != past[0].dtype:
            fresh = [inner.type.clone(dtype=output.dtype)() for inner in past]
            retyped.update(zip(past, fresh))
            past[:], values[:] = fresh, [math.cast(first, output.dtype) for first in values]
    return retyped


def _as_state(value: Any, state: Any, position: int) -> Any:
    if value.weak is not None:
        value, _ = weak.adapted([value, state])
    if (
        value.ndim != state.ndim
        or upcast(value.dtype, state.dtype) != state.dtype
        or not state.type.admits(value.type.shape)
    ):
        raise ValueError(
            f"The step function gives a {value.type} as output {position}, but its initial value in "
            f"outputs_info makes it a {state.type}. Give the initial value the step's dtype and shape."
        )
    return state.type.filter_variable(math.cast(value, state.dtype))


def _all_updates(
    given: Sequence[tuple[Any, Any]], outputs: Sequence[Any], is_repeated: Callable[[Variable], bool]
) -> dict[Any, Any]:
    """The given updates, and the default ones of the shared variables that the step reads."""
    found: dict[Any, Any] = OrderedUpdates()
    for variable, value in given:
        found[variable] = variable.type.filter_variable(value)
    pending = [*outputs, *found.values()]
    while pending:
        read = captured(pending, lambda x: x.owner is not None and is_repeated(x))
        new = [
            x
            for x in read
            if isinstance(x, SharedVariable) and hasattr(x, "default_update") and x not in found
        ]
        found.update({x: x.type.filter_variable(x.default_update) for x in new})
        pending = [found[x] for x in new]
    return found


def _check_passed(constants: Sequence[Any], passed: Sequence[Any], start: int) -> None:
    for variable in ancestors(constants, passed):
        if isinstance(variable, SharedVariable) and variable not in passed and variable.serial < start:
            raise MissingInputError(
                f"With strict=True, the step may use {variable} only if it is in non_sequences."
            )
