"""Each function that NumPy lets a variable override gives NumPy's value, or a TypeError that names it."""

import inspect
import re
import subprocess
import sys

import numpy as np
import numpy.fft
import numpy.lib.recfunctions
import numpy.polynomial
import pytest
from numpy.testing.overrides import get_overridable_numpy_array_functions

import graphc
import graphc.tensor as T
from graphc.array_functions.dispatch import FUNCTIONS
from graphc.array_functions.table import Unsupported
from graphc.compile import FAST_COMPILE, FAST_RUN
from tests.numpy_calls.calls import CALLS, STATIC_CALLS
from tests.numpy_calls.comparing import (
    ARRAYS,
    assert_same,
    check,
    declare,
    evaluate,
    leaves,
    used_arrays,
    values_of,
)

OVERRIDABLE = {f"{f.__module__}.{f.__name__}": f for f in get_overridable_numpy_array_functions()}
x, m = T.dvector("x"), T.dmatrix("m")


def outermost(call):
    return re.match(r"[\w.]+", call)[0]


def calls_of(name):
    return [call for call in CALLS if outermost(call) == name]


@pytest.mark.parametrize("name", dict.fromkeys(map(outermost, CALLS)))
def test_a_function_gives_numpys_value(name):
    for call in calls_of(name):
        check(call)
        check(call, is_static=True)


@pytest.mark.parametrize("call", STATIC_CALLS)
def test_a_function_of_each_row_needs_a_static_length(call):
    check(call, is_static=True)
    with pytest.raises(TypeError, match="specify_shape"):
        check(call)


def test_every_function_of_the_table_is_compared():
    called = {f"numpy.{name}" for name in re.findall(r"np\.([\w.]+)\(", " ".join(CALLS + STATIC_CALLS))}
    assert set(FUNCTIONS) - called == set()


def test_every_other_function_is_refused_by_name():
    silent, a = [], T.tensor("float64", shape=(2, 2))
    for name, function in OVERRIDABLE.items():
        # Those that make an array from nothing see a variable only as `like`.
        attempts = [([a] * count, options) for options in ({}, {"like": a}) for count in range(1, 5)]
        attempts += [(["1", float], {"like": a}), (["1"], {"sep": " ", "like": a})]
        messages = []
        for arguments, options in attempts if name not in FUNCTIONS else ():
            # NumPy itself refuses some of these attempts, before it asks the variable.
            with pytest.raises((TypeError, ValueError, AttributeError)) as error:
                function(*arguments, **options)
            messages.append(f"{error.typename}: {error.value}")
        if messages and not any(f"TypeError: {name} does not work" in text for text in messages):
            silent.append(name)
    assert silent == []


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name in OVERRIDABLE])
def test_a_signature_is_numpys(name):
    """No argument is read as another: each of NumPy's has its position and its name, or is an error."""
    try:
        theirs = inspect.signature(eval(name)).parameters
    except ValueError:
        pytest.skip("This NumPy does not state the signature.")
    ours = inspect.signature(FUNCTIONS[name]).parameters
    for own, numpys in zip(ours.values(), theirs.values()):
        if own.kind is not own.KEYWORD_ONLY and numpys.kind is numpys.POSITIONAL_OR_KEYWORD:
            assert own.name == numpys.name
    for own in ours.values():
        default = theirs[own.name].default if own.name in theirs else None
        if isinstance(default, int | float | str) and own.annotation is not Unsupported:
            assert own.default == default or own.name in ("copy", "order", "subok"), own.name


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("np.sum(x, out=np.zeros(()))", "`out`"),
        ("np.mean(x, where=x > 0)", "`where`"),
        ("np.nansum(x, where=x > 0)", "`where`"),
        ("np.pad(x, 1, 'mean')", "mode='mean'"),
        ("np.pad(x, 1, 'reflect', reflect_type='odd')", "reflect_type"),
        ("np.quantile(x, 0.5, method='hazen')", "method='hazen'"),
        ("np.ravel(m, 'K')", "order='K'"),
        ("np.gradient(x, edge_order=2)", "`edge_order`"),
        ("np.interp(x, x, x, period=1)", "`period`"),
        ("np.nan_to_num(x, copy=False)", "`copy`"),
        ("np.histogram(x, 'auto')", "bins='auto'"),
        ("np.einsum(m, [0, 0])", "one string"),
        ("np.linalg.qr(m, 'raw')", "mode='raw'"),
        ("np.astype(x, 'U3')", "U3|str96"),
        ("np.dot(x, np.ma.ones(3))", "Masked"),
    ],
)
def test_an_argument_that_is_not_supported_is_refused(call, named):
    with pytest.raises(TypeError, match=f"(?s){named}.*In numpy{outermost(call)[2:]} "):
        evaluate(call, {"x": x, "m": m})


@pytest.mark.parametrize(
    "call",
    [
        "np.split(x, 2)",
        "np.quantile(x, s)",
        "np.average(x, weights=0 * x)",
        "np.nanargmax(gaps, 1)",
        "np.digitize(x, i)",
        "np.histogram(odd)",
        "np.cross(x, y)",
        "np.convolve(x, x[:0])",
        "np.insert(x, 6, 0)",
        "np.gradient(x[:1])",
        "np.geomspace(0, s)",
        "np.broadcast_arrays(x, v)",
    ],
)
def test_what_numpy_refuses_is_an_error(call):
    arrays = used_arrays(call)
    with pytest.raises(Exception) as numpys:
        evaluate(call, arrays)
    variables = {name: declare(array) for name, array in arrays.items()}
    with pytest.raises(numpys.type):
        values_of(evaluate(call, variables), dict(zip(variables.values(), arrays.values())))


def test_squeeze_does_not_keep_an_axis_that_numpy_drops():
    with pytest.raises(ValueError, match="Name it in `axis`"):
        np.squeeze(m).eval({m: np.ones((3, 1))})


def test_pinv_has_numpys_threshold_and_a_gradient_at_repeated_singular_values():
    nearly_singular = np.diag([1.0] * 49 + [5e-15])
    assert_same(np.linalg.pinv(m).eval({m: nearly_singular}), np.linalg.pinv(nearly_singular))
    assert_same(graphc.grad(np.linalg.pinv(m).sum(), m).eval({m: np.eye(2)}), -np.ones((2, 2)))


@pytest.mark.parametrize(
    "call",
    [
        "np.dot(m, v)",
        "np.linalg.norm(x)",
        "np.nanmedian(gaps, 1)",
        "np.convolve(u, odd)",
        "np.round(m, 2)",
        "np.maximum.accumulate(x)",
    ],
)
def test_a_composition_runs_natively(call):
    check(call, FAST_RUN)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("is_static", [False, True])
def test_long_convolutions_spread_an_infinity_no_further_than_numpys(mode, is_static, rng):
    signal, taps = rng.normal(size=700), rng.normal(size=40)
    taps[3] = np.inf
    x, v = (T.tensor("float64", shape=a.shape if is_static else [None]) for a in (signal, taps))
    f = graphc.function([x, v], [np.convolve(x, v, mode), np.correlate(v, x, mode)])
    for values in taps, np.where(np.isinf(taps), 1, taps):
        expected = np.convolve(signal, values, mode), np.correlate(values, signal, mode)
        np.testing.assert_allclose(f(signal, values), expected, atol=1e-12)


SMOOTH = """average clip convolve corrcoef cov cross geomspace gradient insert interp linalg.cond linalg.lstsq
    linalg.pinv median nanstd polyval quantile sinc trapezoid unwrap vander"""
SMOOTH_CALLS = [calls_of(f"np.{name}")[0] for name in SMOOTH.split()] + [
    "np.hypot(x, y) + np.hypot(x, x) + np.cbrt(x) + np.logaddexp2(x, y) + np.logaddexp2(x, x)",
    "np.fmod(3 * x, w) + np.copysign(x, y) + np.ldexp(x, i) + np.fmax(x, y) + np.modf(x)[0] + np.sinc(0 * x)",
    "special.log_ndtr(x) + special.logit(w / 2.1) + special.exprel(x) + special.xlog1py(x, w)",
    "np.subtract.reduce(m) + np.maximum.accumulate(m)[1] + np.nanvar(gaps[::2] + v, 0)",
]


@pytest.mark.parametrize("call", SMOOTH_CALLS)
def test_a_composition_has_the_slope_of_numpys_function(call, rng):
    arrays = used_arrays(call)
    variables = {name: declare(array) for name, array in arrays.items()}
    steps = {name: rng.normal(size=a.shape) for name, a in arrays.items() if a.dtype == "float64"}

    def cost(names):
        return np.sum(np.sin(leaves(evaluate(call, names))[0]))

    def moved(distance):
        return arrays | {name: ARRAYS[name] + distance * step for name, step in steps.items()}

    gradients = graphc.grad(cost(variables), [variables[name] for name in steps])
    found = values_of(gradients, dict(zip(variables.values(), arrays.values())), FAST_COMPILE)
    slope = sum(np.sum(gradient * step) for gradient, step in zip(found, steps.values()))
    assert slope == pytest.approx((cost(moved(1e-6)) - cost(moved(-1e-6))) / 2e-6, rel=1e-5, abs=1e-7)


def test_the_table_and_scipy_are_imported_only_when_they_are_needed():
    program = """
import sys, numpy as np, graphc.tensor as T
np.ones(3) * T.dvector()
assert "graphc.array_functions" not in sys.modules
np.exp(T.dvector())
assert "graphc.array_functions" in sys.modules and "scipy.special" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
