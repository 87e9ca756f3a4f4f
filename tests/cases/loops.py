"""Loops, branches and graphs as Ops, against plain Python loops."""

import numpy as np
from graphc.scan_module import until

import graphc
import graphc.tensor as T
from graphc.ifelse import ifelse
from graphc.solvers import root
from tests.cases import Case, floats, integers


def unrolled(step, state, *sequences):
    states = []
    for rows in zip(*sequences):
        states.append(state := step(*rows, state))
    return np.array(states).reshape(len(states), *np.shape(state))


def recurrent(lib, w, u, b):
    return lambda x, h: lib.tanh(lib.dot(x, w) + lib.dot(h, u.T) + b)


def rnn_values(steps, *batch):
    return [
        floats(steps, *batch, 3),
        floats(*batch, 4),
        floats(3, 4) / 2,
        floats(4, 4) / 2,
        floats(4, seed=1),
    ]


def rnn(x, h, w, u, b):
    return graphc.scan(recurrent(T, w, u, b), x, h)[0]


def rnn_reference(x, h, w, u, b):
    return unrolled(recurrent(np, w, u, b), h, x)


def garch(p):
    return lambda r, v: p[0] + p[1] * r * r + p[2] * v


def two_taps(x, past):
    sequence, output = {"input": x, "taps": [-1, 1]}, {"initial": past, "taps": [-3, -1]}
    return graphc.scan(lambda a, b, old, new: T.sin(old) * a + new * b, sequence, output)[0]


def two_taps_reference(x, past):
    values = list(past)
    for a, b in zip(x, x[2:]):
        values.append(np.sin(values[-3]) * a + values[-1] * b)
    return np.array(values[3:])


def stopping(x, start):
    return graphc.scan(lambda e, total: (total + e**2, until((total + e**2).sum() > 10)), x, start)[0]


def stopping_reference(x, start):
    sums = start + np.cumsum(x**2, axis=0)
    over = sums.reshape(len(x), -1).sum(1) > 10
    return sums[: over.argmax() + 1] if over.any() else sums


def nested(x, w):
    def outer(row, total):
        return graphc.scan(lambda e, t: T.tanh(t * w + e), row, total)[0][-1]

    return graphc.scan(outer, x, T.zeros((), x.dtype))[0]


def growing(x):
    return graphc.scan(lambda n: T.sin(x[:n]).prod() * x[n], T.arange(x.shape[0]))[0]


def branching(x, w):
    return graphc.scan(lambda e, h: ifelse(e > 0, T.sqrt(e) * h, T.dot(h, w)), x, w[0])[0]


def softened():
    a, b = T.dvectors("a", "b")
    return graphc.OpFromGraph([a, b], [T.tanh(a) * b, (a * b).sum()])


CASES = [
    Case("rnn", rnn, rnn_values(4, 2), rnn_reference, also=[rnn_values(0, 2), rnn_values(1, 3)]),
    Case("rnn_of_vectors", rnn, rnn_values(3), rnn_reference, order=3),
    Case(
        "last_rows",
        lambda *v: rnn(*v)[-1] * rnn(*v)[-2, ::-1],
        rnn_values(3, 2),
        lambda *v: rnn_reference(*v)[-1] * rnn_reference(*v)[-2, ::-1],
    ),
    Case(
        "scalars",
        lambda r, v, p: graphc.scan(garch(p), r, v)[0],
        [floats(6), floats(), floats(3) / 2],
        lambda r, v, p: unrolled(garch(p), v, r),
        also=[[floats(0), floats(), floats(4)]],
        order=3,
    ),
    Case(
        "backwards",
        lambda x, h: graphc.scan(lambda a, h: h * a + 1, x, h, go_backwards=True)[0],
        [floats(4, 2), floats(2)],
        lambda x, h: unrolled(lambda a, h: h * a + 1, h, x[::-1]),
    ),
    Case("taps", two_taps, [floats(7, 2), floats(3, 2)], two_taps_reference),
    Case("scalar_taps", two_taps, [floats(7), floats(3)], two_taps_reference),
    Case(
        "until",
        stopping,
        [floats(9, 2, low=0.5), floats(2) / 4],
        stopping_reference,
        also=[[floats(2, 2) / 4, floats(2)]],
    ),
    Case(
        "scalar_until",
        stopping,
        [floats(20, low=0.5), floats()],
        stopping_reference,
        also=[[floats(2) / 4, floats()]],
    ),
    Case(
        "nested",
        nested,
        [floats(3, 4), floats()],
        lambda x, w: unrolled(lambda e, t: np.tanh(t * w + e), 0.0, x.ravel())[x.shape[1] - 1 :: x.shape[1]],
    ),
    Case(
        "shortest",
        lambda a, b: graphc.map(lambda p, q: [p * q, T.exp(p)], [a, b])[0],
        [floats(5, 2), floats(3)],
        lambda a, b: [a[:3] * b[:, None], np.exp(a[:3])],
    ),
    Case(
        "changing_extents",
        growing,
        [floats(4)],
        lambda x: np.array([np.sin(x[:n]).prod() * x[n] for n in range(4)]),
    ),
    Case(
        "embedding",
        lambda i, e, h: graphc.foldr(lambda k, h: T.tanh(e[k] * h), i, h)[0],
        [integers(5, 2, low=-3, high=3), floats(3, 4), floats(2, 4)],
        lambda i, e, h: unrolled(lambda k, h: np.tanh(e[k] * h), h, i[::-1])[-1],
    ),
    Case(
        "checkpoints",
        lambda x, h: graphc.scan_checkpoints(lambda a, h: T.sin(h + a), x, h, save_every_N=3)[0],
        [floats(7, 2), floats(2)],
        lambda x, h: unrolled(lambda a, h: np.sin(h + a), h, x)[[2, 5, 6]],
    ),
    Case(
        "branch_in_loop",
        branching,
        [np.array([1.5, -1, 0.5, -2]), floats(2, 2)],
        lambda x, w: unrolled(lambda e, h: np.sqrt(e) * h if e > 0 else h @ w, w[0], x),
    ),
    Case(
        "ifelse",
        lambda c, x: ifelse(c > 0, [T.sqrt(c) * x, x[1:]], [T.log(-c) + x**2, T.exp(x)]),
        [np.array(0.7), floats(3)],
        lambda c, x: [np.sqrt(c) * x, x[1:]] if c > 0 else [np.log(-c) + x**2, np.exp(x)],
        also=[[np.array(-0.7), floats(4)]],
        order=3,
    ),
    Case(
        "jacobian",
        lambda x, w: graphc.gradient.jacobian(T.tanh(T.dot(w, x)), x),
        [floats(3), floats(2, 3)],
        lambda x, w: (1 - np.tanh(w @ x) ** 2)[:, None] * w,
    ),
    Case(
        "root",
        lambda a: root(lambda x: T.exp(x) - a, T.zeros_like(a)),
        [floats(3, low=1, high=3)],
        np.log,
        order=1,
    ),
    Case(
        "op_from_graph",
        lambda a, b: softened()(a, b),
        [floats(3), floats(3, seed=1)],
        lambda a, b: [np.tanh(a) * b, (a * b).sum()],
    ),
]
