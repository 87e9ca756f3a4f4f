"""Expressions: interned nodes of a DAG, so that equal ones are the same object.

| op          | args            | attr                 | meaning                                      |
|-------------|-----------------|----------------------|----------------------------------------------|
| const       |                 | the value            |                                              |
| symbol      |                 | number, is signed    | an integer that is fixed during a kernel     |
| axis        | extent          | position             | a loop's counter                             |
| sum         | monomials       | offset, coefficients | a polynomial of indices                      |
| product     | factors         |                      | a monomial                                   |
| nonnegative | index           |                      | the one comparison of indices                |
| load        | indices         | array, speculative   | an element                                   |
| fold        | axis, body      | combiner             | a sequential reduction                       |
| call        | operands        | name                 | a mathematical function                      |
| rarely      | if, else, ...   | name                 | a call that is made only where it is needed  |

All other ops are the scalar primitives of `ir.scalar`. Every expression is pure and total. A speculative
load may lie outside its array: it then gives any value, which a `select` above it discards.
"""

from __future__ import annotations

import functools
import math
import weakref
import zlib
from collections.abc import Callable, Iterable
from typing import Any

#: The dtype of extents and indices: 64-bit integers that do not wrap, so algebra holds for them.
INDEX = "index"

_interned: weakref.WeakValueDictionary[Any, Expr] = weakref.WeakValueDictionary()
_NO_AXES: frozenset[Expr] = frozenset()


def _operator(op: str, reflected: bool = False) -> Callable[[Expr, Any], Expr]:
    def method(self: Expr, other: Any) -> Expr:
        return Expr.simplified(op, other, self) if reflected else Expr.simplified(op, self, other)

    return method


class Expr:
    """One value of a kernel. Operators build simplified expressions; `==` is identity."""

    __slots__ = ("__weakref__", "args", "attr", "axes", "bounds", "digest", "dtype", "has_loads", "op")

    #: `ir.scalar.primitive`, which is built on this class.
    simplified: Callable[..., Expr]

    op: str
    dtype: str
    args: tuple[Expr, ...]
    attr: Any
    #: The loop counters that the value depends on.
    axes: frozenset[Expr]
    has_loads: bool
    #: The least and the greatest value of an index.
    bounds: tuple[float, float]
    #: A structural hash that is the same in every process. It orders the terms of a polynomial.
    digest: int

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
    def value(self) -> Any:
        """The value of a constant, else None."""
        return self.attr if self.op == "const" else None

    @property
    def is_uniform(self) -> bool:
        """Whether the value is known before a kernel starts."""
        return not self.axes and not self.has_loads

    def __repr__(self) -> str:
        match self.op:
            case "const":
                return repr(self.attr)
            case "symbol":
                return f"n{self.attr[0]}"
            case "axis":
                return f"i{self.attr}" if self.attr >= 0 else f"k{-self.attr}"
            case "load":
                return f"{self.attr[0]}{'?' * self.attr[1]}{list(self.args)}"
            case "product":
                return "*".join(map(repr, self.args))
            case "sum":
                parts = [f"{'' if c == 1 else f'{c}*'}{term}" for c, term in zip(self.attr[1], self.args)]
                return f"({' + '.join(parts + [str(self.attr[0])] * bool(self.attr[0]))})"
        name = {"call": self.attr, "cast": self.dtype, "fold": f"fold_{self.attr}"}.get(self.op, self.op)
        return f"{name}({', '.join(map(repr, self.args))})"


@functools.cache
def _stable_hash(text: str) -> int:
    return zlib.crc32(text.encode())


def node(
    op: str,
    dtype: str,
    args: tuple[Expr, ...] = (),
    attr: Any = None,
    bounds: tuple[float, float] = (-math.inf, math.inf),
) -> Expr:
    """The one expression with these parts, as it stands. `ir.scalar` has the constructors that simplify."""
    # As text, 0.0 and -0.0 differ and NaN equals itself.
    label = attr.hex() if type(attr) is float else attr
    key = (op, dtype, args, label)
    if (found := _interned.get(key)) is not None:
        return found
    made = Expr()
    made.op, made.dtype, made.args, made.attr, made.bounds = op, dtype, args, attr, bounds
    axes = _NO_AXES
    for arg in args:
        if not arg.axes <= axes:
            axes = axes | arg.axes if axes else arg.axes
    made.axes = axes | {made} if op == "axis" else axes - {args[0]} if op == "fold" else axes
    made.has_loads = op == "load" or any(arg.has_loads for arg in args)
    if op == "load" or label is None or (op == "axis" and attr < 0):
        label = 0
    label = _stable_hash(label) if type(label) is str else label
    made.digest = hash((_stable_hash(op), _stable_hash(dtype), label, *[arg.digest for arg in args]))
    return _interned.setdefault(key, made)


def walk(roots: Iterable[Expr], skip: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """The expressions under `roots`, each once and after its arguments. `skip` prunes whole branches."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[tuple[Expr | None, Any]] = [(None, iter(roots))]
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
