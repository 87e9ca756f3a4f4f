"""The native entry: who owns which memory, and what a failure leaves behind."""

import concurrent.futures
import sys
import weakref

import numpy as np
import pytest
from graphc.compile.ops import as_op
from numpy.testing import assert_array_equal

import graphc
import graphc.tensor as T
from graphc.compile import FAST_RUN, Mode

#: A small result is copied into NumPy's memory, and a large one is lent by the runtime.
SIZES = [3, 50_000]


def function(inputs, outputs, updates=None):
    return graphc.function(inputs, outputs, FAST_RUN, updates)


def address(variable):
    return variable.get_value(borrow=True).ctypes.data


def read_only(value):
    return np.frombuffer(value.tobytes(), value.dtype).reshape(value.shape)


LAYOUTS = {
    "columns first": np.asfortranarray,
    "strided": lambda value: value.repeat(2, 1)[:, ::2],
    "backwards": lambda value: value[::-1].copy()[::-1],
    "read-only": read_only,
    "byte-swapped": lambda value: value.astype(value.dtype.newbyteorder()),
    "unaligned": lambda value: np.frombuffer(b"\0" + value.tobytes(), value.dtype, offset=1).reshape(
        value.shape
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_way_in_takes_any_layout(layout):
    value, x = np.arange(35.0).reshape(5, 7), T.dmatrix()
    laid_out = layout(value.copy())
    w, returned = graphc.shared(laid_out, borrow=True), as_op([T.dmatrix], [T.dmatrix])(layout)(x)
    f = function([x], [x * 2, w * 2, T.constant(laid_out) + x, returned * 2], {w: T.inc_subtensor(w[[1]], 1)})
    assert_array_equal(f(laid_out), [value * 2] * 4)
    assert_array_equal(laid_out, value)
    assert_array_equal(w.get_value() - value, np.broadcast_to([[0], [1], [0], [0], [0]], value.shape))


def test_any_byte_but_zero_is_true():
    x = T.vector(dtype="bool")
    value = np.tile(np.array([0, 1, 2, 255], "uint8"), 9).view(bool)
    total, negated = function([x], [x.sum(), ~x])(value)
    assert (total, negated.view("uint8").tolist()) == (27, [1, 0, 0, 0] * 9)


@pytest.mark.parametrize("size", SIZES)
def test_arguments_may_overlap_each_other_and_a_shared_variable(size):
    x, y, w = T.dvector(), T.dvector(), graphc.shared(np.arange(size, dtype=float))
    f = function([x, y], T.inc_subtensor(x[1:], y), {w: T.inc_subtensor(w[::-1], x)})
    value = w.get_value(borrow=True)
    assert_array_equal(f(value, value[:-1])[1:], 2 * np.arange(1, size) - 1)
    assert_array_equal(w.get_value(), size - 1)
    assert_array_equal(value, np.arange(size))


@pytest.mark.parametrize("size", SIZES)
def test_results_share_no_memory_and_outlive_later_calls(size):
    x, w = T.dvector(), graphc.shared(np.zeros(size))
    y = x + 1
    f = function([x], [x, y, y, y[:-1], y.reshape((1, -1)), w], {w: y})
    calls = [f(np.full(size, float(turn))) for turn in range(4)]
    views = [f(np.full(size, float(turn)))[1][::2] for turn in range(4)]
    arrays = [*[result for results in calls for result in results], *views, w.get_value(borrow=True)]
    assert not any(np.may_share_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    del f
    for turn, results in enumerate(calls):
        assert [set(result.flat) for result in results] == [{turn}, *[{turn + 1}] * 4, {turn}]
        assert_array_equal(views[turn], turn + 1)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    "hold", [lambda a: a, lambda a: a[1:][:2], memoryview], ids=["itself", "view", "buffer"]
)
def test_a_sparse_update_is_in_place_unless_the_user_holds_the_array(hold, size):
    rows, w = T.lvector(), graphc.shared(np.zeros(size))
    step = function([rows], [], {w: T.inc_subtensor(w[rows], 1)})
    for turn in range(3):
        held = hold(w.get_value(borrow=True))
        before = np.array(held)
        step([1])
        assert_array_equal(held, before)
        place = address(w)
        step([1, 2, 1])
        assert address(w) == place
        assert_array_equal(w.get_value()[:3], np.array([0, 3, 1]) * (turn + 1))


def test_a_variable_that_borrows_a_view_never_changes_its_owner():
    owner = np.zeros(6)
    w = graphc.shared(owner[:3], borrow=True)
    function([], [], {w: T.inc_subtensor(w[[1]], 1)})()
    assert (owner.tolist(), w.get_value().tolist()) == ([0] * 6, [0, 1, 0])


class Refusal(Exception):
    pass


@as_op([T.dvector], [T.dvector])
def refuse_negatives(x):
    if (x < 0).any():
        raise Refusal("negative")
    return x + 1


FAILURES = {
    "the last index": (IndexError, {"rows": [0, 1, 10**6]}),
    "a shape": (ValueError, {"x": np.ones(2)}),
    "a callback": (Refusal, {"x": -np.ones(3)}),
    "a routine": (np.linalg.LinAlgError, {"x": np.zeros(3)}),
    "an allocation": (MemoryError, {"count": 2**50}),
    "an allocation whose size overflows": (MemoryError, {"count": 2**62 + 1}),
    "a negative size": (ValueError, {"count": -1}),
    "a conversion": (TypeError, {"count": 0.5}),
}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("error", "changes"), FAILURES.values(), ids=FAILURES)
def test_a_failure_changes_no_variable_and_leaks_no_reference(error, changes, size):
    x, rows, count = T.dvector(), T.lvector(), T.lscalar()
    table, total = graphc.shared(np.zeros(size)), graphc.shared(np.zeros(size))
    outputs = [refuse_negatives(x), T.nlinalg.matrix_inverse(T.diag(x)), T.ones((count, 4))]
    f = function([x, rows, count], outputs, {total: total + 1, table: T.inc_subtensor(table[rows], x)})
    good = {"x": np.ones(3), "rows": np.arange(3), "count": np.array(2)}
    bad = [np.asarray(value) for value in (good | changes).values()]

    def references():
        storage = [sys.getrefcount(w.get_value(borrow=True)) for w in (table, total)]
        return [*map(sys.getrefcount, bad), *storage, address(table), address(total)]

    before = references()
    for _ in range(3):
        try:  # pytest.raises would keep the frames, and so the arguments
            f(*bad)
        except error:
            continue
        pytest.fail("The call did not fail.")
    assert references() == before
    assert not table.get_value().any()
    assert not total.get_value().any()
    assert_array_equal(f(*good.values())[0], 2)
    assert (table.get_value().sum(), total.get_value().sum()) == (3, size)


@pytest.mark.parametrize("size", SIZES)
def test_a_call_keeps_nothing_alive(size):
    seen = []

    @as_op([T.dvector], [T.dvector])
    def watched(x):
        result = x + 1
        seen.extend(map(weakref.ref, (x, result)))
        return result

    x, w = T.dvector(), graphc.shared(np.zeros(size))
    f = function([x], [watched(x * 2) * 3, x], {w: w + x})
    value = np.ones(size)
    seen += map(weakref.ref, [value, w.get_value(borrow=True)])
    seen += map(weakref.ref, f(value))
    del value
    assert [reference() for reference in seen] == [None] * 6
    value = np.ones(size)
    before = sys.getrefcount(value.dtype)
    for _ in range(50):
        f(value)
    after = sys.getrefcount(value.dtype)
    assert after == before


def test_only_a_users_op_runs_in_python_and_it_may_call_the_function_again():
    x = T.dvector()
    shorter = as_op([T.dvector], [T.dvector])(lambda value: f(value[1:]) if len(value) > 1 else value)
    f = function([x], shorter(x * 2) + 1)
    assert [node.op for node in f.python_nodes] == [shorter]
    assert f([1, 2, 3]) == [27]


def test_a_function_may_have_more_arrays_than_fit_its_stack_frame():
    inputs = [T.dvector() for _ in range(400)]
    f = graphc.function(inputs, [-x for x in inputs], Mode("c", None))
    values = [np.arange(float(length)) for length in range(400)]
    assert all(np.array_equal(found, -value) for found, value in zip(f(*values), values, strict=True))


def test_threads_may_call_one_function_at_once():
    x = T.dmatrix()
    f = function([x], [(x - x.max(1, keepdims=True)).sum(1), (x * x).sum()])

    def work(seed):
        rng = np.random.default_rng(seed)
        for _ in range(15):
            value = rng.integers(-9, 9, rng.integers(1, 600, 2)).astype(float)
            rows, total = f(value)
            assert_array_equal(rows, (value - value.max(1, keepdims=True)).sum(1))
            assert total == (value * value).sum()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_threads_that_update_one_variable_lose_no_update():
    w = graphc.shared(np.zeros(200_000))
    steps = [function([], [], {w: update}) for update in (w + 1, T.inc_subtensor(w[::-1], 1))]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda step: step(), steps * 40))
    assert_array_equal(w.get_value(), 80)


@pytest.mark.parametrize("size", [4, 5000])
def test_an_array_that_is_borrowed_during_a_call_is_not_changed_by_its_sparse_update(size):
    table, borrowed = graphc.shared(np.zeros(size)), []

    @graphc.as_op([T.dscalar], [T.dscalar])
    def peek(value):
        borrowed.append(table.get_value(borrow=True))
        return value

    step = T.dscalar()
    graphc.function([step], updates=[(table, T.inc_subtensor(table[1], peek(step)))], mode="FAST_RUN")(3)
    assert not borrowed[0].any() and table.get_value()[1] == 3
