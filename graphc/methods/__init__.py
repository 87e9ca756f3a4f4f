"""The operators and methods of variables.

They call the Ops, and the Ops make variables. So a low layer declares an empty class, and a module here
fills it. A type checker reads the class from here.
"""

from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)


def fills(empty: type) -> Callable[[_Class], _Class]:
    """A class decorator that moves the body of the class into `empty`, and gives `empty` its name."""

    def fill(body: type) -> type:
        for name, member in vars(body).items():
            # Stored pickles name the module of `empty`.
            if name not in ("__module__", "__dict__", "__weakref__"):
                setattr(empty, name, member)
        return empty

    return fill  # type: ignore[return-value]
