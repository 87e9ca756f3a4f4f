"""The kinds of values in the JSON. Reading a value checks it, so no Op is built from unchecked data."""

from __future__ import annotations

import dataclasses
import math
import operator
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, TypeVar

from graphc.graph.dtypes import all_dtypes
from graphc.graph.tensor_type import TensorType
from graphc.loops.body import Body
from graphc.ops.sparse.types import SparseType

VERSION = 1
#: NumPy's limit, and the runtime's.
MAX_AXES = 64
JsonObject = dict[str, object]
_Item = TypeVar("_Item")


class Reader(Protocol):
    """What a kind needs from the reader of the whole file."""

    def body(self, data: object) -> Body: ...


class Writer(Protocol):
    """What a kind needs from the writer of the whole file."""

    def body(self, body: Body) -> JsonObject: ...


@dataclasses.dataclass(frozen=True)
class Kind:
    """How to convert between a Python value and its JSON, which is called `data`."""

    #: Gives the value, or raises ValueError.
    read: Callable[[Any, Reader], Any]
    write: Callable[[Any, Writer], Any]
    #: As a field of a record: gets the value from the record's object. By default it has the field's name.
    get: Callable[[Any], object] | None = None

    def of(self, source: str | Callable[[Any], object]) -> Kind:
        """This kind, as a field whose value is another attribute, or is computed."""
        return Kind(self.read, self.write, operator.attrgetter(source) if isinstance(source, str) else source)


def unexpected(wanted: str, data: object) -> ValueError:
    """The error for `data` that is not what is `wanted`."""
    return ValueError(f"expected {wanted}, not {reprlib.repr(data)}.")


def expect(holds: bool, wanted: str, data: _Item) -> _Item:
    """`data`, if the condition holds."""
    if not holds:
        raise unexpected(wanted, data)
    return data


def entries(data: object) -> list[object]:
    """`data`, which must be a JSON list."""
    if not isinstance(data, list):
        raise unexpected("a list", data)
    return data


def members(data: object, required: Iterable[str], allowed: Iterable[str] | None = ()) -> JsonObject:
    """`data`, which must be a JSON object with the `required` keys.

    A key that is not `allowed` either could change the meaning, so it is an error. None allows any.
    """
    if not isinstance(data, dict):
        raise unexpected("an object", data)
    if missing := [key for key in required if key not in data]:
        raise ValueError(f"{missing[0]!r} is missing.")
    if allowed is not None and (unknown := data.keys() - {*required, *allowed}):
        key = reprlib.repr(min(unknown))
        raise ValueError(f"{key} is unknown. Is the file from a later release of graphc?")
    return data


def plain(wanted: str, test: Callable[[object], bool], convert: type) -> Kind:
    """A value that JSON holds as it is, once it is converted from NumPy's type to Python's."""
    return Kind(lambda data, _: expect(test(data), wanted, data), lambda value, _: convert(value))


def integer(least: int, most: int) -> Kind:
    """An integer within bounds."""
    return plain(f"an integer from {least} to {most}", lambda n: type(n) is int and least <= n <= most, int)


def named(table: Mapping[str, object], what: str) -> Kind:
    """One of the objects in `table`, stored as its key."""

    def read(data: object, _: Reader) -> object:
        wanted = f"one of {', '.join(table)}" if len(table) < 16 else f"a known {what}"
        return table[str(expect(isinstance(data, str) and data in table, wanted, data))]

    def write(value: object, _: Writer) -> str:
        if (name := next((name for name, known in table.items() if known == value), None)) is None:
            raise NotImplementedError(f"a model file has no name for the {what} {value!r}.")
        return name

    return Kind(read, write)


def choice(*names: str) -> Kind:
    """One of some words."""
    return named({name: name for name in names}, "option")


def optional(kind: Kind) -> Kind:
    """None, or a value of `kind`."""
    return either(lambda item: item is None, Kind(lambda *_: None, lambda *_: None), kind)


def either(is_first: Callable[[object], bool], first: Kind, second: Kind) -> Kind:
    """One of two kinds. `is_first` tells them apart, both as data and as values."""
    return Kind(
        lambda data, reader: (first if is_first(data) else second).read(data, reader),
        lambda value, writer: (first if is_first(value) else second).write(value, writer),
    )


def several(kind: Kind, length: int | range | None = None) -> Kind:
    """A tuple of values of `kind`."""
    lengths = range(length, length + 1) if isinstance(length, int) else length

    def read(data: object, reader: Reader) -> tuple[object, ...]:
        items = entries(data)
        if lengths is not None:
            expect(len(items) in lengths, f"from {lengths[0]} to {lengths[-1]} entries", data)
        return tuple([kind.read(item, reader) for item in items])

    return Kind(read, lambda values, writer: [kind.write(value, writer) for value in values])


def record(build: Callable[..., object], **fields: Kind) -> Kind:
    """A JSON object with these fields. Its value is `build` called on theirs, in this order."""

    def read(data: object, reader: Reader) -> object:
        given, values = members(data, fields), []
        for name, kind in fields.items():
            try:
                values.append(kind.read(given[name], reader))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error.__cause__
        return build(*values)

    def write(value: object, writer: Writer) -> JsonObject:
        return {
            name: kind.write(kind.get(value) if kind.get else getattr(value, name), writer)
            for name, kind in fields.items()
        }

    return Kind(read, write)


FLAG = plain("true or false", lambda data: type(data) is bool, bool)
TEXT = plain("a string", lambda data: isinstance(data, str), str)
COUNT = integer(0, 2**31 - 1)
POSITIVE = integer(1, 2**31 - 1)
AXIS = integer(0, MAX_AXES - 1)
DTYPE = choice(*all_dtypes)
#: JSON has no infinity and no NaN, so those are strings.
NUMBER = Kind(
    lambda data, _: float(
        expect(type(data) in (int, float) or data in ("inf", "-inf", "nan"), "a number", data)
    ),
    lambda value, _: float(value) if math.isfinite(value) else str(float(value)),
)


def per_axis(kind: Kind) -> Kind:
    """A value of `kind` for each of some axes."""
    return several(kind, range(MAX_AXES + 1))


SHAPE = per_axis(optional(integer(0, 2**63 - 1)))
_TENSOR = record(lambda dtype, shape: TensorType(dtype, shape=shape), dtype=DTYPE, shape=SHAPE)
_SPARSE = record(SparseType, sparse=choice("csr", "csc").of("format"), dtype=DTYPE)
TYPE = either(lambda t: "sparse" in t if isinstance(t, dict) else isinstance(t, SparseType), _SPARSE, _TENSOR)
BODY = Kind(lambda data, reader: reader.body(data), lambda body, writer: writer.body(body))
