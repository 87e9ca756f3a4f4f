"""Tells Theano's programs from graphc's own, for the few habits in which the two must differ."""

import sys
from types import FrameType, ModuleType


def is_theano_code() -> bool:
    """Whether the calling code was written for Theano.

    Once the alias has been imported, that is all code but the modules that import graphc and not Theano.
    A client such as Keras reaches Theano from modules that name neither.
    """
    if "theano" not in sys.modules:
        return False
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _package(frame.f_globals.get("__name__", "")) in ("graphc", "numpy"):
        frame = frame.f_back
    names = [] if frame is None else list(frame.f_globals.values())
    imported = {_package(value.__name__) for value in names if issubclass(type(value), ModuleType)}
    return "theano" in imported or "graphc" not in imported


def _package(module: str) -> str:
    return module.partition(".")[0]
