"""`scan`: from Theano's description of a loop to a `Loop`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from graphc.autodiff.paths import as_variables
from graphc.graph.annotations import IntLike
from graphc.graph.basic import Constant, Variable, as_list, next_serial, typed_as_tensors
from graphc.graph.dialect import is_theano_code
from graphc.graph.dtypes import continuous_dtypes, upcast
from graphc.graph.fgraph import MissingInputError
from graphc.graph.operand_order import note_order
from graphc.graph.shared import SharedVariable, with_default_update
from graphc.graph.tensor import Tensor
from graphc.graph.test_values import attach_test_values, lend_test_value, wants_test_values
from graphc.graph.traversal import Memo, ancestors, rebuild, toposort
from graphc.loops.arguments import (
    Entries,
    OrderedUpdates,
    Tapped,
    parse_output,
    parse_returned,
    parse_sequence,
)
from graphc.loops.body import captured, depending_on
from graphc.loops.loop import State, make_loop, row_variable, with_own_draws
from graphc.loops.scan_order import theanos_orders
from graphc.ops import weak
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_integer
from graphc.ops.elemwise import math
from graphc.ops.shapes.create import uniform_value
from graphc.ops.shapes.shape import extent

#: A step function. How many variables it takes depends on the other arguments of `scan`.
Step: TypeAlias = Callable[..., object]
#: The number of steps of a loop that only `until` ends.
NO_LIMIT = 2**62
_LIMIT_REACHED = "A loop has taken all its steps, and the condition of until has not held. Allow more steps."


def scan(
    fn: Step,
    sequences: Entries = None,
    outputs_info: Entries = None,
    non_sequences: Entries = None,
    n_steps: IntLike | None = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: object = None,
    name: str | None = None,
    profile: bool = False,
    allow_gc: bool | None = None,
    strict: bool = False,
    return_list: bool = False,
) -> tuple[Tensor | Any, OrderedUpdates]:
    """A loop, described by one of its steps.

    Parameters
    ----------
    fn
        The step. It is called once, on variables: a row of each sequence, the past values of the outputs that
        are fed back, and `non_sequences`. It returns its outputs, then optionally updates of shared
        variables, then optionally `until(condition)`.
    sequences
        The tensors to step along. With `dict(input=x, taps=[-1, 1])`, `fn` gets `x[t - 1]` and `x[t + 1]`.
    outputs_info
        For each output its initial value, or None if it is not fed back. With
        `dict(initial=v, taps=[-2, -1])`, `fn` gets the last two values, and `v[0]` is the older.
    non_sequences
        Further arguments of `fn`, the same in each step. `fn` may also use variables from outside directly.
    n_steps
        The number of steps. By default, as many as the shortest sequence allows, or as `until` takes.
    truncate_gradient
        Gradients cover only this many of the last steps, or with -1 all.
    go_backwards
        Whether to read the sequences from their ends.
    strict
        Whether `fn` may use only those shared variables that are in `non_sequences`.
    return_list
        Whether to give a list even for one output.
    mode, profile, allow_gc
        These have no effect: the step is compiled with the function around it.

    Returns
    -------
    outputs
        Each output of `fn`, with one row for each step and without the initial value. That is a tensor for
        one output, and a list for several.
    updates
        The last values of the shared variables that `fn` updates. Pass them to `function`.

    Examples
    --------
    >>> x = T.dvector("x")
    >>> sums, updates = graphc.scan(lambda e, total: total + e, sequences=x, outputs_info=np.float64(0))
    >>> sums.eval({x: [1, 2, 3]})
    array([1., 3., 6.])

    Two outputs that are fed back give Fibonacci's numbers:

    >>> start = [np.int64(0), np.int64(1)]
    >>> (a, b), updates = graphc.scan(lambda a, b: (b, a + b), outputs_info=start, n_steps=6)
    >>> a.eval()
    array([1, 1, 2, 3, 5, 8])
    """
    count, rows = _cut_sequences(list(map(parse_sequence, as_list(sequences))), n_steps, go_backwards)
    recurrences = list(map(parse_output, as_list(outputs_info)))
    # For each recurrent output: its past values, the oldest first.
    firsts = [_past_values(output) if output else [] for output in recurrences]
    passed = as_variables(non_sequences)

    # Each variable that the step builds gets a greater serial than this.
    start = next_serial()
    slices = list(map(_row_input, rows))
    pasts = [list(map(_past_input, values)) for values in firsts]
    tapped = [past[tap] for past, output in zip(pasts, recurrences) if output for tap in output.taps]
    outputs, updates, until = parse_returned(fn(*slices, *tapped, *passed))
    stop = [] if until is None else [math.cast(until.condition, "bool")]
    if count is None and until is None:
        raise ValueError("scan needs n_steps, a sequence or until(...), to know the number of steps.")
    count = _as_count(NO_LIMIT) if count is None else count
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
    states: list[State] = []
    for position, (past, values) in enumerate(zip(pasts, firsts)):
        if past and uniform_value(count) == 1:
            # Nothing is fed back, so the output may have any type.
            states += zip(past, values, past)
        elif past:
            outputs[position] = _as_state(outputs[position], past[-1], position)
            states += zip(past, values, [*past[1:], outputs[position]])
    if until is not None and until.on_limit == "raise":
        left = count.type()
        states.append((left, count, left - 1))
        stop = [checked(stop[0], stop[0] | (left > 1), _LIMIT_REACHED, RuntimeError)]
    # Theano's step also repeats a random draw that was made outside it, unless that is passed to it.
    is_theanos = is_theano_code()
    changing = all_updates(
        updates, outputs + stop, lambda x: x not in passed if is_theanos else x.serial > start
    )
    shared = typed_as_tensors(changing)
    states += zip(shared, shared, changing.values())

    results = [*[value for _, _, value in states], *outputs, *stop]
    # The body holds what the step built, and what was built earlier on a variable that the step updates.
    updated = [x for x in shared if x.serial < start]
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
    carried, sliced, stacked, flags = with_own_draws(
        count, states, list(zip(slices, rows)), constants, outputs, stop
    )
    loop = make_loop(
        count, carried, sliced, [(x, x) for x in constants], stacked, flags,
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
        if variable.serial < start or not hasattr(variable, "default_update"):
            continue
        # A random draw of the body advances by the whole loop, even if these updates are not used. One of
        # Theano's then advances by one step, wherever that can be computed outside the loop.
        is_seeded = getattr(variable.tag, "is_rng", False)
        if not is_seeded or any(x in own and x is not variable for x in ancestors([variable.default_update])):
            variable.default_update = value
    if return_list or len(outputs) > 1:
        return loop.rows, last_values
    return loop.rows[0] if outputs else None, last_values


def _row_input(sequence: Tensor) -> Tensor:
    """The step's variable for a row of `sequence`."""
    inner = row_variable(sequence)
    inner.weak = sequence.weak
    lend_test_value(inner, sequence, first_row=True)
    return inner


def _past_input(first: Tensor) -> Tensor:
    """The step's variable for a past value that starts as `first`."""
    inner = first.type()
    # Nobody knows how far a weak integer will count.
    inner.weak = first.weak if first.weak is None or first.dtype in continuous_dtypes else weak.UNBOUNDED
    lend_test_value(inner, first)
    return inner


def _cut_sequences(
    sequences: Sequence[Tapped], n_steps: IntLike | None, go_backwards: bool
) -> tuple[Tensor | None, list[Tensor]]:
    """The number of steps if it is given, and for each tap of each sequence the rows that they read."""
    rows, lengths = [], []
    for sequence in sequences:
        before, after = -min(0, *sequence.taps), max(0, *sequence.taps)
        x, span = sequence.value, before + after
        lengths.append(math.maximum(extent(x, 0) - span, 0) if span else extent(x, 0))
        for tap in sequence.taps:
            part = x[before + tap : before + tap + lengths[-1]] if span else x
            rows.append(part[::-1] if go_backwards else part)
    if n_steps is None and not sequences:
        return None, []
    count = functools.reduce(math.minimum, lengths) if n_steps is None else _as_count(n_steps)
    return count, rows if n_steps is None and len(sequences) == 1 else [part[:count] for part in rows]


def _as_count(n_steps: IntLike) -> Tensor:
    try:
        count = as_integer(n_steps, "n_steps")
    except TypeError as error:
        raise ValueError(str(error)) from None
    if isinstance(count, Constant) and count.data < 0:
        raise ValueError(f"n_steps cannot be {count.data}. Use go_backwards to go the other way.")
    return math.cast(count, "int64")


def _past_values(output: Tapped) -> list[Tensor]:
    if output.taps == [-1]:
        return [output.value]
    if output.value.ndim == 0:
        raise ValueError(f"With the taps {output.taps}, the initial value needs a row for each past step.")
    return [output.value[position] for position in range(-min(output.taps))]


def _retype_weak_states(
    pasts: list[list[Tensor]], firsts: list[list[Tensor]], outputs: Sequence[Variable]
) -> Memo:
    """Lets each state that starts weak take the dtype of its step. Returns the variables that it replaced."""
    retyped: Memo = {}
    for past, values, output in zip(pasts, firsts, outputs):
        if not past or past[0].weak is None or not isinstance(output, Tensor):
            continue
        if output.dtype in continuous_dtypes and output.dtype != past[0].dtype:
            fresh = [inner.type.clone(dtype=output.dtype)() for inner in past]
            retyped.update(zip(past, fresh))
            past[:], values[:] = fresh, [math.cast(first, output.dtype) for first in values]
    return retyped


def _as_state(value: Tensor, state: Tensor, position: int) -> Tensor:
    if value.weak is not None:
        value, _ = weak.adapted([value, state])
    if upcast(value.dtype, state.dtype) != state.dtype or not state.type.admits(value.type.shape):
        raise ValueError(
            f"The step function gives a {value.type} as output {position}, but its initial value in "
            f"outputs_info makes it a {state.type}. Give the initial value the step's dtype and shape."
        )
    return state.type.filter_variable(math.cast(value, state.dtype))


def all_updates(
    given: Sequence[tuple[SharedVariable, object]],
    outputs: Sequence[Tensor],
    is_repeated: Callable[[Tensor], bool],
) -> OrderedUpdates:
    """The given updates, and the default ones of the shared variables that the step reads."""
    found = OrderedUpdates()
    for variable, value in given:
        found[variable] = variable.type.filter_variable(value)
    pending = [*outputs, *found.values()]
    while pending:
        read = captured(pending, lambda x: x.owner is not None and is_repeated(x))
        new = [x for x in with_default_update(read) if x not in found]
        for x in new:
            found[x] = x.type.filter_variable(x.default_update)
        pending = [found[x] for x in new]
    return found


def _check_passed(constants: Sequence[Tensor], passed: Sequence[Tensor], start: int) -> None:
    for x in ancestors(constants, passed):
        if isinstance(x, SharedVariable) and x not in passed and x.serial < start:
            raise MissingInputError(f"With strict=True, the step may use {x} only if it is in non_sequences.")
