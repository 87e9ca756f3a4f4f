"""The kinds of values in the JSON. Reading one checks it, so an Op is built from nothing else."""

import dataclasses
import math
import operator
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from graphc.graph.dtypes import all_dtypes
from graphc.graph.tensor_type import TensorType
from graphc.ops.sparse.types import SparseType

VERSION = 1
#: NumPy's limit, and the runtime's.
MAX_AXES = 64


@dataclasses.dataclass(frozen=True)
class Kind:
    """`read(data, reader)` gives the value, or raises ValueError. `write(value, writer)` gives the data."""

    read: Callable[[Any, Any], Any]
    write: Callable[[Any, Any], Any]
    #: As a field of a record: gets the value from the record's object. By default it has the field's name.
    get: Callable[[Any], Any] | None = None

    def of(self, source: str | Callable[[Any], Any]) -> "Kind":
        """This kind, as a field whose value is another attribute, or is computed."""
        return dataclasses.replace(
            self, get=operator.attrgetter(source) if isinstance(source, str) else source
        )


def expect(holds: bool, wanted: str, data: Any) -> Any:
    """`data`, if it is what is `wanted`."""
    if not holds:
        raise ValueError(f"expected {wanted}, not {reprlib.repr(data)}.")
    return data


def plain(wanted: str, test: Callable[[Any], bool], convert: Callable[[Any], Any]) -> Kind:
    """A value that JSON holds as it is, once `convert` has made it Python's own."""
    return Kind(lambda data, _: expect(test(data), wanted, data), lambda value, _: convert(value))


def integer(least: int, most: int) -> Kind:
    """An integer within bounds."""
    return plain(f"an integer from {least} to {most}", lambda n: type(n) is int and least <= n <= most, int)


def named(table: Mapping[str, Any], what: str) -> Kind:
    """One of the objects in `table`, stored as its key."""

    def read(data: Any, _: Any) -> Any:
        wanted = f"one of {', '.join(table)}" if len(table) < 16 else f"a known {what}"
        return table[expect(isinstance(data, str) and data in table, wanted, data)]

    def write(value: Any, _: Any) -> str:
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


def either(is_first: Callable[[Any], bool], first: Kind, second: Kind) -> Kind:
    """One of two kinds. `is_first` tells them apart, both as data and as values."""
    return Kind(
        lambda data, reader: (first if is_first(data) else second).read(data, reader),
        lambda value, writer: (first if is_first(value) else second).write(value, writer),
    )


def several(kind: Kind, length: int | range | None = None) -> Kind:
    """A tuple of values of `kind`."""
    lengths = range(length, length + 1) if isinstance(length, int) else length

    def read(data: Any, reader: Any) -> tuple[Any, ...]:
        expect(isinstance(data, list), "a list", data)
        if lengths is not None:
            expect(len(data) in lengths, f"from {lengths[0]} to {lengths[-1]} entries", data)
        return tuple([kind.read(item, reader) for item in data])

    return Kind(read, lambda values, writer: [kind.write(value, writer) for value in values])


def members(data: Any, required: Iterable[str], allowed: Iterable[str] = ()) -> dict[str, Any]:
    """A JSON object that has the `required` keys. An unknown one could matter, so it is an error."""
    expect(isinstance(data, dict), "an object", data)
    if missing := [key for key in required if key not in data]:
        raise ValueError(f"{missing[0]!r} is missing.")
    if unknown := sorted(data.keys() - {*required, *allowed}):
        raise ValueError(
            f"{reprlib.repr(unknown[0])} is unknown. Is the file from a later release of graphc?"
        )
    return data


def record(build: Callable[..., Any], **fields: Kind) -> Kind:
    """An object, which is `build` of its fields in this order."""

    def read(data: Any, reader: Any) -> Any:
        members(data, fields)
        values = []
        for name, kind in fields.items():
            try:
                values.append(kind.read(data[name], reader))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error.__cause__
        return build(*values)

    def write(value: Any, writer: Any) -> dict[str, Any]:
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
