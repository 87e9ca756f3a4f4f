"""Forms of an expression that do not overflow or cancel.

Rewriting substitutes them. Differentiation follows them, so gradients of every order are stable too.
"""

from collections.abc import Callable, Collection
from typing import Any

#: Each takes a variable, and variables that it must not look behind. It returns an equal variable, or None.
STABLE_FORMS: list[Callable[[Any, Collection[Any]], Any]] = []


def stable_form(variable: Any, opaque: Collection[Any] = ()) -> Any:
    """A stable variable that equals `variable`, or None. No variable in `opaque` is bypassed."""
    for form in STABLE_FORMS:
        if (found := form(variable, opaque)) is not None:
            return found
    return None
