"""A symbolic tensor compiler with automatic differentiation."""

from graphc import _bindings, compile, configparser, gof, gradient, nn, printing, scalar, sparse, tensor  # noqa: F401
from graphc.autodiff.forward import Rop
from graphc.autodiff.reverse import Lop, grad
from graphc.compile import In, Mode, Out, as_op, function
from graphc.config import change_flags, config
from graphc.graph.basic import Apply, Constant, Generic, Type, Variable
from graphc.graph.fgraph import FunctionGraph, MissingInputError
from graphc.graph.op import Op
from graphc.graph.shared import shared
from graphc.graph.traversal import clone
from graphc.ops.products import dot
from graphc.printing import pp, pprint
from graphc.tensor import basic as _basic  # noqa: F401

__version__ = "0.1.0"

__all__ = [
    "Apply",
    "Constant",
    "FunctionGraph",
    "Generic",
    "In",
    "Lop",
    "MissingInputError",
    "Mode",
    "Op",
    "Out",
    "Rop",
    "Type",
    "Variable",
    "as_op",
    "change_flags",
    "clone",
    "compile",
    "config",
    "configparser",
    "dot",
    "function",
    "gof",
    "grad",
    "gradient",
    "nn",
    "pp",
    "pprint",
    "printing",
    "scalar",
    "shared",
    "sparse",
    "tensor",
]
