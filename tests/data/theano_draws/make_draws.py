"""Seeded programs. Run on Theano 1.0.5, this writes their results to draws.npz, and streams.pkl."""

import pickle
from pathlib import Path

import numpy as np
import theano
import theano.tensor as T
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.shared_randomstreams import RandomStreams

ROWS = np.array([[0.1, 0.2, 0.3, 0.4], [0.5, 0.25, 0.125, 0.125], [0.25, 0.25, 0.25, 0.25]])
FREE = theano.shared(np.zeros((3, 5))).shape


def in_scan(streams):
    stack, _ = theano.scan(lambda h: h * streams.uniform((2,), dtype="float64"), None, np.ones(2), n_steps=3)
    return stack


SHARED = {
    "uniform": lambda r: r.uniform((4, 5), -0.3, 2),
    "uniform_scalar": lambda r: r.uniform(()),
    "uniform_float32": lambda r: r.uniform((50,), dtype="float32"),
    "uniform_free": lambda r: r.uniform(FREE, high=np.arange(1.0, 6)),
    "normal": lambda r: r.normal((3, 3), 0.1, 2),
    "normal_float32": lambda r: r.normal(FREE, dtype="float32"),
    "binomial": lambda r: r.binomial((7, 6), p=0.3),
    "binomial_rows": lambda r: r.binomial(ROWS.shape, p=ROWS, dtype="float32"),
    "multinomial": lambda r: r.multinomial(pvals=ROWS),
    "multinomial_trials": lambda r: r.multinomial(n=9, pvals=ROWS),
    "second_variable": lambda r: r.uniform((2,)) + r.uniform((9, 2)),
}
DRAWS = {
    RandomStreams: {
        **SHARED,
        "binomial_trials": lambda r: r.binomial((9,), 40, 0.6),
        "poisson": lambda r: r.poisson((3, 2), [0.5, 70]),
        "random_integers": lambda r: r.random_integers((4, 3), -2, [5, 9, 2**40]),
        "permutation": lambda r: r.permutation((2, 2), 6),
        "choice": lambda r: r.choice((6,), 10),
        "choice_distinct": lambda r: r.choice((3,), [5, 6, 7, 8], False, list(ROWS[0])),
        "shuffle": lambda r: r.shuffle_row_elements(ROWS),
        "in_scan": in_scan,
    },
    MRG_RandomStreams: {
        **SHARED,
        "uniform_nstreams": lambda r: r.uniform((11,), nstreams=4),
        "uniform_many": lambda r: r.uniform((200, 470))[::37, ::43],
        "uniform_float16": lambda r: r.uniform((9,), dtype="float16"),
        "truncated_normal": lambda r: r.truncated_normal((99,), 1, 3, nstreams=5),
        "choice": lambda r: r.choice(3, replace=False, p=ROWS, nstreams=2),
        "in_scan": in_scan,
    },
}


def draws(kind, name):
    """The values of two calls, and of one after a new seed."""
    streams = kind(234)
    draw = theano.function([], DRAWS[kind][name](streams))
    found = [draw(), draw()]
    streams.seed(99)
    return np.array([*found, draw()])


def trained(kind):
    """The weights of a network with dropout, after 100 steps."""
    rng, streams = np.random.RandomState(0), kind(7)
    data, labels = rng.normal(size=(20, 6)), rng.randint(3, size=20)
    weights = [theano.shared(rng.normal(size=shape) / 3) for shape in [(6, 8), (8, 3)]]
    x, y = T.dmatrix(), T.lvector()
    hidden = T.tanh(T.dot(x, weights[0]))
    hidden *= streams.binomial(hidden.shape, p=0.8, dtype="float64") / 0.8
    loss = T.nnet.categorical_crossentropy(T.nnet.softmax(T.dot(hidden, weights[1])), y).mean()
    train = theano.function([x, y], loss, updates=[(w, w - 0.3 * T.grad(loss, w)) for w in weights])
    for _ in range(100):
        train(data, labels)
    return np.concatenate([w.get_value().ravel() for w in weights])


def resumed(streams, variables):
    """The next values of some variables, and the first of a new one."""
    return np.concatenate([x.ravel() for x in theano.function([], [*variables, streams.uniform((4,))])()])


if __name__ == "__main__":
    results, stopped = {}, {}
    for kind, names in DRAWS.items():
        results.update({f"{kind.__name__}.{name}": draws(kind, name) for name in names})
        results[f"{kind.__name__}.trained"] = trained(kind)
        streams = kind(5)
        options = {"nstreams": 3} if kind is MRG_RandomStreams else {}
        variables = [streams.normal((3,), **options), streams.multinomial(n=4, pvals=ROWS, **options)]
        variables += [] if options else [streams.choice((2,), 9), streams.permutation((2,), 3)]
        theano.function([], variables)()
        stopped[kind.__name__] = pickle.dumps((streams, variables), 2)
        results[f"{kind.__name__}.resumed"] = resumed(streams, variables)
    np.savez_compressed(Path(__file__).with_name("draws.npz"), **results)
    Path(__file__).with_name("streams.pkl").write_bytes(pickle.dumps(stopped, 2))
