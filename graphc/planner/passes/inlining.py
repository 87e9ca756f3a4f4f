"""Inlines producers into their readers: views and the like always, others where no work is repeated."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping

from graphc.ir import Array, Expr, expr, polynomial, product
from graphc.ir.polynomial import ZERO
from graphc.ir.routines import MatMul, Strides
from graphc.ir.scalar import rewrite, speculative, substitute
from graphc.planner.stages import contiguous_view, is_slow, offset_of, operations, reorder, whole_view
from graphc.planner.work import Block, Call, Loop, Plan, Stage, Work

#: A producer of more operations than this is stored, which keeps inlining linear in time.
MAX_INLINED_OPERATIONS = 80


def unify_extents(plan: Plan) -> None:
    """Writes alike the extents that checks have shown to be equal, so that their loops can fuse."""
    for block in plan.blocks():
        for stage in block.items:
            if isinstance(stage, Stage):
                stage.at, stage.value = tuple(map(block.resolve, stage.at)), block.resolve(stage.value)
                reorder(stage, list(map(block.resolve, stage.axes)))
            elif isinstance(stage, Call):
                stage.routine = stage.routine.map(block.resolve)


def inline_views(plan: Plan) -> None:
    """Inlines views, constants and near-free arithmetic into all their readers, and removes dead work."""
    inline_cheap(plan.block, {})


def inline_single_use(plan: Plan) -> None:
    """Inlines each producer that has one reader, if that reads each element at most once."""
    for block in plan.blocks():
        _inline_single_use(block)


def remove_unused(block: Block) -> None:
    """Drops the work that neither the results nor any check needs."""
    arrays: set[Array] = set(block.results)
    awaited: set[Work] = set()
    kept = []
    for item in reversed(block.items):
        if item.is_needed or item in awaited or not arrays.isdisjoint(item.writes()):
            if isinstance(item, Loop) and item.body in item.blocks():
                _remove_unused_stacks(item, arrays)
            kept.append(item)
            arrays.update(item.reads())
            awaited.update(item.after)
    block.items = kept[::-1]


def _remove_unused_stacks(loop: Loop, wanted: set[Array]) -> None:
    unused = [stack for stack in loop.stacks if stack not in wanted and stack not in loop.late_stacks]
    loop.stacks = [stack for stack in loop.stacks if stack not in unused]
    loop.body.items = [item for item in loop.body.items if not any(a in unused for a in item.writes())]
    remove_unused(loop.body)


def sole_maps(block: Block) -> dict[Array, Stage]:
    """The stages that alone say what their array holds."""
    writers = Counter(array for item in block.items for array in item.writes())
    maps = [item for item in block.items if isinstance(item, Stage) and item.kind == "map"]
    return {stage.target: stage for stage in maps if writers[stage.target] == 1}


def _element(block: Block, producer: Stage, load: Expr) -> Expr | None:
    """What `load` reads, as the producer's expression."""
    if len(load.args) == producer.target.ndim:
        value = substitute(producer.value, {i: at for i, at in zip(producer.at, load.args) if i is not ZERO})
    elif not producer.value.axes:
        value = producer.value
    elif (view := contiguous_view(block, producer)) and view[0].ndim:
        value = expr.load(view[0], [view[1] + load.args[0]])
    else:
        return None
    return speculative(value) if load.is_speculative else value


def inline_into(block: Block, stage: Stage, producers: Mapping[Array, Stage], is_local: bool = True) -> None:
    """Replaces the stage's loads from `producers` by their values. A local one is in the same block."""

    def visit(part: Expr) -> Expr:
        producer = producers.get(part.array) if part.op == "load" else None
        value = None if producer is None else _element(block, producer, part)
        if producer is None or value is None:
            return part
        stage.origins |= producer.origins
        if is_local:
            stage.after |= producer.after
        return value if is_local else block.resolve(value)

    if any(load.array in producers for load in stage.loads()):
        *at, stage.value = rewrite([*stage.at, stage.value], {}, visit)
        stage.at = tuple(at)


def _is_cheap(stage: Stage) -> bool:
    parts = operations(stage.value)
    if any(part.op in ("call", "fold", "rarely") or is_slow(part) for part in parts):
        return False
    moving = [part for part in parts if part.axes]
    return sum(part.op == "load" for part in moving) <= 1 and len(moving) <= 3 and len(parts) <= 8


def _is_free(stage: Stage) -> bool:
    return stage.value.op == "load" or not stage.value.has_loads or not stage.value.axes


def inline_cheap(block: Block, outer: Mapping[Array, Stage]) -> None:
    """`inline_views` of one block. `outer` has the producers to inline from the blocks around it."""
    sole = sole_maps(block)
    free: dict[Array, Stage] = {}
    producers: dict[Array, Stage] = {}

    def producer_of(array: Array) -> Stage | None:
        stage = sole.get(array) or outer.get(array)
        return None if stage is None or stage.is_stored else stage

    def storage(array: Array) -> Array:
        stage = producer_of(array)
        return (stage and whole_view(block, stage)) or array

    for item in block.items:
        if isinstance(item, Stage):
            inline_into(block, item, outer, is_local=False)
            inline_into(block, item, free)
            # A view stays one, so that a routine can read through it what is stored anyway.
            if item.value.op != "load" or item.target not in sole:
                inline_into(block, item, producers)
            if item.target in sole and item.is_stored is False:
                free[item.target] = item
            elif item.target in sole and not item.is_stored and _is_cheap(item):
                (free if _is_free(item) else producers)[item.target] = item
        elif isinstance(item, Call):
            _bind_operands(block, item, producer_of)
        item.redirect(storage)
        for inner in item.blocks():
            inline_cheap(inner, {**outer, **free})
    # A result that is a view needs no stage, but its extents may still have to be computed.
    views = [sole[array] for array in block.results if array in sole and storage(array) is not array]
    block.items += [Work(after=view.after, is_needed=True) for view in views if view.after]
    block.results = list(map(storage, block.results))
    remove_unused(block)


def _bind_operands(block: Block, call: Call, producer_of: Callable[[Array], Stage | None]) -> None:
    """Lets a routine read the arrays behind views, and tells a matrix product their strides."""
    matmul = call.routine if isinstance(call.routine, MatMul) and not call.routine.strides else None
    all_strides = []
    for position, operand in enumerate(call.operands):
        stage, shape = producer_of(operand), block.shape(operand)
        strides = [product(shape[axis + 1 :]) for axis in range(len(shape))]
        if stage is not None and matmul and (found := _strided_view(block, stage)):
            call.operands[position], call.offsets[position], strides = found
        elif stage is not None and (view := contiguous_view(block, stage)):
            call.operands[position] = view[0]
            call.offsets[position] += view[1]
        all_strides.append(strides)
    if matmul:
        call.routine = dataclasses.replace(matmul, strides=tuple(map(Strides._make, all_strides)))


def _strided_view(block: Block, stage: Stage) -> tuple[Array, Expr, list[Expr]] | None:
    if stage.value.op != "load" or stage.value.is_speculative:
        return None
    rest, strides = offset_of(block, stage.value), []
    for axis in stage.at:
        if (parts := (ZERO, rest) if axis is ZERO else polynomial.linear_part(rest, axis)) is None:
            return None
        stride, rest = parts
        strides.append(stride)
    return (stage.value.array, rest, strides) if all(n.is_uniform for n in [rest, *strides]) else None


def _inline_single_use(block: Block) -> None:
    readers: Counter[Array] = Counter(block.results)
    repeated, scattered = set(block.results), set[Array]()
    for item in block.items:
        if isinstance(item, Stage):
            if item.axes and any(at.has_loads and item.axes[-1] in at.axes for at in item.at):
                scattered.update(item.reads())
            for load in item.loads():
                readers[load.array] += 1
                if not _reads_once(item, load):
                    repeated.add(load.array)
        else:
            repeated.update(item.reads())
    sole = sole_maps(block)
    producers: dict[Array, Stage] = {}
    for item in block.items:
        if isinstance(item, Stage):
            inline_into(block, item, producers)
            is_single = item.target in sole and readers[item.target] == 1 and item.target not in repeated
            # A scatter takes one element at a time, so slow arithmetic is better done before it, in vectors.
            if item.target in scattered and any(map(is_slow, operations(item.value))):
                continue
            if is_single and not item.is_stored and len(operations(item.value)) <= MAX_INLINED_OPERATIONS:
                producers[item.target] = item
    remove_unused(block)


def _reads_once(stage: Stage, load: Expr) -> bool:
    # What depends on no loop is computed once for a whole run of the kernel.
    if not load.axes:
        return True
    if load.axes != set(stage.axes) or any(index.has_loads for index in load.args):
        return False
    # The innermost loop stays innermost, or else each load of the producer would become a gather.
    moving = [index for index in load.args if index.axes]
    is_plain = all(len(i.axes) == 1 and polynomial.linear_part(i, *i.axes) is not None for i in moving)
    return is_plain and stage.axes[-1] in moving[-1].axes
