"""Gives the objects of a graph the methods that need higher layers."""

from types import ModuleType

import graphc.methods.sparse
import graphc.methods.tensor  # noqa: F401
from graphc.autodiff.forward import transpose_gradient
from graphc.compile.function import function
from graphc.formats.model import save
from graphc.graph.basic import Apply, Variable
from graphc.graph.drawing import notebook_picture
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.late import late
from graphc.graph.shared import OnDevice
from graphc.graph.tensor_type import TensorType
from graphc.legacy.optimizers import WhileRewriting


def _on_device(array: object, type: TensorType | None) -> OnDevice:
    from graphc.backends.cuda.arrays import shared_value  # noqa: PLC0415  (most programs use no GPU)

    return shared_value(array, type)


def _array_namespace() -> ModuleType:
    import graphc.numpy  # noqa: PLC0415  (so that importing graphc stays quick)

    return graphc.numpy


late.on_device, late.array_namespace, late.save = _on_device, _array_namespace, save
late.transpose_gradient = transpose_gradient
# Importing `theano` replaces the second.
late.function = late.theano_function = function

Variable._repr_svg_ = FunctionGraph._repr_svg_ = notebook_picture  # type: ignore[attr-defined]
Variable.clients = WhileRewriting("clients", lambda fgraph, x: list(fgraph.clients[x]))  # type: ignore[attr-defined]
Variable.fgraph = Apply.fgraph = WhileRewriting("fgraph", lambda fgraph, _: fgraph)  # type: ignore[attr-defined]
