"""A symbolic tensor compiler with automatic differentiation."""

from graphc import (  # noqa: F401
    _bindings,
    compile,
    configparser,
    gof,
    gradient,
    ifelse,
    ir,
    nn,
    printing,
    scalar,
    scan_module,
    sparse,
    tensor,
)
from graphc.autodiff.forward import Rop
from graphc.autodiff.reverse import Lop, grad
from graphc.compile import In, Mode, Out, as_op, function
from graphc.config import change_flags, config
from graphc.formats.model import Model, ModelFileError, export_c, load, save
from graphc.graph.basic import Apply, Constant, Generic, Type, Variable
from graphc.graph.fgraph import FunctionGraph, MissingInputError
from graphc.graph.op import Op
from graphc.graph.shared import shared
from graphc.graph.traversal import clone
from graphc.loops.arguments import OrderedUpdates
from graphc.loops.folds import foldl, foldr, map, reduce, scan_checkpoints
from graphc.loops.from_graph import OpFromGraph
from graphc.loops.scan import scan
from graphc.ops.base import TensorOp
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
    "Model",
    "ModelFileError",
    "Op",
    "OpFromGraph",
    "OrderedUpdates",
    "Out",
    "Rop",
    "TensorOp",
    "Type",
    "Variable",
    "as_op",
    "change_flags",
    "clone",
    "compile",
    "config",
    "configparser",
    "dot",
    "export_c",
    "foldl",
    "foldr",
    "function",
    "gof",
    "grad",
    "gradient",
    "ifelse",
    "ir",
    "load",
    "map",
    "nn",
    "pp",
    "pprint",
    "printing",
    "reduce",
    "save",
    "scalar",
    "scan",
    "scan_checkpoints",
    "scan_module",
    "shared",
    "sparse",
    "tensor",
]
