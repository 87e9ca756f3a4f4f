"""Lets a stack hold only some of its rows at a time, as a window that moves along the steps of a loop."""

import functools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from graphc.ir import Array, Expr, product
from graphc.ir.array import flat_offset
from graphc.ir.expr import load, walk
from graphc.ir.polynomial import ZERO
from graphc.ir.scalar import rewrite
from graphc.planner.work import Block, Branch, Call, Loop, Stage, Work


def row_bytes(block: Block, stacks: Collection[Array]) -> Expr:
    """The bytes of one row of each of `stacks`, together."""
    return sum((product(block.shape(a)[1:]) * np.dtype(a.dtype).itemsize for a in stacks), ZERO)


def nested_items(items: Sequence[Work]) -> Iterator[Work]:
    """`items`, and all the work within them."""
    for item in items:
        yield item
        for block in item.blocks():
            yield from nested_items([*block.prologue, *block.items])


def within_steps(block: Block, loop: Loop) -> Block:
    """An empty block that knows which extents are equal once `loop` takes a step.

    That includes what the loops that feed it have checked, if they have as many steps.
    """
    read, count = set(loop.reads()), block.resolve(loop.count)
    feeding = [item for item in block.items if isinstance(item, Loop) and not read.isdisjoint(item.writes())]
    bodies = [other.body for other in [loop, *feeding] if block.resolve(other.count) is count]
    return Block(resolve=lambda extent: functools.reduce(lambda n, body: body.resolve(n), bodies, extent))


def stays_in_row(block: Block, item: Work, stack: Array, row: Expr) -> bool:
    """Whether all that `item` reads of `stack` moves by exactly one row when `row` grows by one.

    If `row` takes each of the stack's positions, the reads are then in that row. Otherwise they would leave
    the stack at its first position or at its last.
    """
    shape, row = block.shape(stack), block.resolve(row)
    moving = {part for part in walk([row]) if part.op == "symbol" and part not in walk(shape)}

    def follows(offset: Expr) -> bool:
        rest = block.resolve(offset) - row * product(shape[1:])
        return moving.isdisjoint(walk([rest], lambda part: part.op == "axis"))

    def is_in_row(read: Expr) -> bool:
        if read.is_speculative:
            return len(read.args) == stack.ndim and block.resolve(read.args[0]) is row
        return follows(flat_offset(read.args, shape))

    def is_local(inner: Work) -> bool:
        match inner:
            case Stage():
                return all(is_in_row(read) for read in inner.loads() if read.array is stack)
            case Call():
                return all(follows(at) for array, at in zip(inner.operands, inner.offsets) if array is stack)
            case Loop() | Branch():
                passed = [array for within in inner.blocks() for array in within.results]
                return stack not in passed + (inner.initial if isinstance(inner, Loop) else [])
        return stack not in inner.reads()

    return all(map(is_local, nested_items([item])))


def move_window(
    block: Block, items: Sequence[Work], stacks: Collection[Array], lowest: Expr, rows: Expr
) -> None:
    """Makes each of `stacks` hold `rows` rows from `lowest` on. Only `items` may touch them."""

    def moved(array: Array, indices: Sequence[Expr]) -> tuple[Expr, ...]:
        if array not in stacks:
            return tuple(indices)
        shift = lowest if len(indices) == array.ndim else lowest * product(block.shape(array)[1:])
        return indices[0] - shift, *indices[1:]

    def visit(part: Expr) -> Expr:
        is_moved = part.op == "load" and part.array in stacks
        return load(part.array, moved(part.array, part.args), part.is_speculative) if is_moved else part

    for item in nested_items(items):
        if isinstance(item, Stage) and any(array in stacks for array in [item.target, *item.reads()]):
            *at, item.value = rewrite([*item.at, item.value], {}, visit)
            item.at = moved(item.target, at)
        elif isinstance(item, Call):
            item.offsets = [moved(array, [at])[0] for array, at in zip(item.operands, item.offsets)]
    for stack in stacks:
        stack.shape = (rows, *stack.shape[1:])
