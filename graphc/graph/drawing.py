"""Graphs as pictures, through Graphviz."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

from graphc.graph.basic import Constant, Variable
from graphc.graph.shared import SharedVariable
from graphc.graph.text import graph_of
from graphc.graph.traversal import toposort

#: A notebook shows a larger graph as text, since Graphviz would take long and nobody could read the result.
MAX_NOTEBOOK_NODES = 150
_INPUT, _SHARED, _OUTPUT = "#b7e4c7", "#a9def9", "#ffd6a5"


def _roots(item: object) -> Sequence[Variable]:
    if isinstance(item, list | tuple):
        return [root for member in item for root in _roots(member)]
    graph = graph_of(item, "pydotprint")
    return [graph] if isinstance(graph, Variable) else graph.outputs


def _quoted(text: str, max_length: int) -> str:
    text = text if len(text) <= max_length else text[: max(max_length - 3, 0)] + "..."
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def _color(x: Variable) -> str:
    """The colour of a variable that is no output."""
    if x.owner is not None or isinstance(x, Constant):
        return "white"
    return _SHARED if isinstance(x, SharedVariable) else _INPUT


def _dot_lines(roots: Sequence[Variable], max_length: int, with_types: bool) -> Iterator[str]:
    """Nodes are ellipses. A variable gets a box if it is an input, is an output or has a name."""
    nodes, ids = toposort(roots), {}
    yield 'digraph { node [fontname="sans-serif", fontsize=10]; edge [fontname="sans-serif", fontsize=8];'
    for number, node in enumerate(nodes):
        ids[node] = f"n{number}"
        yield f"{ids[node]} [label={_quoted(str(node.op), max_length)}];"
    sources: dict[Variable, str] = {}
    outputs = set(roots)
    for x in dict.fromkeys([*[x for node in nodes for x in node.inputs], *roots]):
        if x.owner is not None and x.name is None and x not in outputs:
            sources[x] = ids[x.owner]
            continue
        sources[x] = f"v{len(sources)}"
        color = _OUTPUT if x in outputs else _color(x)
        name = x.name or (str(x) if x.owner is None else "")
        label = f"{name} {x.type}".strip() if not name or (with_types and x.name) else name
        label = _quoted(label, max_length)
        yield f'{sources[x]} [label={label}, shape=box, style=filled, fillcolor="{color}"];'
        if x.owner is not None:
            yield f"{ids[x.owner]} -> {sources[x]};"
    for node in nodes:
        for position, x in enumerate(node.inputs):
            label = f" [label={position}]" if len(node.inputs) > 1 else ""
            yield f"{sources[x]} -> {ids[node]}{label};"
    yield "}"


def _rendered(text: str, format: str) -> bytes:
    if format in ("dot", "gv"):
        return text.encode()
    if not format.isalnum():
        raise ValueError(f"{format!r} is no format of Graphviz. Use one such as png, svg or pdf.")
    if (program := shutil.which("dot")) is None:
        raise RuntimeError("Drawing needs Graphviz's program dot. Install graphviz, or ask for format='dot'.")
    done = subprocess.run([program, f"-T{format}"], input=text.encode(), capture_output=True)
    if done.returncode:
        raise RuntimeError(f"Graphviz failed: {done.stderr.decode(errors='replace')}")
    return done.stdout


def pydotprint(
    fct: object,
    outfile: str | PathLike[str] | None = None,
    compact: bool = True,
    format: str | None = None,
    with_ids: bool = False,
    high_contrast: bool = True,
    cond_highlight: object = None,
    colorCodes: object = None,
    max_label_size: int = 70,
    scan_graphs: bool = False,
    var_with_name_simple: bool = False,
    print_output_file: bool = True,
    return_image: bool = False,
) -> bytes | None:
    """Draws a graph with Graphviz. A loop is one node.

    Theano's options for colours and layout are accepted, and have no effect.

    Parameters
    ----------
    fct
        A variable, a node, a `FunctionGraph`, a compiled function, or a list of them.
    outfile
        The path of the picture, by default "graph". It gets the format's suffix.
    format
        One of Graphviz's formats: by default the file's suffix, or else "png". "dot" needs no Graphviz.
    max_label_size
        Longer labels are cut to this many characters.
    var_with_name_simple
        Whether to leave out the types of named variables.
    return_image
        Whether to return the picture's bytes, and write no file.

    Examples
    --------
    >>> graphc.printing.pydotprint(T.exp(T.dvector("x")), "exp.dot")
    Wrote exp.dot
    """
    format = format or Path(outfile or "").suffix[1:] or "png"
    lines = _dot_lines(_roots(fct), max_label_size, not var_with_name_simple)
    picture = _rendered("\n".join(lines) + "\n", format)
    if return_image:
        return picture
    path = Path(outfile or "graph")
    path = path if path.suffix == f".{format}" else path.with_name(f"{path.name}.{format}")
    path.write_bytes(picture)
    if print_output_file:
        print(f"Wrote {path}")
    return None


def notebook_picture(item: object) -> str | None:
    """The SVG that a notebook shows for `item`. None, for text, if it is large or Graphviz is missing."""
    if not 0 < len(toposort(_roots(item))) <= MAX_NOTEBOOK_NODES or shutil.which("dot") is None:
        return None
    return (pydotprint(item, format="svg", var_with_name_simple=True, return_image=True) or b"").decode()
