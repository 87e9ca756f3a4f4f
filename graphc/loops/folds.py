"""Common shapes of loops, as calls of `scan`."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import Any

from graphc.graph.annotations import IntLike
from graphc.graph.basic import as_list
from graphc.graph.tensor import Tensor
from graphc.graph.test_values import builds_inner_graphs
from graphc.loops.arguments import Entries, OrderedUpdates, parse_output, parse_sequence
from graphc.loops.loop import make_loop, row_variable
from graphc.loops.scan import Step, scan
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_integer
from graphc.ops.elemwise import math
from graphc.ops.indexing.subtensor import set_subtensor
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.shape import extent, extents, flatten, reshape, size


def map(
    fn: Step,
    sequences: Entries,
    non_sequences: Entries = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: object = None,
    name: str | None = None,
) -> tuple[Tensor | Any, OrderedUpdates]:
    """Applies `fn` to each row of the sequences, and stacks the results.

    This is `scan` without outputs that are fed back. The parameters and the two results are those of `scan`.

    Examples
    --------
    >>> x = T.dmatrix("x")
    >>> spans, _ = graphc.map(lambda row: row.max() - row.min(), x)
    >>> spans.eval({x: [[1, 5], [2, 3]]})
    array([4., 1.])
    """
    return scan(fn, sequences, [], non_sequences, None, truncate_gradient, go_backwards, mode, name)


@builds_inner_graphs
def map_sparingly(
    fn: Callable[..., Tensor], sequences: Sequence[Tensor], constants: Sequence[Tensor], name: str
) -> Tensor:
    """`fn(*rows, *constants)` for each row, stacked. Even its gradient keeps one row's temporaries only."""
    rows, inner = list(builtins.map(row_variable, sequences)), [x.type() for x in constants]
    parts = list(zip(rows, sequences)), list(zip(inner, constants))
    loop = make_loop(extent(sequences[0], 0), [], *parts, [fn(*rows, *inner)], name=name, recomputes=True)
    return loop.rows[0]


def reduce(
    fn: Step,
    sequences: Entries,
    outputs_info: Entries,
    non_sequences: Entries = None,
    go_backwards: bool = False,
    mode: object = None,
    name: str | None = None,
) -> tuple[Tensor | Any, OrderedUpdates]:
    """Like `scan`, but gives only the outputs of the last step. The other steps' are not stored.

    Examples
    --------
    >>> digits = T.dvector("digits")
    >>> number, _ = graphc.reduce(lambda digit, total: 10 * total + digit, digits, np.float64(0))
    >>> number.eval({digits: [1, 2, 3]})
    array(123.)
    """
    stacks, updates = scan(fn, sequences, outputs_info, non_sequences, None, -1, go_backwards, mode, name)
    return [stack[-1] for stack in stacks] if isinstance(stacks, list) else stacks[-1], updates


def foldl(
    fn: Step,
    sequences: Entries,
    outputs_info: Entries,
    non_sequences: Entries = None,
    mode: object = None,
    name: str | None = None,
) -> tuple[Tensor | Any, OrderedUpdates]:
    """`reduce`, from the first row to the last.

    Examples
    --------
    >>> number, _ = graphc.foldl(lambda digit, total: 10 * total + digit, T.arange(1, 4), np.int64(0))
    >>> number.eval()
    array(123)
    """
    return reduce(fn, sequences, outputs_info, non_sequences, False, mode, name)


def foldr(
    fn: Step,
    sequences: Entries,
    outputs_info: Entries,
    non_sequences: Entries = None,
    mode: object = None,
    name: str | None = None,
) -> tuple[Tensor | Any, OrderedUpdates]:
    """`reduce`, from the last row to the first.

    Examples
    --------
    >>> number, _ = graphc.foldr(lambda digit, total: 10 * total + digit, T.arange(1, 4), np.int64(0))
    >>> number.eval()
    array(321)
    """
    return reduce(fn, sequences, outputs_info, non_sequences, True, mode, name)


def scan_checkpoints(
    fn: Step,
    sequences: Entries = None,
    outputs_info: Entries = None,
    non_sequences: Entries = None,
    name: str = "checkpointscan_fn",
    n_steps: IntLike | None = None,
    save_every_N: int = 10,
    padding: bool = True,
) -> tuple[Tensor | Any, OrderedUpdates]:
    """Like `scan`, but keeps the outputs of only some steps, so that the gradient needs less memory.

    The gradient computes the steps between them again. Taps are not supported.

    Parameters
    ----------
    save_every_N
        The outputs are kept after every so many steps, and after the last.
    padding
        Whether the number of steps may be other than a multiple of `save_every_N`.

    Examples
    --------
    >>> counts, _ = graphc.scan_checkpoints(lambda n: n + 1, outputs_info=np.int64(0), n_steps=25)
    >>> counts.eval()
    array([10, 20, 25])
    """
    parsed, recurrences = list(builtins.map(parse_sequence, as_list(sequences))), as_list(outputs_info)
    states = list(builtins.map(parse_output, recurrences))
    if any(s.taps != [0] for s in parsed) or any(state and state.taps != [-1] for state in states):
        raise RuntimeError("scan_checkpoints does not support taps.")
    if n_steps is None and not parsed:
        raise ValueError("scan_checkpoints needs n_steps, or a sequence, to know the number of steps.")
    if n_steps is None:
        total = math.smallest(*[extent(s.value, 0) for s in parsed])
    else:
        total = as_integer(n_steps, "n_steps")
    if not padding:
        is_multiple = math.eq(total % save_every_N, 0)
        total = checked(total, is_multiple, "The steps must be a multiple of save_every_N.")

    def segment(first: Tensor, *carried: Tensor) -> tuple[list[Tensor], OrderedUpdates]:
        supply = iter(carried)
        initial = [None if state is None else next(supply) for state in states]
        parts = [sequence.value[first:] for sequence in parsed]
        count = math.minimum(save_every_N, total - first)
        stacks, updates = scan(fn, parts, initial, non_sequences, count, name=f"{name}_inner")
        return [stack[-1] for stack in as_list(stacks)], updates

    return scan(segment, arange(0, total, save_every_N), recurrences, name=f"{name}_outer")


def folded_in(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, key: object, updates: Tensor) -> Tensor:
    """`x` with the updates combined into `x[key]` one by one, since the key may repeat an element."""
    places, values = flatten(reshape(arange(size(x)), extents(x))[key]), flatten(updates)
    first = flatten(x)
    state, place, value = first.type(), row_variable(places), row_variable(values)
    step = set_subtensor(state[place], combine(state[place], value))
    loop = make_loop(size(places), [(state, first, step)], [(place, places), (value, values)], [], [])
    return reshape(loop.states[0], extents(x))
