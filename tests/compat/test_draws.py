"""Seeded programs give the numbers that real Theano gave."""

import pickle
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import graphc

FOLDER = Path(__file__).parent.parent / "data/theano_draws"
THEANOS = np.load(FOLDER / "draws.npz")
KINDS = ["RandomStreams", "MRG_RandomStreams"]


@pytest.fixture(scope="module")
def script(theano):
    return SimpleNamespace(**runpy.run_path(str(FOLDER / "make_draws.py")))


@pytest.mark.parametrize("key", [key for key in THEANOS if not key.endswith(("trained", "resumed"))])
def test_each_distribution(script, key, mode):
    kind, name = key.split(".")
    with graphc.change_flags(mode=mode):
        found, expected = script.draws(getattr(script, kind), name), THEANOS[key]
    # Only these pass through logarithms and sines, whose last bit differs between libraries.
    is_rounded = kind == "MRG_RandomStreams" and "normal" in name
    tolerance = 8 * np.finfo(found.dtype).eps if is_rounded else 0
    np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_network_with_dropout_ends_at_theanos_weights(script, kind):
    np.testing.assert_allclose(script.trained(getattr(script, kind)), THEANOS[f"{kind}.trained"], 1e-10)


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_pickled_stream_goes_on_where_it_stopped(script, kind, is_saved_again):
    loaded = pickle.loads(pickle.loads((FOLDER / "streams.pkl").read_bytes())[kind])
    loaded = pickle.loads(pickle.dumps(loaded)) if is_saved_again else loaded
    with graphc.change_flags(mode="FAST_COMPILE"):
        np.testing.assert_allclose(script.resumed(*loaded), THEANOS[f"{kind}.resumed"], 1e-14)


def test_mrg_runs_in_native_code(script, theano):
    streams = script.MRG_RandomStreams(1)
    assert not theano.function([], streams.binomial((3, 3)), "FAST_RUN").python_nodes


def test_mrg_gives_test_values(script, theano):
    with theano.change_flags(compute_test_value="raise"):
        assert script.MRG_RandomStreams(1).choice(2, None, False, script.ROWS).tag.test_value.shape == (3, 2)


def test_a_state_is_read_and_written_as_numpys(script):
    draw = script.RandomStreams(1).normal((3,))
    draw.rng.get_value(borrow=True).seed(5)
    reference = np.random.RandomState(5)
    assert draw.eval().tolist() == reference.normal(size=3).tolist()
    assert draw.rng.get_value().normal() == reference.normal()
    draw.rng.set_value(reference)
    assert draw.eval().tolist() == reference.normal(size=3).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient_of_a_loop_sees_the_same_draws(script, kind, theano, T):
    streams, x = getattr(script, kind)(3), T.dvector()
    stack, updates = theano.scan(lambda h: h * streams.uniform((2,)), None, x, n_steps=4)
    last, slope = theano.function([x], [stack[-1], T.grad(stack[-1].sum(), x)], updates=updates)([1, 1])
    np.testing.assert_allclose(slope, last, 1e-14)


def test_the_streams_of_theano_pymc_take_numpys_arguments(theano):
    draw = theano.tensor.random.utils.RandomStream(4).normal(1, scale=2, size=3)
    reference = np.random.RandomState(np.random.RandomState(4).randint(2**30))
    assert draw.eval().tolist() == reference.normal(1, 2, 3).tolist()


@pytest.mark.parametrize(
    "seed, error", [(0, ValueError), (2**31, ValueError), (1.5, TypeError), ([1, 2], TypeError)]
)
def test_a_bad_seed_is_named(script, seed, error):
    with pytest.raises(error, match="seed"):
        script.MRG_RandomStreams(seed)
