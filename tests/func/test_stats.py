"""`graphc.scipy.stats` and `graphc.random`, against SciPy's distributions."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc.func import checkpoint, grad, jit, scan, vmap, while_loop
from graphc.random import default_rng
from graphc.scipy import stats
from graphc.testing import verify_grad

CONTINUOUS = dict.fromkeys(
    ["norm", "halfnorm", "uniform", "expon", "laplace", "logistic", "gumbel_r", "cauchy", "halfcauchy"], ()
)
CONTINUOUS |= dict.fromkeys(
    ["lognorm", "t", "gamma", "invgamma", "chi2", "weibull_min", "pareto", "vonmises"], (2.5,)
)
CONTINUOUS |= {"beta": (0.5, 3.0), "truncnorm": (0.25, 1.5)}
DISCRETE = {"bernoulli": (0.3,), "binom": (7, 0.3), "betabinom": (7, 0.5, 3.0), "poisson": (2.5,)}
DISCRETE |= {"nbinom": (2.5, 0.3), "geom": (0.3,)}
POINTS = np.array([-50, -2, 0, 0.25, 0.5, 0.7, 1, 2, 2.5, 3, 7, 8, 300, np.nan])
COV = np.array([[2, 0.6], [0.6, 1]])


@pytest.mark.parametrize("name", CONTINUOUS | DISCRETE)
def test_a_density_is_scipys_inside_and_outside_its_support(name):
    ours, theirs = getattr(stats, name), getattr(scipy.stats, name)
    method, placed = ("logpdf", (0.5, 2)) if name in CONTINUOUS else ("logpmf", (1,))
    shapes = (CONTINUOUS | DISCRETE)[name]
    for parameters in shapes, shapes + placed, [-x for x in shapes + placed], [1.0] * len(shapes):
        with np.errstate(all="ignore"):
            expected = getattr(theirs, method)(POINTS, *parameters)
        assert_allclose(getattr(ours, method)(POINTS, *parameters), expected, 1e-12, 1e-14)
    assert_allclose(getattr(ours(*shapes), method[3:])(2), getattr(theirs(*shapes), method[3:])(2))


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_density_has_derivatives_in_all_its_arguments(name):
    point = [3.0 if name == "pareto" else 1.7, *CONTINUOUS[name], 0.5, 2.0]
    verify_grad(getattr(stats, name).logpdf, point, order=2, n_tests=1, mode="FAST_COMPILE")


def test_densities_of_vectors(rng):
    x, shares = rng.normal(size=(4, 3, 2)), rng.dirichlet([1, 2, 3], 4)
    for arguments in (
        (x, [1, 2], COV),
        (x[0, 0], None, COV),
        (x, [1, 2], 3),
        (x, [1, 2], [3, 4]),
        (x[0, 0], 1, 2),
    ):
        expected = scipy.stats.multivariate_normal.logpdf(*arguments)
        assert_allclose(stats.multivariate_normal.logpdf(*arguments), expected, strict=True)
    assert_allclose(
        stats.dirichlet.logpdf(shares.T, [1, 2, 0.5]), scipy.stats.dirichlet.logpdf(shares.T, [1, 2, 0.5])
    )
    counts = [[1, 0, 4], [1, 1, 1], [5, 0, 0], [-1, 3, 3]]
    assert_allclose(
        stats.multinomial.logpmf(counts, 5, shares), scipy.stats.multinomial.logpmf(counts, 5, shares)
    )


def test_a_point_outside_the_support_leaves_the_gradient_of_the_others(mode):
    def total(a, x):
        return np.exp(stats.gamma.logpdf(x, a)).sum()

    with graphc.change_flags(mode=mode):
        assert_allclose(grad(total)(2.0, np.array([-1.0, 3.0])), grad(total)(2.0, np.array([3.0])))


S = scipy.stats
DRAWS = {
    "random": ((), S.uniform()),
    "uniform": ((-1, 3), S.uniform(-1, 4)),
    "standard_normal": ((), S.norm()),
    "normal": ((1, 3), S.norm(1, 3)),
    "lognormal": ((1, 0.5), S.lognorm(0.5, scale=np.e)),
    "standard_exponential": ((), S.expon()),
    "exponential": ((3,), S.expon(scale=3)),
    "laplace": ((1, 3), S.laplace(1, 3)),
    "logistic": ((1, 3), S.logistic(1, 3)),
    "gumbel": ((1, 3), S.gumbel_r(1, 3)),
    "standard_cauchy": ((), S.cauchy()),
    "standard_gamma": ((0.05,), S.gamma(0.05)),
    "gamma": ((400, 3), S.gamma(400, scale=3)),
    "chisquare": ((3,), S.chi2(3)),
    "beta": ((0.02, 2), S.beta(0.02, 2)),
    "standard_t": ((1.5,), S.t(1.5)),
    "integers": ((-3, 9), S.randint(-3, 9)),
    "binomial": ((40, 0.3), S.binom(40, 0.3)),
    "poisson": ((7,), S.poisson(7)),
    "geometric": ((0.3,), S.geom(0.3)),
    "negative_binomial": ((2.5, 0.3), S.nbinom(2.5, 0.3)),
    "categorical": (([2, 0, 3, 5],), S.rv_discrete(values=(range(4), [0.2, 0, 0.3, 0.5]))),
    "choice": ((5,), S.randint(0, 5)),
}
SIZE = 20_000


@pytest.fixture(scope="module")
def draws():
    def all_draws(seed):
        rng = default_rng(seed)
        found = {name: getattr(rng, name)(*parameters, size=SIZE) for name, (parameters, _) in DRAWS.items()}
        found["dirichlet"], found["multinomial"] = (
            rng.dirichlet([0.1, 2, 3], SIZE),
            rng.multinomial(9, [0.3, 0.7], SIZE),
        )
        return found | {
            method: rng.multivariate_normal([1, 2], COV, SIZE, method=method)
            for method in ("cholesky", "eigh")
        }

    return jit(all_draws)(7)


def assert_fits(sample, distribution):
    """By Kolmogorov's test. For counts, each is spread evenly over its step of the distribution function."""
    ranks = distribution.cdf(sample)
    if sample.dtype.kind == "i":
        ranks -= distribution.pmf(sample) * np.random.default_rng(0).random(len(sample))
    assert scipy.stats.kstest(ranks, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_fits_its_distribution(name, draws):
    assert_fits(draws[name], DRAWS[name][1])


def test_draws_of_vectors_fit_their_distributions(draws):
    assert_allclose(draws["dirichlet"].sum(1), 1)
    for shares, count in zip(draws["dirichlet"].T, [0.1, 2, 3]):
        assert_fits(shares, S.beta(count, 5.1 - count))
    assert_fits(draws["multinomial"][:, 0], S.binom(9, 0.3))
    for method in "cholesky", "eigh":
        assert_fits(np.linalg.solve(np.linalg.cholesky(COV), (draws[method] - [1, 2]).T).ravel(), S.norm())


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, p: rng.gamma(p, p[0], (2, 2)),
        lambda rng, p: rng.beta(p, p[::-1]),
        lambda rng, p: rng.standard_t(p),
        lambda rng, p: rng.dirichlet(p),
        lambda rng, p: rng.exponential(p) + rng.uniform(0, p),
        lambda rng, p: rng.multivariate_normal(p, COV * p[0]),
    ],
)
def test_a_continuous_draw_is_a_smooth_function_of_its_parameters(draw):
    seeded = lambda p: draw(default_rng(T.constant(3)), p)  # noqa: E731
    verify_grad(seeded, [np.array([0.7, 2.5])], order=2, n_tests=1, mode="FAST_COMPILE")


def chain(seed):
    rng = default_rng(seed)

    def step(x, _):
        inner = while_loop(
            lambda c: c[0] < 2, lambda c: (c[0] + 1, np.append(c[1][1:], rng.normal())), (0, np.zeros(2))
        )
        return x, np.concatenate([inner[1], vmap(lambda _: rng.normal())(np.arange(2))])

    return np.append(scan(step, 0.0, length=3)[1], rng.normal())


def test_each_step_draws_anew_and_each_seed_gives_its_own_chain(each_mode):
    chains, single = jit(vmap(chain))(np.arange(8)), jit(chain)
    assert len(np.unique(chains)) == chains.size
    assert_allclose([single(5), single(5)], chains[[5, 5]], 1e-14)


def test_a_generator_from_outside_advances_with_each_call(each_mode):
    def noise(rng):
        return jit(lambda: scan(lambda c, _: (c, rng.random()), None, length=2)[1])

    first, second = noise(default_rng(1)), noise(default_rng(1))
    calls = np.array([first(), first()])
    assert len(np.unique(calls)) == 4
    assert_array_equal(second(), calls[0])
    assert_array_equal(jit(lambda seed: default_rng(seed).random(2))(1), default_rng(1).random(2).eval())


def test_the_graph_front_end_and_gradients_see_the_same_draws(each_mode):
    seed, x = T.lscalar(), T.dscalar()
    rng = default_rng(seed)
    rows, updates = graphc.scan(lambda total: total * rng.normal(), outputs_info=x, n_steps=3)
    found, slope = graphc.function([seed, x], [rows, graphc.grad(rows[-1], x)])(4, 2.0)
    assert not updates and len(np.unique(found / np.r_[2, found[:-1]])) == 3
    assert_allclose(slope, found[-1] / 2)

    def scaled(wrap, x):
        rng = default_rng(2)
        return wrap(lambda x: x * rng.normal())(x)

    assert grad(lambda x: scaled(checkpoint, x))(1.0) == jit(lambda x: scaled(lambda f: f, x))(1.0)


def test_shapes_dtypes_and_orders(each_mode):
    def sample(seed, scale):
        rng, (child,) = default_rng([seed, 2**70]), default_rng(seed).spawn(1)
        drawn = [rng.normal(0, scale), rng.gamma(scale, size=(3, 2)), rng.integers(2, size=(), dtype="int8")]
        drawn += [rng.categorical(logits=np.zeros((5, 3))), child.dirichlet(np.ones((4, 1)) * scale)]
        return drawn, rng.permutation(np.arange(12).reshape(2, 6), 1), rng.choice(6, 6, replace=False)

    drawn, columns, picks = jit(sample)(1, np.ones(2, "float32"))
    expected = [((2,), "float32"), ((3, 2), "float32"), ((), "int8"), ((5,), "int64"), ((4, 2), "float64")]
    assert [(x.shape, x.dtype) for x in drawn] == expected
    assert sorted(columns[0]) == sorted(picks) == list(range(6)) and (columns[1] == columns[0] + 6).all()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda rng: rng.normal(0, -1), "negative"),
        (lambda rng: rng.beta(0, 1), "above 0"),
        (lambda rng: rng.integers(3, 3), "nothing to choose"),
        (lambda rng: rng.integers(300, dtype="int8"), "do not fit"),
        (lambda rng: rng.normal(np.zeros(3), size=2), "shapes"),
        (lambda rng: rng.multivariate_normal([0, 0], -COV, method="eigh"), "semidefinite"),
        (lambda rng: rng.shuffle([1, 2]), "permutation"),
        (lambda rng: default_rng(1.5), "integer"),
    ],
)
def test_bad_parameters_are_named(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        graphc.function([], draw(default_rng(0)), "FAST_COMPILE")()
