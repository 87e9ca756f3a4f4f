"""A symbolic tensor compiler with automatic differentiation."""

# fmt: off
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from graphc import _aliases, _bindings, compile, gradient, ifelse, ir, nn, printing, sparse, tensor  # noqa: F401
from graphc.autodiff.forward import Rop
from graphc.autodiff.reverse import Lop, grad
from graphc.compile import In, Mode, Out, as_op, function
from graphc.config import change_flags, config
from graphc.formats.model import Model, ModelFileError, export_c, load, save
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Apply, Constant, Generic, Type, Variable
from graphc.graph.fgraph import FunctionGraph, MissingInputError
from graphc.graph.op import Op
from graphc.graph.shared import shared
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import clone
from graphc.loops.arguments import OrderedUpdates, until
from graphc.loops.folds import foldl, foldr, map, reduce, scan_checkpoints
from graphc.loops.from_graph import OpFromGraph
from graphc.loops.scan import scan
from graphc.ops.base import TensorOp
from graphc.ops.linalg.products import dot
from graphc.printing import pp, pprint

__version__ = "0.1.0"

# Theano's paths to some of these names.
configparser: ModuleType
gof: ModuleType
scalar: ModuleType
scan_module: ModuleType
_aliases.install()

if TYPE_CHECKING:
    from graphc import func, numpy, optim, random, scipy, solvers  # noqa: F401
else:
    def __getattr__(name: str) -> ModuleType:
        # These take long to import, and many programs need none of them.
        if name not in ("func", "numpy", "optim", "random", "scipy", "solvers"):
            raise AttributeError(f"module 'graphc' has no attribute {name!r}")
        return import_module(f"graphc.{name}")

__all__ = [
    "Apply", "Constant", "FunctionGraph", "Generic", "In", "Lop", "MissingInputError", "Mode", "Model",
    "ModelFileError", "Op", "OpFromGraph", "OrderedUpdates", "Out", "Rop", "Tensor", "TensorLike", "TensorOp",
    "Type", "Variable", "as_op", "change_flags", "clone", "compile", "config", "configparser", "dot",
    "export_c", "foldl", "foldr", "function", "gof", "grad", "gradient", "ifelse", "ir", "load", "map", "nn",
    "pp", "pprint", "printing", "reduce", "save", "scalar", "scan", "scan_checkpoints", "scan_module",
    "shared", "sparse", "tensor", "until",
]
# fmt: on
