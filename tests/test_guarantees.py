"""The guarantees that no one layer owns. `tests/backends/c` has those of calls and of the cache."""

import gc
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc import function, nn
from graphc.printing import debugprint, pp, pydotprint


def test_zero_strides_lists_and_python_scalars_are_arguments(mode):
    x, s = T.dmatrix(), T.dscalar()
    f = function([x, s], x.sum(0) * s, mode)
    assert f(np.broadcast_to(np.arange(3.0), (40, 3)), 2).tolist() == [0, 80, 160]
    assert f([[1, 2], [3, 4]], True).tolist() == [4, 6]


def test_more_than_2_to_the_31_elements():
    # Pages that are only read take no memory.
    value, x = np.zeros(2**31 + 6, "int8"), T.bvector()
    value[-3] = 7
    outputs = [x.max(), x[-4:] + 1, x.reshape((2, -1))[1, -3], x[[2**31 + 3]], x[3 :: 2**30].sum()]
    assert [y.tolist() for y in function([x], outputs, "FAST_RUN")(value)] == [7, [1, 8, 1, 1], 7, [7], 7]


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_integer_division_by_zero_and_of_the_smallest_by_minus_one(dtype, mode):
    x, y, least = T.vector(dtype=dtype), T.vector(dtype=dtype), np.iinfo(dtype).min
    a, b = (np.tile(np.array(values, dtype), 19) for values in ([least, 5, 0, -5], [-1, 0, 0, 0]))
    with np.errstate(all="ignore"):
        expected = [a // b, a % b, a // -1, a[0] // b[0], a[1] % b[1]]
    for found, wanted in zip(
        function([x, y], [x // y, x % y, x // -1, x[0] // y[0], x[1] % y[1]], mode)(a, b), expected
    ):
        assert_array_equal(found, wanted)


@pytest.mark.parametrize("window, stride, pad", [(0, 1, 0), (-2, 1, 0), (2, 0, 0), (2, -1, 0), (2, 1, -5)])
def test_impossible_geometry_is_an_error_after_which_the_function_works(window, stride, pad, mode):
    x, calls, (w, s, p) = T.dmatrix(), graphc.shared(0), T.lscalars("w", "s", "p")
    y = T.signal.pool.pool_2d(x, (w, w), True, (s, s), (p, p))
    f = function([x, w, s, p], y, mode, {calls: calls + 1})
    with pytest.raises(ValueError, match=r"(?s)test_guarantees.*pool_2d"):
        f(np.eye(2), window, stride, pad)
    assert (f(np.eye(2), 2, 1, 0).tolist(), calls.get_value()) == ([[1]], 1)


def test_filters_that_do_not_fit_are_an_error(mode):
    x, w = T.dtensor3(), T.dtensor3()
    f = function([x, w], nn.conv(x, w), mode)
    with pytest.raises(ValueError, match="channels"):
        f(np.ones((1, 2, 5)), np.ones((1, 3, 2)))


@pytest.mark.parametrize(
    "name", ['"; abort(); "', "a\nb\\", "*/ abort(); /*", "naïve 変数 \U0001f600", "%s%n{0}", "\0"]
)
def test_any_name_works_and_reaches_no_code(name, gpu):
    x, w = T.dvector(name), graphc.shared(np.ones(2), name)
    y = x * w
    y.name = name
    for mode in graphc.Mode().excluding("gpuarray"), graphc.Mode():
        f = function([x], y, mode, name=name)
        assert f([1, 2]).tolist() == [1, 2]
        assert name not in f.c_source()
        with pytest.raises(ValueError, match="shape"):
            f([1, 2, 3])
    assert name in debugprint(y, file="str")


def test_a_graph_of_20000_nodes_in_a_row_differentiates_compiles_prints_and_pickles():
    x = y = T.dscalar("x")
    value, slope = 0.5, 1.0
    for _ in range(10_000):
        y, value, slope = -T.sin(y), -np.sin(value), -np.cos(value) * slope
    x, y = pickle.loads(pickle.dumps((x, y)))
    assert_allclose(function([x], [y, graphc.grad(y, x)], "FAST_RUN")(0.5), [value, slope], 1e-9)
    assert pp(y).count("sin") == debugprint(y, depth=20_001, file="str").count("sin") == 10_000
    assert pydotprint(y, format="dot", return_image=True).count(b"sin") == 10_000


def test_calls_and_dropped_functions_leave_no_objects_behind():
    def blocks_after(numbers):
        for number in numbers:
            x, total = T.dvector(), graphc.shared(np.zeros(3))
            f = function([x], T.tanh(x * (number % 4)), "FAST_RUN", {total: total + x})
            for _ in range(100):
                f([1, 2, 3])
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(range(100))
    assert blocks_after(range(500)) - before < 500
