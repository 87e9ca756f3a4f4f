"""Writes a `Program` as the words that the runtime interprets: see runtime/program.h."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from graphc.backends.c.bytecode.assembler import Assembler, Opcode
from graphc.backends.c.bytecode.encoded import Encoded, Failure, Register
from graphc.backends.c.codegen.source import kernel_source
from graphc.graph.dtypes import complex_dtype
from graphc.graph.fgraph import FunctionGraph
from graphc.ir import Array, Expr
from graphc.ir.array import OBJECT
from graphc.ir.polynomial import ZERO
from graphc.ir.routines import Failures
from graphc.ops.convert import is_complex
from graphc.planner.program import (
    Alias,
    Allocate,
    Choose,
    Copy,
    Fill,
    Launch,
    Partition,
    Program,
    Release,
    Repeat,
    Step,
    View,
    assigned_symbols,
)
from graphc.planner.work import Assign, Call, Callback, Check, NodeOrigin, Read


def encode(
    program: Program,
    graph: FunctionGraph,
    argument_count: int,
    updated: Sequence[int],
    single: bool,
    vector_bytes: int,
) -> Encoded:
    """The encoded program of `graph`. Its cells are the shared variables, then the constants."""
    encoder = _Encoder(program.threads, vector_bytes)
    encoder.result.constants = list(program.constants.values())
    inputs = [*program.inputs, *program.constants]
    incoming = [
        word
        for array, variable in itertools.zip_longest(inputs, graph.inputs)
        for word in [int(array in program.donated), *encoder.record(array, None, is_complex(variable))]
    ]
    encoder.steps(program.steps)
    cells = [-1] * (len(program.outputs) - len(updated)) + list(updated)
    changing = set(program.patched)
    outgoing = [
        word
        for cell, (array, shape), variable in zip(cells, program.outputs, graph.outputs)
        for word in [cell, int(array in changing), *encoder.record(array, shape, is_complex(variable))]
    ]
    steps = encoder.finish()
    encoder.steps(program.last_steps)
    sections = [encoder.first_values, incoming, outgoing, steps, encoder.finish()]
    header = [len(encoder.first_values), len(encoder.slots), argument_count, len(inputs) - argument_count]
    header += [len(cells) - len(updated), len(updated), int(single)]
    starts = np.cumsum([len(header) + len(sections), *map(len, sections[:-1])]).tolist()
    flat = [word for section in [header, starts, *sections] for word in section]
    encoder.result.words = [word if isinstance(word, str) else int(word) for word in flat]
    encoder.result.makers = [program.makers.get(array, ()) for array in encoder.slots]
    return encoder.result


class _Encoder(Assembler):
    def __init__(self, threads: Expr, vector_bytes: int) -> None:
        super().__init__(threads)
        self.result, self.vector_bytes = Encoded(), vector_bytes
        self.slots: dict[Array, int] = {}
        self.functions: dict[Any, int] = {}

    def emit_sized(self, op: int, words: Sequence[Any]) -> None:
        self.emit(op, len(words) + 2, *words)

    def slot(self, array: Array) -> int:
        return self.slots.setdefault(array, len(self.slots))

    def function(self, key: Any) -> int:
        if key not in self.functions:
            self.functions[key] = len(self.functions)
            self.result.functions.append(key)
        return self.functions[key]

    def nested_code(self, steps: Sequence[Step], *also_assigned: Expr) -> list[Any]:
        with self.nested({*also_assigned, *assigned_symbols(steps)}) as words:
            self.steps(steps)
        return words

    def byte_count(self, array: Array, elements: Expr) -> int:
        return self.register(elements * np.dtype(array.dtype).itemsize)

    def record(self, array: Array, shape: Sequence[Expr] | None = None, are_pairs: bool = False) -> list[Any]:
        """An outgoing array of `shape`, or without that an incoming one. Pairs are complex to the host."""
        if array.dtype == OBJECT:
            return [self.slot(array), 0, 0, 0]
        if shape is None:
            extents = [~n.value if n.op == "const" else self.register(n) for n in array.shape]
        else:
            extents = list(map(self.register, shape))
        dtype, extents = (complex_dtype(array.dtype), extents[:-1]) if are_pairs else (array.dtype, extents)
        return [self.slot(array), dtype, np.dtype(dtype).itemsize, len(extents), *extents]

    def failure(self, errors: Failures, details: tuple[Any, ...], source: NodeOrigin) -> int:
        def detail(item: Any) -> Any:
            if isinstance(item, tuple):
                return tuple(map(detail, item))
            return Register(self.register(item)) if isinstance(item, Expr) else item

        self.result.failures.append(Failure(errors, detail(details), source))
        return len(self.result.failures) - 1

    def steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self.step(step)
            if isinstance(step, Assign | Read | Callback | Partition):
                self.forget(set(assigned_symbols([step])))

    def step(self, step: Step) -> None:
        match step:
            case Assign():
                self.emit(Opcode.MOVE, self.register(step.symbol), self.register(step.value))
            case Check():
                self.check(step)
            case Read():
                dtype = np.dtype(step.array.dtype)
                size = -dtype.itemsize if dtype.kind == "i" else dtype.itemsize
                self.emit(Opcode.READ, self.register(step.symbol), self.slot(step.array), step.offset, size)
            case Allocate(original=None):
                self.emit(Opcode.ALLOCATE, self.slot(step.array), self.byte_count(step.array, step.size))
            case Allocate(original=Array() as original):
                size = self.byte_count(step.array, step.size)
                self.emit(Opcode.REUSE, self.slot(step.array), size, self.slot(original))
            case Alias():
                self.emit(
                    Opcode.ALIAS, self.slot(step.array), self.slot(step.original), int(step.is_last_use)
                )
            case Copy():
                sizes = [
                    self.byte_count(step.target, n)
                    for n in (step.target_offset, step.source_offset, step.size)
                ]
                self.emit(Opcode.COPY, self.slot(step.target), self.slot(step.source), *sizes)
            case Release() if step.array in self.slots:
                self.emit(Opcode.RELEASE, self.slot(step.array))
            case Partition():
                results = step.pieces, step.piece_rows, step.tile_rows
                operands = step.rows, step.row_cost, step.max_pieces, step.widest
                self.emit(Opcode.PARTITION, *map(self.register, results + operands), step.multiple)
            case Launch():
                self.launch(step)
            case Call():
                self.call(step)
            case Callback():
                self.callback(step)
            case Repeat(is_parallel=True):
                counter, count = self.register(step.counter), self.register(step.count)
                self.emit_sized(
                    Opcode.PARALLEL_FOR,
                    [counter, count, *self.nested_code(step.body, step.counter), Opcode.END],
                )
            case Repeat():
                self.repeat(step)
            case Choose():
                condition = self.register(step.condition)
                if_true, if_false = self.nested_code(step.if_true), self.nested_code(step.if_false)
                if_true += [Opcode.JUMP, self.register(ZERO), len(if_false)] if if_false else []
                self.emit(Opcode.JUMP, condition, len(if_true), *if_true, *if_false)

    def repeat(self, loop: Repeat) -> None:
        counter, start, count, runs = map(
            self.register, (loop.counter, loop.start, loop.count, loop.count > loop.start)
        )
        body = self.nested_code(loop.body, loop.counter)
        self.emit(Opcode.MOVE, counter, start, Opcode.JUMP, runs, len(body) + 4)
        self.emit(*body, Opcode.NEXT, counter, count, -len(body) - 4)

    def callback(self, step: Callback) -> None:
        words = [
            self.timer(None, step.origins),
            len(self.result.callbacks),
            len(step.operands),
            len(step.results),
        ]
        for record in [*map(self.record, step.operands, step.shapes), *map(self.record, step.results)]:
            words += record
        self.result.callbacks.append(step.node)
        self.emit_sized(Opcode.CALLBACK, words)

    def check(self, step: Check) -> None:
        failure = self.failure({0: (step.error, step.message)}, step.details, step.origin)
        self.emit(Opcode.CHECK, self.register(step.condition), failure)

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

    def timer(self, function: int | None, sources: Collection[NodeOrigin]) -> int:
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
                self.timer(function, use.origins),
                *[word for view in use.views for word in self.view(view)],
            ]
            words += map(self.register, use.parameters)
        self.emit_sized(Opcode.LAUNCH, words)

    def call(self, call: Call) -> None:
        arrays = [*call.operands, *call.results]
        offsets = [*call.offsets, *[ZERO] * len(call.results)]
        function = self.function((call.routine.name, arrays[0].dtype))
        words = [
            self.timer(function, [call.origin]),
            function,
            self.failure(call.routine.failures, (), call.origin),
            len(arrays),
        ]
        for array, offset in zip(arrays, offsets):
            words += [self.slot(array), self.byte_count(array, offset)]
        self.emit_sized(Opcode.CALL, [*words, *map(self.register, call.routine.parameters())])
