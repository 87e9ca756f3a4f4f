"""Turns an ONNX model into a graph, node by node."""

import functools
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from graphc.formats.model import Model, ModelFileError, require_bounded_expansion
from graphc.formats.onnx.errors import UnsupportedError
from graphc.formats.onnx.extents import Extents
from graphc.formats.onnx.limits import MAX_DEPTH, ConstantFolder
from graphc.formats.onnx.operators import OPERATORS, Node, attribute_names
from graphc.formats.onnx.tensors import ELEMENT_TYPES, TensorReader, type_of
from graphc.graph.basic import Constant, as_list
from graphc.graph.dtypes import float_dtypes
from graphc.graph.origin import extend_message
from graphc.graph.shared import shared
from graphc.graph.tensor import Tensor
from graphc.ops.convert import constant

OLDEST_OPSET = 7
#: The name under which graphc signs its exports.
PRODUCER = "graphc"
#: A result of constants is computed at once if it has at most this many elements, since shapes may need it.
_FOLDED_SIZE = 64


@dataclass(frozen=True)
class _Scope:
    """What the nodes of one graph or function see."""

    opsets: Mapping[str, int]
    values: ChainMap[str, Any] = field(default_factory=ChainMap)
    #: The attributes of the call, within a function.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    depth: int = 0

    def value(self, name: str) -> Tensor | None:
        if name and name not in self.values:
            raise ModelFileError(f"The value {name!r} is read before any node computes it.")
        return self.values.get(name) if name else None


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in owner.opset_import}


def _schema(node: onnx.NodeProto, opsets: Mapping[str, int]) -> Any:
    """The definition of a standard operator, or None."""
    domain = _domain(node.domain)
    is_defined = domain in opsets and onnx.defs.has(node.op_type, opsets[domain], domain)
    return onnx.defs.get_schema(node.op_type, opsets[domain], domain) if is_defined else None


def _oldest_version(name: str) -> int:
    """The first version of an operator that its row covers."""
    return onnx.defs.get_schema(name, OLDEST_OPSET).since_version if onnx.defs.has(name, OLDEST_OPSET) else 0


def _row(node: onnx.NodeProto) -> Any:
    return None if _domain(node.domain) else OPERATORS.get(node.op_type)


def _all_nodes(nodes: Sequence[Any]) -> Iterator[Any]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g.node)


def _require_shallow(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ModelFileError(f"Functions and subgraphs nest more than {MAX_DEPTH} deep.")


def real_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs of an ONNX graph, without those that an initializer fills."""
    filled = {t.name for t in graph.initializer} | {t.values.name for t in graph.sparse_initializer}
    return [value for value in graph.input if value.name not in filled]


class Reader:
    """Imports one model. External data lies under `folders`: see `TensorReader`."""

    def __init__(self, model: onnx.ModelProto, folders: Sequence[Path] = ()) -> None:
        self.proto, self.extents, self._array_of = model, Extents(), TensorReader(folders)
        self._node_count = sum(1 for owner in [model.graph, *model.functions] for _ in _all_nodes(owner.node))
        self._fold = ConstantFolder(self._node_count)
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    def model(self, given: Mapping[str, Any] | None = None) -> Model:
        """The graph. `given` has a variable or a constant for the inputs that are not to be as declared."""
        if not self.proto.HasField("graph") or not self.proto.opset_import:
            raise ModelFileError("This is no ONNX model: it has no graph, or names no operator set.")
        self._check_operators()
        require_bounded_expansion(self._expanded_count(self.proto.graph.node, {}, 0), self._node_count)
        values = dict(given or {})
        for declared in real_inputs(self.proto.graph):
            if declared.name not in values:
                x = values[declared.name] = type_of(declared)(declared.name)
                self.extents.add_input(x, [axis.dim_param for axis in declared.type.tensor_type.shape.dim])
        order = [values[declared.name] for declared in self.proto.graph.input if declared.name in values]
        outputs = self._graph(self.proto.graph, _Scope(_opsets(self.proto)), values)
        for y, declared in zip(outputs, self.proto.graph.output):
            if not isinstance(y, Tensor):
                raise UnsupportedError(f"The output {declared.name!r} is no tensor.")
            if y.owner is not None or y.name is None:
                y.name = declared.name
        return Model([x for x in order if not isinstance(x, Constant)], outputs)

    def _check_operators(self) -> None:
        """Names in one error all the operators that are neither in the table nor defined by a function."""
        opsets, newest = _opsets(self.proto), onnx.defs.onnx_opset_version()
        if opsets.get("", newest) > newest:
            raise UnsupportedError(f"The package onnx knows {newest} opsets, not {opsets['']}. Upgrade it.")
        missing, pending, called = set(), [(self.proto.graph.node, opsets)], set()
        while pending:
            nodes, opsets = pending.pop()
            for node in _all_nodes(nodes):
                key, schema = (node.domain, node.op_type, node.overload), _schema(node, opsets)
                if key in self._functions:
                    if key not in called:
                        called.add(key)
                        pending.append((self._functions[key].node, _opsets(self._functions[key])))
                elif not schema or not (
                    _row(node) or schema.has_function or schema.has_context_dependent_function
                ):
                    missing.add(f"{node.domain}.{node.op_type}" if _domain(node.domain) else node.op_type)
                elif not schema.domain and schema.since_version < _oldest_version(node.op_type):
                    missing.add(f"{node.op_type} before opset {OLDEST_OPSET} (use onnx.version_converter)")
        if missing:
            raise UnsupportedError(f"These ONNX operators are not supported: {', '.join(sorted(missing))}.")

    def _expanded_count(self, nodes: Sequence[onnx.NodeProto], known: dict[object, int], depth: int) -> int:
        """The number of nodes once each call of a function is replaced by its body."""
        _require_shallow(depth)
        count = 0
        for node in _all_nodes(nodes):
            key = node.domain, node.op_type, node.overload
            if key in self._functions and key not in known:
                known[key] = self._expanded_count(self._functions[key].node, known, depth + 1)
            count += 1 + known.get(key, 0)
        return count

    def _graph(self, graph: onnx.GraphProto, outer: _Scope, inputs: Mapping[str, Any]) -> list[Tensor]:
        stored = [(t.name, t) for t in graph.initializer]
        stored += [(t.values.name, t) for t in graph.sparse_initializer]
        values = {name: self._initializer(name, tensor) for name, tensor in stored} | dict(inputs)
        scope = replace(outer, values=outer.values.new_child(values), depth=outer.depth + 1)
        return self._run(graph.node, scope, [value.name for value in graph.output])

    def _subgraph(self, scope: _Scope, graph: onnx.GraphProto, *inputs: Tensor) -> list[Tensor]:
        names = [value.name for value in graph.input]
        return self._graph(graph, scope, dict(zip(names, inputs, strict=True)))

    def _initializer(self, name: str, tensor: onnx.TensorProto) -> Tensor:
        """Weights become parameters. Other exporters also store exponents and epsilons, as scalars."""
        value = self._array_of(tensor)
        if self.proto.producer_name == PRODUCER or (value.dtype.name in float_dtypes and value.ndim):
            return shared(value, name, borrow=value.flags.writeable, shape=value.shape)
        return constant(value, name)

    def _run(self, nodes: Sequence[onnx.NodeProto], scope: _Scope, outputs: Sequence[str]) -> list[Any]:
        _require_shallow(scope.depth)
        for node in nodes:
            try:
                results = self._apply(node, scope)
                wanted = {name: position for position, name in enumerate(node.output) if name}
                if max(wanted.values(), default=-1) >= len(results):
                    raise UnsupportedError(f"Only the first {len(results)} output(s) are supported.")
            except Exception as error:
                extend_message(error, f"\nIn the ONNX node {node.op_type} {node.name or [*node.output]!r}.")
                raise
            scope.values.update({name: results[position] for name, position in wanted.items()})
        return [scope.value(name) for name in outputs]

    def _apply(self, node: onnx.NodeProto, scope: _Scope) -> list[Tensor]:
        inputs, attributes = [scope.value(name) for name in node.input], _attributes(node, scope)
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
            return self._inline(function, node, scope, inputs, defaults | attributes)
        if (schema := _schema(node, scope.opsets)) is None:
            raise UnsupportedError(f"The ONNX operator {node.op_type} is not supported.")
        defaults = {name: a.default_value for name, a in schema.attributes.items() if a.default_value.type}
        if (row := _row(node)) is None:
            function = _standard_function(schema, node, inputs, attributes)
            return self._inline(function, node, scope, inputs, defaults | attributes)
        options = {name.lower(): self._option(a, scope) for name, a in (defaults | attributes).items()}
        if unknown := options.keys() - attribute_names(row):
            raise UnsupportedError(f"The attributes {sorted(unknown)} are not supported.")
        site = Node(schema.since_version, [bool(name) for name in node.output], self.extents, self._fold)
        results = row(site, *inputs, **options)
        is_fixed = not any(map(callable, options.values())) and all(
            x is None or isinstance(x, Constant) for x in inputs
        )
        return [self._settled(y, is_fixed) for y in as_list(results)]

    def _settled(self, y: Tensor, is_fixed: bool) -> Tensor:
        if not isinstance(y, Tensor):
            return y
        y = self.extents.settled(y)
        if is_fixed and y.owner and self.extents.array(y).size.value in range(_FOLDED_SIZE + 1):
            try:
                return constant(self._fold([], y, []))
            except (IndexError, ValueError):
                pass  # The node may lie in a branch that never runs. If it does run, it raises then.
        return y

    def _option(self, attribute: onnx.AttributeProto, scope: _Scope) -> Any:
        """An attribute in Python. A graph becomes a function from its inputs to its outputs."""
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return functools.partial(self._subgraph, scope, value)
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return self._array_of(value)
        if attribute.type == attribute.STRINGS:
            return [text.decode() for text in value]
        return value.decode() if isinstance(value, bytes) else value

    def _inline(
        self,
        function: onnx.FunctionProto,
        node: onnx.NodeProto,
        outer: _Scope,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, Any],
    ) -> list[Tensor]:
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs))
        scope = _Scope({**outer.opsets, **_opsets(function)}, ChainMap(values), attributes, outer.depth + 1)
        outputs = [inner if name else "" for inner, name in zip(function.output, node.output)]
        return self._run(function.node, scope, outputs)


def _attributes(node: onnx.NodeProto, scope: _Scope) -> dict[str, Any]:
    """The node's attributes by name, with references to those of the enclosing call resolved."""
    found = {a.name: scope.attributes.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute}
    return {name: attribute for name, attribute in found.items() if attribute is not None}


def _standard_function(
    schema: Any,
    node: onnx.NodeProto,
    inputs: Sequence[Tensor | None],
    attributes: Mapping[str, Any],
) -> onnx.FunctionProto:
    """ONNX's own definition of an operator by simpler ones."""
    versions = schema.function_opset_versions or schema.context_dependent_function_opset_versions
    if not versions:
        raise UnsupportedError(f"The ONNX operator {node.op_type} is not supported.")
    if schema.function_opset_versions:
        text = schema.get_function_with_opset_version(max(versions))
    else:
        call = helper.make_node(node.op_type, node.input, node.output, domain=node.domain)
        for name, attribute in attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        types = [
            onnx.TypeProto()
            if x is None
            else helper.make_tensor_type_proto(ELEMENT_TYPES[x.dtype], x.type.shape)
            for x in inputs
        ]
        text = schema.get_context_dependent_function_with_opset_version(
            max(versions), call.SerializeToString(), [type.SerializeToString() for type in types]
        )
    if not text:
        raise UnsupportedError(f"ONNX does not define {node.op_type} for these types and attributes.")
    return onnx.FunctionProto.FromString(text)
