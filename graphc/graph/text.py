"""Graphs as text: an indented tree of every node, and a formula."""

import string
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from graphc.graph.basic import Apply, Variable
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.traversal import toposort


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
        self.done: dict[Any, str] = {}
        self.used_ids: dict[Any, str] = {}
        self.positions: dict[Apply, int] = {}
        self.clients: dict[Variable, Any] = {}
        #: An output of each printed node that holds a graph.
        self.holders: list[Variable] = []

    def roots(self, item: Any) -> Sequence[Variable]:
        """The variables that printing `item` starts from."""
        item = item.maker.fgraph if hasattr(item, "maker") else item
        if isinstance(item, FunctionGraph):
            self.positions.update({node: position for position, node in enumerate(item.toposort())})
            self.clients.update(item.clients)
        if isinstance(item, FunctionGraph | Apply):
            return item.outputs
        if not isinstance(item, Variable):
            raise TypeError(
                f"debugprint takes variables, nodes, graphs and compiled functions, not {item!r}."
            )
        return [item]

    def label(self, item: Any) -> str:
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
            x, own, below, depth = pending.pop()
            yield own + self.line(x)
            node = x.owner
            if node is None or node in self.done:
                continue
            self.done[node] = self.label(node)
            if isinstance(getattr(node.op, "inner_graph", None), FunctionGraph):
                self.holders.append(x)
            if depth != 1 and not (self.stop_on_name and x.name is not None):
                for rank, operand in enumerate(reversed(node.inputs)):
                    pending.append((operand, below + " |", below + (" |" if rank else "  "), depth - 1))

    def all_lines(self, items: Sequence[Any]) -> Iterator[str]:
        for root in [root for item in items for root in self.roots(item)]:
            yield from self.lines(root)
        if self.holders:
            yield from ("", "Inner graphs:")
        for holder in self.holders:
            yield from ("", self.line(holder))
            for root in holder.owner.op.inner_graph.outputs:
                yield from self.lines(root, " >")


def debugprint(
    obj: Any,
    depth: int = -1,
    print_type: bool = False,
    file: Any = None,
    ids: str = "CHAR",
    stop_on_name: bool = False,
    done: dict[Any, str] | None = None,
    print_storage: bool = False,
    print_clients: bool = False,
    used_ids: dict[Any, str] | None = None,
) -> Any:
    """Prints a variable, a node, a `FunctionGraph`, a compiled function or a list of them, as a tree.

    A line shows the Op, an id, the variable's name and, in a compiled graph, when the node runs. A node's
    inputs are shown below its first line only, down to `depth` levels, and with `stop_on_name` not below a
    named variable. `ids` is "CHAR", "int", "id" or "". `print_clients` lists the readers of each variable
    of a compiled graph that has several. Pass the same dicts as `done` and `used_ids` to carry on from an
    earlier call. `file` is None for stdout, or an open file, which is returned; "str" returns the text.
    """
    if print_storage:
        raise NotImplementedError("print_storage is not supported: a function keeps no intermediate values.")
    tree = _Tree(depth, print_type, ids, stop_on_name, print_clients)
    tree.done, tree.used_ids = ({} if given is None else given for given in (done, used_ids))
    text = "".join(line + "\n" for line in tree.all_lines(obj if isinstance(obj, list | tuple) else [obj]))
    if file == "str":
        return text
    (sys.stdout if file is None else file).write(text)
    return file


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
    """The formula for a variable, such as `(exp(x) + y)`. A part that is used twice is written twice."""
    if not isinstance(variable, Variable):
        raise TypeError(f"pprint takes a variable, not {variable!r}. debugprint takes whole functions.")
    texts: dict[Variable, str] = {}
    for node in toposort([variable]):
        text = _formula(node, [texts.get(x) or str(x) for x in node.inputs])
        texts.update({y: text + f".{y.index}" * (len(node.outputs) > 1) for y in node.outputs})
    return texts.get(variable) or str(variable)
