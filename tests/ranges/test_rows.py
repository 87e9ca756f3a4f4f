"""Each elementwise row's value and two derivatives against mpmath, over the whole range of exponents."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import mpmath as mp
import numpy as np
import pytest
import scipy.special as sp

import graphc
import graphc.tensor as T
from graphc.ops.elemwise.op import SCALAR_OPS, Elemwise, unconnected
from graphc.testing import fetch_seed

#: Random points for each row and dtype. Raise it for a thorough sweep.
COUNT = 60
DTYPES = ["float32", "float64"]
INF = np.inf


def signed(low=-INF, high=INF):
    """Half of the points have any exponent of the dtype, and the others are of the usual sizes."""

    def draw(rng, dtype):
        limits = np.finfo(dtype)
        exponents = [rng.uniform(limits.minexp, limits.maxexp, 8 * COUNT), rng.uniform(-4, 10, 8 * COUNT)]
        sizes = np.concatenate([*np.exp2(exponents), 1 - np.exp2(rng.uniform(-limits.nmant, 0, COUNT))])
        points = (sizes * rng.choice([-1, 1], len(sizes))).astype(dtype)
        return rng.choice(points[(points > low) & (points < high)], COUNT)

    return draw


def whole(low, high):
    return lambda rng, dtype: rng.integers(low, high, COUNT).astype(dtype)


ANY, POSITIVE, UNIT = signed(), signed(0), signed(-1, 1)


@dataclass
class Row:
    """Textbook formulas for the value and for the slope in each argument, or None where there is none."""

    value: Callable
    slopes: Sequence[Callable | None]
    points: Sequence[Callable] = (ANY,)
    _: KW_ONLY
    #: The error allowed, in units of the dtype's epsilon.
    ulps: float = 6
    #: Whether the error may also be what that relative change of the arguments would cause.
    conditioned: bool = False
    #: A further relative and absolute error, and the absolute one of float32 slopes. See docs/accuracy.md.
    rtol: float = 0
    atol: float = 0
    float32_atol: float = 0


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def bell(x):
    return logistic(x) * logistic(-x)


def gaussian(x):
    return 2 / mp.sqrt(mp.pi) * mp.exp(-x * x)


def erfcx(x, order=0):
    """The derivatives are repeated integrals of erfc (DLMF 7.18), which do not cancel."""
    if x < 1:
        value = mp.exp(x * x) * mp.erfc(max(x, -1000))
        return 2 * x * value - gaussian(0) if order else value
    return (-1) ** order * mp.hyperu(mp.mpf(order + 1) / 2, 0.5, x * x) / mp.sqrt(mp.pi)


def erfc(x):
    return erfcx(x) * mp.exp(-x * x) if x > 0 else 2 - erfcx(-x) * mp.exp(-x * x)


def erfcinv(y):
    if y > 0.1:
        return mp.erfinv(1 - y)
    return mp.findroot(lambda x: mp.log(erfcx(x) / y) - x * x, mp.sqrt(-mp.log(y)))


def integrand(k, x):
    return x ** (k - 1) * mp.exp(-x)


def density(k, x):
    return integrand(k, x) / mp.gamma(k)


def lower_gamma(k, x):
    return mp.gammainc(k, 0, x) if x < k + 1 else mp.gamma(k) - upper_gamma(k, x)


def upper_gamma(k, x):
    if x > k + 1:
        return mp.exp(-x) * mp.hyperu(1 - k, 1 - k, x)
    with mp.extraprec(max(0, -mp.mag(k))):
        return mp.gamma(k) - lower_gamma(k, x)


def inverse_gamma(is_upper):
    part, start = (upper_gamma, sp.gammainccinv) if is_upper else (lower_gamma, sp.gammaincinv)

    def value(k, p):
        x = mp.mpf(start(float(k), float(p)))
        for _ in range(3):  # Newton's method.
            x -= (-1) ** is_upper * (part(k, x) / mp.gamma(k) - p) / density(k, x)
        return x

    slopes = [None, lambda k, p: (-1) ** is_upper / density(k, value(k, p))]
    # The slope is a function of the rounded result, and magnifies its error by `abs(x - k)`.
    return Row(value, slopes, [signed(1, 1000), signed(1e-20, 1)], ulps=200, **SPECIAL)


def bessel(function, order=None, **options):
    sign = 1 if function is mp.besseli else -1

    def slope(v, x):
        return function(v, x) * v / x + sign * function(mp.fadd(v, 1, exact=True), x)

    points = signed(-1e3, 1e3) if sign > 0 else signed(-1e6, 1e6)
    if order is None:
        return Row(function, [None, slope], [signed(-20, 20), signed(0, 1e3)], atol=1e-280, **options)
    return Row(functools.partial(function, order), [functools.partial(slope, order)], [points], **options)


SPECIAL = {"conditioned": True, "rtol": 1e-12}
GAMMAS = [signed(1e-37, 2000), POSITIVE]
ROWS = {
    "true_div": Row(lambda x, y: x / y, [lambda x, y: 1 / y, lambda x, y: -x / y**2], [ANY, ANY]),
    "add": Row(lambda x, y: x + y, [lambda x, y: 1, lambda x, y: 1], [ANY, ANY]),
    "sub": Row(lambda x, y: x - y, [lambda x, y: 1, lambda x, y: -1], [ANY, ANY]),
    "neg": Row(lambda x: -x, [lambda x: -1]),
    "maximum": Row(max, [lambda x, y: int(x >= y), lambda x, y: int(x < y)], [ANY, ANY]),
    "minimum": Row(min, [lambda x, y: int(x <= y), lambda x, y: int(x > y)], [ANY, ANY]),
    "mod": Row(
        lambda x, y: x % y if abs(x) > abs(y) or x * y > 0 else x + y,
        [lambda x, y: 1, lambda x, y: -mp.floor(x / y)],
        [ANY, ANY],
    ),
    "centred_product": Row(
        lambda x, m, f: (x - m) * f,
        [lambda x, m, f: f, lambda x, m, f: -f, lambda x, m, f: x - m],
        [signed(-1e38, 1e38), ANY, ANY],
    ),
    "weighted": Row(lambda w, x: w * x, [lambda w, x: x, lambda w, x: w], [ANY, ANY]),
    "ldexp": Row(lambda x, k: x * 2**k, [lambda x, k: 2**k, None], [ANY, whole(-2200, 2200)]),
    "mul": Row(lambda x, y: x * y, [lambda x, y: y, lambda x, y: x], [ANY, ANY]),
    "inv": Row(lambda x: 1 / x, [lambda x: -1 / x**2]),
    "sqr": Row(lambda x: x * x, [lambda x: 2 * x]),
    "sqrt": Row(mp.sqrt, [lambda x: 1 / (2 * mp.sqrt(x))], [POSITIVE]),
    "abs": Row(abs, [mp.sign]),
    "pow": Row(
        lambda x, y: x**y,
        [lambda x, y: y * x**y / x, lambda x, y: x**y * mp.log(x)],
        [POSITIVE, ANY],
        conditioned=True,
    ),
    "exp": Row(mp.exp, [mp.exp]),
    "exp2": Row(lambda x: 2**x, [lambda x: 2**x * mp.ln2]),
    "expm1": Row(mp.expm1, [mp.exp]),
    "log": Row(mp.log, [lambda x: 1 / x], [POSITIVE]),
    "log2": Row(lambda x: mp.log(x, 2), [lambda x: 1 / (x * mp.ln2)], [POSITIVE]),
    "log10": Row(mp.log10, [lambda x: 1 / (x * mp.ln10)], [POSITIVE]),
    "log1p": Row(mp.log1p, [lambda x: 1 / (1 + x)], [signed(-1)]),
    "sin": Row(mp.sin, [mp.cos]),
    "cos": Row(mp.cos, [lambda x: -mp.sin(x)]),
    "tan": Row(mp.tan, [lambda x: mp.sec(x) ** 2], ulps=10),
    "sinh": Row(mp.sinh, [mp.cosh]),
    "cosh": Row(mp.cosh, [mp.sinh]),
    "tanh": Row(mp.tanh, [lambda x: mp.sech(x) ** 2], float32_atol=4e-7),
    "tanh_slope": Row(lambda x: mp.sech(x) ** 2, [lambda x: -2 * mp.tanh(x) * mp.sech(x) ** 2], ulps=10),
    "sigmoid_slope": Row(bell, [lambda x: -mp.tanh(x / 2) * bell(x)], ulps=10),
    "hypot": Row(mp.hypot, [lambda x, y: x / mp.hypot(x, y), lambda x, y: y / mp.hypot(x, y)], [ANY, ANY]),
    "arcsin": Row(mp.asin, [lambda x: 1 / mp.sqrt(1 - x * x)], [UNIT]),
    "arccos": Row(mp.acos, [lambda x: -1 / mp.sqrt(1 - x * x)], [UNIT]),
    "arctan": Row(mp.atan, [lambda x: 1 / (1 + x * x)]),
    "arctan_slope": Row(lambda x: 1 / (1 + x * x), [lambda x: -2 * x / (1 + x * x) ** 2]),
    "arcsinh": Row(mp.asinh, [lambda x: 1 / mp.sqrt(1 + x * x)]),
    "arccosh": Row(mp.acosh, [lambda x: 1 / mp.sqrt(x * x - 1)], [signed(1)]),
    "arctanh": Row(mp.atanh, [lambda x: 1 / (1 - x * x)], [UNIT]),
    "arctan2": Row(
        mp.atan2, [lambda y, x: x / (x * x + y * y), lambda y, x: -y / (x * x + y * y)], [ANY, ANY]
    ),
    "deg2rad": Row(mp.radians, [lambda x: mp.pi / 180]),
    "rad2deg": Row(mp.degrees, [lambda x: 180 / mp.pi]),
    "sigmoid": Row(logistic, [bell], float32_atol=4e-7),
    "softplus": Row(lambda x: mp.log1p(mp.exp(x)), [logistic]),
    "softsign": Row(lambda x: x / (1 + abs(x)), [lambda x: 1 / (1 + abs(x)) ** 2]),
    "relu": Row(lambda x: max(x, 0), [lambda x: mp.mpf(x > 0)]),
    "xlogx": Row(lambda x: x * mp.log(x), [lambda x: 1 + mp.log(x)], [POSITIVE], conditioned=True),
    "xlogy0": Row(lambda x, y: x * mp.log(y), [lambda x, y: mp.log(y), lambda x, y: x / y], [ANY, POSITIVE]),
    "logaddexp": Row(
        lambda x, y: max(x, y) + mp.log1p(mp.exp(-abs(x - y))),
        [lambda x, y: logistic(x - y), lambda x, y: logistic(y - x)],
        [ANY, ANY],
        conditioned=True,
    ),
    "log1mexp": Row(
        lambda x: mp.log1p(-mp.exp(x)) if x < -1 else mp.log(-mp.expm1(x)),
        [lambda x: -1 / mp.expm1(-x)],
        [signed(high=0)],
    ),
    "log_erfc": Row(
        lambda x: mp.log1p(-mp.erf(max(x, -1000))) if x < 1 else mp.log(erfcx(x)) - x * x,
        [lambda x: -gaussian(0) / erfcx(x)],
        conditioned=True,
    ),
    "erf": Row(lambda x: mp.erf(x) if abs(x) < 1 else 1 - erfc(x), [gaussian], conditioned=True),
    "erfc": Row(erfc, [lambda x: -gaussian(x)], conditioned=True),
    "erfcx": Row(erfcx, [lambda x: erfcx(x, 1)], conditioned=True, rtol=3e-13),
    "erfinv": Row(mp.erfinv, [lambda y: 1 / gaussian(mp.erfinv(y))], [UNIT], conditioned=True),
    "erfcinv": Row(erfcinv, [lambda y: -1 / gaussian(erfcinv(y))], [signed(0, 2)], conditioned=True),
    "gamma": Row(mp.gamma, [lambda x: mp.gamma(x) * mp.psi(0, x)], [signed(-200)], **SPECIAL),
    "gammaln": Row(lambda x: mp.loggamma(x).real, [lambda x: mp.psi(0, x)], [signed(-200)], **SPECIAL),
    "psi": Row(lambda x: mp.psi(0, x), [lambda x: mp.psi(1, x)], [signed(-50)], **SPECIAL),
    "tri_gamma": Row(lambda x: mp.psi(1, x), [lambda x: mp.psi(2, x)], [signed(-50)], **SPECIAL),
    "polygamma": Row(mp.psi, [None, lambda n, x: mp.psi(n + 1, x)], [whole(0, 150), POSITIVE], **SPECIAL),
    "gammainc": Row(lambda k, x: lower_gamma(k, x) / mp.gamma(k), [None, density], GAMMAS, **SPECIAL),
    "gammaincc": Row(
        lambda k, x: upper_gamma(k, x) / mp.gamma(k), [None, lambda k, x: -density(k, x)], GAMMAS, **SPECIAL
    ),
    "gammal": Row(lower_gamma, [None, integrand], GAMMAS, **SPECIAL),
    "gammau": Row(upper_gamma, [None, lambda k, x: -integrand(k, x)], GAMMAS, **SPECIAL),
    "chi2sf": Row(
        lambda x, k: upper_gamma(k / 2, x / 2) / mp.gamma(k / 2),
        [lambda x, k: -density(k / 2, x / 2) / 2, None],
        GAMMAS[::-1],
        **SPECIAL,
    ),
    "gammaincinv": inverse_gamma(False),
    "gammainccinv": inverse_gamma(True),
    "iv": bessel(mp.besseli, **SPECIAL),
    "jv": bessel(mp.besselj, **SPECIAL),
    "i0": bessel(mp.besseli, 0, **SPECIAL),
    "i1": bessel(mp.besseli, 1, **SPECIAL),
    "j0": bessel(mp.besselj, 0, **SPECIAL),
    "j1": bessel(mp.besselj, 1, **SPECIAL),
}
#: These only move their operands.
MOVING = {"identity", "second", "switch", "mask_nan"}


def test_the_table_has_every_row_with_a_slope():
    sloped = {name for name, row in SCALAR_OPS.items() if set(row.partials) - {None, unconnected}}
    # The rows of complex functions come with the first complex graph, and have tests of their own.
    sloped = {name for name in sloped if not re.search("^(cast|part)_|_(real|imag)$", name)}
    assert sloped - MOVING == set(ROWS)


@functools.cache
def points_of(name, dtype):
    rng = np.random.default_rng([fetch_seed(), *name.encode()])
    return [draw(rng, dtype) for draw in ROWS[name].points]


@functools.cache
def compiled(dtype, mode):
    """Takes each row's operands. Gives its value, and two derivatives in each operand that has them."""
    inputs, outputs = {}, {}
    for name, row in ROWS.items():
        inputs[name] = xs = [T.vector(dtype=dtype) for _ in row.points]
        outputs[name, 0, None] = y = Elemwise(SCALAR_OPS[name])(*xs)
        for i in (i for i, slope in enumerate(row.slopes) if slope):
            outputs[name, 1, i] = slope = graphc.grad(y.sum(), xs[i])
            outputs[name, 2, i] = graphc.Rop(slope, xs[i], T.ones_like(y), disconnected_outputs="ignore")
    f = graphc.function([x for xs in inputs.values() for x in xs], list(outputs.values()), mode)
    return lambda operands: dict(zip(outputs, f(*[x for name in ROWS for x in operands(name)])))


@functools.cache
def computed(dtype, mode):
    return compiled(dtype, mode)(lambda name: points_of(name, dtype))


def partial(function, point, i):
    """A finite difference, with a step that is small both beside the argument and beside 1."""
    step = min(abs(point[i]), 1) * mp.mpf(2) ** -100
    with mp.extraprec(abs(mp.mag(point[i]))):
        return (function(*point[:i], point[i] + step, *point[i + 1 :]) - function(*point)) / step


def sensitivity(function, point, exact):
    """The change of the result for a relative change of each argument that is not whole."""
    step = mp.mpf(2) ** -100
    moved = [[*point[:i], x * (1 + step), *point[i + 1 :]] for i, x in enumerate(point)]
    return sum(abs(function(*other) - exact) / step for other in moved[function in WHOLE_ORDER :])


WHOLE_ORDER = {ROWS["polygamma"].value, ROWS["polygamma"].slopes[1]}


@functools.cache
@mp.workprec(200)
def expected(name, dtype):
    """Tuples of a result's key, a point's number, the exact result and the error that it may have."""
    row, limits, found = ROWS[name], np.finfo(dtype), []
    for number, values in enumerate(zip(*points_of(name, dtype))):
        point = [mp.mpf(float(x)) for x in values]
        for i, function in [(None, row.value), *enumerate(row.slopes)]:
            if function is None:
                continue
            exact = mp.mpf(function(*point))
            size = abs(exact) + (sensitivity(function, point, exact) if row.conditioned else 0)
            error = size * (row.ulps * float(limits.eps) + row.rtol) + float(limits.tiny)
            absolute = row.float32_atol if dtype == "float32" and i is not None else row.atol
            found.append(((name, int(i is not None), i), number, exact, error + absolute))
            if abs(exact) > float(limits.max) and i is None:
                break
            # Second derivatives are judged where they and the powers of the arguments in them fit.
            is_inside = all(abs(mp.mag(x)) < limits.maxexp / 3.1 for x in point)
            is_inside &= float(limits.tiny) < abs(exact) < 1e30
            if i is not None and is_inside and name != "mod":
                second = partial(function, point, i)
                size = abs(second) + size / max(abs(point[i]), 1)
                # Beside a pole, the rounding of the argument counts too.
                pole = abs(second * point[i] / exact) * float(limits.eps) if row.rtol and exact else 0
                # With two arguments, the terms of a second derivative may cancel.
                size += abs(exact / point[i]) * float(limits.eps) ** 0.3 * (len(point) > 1)
                error = size * (float(limits.eps) ** 0.6 + pole) + float(limits.tiny) ** 0.9 + 2 * absolute
                found.append(((name, 2, i), number, second, error))
    return found


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ROWS)
def test_value_and_derivatives(name, dtype, mode):
    wrong = []
    for key, number, exact, error in expected(name, dtype):
        found = float(computed(dtype, mode)[key][number])
        # SciPy, and the halves of a sum of Bessel functions, overflow a little early.
        reach = (abs(exact) + error) * (16 if name in ("iv", "jv") else 1)
        overflows = reach > float(np.finfo(dtype).max) and found == mp.sign(exact) * INF
        if not (abs(found - exact) <= error or overflows):
            wrong.append((key, [float(x[number]) for x in points_of(name, dtype)], found, float(exact)))
    assert wrong[:3] == []


#: For each row: points, and the slopes there. At an infinity that is the limit.
EDGES = {
    "arctan": {(INF,): [0], (-INF,): [0]},
    "arcsinh": {(INF,): [0], (0,): [1]},
    "arccosh": {(INF,): [0], (1,): [INF], (-3,): [np.nan]},
    "arctan2": {(0, 0): [np.nan] * 2, (1, INF): [0, 0], (INF, -INF): [0, 0], (0, -2): [-0.5, 0]},
    "hypot": {(0, 0): [0, 0], (-INF, 2): [-1, 0], (0, -2): [0, -1]},
    "pow": {(0, 0): [0, 0], (0, 1): [1, 0], (0, 0.5): [INF, 0], (INF, -1): [0, 0], (-2, 3): [12, np.nan]},
    "true_div": {(1, INF): [0, 0], (1, 0): [INF, -INF]},
    "tanh": {(INF,): [0], (-INF,): [0], (0,): [1]},
    "sigmoid": {(INF,): [0], (-INF,): [0], (0,): [0.25]},
    "softplus": {(INF,): [1], (-INF,): [0]},
    "softsign": {(INF,): [0], (-INF,): [0]},
    "logaddexp": {(-INF, -INF): [0.5, 0.5], (INF, INF): [0.5, 0.5], (INF, -INF): [1, 0], (-INF, 3): [0, 1]},
    "log1mexp": {(0,): [-INF], (-INF,): [0]},
    "log_erfc": {(INF,): [-INF], (-INF,): [0]},
    "erf": {(INF,): [0], (-INF,): [0]},
    "erfcx": {(INF,): [0], (-INF,): [-INF]},
    "erfinv": {(1,): [INF], (-1,): [INF]},
    "erfcinv": {(0,): [-INF], (2,): [-INF]},
    "gammainc": {(2, INF): [0], (1, 0): [1], (2, 0): [0], (0.5, 0): [INF]},
    "iv": {(0, 0): [0], (1, 0): [0.5], (0.25, 0): [INF]},
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_slopes_at_edges_and_at_nan(dtype, mode):
    """A NaN among the operands makes each slope NaN, unless the row is linear in that operand."""
    linear = {
        "add",
        "sub",
        "neg",
        "mul",
        "weighted",
        "ldexp",
        "true_div",
        "mod",
        "centred_product",
        "deg2rad",
        "rad2deg",
    }
    edges = {name: dict(EDGES.get(name, {})) for name in ROWS}
    for name in ROWS.keys() - linear:
        slopes = ROWS[name].slopes
        edges[name][(1.5,) * (len(slopes) - 1) + (np.nan,)] = [np.nan] * sum(map(bool, slopes))
    found = compiled(dtype, mode)(
        lambda name: np.array(list(edges[name]), dtype).reshape(-1, len(ROWS[name].slopes)).T
    )
    for name, table in edges.items():
        slopes = [value for key, value in found.items() if key[:2] == (name, 1)]
        for slope, wanted in zip(slopes, np.transpose(list(table.values()))):
            np.testing.assert_allclose(slope, wanted, 1e-6, err_msg=name)


def test_gamma_density_around_a_large_mean(mode):
    k, x = T.dvectors(2)
    shapes = np.array([101, 1e4, 1e8, 1e12, 1e18])
    points = shapes + 2 * np.sqrt(shapes)
    found = graphc.function([k, x], graphc.grad(T.gammainc(k, x).sum(), x), mode)(shapes, points)
    with mp.workprec(200):
        exact = np.array([float(density(mp.mpf(a), mp.mpf(b))) for a, b in zip(shapes, points)])
    assert (abs(found / exact - 1) < 2e-15 * np.sqrt(shapes)).all()
