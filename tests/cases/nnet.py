import numpy as np
from graphc.tensor.xlogx import xlogx, xlogy0
from scipy import special

import graphc.tensor as T
from graphc.ops.elemwise.stable import log1mexp, log_erfc, logaddexp
from graphc.ops.reductions.softmax import LogSoftmax, Softmax, SoftmaxAndLog
from graphc.tensor import nnet
from tests.cases import Case, floats, integers

INF = np.inf


def softmaxes(x):
    return [nnet.softmax(x), nnet.logsoftmax(x)]


def numpy_softmaxes(x, axis=-1):
    return [special.softmax(x, axis), special.log_softmax(x, axis)] if x.size else [x, x]


def activations(x):
    return [nnet.relu(x), nnet.relu(x, 0.25), nnet.elu(x, 0.5), nnet.hard_sigmoid(x), nnet.softsign(x)]


def numpy_activations(x):
    negative = np.minimum(x, 0)
    positive = np.maximum(x, 0)
    soft = np.where(np.isinf(x), np.sign(x), x) / (1 + np.where(np.isinf(x), 0, abs(x)))
    return [
        positive,
        positive + negative / 4,
        positive + np.expm1(negative) / 2,
        np.clip(x / 5 + 0.5, 0, 1),
        soft,
    ]


def entropies(z, target, labels):
    return [
        nnet.binary_crossentropy(nnet.sigmoid(z), target),
        nnet.sigmoid_binary_crossentropy(z, target),
        nnet.categorical_crossentropy(nnet.softmax(z), target),
        nnet.categorical_crossentropy(nnet.softmax(z), labels),
        nnet.crossentropy_categorical_1hot(target, labels),
    ]


def numpy_entropies(z, target, labels):
    p, logs = special.expit(z), special.log_softmax(z, -1)
    binary = -(target * np.log(p) + (1 - target) * np.log(1 - p))
    picked = [-np.take_along_axis(values, labels[..., None], -1)[..., 0] for values in (logs, np.log(target))]
    return [binary, binary, -(target * logs).sum(-1), *picked]


CASES = [
    Case(
        "softmax",
        softmaxes,
        [floats(3, 5)],
        numpy_softmaxes,
        also=[
            [floats(2, 67)],
            [floats(4, 1)],
            [floats(0, 3)],
            [floats(3, 0)],
            [[[-INF, 1.0, 2.0], [0, -INF, 900]]],
        ],
    ),
    Case(
        "softmax-float32",
        softmaxes,
        [floats(2, 3, 37, dtype="float32")],
        numpy_softmaxes,
        dtype="float32",
        order=1,
    ),
    Case(
        "softmax-vector", softmaxes, [integers(4)], lambda x: numpy_softmaxes(x[None] * 1.0), dtype="float64"
    ),
    Case(
        "softmax-axes",
        lambda x: [Softmax((0, 2))(x), LogSoftmax((0, 2))(x), *SoftmaxAndLog((1,))(x)],
        [floats(2, 3, 4)],
        lambda x: numpy_softmaxes(x, (0, 2)) + numpy_softmaxes(x, 1),
        order=1,
    ),
    Case(
        "logsumexp",
        lambda x: [T.logsumexp(x), T.logsumexp(x, 0), T.logsumexp(x, -1, keepdims=True)],
        [floats(3, 4)],
        lambda x: [
            np.logaddexp.reduce(x.ravel()),
            np.logaddexp.reduce(x, 0),
            np.logaddexp.reduce(x, 1)[:, None],
        ],
        also=[[floats(2, 0)], [[[900, 900], [-INF, 2], [-INF, -INF], [INF, 0]]]],
    ),
    Case(
        "activations", activations, [floats(19) * 2], numpy_activations, also=[[[-INF, INF, np.nan, 0, 800]]]
    ),
    Case(
        "activations-float32",
        activations,
        [floats(37, dtype="float32")],
        numpy_activations,
        dtype="float32",
        order=0,
    ),
    Case(
        "selu",
        nnet.selu,
        [floats(9)],
        lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    ),
    Case(
        "xlogx",
        lambda x, y: [xlogx(x), xlogy0(x, y)],
        [floats(7, low=0.2), floats(7, low=0.2, seed=1)],
        lambda x, y: [special.xlogy(x, x), special.xlogy(x, y)],
        also=[[[0.0, 0.0, 2.0], [0.0, 3.0, 0.0]]],
    ),
    Case(
        "log_erfc",
        log_erfc,
        [floats(9)],
        lambda x: special.log_ndtr(-x * 2**0.5) + np.log(2),
        also=[[[-INF, -40.0, 0.5, 40.0, INF, np.nan]]],
    ),
    Case(
        "logarithms-of-exponentials",
        lambda x, y: [logaddexp(x, y), log1mexp(x)],
        [floats(9, high=-0.1), floats(9, seed=1)],
        lambda x, y: [np.logaddexp(x, y), np.log(1 - np.exp(x))],
        also=[[[-INF, -INF, -1.0, 0.0], [-INF, INF, np.nan, 900.0]]],
    ),
    Case(
        "crossentropies",
        entropies,
        [floats(2, 3, 4), floats(2, 3, 4, low=0.1, high=0.9), integers(2, 3, low=0, high=4)],
        numpy_entropies,
        order=1,
    ),
]
