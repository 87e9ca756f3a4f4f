"""Sizes at which kernels take their other forms: several blocks to a row, tiles, chunks of images."""

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc import nn
from graphc.backends.cuda.kernels import launching
from graphc.backends.cuda.routines import convolution
from graphc.compile import FAST_COMPILE


def assert_as_on_numpy(inputs, outputs, *samples):
    f, reference = graphc.function(inputs, outputs), graphc.function(inputs, outputs, FAST_COMPILE)
    for sample in samples:
        for _ in range(2):
            for found, expected in zip(f(*sample), reference(*sample), strict=True):
                np.testing.assert_allclose(found, expected, 1e-10, 1e-10)


def test_reductions_of_many_shapes(gpu, rng):
    x = T.dmatrix()
    outputs = [x.sum(), x.sum(0), x.max(1), x.argmax(1), T.nnet.softmax(x), x.cumsum(0), x.cumsum(1)]
    shapes = [(1, 1), (3, 33), (70, 5), (2, 40_000), (40_000, 2), (300, 257)]
    assert_as_on_numpy([x], outputs, *[[rng.normal(size=shape)] for shape in shapes])


@pytest.mark.parametrize("narrow_limit", [launching.NARROW_LIMIT, 0], ids=["32 bits", "64 bits"])
def test_transposes_go_through_tiles(gpu, rng, narrow_limit, monkeypatch):
    monkeypatch.setattr(launching, "NARROW_LIMIT", narrow_limit)
    x = T.dtensor3()
    outputs = [x.dimshuffle(0, 2, 1) + 1, x.dimshuffle(2, 1, 0) * 2]
    assert "__shared__" in graphc.function([x], outputs).c_source()
    assert_as_on_numpy([x], outputs, *[[rng.normal(size=s)] for s in [(2, 33, 70), (40, 3, 17), (1, 2, 3)]])


def test_products_of_any_strides(gpu, rng):
    a, b = T.dmatrix(), T.dmatrix()
    views = [lambda x: x, lambda x: x.T, lambda x: x[::-1], lambda x: x[:, ::-1].T]
    outputs = [left(a) @ right(b) for left in views for right in views]
    outputs += [a[::2, ::2] @ b[::2], a[:, :1] @ b[:1], a[:1] @ b, a @ b[:, :1], a[:, :0] @ b[:0], a @ b[0]]
    assert_as_on_numpy([a, b], outputs, *[[rng.normal(size=(n, n)) for _ in "ab"] for n in (1, 5)])


def test_a_convolution_unfolds_a_few_images_at_a_time(gpu, rng, monkeypatch):
    monkeypatch.setattr(convolution, "MAX_COLUMN_BYTES", 8000)
    x, w = T.dtensor4(), T.dtensor4()
    y = nn.conv(x, w, stride=(2, 1), pad=1, groups=2)
    outputs = [y, *graphc.grad((y**2).sum(), [x, w])]
    assert_as_on_numpy([x, w], outputs, [rng.normal(size=(5, 4, 5, 4)), rng.normal(size=(6, 2, 3, 3))])


def test_repeated_indices_add_up_and_the_last_store_wins(gpu, rng):
    x, i, y = T.dmatrix(), T.lvector(), T.dmatrix()
    sample = rng.normal(size=(4, 3)), rng.integers(-4, 4, 500), rng.normal(size=(500, 3))
    assert_as_on_numpy([x, i, y], [T.inc_subtensor(x[i], y), T.set_subtensor(x[i], y)], sample)


def test_a_sparse_update_may_store_its_own_rows_at_repeated_indices(gpu):
    w, i = graphc.shared(np.arange(4.0)), T.lvector()
    graphc.function([i], updates=[(w, T.set_subtensor(w[i], w[::-1][: i.size]))])([0, 1, 0])
    assert w.get_value().tolist() == [1, 2, 2, 3]
