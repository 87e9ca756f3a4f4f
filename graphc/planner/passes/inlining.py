"""Inlines producers into their readers: views and the like always, others where no work is repeated."""

from collections import Counter
from collections.abc import Callable, Mapping

from graphc.ir import INDEX, Array, Expr, polynomial, product
from graphc.ir.array import flat_offset
from graphc.ir.expr import node, walk
from graphc.ir.polynomial import ZERO
from graphc.ir.scalar import rewrite, speculative, substitute
from graphc.planner.work import Block, Call, Loop, Stage, Work, inner_blocks

#: A producer of more operations than this is stored, which keeps inlining linear in time.
LARGEST_INLINED = 80


def operations(*values: Expr) -> list[Expr]:
    """The parts of `values` that cost work for each element: all but constants and index arithmetic."""
    return [part for part in walk(values, lambda e: e.is_uniform) if part.dtype != INDEX]


def offset_of(block: Block, load: Expr) -> Expr:
    """The row-major offset of a load."""
    return flat_offset(load.args, block.shape(load.attr[0]))


def contiguous_view(block: Block, stage: Stage) -> tuple[Array, Expr] | None:
    """If a map only shows consecutive elements of another array: that array, and the first one's offset."""
    if stage.value.op != "load" or stage.value.attr[1]:
        return None
    start = offset_of(block, stage.value) - flat_offset(stage.at, block.shape(stage.target))
    return (stage.value.attr[0], start) if start.is_uniform else None


def whole_view(block: Block, stage: Stage) -> Array | None:
    """The array whose first elements a map shows in their own order, if there is one."""
    view = contiguous_view(block, stage)
    return view[0] if view and view[1] is ZERO else None


def normalize(block: Block) -> None:
    """Writes equal extents alike, and numbers the loops that remain."""
    for stage in block.items:
        if isinstance(stage, Stage):
            stage.at, stage.value = tuple(map(block.resolve, stage.at)), block.resolve(stage.value)
            reorder(stage, [axis for axis in map(block.resolve, stage.axes) if axis is not ZERO])


def reorder(stage: Stage, axes: list[Expr]) -> None:
    """Makes `axes` the stage's loops, outermost first."""
    renamed = {axis: polynomial.axis(position, axis.args[0]) for position, axis in enumerate(axes)}
    stage.axes = tuple(renamed.values())
    stage.at, stage.value = tuple(substitute(i, renamed) for i in stage.at), substitute(stage.value, renamed)


def remove_unused(block: Block) -> None:
    """Drops the work that neither the results nor any check needs."""
    arrays: set[Array] = set(block.results)
    awaited: set[Work] = set()
    kept = []
    for item in reversed(block.items):
        if item.is_needed or item in awaited or not arrays.isdisjoint(item.writes()):
            if isinstance(item, Loop):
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


def _sole_maps(block: Block) -> dict[Array, Stage]:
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
        value = node("load", load.dtype, (view[1] + load.args[0],), (view[0], False))
    else:
        return None
    return speculative(value) if load.attr[1] else value


def _inline(block: Block, stage: Stage, producers: Mapping[Array, Stage], is_local: bool = True) -> None:
    def visit(part: Expr) -> Expr:
        producer = producers.get(part.attr[0]) if part.op == "load" else None
        value = None if producer is None else _element(block, producer, part)
        if producer is None or value is None:
            return part
        stage.sources |= producer.sources
        if is_local:
            stage.after |= producer.after
        return value if is_local else block.resolve(value)

    if any(load.attr[0] in producers for load in stage.loads()):
        *at, stage.value = rewrite([*stage.at, stage.value], {}, visit)
        stage.at = tuple(at)


def _is_cheap(stage: Stage) -> bool:
    parts = operations(stage.value)
    if any(
        part.op in ("call", "fold", "rarely") or (part.axes and part.op in ("div", "sqrt")) for part in parts
    ):
        return False
    moving = [part for part in parts if part.axes]
    return sum(part.op == "load" for part in moving) <= 1 and len(moving) <= 3 and len(parts) <= 8


def _is_free(stage: Stage) -> bool:
    return stage.value.op == "load" or not stage.value.has_loads or not stage.value.axes


def inline_cheap(block: Block, outer: Mapping[Array, Stage]) -> None:
    """Inlines views, constants and near-free arithmetic into all their readers. `outer` has the parent's."""
    sole = _sole_maps(block)
    free: dict[Array, Stage] = {}
    producers: dict[Array, Stage] = {}

    def storage(array: Array) -> Array:
        stage = sole.get(array) or outer.get(array)
        return (stage and whole_view(block, stage)) or array

    for item in block.items:
        if isinstance(item, Stage):
            _inline(block, item, outer, is_local=False)
            _inline(block, item, free)
            # A view stays one, so that a routine can read through it what is stored anyway.
            if item.value.op != "load" or item.target not in sole:
                _inline(block, item, producers)
            if item.target in sole and _is_cheap(item):
                (free if _is_free(item) else producers)[item.target] = item
        elif isinstance(item, Call):
            _bind_operands(block, item, lambda array: sole.get(array) or outer.get(array))
        item.redirect(storage)
        for inner in inner_blocks(item):
            normalize(inner)
            inline_cheap(inner, {**outer, **free})
    # A result that is a view needs no stage, but its extents may still have to be computed.
    views = [sole[array] for array in block.results if array in sole and storage(array) is not array]
    block.items += [Work(after=view.after, is_needed=True) for view in views if view.after]
    block.results = list(map(storage, block.results))
    remove_unused(block)


def _bind_operands(block: Block, call: Call, producer_of: Callable[[Array], Stage | None]) -> None:
    """Lets a routine read the arrays behind views, and tells a strided one their strides."""
    for position, operand in enumerate(call.operands):
        stage, shape = producer_of(operand), block.shape(operand)
        strides = [product(shape[axis + 1 :]) for axis in range(len(shape))]
        if stage is not None and call.strided and (found := _strided_view(block, stage)):
            call.operands[position], call.offsets[position], strides = found
        elif stage is not None and (view := contiguous_view(block, stage)):
            call.operands[position] = view[0]
            call.offsets[position] += view[1]
        call.parameters += strides if call.strided else []
    call.strided = False


def _strided_view(block: Block, stage: Stage) -> tuple[Array, Expr, list[Expr]] | None:
    if stage.value.op != "load" or stage.value.attr[1]:
        return None
    rest, strides = offset_of(block, stage.value), []
    for axis in stage.at:
        if (parts := (ZERO, rest) if axis is ZERO else polynomial.linear_part(rest, axis)) is None:
            return None
        stride, rest = parts
        strides.append(stride)
    return (stage.value.attr[0], rest, strides) if all(n.is_uniform for n in [rest, *strides]) else None


def inline_single_use(block: Block) -> None:
    """Inlines each producer that one load reads, and that load each element at most once."""
    readers: Counter[Array] = Counter(block.results)
    repeated = set(block.results)
    for item in block.items:
        if isinstance(item, Stage):
            for load in item.loads():
                readers[load.attr[0]] += 1
                if not _reads_once(item, load):
                    repeated.add(load.attr[0])
        else:
            repeated.update(item.reads())
    sole = _sole_maps(block)
    producers: dict[Array, Stage] = {}
    for item in block.items:
        if isinstance(item, Stage):
            _inline(block, item, producers)
            is_single = item.target in sole and readers[item.target] == 1 and item.target not in repeated
            if is_single and len(operations(item.value)) <= LARGEST_INLINED:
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
