"""`theano.misc.pkl_utils`: a zip of a pickle and of its arrays, which `numpy.load` can read by name."""

from __future__ import annotations

import io
import pickle
import zipfile
from typing import Any, BinaryIO

import numpy as np

from graphc.graph.shared import TensorSharedVariable

__all__ = ["dump", "load"]

_PICKLE = "pkl"


class _Writer(pickle.Pickler):
    def __init__(self, file: BinaryIO, protocol: int, archive: zipfile.ZipFile) -> None:
        super().__init__(file, protocol)
        self.archive = archive
        self.taken = {_PICKLE}
        #: For the id of a shared variable's array: the variable's name.
        self.names: dict[int, str] = {}
        #: For each array's id: the array, so that no other gets that id, and its member's name.
        self.written: dict[int, tuple[np.ndarray, str]] = {}

    def persistent_id(self, item: object) -> str | None:
        if isinstance(item, TensorSharedVariable) and item.name:
            self.names.setdefault(id(item.get_value(borrow=True)), item.name)
        if type(item) is not np.ndarray:
            return None
        if id(item) not in self.written:
            name = self._unique_name(self.names.get(id(item), f"array_{len(self.written)}"))
            with self.archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, item)
            self.written[id(item)] = item, name
        return f"ndarray.{self.written[id(item)][1]}"

    def _unique_name(self, stem: str) -> str:
        name, count = stem, 1
        while name in self.taken:
            count += 1
            name = f"{stem}_{count}"
        self.taken.add(name)
        return name


class _Reader(pickle.Unpickler):
    def __init__(self, file: BinaryIO, archive: zipfile.ZipFile) -> None:
        # Latin-1 is how NumPy's arrays come through from Python 2.
        super().__init__(file, encoding="latin1")
        self.archive = archive
        self.arrays: dict[str, np.ndarray] = {}

    def persistent_load(self, key: str) -> np.ndarray:
        kind, _, name = key.partition(".")
        if name not in self.arrays:
            member = io.BytesIO(self.archive.read(name))
            if kind == "gpuarray":
                pickle.load(member)  # the name of the GPU's context
            self.arrays[name] = np.lib.format.read_array(member, allow_pickle=True)
        return self.arrays[name]


def dump(obj: object, file_handler: BinaryIO, protocol: int = pickle.DEFAULT_PROTOCOL) -> None:
    """Writes `obj` to an open file. The array of a shared variable is the member of that variable's name."""
    with zipfile.ZipFile(file_handler, "w", zipfile.ZIP_DEFLATED) as archive:
        pickled = io.BytesIO()
        _Writer(pickled, protocol, archive).dump(obj)
        archive.writestr(_PICKLE, pickled.getvalue())


def load(f: BinaryIO) -> Any:
    """Reads what `dump`, graphc's or Theano's, wrote. Like any pickle it runs code, so trust the file."""
    with zipfile.ZipFile(f) as archive:
        return _Reader(io.BytesIO(archive.read(_PICKLE)), archive).load()
