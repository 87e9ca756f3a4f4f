"""ONNX's element types and stored tensors."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from graphc.formats.model import ModelFileError
from graphc.formats.onnx.errors import UnsupportedError
from graphc.graph.dtypes import real_dtypes
from graphc.graph.tensor_type import TensorType

#: Sparse and external tensors may take these bytes, and more for what the files really hold: so many times
#: the values of a sparse tensor, and so many times an external file, which several tensors may share.
SPARE_BYTES, MAX_SPARSITY, MAX_READS = 1 << 28, 1000, 4
#: ONNX's number for each dtype.
ELEMENT_TYPES: dict[str, int] = {
    dtype: helper.np_dtype_to_tensor_dtype(np.dtype(dtype)) for dtype in real_dtypes
}
_DTYPES = {number: dtype for dtype, number in ELEMENT_TYPES.items()}


def dtype_of(element_type: int) -> str:
    """The dtype that has this number in ONNX."""
    if element_type not in _DTYPES:
        name = onnx.TensorProto.DataType.Name(element_type)
        raise UnsupportedError(f"The element type {name} is not supported.")
    return _DTYPES[element_type]


def type_of(value: onnx.ValueInfoProto) -> TensorType:
    """The type that a `ValueInfoProto` declares."""
    if not value.type.HasField("tensor_type"):
        kind = str(value.type.WhichOneof("value")).removesuffix("_type")
        raise UnsupportedError(f"The input {value.name!r} is of the kind {kind}. Only tensors are supported.")
    declared = value.type.tensor_type
    if not declared.HasField("shape"):
        raise UnsupportedError(f"The input {value.name!r} must declare its number of axes.")
    # Some exporters write -1 for a free extent.
    shape = [
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None for d in declared.shape.dim
    ]
    return TensorType(dtype_of(declared.elem_type), shape=shape)


class TensorReader:
    """Gives the values of stored tensors.

    External data is named from the first of `folders`, and must lie under one of them. None holds a link.
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders, self._files, self._bytes_left = folders, set[Path](), SPARE_BYTES

    def __call__(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> np.ndarray:
        if isinstance(tensor, onnx.SparseTensorProto):
            return self._sparse(tensor)
        dtype = dtype_of(tensor.data_type)
        if min(tensor.dims, default=0) < 0:
            raise ModelFileError(f"The tensor {tensor.name!r} has the negative extents {tensor.dims}.")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            return self._external(tensor, np.dtype(dtype))
        return numpy_helper.to_array(tensor)

    def _reserve(self, name: str, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise ModelFileError(
                f"The tensor {name!r} would take {size:,} bytes, far more than the model's files hold. "
                "If you trust the model, store that tensor densely and with data of its own."
            )

    def _sparse(self, tensor: onnx.SparseTensorProto) -> np.ndarray:
        values, indices = self(tensor.values), self(tensor.indices)
        self._bytes_left += MAX_SPARSITY * values.nbytes
        self._reserve(tensor.values.name, abs(math.prod(tensor.dims)) * values.itemsize)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape)] = values
        return dense

    def _external(self, tensor: onnx.TensorProto, dtype: np.dtype) -> np.ndarray:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        where = f"The data of the tensor {tensor.name!r} is in {entries.get('location')!r}"
        if not self._folders:
            raise ModelFileError(
                f"{where}, but the model has no folder. Read it with graphc.load or onnx.load."
            )
        folder = self._folders[0]
        path = (folder / entries.get("location", "")).resolve()
        if not any(map(path.is_relative_to, self._folders)):
            raise ModelFileError(
                f"{where}, which leads out of the model's folder. Copy the file into {folder}."
            )
        if not path.is_file():
            raise ModelFileError(f"{where}, but {folder} has no such file.")
        offset, count = int(entries.get("offset", 0)), math.prod(tensor.dims)
        size = count * dtype.itemsize
        if int(entries.get("length", size)) != size or not 0 <= offset <= path.stat().st_size - size:
            raise ModelFileError(f"{where}, which does not hold its {size} bytes at the offset {offset}.")
        if path not in self._files:
            self._files.add(path)
            self._bytes_left += MAX_READS * path.stat().st_size
        self._reserve(tensor.name, size)
        stored = np.fromfile(path, dtype.newbyteorder("<"), count, offset=offset)
        return stored.astype(dtype, copy=False).reshape(tuple(tensor.dims))
