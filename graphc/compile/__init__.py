"""`function` and its modes: the driver of the pipeline."""

from graphc.compile.builders import OpFromGraph
from graphc.compile.function import Function, FunctionMaker, function
from graphc.compile.interface import In, Out, UnusedInputError
from graphc.compile.mode import FAST_COMPILE, FAST_RUN, Mode, get_default_mode, get_mode
from graphc.compile.ops import ViewOp, as_op, view_op
from graphc.compile.sharedvalue import SharedVariable, shared
from graphc.rewrite.optimizers import optdb

__all__ = [
    "FAST_COMPILE",
    "FAST_RUN",
    "Function",
    "FunctionMaker",
    "In",
    "Mode",
    "OpFromGraph",
    "Out",
    "SharedVariable",
    "UnusedInputError",
    "ViewOp",
    "as_op",
    "function",
    "get_default_mode",
    "get_mode",
    "optdb",
    "shared",
    "view_op",
]
