"""A model as text for people."""

import collections
import math
from collections.abc import Iterator, Sequence

from graphc.formats.model import Model
from graphc.graph.basic import Variable
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.loops.body import GraphOp
from graphc.ops.elemwise.composite import Composite
from graphc.ops.elemwise.op import Elemwise


def printable(text: str) -> str:
    """`text` with escapes for control characters, and for all else that cannot be printed."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def describe_type(variable: Tensor, shape: Sequence[int | None] | None = None) -> str:
    """Such as "float32 (?, 3)", where ? is a free length."""
    shape = getattr(variable.type, "shape", (None, None)) if shape is None else shape
    lengths = ", ".join("?" if length is None else str(length) for length in shape)
    return f"{variable.dtype} ({lengths}) {getattr(variable.type, 'format', '')}".strip()


def summary(model: Model) -> str:
    """The inputs, the outputs, the parameters, and how often each operator occurs."""
    parameters = model.parameters
    defaults = {x: x.default_update for x in parameters if hasattr(x, "default_update")}
    updates = defaults | model.updates
    shapes = {x.container: x.get_value(borrow=True).shape for x in parameters}
    counts = _operators([*model.outputs, *updates.values()], model.inputs)
    total = sum(map(math.prod, shapes.values()))
    sections = {
        "inputs": [(_name(x, i), describe_type(x)) for i, x in enumerate(model.inputs)],
        "outputs": [(_name(y, i), describe_type(y)) for i, y in enumerate(model.outputs)],
        f"parameters ({total:,} values)": [
            (_name(x, i), describe_type(x, shapes[x.container]) + (", updated" if x in updates else ""))
            for i, x in enumerate(parameters)
        ],
        f"operators ({counts.total():,} nodes)": [
            (name, f"{count:,}") for name, count in counts.most_common()
        ],
    }
    return "\n".join(line for title, rows in sections.items() for line in _section(title, rows))


def _name(variable: Variable, position: int) -> str:
    return printable(variable.name or f"#{position}")


def _section(title: str, rows: list[tuple[str, str]]) -> Iterator[str]:
    yield title
    width = min(max([len(name) for name, _ in rows], default=0), 60)
    yield from (f"  {name:{width}}  {text}" for name, text in rows)


def _operators(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> collections.Counter[str]:
    """Counts the nodes by operator. Those of a body count once, however often it is used."""
    counts: collections.Counter[str] = collections.Counter()
    nodes, seen = toposort(outputs, inputs), set()
    for node in nodes:
        op = node.op
        if type(op) is Elemwise and not isinstance(op.scalar_op, Composite):
            counts[op.scalar_op.name] += 1
        else:
            counts[type(op).__name__.rstrip("_")] += 1
        if isinstance(op, GraphOp) and id(op) not in seen:
            seen.add(id(op))
            nodes += [inner for body in op.bodies for inner in body.nodes]
    return counts
