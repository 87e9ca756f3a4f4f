"""PyTensor's loops, branches, checks, and other Ops that hold a graph or only pass a value on."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Variable as TheirVariable

import graphc.tensor as T
from graphc.graph.basic import Variable, applies, next_serial
from graphc.graph.tensor import Tensor
from graphc.loops.body import captured
from graphc.loops.from_graph import OpFromGraph
from graphc.loops.loop import Outputs, make_loop, row_variable
from graphc.ops.base import static_elements
from graphc.ops.control import gradient_control
from graphc.ops.control.checks import Check, checked
from graphc.ops.control.conditional import ifelse
from graphc.ops.elemwise import math
from graphc.ops.indexing.subtensor import IncSubtensor
from graphc.ops.shapes.shape import extent, extents, with_static_shape
from graphc.pytensor.translation import TABLE, Site, plainly, translates
from graphc.pytensor.variables import conformed, in_dtype

#: From the states and a row of each sequence to the next states, the rows to stack, and whether to stop.
Step = Callable[..., tuple[Sequence[Tensor], Sequence[Tensor], Tensor | None]]


def looped(
    count: Tensor, firsts: Sequence[Tensor], sequences: Sequence[Tensor], step: Step, truncate: int = -1
) -> Outputs[Tensor]:
    """The loop of `step`, which may use any variable from outside."""
    serial = next_serial()
    states, rows = [x.type() for x in firsts], list(map(row_variable, sequences))
    nexts, results, stop = step(*states, *rows)
    stops, own = [] if stop is None else [stop], {*states, *rows}
    outside = captured(
        [*nexts, *results, *stops], lambda x: x in own or (x.owner is not None and x.serial > serial)
    )
    carried, constants = list(zip(states, firsts, nexts, strict=True)), [(x, x) for x in outside]
    loop = make_loop(count, carried, list(zip(rows, sequences)), constants, results, stops, truncate=truncate)
    (steps,) = static_elements(count) or [None]
    if stops or steps is None or steps < 0:
        return loop
    return loop._replace(rows=[with_static_shape(x, (steps, *x.type.shape[1:])) for x in loop.rows])


def _taken(items: Iterator[Any], count: int) -> list[Any]:
    return list(itertools.islice(items, count))


def _first_rows(buffer: Tensor, count: int) -> Tensor:
    """`buffer[:count]`. PyTensor writes those rows into an empty buffer, which is then never made."""
    node = buffer.owner
    if not (applies(node, IncSubtensor) and node.op.set_instead_of_inc and len(node.inputs) == 3):
        return buffer[:count]
    _, rows, stop = node.inputs
    is_head = node.op.pattern[0] == (False, True, False) and static_elements(stop) == [count]
    fills_it = rows.type.shape[:1] == (count,) and rows.broadcastable[1:] == buffer.broadcastable[1:]
    return rows if is_head and fills_it else buffer[:count]


class _Window:
    """The rows of one of a `Scan`'s buffers that a step can reach. They slide along, as states of the loop.

    A step reads some of them and of the row after them. It writes that row, or in a gradient any of them.
    """

    def __init__(self, buffer: Tensor, reads: Sequence[int], writes: Sequence[int] | None) -> None:
        self.buffer, self.is_trace = buffer, writes is None
        self.reads, self.writes = ([tap - min(reads) for tap in taps] for taps in (reads, writes or [0]))
        self.width = max(self.reads + self.writes)
        self.head = _first_rows(buffer, self.width)
        self.firsts = [self.head[row] for row in range(self.width)]

    def filled(self, rows: Tensor, last: Sequence[Tensor], count: Tensor) -> Tensor:
        """The buffer after the loop, given the rows that have left the window and those still in it."""
        if not self.is_trace:
            return T.join(0, rows, *[x[None] for x in last], self.buffer[self.width + extent(rows, 0) :])
        is_whole = math.eq(extent(self.buffer, 0), self.width + count)
        message = "graphc cannot run a Scan that the rewrites of another mode have changed."
        return checked(T.join(0, self.head, rows), is_whole, message, NotImplementedError)


@translates("Scan")
def _scan(site: Site, count: Tensor, *operands: Tensor) -> list[Variable]:
    op, info, given, count = site.op, site.op.info, iter(operands), in_dtype(count, "int64")
    if static_elements(count) == [None]:
        count = checked(count, count >= 0, "Scan was asked to run for negative number of steps.", IndexError)
    sequences = [x[:count] for x in _taken(given, info.n_seqs)]
    taps = [*zip(info.mit_mot_in_slices, info.mit_mot_out_slices)]
    taps += [(reads, None) for reads in (*info.mit_sot_in_slices, *info.sit_sot_in_slices)]
    windows = [_Window(next(given), *pair) for pair in taps]
    untraced = [_as_state(next(given), x) for x in op.inner_untraced_sit_sot(op.inner_inputs)]
    lengths = _taken(given, info.n_nit_sot)
    constants = list(given)

    def step(*variables: Tensor) -> tuple[list[Tensor], list[Tensor], Tensor | None]:
        own = iter(variables)
        held = [_taken(own, w.width) for w in windows]
        states, rows = _taken(own, len(untraced)), _taken(own, len(sequences))
        for w, reach in zip(windows, held):
            reach.append(None if w.is_trace else next(own))
        reads = [reach[row] for w, reach in zip(windows, held) for row in w.reads]
        inputs = map(conformed, [*rows, *reads, *states, *constants], op.inner_inputs)
        results = iter(site.translator.inner(op, list(inputs)))
        for w, reach in zip(windows, held):
            for row in w.writes:
                reach[row] = _as_row(next(results), w.buffer)
        stacked = [reach[-1 if w.is_trace else 0] for w, reach in zip(windows, held)]
        stacked += _taken(results, len(lengths))
        nexts = [x for reach in held for x in reach[1:]] + _taken(results, len(untraced))
        return nexts, stacked, next(results) if info.as_while else None

    firsts = [x for w in windows for x in w.firsts] + untraced
    ahead = [w.buffer[w.width : w.width + count] for w in windows if not w.is_trace]
    loop = looped(count, firsts, sequences + ahead, step, op.truncate_gradient)
    lasts, stacks, results = iter(loop.states), iter(loop.rows), []
    for w, theirs in zip(windows, site.node.outputs):
        rows, last = next(stacks), _taken(lasts, w.width)
        results.append(conformed(w.filled(rows, last, count), theirs))
        if w.is_trace:
            site.translator.traces[results[-1]] = w.width, rows, last[-1]
    for length, theirs, rows in zip(lengths, op.outer_nitsot(site.node.inputs), stacks):
        results.append(rows if theirs is site.node.inputs[0] or info.as_while else _resized(rows, length))
    return results + list(lasts)


def _as_state(first: Tensor, theirs: TheirVariable) -> Tensor:
    """`first` in the type that it has within the loop."""
    return (
        first.type.clone(shape=theirs.type.shape).filter_variable(first)
        if getattr(first, "ndim", 0)
        else first
    )


def _as_row(x: Tensor, buffer: Tensor) -> Tensor:
    """`x` as it would be once it is written into a row of `buffer`."""
    x = in_dtype(x, buffer.dtype)
    is_broadcast = any(m == 1 and n != 1 for m, n in zip(x.type.shape, buffer.type.shape[1:]))
    return T.alloc(x, *extents(buffer)[1:]) if is_broadcast else x


def _resized(rows: Tensor, length: Tensor) -> Tensor:
    """The last `length` rows, or all of them and then zeros."""
    surplus = extent(rows, 0) - length
    padding = T.zeros([math.maximum(-surplus, 0), *extents(rows)[1:]], rows.dtype)
    return T.join(0, rows[math.maximum(surplus, 0) :], padding)


@translates("Blockwise")
def _blockwise(site: Site, *operands: Tensor) -> list[Tensor]:
    """A loop without states for each axis of the batch. The planner makes vector code of those."""
    rank, core = site.op.batch_ndim(site.node), site.op.core_op
    if (type(core).__module__, type(core).__name__) == ("pytensor.tensor.math", "Dot"):
        return [T.matmul(*operands)]
    inputs = [pt.tensor(dtype=x.type.dtype, shape=x.type.shape[rank:]) for x in site.node.inputs]
    outputs = core.make_node(*inputs).outputs

    def mapped(depth: int, values: Sequence[Tensor]) -> list[Tensor]:
        if depth == rank:
            return site.translator.graph(outputs, dict(zip(inputs, values)))
        varying = [x for x in dict.fromkeys(values) if not x.broadcastable[0]]
        shared = {x: T.squeeze(x, 0) for x in values if x.broadcastable[0]}
        if not varying:
            return [y[None] for y in mapped(depth + 1, [shared[x] for x in values])]

        def step(*rows: Tensor) -> tuple[list[Tensor], list[Tensor], None]:
            items = shared | dict(zip(varying, rows))
            return [], mapped(depth + 1, [items[x] for x in values]), None

        return looped(extent(varying[0], 0), [], varying, step).rows

    return mapped(0, operands)


@translates("OpFromGraph")
def _inlined(site: Site, *operands: Tensor) -> list[Tensor]:
    translator, op = site.translator, site.op
    overrides = [getattr(op, f"{name}_overrides", None) for name in ("pullback", "lop", "grad")]
    if not translator.differentiates or all(override is None for override in overrides):
        return translator.inner(op, operands)
    inputs = [x.type() for x in operands]
    outputs = list(map(conformed, translator.inner(op, inputs), site.node.outputs))
    own = OpFromGraph(inputs, outputs, True, lambda *groups: translator.gradients(site.node, *groups))
    return own(*operands, return_list=True)


def _either(
    site: Site, condition: Tensor, if_true: Sequence[Tensor], if_false: Sequence[Tensor]
) -> list[Tensor]:
    def as_declared(side: Sequence[Tensor]) -> list[Tensor]:
        pairs = zip(side, site.node.outputs, strict=True)
        return [
            with_static_shape(x, y.type.shape) if isinstance(x, Tensor) and x.ndim else x for x, y in pairs
        ]

    return ifelse(condition, as_declared(if_true), as_declared(if_false))


@translates("IfElse")
def _if_else(site: Site, condition: Tensor, *sides: Tensor) -> list[Tensor]:
    return _either(site, condition, sides[: site.op.n_outs], sides[site.op.n_outs :])


@translates("LazyIfElse")
def _lazy_if_else(site: Site, condition: Tensor, *operands: Tensor) -> list[Tensor]:
    branches = site.op.true_branch, site.op.false_branch
    return _either(site, condition, *[site.translator.inner(branch, operands) for branch in branches])


@translates("CheckAndRaise")
def _check(site: Site, value: Tensor, *conditions: Tensor) -> Tensor:
    return Check(site.op.exc_type, site.op.msg)(value, *conditions)


@translates("ViewOp", "TypeCastingOp", "DeepCopyOp", "CpuContiguous", "ScalarFromTensor", "TensorFromScalar")
def _itself(site: Site, x: Variable) -> Variable:
    return x


TABLE.update(
    DisconnectedGrad=plainly(gradient_control.disconnected_grad),
    GradClip=lambda site, x: gradient_control.grad_clip(
        x, site.op.clip_lower_bound, site.op.clip_upper_bound
    ),
    GradScale=lambda site, x: gradient_control.grad_scale(x, site.op.multiplier),
    UndefinedGrad=plainly(gradient_control.undefined_grad),
    ZeroGrad=plainly(gradient_control.zero_grad),
)
