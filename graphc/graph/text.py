"""Graphs as text: an indented tree of every node, and a formula."""

from __future__ import annotations

import string
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal, TextIO

from graphc.graph.basic import Apply, Variable
from graphc.graph.fgraph import Client, FunctionGraph
from graphc.graph.traversal import toposort

#: `debugprint` indents no further than this.
MAX_MARGIN = 400


def graph_of(item: object, caller: str) -> Variable | Apply | FunctionGraph:
    """What `caller` shows for `item`: for a compiled function its graph, and otherwise the item itself."""
    item = item.maker.fgraph if hasattr(item, "maker") else item
    if not isinstance(item, Variable | Apply | FunctionGraph):
        raise TypeError(f"{caller} takes variables, nodes, graphs and compiled functions, not {item!r}.")
    return item


def _letters(number: int) -> str:
    """A to Z, and then BA, BB and so on."""
    return (_letters(number // 26) if number >= 26 else "") + string.ascii_uppercase[number % 26]


class _Tree:
    """Makes the lines of `debugprint`, whose arguments these are."""

    def __init__(
        self, depth: int, print_type: bool, ids: str, stop_on_name: bool, print_clients: bool
    ) -> None:
        if ids not in ("CHAR", "int", "id", ""):
            raise ValueError(f"ids must be 'CHAR', 'int', 'id' or '', not {ids!r}.")
        self.depth, self.print_type, self.ids = depth, print_type, ids
        self.stop_on_name, self.print_clients = stop_on_name, print_clients
        self.done: dict[object, str] = {}
        self.used_ids: dict[object, str] = {}
        self.positions: dict[Apply, int] = {}
        self.clients: dict[Variable, Collection[Client]] = {}
        #: For each printed node that holds a graph: one of its outputs, and that graph.
        self.inner_graphs: list[tuple[Variable, FunctionGraph]] = []

    def roots(self, item: object) -> Sequence[Variable]:
        """The variables that printing `item` starts from."""
        graph = graph_of(item, "debugprint")
        if isinstance(graph, FunctionGraph):
            self.positions.update({node: position for position, node in enumerate(graph.toposort())})
            self.clients.update(graph.clients)
        return [graph] if isinstance(graph, Variable) else graph.outputs

    def label(self, item: Variable | Apply) -> str:
        if item not in self.used_ids:
            count = len(self.used_ids)
            mark = {"CHAR": _letters(count), "int": count, "id": id(item)}.get(self.ids)
            self.used_ids[item] = "" if mark is None else f"[id {mark}]"
        return self.used_ids[item]

    def line(self, x: Variable) -> str:
        node, kind = x.owner, f" <{x.type}>" if self.print_type else ""
        if node is None:
            return f"{x} {self.label(x)}{kind}"
        index = f".{x.index}" if len(node.outputs) > 1 else ""
        text = f"{node.op}{index} {self.label(node)}{kind} '{x.name or ''}'   {self.positions.get(node, '')}"
        if self.print_clients and len(self.clients.get(x, ())) > 1:
            readers = [r if r == "output" else (self.label(r), self.positions[r]) for r, _ in self.clients[x]]
            text += f" clients:{readers}"
        return text

    def lines(self, root: Variable, margin: str = "") -> Iterator[str]:
        pending = [(root, margin, margin, self.depth)] if self.depth else []
        while pending:
            x, margin, margin_below, depth = pending.pop()
            yield margin + self.line(x)
            node = x.owner
            if node is None or node in self.done:
                continue
            self.done[node] = self.label(node)
            if isinstance(inner := getattr(node.op, "inner_graph", None), FunctionGraph):
                self.inner_graphs.append((x, inner))
            # The text of a deep graph would otherwise grow as the square of its depth.
            if len(margin_below) > MAX_MARGIN:
                margin_below = "..." + margin_below[-MAX_MARGIN // 2 :]
            if depth != 1 and not (self.stop_on_name and x.name is not None):
                for from_last, operand in enumerate(reversed(node.inputs)):
                    # The bar ends at the last input.
                    bar = " |" if from_last else "  "
                    pending.append((operand, margin_below + " |", margin_below + bar, depth - 1))

    def all_lines(self, items: Sequence[object]) -> Iterator[str]:
        for root in [root for item in items for root in self.roots(item)]:
            yield from self.lines(root)
        if self.inner_graphs:
            yield from ("", "Inner graphs:")
        for output, graph in self.inner_graphs:
            yield from ("", self.line(output))
            for root in graph.outputs:
                yield from self.lines(root, " >")


def debugprint(
    obj: object,
    depth: int = -1,
    print_type: bool = False,
    file: TextIO | Literal["str"] | None = None,
    ids: str = "CHAR",
    stop_on_name: bool = False,
    done: dict[object, str] | None = None,
    print_storage: bool = False,
    print_clients: bool = False,
    used_ids: dict[object, str] | None = None,
) -> str | Any:
    """Prints a graph as a tree, with each node's inputs below it.

    A line shows the Op, an id and the variable's name. In a compiled graph, it also shows when the node runs.
    A node that appears twice has its inputs shown only the first time.

    Parameters
    ----------
    obj
        A variable, a node, a `FunctionGraph`, a compiled function, or a list of them.
    depth
        How many levels to print, or -1 for all.
    print_type
        Whether to show each variable's type.
    file
        An open file to write to, which is returned. None is stdout. With "str", the text is returned.
    ids
        How to label the nodes: "CHAR" by letters, "int" by numbers, "id" by address, or "" not at all.
    stop_on_name
        Whether to leave out what lies below a named variable.
    done, used_ids
        Pass the same two dicts to several calls, and each carries on from the one before.
    print_storage
        Not supported.
    print_clients
        Whether to list the readers of each variable that has several, in a compiled graph.

    Examples
    --------
    >>> x = T.dvector("x")
    >>> graphc.printing.debugprint(T.exp(x) * x)
    Elemwise{mul} [id A] ''
     |Elemwise{exp} [id B] ''
     | |x [id C]
     |x [id C]
    """
    if print_storage:
        raise NotImplementedError("print_storage is not supported: a function keeps no intermediate values.")
    tree = _Tree(depth, print_type, ids, stop_on_name, print_clients)
    tree.done = {} if done is None else done
    tree.used_ids = {} if used_ids is None else used_ids
    text = "".join(line + "\n" for line in tree.all_lines(obj if isinstance(obj, list | tuple) else [obj]))
    if file == "str":
        return text
    (sys.stdout if file is None else file).write(text)
    return file


#: A longer part of a formula gets a name: one that is used twice, and any other.
MAX_REPEATED_TEXT, MAX_NESTED_TEXT = 200, 10_000
#: The formula for an Op, by the name of its scalar operation or of its class. Others are written as calls.
_NOTATION = {
    "add": "({} + {})",
    "sub": "({} - {})",
    "mul": "({} * {})",
    "true_div": "({} / {})",
    "int_div": "({} // {})",
    "pow": "({} ** {})",
    "neg": "(-{})",
    "abs": "|{}|",
    "second": "fill({}, {})",
    "Dot": "({} \\dot {})",
}


def _formula(node: Apply, operands: list[str]) -> str:
    op = node.op
    if (order := getattr(op, "new_order", None)) is not None:
        axes = tuple(range(node.inputs[0].ndim))
        if order == ("x",) * (len(order) - len(axes)) + axes:
            return operands[0]
        if order == axes[::-1]:
            return f"{operands[0]}.T"
    name = str(op.scalar_op) if hasattr(op, "scalar_op") else type(op).__name__
    if name in _NOTATION and _NOTATION[name].count("{}") == len(operands):
        return _NOTATION[name].format(*operands)
    return f"{name.removeprefix('cast_') if hasattr(op, 'scalar_op') else op}({', '.join(operands)})"


def pprint(variable: Variable) -> str:
    """The formula for a variable, as a string.

    A long part that is used twice gets a name, and a line of its own before the formula.

    Examples
    --------
    >>> x, y = T.dvectors("x", "y")
    >>> graphc.pprint(T.exp(x) + x * y)
    '(exp(x) + (x * y))'
    """
    if not isinstance(variable, Variable):
        raise TypeError(f"pprint takes a variable, not {variable!r}. debugprint takes whole functions.")
    nodes, texts, lines = toposort([variable]), dict[Variable, str](), list[str]()
    uses = Counter(x.owner for node in nodes for x in node.inputs)
    for node in nodes:
        text = _formula(node, [texts.get(x) or str(x) for x in node.inputs])
        if len(text) > (MAX_REPEATED_TEXT if uses[node] > 1 else MAX_NESTED_TEXT) and uses[node]:
            lines.append(f"%{len(lines)} = {text}")
            text = f"%{len(lines) - 1}"
        texts.update({y: f"{text}.{y.index}" if len(node.outputs) > 1 else text for y in node.outputs})
    return "\n".join([*lines, texts.get(variable) or str(variable)])
