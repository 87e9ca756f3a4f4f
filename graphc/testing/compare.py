"""Compares arrays, and says where they differ most."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from graphc.graph.dtypes import CLOSENESS, widened


class WrongValue(AssertionError):
    """A value is not the expected one."""


def assert_allclose(
    expected: ArrayLike,
    value: ArrayLike,
    rtol: float | None = None,
    atol: float | None = None,
    *,
    what: str = "The value",
) -> None:
    """Raises WrongValue unless two arrays are equal up to rounding.

    The arrays are broadcast together, and a NaN equals a NaN.

    Parameters
    ----------
    rtol, atol
        An element passes if `abs(value - expected) <= atol + rtol * abs(expected)`. The defaults follow the
        narrower float: 1e-5 and 1e-8 for float64, 1e-5 and 1e-5 for float32, 1e-2 and 1e-3 for float16.
    what
        The words with which the error starts.

    Notes
    -----
    The expected array comes first, as in Theano. In `numpy.testing.assert_allclose` it comes second.

    Examples
    --------
    >>> from graphc.testing import WrongValue, assert_allclose
    >>> assert_allclose([0.3, np.nan], [0.1 + 0.2, np.nan])
    >>> try:
    ...     assert_allclose([1.0, 2.0], [1.0, 2.5])
    ... except WrongValue as error:
    ...     print(error)
    The value is wrong in 1 of 2 elements, with rtol=1e-05 and atol=1e-08.
    The worst, at (1,), is 2.5, not 2.0.
    """
    expected, value = np.asarray(expected), np.asarray(value)
    usual_rtol, usual_atol = max(CLOSENESS.get(x.dtype.name, CLOSENESS["float64"]) for x in (expected, value))
    rtol, atol = usual_rtol if rtol is None else rtol, usual_atol if atol is None else atol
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
        errors = np.abs(value * np.float64(1) - expected)
    worst = tuple(map(int, np.unravel_index(np.where(wrong, errors, -1).argmax(), wrong.shape)))
    raise WrongValue(
        f"{what} is wrong in {wrong.sum()} of {wrong.size} elements, with rtol={rtol:g} and atol={atol:g}. "
        f"The worst, at {worst}, is {value[worst]}, not {expected[worst]}."
    )
