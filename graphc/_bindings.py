"""Fills `graph.late`: the one place where low layers are given what they need from higher ones."""

import importlib
from types import ModuleType
from typing import Any

from graphc import sparse, tensor
from graphc.autodiff.forward import transpose_gradient
from graphc.compile.function import function
from graphc.graph.basic import Apply, Variable
from graphc.graph.drawing import notebook_picture
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.late import late
from graphc.loops.folds import map_sparingly
from graphc.loops.forward import loop_tangents
from graphc.loops.reverse import loop_gradients
from graphc.ops.create import known_value
from graphc.ops.indexing import getitem, is_shape
from graphc.ops.infer_shape import infer_shape
from graphc.ops.linalg.composed import vector_norm
from graphc.ops.shape import dimshuffle, size, with_static_shape
from graphc.rewrite.optimizers import WhileRewriting

vars(late).update({name: getattr(tensor, name) for name in tensor.__all__})
_OTHERS = [
    dimshuffle,
    function,
    getitem,
    infer_shape,
    is_shape,
    known_value,
    size,
    transpose_gradient,
    vector_norm,
    with_static_shape,
]
_OTHERS += [loop_gradients, loop_tangents, map_sparingly]
vars(late).update({other.__name__: other for other in _OTHERS}, sparse=sparse)


def _on_device(*arguments: Any) -> Any:
    return importlib.import_module("graphc.backends.cuda.arrays").shared_value(*arguments)


def _numpy() -> ModuleType:
    # On first use, so that importing graphc stays quick.
    from graphc.numpy import dispatch  # noqa: PLC0415

    return dispatch


late.on_device = _on_device
late.array_function = lambda *call: _numpy().array_function(*call)
late.array_ufunc = lambda *call: _numpy().array_ufunc(*call)
# The alias puts its own here.
late.theano_function = function

Variable._repr_svg_ = FunctionGraph._repr_svg_ = notebook_picture  # type: ignore[attr-defined]
Variable.clients = WhileRewriting("clients", lambda fgraph, x: list(fgraph.clients[x]))  # type: ignore[attr-defined]
Variable.fgraph = Apply.fgraph = WhileRewriting("fgraph", lambda fgraph, _: fgraph)  # type: ignore[attr-defined]
