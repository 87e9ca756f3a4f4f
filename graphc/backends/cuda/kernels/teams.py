"""A reduction on a GPU is a fold that a *team* of threads shares, in a map over the axes that it keeps."""

import itertools

from graphc.ir import Expr, polynomial
from graphc.ir.expr import node, walk
from graphc.ir.scalar import substitute
from graphc.planner.passes.inlining import reorder
from graphc.planner.passes.reductions import follow_memory
from graphc.planner.work import Block, Stage

#: Neighbouring threads must read neighbouring elements. Those lie along the fold, or across its results.
ALONG, ACROSS = "along", "across"

# Far from the numbers that the counters of plain folds get.
_counters = itertools.count(-(2**40), -1)


def reductions_to_folds(block: Block) -> None:
    """Makes each reduction a map."""
    for stage in block.items:
        if isinstance(stage, Stage) and stage.kind == "reduce":
            follow_memory(stage)
            kept = [axis for axis in stage.at if axis in stage.axes]
            reduced = [axis for axis in stage.axes if axis not in kept]
            counters = {axis: polynomial.axis(next(_counters), axis.args[0]) for axis in reduced}
            stage.value = substitute(stage.value, counters)
            for counter in reversed(counters.values()):
                kind = f"{stage.combiner} {ACROSS if stage.axes[-1] in kept else ALONG}"
                stage.value = node("fold", stage.value.dtype, (counter, stage.value), kind)
            stage.kind, stage.combiner = "map", None
            reorder(stage, kept)


def is_team_fold(value: Expr) -> bool:
    """Whether `value` is a fold that a team shares."""
    return value.op == "fold" and value.attr.endswith((ALONG, ACROSS))


def combiner_of(fold: Expr) -> str:
    """The "add", "mul", "max" or "min" of a team's fold."""
    return fold.attr.split()[0]


def direction_of(fold: Expr) -> str:
    """`ALONG` or `ACROSS`."""
    return fold.attr.split()[1]


def unnest(fold: Expr) -> tuple[list[Expr], Expr]:
    """The counters of folds of one kind that lie directly within each other, and their term."""
    counters, term = [], fold
    while term.op == "fold" and term.attr == fold.attr:
        counter, term = term.args
        counters.append(counter)
    return counters, term


def team_folds(*values: Expr) -> list[Expr]:
    """The whole nests of team folds in `values`, each after those that it needs."""
    parts = walk(values)
    used = {arg for part in parts for arg in part.args if part.op != "fold" or arg.attr != part.attr}
    return [part for part in parts if is_team_fold(part) and (part in used or part in values)]


def has_nested_folds(*values: Expr) -> bool:
    """Whether one team fold needs the result of another."""
    return any(team_folds(unnest(fold)[1]) for fold in team_folds(*values))
