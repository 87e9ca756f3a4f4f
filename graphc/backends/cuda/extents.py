"""Turns arithmetic on extents into Python functions, for the host to run between launches."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphc.ir import Expr
from graphc.ir.expr import walk

#: Gives the expressions' values, from something that has the value of each symbol under its number.
Evaluator = Callable[[Any], tuple[int, ...]]

_VALUES = {
    "floordiv": "{0} // ({1} or 1)",
    "min": "min({0}, {1})",
    "max": "max({0}, {1})",
    "select": "{1} if {0} else {2}",
    "nonnegative": "{0} >= 0",
    "and": "{0} and {1}",
    "or": "{0} or {1}",
    "not": "not {0}",
}
_MAGNITUDES = {"axis": "max({0} - 1, 0)", "floordiv": "{0}", "select": "max({1}, {2})"}
_MAGNITUDES |= dict.fromkeys(["min", "max"], "max({0}, {1})")


def evaluator(values: Sequence[Expr]) -> Evaluator:
    """The function for extents, or conditions on them."""
    return _function(walk(values), values, _VALUES, int)


def magnitudes(indices: Sequence[Expr]) -> Evaluator:
    """The function that bounds the absolute value of each index, whatever its loops' counters are."""
    return _function(walk(indices, lambda part: part.dtype == "bool"), indices, _MAGNITUDES, abs)


def _function(
    parts: Sequence[Expr], results: Sequence[Expr], forms: Mapping[str, str], number: Callable[[int], int]
) -> Evaluator:
    names = {part: f"v{position}" for position, part in enumerate(parts)}
    lines = ["def evaluate(symbols):"]
    for part, name in names.items():
        args = [names.get(arg, "") for arg in part.args]
        match part.op:
            case "const":
                text = str(number(part.value))
            case "symbol":
                text = f"symbols[{part.number}]" if number is int else f"abs(symbols[{part.number}])"
            case "sum":
                offset, scales = part.offset, part.coefficients
                text = " + ".join(
                    [*[f"{number(c)} * {arg}" for c, arg in zip(scales, args)], str(number(offset))]
                )
            case "product":
                text = " * ".join(args)
            case op:
                text = forms[op].format(*args)
        lines.append(f"    {name} = {text}")
    lines.append(f"    return ({''.join(f'{names[result]}, ' for result in results)})")
    # The text holds nothing but integers and the forms above.
    exec("\n".join(lines), scope := {})  # type: ignore[var-annotated]
    return scope["evaluate"]
