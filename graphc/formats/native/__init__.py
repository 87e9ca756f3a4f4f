"""graphc's own model files: a zip of one JSON graph and `.npy` arrays. docs/models.md describes them."""

import os

from graphc.formats.atomic import replacing
from graphc.formats.model import Model, ModelFileError, PathLike
from graphc.formats.native.archive import Archive, write_archive
from graphc.formats.native.reader import read_model
from graphc.formats.native.writer import describe_model


def write(path: PathLike, model: Model) -> None:
    """Saves `model`. What could not be loaded again raises an error, and no file is written."""
    description, arrays = describe_model(model)
    try:
        read_model(description, arrays.__getitem__)
    except ModelFileError as error:
        raise ValueError(f"Cannot save a graph that would not load again: {error}") from error
    with replacing(path) as file:
        write_archive(file, description, arrays)


def read(path: PathLike) -> Model:
    """Loads a model. Nothing in the file is trusted."""
    with open(path, "rb") as file:
        try:
            archive = Archive(file)
            return read_model(archive.description(), archive.array)
        except ModelFileError as error:
            raise ModelFileError(f"Cannot load {os.fsdecode(path)}: {error}") from error.__cause__
