"""Tells the graphs that a user builds from those that graphc builds for itself.

The settings `compute_test_value` and `warn_float64` apply only to the former.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_is_suspended: ContextVar[bool] = ContextVar("checks_are_suspended", default=False)
are_checks_suspended = _is_suspended.get


@contextlib.contextmanager
def checks_suspended() -> Iterator[None]:
    """What is built in a `with` block, or a decorated function, is graphc's own."""
    token = _is_suspended.set(True)
    try:
        yield
    finally:
        _is_suspended.reset(token)
