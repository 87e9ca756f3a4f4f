"""Makes a module's functions from the table of NumPy's functions, so that they take arrays and variables."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from graphc.array_functions import ufuncs
from graphc.array_functions.dispatch import FUNCTIONS, array_function, array_ufunc, within_floatx
from graphc.graph.dialect import is_tracing
from graphc.graph.tensor import Tensor
from graphc.numpy._arrays import as_own
from graphc.ops.concrete import evaluated
from graphc.ops.convert import holds_variables


def _is_symbolic(arguments: Sequence[object], options: Mapping[str, object]) -> bool:
    return is_tracing() or holds_variables([*arguments, *options.values()])


def _on_arrays(
    function: Callable[..., object], arguments: Sequence[object], options: Mapping[str, object]
) -> object:
    return as_own(within_floatx(function(*arguments, **options), [*arguments, *options.values()]))


def _from_table(
    numpys: Callable[..., object], ours: Callable[..., object], module: str
) -> Callable[..., Any]:
    def function(*arguments: object, **options: object) -> object:
        is_symbolic = _is_symbolic(arguments, options)
        options.pop("like", None)
        if is_symbolic:
            return array_function(numpys, arguments, options)
        # The array API has this argument, and NumPy has not.
        is_ours = "descending" in options
        return _on_arrays(
            lambda *a, **o: evaluated(ours(*a, **o)) if is_ours else numpys(*a, **o), arguments, options
        )

    function.__name__ = function.__qualname__ = numpys.__name__
    function.__module__, function.__signature__ = module, _plain_signature(ours)  # type: ignore[attr-defined]
    function.__doc__ = (
        f"{inspect.getdoc(ours)}\n\nIt has the arguments of `{numpys.__module__}.{numpys.__name__}`."
    )
    return function


def _plain_signature(function: Callable[..., object]) -> inspect.Signature:
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])


def from_ufunc(ufunc: np.ufunc, module: str) -> Callable[..., Any]:
    """A ufunc as a function that a trace records even on Python's numbers, where its result is then weak."""

    def call(method: str, *inputs: object, **options: object) -> object:
        if not _is_symbolic(inputs, options):
            return _on_arrays(getattr(ufunc, method), inputs, options)
        return array_ufunc(ufunc, method, inputs, options)

    def function(*inputs: object, **options: object) -> object:
        if len(inputs) != ufunc.nin:
            raise TypeError(f"{ufunc.__name__} takes {ufunc.nin} operands, not {len(inputs)}.")
        return call("__call__", *inputs, **options)

    function.__name__ = function.__qualname__ = ufunc.__name__
    function.__module__, function.__doc__ = (
        module,
        f"The ufunc `{module.removeprefix('graphc.')}.{ufunc.__name__}`, for arrays and variables.",
    )
    vars(function).update({name: functools.partial(call, name) for name in ("outer", "reduce", "accumulate")})
    return function


def functions_of(source: ModuleType) -> dict[str, Callable[..., Any]]:
    """By name, those functions of one of NumPy's modules that graphc has, for arrays and variables."""
    made: dict[object, Callable[..., Any]] = {}
    found, module = {}, f"graphc.{source.__name__}"
    for name in sorted(source.__all__):
        numpys = vars(source).get(name)
        title = f"{getattr(numpys, '__module__', '')}.{getattr(numpys, '__name__', '')}"
        if isinstance(numpys, np.ufunc) and numpys in ufuncs.FORMULAS:
            found[name] = made.setdefault(numpys, from_ufunc(numpys, module))
        elif callable(numpys) and title in FUNCTIONS:
            found[name] = made.setdefault(numpys, _from_table(numpys, FUNCTIONS[title], module))
    return found


def others_of(source: ModuleType, left_out: Iterable[str] = ()) -> Callable[[str], Any]:
    """A module's `__getattr__`, which gives NumPy's own constants, dtypes and functions of no variables."""

    def look_up(name: str) -> object:
        if name not in source.__all__ or name.startswith("_") or name in left_out:
            raise AttributeError(f"module 'graphc.{source.__name__}' has no attribute {name!r}")
        return getattr(source, name)

    return look_up


def of_dtype(describe: Callable[..., object]) -> Callable[..., Any]:
    """`finfo` or `iinfo`, for a dtype or for what has one."""
    return lambda type, /: describe(type.dtype if isinstance(type, Tensor | np.ndarray) else type)
