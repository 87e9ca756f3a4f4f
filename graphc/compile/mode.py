"""A mode chooses a backend and the rewrites."""

from __future__ import annotations

import copy
import functools
import warnings
from typing import TYPE_CHECKING, Self, TypeAlias

from graphc.backends.c.function import NativeFunction
from graphc.backends.c.toolchain.compiler import NoCompilerError, require_native_code
from graphc.backends.python import NumPyFunction
from graphc.backends.request import Request
from graphc.config import config
from graphc.rewrite import Query
from graphc.rewrite.engine import RULES

if TYPE_CHECKING:
    from graphc.backends.cuda.function import GpuFunction

__all__ = ["FAST_COMPILE", "FAST_RUN", "Mode", "get_default_mode", "get_mode"]

#: The tag of the rules that hide a NaN as Theano does, such as `0 * x -> 0`. `theano.function` includes it.
THEANO = "theano"
#: The backend behind each name of a linker.
_LINKERS = {"py": "py"} | dict.fromkeys(["c", "cvm", "cvm_nogc", "c|py", "c|py_nogc", "vm", "vm_nogc"], "c")
#: The tags behind each name of an optimizer.
_OPTIMIZERS = {
    "None": (),
    "merge": ("merge",),
    "fast_compile": ("fast_compile",),
    "stabilize": ("fast_compile", "canonicalize", "stabilize"),
    "fast_run": ("fast_run",),
    "default": ("fast_run",),
}


#: What a backend makes of a graph.
Executable: TypeAlias = "NativeFunction | NumPyFunction | GpuFunction"


class Mode:
    """How to compile: which backend runs the graph, and which rewrites apply.

    Parameters
    ----------
    linker
        "c" for native code, or "py" for NumPy.
    optimizer
        "fast_run" for all rewrites, "stabilize", "fast_compile" or "merge" for ever fewer, or None.

    Examples
    --------
    The rewrite `use_stable_form` turns `log(1 + x)` into `log1p(x)`:

    >>> x = T.dscalar("x")
    >>> mode = graphc.Mode("py", "fast_run")
    >>> graphc.function([x], T.log(1 + x), mode)(1e-20)
    array(1.e-20)
    >>> graphc.function([x], T.log(1 + x), mode.excluding("use_stable_form"))(1e-20)
    array(0.)
    """

    def __init__(self, linker: str | None = None, optimizer: str | Query | None = "default") -> None:
        if (linker or "c") not in _LINKERS:
            raise ValueError(f"There is no linker {linker!r}. Use 'c' or 'py'.")
        if not isinstance(optimizer, Query) and str(optimizer) not in _OPTIMIZERS:
            raise ValueError(f"There is no optimizer {optimizer!r}. Use one of {', '.join(_OPTIMIZERS)}.")
        self.linker = _LINKERS[linker or "c"]
        if not isinstance(optimizer, Query):
            optimizer = Query().including(*_OPTIMIZERS[str(optimizer)])
        self.optimizer = optimizer

    def including(self, *tags: str) -> Self:
        """This mode, with the rules that have one of these names or tags."""
        return self._with(self.optimizer.including(*tags))

    def excluding(self, *tags: str) -> Self:
        """This mode, without the rules that have one of these names or tags."""
        return self._with(self.optimizer.excluding(*tags))

    @property
    def query(self) -> Query:
        """The rules to apply. Those tagged "theano" come by that tag or by name, never by stage."""
        asked = self.optimizer.include
        unasked = [name for name, rule in RULES.items() if THEANO in rule.tags and not rule.tags & asked]
        return self.optimizer.excluding(*unasked)

    def link(self, request: Request) -> Executable:
        """Hands a graph to this mode's backend, and returns what runs it."""
        if self.uses_gpu():
            from graphc.backends.cuda.function import GpuFunction  # noqa: PLC0415  (slow to import)

            return GpuFunction(request)
        if self.linker == "c" and _runs_native_code(config.cc):
            return NativeFunction(request)
        return NumPyFunction(request)

    def uses_gpu(self) -> bool:
        """Whether a function made now runs on a GPU: by the tag "gpuarray", or by `config.device`."""
        if "gpuarray" in self.optimizer.exclude:
            return False
        if "gpuarray" in self.optimizer.include and self.linker == "py":
            raise ValueError("A mode that runs on NumPy cannot include 'gpuarray'. Start from FAST_RUN.")
        return self.linker == "c" and ("gpuarray" in self.optimizer.include or config.device != "cpu")

    def _with(self, optimizer: Query) -> Self:
        changed = copy.copy(self)
        changed.optimizer = optimizer
        return changed

    def __repr__(self) -> str:
        include, exclude = sorted(self.optimizer.include), sorted(self.optimizer.exclude)
        return f"Mode(linker={self.linker!r}, including={include}, excluding={exclude})"


@functools.cache
def _runs_native_code(cc: str) -> bool:
    try:
        require_native_code(cc)
    except NoCompilerError as error:
        warnings.warn(f"{error} Until then, functions run on NumPy, which is far slower.", stacklevel=2)
        return False
    return True


FAST_RUN = Mode("c", "fast_run")
FAST_COMPILE = Mode("py", "fast_compile")
predefined_modes = {"FAST_RUN": FAST_RUN, "Mode": FAST_RUN, "FAST_COMPILE": FAST_COMPILE}


def get_mode(mode: Mode | str | None) -> Mode:
    """The `Mode` for a name, or for None the one in `config.mode`. A `Mode` is returned as it is.

    The settings `optimizer_including` and `optimizer_excluding` change a mode that is given by name.
    """
    mode = config.mode if mode is None else mode
    if isinstance(mode, Mode):
        return mode
    if mode not in predefined_modes:
        raise ValueError(f"There is no mode {mode!r}. Use one of {', '.join(predefined_modes)}, or a Mode.")
    return with_configured_rules(predefined_modes[mode])


def with_configured_rules(mode: Mode) -> Mode:
    """`mode`, changed by the settings `optimizer_including` and `optimizer_excluding`."""
    including = [tag for tag in config.optimizer_including.split(":") if tag]
    excluding = [tag for tag in config.optimizer_excluding.split(":") if tag]
    return mode.including(*including).excluding(*excluding) if including or excluding else mode


def get_default_mode() -> Mode:
    """The mode that `config.mode` names."""
    return get_mode(None)
