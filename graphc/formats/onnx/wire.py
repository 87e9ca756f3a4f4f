"""Reads and writes the large tensors of an ONNX file in place, since protobuf would copy each several times.

A protobuf message is a run of fields. Each starts with a varint that holds its number and its kind. A field
of bytes, or of another message, goes on with its length.
"""

import mmap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx

from graphc.formats.onnx.tensors import ELEMENT_TYPES

#: The numbers of the fields that lead from a model to its graph, an initializer, and that one's raw data.
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}
#: A smaller field is left to protobuf.
LARGE_BYTES = 1 << 16


def without_large_tensors(path: Path) -> bytes:
    """The model in a file, with each large initializer as external data that lies in that same file."""
    if path.stat().st_size < LARGE_BYTES:
        return path.read_bytes()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _stripped(data, 0, len(data), (_GRAPH, _INITIALIZER, _RAW_DATA), path.resolve())


def _stripped(data: mmap.mmap, start: int, end: int, numbers: tuple[int, ...], path: Path) -> bytes:
    parts = []
    for number, first, content, last in _fields(data, start, end):
        if number != numbers[0] or last - content < LARGE_BYTES:
            parts.append(data[first:last])
        elif numbers[1:]:
            inner = _stripped(data, content, last, numbers[1:], path)
            parts += [_header(number, len(inner)), inner]
        else:
            place = {"location": path, "offset": content, "length": last - content}
            entries = [onnx.StringStringEntryProto(key=key, value=str(value)) for key, value in place.items()]
            parts.append(
                onnx.TensorProto(data_location="EXTERNAL", external_data=entries).SerializeToString()
            )
    return b"".join(parts)


def _fields(data: mmap.mmap, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """For each field of a message: its number, its start, the start of its content, and its end."""
    while position < end:
        tag, content = _read_varint(data, position)
        length = _FIXED_BYTES.get(tag % 8)
        if tag % 8 == _SIZED:
            length, content = _read_varint(data, content)
        elif tag % 8 == _VARINT:
            length = _read_varint(data, content)[1] - content
        if length is None or tag < 8 or content + length > end:
            raise ValueError(f"the field at byte {position:,} is broken.")
        yield tag // 8, position, content, content + length
        position = content + length


def _read_varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, position + count + 1
    raise ValueError(f"the number at byte {position:,} is broken.")


def _header(number: int, length: int) -> bytes:
    """What comes before the content of a field of `length` bytes."""
    header = [number * 8 + _SIZED]
    while length >= 128:
        header.append(length % 128 + 128)
        length //= 128
    return bytes([*header, length])


def write_with_tensors(
    file: BinaryIO, model: onnx.ModelProto, initializers: Mapping[str, np.ndarray]
) -> None:
    """Writes `model`, which loses its graph, as if that had these initializers."""
    graph, starts = model.graph.SerializeToString(), []
    for name, value in initializers.items():
        tensor = onnx.TensorProto(name=name, dims=value.shape, data_type=ELEMENT_TYPES[value.dtype.name])
        start = tensor.SerializeToString() + _header(_RAW_DATA, value.nbytes)
        starts.append(_header(_INITIALIZER, len(start) + value.nbytes) + start)
    size = len(graph) + sum(map(len, starts)) + sum(value.nbytes for value in initializers.values())
    model.ClearField("graph")
    file.write(model.SerializeToString() + _header(_GRAPH, size) + graph)
    for start, value in zip(starts, initializers.values()):
        file.write(start)
        file.write(np.ascontiguousarray(value, value.dtype.newbyteorder("<")).data)
