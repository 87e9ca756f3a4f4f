"""Prints a plan as it stands between two passes."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from graphc.ir import Array, Expr
from graphc.ir.expr import walk
from graphc.planner.kernel import Kernel
from graphc.planner.program import (
    Alias,
    Allocate,
    Choose,
    Copy,
    DeviceLaunch,
    KernelUse,
    Launch,
    Partition,
    Release,
    Repeat,
    Step,
    parts_of,
)
from graphc.planner.work import (
    AllocateStack,
    Assign,
    Block,
    Branch,
    Call,
    Callback,
    Check,
    Loop,
    NodeOrigin,
    Plan,
    Read,
    Reuse,
    Stage,
    Unrolled,
    Work,
)

_COMBINERS = {None: "=", "add": "+=", "mul": "*=", "max": "max=", "min": "min="}


def plan_texts(plans: Iterable[tuple[str, Plan]], kernel_name: Callable[[Kernel], str]) -> dict[str, str]:
    """The text after each pass, by the name of the pass. An array has one name in all of them."""
    printer = _Printer(kernel_name)
    return {name: "\n".join(printer.plan(plan)) for name, plan in plans}


def _indented(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head}:", *[f"    {line}" for line in lines]]


def _comment(origins: Collection[NodeOrigin]) -> str:
    ops = sorted({op.partition("{")[0] for op, _ in origins if op})
    lines = sorted({line.line for _, line in origins if line})
    return f"  # {_listed(ops)}" + (f" at line {_listed(lines)}" if lines else "") if ops else ""


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _plain(parameter: object) -> str:
    return f"({_listed(map(_plain, parameter))})" if isinstance(parameter, tuple) else str(parameter)


def _nest(
    axes: Sequence[Expr], stores: Sequence[tuple[Array, Sequence[Expr], str | None, Expr]]
) -> list[str]:
    """A loop nest. A value that is used twice gets a name, so that the text is as long as the work."""
    parts = walk([root for _, at, _, value in stores for root in (*at, value)])
    uses = Counter([*[arg for part in parts for arg in part.args], *[value for *_, value in stores]])
    texts: dict[Expr, str] = {}
    lines: list[str] = []
    for part in parts:
        texts[part] = part.text([texts[arg] for arg in part.args])
        if uses[part] > 1 and len(texts[part]) > 24:
            lines.append(f"v{len(lines)} = {texts[part]}")
            texts[part] = f"v{len(lines) - 1}"
    lines += [f"{a}[{_listed(map(texts.get, at))}] {_COMBINERS[how]} {texts[x]}" for a, at, how, x in stores]
    return _indented(f"for {_listed(f'{axis} < {axis.extent}' for axis in axes)}", lines) if axes else lines


class _Printer:
    def __init__(self, kernel_name: Callable[[Kernel], str]) -> None:
        self.kernel_name, self.numbers = kernel_name, itertools.count()

    def name_arrays(self, parts: Iterable[Array | Expr]) -> None:
        for array in parts:
            if isinstance(array, Array) and array.label is None:
                array.label = f"t{next(self.numbers)}"

    def plan(self, plan: Plan) -> Iterator[str]:
        self.name_arrays(plan.inputs)
        yield from [f"input {array}: {array.dtype}[{_listed(array.shape)}]" for array in plan.inputs]
        if plan.program is None:
            yield from self.block(plan.block)
        else:
            yield f"{plan.threads} = the number of threads"
            yield from self.lines(plan.program.steps + plan.program.last_steps)
        self.name_arrays(plan.block.results)
        yield f"return {_listed(plan.block.results)}"

    def block(self, block: Block) -> Iterator[str]:
        yield from self.lines(block.prologue)
        for members in block.groups or [[item] for item in block.items]:
            yield from _indented("fused", self.lines(members)) if len(members) > 1 else self.lines(members)
        if block.last_phase:
            yield from _indented("once nothing can fail", self.lines(block.last_phase))

    def lines(self, items: Iterable[Work | Step]) -> Iterator[str]:
        for item in items:
            self.name_arrays([*(item.reads() if isinstance(item, Work) else ()), *parts_of(item)])
            lines = self.item(item)
            if lines and isinstance(item, Stage | Unrolled | Call):
                lines[0] += _comment(item.origins)
            yield from lines

    def item(self, item: Work | Step) -> list[str]:
        match item:
            case Stage():
                return _nest(item.axes, [(item.target, item.at, item.combiner, item.value)])
            case Unrolled():
                self.name_arrays(item.writes())
                return _nest(item.axes, [(s.target, s.at, s.combiner, s.value) for s in item.stores])
            case Check():
                return [f"check {item.condition}, or {item.error.__name__}"]
            case Read():
                return [f"{item.symbol} = {item.array}[{item.offset}]"]
            case Call():
                operands = [f"{array}[{offset}:]" for array, offset in zip(item.operands, item.offsets)]
                options = [
                    f"{name}={_plain(value)}" for name, value in item.routine.named_parameters().items()
                ]
                return [f"{_listed(item.results)} = {item.routine.name}({_listed(operands + options)})"]
            case Callback():
                return [f"{_listed(item.results)} = python {item.node.op}({_listed(item.operands)})"]
            case Reuse():
                return [f"{item.target} = {item.original}, in place"]
            case AllocateStack():
                return [f"allocate {item.stack}, with rows of [{_listed(item.row_shape)}]"]
            case Loop():
                return self.loop(item)
            case Branch():
                sides = (
                    [*self.block(side), f"{_listed(item.results)} = {_listed(side.results)}"]
                    for side in item.sides
                )
                return [
                    line for pair in zip((f"if {item.condition}", "else"), sides) for line in _indented(*pair)
                ]
            case Assign():
                return [f"{item.symbol} = {item.value}"]
            case Allocate():
                return [
                    f"allocate {item.array}[{item.size}]"
                    + (f", from {item.original}" if item.original else "")
                ]
            case Alias():
                return [f"{item.array} = {item.original}"]
            case Copy():
                source = f"{item.size} elements of {item.source}[{item.source_offset}:]"
                return [f"{item.target}[{item.target_offset}:] = {source}"]
            case Release():
                return [f"release {item.array}"]
            case Partition():
                results = item.pieces, item.piece_rows, item.tile_rows
                return [
                    f"{_listed(results)} = pieces, rows of a piece and rows of a tile, for {item.rows} rows"
                ]
            case Launch():
                fills = [f"fill {fill.view.array} with {fill.value}" for fill in item.fills]
                return _indented(
                    f"launch {item.rows} rows", itertools.chain(fills, *map(self.kernel, item.kernels))
                )
            case DeviceLaunch():
                return self.kernel(item)
            case Repeat():
                head = "in parallel" if item.is_parallel else "repeat"
                head += f" for {item.counter} from {item.start} to {item.count}"
                return _indented(head, self.lines(item.body))
            case Choose():
                lines = _indented(f"if {item.condition}", self.lines(item.if_true))
                return lines + _indented("else", self.lines(item.if_false)) if item.if_false else lines
        return []

    def loop(self, loop: Loop) -> list[str]:
        lines = [*self.block(loop.before), *[f"{state} = {x}" for state, x in zip(loop.states, loop.initial)]]
        chunk = [*self.block(loop.batch), *self.chunk(loop)]
        if loop.totals is not None:
            chunk += [*self.block(loop.totals.chunk), f"add those to {_listed(loop.totals.results)}"]
        head = f"for each chunk from {loop.first} to {loop.end} of {loop.count} steps"
        return lines + _indented(f"{head}, with checkpoints" if loop.segments else head, chunk)

    def chunk(self, loop: Loop) -> list[str]:
        if loop.scalar_steps is not None:
            return list(self.lines(loop.scalar_steps))
        if (split := loop.split) is None:
            return self.iterations(loop)
        piece = [*self.block(split.enter), *self.iterations(split.loop), *self.block(split.leave)]
        return _indented(f"in parallel for {split.piece} < {split.pieces}", piece)

    def iterations(self, loop: Loop) -> list[str]:
        body = [
            *self.block(loop.body),
            *[f"{state} = {x}" for state, x in zip(loop.states, loop.body.results)],
        ]
        if loop.stop is not None:
            body.append(f"stop if {loop.stop}")
        return _indented(f"repeat for {loop.counter} from {loop.first} to {loop.end}", body)

    def kernel(self, use: KernelUse | DeviceLaunch) -> list[str]:
        """Its body has names of its own: a0, a1, ... for its arrays, and n0, n1, ... for its parameters."""
        arrays = [view.array for view in use.views] if isinstance(use, KernelUse) else use.arrays
        arguments = [f"{operand}={array}" for operand, array in zip(use.kernel.operands, arrays)]
        arguments += [f"n{number}={value}" for number, value in enumerate(use.parameters)]
        stores = [(store.target, [store.offset], store.combiner, store.value) for store in use.kernel.stores]
        head, *body = _indented(
            f"{self.kernel_name(use.kernel)}({_listed(arguments)})", _nest(use.kernel.axes, stores)
        )
        return [head + _comment(use.origins), *body]
