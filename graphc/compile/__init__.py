"""`function` and its modes: the driver of the pipeline."""

from graphc.compile.builders import OpFromGraph
from graphc.compile.debugging import DebugMode, DebugModeError
from graphc.compile.function import Function, FunctionMaker, function
from graphc.compile.interface import In, Out, UnusedInputError
from graphc.compile.mode import FAST_COMPILE, FAST_RUN, Mode, get_default_mode, get_mode, predefined_modes
from graphc.compile.monitoring import MonitorMode, NanGuardMode
from graphc.compile.ops import ViewOp, as_op, view_op
from graphc.compile.sharedvalue import SharedVariable, shared
from graphc.rewrite.optimizers import optdb

predefined_modes.update(DebugMode=DebugMode(), DEBUG_MODE=DebugMode(), NanGuardMode=NanGuardMode())

__all__ = [
    "FAST_COMPILE",
    "FAST_RUN",
    "DebugMode",
    "DebugModeError",
    "Function",
    "FunctionMaker",
    "In",
    "Mode",
    "MonitorMode",
    "NanGuardMode",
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
