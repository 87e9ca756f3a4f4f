"""Computes a light array again at each shifted place where it is read, so that a chain of stencils fuses."""

from graphc.ir import INDEX, Array, Expr
from graphc.planner.grouping import readers_of
from graphc.planner.passes.inlining import inline_into, remove_unused, sole_maps
from graphc.planner.stages import operations
from graphc.planner.work import Block, Plan, Stage, Work

#: To store an element and load it again costs about as much as this many operations.
MAX_EXTRA_OPERATIONS = 36
_SLOW = ("call", "fold", "rarely", "div", "sqrt")


def recompute_shifted(plan: Plan) -> None:
    """Inlines each light map whose readers take its elements' neighbours, unless that repeats too much."""
    for block in plan.blocks():
        readers = readers_of(block)
        # From the last to the first, since inlining a reader shifts what that reads.
        for array, producer in reversed(sole_maps(block).items()):
            stages = [item for item in readers[array] if isinstance(item, Stage)]
            if len(stages) == len(readers[array]) and _pays(block, producer, stages):
                for source in producer.reads():
                    readers[source] = list(dict.fromkeys([*_without(readers[source], producer), *stages]))
                for stage in stages:
                    inline_into(block, stage, {array: producer})
        remove_unused(block)


def _without(items: list[Work], item: Work) -> list[Work]:
    return [other for other in items if other is not item]


def _pays(block: Block, producer: Stage, readers: list[Stage]) -> bool:
    if producer.is_stored or producer.target in block.results or producer.target in block.stacks:
        return False
    shifts = {shift for stage in readers for shift in _shifts(stage, producer.target)}
    if None in shifts or not any(shift and any(shift) for shift in shifts):
        return False
    parts = [part for part in operations(producer.value) if part.axes]
    if any(part.op in _SLOW or any(i.dtype == INDEX and i.has_loads for i in part.args) for part in parts):
        return False
    return (len(shifts) - 1) * len(parts) <= MAX_EXTRA_OPERATIONS


def _shifts(stage: Stage, array: Array) -> list[tuple[int, ...] | None]:
    """How far from its own position the stage reads `array`, for each read. None if that varies."""

    def shift(read: Expr) -> tuple[int, ...] | None:
        distances = [(index - axis).value for index, axis in zip(read.args, stage.axes)]
        is_even = len(read.args) == len(stage.axes) == array.ndim and None not in distances
        return tuple(distances) if is_even else None

    return [shift(read) for read in stage.loads() if read.array is array]
