"""Tells Theano's programs and traced functions from other code, for the habits in which they must differ."""

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType, ModuleType

from graphc.graph.origin import is_own

_tracing: ContextVar[bool] = ContextVar("tracing", default=False)
#: Whether `graphc.func` is calling a user's function on variables.
is_tracing = _tracing.get


@contextlib.contextmanager
def tracing(is_on: bool = True) -> Iterator[None]:
    """Within the block, the user's code finds that variables behave as NumPy's arrays do."""
    token = _tracing.set(is_on)
    try:
        yield
    finally:
        _tracing.reset(token)


def is_traced_caller() -> bool:
    """Whether the method that asks was called by a traced function, and not by graphc itself."""
    return is_tracing() and not is_own(sys._getframe(2))


def is_theano_code() -> bool:
    """Whether the calling code was written for Theano.

    Once the alias has been imported, that is all code but the modules that import graphc and not Theano.
    A client such as Keras reaches Theano from modules that name neither.
    """
    if "theano" not in sys.modules or is_tracing():
        return False
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _package(frame.f_globals.get("__name__", "")) in ("graphc", "numpy"):
        frame = frame.f_back
    names = [] if frame is None else list(frame.f_globals.values())
    imported = {_package(value.__name__) for value in names if issubclass(type(value), ModuleType)}
    return "theano" in imported or "graphc" not in imported


def _package(module: str) -> str:
    return module.partition(".")[0]
