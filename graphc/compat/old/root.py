"""The names of `theano` itself."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from graphc import (
    Apply,
    Constant,
    FunctionGraph,
    Generic,
    In,
    Lop,
    MissingInputError,
    Mode,
    Op,
    OpFromGraph,
    OrderedUpdates,
    Out,
    Rop,
    Type,
    Variable,
    as_op,
    clone,
    dot,
    foldl,
    foldr,
    grad,
    map,
    pp,
    pprint,
    reduce,
    scan_checkpoints,
    shared,
)
from graphc.compat.flags import change_flags, config
from graphc.compat.modes import function
from graphc.compat.old.compile import Param, ProfileStats, SymbolicInput, SymbolicOutput
from graphc.compat.old.gof import OpenMPOp, generic
from graphc.compat.old.gradient import subgraph_grad
from graphc.compat.old.loops import scan
from graphc.compile import FunctionMaker
from graphc.graph.shared import Container
from graphc.tensor import get_scalar_constant_value

#: The release whose behaviour the alias follows. Clients choose their code by it.
__version__ = version = full_version = short_version = "1.0.5"
release = True


def _asarray(a: ArrayLike, dtype: DTypeLike, order: Literal["C", "F"] | None = None) -> np.ndarray:
    return np.asarray(a, config.floatX if str(dtype) == "floatX" else dtype, order)


def python_int_bitwidth() -> int:
    """The bits of the integer that a Python `int` becomes."""
    return 8 * np.dtype(int).itemsize


local_bitwidth = python_int_bitwidth


def sparse_grad(var: Variable) -> Variable:
    """`var` itself. graphc finds out for itself when an update touches only some rows."""
    return var


__all__ = [
    "Apply", "Constant", "Container", "FunctionGraph", "FunctionMaker", "Generic", "In", "Lop",
    "MissingInputError", "Mode", "Op", "OpFromGraph", "OpenMPOp", "OrderedUpdates", "Out", "Param",
    "ProfileStats", "Rop", "SymbolicInput", "SymbolicOutput", "Type", "Variable", "__version__", "_asarray",
    "as_op", "change_flags", "clone", "config", "dot", "foldl", "foldr", "function", "generic",
    "get_scalar_constant_value", "grad", "map", "pp", "pprint", "reduce", "scan", "scan_checkpoints",
    "shared", "sparse_grad", "subgraph_grad",
]  # fmt: skip
