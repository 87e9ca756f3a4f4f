"""Drawn fractional pooling, by its properties."""

import collections
import itertools

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc import nn
from graphc.tensor.shared_randomstreams import RandomStreams


@pytest.mark.parametrize("pseudo_random", [False, True])
def test_regions_cover_the_image_in_nearly_equal_steps(pseudo_random, mode, rng):
    x, ratio = T.dtensor3(), T.fvector()
    outputs = nn.fractional_max_pool(x, ratio=ratio, pseudo_random=pseudo_random, seed=1, channel_last=True)
    f = graphc.function([x, ratio], outputs, mode)
    for _ in range(60):
        value, ratios = (
            rng.normal(size=(*rng.integers(4, 30, 2), 2)),
            rng.integers(10, 41, 2).astype("float32") / 10,
        )
        y, rows, cols = f(value, ratios)
        for sequence, n, one in zip((rows, cols), value.shape, ratios):
            m = int(np.float32(n) / one)
            assert (sequence.dtype, len(sequence), sequence[0], sequence[-1]) == ("int64", m + 1, 0, n)
            assert set(np.diff(sequence)) <= {n // m, n // m + 1}
            if pseudo_random and m > 1:
                # Each entry leaves an interval for the shift, and all of them have a point in common.
                shifts = sequence[1:-1] * m / n - np.arange(1, m)
                assert max(shifts.max(), 0) < shifts.min() + m / n
        spans = [list(itertools.starmap(slice, itertools.pairwise(sequence))) for sequence in (rows, cols)]
        np.testing.assert_array_equal(y, [[value[i, j].max((0, 1)) for j in spans[1]] for i in spans[0]])


@pytest.mark.parametrize(
    ("pseudo_random", "chances"),
    [
        (False, dict.fromkeys(itertools.permutations([1, 1, 2, 2]), 1 / 6)),
        # For 6 in 4 steps the shift lies below 1, and the steps change at its thirds.
        (True, dict.fromkeys([(1, 2, 1, 2), (2, 1, 2, 1), (2, 2, 1, 1)], 1 / 3)),
    ],
)
def test_steps_have_their_distribution(pseudo_random, chances, mode):
    rows = nn.fractional_max_pool(np.ones((6, 6)), ratio=1.5, pseudo_random=pseudo_random, seed=2)[1]
    f, draws = graphc.function([], T.extra_ops.diff(rows), mode), 600
    counts = collections.Counter(tuple(f().tolist()) for _ in range(draws))
    assert set(counts) == set(chances)
    for steps, p in chances.items():
        assert abs(counts[steps] / draws - p) < 4 * np.sqrt(p * (1 - p) / draws)


def test_the_seed_fixes_the_draws_and_the_gradient_follows_them(mode, rng):
    x, streams = T.dmatrix(), RandomStreams(4)
    y, rows, cols = nn.fractional_max_pool(x, ratio=1.5, overlapping=True, seed=streams)
    again = nn.fractional_max_pool(x, rows, cols, overlapping=True)[0]
    f = graphc.function([x], [rows, cols, graphc.grad(y.sum(), x), graphc.grad(again.sum(), x)], mode)
    value = rng.normal(size=(40, 40))
    first = f(value)
    np.testing.assert_array_equal(first[2], first[3])
    assert (first[0] != first[1]).any()
    assert (f(value)[0] != first[0]).any()
    streams.seed(4)
    assert (f(value)[0] == first[0]).all()


def test_static_extents_propagate():
    x = T.TensorType("float32", shape=(None, 11, None))()
    outputs = nn.fractional_max_pool(x, ratio=(1.1, 2))
    assert [y.type.shape for y in outputs] == [(None, 10, None), (11,), (None,)]


def test_impossible_arguments_are_refused(mode):
    x = T.TensorType("float64", shape=(3, None))()
    for options, message in [
        ({}, "either"),
        ({"rows": [0, 3]}, "either"),
        ({"rows": [0, 3], "cols": [0, 3], "ratio": 2}, "either"),
        ({"ratio": 0.9}, "at least 1, but it is 0.9"),
        ({"ratio": 3.5}, "3.5 leaves no region of the extent 3"),
        ({"ratio": (1, 2, 1)}, "2 spatial axes"),
    ]:
        with pytest.raises(ValueError, match=message):
            nn.fractional_max_pool(x, **options)
    with pytest.raises(ValueError, match=r"2\.5 leaves no region of the extent 2"):
        graphc.function([x], nn.fractional_max_pool(x, ratio=2.5), mode)(np.ones((3, 2)))
