import functools
import itertools
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from graphc.sandbox.rng_mrg import MRG_RandomStreams
from scipy import stats

import graphc
import graphc.tensor as T
from graphc import ir
from graphc.gradient import NullTypeGradError
from graphc.ir.elementary import EXPANSIONS
from graphc.tensor.shared_randomstreams import RandomStreams
from tests.cases.random import philox

both_classes = pytest.mark.parametrize("Streams", [RandomStreams, MRG_RandomStreams])
COUNT = 20000
#: Seeds are fixed, so a sound generator passes always, and had this chance to fail each test.
SIGNIFICANCE = 1e-4


@pytest.mark.parametrize(
    ("counter_and_key", "expected"),
    [
        ("0 0 0 0 0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff " * 6, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        ("243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)
def test_philox_gives_the_known_answers_of_random123(counter_and_key, expected):
    words, expected = ([int(word, 16) for word in text.split()] for text in (counter_and_key, expected))
    operands = [ir.constant(word, "uint32") for word in words]
    assert [EXPANSIONS[f"philox{k}"](*operands).value for k in range(4)] == expected
    assert list(philox(words[:4], words[4:])) == expected


def counts_of_outcomes(samples, outcomes):
    counts = [(samples.reshape(len(samples), -1) == outcome).all(1).sum() for outcome in outcomes]
    assert sum(counts) == len(samples), "An impossible outcome occurred."
    return np.array(counts)


def continuous(distribution):
    return lambda samples: stats.kstest(samples, distribution.cdf).pvalue


def discrete(distribution):
    """Spreads each count evenly over its share of (0, 1), which makes the values uniform."""

    def test(samples):
        spread = np.random.default_rng(0).random(len(samples)) * distribution.pmf(samples)
        return stats.kstest(distribution.cdf(samples - 1) + spread, "uniform").pvalue

    return test


def among(outcomes, probabilities=None):
    outcomes = list(outcomes)
    expected = None if probabilities is None else np.array(probabilities) * COUNT
    return lambda samples: stats.chisquare(counts_of_outcomes(samples, outcomes), expected).pvalue


def multinomial(n, p):
    outcomes = [c for c in itertools.product(range(n + 1), repeat=len(p)) if stats.multinomial.pmf(c, n, p)]
    return among(outcomes, stats.multinomial.pmf(outcomes, n, p))


P = [0.2, 0, 0.5, 0.3]
ROWS = np.tile(P, (COUNT, 1))
PAIRS = list(itertools.permutations([0, 2, 3], 2))
#: For each name: the draw from a RandomStreams `r` or an MRG_RandomStreams `m`, and its statistical test.
DRAWS = {
    "uniform": (lambda r, m: r.uniform([COUNT], -1, 2.3), continuous(stats.uniform(-1, 3.3))),
    "uniform32": (
        lambda r, m: m.uniform([COUNT], 0.1, 2, dtype="float32"),
        continuous(stats.uniform(0.1, 1.9)),
    ),
    "normal": (lambda r, m: r.normal([COUNT], 1, 3), continuous(stats.norm(1, 3))),
    "normal32": (lambda r, m: m.normal([COUNT], -1, 2, dtype="float32"), continuous(stats.norm(-1, 2))),
    "normal_cut": (
        lambda r, m: m.normal([COUNT], 1, 3, truncate=True),
        continuous(stats.truncnorm(-2, 2, 1, 3)),
    ),
    "normal_cut_and_widened": (
        lambda r, m: m.truncated_normal([COUNT], 1, 3, dtype="float32"),
        continuous(stats.truncnorm(-2, 2, 1, 3 / stats.truncnorm(-2, 2).std())),
    ),
    "bernoulli": (lambda r, m: r.binomial([COUNT], p=0.3), discrete(stats.bernoulli(0.3))),
    "bernoulli32": (lambda r, m: m.binomial([COUNT], p=np.float32(0.9)), discrete(stats.bernoulli(0.9))),
    "binomial": (lambda r, m: r.binomial([COUNT], 12, 0.7), discrete(stats.binom(12, 0.7))),
    "binomial_large": (lambda r, m: m.binomial([COUNT], 10**6, 0.01), discrete(stats.binom(10**6, 0.01))),
    "poisson": (lambda r, m: r.poisson([COUNT], 2.5), discrete(stats.poisson(2.5))),
    "poisson_large": (lambda r, m: r.poisson([COUNT], 45), discrete(stats.poisson(45))),
    "integers": (lambda r, m: r.random_integers([COUNT], -3, 3), among(range(-3, 4))),
    "permutation": (lambda r, m: r.permutation([COUNT], 4), among(itertools.permutations(range(4)))),
    "shuffle": (
        lambda r, m: r.shuffle_row_elements(np.tile([5, 7, 9], (COUNT, 1))),
        among(itertools.permutations([5, 7, 9])),
    ),
    "one_hot": (lambda r, m: m.multinomial(pvals=ROWS), multinomial(1, P)),
    "multinomial": (lambda r, m: r.multinomial([COUNT], 3, P), multinomial(3, P)),
    "multinomial_rest": (lambda r, m: r.multinomial([COUNT], 2, [0.1, 0.2]), multinomial(2, [0.1, 0.9])),
    "choice": (lambda r, m: r.choice([COUNT], [4, 6, 8]), among([4, 6, 8])),
    "choice_weighted": (lambda r, m: r.choice([COUNT], 4, p=P), among([0, 2, 3], [0.2, 0.5, 0.3])),
    "choice_by_row": (lambda r, m: m.choice(p=ROWS), among([0, 2, 3], [0.2, 0.5, 0.3])),
    "choice_distinct": (
        lambda r, m: m.choice(2, p=ROWS, replace=False),
        among(PAIRS, [P[a] * P[b] / (1 - P[a]) for a, b in PAIRS]),
    ),
}


@functools.cache
def all_draws(mode):
    """The second result of each of DRAWS."""
    streams = RandomStreams(1), MRG_RandomStreams(2)
    f = graphc.function([], {name: build(*streams) for name, (build, _) in DRAWS.items()}, mode)
    f()
    return f()


@pytest.mark.parametrize("name", DRAWS)
def test_native_draw_has_its_distribution(name):
    assert DRAWS[name][1](all_draws("FAST_RUN")[name]) > SIGNIFICANCE


@pytest.mark.parametrize("name", DRAWS)
def test_native_draw_equals_that_of_numpy(name):
    native, plain = all_draws("FAST_RUN")[name], all_draws("FAST_COMPILE")[name]
    error = 40 * np.finfo(native.dtype).eps if name.startswith("normal") else 0
    np.testing.assert_allclose(native, plain, rtol=0, atol=error, strict=True)


def test_native_numbers_do_not_depend_on_the_threads():
    program = (
        "import zlib, graphc; r = graphc.tensor.shared_randomstreams.RandomStreams(3);"
        "draws = [r.normal((701, 301)), r.multinomial((9000,), 5)];"
        "print([zlib.crc32(x.tobytes()) for x in graphc.function([], draws, 'FAST_RUN')()])"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"OMP_NUM_THREADS": threads}
        )
        for threads in "13"
    }
    assert len(outputs) == 1


def test_draws_are_independent_of_each_other(mode):
    streams = RandomStreams(0)
    f = graphc.function([], [streams.uniform([COUNT]), streams.uniform([COUNT])], mode)
    samples = [*f(), *f(), RandomStreams(1).uniform([COUNT]).eval()]
    correlations = np.corrcoef([*samples, np.roll(samples[0], 1)]) - np.eye(6)
    assert abs(correlations).max() < 4.5 / np.sqrt(COUNT)


@both_classes
def test_one_value_in_a_call_and_a_new_one_in_the_next(Streams, mode):
    u = Streams(0).uniform((5,))
    f = graphc.function([], [u, u - u], mode)
    (first, difference), (second, _) = f(), f()
    assert not difference.any()
    assert (first != second).all()
    frozen = graphc.function([], u, mode, no_default_updates=True)
    assert (frozen() == frozen()).all()


@both_classes
def test_seed_restarts_compiled_functions(Streams, mode):
    streams, other = Streams(5), Streams(6)
    f = graphc.function([], [streams.uniform((3,)), streams.uniform((3,))], mode)
    first = f()
    streams.seed(6)
    np.testing.assert_array_equal(f(), [other.uniform((3,)).eval(), other.uniform((3,)).eval()])
    np.testing.assert_array_equal(streams.uniform((3,)).eval(), other.uniform((3,)).eval())
    streams.seed()
    np.testing.assert_array_equal(f(), first)


def test_default_seeds():
    assert RandomStreams().uniform().eval() != RandomStreams().uniform().eval()
    assert MRG_RandomStreams().uniform(()).eval() == MRG_RandomStreams(12345).uniform(()).eval()
    assert (
        len({float(MRG_RandomStreams(s).uniform(()).eval()) for s in (-1, np.int32(1), [1, 2, 3], 2**70)})
        == 4
    )


@both_classes
def test_states_can_be_saved_and_updated_by_hand(Streams, mode):
    streams = Streams(0)
    u = streams.uniform((3,))
    assert streams.updates() == streams.state_updates == [u.update] == [(u.rng, u.rng.default_update)]
    f = graphc.function([], u, mode, updates=streams.updates(), no_default_updates=True)
    f()
    saved, copy = streams[u.rng], pickle.loads(pickle.dumps(u))
    value = f()
    assert (f() != value).all()
    streams[u.rng] = saved
    np.testing.assert_array_equal([f(), copy.eval()], [value, value])


@both_classes
def test_sizes(Streams, mode):
    r, m, size = Streams(0), T.dmatrix(), T.ivector()
    draws = [
        r.uniform(), r.uniform(m.shape), r.uniform(size, ndim=2), r.normal(avg=m), r.uniform((4, -1, -1), m),
        r.binomial((m.shape[0], 1)), r.normal((0, 2)), r.permutation(n=m.shape[1]), r.multinomial(pvals=m),
        r.multinomial((4, 2), [3, 5], m), r.choice((2, 2), 5, replace=False), r.choice(None, 3),
    ]  # fmt: skip
    found = graphc.function([m, size], draws, mode)(np.full((2, 3), 1 / 3), [3, 5])
    expected = [(), (2, 3), (3, 5), (2, 3), (4, 2, 3), (2, 1), (0, 2), (3,), (2, 3), (4, 2, 3), (2, 2), ()]
    assert [x.shape for x in found] == expected
    assert draws[5].broadcastable == (False, True)
    assert (found[9].sum(-1) == [3, 5]).all()
    assert len(set(found[10].flat)) == 4


@both_classes
@pytest.mark.parametrize("floatX", ["float32", "float64"])
def test_default_dtypes(Streams, floatX):
    r, d = Streams(0), T.dvector()
    with graphc.change_flags(floatX=floatX):
        assert {x.dtype for x in (r.uniform((2,), d), r.normal((2,), d), r.truncated_normal((2,)))} == {
            floatX
        }
        counts = (
            r.binomial((2,)),
            r.poisson(),
            r.random_integers(),
            r.permutation(),
            r.multinomial(pvals=[1.0]),
        )
        assert {x.dtype for x in counts} == {"int64"}
        assert r.binomial((2,), dtype="floatX").dtype == floatX


def test_mrg_parameters_may_broadcast_one_draw(mode):
    rows = graphc.function([], MRG_RandomStreams().normal((3,), avg=np.zeros((2, 3))), mode)()
    np.testing.assert_array_equal(rows[0], rows[1])


@both_classes
def test_the_gradient_of_dropout_sees_the_same_mask(Streams, mode):
    x = T.fmatrix()
    y = x * Streams(0).binomial(x.shape, p=0.5, dtype="float32")
    value, gradient = graphc.function([x], [y, T.grad(y.sum(), x)], mode)(np.ones((9, 37), "float32"))
    np.testing.assert_array_equal(value, gradient)
    assert 0.3 < value.mean() < 0.7


@both_classes
@pytest.mark.parametrize(
    "draw",
    [
        lambda r, d: r.uniform(d.shape, low=d),
        lambda r, d: r.normal(d.shape, avg=d),
        lambda r, d: r.normal(d.shape, std=d),
        lambda r, d: r.binomial(d.shape, p=d),
        lambda r, d: r.binomial(d.shape, n=3, p=d, dtype="float64"),
        lambda r, d: r.multinomial(pvals=d),
    ],
)
def test_no_gradient_passes_through_a_parameter(Streams, draw):
    d = T.dvector()
    with pytest.raises(NullTypeGradError):
        T.grad((draw(Streams(0), d) * d).sum(), d)


@pytest.mark.parametrize(
    ("draw", "value", "message"),
    [
        (lambda r, d: r.normal(std=d), [1, -1], "negative"),
        (lambda r, d: r.binomial(p=d), [0.5, np.nan], "between 0 and 1"),
        (lambda r, d: r.binomial(n=d), [2.5], "whole number"),
        (lambda r, d: r.poisson(lam=d), [np.inf], "mean"),
        (lambda r, d: r.random_integers(low=d.shape[0], high=1), [0, 0], "high is below low"),
        (lambda r, d: r.multinomial(pvals=d), [0.9, 0.9, 0], "more than 1"),
        (lambda r, d: r.multinomial((3,), pvals=T.outer(T.ones_like(d), d)), [0.5, 0.5], "mis-match"),
        (lambda r, d: r.choice((1,), 2, p=d), [0.3, 0.3], "add up to 1"),
        (lambda r, d: r.choice((1,), 2, p=d), [1.5, -0.5], "at least 0"),
        (lambda r, d: r.choice((1,), 3, p=d), [0.5, 0.5], "one element for each"),
        (lambda r, d: r.choice((2,), 2, False, d), [1, 0], "Without replacement"),
        (lambda r, d: r.uniform((3,), low=d), [0, 0], "mis-match"),
        (lambda r, d: r.uniform((d.shape[0] - 3,)), [0], "negative"),
        (lambda r, d: r.uniform((d.shape[0], 2**32)), [0, 0], "several draws"),
    ],
)
def test_a_bad_parameter_is_an_error_that_leaves_the_state(draw, value, message, mode):
    d = T.dvector()
    sample = draw(RandomStreams(0), d)
    before = sample.rng.get_value()
    with pytest.raises(ValueError, match=message):
        graphc.function([d], sample, mode)(value)
    np.testing.assert_array_equal(sample.rng.get_value(), before)


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda r: r.uniform(T.ivector()), ValueError),
        (lambda r: r.uniform((2,), ndim=2), ValueError),
        (lambda r: r.uniform((-1,)), ValueError),
        (lambda r: r.uniform((2,), low=T.dmatrix()), ValueError),
        (lambda r: r.uniform((2.5,)), TypeError),
        (lambda r: r.random_integers(high=2.5), TypeError),
        (lambda r: r.choice(a=T.dmatrix()), ValueError),
        (lambda r: r.multinomial(pvals=None), TypeError),
        (lambda r: r.seed(1.5), TypeError),
    ],
)
def test_a_bad_argument_is_refused_at_once(build, error):
    with pytest.raises(error):
        build(RandomStreams(0))
