"""Turns a model into an `onnx.ModelProto`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from graphc.compile.interface import In, close_graph
from graphc.compile.mode import FAST_RUN
from graphc.formats.model import Model
from graphc.formats.onnx.errors import UnsupportedError
from graphc.formats.onnx.export.builder import OnnxBuilder
from graphc.formats.onnx.reading import PRODUCER
from graphc.graph.tensor import Tensor
from graphc.ir import Array, Expr
from graphc.ops.convert import is_complex
from graphc.rewrite import optimize

#: The opset of an export, and the version of the file format that came with it.
OPSET, _IR_VERSION = 22, 10


def write_model(model: Model) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The model in ONNX, and apart from it the initializers, which may be large.

    It is rewritten first, as for compiling, so that stable forms carry over.
    """
    declared = [In(x) for x in model.inputs]
    fgraph, shared, updated = close_graph(declared, model.outputs, model.updates, None, False, True, "ignore")
    if others := [x for x in model.inputs + shared + model.outputs if not isinstance(x, Tensor)]:
        raise UnsupportedError(f"ONNX takes only dense tensors, but {others[0]} is a {others[0].type}.")
    if complexes := [x for x in model.inputs + shared + model.outputs if is_complex(x)]:
        raise UnsupportedError(
            f"ONNX computes only with reals, but {complexes[0]} is complex. Pass its parts."
        )
    optimize(fgraph, FAST_RUN.excluding("fusion").optimizer)

    b = OnnxBuilder()
    emit, values = b.nodes, [x.get_value(borrow=True) for x in shared]
    inputs = [emit.fresh(x.name or f"input{i}", x.dtype, x.ndim) for i, x in enumerate(model.inputs)]
    outputs = [emit.fresh(y.name or f"output{i}", y.dtype, y.ndim) for i, y in enumerate(model.outputs)]
    weights = [
        emit.stored(emit.fresh(x.name or "parameter", value.dtype.name, value.ndim), value)
        for x, value in zip(shared, values)
    ]
    shapes = [x.type.shape for x in model.inputs] + [value.shape for value in values]
    arguments = list(map(b.array, inputs + weights, shapes))
    results = b.graph(fgraph, arguments)
    emit.graph.outputs = [emit.copy(b.values[y], output) for y, output in zip(results, outputs)]
    needed = emit.graph.prune()

    if culprits := dict.fromkeys(text for name, text in emit.missing.items() if name in needed):
        raise UnsupportedError("These Ops have no ONNX form:" + "".join(f"\n  {text}" for text in culprits))
    if updated:
        raise UnsupportedError(
            f"ONNX has no state, but the model updates {[shared[position] for position in updated]}. "
            "Give their new values as outputs, or save in graphc's own format."
        )
    names: dict[Expr, str] = {}
    graph = helper.make_graph(
        emit.graph.protos(),
        PRODUCER,
        [x.declared(_dimensions(b, x.name, array, names, True)) for x, array in zip(inputs, arguments)],
        [y.declared(_dimensions(b, y.name, array, names, False)) for y, array in zip(outputs, results)],
    )
    # In the order in which they were made, as in `Model.parameters`.
    in_order = sorted(zip([x.serial for x in shared], weights, values), key=lambda row: row[0])
    initializers = {weight.name: np.asarray(value) for _, weight, value in in_order if weight.name in needed}
    opsets = [helper.make_opsetid("", OPSET)]
    proto = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name=PRODUCER)
    return proto, initializers


def _dimensions(
    b: OnnxBuilder, name: str, array: Array, names: dict[Expr, str], is_input: bool
) -> Sequence[Any]:
    """Each extent as a number or a name. Those that must be equal share the name of the first."""
    dimensions = []
    for axis, given in enumerate(array.shape):
        extent, own = b.resolved(given), f"{name}_{axis}"
        if extent.op != "const":
            dimensions.append(names.setdefault(extent, own))
        else:
            dimensions.append(own if is_input and given.op != "const" else extent.value)
    return dimensions
