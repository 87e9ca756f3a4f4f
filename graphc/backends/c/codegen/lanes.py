"""How an index varies over the lanes of a vector."""

import functools
from typing import NamedTuple

from graphc import ir
from graphc.ir import Expr, polynomial
from graphc.ir.expr import walk
from graphc.ir.scalar import rewrite, substitute

MAX_PHASES = 8


class LanePattern(NamedTuple):
    """An index as a part that all lanes share, plus a small constant: `by_phase[phase][lane]`.

    There are several phases where a position is divided, as in the gradient of a strided window.
    """

    shared: Expr
    by_phase: list[list[int]]
    phase: Expr

    @property
    def steps(self) -> list[int] | None:
        """The constants, if they are always the same."""
        return self.by_phase[0] if len(self.by_phase) == 1 else None

    @property
    def stride(self) -> int | None:
        """The distance between neighbouring lanes, if the constants rise evenly from 0."""
        steps = self.steps or [0, 0]
        return steps[1] if steps[1] > 0 and steps == [lane * steps[1] for lane in range(len(steps))] else None

    @property
    def least(self) -> int:
        """The least constant."""
        return min(map(min, self.by_phase))

    @property
    def greatest(self) -> int:
        """The greatest constant."""
        return max(map(max, self.by_phase))


@functools.lru_cache(maxsize=1024)
def lane_pattern(index: Expr, lane: Expr) -> LanePattern | None:
    """The pattern of `index`, if it has one."""
    phases: set[Expr] = set()

    def separate(part: Expr) -> Expr:
        """(a + lane) // c -> a // c + (a % c + lane) // c"""
        if part.op != "floordiv" or lane not in part.axes or part.args[1].value not in range(MAX_PHASES + 1):
            return part
        moving, shared = polynomial.split(part.args[0], lambda monomial: lane in monomial.axes)
        if shared.op == "const":
            return part
        # The bounds change no value, but keep the remainder in one piece.
        phases.add(phase := ir.minimum(ir.maximum(shared % part.args[1], 0), part.args[1] - 1))
        return shared // part.args[1] + (phase + moving) // part.args[1]

    moving, shared = polynomial.split(
        rewrite([index], {}, separate)[0], lambda monomial: lane in monomial.axes
    )
    if len(phases) > 1 or any(
        part.op in ("symbol", "load", "axis") and part is not lane
        for part in walk([moving], phases.__contains__)
    ):
        return None
    phase = phases.pop() if phases else polynomial.ZERO
    if phase.bounds[0] < 0 or phase.bounds[1] >= MAX_PHASES:
        return None
    positions = [ir.index(position) for position in range(lane.extent.value)]
    phased = [substitute(moving, {phase: ir.index(value)}) for value in range(int(phase.bounds[1]) + 1)]
    rows = [[substitute(row, {lane: position}).value for position in positions] for row in phased]
    is_small = all(step is not None and abs(step) < 2**20 for row in rows for step in row)
    return LanePattern(shared, rows, phase) if is_small else None
