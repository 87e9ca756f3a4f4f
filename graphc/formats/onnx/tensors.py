"""ONNX's element types and stored tensors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from graphc.formats.model import ModelFileError
from graphc.formats.onnx.errors import UnsupportedError
from graphc.graph.dtypes import all_dtypes
from graphc.graph.tensor_type import TensorType

#: ONNX's number for each dtype.
ELEMENT_TYPES: dict[str, int] = {
    dtype: helper.np_dtype_to_tensor_dtype(np.dtype(dtype)) for dtype in all_dtypes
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


def array_of(tensor: onnx.TensorProto, folders: Sequence[Path]) -> np.ndarray:
    """The value of a `TensorProto` or a `SparseTensorProto`.

    External data is named from the first of `folders`, and must lie under one of them. None holds a link.
    """
    if isinstance(tensor, onnx.SparseTensorProto):
        values, indices = array_of(tensor.values, folders), array_of(tensor.indices, folders)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape)] = values
        return dense
    dtype = dtype_of(tensor.data_type)
    if min(tensor.dims, default=0) < 0:
        raise ModelFileError(f"The tensor {tensor.name!r} has the negative extents {tensor.dims}.")
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        return _external_array(tensor, np.dtype(dtype), folders)
    return numpy_helper.to_array(tensor)


def _external_array(tensor: onnx.TensorProto, dtype: np.dtype, folders: Sequence[Path]) -> np.ndarray:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    where = f"The data of the tensor {tensor.name!r} is in {entries.get('location')!r}"
    if not folders:
        raise ModelFileError(f"{where}, but the model has no folder. Read it with graphc.load or onnx.load.")
    folder = folders[0]
    path = (folder / entries.get("location", "")).resolve()
    if not any(map(path.is_relative_to, folders)):
        raise ModelFileError(f"{where}, which leads out of the model's folder. Copy the file into {folder}.")
    if not path.is_file():
        raise ModelFileError(f"{where}, but {folder} has no such file.")
    offset, count = int(entries.get("offset", 0)), int(np.prod(list(tensor.dims), dtype=object))
    size = count * dtype.itemsize
    if int(entries.get("length", size)) != size or not 0 <= offset <= path.stat().st_size - size:
        raise ModelFileError(f"{where}, which does not hold its {size} bytes at the offset {offset}.")
    stored = np.fromfile(path, dtype.newbyteorder("<"), count, offset=offset)
    return stored.astype(dtype, copy=False).reshape(tuple(tensor.dims))
