"""Compares arrays, and says where they differ most."""

from typing import Any

import numpy as np

from graphc.graph.dtypes import CLOSENESS, widened


class WrongValue(AssertionError):
    """A value is not the expected one."""


def assert_allclose(
    expected: Any,
    value: Any,
    rtol: float | None = None,
    atol: float | None = None,
    *,
    what: str = "The value",
) -> None:
    """Raises WrongValue unless the arrays are equal up to rounding. A NaN equals a NaN.

    `rtol` is 1e-5 by default. `atol` is 1e-5 if one of them is a float32, else 1e-8. For a float16 they
    are 1e-2 and 1e-3. The error starts with `what`.
    """
    expected, value = np.asarray(expected), np.asarray(value)
    usual = max(CLOSENESS.get(x.dtype.name, CLOSENESS["float64"]) for x in (expected, value))
    rtol, atol = usual[0] if rtol is None else rtol, usual[1] if atol is None else atol
    expected, value = widened(expected), widened(value)
    try:
        expected, value = np.broadcast_arrays(expected, value)
    except ValueError:
        raise WrongValue(f"{what} has the shape {value.shape}, not {expected.shape}.") from None
    with np.errstate(all="ignore"):
        # Without a tolerance, integers are compared as integers: a float64 cannot tell large ones apart.
        close = np.isclose(value, expected, rtol, atol) if rtol or atol else value == expected
        wrong = ~(close | ((value != value) & (expected != expected)))
        if not wrong.any():
            return
        errors = np.abs(value.astype("float64") - expected)
    worst = tuple(map(int, np.unravel_index(np.where(wrong, errors, -1).argmax(), wrong.shape)))
    raise WrongValue(
        f"{what} is wrong in {wrong.sum()} of {wrong.size} elements, with rtol={rtol:g} and atol={atol:g}. "
        f"The worst, at {worst}, is {value[worst]}, not {expected[worst]}."
    )
