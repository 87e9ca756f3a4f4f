"""A reduction on a GPU is a fold that a *team* of threads shares, in a map over the axes that it keeps."""

import itertools

from graphc.ir import Expr, polynomial
from graphc.ir.expr import walk
from graphc.ir.scalar import fold_over, substitute
from graphc.planner.stages import reorder, reorder_for_memory
from graphc.planner.work import Plan, Stage

#: Neighbouring threads must read neighbouring elements. Those lie along the fold, or across its results.
ALONG, ACROSS = "along", "across"

# Far from the numbers that the counters of plain folds get.
_counters = itertools.count(-(2**40), -1)


def reductions_to_folds(plan: Plan) -> None:
    """Makes each reduction a map of a fold, which a team of threads shares."""
    for stage in [item for block in plan.blocks() for item in block.items]:
        if isinstance(stage, Stage) and stage.kind == "reduce":
            reorder_for_memory(stage)
            kept = [axis for axis in stage.at if axis in stage.axes]
            reduced = [axis for axis in stage.axes if axis not in kept]
            counters = {axis: polynomial.axis(next(_counters), axis.extent) for axis in reduced}
            stage.value = substitute(stage.value, counters)
            for counter in reversed(counters.values()):
                team = ACROSS if stage.axes[-1] in kept else ALONG
                stage.value = fold_over(stage.combiner or "add", counter, stage.value, team)
            stage.kind, stage.combiner = "map", None
            reorder(stage, kept)


def is_team_fold(value: Expr) -> bool:
    """Whether `value` is a fold that a team shares."""
    return value.op == "fold" and value.team is not None


def are_alike(fold: Expr, other: Expr) -> bool:
    """Whether both are folds, with one combiner and one kind of team."""
    return fold.op == other.op == "fold" and fold.fields == other.fields


def unnest(fold: Expr) -> tuple[list[Expr], Expr]:
    """The counters of folds of one kind that lie directly within each other, and their term."""
    counters, term = [], fold
    while are_alike(term, fold):
        counter, term = term.args
        counters.append(counter)
    return counters, term


def team_folds(*values: Expr) -> list[Expr]:
    """The whole nests of team folds in `values`, each after those that it needs."""
    parts = walk(values)
    used = {arg for part in parts for arg in part.args if not are_alike(part, arg)}
    return [part for part in parts if is_team_fold(part) and (part in used or part in values)]


def has_nested_folds(*values: Expr) -> bool:
    """Whether one team fold needs the result of another."""
    return any(team_folds(unnest(fold)[1]) for fold in team_folds(*values))
