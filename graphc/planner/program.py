"""A `Program`: the steps that compute a function, for any device. Extents are expressions over symbols.

`Check`, `Read`, `Call` and `Callback` of `work` are steps as they stand.
"""

from dataclasses import dataclass, field
from typing import Any

from graphc.ir import Array, Expr, Shape
from graphc.ir.polynomial import ZERO
from graphc.planner.kernel import Kernel
from graphc.planner.work import Source


@dataclass
class Assign:
    """Gives `symbol` a value."""

    symbol: Expr
    value: Expr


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
    sources: frozenset[Source]


@dataclass
class Cut:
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
    most_pieces: Expr
    widest: Expr
    multiple: int


@dataclass
class Launch:
    """Cuts `rows` into pieces for the threads, and those into tiles, for each of which all kernels run."""

    rows: Expr
    piece_rows: Expr
    tile_rows: Expr
    fills: list[Fill]
    kernels: list[KernelUse]


@dataclass
class Repeat:
    """Runs `body` while `counter`, which starts at 0, is below `count`. The body may lower `count`."""

    counter: Expr
    count: Expr
    body: list[Any]
    #: Whether the turns may run at once. What one allocates or assigns is then its own, and ends with it.
    is_parallel: bool = False


@dataclass
class Choose:
    """Runs one of two lists of steps."""

    condition: Expr
    if_true: list[Any]
    if_false: list[Any] = field(default_factory=list)


@dataclass
class Program:
    """A whole function.

    `inputs` are the arguments and the shared variables. `outputs` are the results and the updates, with
    their shapes. The outputs exist once `steps` have run, and only `last_steps`, which cannot fail, may still
    change those that are `patched`. Each has the memory of its `donated` input, if nothing else holds that.
    """

    inputs: list[Array]
    constants: dict[Array, Any]
    outputs: list[tuple[Array, Shape]]
    steps: list[Any]
    last_steps: list[Any]
    patched: list[Array]
    donated: list[Array]
    #: The symbol for the number of threads.
    threads: Expr
