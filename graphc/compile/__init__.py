"""`function` and its modes: the driver of the pipeline."""

# fmt: off
from typing import Any

from graphc.compile.debugging import DebugMode, DebugModeError
from graphc.compile.function import Function, FunctionMaker, function
from graphc.compile.interface import In, Out, UnusedInputError
from graphc.compile.mode import FAST_COMPILE, FAST_RUN, Mode, get_default_mode, get_mode, predefined_modes
from graphc.compile.monitoring import MonitorMode, NanGuardMode
from graphc.graph.shared import SharedVariable, shared
from graphc.loops.from_graph import OpFromGraph
from graphc.ops.control.from_function import as_op
from graphc.ops.control.gradient_control import ViewOp, view_op

predefined_modes.update(DebugMode=DebugMode(), DEBUG_MODE=DebugMode(), NanGuardMode=NanGuardMode())

# `graphc._aliases` puts Theano's registry of rewrites here.
optdb: Any

__all__ = [
    "DebugMode", "DebugModeError", "FAST_COMPILE", "FAST_RUN", "Function", "FunctionMaker", "In", "Mode",
    "MonitorMode", "NanGuardMode", "OpFromGraph", "Out", "SharedVariable", "UnusedInputError", "ViewOp",
    "as_op", "function", "get_default_mode", "get_mode", "optdb", "predefined_modes", "shared", "view_op",
]
# fmt: on
