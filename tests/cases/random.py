import numpy as np
from scipy import stats

from graphc.ops.random.categories import Apportion
from graphc.ops.random.draw import Draw
from graphc.ops.random.keys import RandomKey
from graphc.tensor import TensorType
from tests.cases import Case, floats, integers


def philox(counter, key):
    """Philox4x32-10 in Python's integers. tests/ops/test_random.py holds it to the published answers."""
    (a, b, c, d), (first, second) = counter, key
    for _ in range(10):
        (high_a, low_a), (high_c, low_c) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = high_c ^ b ^ first, low_c, high_a ^ d ^ second, low_a
        first, second = (first + 0x9E3779B9) % 2**32, (second + 0xBB67AE85) % 2**32
    return a, b, c, d


def blocks(state, shape):
    """The 128 random bits of each element, as Python integers."""
    key, uses = (divmod(int(part), 2**32)[::-1] for part in state)
    found = np.empty(shape, object)
    for offset in range(found.size):
        a, b, c, d = philox((offset, 0, *uses), key)
        found.flat[offset] = a << 96 | b << 64 | c << 32 | d
    return found


def unit(bits, digits=52):
    return ((bits >> 128 - digits).astype("float64") + 0.5) / 2**digits


def real_draws(state, rows, x):
    size, one, single = (rows, x.shape[0]), np.float64(1), x.astype("float32")
    return [
        Draw("uniform", "float64")(state, x, one * 3, *size),
        Draw("uniform", "float32")(state, single, np.float32(3), *size),
        Draw("normal", "float64")(state, one, x, *size),
        Draw("truncated_normal", "float64")(state, x, one, *size),
        Draw("bernoulli", "float32")(state, single, *size),
    ]


def real_references(state, rows, x):
    bits = blocks(state, (rows, len(x)))
    u, v = unit(bits), unit((bits << 64) % 2**128)
    return [
        x + u * (3 - x),
        x + unit(bits, 23) * (3 - x),
        1 + x * np.sqrt(-2 * np.log(u)) * np.cos(np.pi * v),
        stats.truncnorm.ppf(u, -2, 2, x),
        unit(bits, 23) < x,
    ]


def whole_draws(state, n, p, low, high):
    return [
        Draw("binomial", "int64")(state, n, p, n.shape[0]),
        Draw("poisson", "int64")(state, n * p, n.shape[0]),
        Draw("integers", "int64")(state, low, high, low.shape[0]),
    ]


def whole_references(state, n, p, low, high):
    u, low, high = unit(blocks(state, n.shape)), low.astype(object), high.astype(object)
    picks = low + (blocks(state, low.shape) * (high - low + 1) >> 128)
    return [stats.binom.ppf(u, n, p), stats.poisson.ppf(u, n * p), picks.astype("int64")]


def apportion(u, shares, n):
    counts = np.zeros(u.shape, "int64")
    for row, column in np.ndindex(u.shape):
        counts[row, column] = stats.binom.ppf(u[row, column], n[row] - counts[row].sum(), shares[row, column])
    return counts


STATE, STATE_TYPE = np.array([0xFEDCBA9876543210, 2**40 + 7], "uint64"), TensorType("uint64", shape=(2,))
WIDE = 2 ** integers(300, low=0, high=63)

CASES = [
    Case(
        "real_draws",
        real_draws,
        [STATE, 3, floats(21, low=0, high=1)],
        real_references,
        also=[[STATE[::-1], 0, floats(2)], [STATE, 1, floats(1, low=0, high=1)]],
        types=[STATE_TYPE, None, None],
        order=0,
    ),
    Case(
        "whole_draws",
        whole_draws,
        [
            STATE,
            np.floor(10 ** floats(3000, low=-0.3, high=7)),
            floats(3000, low=-0.05, high=1.05, seed=1).clip(0, 1),
            np.r_[-WIDE + 1, -(2**63), -(2**63), 5],
            np.r_[WIDE[::-1] + 1, 2**63 - 1, 2**62, 5],
        ],
        whole_references,
        types=[STATE_TYPE, None, None, None, None],
        order=0,
    ),
    Case("key", RandomKey(), [np.array(2**63 + 5, "uint64")], lambda key: key, order=0),
    Case(
        "apportion",
        Apportion(),
        [floats(3, 5, low=0, high=1), floats(3, 5, low=0, high=1, seed=1), np.array([0.0, 7, 5000])],
        apportion,
        order=0,
    ),
]
