"""Lists come in the order in which real Theano gave them."""

import json
import pickle
import random
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import graphc

FOLDER = Path(__file__).parent.parent / "data/theano_orders"
THEANOS = json.loads((FOLDER / "orders.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def script(theano):
    return SimpleNamespace(**runpy.run_path(str(FOLDER / "make_orders.py")))


def test_inputs_start_from_the_last_output(theano, T):
    a, b, c = T.dscalars(3)
    assert theano.gof.graph.inputs([a, b, c]) == [c, b, a]


@pytest.mark.parametrize("kind", ["walks", "programs"])
def test_random_graphs(script, kind):
    assert len(THEANOS[kind]) == script.GRAPHS
    for seed, expected in enumerate(THEANOS[kind]):
        assert getattr(script, kind)(random.Random(seed)) == expected, seed


def test_the_operands_of_each_function(script):
    assert script.calls() == THEANOS["calls"]


def test_weights_that_theano_saved_load_into_the_right_parameters(script, theano):
    parameters, y = script.network()
    for parameter, value in zip(parameters, THEANOS["weights"]["values"], strict=True):
        parameter.set_value(value)
    np.testing.assert_allclose(theano.function([], y)(), THEANOS["weights"]["result"], 1e-9)


def test_an_order_outlasts_a_pickle_and_stops_at_blockers(theano, T):
    x, alpha = T.dvectors("x", "alpha")
    y, relu = pickle.loads(pickle.dumps((T.nnet.relu(x, alpha), T.nnet.relu)))
    assert [leaf.name for leaf in theano.gof.graph.inputs([y]) if leaf.name] == ["alpha", "x"]
    assert relu is T.nnet.relu
    assert set(theano.gof.graph.ancestors([y], y.owner.inputs)) == {y, *y.owner.inputs}


def test_only_theanos_loop_repeats_a_draw_from_around_it(theano):
    source = """
u = streams.uniform((1,))
taken, _ = module.scan(lambda: u + 0, n_steps=3)
passed, _ = module.scan(lambda v: v + 0, non_sequences=u, n_steps=3)
"""
    for module, count in [(theano, 3), (graphc, 1)]:
        exec(
            source,
            names := {"module": module, "streams": graphc.tensor.shared_randomstreams.RandomStreams(1)},
        )
        assert [len(np.unique(names[name].eval())) for name in ("taken", "passed")] == [count, 1]
