"""Prints expressions as scalar statements of a C-like language.

Each value is computed once, in the outermost loop where it is known.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from graphc import ir
from graphc.ir import INDEX, Array, Expr
from graphc.ir.expr import loads_in
from graphc.planner.float16 import CONVERSIONS
from graphc.planner.kernel import Kernel, Store

_C_TYPES = {"bool": "uint8_t", "float32": "float", "float64": "double", INDEX: "int64_t"}
INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^", "shl": "<<"}
INFIX |= {"shr": ">>", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}
#: Functions of C's math library. Any other call goes to `gc_<name>` of special.h.
LIBM = {
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "sqrt", "cbrt", "hypot", "erf", "erfc",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    "floor", "ceil", "trunc", "rint", "tgamma", "j0", "j1", "copysign", "fmod",
}  # fmt: skip


def c_type(dtype: str) -> str:
    """The C type of one element."""
    return _C_TYPES.get(dtype) or f"{dtype}_t"


def as_value(element: str, dtype: str) -> str:
    """The text for the value of a stored element. Any byte but 0 is a true boolean."""
    return f"{element} != 0" if dtype == "bool" else element


def literal(value: Expr) -> str:
    """A constant as C text that has exactly its value."""
    number, dtype = value.value, value.dtype
    if dtype.startswith("float"):
        suffix = "f" if dtype == "float32" else ""
        if math.isfinite(number):
            text = (f"{number:#.9g}" if suffix else repr(number)) + suffix
        elif math.isnan(number):
            text = f'__builtin_nan{suffix}("")'
        else:
            text = f"-__builtin_inf{suffix}()" if number < 0 else f"__builtin_inf{suffix}()"
    elif dtype in (INDEX, "int64") and not -(2**63) < number < 2**63:
        text = "INT64_MIN" if number < 0 else "INT64_MAX"
    else:
        text = str(int(number)) + {"uint32": "u", "uint64": "ull", "int64": "ll"}.get(dtype, "")
    return f"({text})" if text.startswith("-") else text


@dataclass(eq=False)
class Scope:
    """A block of statements, inside which the loop counters `bound` have values."""

    parent: Scope | None = None
    bound: frozenset[Expr] = frozenset()
    lines: list[str] = field(default_factory=list)
    names: dict[object, str] = field(default_factory=dict)
    #: In the code for a vector that may be partial: the name of the number of lanes that count.
    active: str | None = None

    def inner(self, *counters: Expr) -> Scope:
        """A new block within this one. `close` puts it there."""
        return Scope(self, self.bound | set(counters), active=self.active)

    def close(self, header: str, into: Scope | None = None) -> None:
        """Appends this block, by default to its parent, under a header such as `for (...)`."""
        into = into or self.parent
        assert into is not None
        into.lines += [f"{header} {{".lstrip(), *[f"    {line}" for line in self.lines], "}"]

    def statements(self) -> list[list[str]]:
        """The lines, with those of one statement together."""
        found: list[list[str]] = []
        for line in self.lines:
            if not line.startswith((" ", "}", "else")):
                found.append([])
            found[-1].append(line)
        return found

    def home(self, counters: Iterable[Expr]) -> Scope:
        """The outermost block around this one in which all `counters` have values."""
        scope = self
        while scope.parent is not None and scope.parent.bound.issuperset(counters):
            scope = scope.parent
        return scope

    def find(self, key: object) -> str | None:
        """The name of something that this block, or one around it, has computed."""
        scope: Scope | None = self
        while scope is not None and key not in scope.names:
            scope = scope.parent
        return None if scope is None else scope.names[key]


class Printer:
    """Appends to scopes the statements that compute expressions."""

    def __init__(self) -> None:
        self._count = 0
        self.uses_special_functions = False

    def new_name(self) -> str:
        """A name for a variable."""
        self._count += 1
        return f"t{self._count}"

    def declare(self, scope: Scope, type: str, text: str, qualifier: str = "const ") -> str:
        """Appends the declaration of a new variable, and returns its name."""
        name = self.new_name()
        scope.lines.append(f"{qualifier}{type} {name} = {text};")
        return name

    def type_of(self, value: Expr) -> str:
        """The type of the variable that holds `value`."""
        return c_type(value.dtype)

    def scalar(self, scope: Scope, value: Expr) -> str:
        """The name or literal that holds `value` in `scope`."""
        pending = [value]
        while pending:
            part = pending[-1]
            if self._known(scope, part):
                pending.pop()
            elif part.op != "fold" and (missing := [a for a in part.args if not self._known(scope, a)]):
                pending += reversed(missing)
            else:
                home = scope.home(part.axes)
                if part.op == "fold":
                    home.names[part] = self._fold(home, part)
                else:
                    home.names[part] = self.define(
                        home, part, [self._known(scope, a) or "" for a in part.args]
                    )
        return self._known(scope, value) or ""

    def define(self, scope: Scope, value: Expr, args: Sequence[str]) -> str:
        """Appends the statement for one operation on the named arguments, and returns the result's name."""
        return self.declare(scope, self.type_of(value), self.render(value, args))

    def _known(self, scope: Scope, value: Expr) -> str | None:
        if value.op == "const":
            return literal(value)
        return scope.find(value) or (repr(value) if value.op in ("symbol", "axis") else None)

    def counting(self, scope: Scope, counter: Expr) -> str:
        """The header of the loop that runs `counter` through its extent."""
        extent = self.scalar(scope, counter.extent)
        return f"for ({self.type_of(counter)} {counter} = 0; {counter} < {extent}; {counter}++)"

    def _fold(self, scope: Scope, fold: Expr) -> str:
        counter, term = fold.args
        total = self.declare(
            scope, c_type(fold.dtype), literal(ir.identity_of(fold.combiner, fold.dtype)), ""
        )
        body = scope.inner(counter)
        body.lines.append(
            f"{total} = {self.combine(fold.combiner, fold.dtype, total, self.scalar(body, term))};"
        )
        body.close(self.counting(scope, counter))
        return total

    def store(self, scope: Scope, store: Store, value: str) -> None:
        """Appends the statement that stores the text `value`."""
        place = f"{store.target}[{self.scalar(scope, store.offset)}]"
        text = self.combine(store.combiner, store.target.dtype, place, value) if store.combiner else value
        scope.lines.append(f"{place} = {text};")

    def steps(self, kernel: Kernel, top: Scope) -> None:
        """A sequential loop from `begin` to `end`, with a variable for each element of a carried operand."""
        (counter,) = kernel.axes
        body = top.inner(counter)
        places = [(store.target, store.offset) for store in kernel.stores if store.target in kernel.carried]
        variables: dict[tuple[Array, Expr], str] = {
            (a, k): self.declare(top, c_type(a.dtype), f"{a}[{k}]", "") for a, k in places
        }
        for load in loads_in([part for store in kernel.stores for part in (store.offset, store.value)]):
            if load.array in kernel.carried:
                earlier = as_value(variables[load.array, load.args[0] - counter], load.dtype)
                body.names[load] = self.declare(body, c_type(load.dtype), earlier)
        for store in kernel.stores:
            value = self.scalar(body, store.value)
            if variable := variables.get((store.target, store.offset)):
                body.lines.append(f"{variable} = {value};")
            else:
                self.store(body, store, value)
        if kernel.stop is not None:
            body.lines.append(f"if ({kernel.stop}[0]) break;")
        body.close(f"for (int64_t {counter} = begin; {counter} < end; {counter}++)")
        top.lines += [f"{array}[{offset}] = {variable};" for (array, offset), variable in variables.items()]

    def combine(self, combiner: str, dtype: str, a: str, b: str) -> str:
        """The text for "add", "mul", "max" or "min" of two values."""
        if dtype == "bool":
            return f"{a} {'|' if combiner in ('add', 'max') else '&'} {b}"
        if combiner in INFIX:
            return f"{a} {INFIX[combiner]} {b}"
        chosen = f"{a} {'>' if combiner == 'max' else '<'} {b} ? {a} : {b}"
        return f"{a} != {a} ? {a} : {chosen}" if dtype.startswith("float") else chosen

    def render(self, value: Expr, args: Sequence[str]) -> str:
        """The text for one operation on the named arguments."""
        dtype = value.dtype
        match value.op:
            case "sum":
                offset, scales = value.offset, value.coefficients
                terms = [
                    arg if abs(scale) == 1 else f"{abs(scale)} * {arg}" for scale, arg in zip(scales, args)
                ]
                if offset:
                    terms.append(literal(ir.index(abs(offset))))
                text = " ".join(
                    f"{'-' if sign < 0 else '+'} {term}" for sign, term in zip([*scales, offset], terms)
                )
                return text[2:] if text[0] == "+" else "-" + text[2:]
            case "product":
                return " * ".join(args)
            case "nonnegative":
                return f"{args[0]} >= 0"
            case "load":
                return self._load(value, args[0])
            case "select":
                return f"{args[0]} ? {args[1]} : {args[2]}"
            case "cast":
                return f"({c_type(dtype)}){args[0]}"
            case "bitcast":
                return f"GC_BITCAST({c_type(dtype)}, {c_type(value.args[0].dtype)}, {args[0]})"
            case "neg" | "not":
                return ("-" if value.op == "neg" else "!" if dtype == "bool" else "~") + args[0]
            case "max" | "min":
                return self.combine(value.op, dtype, *args)
            case "floordiv" | "mod":
                return self._division(value, *args)
            case "mulhi":
                return f"(uint64_t){args[0]} * {args[1]} >> 32"
            case "fma":
                return f"gc_fma_{dtype}({', '.join(args)})"
            case "call":
                return self.call(value.name, dtype, args)
            case "rarely":
                return f"{args[0]} ? {self.call(value.name, dtype, args[2:])} : {args[1]}"
            case op if op in INFIX:
                return f"{args[0]} {INFIX[op]} {args[1]}"
        return self.call(value.op, dtype, args)

    def call(self, name: str, dtype: str, args: Sequence[str]) -> str:
        """The text that calls a mathematical function."""
        if name in CONVERSIONS:
            return f"gc_{name}({args[0]})"
        if not dtype.startswith("float"):
            return f"gc_integer_{name}({', '.join(args)})"
        if name in LIBM:
            return f"__builtin_{name}{'f' if dtype == 'float32' else ''}({', '.join(args)})"
        self.uses_special_functions = True
        return f"gc_{name}({', '.join(args)})"

    def _load(self, load: Expr, offset: str) -> str:
        element = as_value(f"{load.array}[{offset}]", load.dtype)
        return f"GC_READABLE({load.array}, {offset}, 1) ? {element} : 0" if load.is_speculative else element

    def _division(self, value: Expr, a: str, b: str) -> str:
        dividend, divisor = value.args
        if value.dtype == INDEX and divisor.op == "const":
            if divisor.value.bit_count() == 1:
                return f"{a} >> {divisor.value.bit_length() - 1}"
            if dividend.bounds[0] >= 0:
                return f"{a} / {b}"
        kind = (
            value.dtype if value.dtype.startswith("float") else "uint64" if value.dtype[0] == "u" else "int64"
        )
        return f"gc_{value.op}_{kind}({a}, {b})"
