"""Index arithmetic in a normal form: polynomials over atoms, with the range of each value.

An atom is any index that is no constant, sum or product. A remainder is written `a - a // b * b`, so that
splitting a position and joining it again cancels by itself.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable

from graphc.ir.expr import INDEX, Expr, node

#: The coefficient of each monomial. The monomial `ONE` holds the constant term.
Terms = dict[Expr, int]

#: A longer product is not multiplied out, since squaring it again and again would take exponential time.
MAX_EXPANDED_LENGTH, MAX_BITS = 1024, 4096

# The same few extents and counters meet again and again.
_cached = functools.lru_cache(maxsize=4096)


@_cached
def integer(value: int) -> Expr:
    """A constant index."""
    return node("const", INDEX, (), (value, value), value=value)


def truth(value: bool) -> Expr:
    """A constant condition."""
    return node("const", "bool", value=value)


ZERO, ONE = integer(0), integer(1)
TRUE, FALSE = truth(True), truth(False)


def symbol(number: int, signed: bool = False) -> Expr:
    """An integer that is known only at run time. An extent is not `signed`."""
    return node("symbol", INDEX, (), (-math.inf if signed else 0, math.inf), number=number, is_signed=signed)


def axis(depth: int, extent: Expr) -> Expr:
    """The counter of the loop at `depth`, from 0 to `extent` - 1."""
    if extent is ONE:
        return ZERO
    return node("axis", INDEX, (extent,), (0, max(extent.bounds[1] - 1, 1)), depth=depth)


def terms(value: Expr) -> Terms:
    """`value` as a fresh dict of terms."""
    if value.op == "const":
        return {ONE: value.value} if value.value else {}
    if value.op != "sum":
        return {value: 1}
    return dict(zip(value.args, value.coefficients)) | ({ONE: value.offset} if value.offset else {})


def factors(monomial: Expr) -> tuple[Expr, ...]:
    """The atoms that a monomial multiplies."""
    return () if monomial is ONE else monomial.args if monomial.op == "product" else (monomial,)


def _order(value: Expr) -> tuple[int, int]:
    # Outer loops first: the compiler can then hoist the leading terms out of the inner ones.
    return max((a.depth if a.depth >= 0 else 99 for a in value.axes), default=-1), value.digest


def _times(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _monomial(atoms: tuple[Expr, ...]) -> Expr:
    if len(atoms) < 2:
        return atoms[0] if atoms else ONE
    bounds = atoms[0].bounds
    for atom in atoms[1:]:
        bounds = _times(bounds, atom.bounds)
    return node("product", INDEX, tuple(sorted(atoms, key=_order)), bounds)


def from_terms(found: Terms) -> Expr:
    """The expression that has these terms."""
    offset = found.get(ONE, 0)
    monomials = sorted((m for m, c in found.items() if c and m is not ONE), key=_order)
    if not monomials:
        return integer(offset)
    coefficients = tuple([found[monomial] for monomial in monomials])
    if not offset and coefficients == (1,):
        return monomials[0]
    low: float = offset
    high: float = offset
    for monomial, coefficient in zip(monomials, coefficients):
        least, greatest = monomial.bounds if coefficient > 0 else monomial.bounds[::-1]
        low, high = low + coefficient * least, high + coefficient * greatest
    return node("sum", INDEX, tuple(monomials), (low, high), offset=offset, coefficients=coefficients)


@_cached
def add(a: Expr, b: Expr, scale: int = 1) -> Expr:
    """`a + scale * b`."""
    if b is ZERO:
        return a
    found = terms(a)
    for monomial, coefficient in terms(b).items():
        found[monomial] = found.get(monomial, 0) + scale * coefficient
    return from_terms(found)


def total(values: Iterable[Expr]) -> Expr:
    """The sum of any number of indices."""
    found: Counter[Expr] = Counter()
    for value in values:
        found.update(terms(value))
    return from_terms(found)


def _length(value: Expr) -> int:
    return sum(len(factors(monomial)) or 1 for monomial in terms(value))


@_cached
def multiply(a: Expr, b: Expr) -> Expr:
    """`a * b`."""
    if a is ONE or b is ONE:
        return b if a is ONE else a
    if _length(a) * _length(b) > MAX_EXPANDED_LENGTH:
        return _monomial((a, b))
    found: Terms = {}
    for left, c in terms(a).items():
        for right, d in terms(b).items():
            monomial = _monomial(factors(left) + factors(right))
            found[monomial] = found.get(monomial, 0) + c * d
            if found[monomial].bit_length() > MAX_BITS:
                raise ValueError("The length of an axis has over a thousand digits.")
    return from_terms(found)


def split(value: Expr, belongs: Callable[[Expr], bool]) -> tuple[Expr, Expr]:
    """The sum of the terms whose monomial `belongs`, and the sum of the others."""
    found = terms(value)
    chosen = {monomial: found.pop(monomial) for monomial in list(found) if belongs(monomial)}
    return from_terms(chosen), from_terms(found)


def linear_part(value: Expr, counter: Expr) -> tuple[Expr, Expr] | None:
    """`slope` and `rest`, both free of `counter`, with `value = slope * counter + rest`, or None."""
    moving, rest = split(value, lambda monomial: counter in monomial.axes)
    slope = exact_quotient(moving, counter)
    return None if slope is None or counter in slope.axes else (slope, rest)


def exact_quotient(a: Expr, b: Expr) -> Expr | None:
    """`a / b`, if `b` is a single term that divides each term of `a`."""
    if len(terms(b)) != 1:
        return None
    ((divisor, scale),) = terms(b).items()
    quotient: Terms = {}
    for monomial, coefficient in terms(a).items():
        atoms = list(factors(monomial))
        for atom in factors(divisor):
            if atom not in atoms:
                return None
            atoms.remove(atom)
        if coefficient % scale:
            return None
        quotient[_monomial(tuple(atoms))] = coefficient // scale
    return from_terms(quotient)


@_cached
def floor_divide(a: Expr, b: Expr) -> Expr:
    """`a // b`. Dividing by 0 never traps, but gives any value."""
    if b.op != "const":
        if (exact := ONE if a is b else exact_quotient(a, b)) is not None:
            return exact
        is_natural = a.bounds[0] >= 0 and b.bounds[0] >= 0
        return node("floordiv", INDEX, (a, b), (0, a.bounds[1]) if is_natural else (-math.inf, math.inf))
    divisor = b.value
    if divisor <= 0:
        return floor_divide(add(ZERO, a, -1), integer(-divisor)) if divisor else ZERO
    found = terms(a)
    whole = {m: found.pop(m) // divisor for m in list(found) if found[m] % divisor == 0 and m is not ONE}
    whole[ONE], found[ONE] = divmod(found.get(ONE, 0), divisor)
    rest = from_terms(found)
    low, high = (bound if math.isinf(bound) else bound // divisor for bound in rest.bounds)
    quotient = integer(int(low)) if low == high else node("floordiv", INDEX, (rest, b), (low, high))
    return add(from_terms(whole), quotient)


def is_nonnegative(value: Expr) -> bool:
    """Whether `value >= 0` can be proven."""
    if value.bounds[0] >= 0:
        return True
    # Put each counter at the end of its range that does the most harm.
    for counter, coefficient in terms(value).items():
        if counter.op == "axis" and coefficient < 0:
            value = add(value, add(add(counter.extent, ONE, -1), counter, -1), coefficient)
    return value.bounds[0] >= 0


@_cached
def nonnegative(value: Expr) -> Expr:
    """The condition `value >= 0`."""
    if is_nonnegative(value):
        return TRUE
    return FALSE if value.bounds[1] < 0 else node("nonnegative", "bool", (value,))


def extreme(op: str, a: Expr, b: Expr) -> Expr:
    """The "min" or the "max" of two indices."""
    if is_nonnegative(add(a, b, -1)):
        return a if op == "max" else b
    if is_nonnegative(add(b, a, -1)):
        return b if op == "max" else a
    pick = max if op == "max" else min
    bounds = pick(a.bounds[0], b.bounds[0]), pick(a.bounds[1], b.bounds[1])
    return node(op, INDEX, tuple(sorted((a, b), key=_order)), bounds)
