"""A model as C that builds with a C compiler alone. docs/models.md describes what is written.

It is the program that the C backend would run, as data for the same interpreter, with the same kernels and
routines. Only the host differs: host.c, in place of Python.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from graphc.backends.c.bytecode.encoded import Encoded
from graphc.backends.c.bytecode.encoding import encode
from graphc.compile.interface import In, close_graph
from graphc.compile.mode import FAST_RUN
from graphc.formats.atomic import replacing
from graphc.formats.model import Model, PathLike
from graphc.formats.standalone import interface, program
from graphc.formats.standalone.sources import Sources, banner
from graphc.graph.origin import blame
from graphc.graph.tensor import Tensor
from graphc.planner.pipeline import make_program
from graphc.planner.work import NodeOrigin
from graphc.rewrite import optimize


def write(directory: PathLike, model: Model, name: str) -> None:
    """Writes the files of `model`, whose names and symbols start with `name`."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError(f"The name is a letter and then up to 63 letters, digits or _, not {name!r}.")
    for variable in model.inputs + model.outputs + list(model.updates):
        if not isinstance(variable, Tensor):
            raise NotImplementedError(
                f"Exported C passes only dense tensors, but {variable} is {variable.type}."
            )
    # C cannot hold a sparse parameter. As a constant, it is folded into the tensors that are its parts.
    frozen = {x: x.type.make_constant(x.get_value()) for x in model.parameters if not isinstance(x, Tensor)}
    inputs = list(map(In, model.inputs))
    graph, shared, updated = close_graph(inputs, model.outputs, model.updates, frozen, False, True, "ignore")
    optimize(graph, FAST_RUN.optimizer)
    # The host stores the updates, so to the planner they are results.
    planned = make_program(graph)
    encodings = {
        width: encode(planned, graph, len(inputs), [], False, width) for width in program.VECTOR_WIDTHS
    }
    encoded = encodings[program.VECTOR_WIDTHS[0]]
    _refuse_what_needs_more_than_c(encoded)

    sources = Sources(name)
    routines = {key: sources.add_routine(*key) for key in encoded.functions if isinstance(key, tuple)}
    values = [variable.get_value(borrow=True) for variable in shared] + encoded.constants
    files: dict[str, Iterable[str]] = {
        f"{name}.h": [interface.header(name, model, bool(updated), sources.lapack)],
        f"{name}.c": [interface.entry(sources, model, updated)],
        f"{name}_weights.c": program.weights(sources, values),
    }
    for width, each in encodings.items():
        files[f"{name}_runtime/steps{width}.h"] = [program.steps(sources, each, routines)]
    _write_files(Path(directory), name, files | {path: [text] for path, text in sources.files.items()})


def _refuse_what_needs_more_than_c(encoded: Encoded) -> None:
    needs: dict[str, tuple[str, NodeOrigin]] = {}
    for function, origins in encoded.timed:
        key = None if function is None else encoded.functions[function]
        if key is None or (isinstance(key, tuple) and key[0] == "scipy"):
            needs |= {origin[0]: ("Python" if key is None else "SciPy", origin) for origin in origins}
    if needs:
        listed = ", ".join(f"{op} needs {what}" for op, (what, _) in needs.items())
        _, first = next(iter(needs.values()))
        raise NotImplementedError(f"Cannot export as standalone C: {listed}.{blame(*first)}")


def _write_files(directory: Path, name: str, files: dict[str, Iterable[str]]) -> None:
    first_line = banner(name).encode()

    def is_ours(path: Path) -> bool:
        with path.open("rb") as file:
            return file.readline() == first_line

    for path in (directory / path for path in files):
        if path.exists() and not (path.is_file() and is_ours(path)):
            raise FileExistsError(f"{path} is not from an export of {name}. Choose another name or folder.")
    (directory / f"{name}_runtime").mkdir(parents=True, exist_ok=True)
    for relative, parts in files.items():
        with replacing(directory / relative) as file:
            file.write(first_line)
            file.writelines(part.encode() for part in parts)
    # What an earlier export needed and this one does not would still be built by `cc *.c`.
    for path in [*directory.glob(f"{name}_*.c"), *directory.glob(f"{name}_runtime/*.h")]:
        if path.relative_to(directory).as_posix() not in files and path.is_file() and is_ours(path):
            path.unlink()
