"""`theano.function` and its modes. They are graphc's, with Theano's flags and Theano's own algebra."""

import warnings
from collections.abc import Sequence
from typing import Any

from graphc import compile
from graphc.compat.flags import config
from graphc.compile import In
from graphc.compile.mode import THEANO, Mode, with_configured_rules
from graphc.config import config as own_config
from graphc.graph.basic import Apply, Variable
from graphc.rewrite import Query

__all__ = ["DebugMode", "NanGuardMode", "function", "get_default_mode", "get_mode"]

#: The rules with the tag "theano", by the names under which Theano's programs exclude them.
_OLD_NAMES = {"local_mul_zero": "times_zero", "local_zero_div": "times_zero", "local_mul_canonizer": "cancel"}
#: Rewrites that a program can ask Theano for, and the function that each puts in the place of `sigmoid`.
_APPROXIMATIONS = {"local_hard_sigmoid": "hard_sigmoid", "local_ultra_fast_sigmoid": "ultra_fast_sigmoid"}


class DebugMode(compile.DebugMode):
    """graphc's `DebugMode`. An option that is not given comes from the flags `DebugMode.*`."""

    def __init__(
        self,
        optimizer: str | Query | None = "fast_run",
        stability_patience: int | None = None,
        check_c_code: bool | None = None,
        check_py_code: bool | None = None,
        check_isfinite: bool | None = None,
        **options: object,
    ) -> None:
        super().__init__(
            optimizer,
            check_c_code=config.DebugMode.check_c if check_c_code is None else check_c_code,
            check_isfinite=config.DebugMode.check_finite if check_isfinite is None else check_isfinite,
        )


class NanGuardMode(compile.NanGuardMode):
    """graphc's `NanGuardMode`. An option that is not given comes from the flags `NanGuardMode.*`."""

    def __init__(
        self,
        nan_is_error: bool | None = None,
        inf_is_error: bool | None = None,
        big_is_error: bool | None = None,
        optimizer: str | Query | None = "default",
        linker: object = None,
    ) -> None:
        flags = config.NanGuardMode
        super().__init__(
            flags.nan_is_error if nan_is_error is None else nan_is_error,
            flags.inf_is_error if inf_is_error is None else inf_is_error,
            flags.big_is_error if big_is_error is None else big_is_error,
            optimizer,
        )

    def _check(self, number: int, node: Apply, cells: Any) -> None:
        try:
            super()._check(number, node, cells)
        except AssertionError as error:
            if config.NanGuardMode.action != "warn":
                raise
            warnings.warn(str(error), stacklevel=2)


_NAMED: dict[str, type[Mode]] = {
    "DebugMode": DebugMode, "DEBUG_MODE": DebugMode, "NanGuardMode": NanGuardMode, "ProfileMode": Mode,
}  # fmt: skip


def get_mode(mode: Mode | str | None) -> Mode:
    """A mode from itself, from its name, or from `config.mode`."""
    mode = own_config.mode if mode is None else mode
    if isinstance(mode, str) and mode in _NAMED:
        return with_configured_rules(_NAMED[mode]())
    return compile.get_mode(mode)


def get_default_mode() -> Mode:
    """The mode that `config.mode` names."""
    return get_mode(None)


def _with_theanos_algebra(mode: Mode) -> Mode:
    """`mode` with Theano's rewrites that can hide a NaN, such as `0 * x` to 0.

    Programs rely on them: they switch a term off by a weight of 0, even where its gradient is NaN.
    """
    query = mode.optimizer
    if asked := query.include & _APPROXIMATIONS.keys():
        name = min(asked)
        raise NotImplementedError(
            f"graphc has no rewrite {name}. Call theano.tensor.nnet.{_APPROXIMATIONS[name]} where you want "
            "that approximation, and leave the rewrite out of the mode and of optimizer_including."
        )
    if THEANO in query.exclude or not query.admits(frozenset(["fast_run", "canonicalize"])):
        return mode
    return mode.including(THEANO).excluding(*[_OLD_NAMES[name] for name in query.exclude & _OLD_NAMES.keys()])


def function(
    inputs: Sequence[Variable | In],
    outputs: Any = None,
    mode: Mode | str | None = None,
    *more: Any,
    **options: Any,
) -> compile.Function:
    """`graphc.function`, with the rules of the tag "theano" in every mode that canonicalises."""
    return compile.function(inputs, outputs, _with_theanos_algebra(get_mode(mode)), *more, **options)
