"""The runtime's instructions, and those among them that compute extents in registers."""

import contextlib
import enum
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphc import ir
from graphc.ir import Expr
from graphc.ir.expr import walk
from graphc.ir.polynomial import ZERO

#: In the order of runtime/program.h.
Opcode = enum.IntEnum(
    "Opcode",
    "END ADD MULTIPLY DIVIDE MIN MAX AT_LEAST SELECT MOVE JUMP NEXT CHECK READ ALLOCATE REUSE ALIAS "
    "COPY RELEASE PARTITION LAUNCH CALL CALLBACK PARALLEL_FOR",
    start=0,
)
_BINARY = {"product": Opcode.MULTIPLY, "floordiv": Opcode.DIVIDE, "min": Opcode.MIN, "max": Opcode.MAX}
_BINARY |= {"and": Opcode.MIN, "or": Opcode.MAX}


@dataclass
class _Region:
    """Code that runs in sequence. `assigned` are the symbols that get values in it, at any depth."""

    assigned: set[Expr]
    words: list[Any] = field(default_factory=list)
    registers: dict[Expr, int] = field(default_factory=dict)


class Assembler:
    """Collects instructions. Each extent is computed once, outside all loops that do not change it."""

    def __init__(self, threads: Expr) -> None:
        #: What each register holds when a call begins. The runtime puts the number of threads into the first.
        self.first_values = [0]
        self._fixed = {threads: 0}
        self._regions = [_Region(set())]
        self._symbols: dict[Expr, frozenset[Expr]] = {}

    def emit(self, *words: Any) -> None:
        """Appends words to the code."""
        self._regions[-1].words += words

    def finish(self) -> list[Any]:
        """The code so far. Later code may still use its registers."""
        words, self._regions[0].words = self._regions[0].words, []
        return [*words, Opcode.END]

    @contextlib.contextmanager
    def nested(self, assigned: set[Expr]) -> Iterator[list[Any]]:
        """Collects the code of a loop or a branch, which gives values to the symbols `assigned`."""
        self._regions.append(_Region(assigned))
        self.forget(assigned)
        yield self._regions[-1].words
        self._regions.pop()

    def forget(self, symbols: set[Expr]) -> None:
        """Drops what was computed from earlier values of `symbols`."""
        stale = {symbol for symbol in symbols if symbol in self._fixed}
        for region in self._regions if stale else ():
            kept = [value for value in region.registers if stale.isdisjoint(self._symbols[value])]
            region.registers = {value: region.registers[value] for value in kept}

    def register(self, value: Expr) -> int:
        """The number of the register that holds an extent or a condition."""
        for part in walk([value], lambda part: self._known(part) is not None):
            each = [[arg] if arg.op == "symbol" else self._symbols.get(arg, ()) for arg in part.args]
            symbols = self._symbols[part] = frozenset().union(*each)
            changing = [region for region in self._regions if not region.assigned.isdisjoint(symbols)]
            home = changing[-1] if changing else self._regions[0]
            home.registers[part] = self._compute(part, home.words)
        return self._known(value) or 0

    def _new_register(self, value: int = 0) -> int:
        self.first_values.append(max(min(value, 2**63 - 1), -(2**63)))
        return len(self.first_values) - 1

    def _known(self, value: Expr) -> int | None:
        if value.op in ("const", "symbol") and value not in self._fixed:
            self._fixed[value] = self._new_register(int(value.value or 0))
        found = [region.registers[value] for region in self._regions if value in region.registers]
        return found[-1] if found else self._fixed.get(value)

    def _compute(self, part: Expr, words: list[Any]) -> int:
        def instruction(op: int, *operands: int) -> int:
            words.extend([op, result := self._new_register(), *operands])
            return result

        def scaled(register: int, scale: int) -> int:
            return (
                register
                if scale == 1
                else instruction(Opcode.MULTIPLY, register, self.register(ir.index(scale)))
            )

        args = list(map(self.register, part.args))
        match part.op:
            case "sum":
                terms = list(map(scaled, args, part.coefficients))
                if part.offset:
                    terms.append(self.register(ir.index(part.offset)))
                return functools.reduce(functools.partial(instruction, Opcode.ADD), terms)
            case "nonnegative":
                return instruction(Opcode.AT_LEAST, args[0], self.register(ZERO))
            case "not":
                return instruction(Opcode.AT_LEAST, self.register(ZERO), args[0])
            case "select":
                return instruction(Opcode.SELECT, *args)
        return functools.reduce(functools.partial(instruction, _BINARY[part.op]), args)
