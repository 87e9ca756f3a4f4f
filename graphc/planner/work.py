"""What lowering leaves: blocks of work, in an order in which they could run, not yet fused or allocated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphc.graph.basic import Apply
from graphc.graph.origin import Origin
from graphc.ir import Array, Expr, Shape
from graphc.ir.builder import Failures
from graphc.ir.expr import loads_in

#: The Op's name and the user's line, for messages.
Source = tuple[str, Origin | None]


@dataclass(eq=False, kw_only=True)
class Work:
    """One piece of work. It waits for those who write what it reads, and for those in `after`."""

    after: frozenset[Work] = frozenset()
    #: Whether it must run even if nothing reads its results.
    is_needed: bool = False
    #: The nodes whose work it does.
    sources: frozenset[Source] = frozenset()

    def reads(self) -> Sequence[Array]:
        """The arrays whose elements it reads."""
        return ()

    def writes(self) -> Sequence[Array]:
        """The arrays that it makes or changes."""
        return ()

    def redirect(self, storage: Callable[[Array], Array]) -> None:
        """Reads `storage(array)`, which has the same elements in the same order, in place of each array."""


@dataclass(eq=False)
class Stage(Work):
    """A loop nest over `axes` that stores `value` in `target[at]`, or combines it with what is there.

    A "map" writes each element once. A "reduce" starts from the combiner's identity. A "patch" changes
    part of an array that other stages write too.
    """

    kind: str
    target: Array
    axes: tuple[Expr, ...]
    at: tuple[Expr, ...]
    value: Expr
    combiner: str | None = None
    #: For a reduction that is cut into pieces: their count. Piece `p` has row `p` of the target to itself.
    pieces: Expr | None = None

    @property
    def extents(self) -> Shape:
        """The extent of each loop."""
        return tuple([axis.args[0] for axis in self.axes])

    def loads(self) -> list[Expr]:
        """Its distinct loads."""
        return loads_in([*self.at, self.value])

    def reads(self) -> Sequence[Array]:
        return list(dict.fromkeys(load.attr[0] for load in self.loads()))

    def writes(self) -> Sequence[Array]:
        return [self.target]


@dataclass(eq=False)
class Check(Work):
    """Raises `error` unless `condition` holds."""

    condition: Expr
    error: type[Exception]
    message: str
    details: tuple[Any, ...]
    source: Source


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

    routine: str
    operands: list[Array]
    offsets: list[Expr]
    results: list[Array]
    parameters: list[Expr]
    #: Whether the operands' strides are yet to be appended to the parameters.
    strided: bool
    failures: Failures
    source: Source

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
class Take(Work):
    """Makes `target` a copy of `array`, by taking over its memory if nothing else holds that."""

    target: Array
    array: Array

    def reads(self) -> Sequence[Array]:
        return [self.array]

    def writes(self) -> Sequence[Array]:
        return [self.target]


@dataclass(eq=False)
class Open(Work):
    """In a loop's first run, allocates `stack` for rows of `row_shape`. Later rows must have that shape."""

    stack: Array
    row_shape: Shape
    counter: Expr
    source: Source


@dataclass(eq=False)
class Block:
    """A function, the body of a loop, or one side of a branch."""

    #: Checks and reads that need nothing computed in this block. They run first, in this order.
    prologue: list[Work] = field(default_factory=list)
    items: list[Work] = field(default_factory=list)
    results: list[Array] = field(default_factory=list)
    #: Simplifies extents with all that the prologue has shown to be equal.
    resolve: Callable[[Expr], Expr] = lambda extent: extent

    def shape(self, array: Array) -> Shape:
        """The simplest form of an array's extents."""
        return tuple(map(self.resolve, array.shape))

    def free_reads(self) -> list[Array]:
        """The arrays from outside that the block reads or returns."""
        work = self.prologue + self.items
        written = {array for item in work for array in item.writes()}
        used = [array for item in work for array in item.reads()] + self.results
        return [array for array in dict.fromkeys(used) if array not in written]


@dataclass(eq=False)
class Loop(Work):
    """Runs `body` up to `count` times, with `counter` going up from 0. `done` is then the number of runs.

    `states` start as `initial`. After each run they become the body's first results, and the loop ends if a
    further result, the stop flag, is true. The body writes one row of each of `stacks`. Those in
    `late_stacks` have rows whose extents only the body knows, and it opens them.
    """

    counter: Expr
    count: Expr
    done: Expr
    body: Block
    initial: list[Array]
    states: list[Array]
    stacks: list[Array]
    late_stacks: list[Array]

    @property
    def stop(self) -> Array | None:
        """The stop flag, if there is one."""
        return self.body.results[-1] if len(self.body.results) > len(self.states) else None

    def reads(self) -> Sequence[Array]:
        return self.initial + [array for array in self.body.free_reads() if array not in self.states]

    def writes(self) -> Sequence[Array]:
        return self.states + self.stacks

    def redirect(self, storage: Callable[[Array], Array]) -> None:
        self.initial = list(map(storage, self.initial))


@dataclass(eq=False)
class Branch(Work):
    """Runs one of two blocks. Its results become `results`, and their `shapes` give the `symbols` values."""

    condition: Expr
    blocks: list[Block]
    shapes: list[list[Shape]]
    results: list[Array]
    symbols: list[Expr]

    def reads(self) -> Sequence[Array]:
        return [array for block in self.blocks for array in block.free_reads()]

    def writes(self) -> Sequence[Array]:
        return self.results


def sources_of(items: Sequence[Work]) -> frozenset[Source]:
    """The nodes whose work these items do."""
    return frozenset().union(*[item.sources for item in items])


def inner_blocks(item: Work) -> list[Block]:
    """The blocks that a piece of work holds."""
    return [item.body] if isinstance(item, Loop) else item.blocks if isinstance(item, Branch) else []
