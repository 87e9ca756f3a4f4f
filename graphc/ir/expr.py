"""Expressions: interned nodes of a DAG, so that equal ones are the same object.

| op          | args            | fields                | meaning                                     |
|-------------|-----------------|-----------------------|---------------------------------------------|
| const       |                 | value                 |                                             |
| symbol      |                 | number, is_signed     | an integer that is fixed during a kernel    |
| axis        | extent          | depth                 | a loop's counter                            |
| sum         | monomials       | offset, coefficients  | a polynomial of indices                     |
| product     | factors         |                       | a monomial                                  |
| nonnegative | index           |                       | the one comparison of indices               |
| load        | indices         | array, is_speculative | an element                                  |
| fold        | axis, body      | combiner, team        | a reduction within one element              |
| call        | operands        | name                  | a mathematical function                     |
| rarely      | if, else, ...   | name                  | a call that is made only where it is needed |

All other ops are the scalar primitives of `ir.scalar`. Every expression is pure and total. A speculative
load may lie outside its array: it then gives any value, which a `select` above it discards.
"""

from __future__ import annotations

import functools
import math
import weakref
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphc.ir.array import Array

#: The dtype of indices and of extents, which are the lengths of axes and of loops.
#: They are 64-bit integers that do not wrap, so algebra holds for them.
INDEX = "index"

_interned: weakref.WeakValueDictionary[Hashable, Expr] = weakref.WeakValueDictionary()
_NO_AXES: frozenset[Expr] = frozenset()
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "lt": "<", "le": "<=", "eq": "=="}
_INFIX |= {"ne": "!=", "and": "and", "or": "or"}


def _operator(op: str, reflected: bool = False) -> Callable[[Expr, Expr | float], Expr]:
    def method(self: Expr, other: Expr | float) -> Expr:
        return Expr.simplified(op, other, self) if reflected else Expr.simplified(op, self, other)

    return method


class Expr:
    """One value of a kernel. Operators build simplified expressions; `==` is identity."""

    __slots__ = (
        "__weakref__", "args", "array", "axes", "bounds", "coefficients", "combiner", "depth", "digest",
        "dtype", "fields", "has_loads", "is_signed", "is_speculative", "name", "number", "offset", "op",
        "team", "value",
    )  # fmt: skip

    #: `ir.scalar.primitive`, which is built on this class.
    simplified: Callable[..., Expr]

    op: str
    dtype: str
    args: tuple[Expr, ...]
    #: The value of a constant: a bool, an int or a float. None for any other expression.
    value: Any
    #: The loop counters that the value depends on.
    axes: frozenset[Expr]
    has_loads: bool
    #: The least and the greatest value of an index.
    bounds: tuple[float, float]
    #: A structural hash that is the same in every process. It orders the terms of a polynomial.
    digest: int

    #: Which of the following the op has, with their values. Reading another raises AttributeError.
    fields: dict[str, Hashable]
    number: int
    is_signed: bool
    #: 0 for a kernel's outermost loop. The counter of a fold has a negative one.
    depth: int
    offset: int
    coefficients: tuple[int, ...]
    array: Array
    is_speculative: bool
    #: "add", "mul", "max" or "min".
    combiner: str
    #: On a GPU, how a team of threads shares the fold. None if one thread runs it.
    team: str | None
    name: str

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _operator("lt"), _operator("lt", reflected=True)
    __le__, __ge__ = _operator("le"), _operator("le", reflected=True)

    def __neg__(self) -> Expr:
        return Expr.simplified("neg", self)

    def __abs__(self) -> Expr:
        return Expr.simplified("abs", self)

    def __invert__(self) -> Expr:
        return Expr.simplified("not", self)

    def __bool__(self) -> bool:
        raise TypeError("An expression has no truth value. Use select, or look at .value.")

    @property
    def extent(self) -> Expr:
        """The number of values that a loop's counter takes."""
        return self.args[0]

    @property
    def is_uniform(self) -> bool:
        """Whether the value is known before a kernel starts."""
        return not self.axes and not self.has_loads

    def __repr__(self) -> str:
        return self.text(list(map(repr, self.args)))

    def text(self, args: Sequence[str]) -> str:
        """This expression for a reader, given the text of its arguments."""
        name = self.op
        match self.op:
            case "const":
                return repr(self.value)
            case "symbol":
                return f"n{self.number}"
            case "axis":
                return f"i{self.depth}" if self.depth >= 0 else f"k{-self.depth}"
            case "load":
                return f"{self.array}{'?' if self.is_speculative else ''}[{', '.join(args)}]"
            case "product":
                return "*".join(args)
            case "sum":
                terms = [term if c == 1 else f"{c}*{term}" for c, term in zip(self.coefficients, args)]
                text = " + ".join([*terms, str(self.offset)] if self.offset else terms)
                return f"({text.replace('-1*', '-').replace('+ -', '- ')})"
            case "nonnegative":
                return f"{args[0]} >= 0"
            case "and" if (zero := _difference_of_equals(*self.args)) is not None:
                return f"{zero} == 0"
            case op if op in _INFIX:
                return f"({args[0]} {_INFIX[op]} {args[1]})"
            case "fold":
                return f"{self.combiner}({args[1]} for {args[0]} < {self.args[0].extent})"
            case "call" | "cast":
                name = self.name if self.op == "call" else self.dtype
        return f"{name}({', '.join(args)})"


def _difference_of_equals(a: Expr, b: Expr) -> Expr | None:
    """`d`, if the conditions are `d >= 0` and `-d >= 0`: that is how two indices are said to be equal."""
    is_equality = a.op == b.op == "nonnegative" and a.args[0] is -b.args[0]
    return a.args[0] if is_equality else None


@functools.cache
def _stable_hash(text: str) -> int:
    return zlib.crc32(text.encode())


def node(
    op: str,
    dtype: str,
    args: tuple[Expr, ...] = (),
    bounds: tuple[float, float] = (-math.inf, math.inf),
    **fields: Hashable,
) -> Expr:
    """The one expression with these parts, as it stands. `ir.scalar` has the constructors that simplify."""
    # As text, 0.0 and -0.0 differ and NaN equals itself.
    labels = [value.hex() if type(value) is float else value for value in fields.values()]
    key = (op, dtype, args, *labels)
    if (found := _interned.get(key)) is not None:
        return found
    made = Expr()
    made.op, made.dtype, made.args, made.bounds, made.fields, made.value = (
        op,
        dtype,
        args,
        bounds,
        fields,
        None,
    )
    for name, value in fields.items():
        setattr(made, name, value)
    axes = _NO_AXES
    for arg in args:
        if not arg.axes <= axes:
            axes = axes | arg.axes if axes else arg.axes
    made.axes = axes | {made} if op == "axis" else axes - {args[0]} if op == "fold" else axes
    made.has_loads = op == "load" or any(arg.has_loads for arg in args)
    made.digest = _digest(made, labels)
    return _interned.setdefault(key, made)


def _digest(made: Expr, labels: Sequence[Hashable]) -> int:
    # An array's address and the number of a fold's counter differ from run to run.
    if not labels or made.op == "load" or (made.op == "axis" and made.depth < 0):
        label: Hashable = 0
    elif isinstance(labels[0], str):
        label = _stable_hash(labels[0])
    else:
        label = labels[0] if len(labels) == 1 else tuple(labels)
    return hash((_stable_hash(made.op), _stable_hash(made.dtype), label, *[arg.digest for arg in made.args]))


def load(array: Array, indices: Sequence[Expr], is_speculative: bool = False) -> Expr:
    """An element of `array`. A single index is an offset in row-major order, whatever the rank."""
    return node("load", array.dtype, tuple(indices), array=array, is_speculative=is_speculative)


def walk(roots: Iterable[Expr], skip: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """The expressions under `roots`, each once and after its arguments. `skip` prunes whole branches."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[tuple[Expr | None, Iterator[Expr]]] = [(None, iter(roots))]
    while stack:
        for arg in stack[-1][1]:
            if arg not in seen and not (skip and skip(arg)):
                seen.add(arg)
                stack.append((arg, iter(arg.args)))
                break
        else:
            done = stack.pop()[0]
            if done is not None:
                order.append(done)
    return order


def loads_in(roots: Iterable[Expr]) -> list[Expr]:
    """The distinct loads under `roots`."""
    return [found for found in walk(roots, lambda e: not e.has_loads) if found.op == "load"]
