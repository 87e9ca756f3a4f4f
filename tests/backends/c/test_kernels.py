"""Generated code: the same bits everywhere, at any vector width, and nothing of the user's in its text."""

import platform
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc.backends.c.toolchain.compiler import current_toolchain
from graphc.compile import FAST_RUN, Mode
from graphc.config import change_flags, config
from graphc.tensor.signal.pool import pool_2d


def bits(array):
    return array.view(f"int{8 * array.itemsize}")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x * x + x / 3,
        lambda x: T.tanh(x * 0.75 + 1) * T.exp(x) - T.log(abs(x) + 1) * T.sin(x),
        lambda x: T.minimum(T.maximum(x, 0), -0.0) + T.maximum(x, 0),
    ],
    ids=["arithmetic", "functions", "signed zeros"],
)
def test_a_value_has_the_same_bits_in_every_kernel_lane_and_tail(formula, dtype, rng):
    x, pairs, at = T.vector(dtype=dtype), T.TensorType(dtype, shape=(None, 2))(), T.lscalar()
    f = graphc.function(
        [x, pairs, at], [formula(x), formula(pairs), formula(x[::-1]), formula(x[at])], FAST_RUN
    )
    value = rng.normal(0, 3, 46).astype(dtype)
    value[::5], value[1::10] = -0.0, 0.0
    expected = bits(f(value, value.reshape(-1, 2), 0)[0])
    for start in range(18):
        shifted, in_pairs, backwards, single = map(bits, f(value[start:], value.reshape(-1, 2), start))
        assert_array_equal([shifted, backwards[::-1]], [expected[start:]] * 2)
        assert_array_equal(in_pairs.ravel(), expected)
        assert single == expected[2 * start]


def test_a_pooling_gradient_finds_each_maximum_of_inlined_arithmetic(rng):
    x, scale, shift = T.ftensor4(), T.fscalar(), T.fscalar()
    gradient = graphc.grad(pool_2d(x * scale + shift, (2, 2), True).sum(), x)
    value = rng.permutation(2 * 3 * 20 * 38).reshape(2, 3, 20, 38).astype("float32") / 7
    found = graphc.function([x, scale, shift], gradient, FAST_RUN)(value, np.float32(1.1), np.float32(0.3))
    assert np.count_nonzero(found) == value.size // 4


def mixed_widths(x, small):
    """Kernels that mix element sizes, with vector loads at strides, masks, tails and totals."""
    wide = x.astype("float64")
    elementwise = [(x * small)[:, ::-1], x[:, ::2] > 0, abs(small) % 3, wide[:, 1:] + x[:, :-1]]
    totals = [x.sum(0), x.sum(1), (wide * x).astype("float32").sum(), (small > 7).any(1), small.max(0)]
    return [*elementwise, *totals, x.repeat(2, 1), x.argmax(1)]


def in_bands(x, small):
    """Kernels that go down their columns: transposed reads of each element size, and columns' totals."""
    cube = x[:, None, :] * x[:5, 0][:, None]
    turned = [
        x.T * 2,
        small.T + x.T.astype("float64"),
        small[::2, 1:].T,
        cube.transpose(0, 2, 1) + cube.max(),
    ]
    return [*turned, x.T + x[:, 0], (x[1:] * small[1:]).sum(0), cube.max(1), (small[:, 1:] > -120).all(0)]


def in_short_rows(x, small):
    """Kernels whose innermost loop is written out, and loads and stores at strides of 2 to 4."""
    xp = np if isinstance(x, np.ndarray) else T
    stacks = [xp.stack([x, small, -x, x * x][:count], -1) for count in (2, 3, 4)]
    bytes_and_flags = [xp.stack([small, ~small, small], -1), xp.stack([x > 0, x < 1], -1)]
    scaled = stacks[1] * np.arange(3, dtype="float32") + x[..., None]
    strided = [x[:, 1::3] * small[:, 1::3], x[:, 2::4].astype("float64"), x[:, ::-3]]
    return [
        *stacks,
        *bytes_and_flags,
        scaled,
        scaled.sum((0, 1)),
        scaled.max(1),
        *strided,
        small.repeat(3, 1),
    ]


@pytest.mark.parametrize("formulas", [mixed_widths, in_bands, in_short_rows])
@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_kernels_are_right_at_each_vector_width(vector_bytes, formulas, rng):
    x, small = T.fmatrix(), T.bmatrix()
    graphc.function([x], -x, FAST_RUN)  # The runtime is built with the usual flags.
    processor = "x86_64" if Path(current_toolchain().command[0]).stem == "zig" else "x86-64"
    oldest = f"-march={processor}" * (vector_bytes == 16 and platform.machine() == "x86_64")
    with change_flags(cflags=f"{config.cflags} -DGC_VECTOR_BYTES={vector_bytes} {oldest}"):
        f = graphc.function([x, small], formulas(x, small), FAST_RUN)
    for shape in [*[(rows, columns) for rows in (3, 16, 37) for columns in range(1, 36)], (700, 301)]:
        values = (rng.integers(-8, 9, shape) / 4).astype("float32"), rng.integers(-128, 128, shape, "int8")
        for found, expected in zip(f(*values), formulas(*values), strict=True):
            assert_allclose(found.astype(float), expected, rtol=1e-6)


@pytest.mark.parametrize("optimizer", [None, "fast_run"])
def test_no_name_reaches_the_c(optimizer):
    name = 'MARK */ "; #error {0} %s \\\n'
    x, w, fixed = T.dvector(name), graphc.shared(np.ones(2), name), T.constant(np.arange(2.0), name)
    y = T.opt.Assert(name)(x * w + fixed, x[0] > 0)
    y.name = name
    f = graphc.function([x], y * 2, Mode("c", optimizer), name=name)
    assert "GC_KERNEL" in f.c_source()
    assert "MARK" not in f.c_source()
    assert_array_equal(f([1, 2]), [2, 6])
    with pytest.raises(AssertionError) as caught:
        f([-1, 2])
    assert name in str(caught.value)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("divisor", [2, 3, 5])
def test_a_divided_position_is_right_at_each_phase(dtype, divisor):
    x, shift, count = T.vector(dtype=dtype), T.lscalar(), T.lscalar()
    spread = graphc.function([x, shift, count], graphc.nn.unpool(x, (divisor,))[shift:][:count] + 1)
    values = np.arange(40, dtype=dtype)
    for start in range(2 * divisor):
        for length in (1, 8, 37):
            np.testing.assert_array_equal(
                spread(values, start, length), values.repeat(divisor)[start:][:length] + 1
            )


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64"])
def test_division_by_a_constant_rounds_down(dtype):
    x, limits = T.vector(dtype=dtype), np.iinfo(dtype)
    values = np.array([limits.min, limits.max, *range(max(limits.min, -20), 21)], dtype)
    divisors = np.array([1, 2, 7, limits.max], dtype)
    found = graphc.function([x], [part for divisor in divisors for part in divmod(x, divisor)])(values)
    np.testing.assert_array_equal(found, [part for divisor in divisors for part in divmod(values, divisor)])


def test_a_function_of_a_magnitude_is_computed_once_for_both_signs():
    x = T.dvector()
    f = graphc.function([x], T.nnet.softplus(x) * T.nnet.softplus(-x), "FAST_RUN")
    assert_allclose(f([-3.0, 0.5]), np.logaddexp(0, [-3, 0.5]) * np.logaddexp(0, [3, -0.5]))
    assert f.plan().count("exp(") == 1
