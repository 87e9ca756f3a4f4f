"""The names that programs of Theano's time use, and that Python, NumPy and SciPy have since removed."""

import collections
import collections.abc
import importlib.util
import inspect
import sys
import time
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")
_Cast = Callable[[ArrayLike], np.ndarray]


def _getargspec(function: Callable[..., object]) -> ArgSpec:
    return ArgSpec(*inspect.getfullargspec(function)[:4])


class _Casts(dict[DTypeLike, _Cast]):
    """`np.cast[dtype](value)` is `value` as an array of that dtype."""

    def __missing__(self, dtype: DTypeLike) -> _Cast:
        return lambda value: np.asarray(value).astype(dtype)


def _logsumexp(*arguments: object, **options: object) -> object:
    return importlib.import_module("scipy.special").logsumexp(*arguments, **options)


class _Tester:
    """NumPy's runner of nose tests. Packages make one when they are imported, and seldom use it."""

    def __init__(self, *arguments: object, **options: object) -> None:
        pass

    def test(self, *arguments: object, **options: object) -> NoReturn:
        raise NotImplementedError("NumPy no longer runs a package's tests. Use `graphc run -m pytest`.")

    bench = test


_ABSTRACT_CLASSES = """AsyncGenerator AsyncIterable AsyncIterator Awaitable Callable Collection Container
    Coroutine Generator Hashable ItemsView Iterable Iterator KeysView Mapping MappingView MutableMapping
    MutableSequence MutableSet Reversible Sequence Set Sized ValuesView"""
_BUILTINS: dict[str, object] = {kind.__name__: kind for kind in (float, int, object, str, complex)}

#: For each module, its removed names. The manual has the same table.
REMOVED: dict[str, dict[str, object]] = {
    "numpy": _BUILTINS | {
        "NaN": np.nan, "NAN": np.nan, "Inf": np.inf, "Infinity": np.inf, "infty": np.inf, "PINF": np.inf,
        "NINF": -np.inf, "float_": np.float64, "complex_": np.complex128, "string_": np.bytes_,
        "unicode_": np.str_, "product": np.prod, "cumproduct": np.cumprod, "alltrue": np.all,
        "sometrue": np.any, "round_": np.round, "cast": _Casts(), "asscalar": lambda a: a.item(),
        "MachAr": lambda: np.finfo("float64"), "row_stack": np.vstack, "trapz": np.trapezoid,
        "in1d": lambda a, *rest, **options: np.isin(a, *rest, **options).ravel(), "mat": np.asmatrix,
    },
    "numpy.testing": {"Tester": _Tester},
    "collections": {name: getattr(collections.abc, name) for name in _ABSTRACT_CLASSES.split()},
    "inspect": {"getargspec": _getargspec, "ArgSpec": ArgSpec},
    "time": {"clock": time.process_time},
    "scipy.misc": {"logsumexp": _logsumexp},
}  # fmt: skip


def _add_empty_module(package: str, name: str) -> None:
    module = importlib.util.module_from_spec(ModuleSpec(f"{package}.{name}", None))
    vars(importlib.import_module(package))[name] = sys.modules.setdefault(module.__name__, module)


def restore() -> None:
    """Gives each module those of its removed names that it lacks."""
    # Where SciPy still has this module, it holds nothing but a warning.
    _add_empty_module("scipy", "misc")
    if importlib.util.find_spec("numpy.distutils") is None:
        _add_empty_module("numpy", "distutils")
    for module, names in REMOVED.items():
        namespace = vars(importlib.import_module(module))
        missing = [name for name in names if name not in namespace]
        namespace.update({name: names[name] for name in missing})
        if "__all__" in namespace:
            namespace["__all__"] = [*namespace["__all__"], *(n for n in missing if n not in _BUILTINS)]
