"""The zip around a model. Each size that it declares is checked against the file's before any use."""

import contextlib
import io
import json
import math
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import numpy as np

from graphc.formats.model import ModelFileError
from graphc.graph.dtypes import all_dtypes

DESCRIPTION = "graph.json"
#: Members are written uncompressed. A file that was zipped anew may expand to this many bytes, plus this many
#: times its own size.
SPARE_BYTES, MAX_EXPANSION = 16 << 20, 20
_CHUNK_BYTES = 1 << 20
_NPY_HEADERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def write_archive(file: BinaryIO, description: object, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes the zip. It holds no dates, so the same model gives the same bytes."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), json.dumps(description, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=array.nbytes >= 1 << 30) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    """Turns any error that bad data causes into a `ModelFileError` that starts with `what`."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, ModelFileError) else error
        text = str(error) if isinstance(error, ValueError | TypeError) else f"{type(error).__name__}: {error}"
        raise ModelFileError(f"{what}: {text}") from cause


class Archive:
    """The members of an open file."""

    def __init__(self, file: BinaryIO) -> None:
        if not file.seekable():
            file = io.BytesIO(file.read())
        start, size = file.read(4), file.seek(0, io.SEEK_END)
        if start != b"PK\x03\x04":
            raise ModelFileError(_why_no_zip(start))
        with reading("it is truncated or corrupt, since its zip directory cannot be read"):
            self._zip = zipfile.ZipFile(file)
        members = self._zip.infolist()
        if len({member.filename for member in members}) < len(members):
            raise ModelFileError("it is corrupt: two members have one name.")
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise ModelFileError("it is corrupt, or compressed by another method than deflate.")
        held = sum(m.compress_size if m.compress_type else max(m.compress_size, m.file_size) for m in members)
        if held > size:
            raise ModelFileError(f"it declares {held:,} bytes of data, but holds only {size:,}.")
        if (expanded := sum(member.file_size for member in members)) > SPARE_BYTES + MAX_EXPANSION * size:
            raise ModelFileError(
                f"it declares {expanded:,} bytes of data, compressed to {size:,}. "
                "If you trust it, zip its members anew without compression."
            )

    def _member(self, name: str) -> zipfile.ZipInfo:
        try:
            return self._zip.getinfo(name)
        except KeyError:
            raise ModelFileError(f"it has no member {name}, so it is corrupt or no graphc model.") from None

    def description(self) -> object:
        """The parsed JSON."""
        member = self._member(DESCRIPTION)
        with reading(f"{DESCRIPTION} is corrupt"), self._zip.open(member) as stream:
            return json.loads(stream.read(member.file_size))

    def array(self, name: str) -> np.ndarray:
        """The numbers of a `.npy` member, as a new array in the machine's byte order."""
        member = self._member(name)
        with reading(f"{name} is corrupt"), self._zip.open(member) as stream:
            version = np.lib.format.read_magic(stream)
            if version not in _NPY_HEADERS:
                raise ValueError(f"it has the unknown .npy version {version}.")
            with warnings.catch_warnings(action="ignore"):
                shape, is_fortran, dtype = _NPY_HEADERS[version](stream)
            if dtype.name not in all_dtypes or dtype.fields:
                raise ValueError(f"it holds the dtype {dtype}, not plain numbers.")
            declared, held = math.prod(shape) * dtype.itemsize, member.file_size - stream.tell()
            if declared != held:
                raise ValueError(
                    f"it declares {declared:,} bytes, for the shape {shape}, but holds {held:,}."
                )
            array = np.empty(shape[::-1] if is_fortran else shape, dtype)
            raw = array.reshape(-1).view("uint8")
            for start in range(0, held, _CHUNK_BYTES):
                chunk = raw[start : start + _CHUNK_BYTES]
                if stream.readinto(chunk.data) != chunk.size:  # type: ignore[attr-defined]
                    raise ValueError(f"it declares {held:,} bytes, but holds fewer.")
            if dtype.kind == "b" and raw.max(initial=0) > 1:
                raise ValueError("it holds a bool that is neither 0 nor 1.")
        return np.asarray(array.T if is_fortran else array, dtype.name, order="C")


def _why_no_zip(start: bytes) -> str:
    if len(start) < 4:
        return "it is truncated." if start else "it is empty."
    if start.startswith(b"\x80"):
        return "it is a pickle, not a model file. If you trust it, open it with pickle.load."
    return (
        "it does not start as a zip, so it is corrupt or no graphc model. An ONNX file's name ends in .onnx."
    )
