"""The user's line behind a variable, and errors that quote it."""

import linecache
import os
import sys
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Origin(NamedTuple):
    """A line of the user's program."""

    file: str
    line: int

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f'File "{self.file}", line {self.line}' + (f"\n    {text}" if text else "")


_inherited: ContextVar[Origin | None] = ContextVar("inherited_origin", default=None)


def is_own(frame: FrameType) -> bool:
    """Whether a frame runs graphc's own code."""
    return frame.f_code.co_filename.startswith(_PACKAGE)


def current_origin() -> Origin | None:
    """The innermost line on the stack that lies outside graphc, unless one is being inherited."""
    if inherited := _inherited.get():
        return inherited
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_own(frame):
        frame = frame.f_back
    return None if frame is None else Origin(frame.f_code.co_filename, frame.f_lineno)


class inherit_origin:
    """Credits the variables made in a `with` block to `origin`, the line that a gradient stands for."""

    def __init__(self, origin: Origin | None) -> None:
        self._origin = origin

    def __enter__(self) -> None:
        self._token = _inherited.set(self._origin)

    def __exit__(self, *exception: object) -> None:
        _inherited.reset(self._token)


def blame(op: object, origin: Origin | None) -> str:
    """The closing lines of an error message: the Op, and where the user made it."""
    return f"\nIn {op}" + (f", made at:\n  {origin}" if origin else ".")


def at_users_line() -> str:
    """The closing lines of an error message about the user's line that is running."""
    return f"\nAt:\n  {origin}" if (origin := current_origin()) else ""


def as_conflict(error: Exception) -> Exception:
    """Returns `error`, marked as a mismatch of shapes or indices and not a fault in some code."""
    vars(error)["is_conflict"] = True
    return error


def is_conflict(error: Exception) -> bool:
    """Whether `as_conflict` has marked `error`."""
    return "is_conflict" in vars(error)


def extend_message(error: BaseException, text: str) -> None:
    """Adds `text` to an exception that is passing through, and keeps its class."""
    if len(error.args) == 1 and str(error) == error.args[0]:
        error.args = (error.args[0] + text,)
    elif not error.args:
        error.args = (text.strip(),)
    else:
        error.add_note(text.strip())
