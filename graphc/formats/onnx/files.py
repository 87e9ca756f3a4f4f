"""Whole models, in files and in memory."""

import os
from collections.abc import Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from graphc.formats.atomic import replacing
from graphc.formats.model import Model, ModelFileError
from graphc.formats.onnx import wire
from graphc.formats.onnx.errors import UnsupportedError
from graphc.formats.onnx.export import write_model
from graphc.formats.onnx.limits import MAX_FILE_BYTES
from graphc.formats.onnx.reading import Reader
from graphc.graph.tensor import Tensor

#: What building a graph raises if the nodes make no sense.
_NONSENSE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def from_onnx(model: onnx.ModelProto, folder: str | os.PathLike[str] | None = None) -> Model:
    """The graph of an `onnx.ModelProto`. External data is read only from under `folder`."""
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"Expected an onnx.ModelProto, not a {type(model).__name__}. For a path, use load.")
    return _imported(model, [] if folder is None else [Path(folder).resolve()])


def _imported(model: onnx.ModelProto, folders: Sequence[Path]) -> Model:
    try:
        return Reader(model, folders).model()
    except ModelFileError:
        raise
    except _NONSENSE as error:
        text = "\n".join([str(error), *getattr(error, "__notes__", [])])
        raise ModelFileError(f"The ONNX model is not valid: {text}") from error


def read(path: str | os.PathLike[str]) -> Model:
    """The model in an ONNX file."""
    path = Path(os.fsdecode(path))
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise ModelFileError(
            f"{path} has {size:,} bytes, but an ONNX file holds under 2 GB. "
            "A larger model keeps its weights as external data."
        )
    try:
        model = onnx.ModelProto.FromString(wire.without_large_tensors(path))
    except (DecodeError, ValueError) as error:
        raise ModelFileError(f"{path} is truncated, or is no ONNX model: {error}") from None
    return _imported(model, [*_data_folders(path), path.resolve()])


def _data_folders(path: Path) -> list[Path]:
    """Where the external data of the model at `path` may lie. A link to any other place is not followed.

    In a model hub's cache, the model and its data are links into one folder of blobs. Hugging Face's blobs
    may be links in turn, into a store for the whole cache.
    """
    folder = path.parent.resolve()
    if not path.is_symlink():
        return [folder]
    blobs = (folder / path.readlink()).parent.resolve()
    if folder.is_relative_to(blobs):
        return [folder]
    return [folder, blobs, blobs.parent.parent / "blobs"] if blobs.name == "blobs" else [folder, blobs]


def to_onnx(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> onnx.ModelProto:
    """The graph from `inputs` to `outputs` as an `onnx.ModelProto`. Shared variables become initializers."""
    model, initializers = write_model(Model(inputs, outputs))
    model.graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in initializers.items()
    )
    return model


def write(path: str | os.PathLike[str], model: Model) -> None:
    """Writes an ONNX file, or raises and leaves `path` as it was."""
    if sum(getattr(x.get_value(borrow=True), "nbytes", 0) for x in model.parameters) > MAX_FILE_BYTES:
        raise UnsupportedError(
            "An ONNX file holds under 2 GB. Use onnx.save(to_onnx(...), path, save_as_external_data=True)."
        )
    proto, initializers = write_model(model)
    with replacing(path) as file:
        wire.write_with_tensors(file, proto, initializers)
