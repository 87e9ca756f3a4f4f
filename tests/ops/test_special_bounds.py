"""The error bounds of docs/special.md, against mpmath."""

import mpmath as mp
import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.scipy import special
from graphc.testing import verify_grad

COUNT = 12


def decades(low, high, sign=1):
    return lambda rng: sign * 10 ** rng.uniform(low, high, COUNT)


def between(low, high):
    return lambda rng: rng.uniform(low, high, COUNT)


def near_one(rng):
    return 1 - decades(-12, 0)(rng)


def lower(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def upper(a, x):
    return mp.gammainc(a, x, mp.inf, regularized=True)


def beta_share(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def owens_t(h, a):
    """Scaled, so that the quadrature's absolute tolerance does not matter."""
    ends = [0, *[mp.sign(a) * x / max(abs(h), 1) for x in (1, 4, 16) if x / max(abs(h), 1) < abs(a)], a]
    with mp.workdps(20):
        return (
            mp.quad(lambda x: mp.exp(-((h * x) ** 2) / 2) / (1 + x * x), ends)
            * mp.exp(-h * h / 2)
            / (2 * mp.pi)
        )


SHAPES, CHANCES = decades(-3, 3), [decades(-100, 0), between(0, 1), near_one]
GAMMAS = [
    (SHAPES, decades(-20, 2.7)),
    (between(0, 30), between(0, 40)),
    (between(900, 1000), between(800, 1100)),
]
BETAS = [(decades(-2, 2), decades(-2, 2), x) for x in (decades(-8, 0), between(0, 1), near_one)]
BETAS.append((between(900, 1000), between(900, 1000), between(0.4, 0.6)))
BESSELS = [(between(-0.9, 5), decades(-8, 4)), (between(0, 100), decades(0, 3))]
SERIES = [(between(-3, 4), between(0, 4), between(0.5, 6), x) for x in (between(-20, 0), between(0, 0.98))]
#: For each function: mpmath's, the bound on the relative error, and regions with a range for each operand.
VALUES = {
    "betaln": (
        lambda a, b: mp.log(mp.beta(a, b)),
        1e-13,
        [(decades(-9, 15), decades(-9, 15)), (between(2, 20),) * 2],
    ),
    "gammainc": (lower, 1e-12, GAMMAS),
    "gammaincc": (upper, 1e-12, GAMMAS),
    "betainc": (beta_share, 1e-12, BETAS),
    "log_ndtr": (
        lambda x: mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x)),
        1e-12,
        [(between(-5, 5),), (between(5, 37),), (decades(0, 100, -1),)],
    ),
    "logit": (lambda p: mp.log(p / (1 - p)), 1e-15, [(p,) for p in [*CHANCES, between(0.4999, 0.5001)]]),
    "xlogy": (lambda x, y: x * mp.log(y), 1e-15, [(between(-9, 9), decades(-300, 300))]),
    "xlog1py": (lambda x, y: x * mp.log1p(y), 1e-15, [(between(-9, 9), decades(-300, 300))]),
    "polygamma": (
        lambda n, x: mp.psi(int(n), x),
        1e-13,
        [(lambda rng: rng.integers(1, 9, COUNT), decades(-9, 9))],
    ),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), 1e-14, [(decades(-9, 9),), (between(-20, 20),)]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), 1e-14, [(decades(-9, 9),), (between(-20, 20),)]),
    "ive": (lambda v, x: mp.besseli(v, x) * mp.exp(-x), 1e-12, BESSELS),
    "kve": (lambda v, x: mp.besselk(v, x) * mp.exp(x), 1e-12, BESSELS),
    "owens_t": (owens_t, 1e-12, [(between(-3, 3), between(-9, 9)), (between(3, 30), decades(-3, 2))]),
    "hyp2f1": (mp.hyp2f1, 1e-10, SERIES),
}
#: For each inverse: the function that it inverts, the bound, and its regions.
INVERSES = {
    "ndtri": (mp.ncdf, 1e-15, [(p,) for p in [decades(-300, 0), *CHANCES]]),
    "gammaincinv": (
        lower,
        1e-12,
        [(decades(0, 3), decades(-200, 0)), *[(decades(-1, 3), p) for p in CHANCES[1:]]],
    ),
    "gammainccinv": (upper, 1e-12, [(SHAPES, decades(-300, -3)), (decades(-1, 3), between(0, 1))]),
    "betaincinv": (
        beta_share,
        1e-12,
        [(between(1, 99), between(1, 99), p) for p in (decades(-30, 0), between(0, 1))],
    ),
}
#: For each function: the positions of its shape parameters, and the bound on the derivatives in them.
SHAPE_SLOPES = {"gammainc": ([0], 1e-11), "gammaincc": ([0], 1e-11), "betainc": ([0, 1], 1e-10)}
SHAPE_SLOPES |= {"ive": ([0], 1e-9), "hyp2f1": ([0, 1, 2], 1e-9)}


def compiled(name, count, positions=None):
    xs = [T.dvector() for _ in range(count)]
    y = getattr(special, name)(*xs)
    return graphc.function(xs, [y] if positions is None else graphc.grad(y.sum(), [xs[k] for k in positions]))


def samples(regions, rng):
    return [np.concatenate([draw(rng) for draw in operand], dtype=float) for operand in zip(*regions)]


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(50):
        yield


@pytest.mark.parametrize("name", VALUES)
def test_a_value(name, rng):
    exact, bound, regions = VALUES[name]
    points = samples(regions, rng)
    expected = [float(exact(*map(mp.mpf, point))) for point in zip(*points)]
    np.testing.assert_allclose(compiled(name, len(points))(*points)[0], expected, bound, 1e-290)


@pytest.mark.parametrize("name", INVERSES)
def test_an_inverse_brackets_the_exact_one(name, rng):
    forward, bound, regions = INVERSES[name]
    *shapes, chances = points = samples(regions, rng)
    for *own, p, x in zip(*shapes, chances, compiled(name, len(points))(*points)[0]):
        ends = [forward(*map(mp.mpf, own), mp.mpf(x) * (1 + side * mp.mpf(bound))) for side in (-1, 1)]
        assert min(ends) <= p <= max(ends), (own, p, x)


@pytest.mark.parametrize("name", SHAPE_SLOPES)
def test_a_derivative_in_a_shape_parameter(name, rng):
    """Near 0, its error is judged against the function's value, or against a share's complement."""
    (exact, _, regions), (positions, bound) = VALUES[name], SHAPE_SLOPES[name]
    points = samples(regions, rng)
    for position, found in zip(positions, compiled(name, len(points), positions)(*points)):
        for slope, *point in zip(found, *points):
            point, function = list(map(mp.mpf, point)), exact
            if "inc" in name and exact(*point) > 0.5:
                mirrored = {
                    "gammainc": upper,
                    "gammaincc": lower,
                    "betainc": lambda a, b, x: beta_share(b, a, 1 - x),
                }
                function, slope = mirrored[name], -slope
            step = mp.mpf(10) ** -15
            ahead, behind = (
                function(*[x + by * (k == position) for k, x in enumerate(point)]) for by in (step, -step)
            )
            expected, floor = (ahead - behind) / (2 * step), 1e-290 if "inc" in name else abs(ahead)
            assert abs(slope - expected) <= bound * abs(expected) + (
                floor if "inc" in name else bound * floor
            ), point


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("gammainc", [[0.5, 9], [0.3, 12]]),
        ("gammaincinv", [[0.5, 9], [0.3, 0.9]]),
        ("betainc", [[0.5, 9], [2, 3], [0.1, 0.9]]),
        ("betaincinv", [[0.5, 9], [2, 3], [0.1, 0.9]]),
        ("betaln", [[0.5, 9, 3], [2, 30, 3]]),
        ("ive", [[0.5, 9], [0.3, 120]]),
        ("hyp2f1", [[-2, 1], [2, 3], [1.5, 4], [-3, 0.5]]),
    ],
)
def test_second_derivatives_in_all_operands(name, point):
    arrays = [np.array(x, float) for x in point]
    verify_grad(
        getattr(special, name), arrays, order=2, n_tests=1, mode="FAST_COMPILE", abs_tol=1e-6, rel_tol=1e-5
    )


def test_the_ends_of_the_incomplete_functions(mode):
    a, x = T.dvectors(2)
    results = [special.gammainc(a, x), special.betainc(a, a + 1, T.minimum(x, 1))]
    slopes = [graphc.grad(y.sum(), a) for y in results]
    found = graphc.function([a, x], results + slopes, mode)([0.5, 2], [0, np.inf])
    np.testing.assert_array_equal(found, [[0, 1], [0, 1], [0, 0], [0, 0]])


def test_a_series_that_is_too_slow_gives_nan_and_spoils_no_other_element():
    a, x = T.dvectors(2)
    found = graphc.grad(special.hyp2f1(a, 1, 1, x).sum(), a).eval({a: [2, 2], x: [0.5, 1 - 1e-9]})
    np.testing.assert_allclose(found, [4 * np.log(2), np.nan])
