"""Evaluates one expression on arrays and on variables, and compares the two."""

import warnings

import numpy as np
import scipy.special

import graphc
import graphc.tensor as T
from graphc.compile import FAST_COMPILE

_rng = np.random.default_rng(0)
_square = _rng.normal(size=(3, 3))
ARRAYS = {
    "s": np.array(1.75),
    "n": np.array(2),
    "x": _rng.normal(size=5),
    "y": _rng.normal(size=5),
    "v": _rng.normal(size=4),
    "u": _rng.normal(size=3),
    "rising": np.cumsum(_rng.uniform(0.2, 1, 5)) - 1.5,
    "w": _rng.uniform(0.5, 2, 5),
    "m": _rng.normal(size=(3, 4)),
    "a": _square,
    "spd": _square @ _square.T + np.eye(3),
    "t": _rng.normal(size=(2, 3, 4)),
    "stack": _rng.normal(size=(2, 3, 3)),
    "f": _rng.normal(size=5).astype("float32"),
    "h": _rng.normal(size=5).astype("float16"),
    "i": np.array([3, 0, 2, 2, 1]),
    "j": np.array([[2, 1, 0, 2], [0, 0, 1, 2], [2, 1, 0, 2]], "int32"),
    "k": np.array([100, -7, 90, 90, 0], "int8"),
    "p": np.array([200, 100, 0, 7, 255], "uint8"),
    "b": np.array([True, False, True, True, False]),
    "odd": np.array([np.nan, np.inf, -0.5, np.nan, -np.inf]),
    "gaps": np.array([[1.5, np.nan, -2, 4], [np.nan] * 4, [0.5, 3, 7, -1]]),
    "empty": np.zeros((0, 3)),
}
TOLERANCES = {"float16": 4e-3, "float32": 2e-6, "float64": 1e-12}


def declare(array, name=None, is_static=False):
    return T.tensor(array.dtype, shape=array.shape if is_static else [None] * array.ndim, name=name)


def evaluate(text, names, library=np):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return eval(text, {"np": np, "T": library, "special": scipy.special, **names})


def leaves(result):
    return (
        [leaf for item in result for leaf in leaves(item)] if isinstance(result, list | tuple) else [result]
    )


def values_of(result, arguments, mode=FAST_COMPILE):
    """The leaves of `result`, with each variable computed."""
    found = leaves(result)
    outputs = [leaf for leaf in found if isinstance(leaf, graphc.Variable)]
    values = iter(
        graphc.function(list(arguments), outputs, mode, on_unused_input="ignore")(*arguments.values())
    )
    return [next(values) if isinstance(leaf, graphc.Variable) else leaf for leaf in found]


def assert_same(found, expected, label=""):
    """One shape, one dtype, and the same elements up to rounding."""
    found, expected = np.asarray(found), np.asarray(expected)
    if expected.dtype.kind in "fc":
        tolerance = TOLERANCES[expected.real.dtype.name]
        np.testing.assert_allclose(found, expected, tolerance, tolerance / 4, err_msg=label, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, label, strict=True)


def used_arrays(text):
    names = compile(text, "<case>", "eval").co_names
    return {name: array for name, array in ARRAYS.items() if name in names}


def check(text, mode=FAST_COMPILE, is_static=False):
    """`T` in the expression stands for NumPy, and for `graphc.tensor`."""
    arrays = used_arrays(text)
    variables = {name: declare(array, name, is_static) for name, array in arrays.items()}
    expected, result = evaluate(text, arrays), evaluate(text, variables, T)
    assert isinstance(result, list) == isinstance(expected, list), text
    assert getattr(result, "_fields", None) == getattr(expected, "_fields", None), text
    found = values_of(result, dict(zip(variables.values(), arrays.values())), mode)
    for ours, numpys in zip(found, leaves(expected), strict=True):
        assert_same(ours, numpys, text)
