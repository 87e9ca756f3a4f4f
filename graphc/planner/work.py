"""The `Plan`, on which the passes work: blocks of work, in an order in which it could run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from graphc.graph.basic import Apply
from graphc.graph.origin import Origin
from graphc.ir import Array, Expr, Shape
from graphc.ir.expr import loads_in
from graphc.ir.polynomial import ZERO
from graphc.ir.routines import Routine

if TYPE_CHECKING:
    from graphc.planner.program import Program, Step


class NodeOrigin(NamedTuple):
    """The node behind a piece of work, for errors and profiles: its Op's name, and the user's line."""

    op: str
    line: Origin | None


@dataclass(eq=False, kw_only=True)
class Work:
    """One piece of work. It waits for those who write what it reads, and for those in `after`."""

    after: frozenset[Work] = frozenset()
    #: Whether it must run even if nothing reads its results.
    is_needed: bool = False
    #: The nodes whose work it does.
    origins: frozenset[NodeOrigin] = frozenset()

    def reads(self) -> Sequence[Array]:
        """The arrays whose elements it reads."""
        return ()

    def writes(self) -> Sequence[Array]:
        """The arrays that it makes or changes."""
        return ()

    def redirect(self, storage: Callable[[Array], Array]) -> None:
        """Reads `storage(array)`, which has the same elements in the same order, in place of each array."""

    def blocks(self) -> Sequence[Block]:
        """The blocks within it that remain to be planned, in the order in which they run."""
        return ()


@dataclass(eq=False)
class Stage(Work):
    """A loop nest over `axes` that stores `value` in `target[at]`, or combines it with what is there.

    A "map" writes each element once. A "reduce" starts from the combiner's identity. A "patch" changes
    part of an array that other stages write too.
    """

    kind: Literal["map", "reduce", "patch"]
    target: Array
    axes: tuple[Expr, ...]
    at: tuple[Expr, ...]
    value: Expr
    combiner: str | None = None
    #: For a reduction that threads share: the number of its pieces. Piece `p` reduces into row `p`.
    pieces: Expr | None = None
    #: True if it must be stored before later work on its target starts, and False if it must be inlined.
    is_stored: bool | None = None

    @property
    def extents(self) -> Shape:
        """The extent of each loop."""
        return tuple([axis.extent for axis in self.axes])

    def loads(self) -> list[Expr]:
        """Its distinct loads."""
        return loads_in([*self.at, self.value])

    def reads(self) -> Sequence[Array]:
        return list(dict.fromkeys(load.array for load in self.loads()))

    def writes(self) -> Sequence[Array]:
        return [self.target]


@dataclass(eq=False)
class Unrolled(Work):
    """Several stores under the same loops `axes`, whose values share their work. They are one kernel.

    Each store has one index, an offset. Threads may share the first `depth` loops.
    """

    axes: tuple[Expr, ...]
    depth: int
    stores: list[Stage]
    operands: list[Array]

    def reads(self) -> Sequence[Array]:
        return self.operands

    def writes(self) -> Sequence[Array]:
        return list(dict.fromkeys(store.target for store in self.stores))


@dataclass(eq=False)
class Check(Work):
    """Raises `error` unless `condition` holds."""

    condition: Expr
    error: type[Exception]
    message: str
    details: tuple[object, ...]
    origin: NodeOrigin


@dataclass(eq=False)
class Assign(Work):
    """Gives `symbol` a value."""

    symbol: Expr
    value: Expr


@dataclass(eq=False)
class Read(Work):
    """Gives `symbol` the value of one element of an integer array."""

    symbol: Expr
    array: Array
    offset: int

    def reads(self) -> Sequence[Array]:
        return [self.array]

    def redirect(self, storage: Callable[[Array], Array]) -> None:
        self.array = storage(self.array)


@dataclass(eq=False)
class Call(Work):
    """Calls a routine of the runtime. Each operand starts at its entry of `offsets`."""

    routine: Routine
    operands: list[Array]
    offsets: list[Expr]
    results: list[Array]
    origin: NodeOrigin

    def reads(self) -> Sequence[Array]:
        return self.operands

    def writes(self) -> Sequence[Array]:
        return self.results


@dataclass(eq=False)
class Callback(Work):
    """Runs a node's `perform` in Python. The symbols in the shapes of `results` get their values from it."""

    node: Apply
    operands: list[Array]
    shapes: list[Shape]
    results: list[Array]

    def reads(self) -> Sequence[Array]:
        return self.operands

    def writes(self) -> Sequence[Array]:
        return self.results

    def redirect(self, storage: Callable[[Array], Array]) -> None:
        self.operands = list(map(storage, self.operands))


@dataclass(eq=False)
class Reuse(Work):
    """Makes `target` a copy of `original`, by taking over its memory if nothing else holds that."""

    target: Array
    original: Array

    def reads(self) -> Sequence[Array]:
        return [self.original]

    def writes(self) -> Sequence[Array]:
        return [self.target]


@dataclass(eq=False)
class AllocateStack(Work):
    """In a loop's first run, allocates `stack` for rows of `row_shape`. Later rows must have that shape."""

    stack: Array
    row_shape: Shape
    counter: Expr
    origin: NodeOrigin


@dataclass(eq=False)
class Block:
    """A function, the body of a loop, or one side of a branch."""

    #: What needs nothing that this block computes. It runs first, in this order.
    prologue: list[Assign | Check | Read] = field(default_factory=list)
    items: list[Work] = field(default_factory=list)
    results: list[Array] = field(default_factory=list)
    #: Simplifies extents with all that the prologue has shown to be equal.
    resolve: Callable[[Expr], Expr] = lambda extent: extent
    #: Arrays from outside: those that die with the block, and those of which it writes a part.
    states: Sequence[Array] = ()
    stacks: Sequence[Array] = ()
    #: Changes of shared variables in place. They run after `items`, once nothing can fail any more.
    last_phase: list[Work] = field(default_factory=list)
    #: `items` once they are fused and ordered. Each group is one launch, or a single item that is no stage.
    groups: list[list[Work]] = field(default_factory=list)

    def shape(self, array: Array) -> Shape:
        """The simplest form of an array's extents."""
        return tuple(map(self.resolve, array.shape))

    def free_reads(self) -> list[Array]:
        """The arrays from outside that the block reads or returns."""
        work = [*self.prologue, *self.items, *self.last_phase]
        written = {array for item in work for array in item.writes()}
        used = [array for item in work for array in item.reads()] + self.results
        return [array for array in dict.fromkeys(used) if array not in written]

    def own_results(self) -> list[Array]:
        """The results that the block makes itself."""
        written = {array for item in self.items for array in item.writes()}
        return [array for array in dict.fromkeys(self.results) if array in written]


@dataclass(eq=False)
class Loop(Work):
    """Runs `body` up to `count` times, with `counter` going up from 0. `done` is then the number of runs.

    `states` start as `initial`. After each run they become the body's first results, and the loop ends if a
    further result, the stop flag, is true. The body writes one row of each of `stacks`. Those in
    `late_stacks` have rows whose extents only the body knows, and it allocates them.

    The loop runs a *chunk* of steps at a time: those with a counter from the symbol `first` up to `end`.
    """

    counter: Expr
    count: Expr
    done: Expr
    first: Expr
    end: Expr
    backwards: bool
    body: Block
    initial: list[Array]
    states: list[Array]
    stacks: list[Array]
    late_stacks: list[Array]
    #: The work that was hoisted out of the body: for all steps alike, and for each step of a chunk at once.
    before: Block = field(default_factory=Block)
    batch: Block = field(default_factory=Block)
    #: The stacks that hold only the rows of a chunk, and the work on them that follows it.
    chunk_stacks: list[Array] = field(default_factory=list)
    totals: Totals | None = None
    #: What a chunk needs for each of its steps. That decides how many it has.
    step_bytes: Expr = ZERO
    segments: Segments | None = None
    #: At most one of these replaces the body: the steps that run a chunk as one kernel, or a split by rows.
    scalar_steps: list[Step] | None = None
    split: RowSplit | None = None

    @property
    def stop(self) -> Array | None:
        """The stop flag, if there is one."""
        return self.body.results[-1] if len(self.body.results) > len(self.states) else None

    @property
    def position(self) -> Expr:
        """The row of the sequences and the stacks that belongs to the present step."""
        return self.count - 1 - self.counter if self.backwards else self.counter

    @property
    def lowest(self) -> Expr:
        """The least position in the present chunk."""
        return self.count - self.end if self.backwards else self.first

    @property
    def total_results(self) -> list[Array]:
        """What its totals give."""
        return self.totals.results if self.totals else []

    def reads(self) -> Sequence[Array]:
        found = [*self.initial, *self._free_reads()]
        if self.segments and (forward := self.segments.forward) is not self:
            # It runs the forward loop again.
            found += [*forward._free_reads(), *forward.states, *forward.stacks, *self.segments.checkpoints]
        return found

    def _free_reads(self) -> list[Array]:
        own = {*self.states, *self.stacks, *self.chunk_stacks, *self.before.results, *self.batch.results}
        blocks = [self.before, self.batch, self.body, *([self.totals.chunk] if self.totals else [])]
        return [array for block in blocks for array in block.free_reads() if array not in own]

    def writes(self) -> Sequence[Array]:
        checkpoints = self.segments.checkpoints if self.segments and self.segments.forward is self else []
        return self.states + self.stacks + self.total_results + checkpoints

    def redirect(self, storage: Callable[[Array], Array]) -> None:
        self.initial = list(map(storage, self.initial))

    def blocks(self) -> Sequence[Block]:
        found = [self.before, self.batch]
        if self.split is not None:
            found += [self.split.enter, self.split.loop.body, self.split.leave]
        elif self.scalar_steps is None:
            found.append(self.body)
        return found + (self.totals.blocks() if self.totals else [])


@dataclass
class Totals:
    """Products and reductions over all the steps of a loop, which are made chunk by chunk.

    The results of `chunk` are the `results` if there is only one chunk. Otherwise `start` copies those of the
    first chunk into `so_far`, `combine` adds each later one's, and `finish` gives the `results` their dtypes.
    """

    chunk: Block
    start: Block
    combine: Block
    finish: Block
    so_far: list[Array]
    results: list[Array]

    def blocks(self) -> list[Block]:
        """All four, in order."""
        return [self.chunk, self.start, self.combine, self.finish]


@dataclass
class Segments:
    """What a loop shares with the backward loop that runs it again, `steps` steps at a time."""

    forward: Loop
    #: A symbol, and the value that it must be given.
    steps: Expr
    steps_wanted: Expr
    #: The symbols for the forward loop's counters in the present segment.
    start: Expr
    stop: Expr
    #: For each state, its value at the start of each segment but the last.
    checkpoints: list[Array]


@dataclass
class RowSplit:
    """A loop as independent pieces. Each runs `enter`, then `loop`, then `leave`, which fills `finals`."""

    #: The symbol for a piece's number, and the one that must be given the value `rows_wanted`.
    piece: Expr
    piece_rows: Expr
    rows_wanted: Expr
    pieces: Expr
    enter: Block
    loop: Loop
    leave: Block
    finals: list[Array]


@dataclass(eq=False)
class Branch(Work):
    """Runs one of two blocks. Its results become `results`, and their `shapes` give the `symbols` values."""

    condition: Expr
    sides: list[Block]
    shapes: list[list[Shape]]
    results: list[Array]
    symbols: list[Expr]

    def reads(self) -> Sequence[Array]:
        return [array for block in self.sides for array in block.free_reads()]

    def writes(self) -> Sequence[Array]:
        return self.results

    def blocks(self) -> Sequence[Block]:
        return self.sides


@dataclass
class Plan:
    """A function on its way through the passes."""

    block: Block
    #: The arguments and the shared variables.
    inputs: list[Array]
    constants: dict[Array, object]
    output_shapes: list[Shape]
    #: The shared variables that are updated. Their next values are the last results of `block`.
    updated: list[Array]
    #: The symbol for the number of threads.
    threads: Expr
    new_symbol: Callable[[], Expr]
    #: Whether a call may raise `UnusualData`, and then start again with another program.
    may_retry: bool
    #: What a loop may save for its gradient before it checkpoints.
    loop_bytes: int = 0
    #: What the last pass makes.
    program: Program | None = None

    def blocks(self) -> Iterator[Block]:
        """All blocks, each before those within it. A pass may change a block when it gets it."""
        pending = [self.block]
        while pending:
            yield (block := pending.pop())
            pending += [inner for item in block.items for inner in item.blocks()][::-1]

    def loops(self) -> Iterator[Loop]:
        """All loops, each before those within it."""
        return (item for block in self.blocks() for item in block.items if isinstance(item, Loop))


def origins_of(items: Sequence[Work]) -> frozenset[NodeOrigin]:
    """The nodes whose work these items do."""
    return frozenset().union(*[item.origins for item in items])
