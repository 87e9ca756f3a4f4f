"""Common shapes of loops, as calls of `scan`."""

import builtins
from collections.abc import Callable, Sequence
from typing import Any

from graphc.graph.basic import as_list
from graphc.graph.test_values import builds_inner_graphs
from graphc.loops.arguments import OrderedUpdates, parse_output, parse_sequence
from graphc.loops.loop import make_loop, row_variable
from graphc.loops.scan import scan
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_integer
from graphc.ops.elemwise import math
from graphc.ops.shapes.create import arange
from graphc.ops.shapes.shape import extent

Step = Callable[..., Any]


def map(
    fn: Step,
    sequences: Any,
    non_sequences: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    """`scan` without state: `fn` of each row of the sequences."""
    return scan(fn, sequences, [], non_sequences, None, truncate_gradient, go_backwards, mode, name)


@builds_inner_graphs
def map_sparingly(fn: Step, sequences: Sequence[Any], constants: Sequence[Any], name: str) -> Any:
    """`fn(*rows, *constants)` for each row, stacked. Its temporaries exist for one row, in gradients too."""
    rows, inner = list(builtins.map(row_variable, sequences)), [x.type() for x in constants]
    parts = list(zip(rows, sequences)), list(zip(inner, constants))
    return make_loop(
        extent(sequences[0], 0), [], *parts, [fn(*rows, *inner)], name=name, recomputes=True
    ).rows[0]


def reduce(
    fn: Step,
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    """`scan` that gives only the last step's outputs."""
    stacks, updates = scan(fn, sequences, outputs_info, non_sequences, None, -1, go_backwards, mode, name)
    return [stack[-1] for stack in stacks] if isinstance(stacks, list) else stacks[-1], updates


def foldl(
    fn: Step,
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    """`reduce`, from the first row to the last."""
    return reduce(fn, sequences, outputs_info, non_sequences, False, mode, name)


def foldr(
    fn: Step,
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    """`reduce`, from the last row to the first."""
    return reduce(fn, sequences, outputs_info, non_sequences, True, mode, name)


def scan_checkpoints(
    fn: Step,
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    name: str = "checkpointscan_fn",
    n_steps: Any = None,
    save_every_N: int = 10,
    padding: bool = True,
) -> tuple[Any, OrderedUpdates]:
    """`scan` that keeps the outputs of only every `save_every_N`th step, and of the last.

    Its gradient computes the steps between them again, and so needs less memory. There are no taps. Without
    `padding`, the number of steps must be a multiple of `save_every_N`.
    """
    parsed, recurrences = list(builtins.map(parse_sequence, as_list(sequences))), as_list(outputs_info)
    states = list(builtins.map(parse_output, recurrences))
    if any(s.taps != [0] for s in parsed) or any(state and state.taps != [-1] for state in states):
        raise RuntimeError("scan_checkpoints does not support taps.")
    if n_steps is None and not parsed:
        raise ValueError("scan_checkpoints needs n_steps, or a sequence, to know the number of steps.")
    total = (
        math.smallest(*[extent(s.value, 0) for s in parsed])
        if n_steps is None
        else as_integer(n_steps, "n_steps")
    )
    if not padding:
        total = checked(
            total, math.eq(total % save_every_N, 0), "The steps must be a multiple of save_every_N."
        )

    def stretch(first: Any, *carried: Any) -> Any:
        supply = iter(carried)
        initial = [None if state is None else next(supply) for state in states]
        parts = [sequence.value[first:] for sequence in parsed]
        count = math.minimum(save_every_N, total - first)
        stacks, updates = scan(
            fn, parts, initial, non_sequences, count, name=f"{name}_inner", return_list=True
        )
        return [stack[-1] for stack in stacks], updates

    return scan(stretch, arange(0, total, save_every_N), recurrences, name=f"{name}_outer")
