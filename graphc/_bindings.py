"""Gives the objects of a graph the methods that need higher layers."""

import graphc.methods.sparse
import graphc.methods.tensor  # noqa: F401
from graphc.autodiff.forward import transpose_gradient
from graphc.compile.function import function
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


late.on_device = _on_device
late.transpose_gradient = transpose_gradient
# Importing `theano` replaces the second.
late.function = late.theano_function = function

Variable._repr_svg_ = FunctionGraph._repr_svg_ = notebook_picture  # type: ignore[attr-defined]
Variable.clients = WhileRewriting("clients", lambda fgraph, x: list(fgraph.clients[x]))  # type: ignore[attr-defined]
Variable.fgraph = Apply.fgraph = WhileRewriting("fgraph", lambda fgraph, _: fgraph)  # type: ignore[attr-defined]
