"""Takes a costly part out of a loop's stage, where that part alone need not be computed step by step.

In `log(table) + state`, fusion has joined the logarithm to the state. As a stage of its own, it can be
hoisted or batched. If it stays in the loop after all, it is inlined again.
"""

from collections.abc import Callable, Collection

from graphc.ir import Array, Expr
from graphc.ir.expr import walk
from graphc.ir.scalar import substitute
from graphc.planner.stages import is_slow
from graphc.planner.work import Block, Stage, Work


def split_steady_parts(
    body: Block, stepwise: Collection[Work], changing: Collection[Array | Expr], pays: Callable[[Stage], bool]
) -> None:
    """Splits the stages of `stepwise`, at the parts that use neither their results nor any of `changing`.

    `pays` tells whether such a part is worth its stage.
    """
    changing = {*changing, *[array for item in stepwise for array in item.writes()]}
    items: list[Work] = []
    for item in body.items:
        if isinstance(item, Stage) and item in stepwise:
            made = list(filter(pays, _steady_parts(item, changing)))
            item.value = substitute(item.value, {part.value: part.target[part.at] for part in made})
            items += made
        items.append(item)
    body.items = items


def _steady_parts(stage: Stage, changing: Collection[Array | Expr]) -> list[Stage]:
    """A stage for each of the largest parts that are steady, are slow, and have all the loops of `stage`."""
    unsteady: dict[Expr, None] = {}
    slow: set[Expr] = set()
    for part in walk([stage.value]):
        if (part.array if part.op == "load" else part) in changing or any(x in unsteady for x in part.args):
            unsteady[part] = None
        elif part.op == "call" or is_slow(part) or not slow.isdisjoint(part.args):
            slow.add(part)
    largest = dict.fromkeys(x for part in unsteady for x in part.args if x in slow)
    axes, after, origins = stage.axes, stage.after, stage.origins
    return [
        Stage("map", Array(stage.extents, part.dtype), axes, axes, part, after=after, origins=origins)
        for part in largest
        if part.axes == set(axes) and part.dtype in ("float32", "float64")
    ]
