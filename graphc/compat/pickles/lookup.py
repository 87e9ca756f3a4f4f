"""Answers an unpickler that asks for a name of Theano's.

A program that asks for `theano.tensor.Subtensor` wants graphc's class, and an error if there is none. An
unpickler wants a class that takes Theano's state, for any name. Every unpickler announces its question
through an audit event, which tells the two apart without replacing anything in `pickle`.
"""

import functools
import sys
import threading
import types
from typing import Any

from graphc.compat.modules import MODULES
from graphc.compat.pickles.objects import stand_in


class _Question(threading.local):
    """The name that this thread's unpickler is looking up, if any."""

    module: str | None = None
    name: str | None = None


_question = _Question()


def _listen(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "pickle.find_class" and arguments[0].partition(".")[0] == "theano":
        _question.module, _question.name = arguments


@functools.cache
def watch_unpicklers() -> None:
    """From now on, notices when an unpickler asks for a name."""
    sys.addaudithook(_listen)


def is_wanted(module: str) -> bool:
    """Whether an unpickler is importing `module`, or one inside it."""
    return f"{_question.module}.".startswith(f"{module}.")


def for_unpickler(module: types.ModuleType, name: str) -> object:
    """What an unpickler gets for `module.name`, or None if no unpickler is asking."""
    if _question.name is None or name != _question.name.partition(".")[0]:
        return None
    namespace = object.__getattribute__(module, "__dict__")
    path, full_name = namespace["__name__"], _question.name
    if path != _question.module:
        return None
    _question.module = _question.name = None
    if path not in MODULES:
        _forget(path)
    return stand_in(path, full_name, namespace.get(name))


def _forget(path: str) -> None:
    """Removes the modules that were made only for the unpickler, so that no program finds them."""
    while path not in MODULES:
        sys.modules.pop(path, None)
        path, _, child = path.rpartition(".")
        vars(sys.modules[path]).pop(child, None)
