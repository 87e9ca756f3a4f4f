"""Answers NumPy's `__array_function__` and `__array_ufunc__` from the tables, or says why it cannot."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from graphc.array_functions import (  # noqa: F401
    calculus,
    creation,
    elementwise,
    fft,
    joining,
    linalg,
    picking,
    polynomials,
    products,
    reductions,
    shapes,
    sorting,
    special,
    statistics,
    ufunc_methods,
    ufuncs,
)
from graphc.array_functions.table import FUNCTIONS
from graphc.config import config
from graphc.graph.dialect import is_tracing
from graphc.graph.dtypes import complex_dtype
from graphc.graph.origin import extend_message
from graphc.graph.tensor import Tensor
from graphc.ops.convert import is_complex

_ANY_WAY_OUT = (
    "Compose it from other functions, wrap it in an Op with graphc.as_op, or call it on the values that "
    "a compiled function returns."
)
#: For each better way out, the functions and the methods of ufuncs that it serves.
_WAYS_OUT = {
    "A variable cannot be changed. x.at[key].set(y) and x.at[key].add(y) give a changed copy.": (
        "at copyto place put put_along_axis putmask"
    ),
    "A variable cannot be changed. tensor.fill_diagonal gives a changed copy.": "fill_diagonal",
    "Use np.sort, np.argsort or tensor.topk.": "partition argpartition",
    "Loop with graphc.map, or use the function's own `axis`.": "apply_along_axis apply_over_axes",
    "Add into the segments with inc_subtensor.": "reduceat",
    "Use np.convolve.": "polymul",
    "Save a value, such as that of get_value(), or a whole graph with graphc.save.": (
        "save savetxt savez savez_compressed"
    ),
}


def _lacking(title: str, name: str) -> TypeError:
    way_out = next((text for text, names in _WAYS_OUT.items() if name in names.split()), _ANY_WAY_OUT)
    return TypeError(f"{title} does not work on symbolic variables. {way_out}")


@contextlib.contextmanager
def _naming(title: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        extend_message(error, f"\nIn {title} of a symbolic variable.")
        raise


def array_function(
    function: Callable[..., object], arguments: Sequence[object], options: Mapping[str, object]
) -> object:
    """The result of one of NumPy's functions, for arguments among which is a variable."""
    title = f"{function.__module__}.{function.__name__}"
    if title not in FUNCTIONS:
        raise _lacking(title, function.__name__)
    with _naming(title):
        result = FUNCTIONS[title](*arguments, **options)
    return within_floatx(result, [*arguments, *options.values()]) if is_tracing() else result


def array_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[object], options: Mapping[str, object]
) -> object:
    """The result of a ufunc or of its method, such as "reduce", for inputs among which is a variable."""
    title = f"the ufunc {ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
    formula = ufuncs.FORMULAS.get(ufunc) or special.formula_of(ufunc)
    if formula is None or method not in ufunc_methods.METHODS:
        raise _lacking(f"T{title[1:]}", method)
    with _naming(title):
        result = ufunc_methods.METHODS[method](ufunc, formula, *inputs, **options)
    return within_floatx(result, [*inputs, *options.values()]) if is_tracing() else result


def within_floatx(result: object, arguments: Sequence[object]) -> object:
    """`result` with `floatX` for each float64, unless one of the arguments has or names that dtype."""
    if config.floatX == "float64" or _asks_for_float64(arguments):
        return result
    if isinstance(result, list | tuple):
        parts = [within_floatx(part, ()) for part in result]
        return getattr(type(result), "_make", type(result))(parts)
    if not (isinstance(result, np.ndarray | np.generic | Tensor) and _asks_for_float64(result)):
        return result
    return result.astype(complex_dtype(config.floatX) if is_complex(result) else config.floatX)


def _asks_for_float64(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_asks_for_float64, value))
    if isinstance(value, np.ndarray | np.generic | Tensor):
        return value.dtype in ("float64", "complex128") and getattr(value, "weak", None) is None
    return (
        value is np.float64
        or value is np.complex128
        or (
            isinstance(value, str | np.dtype)
            and value in ("float64", "double", "f8", "d", "complex128", "c16", "D")
        )
    )
