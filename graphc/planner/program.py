"""A `Program`: the steps that compute a function, for any device. Extents are expressions over symbols.

`Assign`, `Check`, `Read`, `Call` and `Callback` of `work` are steps as they stand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from graphc.ir import Array, Expr, Shape
from graphc.ir.polynomial import ZERO
from graphc.ir.routines import Routine
from graphc.planner.kernel import Kernel
from graphc.planner.work import Assign, Call, Callback, Check, NodeOrigin, Read, Work


@dataclass
class Allocate:
    """Gives `array` memory for `size` elements. With an `original`, it starts as a copy of that.

    The copy takes over the original's memory if nothing else holds it.
    """

    array: Array
    size: Expr
    original: Array | None = None


@dataclass
class Alias:
    """Makes `array` share the memory of `original`."""

    array: Array
    original: Array
    #: Whether `original` is only released after this, so that it may as well hand its memory over.
    is_last_use: bool = False


@dataclass
class Copy:
    """Copies `size` elements from one array to another, each from an offset on."""

    target: Array
    target_offset: Expr
    source: Array
    source_offset: Expr
    size: Expr


@dataclass
class Release:
    """Drops an array's hold on its memory."""

    array: Array


@dataclass
class View:
    """Where element 0 of an array lies for one tile.

    It is `per_worker * worker + per_piece * piece - per_row * first row` elements into the array's memory.
    """

    array: Array
    per_worker: Expr = ZERO
    per_piece: Expr = ZERO
    per_row: Expr = ZERO


@dataclass
class Fill:
    """Sets a reduction's target to the constant `value`: `count` elements for each row, or each piece."""

    view: View
    value: Expr
    count: Expr
    is_per_piece: bool


@dataclass
class KernelUse:
    """A kernel with its arguments. One row of the launch is `row_size` of its positions."""

    kernel: Kernel
    views: list[View]
    parameters: list[Expr]
    row_size: Expr
    origins: frozenset[NodeOrigin]


@dataclass
class Partition:
    """Gives the first three symbols their values, for a launch of `rows` rows that each cost `row_cost`.

    A piece is worth a thread, and a tile stays in the cache if a row has up to `widest` positions; with 0
    there is one tile to a piece. Both have a multiple of `multiple` rows. Only sizes decide, never the number
    of threads, so that a sum's rounding is the same on every run.
    """

    pieces: Expr
    piece_rows: Expr
    tile_rows: Expr
    rows: Expr
    row_cost: Expr
    max_pieces: Expr
    widest: Expr
    multiple: int


@dataclass
class Launch:
    """Runs fused kernels. Its `rows` are the iterations of the outer loops that they share.

    A *piece* is the rows that one thread takes at a time. It goes through them *tile* by tile, and runs all
    kernels on a tile before the next, while that is in the cache.
    """

    rows: Expr
    piece_rows: Expr
    tile_rows: Expr
    fills: list[Fill]
    kernels: list[KernelUse]


@dataclass
class DeviceLaunch:
    """Launches one kernel on a GPU. A rare one is compiled only when a call needs it."""

    kernel: Kernel
    arrays: list[Array]
    parameters: tuple[Expr, ...]
    origins: frozenset[NodeOrigin]
    is_rare: bool = False


@dataclass
class Repeat:
    """Runs `body` while `counter`, which goes up from `start`, is below `count`. The body may change that."""

    counter: Expr
    count: Expr
    body: list[Step]
    #: Whether the iterations may run at once. What one allocates or assigns then ends with it.
    is_parallel: bool = False
    start: Expr = ZERO


@dataclass
class Choose:
    """Runs one of two lists of steps."""

    condition: Expr
    if_true: list[Step]
    if_false: list[Step] = field(default_factory=list)


Step = (
    Check | Read | Call | Callback | Assign | Allocate | Alias | Copy | Release
    | Partition | Launch | DeviceLaunch | Repeat | Choose
)  # fmt: skip


@dataclass
class Program:
    """A whole function.

    `inputs` are the arguments and the shared variables. `outputs` are the results and the updates, with
    their shapes. The outputs exist once `steps` have run, and only `last_steps`, which cannot fail, may still
    change those that are `patched`. Each has the memory of its `donated` input, if nothing else holds that.
    """

    inputs: list[Array]
    constants: dict[Array, object]
    outputs: list[tuple[Array, Shape]]
    steps: list[Step]
    last_steps: list[Step]
    patched: list[Array]
    donated: list[Array]
    #: The symbol for the number of threads.
    threads: Expr
    #: For errors and profiles: the nodes behind each array that it allocates.
    makers: dict[Array, frozenset[NodeOrigin]]


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, and those within loops and branches."""
    for step in steps:
        yield step
        if isinstance(step, Repeat | Choose):
            yield from all_steps(step.body if isinstance(step, Repeat) else step.if_true + step.if_false)


def replace_steps(steps: Sequence[Step], replacement: Callable[[Step], list[Step]]) -> list[Step]:
    """New steps, with `replacement(step)` for each one that holds no others."""
    found: list[Step] = []
    for step in steps:
        if isinstance(step, Repeat):
            found.append(replace(step, body=replace_steps(step.body, replacement)))
        elif isinstance(step, Choose):
            sides = (replace_steps(side, replacement) for side in (step.if_true, step.if_false))
            found.append(Choose(step.condition, *sides))
        else:
            found += replacement(step)
    return found


def assigned_symbols(steps: Sequence[Step]) -> Iterator[Expr]:
    """The symbols to which these steps give values, at any depth."""
    for step in all_steps(steps):
        match step:
            case Assign() | Read():
                yield step.symbol
            case Partition():
                yield from (step.pieces, step.piece_rows, step.tile_rows)
            case Callback():
                yield from (extent for array in step.results for extent in array.shape)
            case Repeat():
                yield step.counter


def parts_of(item: Work | Step) -> Iterator[Array | Expr]:
    """The arrays and expressions in the fields of `item`, but not in the steps or blocks that it holds."""
    pending = list(vars(item).values())
    for part in pending:
        if isinstance(part, Array | Expr):
            yield part
        elif isinstance(part, Routine | View | Fill | KernelUse):
            pending += vars(part).values()
        elif isinstance(part, list | tuple):
            pending += part
