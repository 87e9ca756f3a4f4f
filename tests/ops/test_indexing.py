"""Random keys against NumPy."""

import itertools
import sys

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.testing import fetch_seed

SHAPES = [(3, 4, 5), (2, 2, 2), (6, 3, 19)]


class RandomKey:
    """A key for arrays of three axes, each of at least two elements. Some of its parts are symbolic."""

    def __init__(self, rng):
        self.rng, self.givens = rng, {}
        entries = [self.entry() for _ in range(rng.integers(1, 4))]
        for extra in (None, ...):
            if rng.random() < 0.3:
                entries.insert(rng.integers(len(entries) + 1), (extra, extra))
        self.symbolic, self.numeric = zip(*entries)

    def entry(self):
        kind = self.rng.choice(["slice", "slice", "integer", "array"])
        if kind == "slice":
            steps = [-3, -2, -1, 1, 2, 3]
            bounds = [self.bound(range(-7, 8)), self.bound(range(-7, 8)), self.bound(steps)]
            return tuple(slice(*part) for part in zip(*bounds))
        shape = () if kind == "integer" else [(3,), (2, 1), (2, 3)][self.rng.integers(3)]
        return self.either(self.rng.integers(-2, 2, shape))

    def bound(self, choices):
        return (None, None) if self.rng.random() < 0.4 else self.either(self.rng.choice(choices))

    def either(self, value):
        value = np.asarray(value)
        number = value if value.ndim else int(value)
        if self.rng.random() < 0.5:
            return number, number
        variable = T.tensor("int64", [n == 1 for n in value.shape])
        self.givens[variable] = value
        return variable, number


def check_keys(rng, count, mode):
    x = T.dtensor3()
    keys = [RandomKey(rng) for _ in range(count)]
    givens = {variable: value for key in keys for variable, value in key.givens.items()}
    ys = [T.tensor("float64", [False] * x[key.symbolic].ndim) for key in keys]
    outputs = []
    for key, y in zip(keys, ys):
        part = x[key.symbolic]
        outputs += [part, part.shape, T.set_subtensor(part, y), T.inc_subtensor(part, y)]
    f = graphc.function([x, *ys, *givens], outputs, mode)
    for shape in SHAPES:
        whole = rng.integers(100, size=shape).astype(float)
        values = [np.asarray(rng.integers(100, size=whole[key.numeric].shape), float) for key in keys]
        found = iter(f(whole, *values, *givens.values()))
        for key, value in zip(keys, values):
            replaced, increased = whole.copy(), whole.copy()
            replaced[key.numeric] = value
            np.add.at(increased, key.numeric, value)
            for expected in (whole[key.numeric], np.array(value.shape, "int64"), replaced, increased):
                np.testing.assert_array_equal(next(found), expected, f"{shape} {key.numeric}", strict=True)


@pytest.mark.parametrize("seed", range(5))
def test_random_keys(seed, mode):
    check_keys(np.random.default_rng([fetch_seed(), seed]), 5, mode)


def test_many_random_keys_after_rewriting(rng):
    for _ in range(100):
        check_keys(rng, 1, graphc.Mode("py", "fast_run"))


def test_every_symbolic_slice(mode):
    x, (start, stop, step) = T.lvector(), T.lscalars(3)
    parts = [x[start:stop:step], x[start::step], x[:stop:step], x[start:stop][::step]]
    f = graphc.function([x, start, stop, step], parts, mode)
    bounds = [-sys.maxsize, -4, -3, -1, 0, 1, 2, 4, sys.maxsize]
    for length, a, b, c in itertools.product(
        [0, 1, 3], bounds, bounds, [-sys.maxsize, -2, -1, 1, 2, sys.maxsize]
    ):
        items = list(range(length))
        expected = [items[a:b:c], items[a::c], items[:b:c], items[a:b][::c]]
        assert [part.tolist() for part in f(items, a, b, c)] == expected, (length, a, b, c)


def test_constant_bounds_may_be_huge(mode):
    x = T.lvector()
    keys = [np.s_[: 2**70], np.s_[-sys.maxsize :: sys.maxsize], np.s_[:: -(2**63)]]
    assert [part.tolist() for part in graphc.function([x], [x[key] for key in keys], mode)([1, 2, 3])] == [
        [1, 2, 3],
        [1],
        [3],
    ]


@pytest.mark.parametrize(
    "build",
    [
        lambda x, i: x[i[0]],
        lambda x, i: x[i],
        lambda x, i: x.T[:, i],
        lambda x, i: T.inc_subtensor(x[i], 1),
        lambda x, i: T.set_subtensor(x[i[0], 1:], 1),
    ],
)
def test_an_index_out_of_range_is_an_index_error(build, mode):
    x, i = T.dmatrix(), T.lvector()
    f = graphc.function([x, i], build(x, i), mode)
    for rows, index in [(3, 3), (3, -4), (0, 0), (3, 2**40), (3, -(2**63))]:
        with pytest.raises(IndexError, match="out of bounds"):
            f(np.ones((rows, 2)), [index, 0])
    assert f(np.ones((3, 2)), [-3, 2]).min() == 1


def test_index_arrays_must_have_one_shape(mode):
    x, i, j = T.dmatrix(), T.lvector(), T.lvector()
    with pytest.raises(IndexError, match="mis-match"):
        graphc.function([x, i, j], x[i, j], mode)(np.eye(3), [0, 1], [0, 1, 2])


def test_a_step_of_zero_and_a_value_of_another_shape_are_value_errors(mode):
    x, y, step = T.dvector(), T.dvector(), T.lscalar()
    f = graphc.function([x, y, step], T.set_subtensor(x[::step], y), mode)
    with pytest.raises(ValueError, match="step"):
        f([1, 2], [], 0)
    with pytest.raises(ValueError, match="mis-match"):
        f([1, 2], [1, 2, 3], 1)


@pytest.mark.parametrize(
    ("key", "error"),
    [
        ((0, 0, 0), IndexError),
        ((..., ...), IndexError),
        (1.0, TypeError),
        (np.s_[:1.5], TypeError),
        (T.dvector(), TypeError),
        ("a", TypeError),
    ],
)
def test_a_bad_key_is_refused_at_once(key, error):
    with pytest.raises(error):
        T.dmatrix()[key]
