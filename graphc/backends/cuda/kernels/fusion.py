"""Decides which stages of a launch share a kernel.

Without a reduction they have the same loops, and a thread runs one position. With one, they share the loops
that it keeps, and a team runs one *row*: so a softmax is one kernel. Values pass from stage to stage as
expressions. What a row needs in several passes is computed again, which costs less than the way to memory.
"""

from collections import Counter
from collections.abc import Sequence

from graphc.backends.cuda.kernels.teams import ALONG, has_nested_folds, team_folds
from graphc.ir import Array, Expr
from graphc.ir.polynomial import ZERO
from graphc.ir.scalar import rewrite, substitute
from graphc.planner.grouping import dependencies
from graphc.planner.launches import MAX_ARRAYS_PER_KERNEL, MAX_OPS_PER_KERNEL
from graphc.planner.stages import operations
from graphc.planner.work import Stage

#: A kernel is closed once so many stages in a row did not fit, which keeps fusion linear in time.
PATIENCE = 16


class Fused:
    """Stages that form one kernel. With `in_passes`, a team may pass over its row several times."""

    def __init__(self, writers: Counter[Array], in_passes: bool) -> None:
        self._writers, self._in_passes = writers, in_passes
        #: For each stage, its indices and its value, which load nothing that the kernel stores.
        self.members: dict[Stage, list[Expr]] = {}
        #: The loops that all share, and the team folds.
        self.rows: tuple[Expr, ...] = ()
        self.folds: list[Expr] = []

    @property
    def has_passes(self) -> bool:
        """Whether a row's work must stay with one team."""
        return _has_passes(self.members, self.rows)

    def add(self, stage: Stage) -> bool:
        """Takes `stage` in, if it fits."""
        own_folds = team_folds(stage.value)
        rows = stage.axes if not self.members or (own_folds and not self.folds) else self.rows
        depth = len(rows) if own_folds or self.folds else None
        if any(member.axes[:depth] != rows for member in [*self.members, stage]):
            return False
        producers = {member.target: member for member in self.members}
        # Stores to one array keep their order only within a single thread.
        if (own_folds and stage.axes != rows) or (stage.target in producers and stage.axes):
            return False
        if not all(
            self._can_hand(producers[x.array], x, stage, rows) for x in stage.loads() if x.array in producers
        ):
            return False

        def hand_over(part: Expr) -> Expr:
            if part.op != "load" or (producer := producers.get(part.array)) is None:
                return part
            position = {axis: index for axis, index in zip(producer.at, part.args) if axis is not ZERO}
            return substitute(self.members[producer][-1], position)

        members = self.members | {stage: rewrite([*stage.at, stage.value], {}, hand_over)}
        values = [value for roots in members.values() for value in roots]
        folds = team_folds(*values)
        if self.members:
            arrays = {array for member in members for array in [member.target, *member.reads()]}
            directions = {fold.team for fold in folds}
            if (
                len(operations(*values)) > MAX_OPS_PER_KERNEL
                or len(arrays) > MAX_ARRAYS_PER_KERNEL
                or len(directions) > 1
            ):
                return False
            if (
                folds
                and _has_passes(members, rows)
                and not (self._in_passes and rows and ALONG in directions)
            ):
                return False
        self.members, self.rows, self.folds = members, rows, folds
        return True

    def _can_hand(self, producer: Stage, load: Expr, reader: Stage, rows: tuple[Expr, ...]) -> bool:
        """Whether `load` stays in its row, and computes each element of it at most once."""
        is_whole = producer.kind == "map" and self._writers[producer.target] == 1
        if not is_whole or load.is_speculative or len(load.args) != len(producer.at):
            return False
        position = dict(zip(producer.at, load.args))
        inner = [position[axis] for axis in producer.axes[len(rows) :]]
        is_walked = all(index.op == "axis" for index in inner) and set(reader.axes[len(rows) :]) <= set(inner)
        return all(position[axis] is axis for axis in rows) and (is_walked or load.axes <= set(rows))


def _has_passes(members: dict[Stage, list[Expr]], rows: tuple[Expr, ...]) -> bool:
    values = [value for roots in members.values() for value in roots]
    return any(stage.axes != rows for stage in members) or has_nested_folds(*values)


def form_kernels(stages: Sequence[Stage], in_passes: bool) -> list[Fused]:
    """The kernels of a launch, in order."""
    waits, writers = dependencies(stages), Counter(stage.target for stage in stages)
    pending, kernels = dict.fromkeys(stages), []
    while pending:
        kernel, misses = Fused(writers, in_passes), 0
        for stage in list(pending):
            if not any(earlier in pending for earlier in waits[stage]) and kernel.add(stage):
                del pending[stage]
                misses = 0
            elif (misses := misses + 1) == PATIENCE:
                break
        kernels.append(kernel)
    return kernels
