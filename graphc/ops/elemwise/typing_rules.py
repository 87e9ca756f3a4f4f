"""The dtype rules of elementwise operations. Each gives the operands' dtypes and the result's."""

import functools
from collections.abc import Callable

from graphc.graph.dtypes import discrete_dtypes, float_dtypes, upcast, upcast_to_float

Typed = tuple[tuple[str, ...], str]


def _all_as(dtype: str, count: int) -> Typed:
    return (dtype,) * count, dtype


def common(*dtypes: str) -> Typed:
    """Computed in the smallest dtype that holds every operand."""
    return _all_as(upcast(*dtypes), len(dtypes))


def numeric(*dtypes: str) -> Typed:
    """As `common`, but not for bools alone."""
    if upcast(*dtypes) == "bool":
        raise TypeError("This operation is not defined for bools. Use ^, & or ~, or cast to an integer.")
    return common(*dtypes)


def promoting(*dtypes: str) -> Typed:
    """As `common`, with bools taken for int8."""
    return _all_as("int8" if upcast(*dtypes) == "bool" else upcast(*dtypes), len(dtypes))


def floating(*dtypes: str) -> Typed:
    """Computed in the smallest floating dtype that holds every operand."""
    return _all_as(upcast_to_float(*dtypes), len(dtypes))


def bitwise(*dtypes: str) -> Typed:
    """As `common`, but only for integers and bools."""
    if upcast(*dtypes) not in discrete_dtypes:
        raise TypeError(f"A bitwise operation needs integers or bools, not {' and '.join(dtypes)}.")
    return common(*dtypes)


def predicate(*dtypes: str) -> Typed:
    """A bool. A signed integer and a uint64 keep their signs, since no dtype holds both."""
    if upcast(*dtypes) in float_dtypes and all(dtype in discrete_dtypes for dtype in dtypes):
        return tuple(dtype if dtype == "uint64" else "int64" for dtype in dtypes), "bool"
    return common(*dtypes)[0], "bool"


def choosing(condition: str, *branches: str) -> Typed:
    """A condition, then values as in `common`."""
    operands, dtype = common(*branches)
    return ("bool", *operands), dtype


def last(*dtypes: str) -> Typed:
    """The last operand's dtype."""
    return dtypes, dtypes[-1]


def _into(dtype: str, source: str) -> Typed:
    return (dtype,), dtype


def into(dtype: str) -> Callable[[str], Typed]:
    """The rule of a conversion to `dtype`."""
    return functools.partial(_into, dtype)
