"""Convolutions that are large enough for Winograd's method, which only a mode that asks for it uses."""

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc import nn
from graphc.compile import FAST_COMPILE, FAST_RUN
from graphc.config import change_flags, config

WINOGRAD = FAST_RUN.including("winograd")


def all_three(mode, dtype="float32", **options):
    x, w, g = (T.tensor4(dtype=dtype) for _ in range(3))
    y = nn.conv(x, w, **options)
    return graphc.function([x, w, g], [y, *graphc.Lop(y, [x, w], g)], mode)


def operands(rng, batch, inputs, outputs, image, window, pad, groups=1):
    result = [n + low + high - k + 1 for n, k, (low, high) in zip(image, window, pad)]
    shapes = (
        (batch, inputs * groups, *image),
        (outputs * groups, inputs, *window),
        (batch, outputs * groups, *result),
    )
    return [rng.normal(size=shape).astype("float32") for shape in shapes]


def errors(arrays, dtype, **options):
    """For each result: its largest error over its typical size, and whether the direct method differs."""
    expected = all_three(FAST_COMPILE, "float64", **options)(*arrays)
    found, direct = (all_three(mode, dtype, **options)(*arrays) for mode in (WINOGRAD, FAST_RUN))
    return [(abs(a - b).max() / b.std(), (a != c).any()) for a, b, c in zip(found, expected, direct)]


#: These cover wide rows, overlapping and reversed gradients, shared blocks, slices, groups and wide padding.
GEOMETRIES = [
    (3, 33, 35, (29, 31), (3, 3), [(1, 1), (1, 1)]),
    (1, 32, 32, (5, 301), (3, 3), [(1, 1), (0, 2)]),
    (19, 47, 50, (12, 12), (5, 5), [(0, 0), (0, 0)]),
    (40, 70, 130, (4, 4), (3, 3), [(1, 1), (1, 1)]),
    (2, 65, 48, (23, 18), (4, 2), [(3, 0), (1, 1)]),
    (5, 48, 47, (17, 22), (3, 5), [(2, 3), (4, 1)], 2),
]


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@pytest.mark.parametrize(("dtype", "bound"), [("float32", 2e-5), ("float64", 1e-13)])
def test_it_is_used_and_stays_within_its_error(geometry, dtype, bound, rng):
    options = {"pad": geometry[5], "groups": geometry[6] if len(geometry) > 6 else 1}
    for error, differs in errors(operands(rng, *geometry), dtype, **options):
        assert error < bound
        assert differs


def test_random_geometry(rng):
    for _ in range(12):
        window, pad = rng.integers(2, 6, 2), rng.integers(0, 8, (2, 2)).tolist()
        image = window + rng.integers(0, 24, 2)
        arrays = operands(rng, rng.integers(1, 9), *rng.integers(30, 75, 2), image, window, pad)
        assert max(error for error, _ in errors(arrays, "float32", pad=pad)) < 2e-5


def test_the_widest_vectors(rng):
    all_three(FAST_RUN)  # The runtime is built with the usual flags.
    with change_flags(cflags=f"{config.cflags} -DGC_VECTOR_BYTES=64"):
        for geometry in GEOMETRIES[:5]:
            found = errors(operands(rng, *geometry), "float32", pad=geometry[5])
            assert all(error < 2e-5 and differs for error, differs in found)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("operand", range(3))
def test_what_is_not_finite_reaches_only_its_own_windows(operand, value, rng):
    arrays = operands(rng, *GEOMETRIES[0])
    arrays[operand][1, 2, 1, 1] = value
    for found, direct in zip(*[all_three(mode, pad=1)(*arrays) for mode in (WINOGRAD, FAST_RUN)]):
        np.testing.assert_allclose(found, direct, atol=1e-3)


def test_ties_of_a_max_pooling_keep_their_gradient(rng):
    x, w = T.ftensor4(), graphc.shared(rng.normal(size=(32, 32, 3, 3)).astype("float32"))
    cost = nn.pool(nn.conv(T.tanh(nn.conv(x, w) / 20), w), (2, 2), ties="all").sum()
    flat = np.broadcast_to(rng.normal(size=(4, 32, 1, 1)), (4, 32, 24, 24)).astype("float32")
    found, direct = (graphc.function([x], graphc.grad(cost, x), mode)(flat) for mode in (WINOGRAD, FAST_RUN))
    np.testing.assert_allclose(found, direct, atol=1e-4 * abs(direct).max())


@pytest.mark.parametrize(
    "mode",
    [FAST_RUN, FAST_RUN.including("fusion", "specialize"), WINOGRAD.excluding("winograd")],
    ids=["default", "stages", "excluded"],
)
def test_unasked_a_huge_pixel_leaves_other_windows_alone(mode, rng):
    x, w, g = operands(rng, 8, 32, 32, (34, 34), (3, 3), [(0, 0)] * 2)
    f = all_three(mode)
    before = f(x, w, g)[0]
    x[0, 0, 10, 10] = 1e20
    changed = f(x, w, g)[0] != before
    assert changed[0, :, 8:11, 8:11].all()
    assert changed.sum() == 32 * 9


def test_unasked_a_background_of_zeros_stays_zero(rng):
    x, w, bias = T.ftensor4(), T.ftensor4(), T.fvector()
    z = nn.conv(x, w, bias)
    f = graphc.function([x, w, bias], [z, graphc.grad(T.switch(z > 0, z, 0).sum(), bias)], FAST_RUN)
    images, filters = np.zeros((8, 32, 34, 34), "float32"), rng.normal(size=(32, 32, 3, 3)).astype("float32")
    images[:, :, 13:15, 13:15] = rng.normal(size=(8, 32, 2, 2))
    windows = np.lib.stride_tricks.sliding_window_view(images, (3, 3), (2, 3))
    expected = np.einsum("ncijuv,ocuv->noij", windows, filters, dtype="float64", optimize=True)
    found, gradient = f(images, filters, np.zeros(32, "float32"))
    np.testing.assert_array_equal(found == 0, expected == 0)
    np.testing.assert_array_equal(gradient, (expected > 0).sum(axis=(0, 2, 3)))
