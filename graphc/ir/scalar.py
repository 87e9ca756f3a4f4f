"""The constructors of expressions. Each simplifies as it builds, but none changes how a float rounds."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from graphc.ir import polynomial
from graphc.ir.expr import INDEX, Expr, load, node, walk
from graphc.ir.polynomial import FALSE, ONE, TRUE, ZERO

#: The operands of a primitive share one dtype. Integers wrap, and dividing one by 0 gives 0. "max" and
#: "min" keep a NaN. Constant operands are folded with the NumPy function given here.
PRIMITIVES: dict[str, Callable[..., np.ndarray] | None] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "neg": np.negative,
    "abs": np.abs,
    "max": np.maximum,
    "min": np.minimum,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "fma": None,
    "mulhi": lambda a, b: a.astype("uint64") * b >> np.uint64(32),  # of two uint32
}
COMPARISONS = ("lt", "le", "eq", "ne")
_ON_BOOLS = {"add": "or", "max": "or", "mul": "and", "min": "and"}

#: A fold of at most this many constant steps is unrolled.
UNROLLED_STEPS = 32
_fold_counters = itertools.count(-1, -1)


def constant(value: float | np.ndarray | np.generic, dtype: str) -> Expr:
    """`value` as a constant of `dtype`."""
    if dtype == INDEX:
        return polynomial.integer(int(value))
    with np.errstate(all="ignore"):
        return node("const", dtype, value=np.asarray(value).astype(dtype).item())


def index(value: Expr | int) -> Expr:
    """An integer, or an expression of any integer dtype, as an index."""
    return cast(value, INDEX) if isinstance(value, Expr) else polynomial.integer(int(value))


def _alike(operands: Sequence[Expr | float]) -> tuple[str, tuple[Expr, ...]]:
    dtypes = {operand.dtype for operand in operands if isinstance(operand, Expr)} or {INDEX}
    if len(dtypes) > 1:
        raise TypeError(f"Operands must have one dtype, not {sorted(dtypes)}. Cast them.")
    dtype = dtypes.pop()
    return dtype, tuple([x if isinstance(x, Expr) else constant(x, dtype) for x in operands])


def primitive(op: str, *operands: Expr | float) -> Expr:
    """One of `PRIMITIVES`. A Python number takes the dtype of the other operands."""
    dtype, args = _alike(operands)
    if dtype == INDEX:
        return _on_indices(op, *args)
    result_dtype = "bool" if op in COMPARISONS else dtype
    evaluate = PRIMITIVES[op]
    if evaluate and all(arg.op == "const" for arg in args):
        with np.errstate(all="ignore"):
            return constant(evaluate(*[np.asarray(arg.value, dtype) for arg in args]), result_dtype)
    if op in COMPARISONS and args[0] is args[1] and not dtype.startswith("float"):
        return TRUE if op in ("le", "eq") else FALSE
    if dtype == "bool":
        return _on_conditions(_ON_BOOLS.get(op, op), args)
    if dtype == "int64" and op in _INDEX_OPS and all(map(_is_index, args)):
        exact = _on_indices(op, *map(index, args))
        if op == "floordiv":
            exact = select(equal(index(args[1]), 0), 0, exact)
        if op in COMPARISONS or _stays_small(exact):
            return cast(exact, result_dtype)
    if op in ("max", "min") and args[1].op == "const":
        # Of 0.0 and -0.0, the second is chosen. Vector code wants a constant first, so all code has it there.
        args = args[::-1]
    if op == "mul" and any(arg.value == 1 for arg in args):
        return args[1] if args[0].value == 1 else args[0]
    if op == "div" and args[1].value == 1:
        return args[0]
    if op in ("neg", "abs") and args[0].op == "neg":
        return args[0].args[0] if op == "neg" else primitive(op, *args[0].args)
    return node(op, result_dtype, args)


Expr.simplified = staticmethod(primitive)

_INDEX_OPS = ("add", "sub", "mul", "floordiv", "mod", "neg", "abs", "max", "min", *COMPARISONS)


def _is_index(value: Expr) -> bool:
    """Whether an int64 is an extent or a small constant, whose arithmetic cannot wrap."""
    if value.op == "const":
        return abs(value.value) < 2**31
    return value.op == "cast" and value.args[0].dtype == INDEX and not value.has_loads


def _stays_small(value: Expr) -> bool:
    """Whether an index is free of huge factors and of products of counters, as in a hash, which may wrap."""
    return all(
        abs(coefficient) < 2**31 and sum(bool(atom.axes) for atom in polynomial.factors(monomial)) <= 1
        for monomial, coefficient in polynomial.terms(value).items()
    )


def _on_indices(op: str, a: Expr, b: Expr = ZERO) -> Expr:
    match op:
        case "add" | "sub":
            return polynomial.add(a, b, 1 if op == "add" else -1)
        case "neg":
            return polynomial.add(ZERO, a, -1)
        case "mul":
            return polynomial.multiply(a, b)
        case "floordiv":
            return polynomial.floor_divide(a, b)
        case "mod":
            return select(equal(b, 0), 0, a - a // b * b)
        case "max" | "min":
            return polynomial.extreme(op, a, b)
        case "abs":
            return maximum(a, -a)
        case "lt" | "le":
            return polynomial.nonnegative(b - a - int(op == "lt"))
        case "eq":
            return (a <= b) & (b <= a)
        case "ne":
            return (a < b) | (b < a)
    raise TypeError(f"There is no {op} of indices. Cast them.")


def _on_conditions(op: str, args: tuple[Expr, ...]) -> Expr:
    if op in ("and", "or"):
        neutral, decisive = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
        if decisive in args:
            return decisive
        if neutral in args or args[0] is args[1]:
            return args[1] if args[0] is neutral else args[0]
    elif op == "not":
        if args[0].op in ("nonnegative", "not"):
            return args[0].args[0] if args[0].op == "not" else args[0].args[0] < 0
    elif op != "xor":
        return cast(primitive(op, *[cast(arg, "uint8") for arg in args]), "bool")
    return node(op, "bool", args)


def maximum(a: Expr | float, b: Expr | float) -> Expr:
    """The greater of two values, or NaN if one is NaN."""
    return primitive("max", a, b)


def minimum(a: Expr | float, b: Expr | float) -> Expr:
    """The lesser of two values, or NaN if one is NaN."""
    return primitive("min", a, b)


def equal(a: Expr | float, b: Expr | float) -> Expr:
    """The condition `a == b`."""
    return primitive("eq", a, b)


def all_of(conditions: Iterable[Expr]) -> Expr:
    """The condition that all of `conditions` hold."""
    return functools.reduce(Expr.__and__, conditions, TRUE)


def product(extents: Iterable[Expr]) -> Expr:
    """The product of indices."""
    return functools.reduce(polynomial.multiply, extents, ONE)


def inside(position: Expr, extent: Expr) -> Expr:
    """The condition `0 <= position < extent`."""
    return (position >= 0) & (position < extent)


def select(condition: Expr, if_true: Expr | float, if_false: Expr | float) -> Expr:
    """One of two values. Both are computed."""
    dtype, (a, b) = _alike((if_true, if_false))
    if condition.op == "const" or a is b:
        return b if condition is FALSE else a
    if dtype == "int64" and condition.is_uniform and _is_index(a) and _is_index(b):
        return cast(select(condition, index(a), index(b)), dtype)
    bounds = min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])
    return node("select", dtype, (condition, a, b), bounds)


def cast(value: Expr, dtype: str) -> Expr:
    """`value` converted as in C, except that all but 0 is true."""
    if value.dtype == dtype:
        return value
    if value.op == "const":
        return constant(np.asarray(value.value, "int64" if value.dtype == INDEX else value.dtype), dtype)
    if dtype == "bool":
        return primitive("ne", value, 0)
    if value.op == "cast" and _keeps_all_values(value.args[0].dtype, value.dtype):
        return cast(value.args[0], dtype)
    if value.dtype == "bool" and dtype in (INDEX, "int64"):
        return select(value, constant(1, dtype), constant(0, dtype))
    return node("cast", dtype, (value,))


def _keeps_all_values(source: str, target: str) -> bool:
    source, target = (("int64" if dtype == INDEX else dtype) for dtype in (source, target))
    return np.can_cast(source, target) and not (source.endswith("int64") and target == "float64")


def bitcast(value: Expr, dtype: str) -> Expr:
    """The bits of `value`, read as another dtype of the same size."""
    if value.op == "const":
        return constant(np.asarray(value.value, value.dtype).view(dtype), dtype)
    return value if value.dtype == dtype else node("bitcast", dtype, (value,))


def call(name: str, *operands: Expr | float) -> Expr:
    """A mathematical function, by its name in C's math library or in the backends' own."""
    dtype, args = _alike(operands)
    return node("call", dtype, args, name=name)


def rarely(condition: Expr, usual: Expr, name: str, *operands: Expr) -> Expr:
    """`usual`, but where `condition` holds the library's function `name`, which is called only there."""
    return node("rarely", usual.dtype, (condition, usual, *operands), name=name)


def speculative(value: Expr) -> Expr:
    """`value` made safe to compute at any index."""

    def loosen(part: Expr) -> Expr:
        return load(part.array, part.args, is_speculative=True) if part.op == "load" else part

    return rewrite([value], {}, loosen)[0]


def guard(condition: Expr, value: Expr, otherwise: Expr | float) -> Expr:
    """`value` where `condition` holds, and only there need its loads be inside their arrays."""
    return value if condition is TRUE else select(condition, speculative(value), otherwise)


def identity_of(combiner: str, dtype: str) -> Expr:
    """The result of reducing nothing with "add", "mul", "max" or "min"."""
    if combiner in ("add", "mul"):
        return constant(int(combiner == "mul"), dtype)
    if dtype == "bool":
        return FALSE if combiner == "max" else TRUE
    if dtype.startswith("float"):
        return constant(-math.inf if combiner == "max" else math.inf, dtype)
    limits = np.iinfo("int64" if dtype == INDEX else dtype)
    return constant(limits.min if combiner == "max" else limits.max, dtype)


def fold(
    combiner: str, extents: Sequence[Expr], term: Callable[..., Expr], within: Sequence[Expr] = ()
) -> Expr:
    """Combines `term(*position)` over a small box, such as a window, in a fixed order.

    `within` are the extents of the folds that each term holds. They count when the box is unrolled.
    """
    steps = product([*extents, *within]).value
    if steps is not None and 0 < steps <= UNROLLED_STEPS:
        positions = itertools.product(*[map(index, range(extent.value)) for extent in extents])
        return functools.reduce(functools.partial(primitive, combiner), itertools.starmap(term, positions))
    if not extents:
        return term()
    counter = polynomial.axis(next(_fold_counters), extents[0])
    return fold_over(combiner, counter, fold(combiner, extents[1:], functools.partial(term, counter), within))


def fold_over(combiner: str, counter: Expr, body: Expr, team: str | None = None) -> Expr:
    """Combines `body` over all values of `counter`."""
    return (
        body if counter is ZERO else node("fold", body.dtype, (counter, body), combiner=combiner, team=team)
    )


def with_args(value: Expr, args: Sequence[Expr]) -> Expr:
    """`value` with other arguments, simplified anew."""
    match value.op:
        case "sum":
            found = {ONE: value.offset}
            for arg, scale in zip(args, value.coefficients):
                for monomial, coefficient in polynomial.terms(arg).items():
                    found[monomial] = found.get(monomial, 0) + scale * coefficient
            return polynomial.from_terms(found)
        case "product":
            return product(args)
        case "axis":
            return polynomial.axis(value.depth, args[0])
        case "nonnegative":
            return polynomial.nonnegative(args[0])
        case "select":
            return select(*args)
        case "cast":
            return cast(args[0], value.dtype)
        case "bitcast":
            return bitcast(args[0], value.dtype)
        case "fold":
            return fold_over(value.combiner, args[0], args[1], value.team)
        case "load" | "call" | "rarely":
            return node(value.op, value.dtype, tuple(args), value.bounds, **value.fields)
    return primitive(value.op, *args)


def rewrite(
    roots: Sequence[Expr], memo: dict[Expr, Expr], visit: Callable[[Expr], Expr] | None = None
) -> list[Expr]:
    """`roots` rebuilt from the leaves up. `memo` holds replacements, and receives every result.

    `visit` may replace each part, once its arguments have been replaced.
    """
    for part in walk(roots, memo.__contains__):
        args = tuple([memo[arg] for arg in part.args])
        rebuilt = part if args == part.args else with_args(part, args)
        memo[part] = visit(rebuilt) if visit else rebuilt
    return [memo[root] for root in roots]


def substitute(value: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """`value` with all the replacements made at once."""
    changes = {old: new for old, new in replacements.items() if old is not new}
    return rewrite([value], changes)[0] if changes else value
