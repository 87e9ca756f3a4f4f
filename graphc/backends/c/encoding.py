"""Writes a `Program` as the words that the runtime interprets: see runtime/program.h."""

import enum
import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphc import ir
from graphc.backends.c.source import Source, kernel_source
from graphc.backends.program import (
    Alias,
    Allocate,
    Assign,
    Choose,
    Cut,
    Fill,
    Launch,
    Program,
    Release,
    Repeat,
    View,
)
from graphc.backends.work import Call, Callback, Check, Read
from graphc.backends.work import Source as Blamed
from graphc.graph.basic import Apply
from graphc.ir import Array, Expr
from graphc.ir.array import OBJECT
from graphc.ir.builder import Failures
from graphc.ir.expr import walk
from graphc.ir.polynomial import ZERO

Op = enum.IntEnum(
    "Op",
    "END ADD MULTIPLY DIVIDE MIN MAX AT_LEAST SELECT MOVE JUMP NEXT CHECK READ ALLOCATE TAKE ALIAS RELEASE "
    "CUT LAUNCH CALL CALLBACK",
    start=0,
)
_BINARY = {
    "product": Op.MULTIPLY,
    "floordiv": Op.DIVIDE,
    "min": Op.MIN,
    "max": Op.MAX,
    "and": Op.MIN,
    "or": Op.MAX,
}


class Register(int):
    """In the details of a failure: the number of the register that holds one."""


@dataclass
class Failure:
    """What to raise when a check fails, for which the code is 0, or when a routine returns a code."""

    errors: Failures
    details: tuple[Any, ...]
    source: Blamed


@dataclass
class Encoded:
    """A program as plain data, without addresses: so it can be cached, unless it has callbacks."""

    #: A dtype's name stands where its address belongs.
    words: list[Any] = field(default_factory=list)
    #: Each is a kernel's source, or a routine's name and dtype.
    functions: list[Source | tuple[str, str]] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    callbacks: list[Apply] = field(default_factory=list)
    #: For each timer: the function that it times, or None for a callback, and the nodes behind that.
    timed: list[tuple[int | None, Collection[Blamed]]] = field(default_factory=list)


@dataclass
class _Stretch:
    """Code that runs in sequence. `assigned` are the symbols that get values in it, at any depth."""

    assigned: set[Expr]
    words: list[Any] = field(default_factory=list)
    registers: dict[Expr, int] = field(default_factory=dict)


def encode(
    program: Program, argument_count: int, updated: Sequence[int], single: bool, vector_bytes: int
) -> Encoded:
    """The encoded program. Its cells are the shared variables, then the constants."""
    encoder = _Encoder(program.threads, vector_bytes)
    encoder.result.constants = list(program.constants.values())
    inputs = [*program.inputs, *program.constants]
    incoming = [word for array in inputs for word in [int(array in program.donated), *encoder.record(array)]]
    encoder.steps(program.steps)
    cells = [-1] * (len(program.outputs) - len(updated)) + list(updated)
    changing = set(program.patched)
    outgoing = [
        word
        for cell, (array, shape) in zip(cells, program.outputs)
        for word in [cell, int(array in changing), *encoder.record(array, shape)]
    ]
    words = encoder.stretches[0].words
    steps = [*words, Op.END]
    words.clear()
    encoder.steps(program.last_steps)
    sections = [encoder.first_values, incoming, outgoing, steps, [*words, Op.END]]
    header = [len(encoder.first_values), len(encoder.slots), argument_count, len(inputs) - argument_count]
    header += [len(cells) - len(updated), len(updated), int(single)]
    starts = np.cumsum([len(header) + len(sections), *map(len, sections[:-1])]).tolist()
    flat = [word for section in [header, starts, *sections] for word in section]
    encoder.result.words = [word if isinstance(word, str) else int(word) for word in flat]
    return encoder.result


def _assigned(steps: Sequence[Any]) -> Iterator[Expr]:
    for step in steps:
        match step:
            case Assign() | Read():
                yield step.symbol
            case Cut():
                yield from (step.pieces, step.piece_rows, step.tile_rows)
            case Callback():
                yield from (extent for array in step.results for extent in array.shape)
            case Repeat():
                yield from (step.counter, *_assigned(step.body))
            case Choose():
                yield from _assigned(step.if_true + step.if_false)


class _Encoder:
    def __init__(self, threads: Expr, vector_bytes: int) -> None:
        self.result, self.vector_bytes = Encoded(), vector_bytes
        self.first_values = [0]
        self.fixed = {threads: 0}
        self.slots: dict[Array, int] = {}
        self.functions: dict[Any, int] = {}
        self.stretches = [_Stretch(set())]
        self.symbols: dict[Expr, frozenset[Expr]] = {}

    def emit(self, *words: Any) -> None:
        self.stretches[-1].words += words

    def emit_sized(self, op: int, words: Sequence[Any]) -> None:
        self.emit(op, len(words) + 2, *words)

    def new_register(self, value: int = 0) -> int:
        self.first_values.append(max(min(value, 2**63 - 1), -(2**63)))
        return len(self.first_values) - 1

    def slot(self, array: Array) -> int:
        return self.slots.setdefault(array, len(self.slots))

    def function(self, key: Any) -> int:
        if key not in self.functions:
            self.functions[key] = len(self.functions)
            self.result.functions.append(key)
        return self.functions[key]

    def known(self, value: Expr) -> int | None:
        if value.op in ("const", "symbol") and value not in self.fixed:
            self.fixed[value] = self.new_register(int(value.value or 0))
        found = [stretch.registers[value] for stretch in self.stretches if value in stretch.registers]
        return found[-1] if found else self.fixed.get(value)

    def register(self, value: Expr) -> int:
        """The register of an extent. It is computed outside all loops that do not change it."""
        for part in walk([value], lambda part: self.known(part) is not None):
            self.symbols[part] = frozenset().union(
                *[self.symbols.get(a, [a] * (a.op == "symbol")) for a in part.args]
            )
            changing = [
                stretch for stretch in self.stretches if not stretch.assigned.isdisjoint(self.symbols[part])
            ]
            home = changing[-1] if changing else self.stretches[0]
            home.registers[part] = self.compute(part, home.words)
        return self.known(value) or 0

    def compute(self, part: Expr, words: list[Any]) -> int:
        def instruction(op: int, *operands: int) -> int:
            words.extend([op, result := self.new_register(), *operands])
            return result

        args = list(map(self.register, part.args))
        if part.op == "sum":
            offset, scales = part.attr
            terms = [
                a if c == 1 else instruction(Op.MULTIPLY, a, self.register(ir.index(c)))
                for a, c in zip(args, scales)
            ]
            terms += [self.register(ir.index(offset))] * bool(offset)
            return functools.reduce(functools.partial(instruction, Op.ADD), terms)
        if part.op in ("nonnegative", "not"):
            operands = [args[0], self.register(ZERO)]
            return instruction(Op.AT_LEAST, *(operands[::-1] if part.op == "not" else operands))
        if part.op == "select":
            return instruction(Op.SELECT, *args)
        return functools.reduce(functools.partial(instruction, _BINARY[part.op]), args)

    def forget(self, symbols: set[Expr]) -> None:
        """Drops what was computed from earlier values of `symbols`."""
        stale = {symbol for symbol in symbols if symbol in self.fixed}
        for stretch in self.stretches if stale else ():
            stretch.registers = {
                v: r for v, r in stretch.registers.items() if stale.isdisjoint(self.symbols[v])
            }

    def nested(self, steps: Sequence[Any], *also_assigned: Expr) -> list[Any]:
        self.stretches.append(_Stretch({*also_assigned, *_assigned(steps)}))
        self.forget(self.stretches[-1].assigned)
        self.steps(steps)
        return self.stretches.pop().words

    def byte_count(self, array: Array, elements: Expr) -> int:
        return self.register(elements * np.dtype(array.dtype).itemsize)

    def record(self, array: Array, shape: Sequence[Expr] | None = None) -> list[Any]:
        """An outgoing array of `shape`, or without that an incoming one."""
        if array.dtype == OBJECT:
            return [self.slot(array), 0, 0, 0]
        if shape is None:
            extents = [~n.value if n.op == "const" else self.register(n) for n in array.shape]
        else:
            extents = list(map(self.register, shape))
        return [self.slot(array), array.dtype, np.dtype(array.dtype).itemsize, len(extents), *extents]

    def failure(self, errors: Failures, details: tuple[Any, ...], source: Blamed) -> int:
        def detail(item: Any) -> Any:
            if isinstance(item, tuple):
                return tuple(map(detail, item))
            return Register(self.register(item)) if isinstance(item, Expr) else item

        self.result.failures.append(Failure(errors, detail(details), source))
        return len(self.result.failures) - 1

    def steps(self, steps: Sequence[Any]) -> None:
        for step in steps:
            if isinstance(step, Assign | Read | Callback):
                self.forget(set(_assigned([step])))
            self.step(step)

    def step(self, step: Any) -> None:
        match step:
            case Assign():
                self.emit(Op.MOVE, self.register(step.symbol), self.register(step.value))
            case Check():
                self.check(step)
            case Read():
                dtype = np.dtype(step.array.dtype)
                size = -dtype.itemsize if dtype.kind == "i" else dtype.itemsize
                self.emit(Op.READ, self.register(step.symbol), self.slot(step.array), step.offset, size)
            case Allocate(original=None):
                self.emit(Op.ALLOCATE, self.slot(step.array), self.byte_count(step.array, step.size))
            case Allocate(original=Array() as original):
                self.emit(
                    Op.TAKE,
                    self.slot(step.array),
                    self.byte_count(step.array, step.size),
                    self.slot(original),
                )
            case Alias():
                self.emit(Op.ALIAS, self.slot(step.array), self.slot(step.original))
            case Release() if step.array in self.slots:
                self.emit(Op.RELEASE, self.slot(step.array))
            case Cut():
                results = step.pieces, step.piece_rows, step.tile_rows
                operands = step.rows, step.row_cost, step.most_pieces, step.widest
                self.emit(Op.CUT, *map(self.register, results + operands), step.multiple)
            case Launch():
                self.launch(step)
            case Call():
                self.call(step)
            case Callback():
                records = [*map(self.record, step.operands, step.shapes), *map(self.record, step.results)]
                counts = [len(self.result.callbacks), len(step.operands), len(step.results)]
                self.result.callbacks.append(step.node)
                self.emit_sized(
                    Op.CALLBACK,
                    [self.timer(None, step.sources)]
                    + counts
                    + [word for record in records for word in record],
                )
            case Repeat():
                self.forget({step.counter, *_assigned(step.body)})
                counter, count, runs = (
                    self.register(step.counter),
                    self.register(step.count),
                    self.register(step.count > 0),
                )
                body = self.nested(step.body, step.counter)
                self.emit(Op.MOVE, counter, self.register(ZERO), Op.JUMP, runs, len(body) + 4)
                self.emit(*body, Op.NEXT, counter, count, -len(body) - 4)
                self.forget({step.counter, *_assigned(step.body)})
            case Choose():
                condition = self.register(step.condition)
                if_true, if_false = self.nested(step.if_true), self.nested(step.if_false)
                if_true += [Op.JUMP, self.register(ZERO), len(if_false)] if if_false else []
                self.emit(Op.JUMP, condition, len(if_true), *if_true, *if_false)

    def check(self, step: Check) -> None:
        failure = self.failure({0: (step.error, step.message)}, step.details, step.source)
        self.emit(Op.CHECK, self.register(step.condition), failure)

    def view(self, view: View) -> list[int]:
        shifts = view.per_worker, view.per_piece, view.per_row
        return [self.slot(view.array), *[self.byte_count(view.array, shift) for shift in shifts]]

    def fill(self, fill: Fill) -> list[int]:
        value = np.asarray(fill.value.value, fill.value.dtype)
        bits = value.view(f"int{8 * value.itemsize}").item()
        return [
            *self.view(fill.view),
            self.register(fill.count),
            value.itemsize,
            bits,
            int(fill.is_per_piece),
        ]

    def timer(self, function: int | None, sources: Collection[Blamed]) -> int:
        self.result.timed.append((function, sources))
        return len(self.result.timed) - 1

    def launch(self, launch: Launch) -> None:
        words = [*map(self.register, (launch.rows, launch.piece_rows, launch.tile_rows))]
        words += [len(launch.fills), len(launch.kernels)]
        words += [word for fill in launch.fills for word in self.fill(fill)]
        for use in launch.kernels:
            function = self.function(kernel_source(use.kernel, self.vector_bytes))
            words += [function, self.register(use.row_size), len(use.views), len(use.parameters)]
            words += [
                self.timer(function, use.sources),
                *[word for view in use.views for word in self.view(view)],
            ]
            words += map(self.register, use.parameters)
        self.emit_sized(Op.LAUNCH, words)

    def call(self, call: Call) -> None:
        arrays = [*call.operands, *call.results]
        offsets = [*call.offsets, *[ZERO] * len(call.results)]
        function = self.function((call.routine, arrays[0].dtype))
        words = [
            self.timer(function, [call.source]),
            function,
            self.failure(call.failures, (), call.source),
            len(arrays),
        ]
        for array, offset in zip(arrays, offsets):
            words += [self.slot(array), self.byte_count(array, offset)]
        self.emit_sized(Op.CALL, [*words, *map(self.register, call.parameters)])
