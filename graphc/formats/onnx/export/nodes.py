"""Collects ONNX nodes, in nested graphs, and only in dtypes that ONNX Runtime has kernels for."""

import contextlib
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from graphc.formats.onnx.tensors import ELEMENT_TYPES
from graphc.graph.dtypes import float_dtypes, int_dtypes, real_dtypes

_REALS = ("float32", "float64")
_WIDE = ("int32", "int64", *_REALS)
_ORDERED = ("int8", "uint8", *_WIDE)
#: The dtypes of the operators that lack some. The others are computed as int64 or float32.
_DTYPES = {
    "Neg": (*int_dtypes, *_REALS),
    **dict.fromkeys(["Max", "Min", "Clip", "Pad"], (*_ORDERED, "uint32", "uint64")),
    **dict.fromkeys(["Where", "ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK"], _ORDERED),
    **dict.fromkeys(["ReduceSum", "ReduceProd", "CumSum", "MatMul", "ScatterElements"], _WIDE),
}
_COMPARING = ("ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK")
#: The position of the operands that hold data, where those are not all.
_DATA: dict[str, Sequence[int]] = {"Where": (1, 2), "ScatterElements": (0, 2)}
_DATA |= dict.fromkeys([*_COMPARING, "CumSum", "ReduceSum", "ReduceProd", "Pad"], (0,))


class Value(NamedTuple):
    """A tensor of the ONNX graph."""

    name: str
    dtype: str
    ndim: int

    def declared(self, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        """Its `ValueInfoProto`."""
        shape = [None] * self.ndim if shape is None else shape
        return helper.make_tensor_value_info(self.name, ELEMENT_TYPES[self.dtype], shape)


@dataclass
class _Node:
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass
class Graph:
    """The nodes of the model, of a loop's body or of a branch."""

    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    nodes: list[_Node] = field(default_factory=list)

    def prune(self) -> set[str]:
        """Drops the nodes that no output needs, and gives the names of all the values that are read."""
        needed, kept = {value.name for value in self.outputs}, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(
                    node.inputs, *[x.prune() for x in node.attributes.values() if isinstance(x, Graph)]
                )
        self.nodes = kept[::-1]
        return needed

    def protos(self) -> list[onnx.NodeProto]:
        """A `NodeProto` for each node."""
        return [
            helper.make_node(
                n.operator, n.inputs, n.outputs, **{k: _attribute(k, x) for k, x in n.attributes.items()}
            )
            for n in self.nodes
        ]


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, Graph):
        inputs, outputs = ([x.declared() for x in side] for side in (value.inputs, value.outputs))
        return helper.make_graph(value.protos(), name, inputs, outputs)
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value


class Nodes:
    """Adds nodes to the current graph. A node that it or an enclosing graph has already is reused."""

    def __init__(self) -> None:
        self.graph = Graph()
        #: For each value that cannot be computed: the Op that is to blame.
        self.missing: dict[str, str] = {}
        #: The Op that is being written.
        self.culprit = ""
        #: The values that are, or are computed from, a stored array with a NaN or an infinity.
        self.not_finite: set[Value] = set()
        self._counts: dict[str, int] = {}
        self._made: ChainMap[Any, list[Value]] = ChainMap()

    def fresh(self, stem: str, dtype: str, ndim: int) -> Value:
        """A value with a name of its own: `stem`, or that with a number."""
        name = stem
        while name in self._counts:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 0
        return Value(name, dtype, ndim)

    def lacking(self, dtype: str, ndim: int) -> Value:
        """A value that ONNX cannot compute. That is an error only if an output needs it."""
        value = self.fresh("missing", dtype, ndim)
        self.missing[value.name] = self.culprit
        return value

    @contextlib.contextmanager
    def subgraph(self) -> Iterator[Graph]:
        """Within the `with` block, nodes go into a new graph."""
        outer, self.graph, self._made = self.graph, Graph(), self._made.new_child()
        try:
            yield self.graph
        finally:
            self.graph, self._made = outer, self._made.parents

    def several(
        self, operator: str, inputs: Sequence[Value], types: Sequence[tuple[str, int]], **attributes: Any
    ) -> list[Value]:
        """The outputs of a node, which have these dtypes and ranks."""
        key = (operator, *inputs, *[(name, _hashable(x)) for name, x in attributes.items()])
        if key not in self._made:
            outputs = self._made[key] = [self.fresh(operator, *type) for type in types]
            self.graph.nodes.append(
                _Node(operator, [x.name for x in inputs], [y.name for y in outputs], attributes)
            )
            if not self.not_finite.isdisjoint(inputs):
                self.not_finite.update(outputs)
        return self._made[key]

    def stored(self, x: Value, data: np.ndarray) -> Value:
        """Notes that the file holds `data` for `x`, and returns `x`."""
        # The extremes tell, and need no second array.
        if data.size and not np.isfinite([data.min(), data.max()]).all():
            self.not_finite.add(x)
        return x

    def copy(self, x: Value, into: Value | None = None) -> Value:
        """`x` under another name. Each output of a graph must be a value of its own."""
        into = into or self.fresh("result", x.dtype, x.ndim)
        self.graph.nodes.append(_Node("Identity", [x.name], [into.name], {}))
        return into

    def __call__(
        self,
        operator: str,
        *inputs: Value,
        dtype: str | None = None,
        ndim: int | None = None,
        **attributes: Any,
    ) -> Value:
        """The output of a node. By default it has the dtype of its data, and the greatest rank of that."""
        data = _DATA.get(operator, range(len(inputs)))
        own = inputs[data[0]].dtype
        ndim = max(x.ndim for x in inputs) if ndim is None else ndim
        if own in _DTYPES.get(operator, real_dtypes):
            return self.several(operator, inputs, [(dtype or own, ndim)], **attributes)[0]
        widened = [self.widened(x, operator) if i in data else x for i, x in enumerate(inputs)]
        result = self(operator, *widened, dtype=dtype, ndim=ndim, **attributes)
        return result if dtype else self.cast(self._unsigned_order(result, own, operator), own)

    def widened(self, x: Value, operator: str) -> Value:
        """`x` in a dtype that `operator` takes."""
        if x.dtype in _DTYPES[operator]:
            return x
        if x.dtype == "bool" and "uint8" in _DTYPES[operator]:
            return self.cast(x, "uint8")
        wide = self.cast(x, "float32" if x.dtype in float_dtypes else "int64")
        return self._unsigned_order(wide, x.dtype, operator)

    def _unsigned_order(self, x: Value, dtype: str, operator: str) -> Value:
        """With its top bit flipped, a uint64 keeps its order as an int64."""
        if dtype == "uint64" and operator in _COMPARING:
            return self("BitwiseXor", x, self.constant(-(2**63)))
        return x

    def constant(self, value: Any, dtype: str = "int64") -> Value:
        """A constant tensor."""
        array = np.asarray(value, dtype)
        return self.stored(self.several("Constant", [], [(dtype, array.ndim)], value=array)[0], array)

    def cast(self, x: Value, dtype: str) -> Value:
        """`x` converted to `dtype`."""
        return x if x.dtype == dtype else self("Cast", x, dtype=dtype, to=ELEMENT_TYPES[dtype])

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        """`x` with its axes in this order."""
        return x if list(order) == sorted(order) else self("Transpose", x, perm=list(order))

    def squeeze(self, x: Value, axes: Sequence[int]) -> Value:
        """`x` without these axes."""
        return self("Squeeze", x, self.constant(axes), ndim=x.ndim - len(axes)) if axes else x

    def unsqueeze(self, x: Value, axes: Sequence[int]) -> Value:
        """`x` with new axes at these positions of the result."""
        return self("Unsqueeze", x, self.constant(list(axes)), ndim=x.ndim + len(axes)) if axes else x

    def flatten(self, x: Value) -> Value:
        """The vector of the elements of `x`."""
        return x if x.ndim == 1 else self("Reshape", x, self.constant([-1]), ndim=1)

    def gather(self, x: Value, indices: Value, axis: int = 0) -> Value:
        """`x` with `axis` replaced by the axes of `indices`."""
        return self("Gather", x, indices, ndim=x.ndim - 1 + indices.ndim, axis=axis)

    def reduce(self, combiner: str, x: Value, axes: Sequence[int]) -> Value:
        """Combines the elements along `axes` with "add", "mul", "max" or "min"."""
        operator = {"add": "ReduceSum", "mul": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}[combiner]
        if not axes:
            return x
        result = self(operator, x, self.constant(list(axes)), ndim=x.ndim - len(axes), keepdims=0)
        if combiner in ("max", "min") and x.dtype in float_dtypes:
            # ONNX leaves it open whether a NaN wins.
            return self(
                "Where", self.reduce("max", self.is_nan(x), axes), self.constant(np.nan, x.dtype), result
            )
        return result

    def is_nan(self, x: Value) -> Value:
        """Where the floats `x` are NaN."""
        return self("IsNaN", x, dtype="bool")


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.tobytes()
    return id(value) if isinstance(value, Graph) else tuple(value) if isinstance(value, list) else value
