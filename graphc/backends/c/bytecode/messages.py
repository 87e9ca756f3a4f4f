"""The texts of a program's failures, for a caller that has no Python to raise them."""

from collections.abc import Iterator
from typing import NamedTuple

from graphc.backends.c.bytecode.encoded import Encoded, Register
from graphc.planner.versions import UnusualData


class Message(NamedTuple):
    """The fields of a `gc_message`: see runtime/plain_call.h."""

    failure: int
    code: int
    text: bytes
    is_unusual: bool


class _Placeholder(int):
    """Formats as the mark of a register."""

    def __repr__(self) -> str:
        return f"\1{int(self)};"


def _unmarked(text: str) -> str:
    return text.replace("\0", " ").replace("\1", " ")


def _shown(detail: object) -> object:
    if isinstance(detail, tuple):
        return tuple(map(_shown, detail))
    if isinstance(detail, Register):
        return _Placeholder(detail)
    return _unmarked(detail) if isinstance(detail, str) else detail


def messages_of(encoded: Encoded) -> Iterator[Message]:
    """One for each code of each failure."""
    for number, failure in enumerate(encoded.failures):
        for code, (error, message) in failure.errors.items():
            cause = _unmarked(message).format(*map(_shown, failure.details))
            text = f"{cause} In {_unmarked(failure.source[0])}.".encode(errors="replace")
            yield Message(number, code, text, error is UnusualData)
