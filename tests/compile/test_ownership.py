"""Nothing that the user holds shares memory with a function, or with anything else that it gave."""

import copy
import threading

import numpy as np
import pytest
import scipy.sparse

import graphc
import graphc.tensor as T
from graphc import Generic, In, Out, function, shared
from graphc.backends.cuda import gpu_from_host, to_gpu
from graphc.ifelse import ifelse

#: The large array is beyond the size from which the C backend hands over its own memory.
VALUES = {
    "array": np.arange(1.0, 4),
    "large": np.arange(1.0, 4001),
    "sparse": scipy.sparse.csr_matrix(np.eye(2)),
    "list": [np.ones(2)],
}


@pytest.fixture(params=["numpy", "native", "emulator"])
def backend(request):
    is_emulated = request.param == "emulator"
    flags = {"device": "cuda" if is_emulated else "cpu", "cuda.emulate": is_emulated}
    with graphc.change_flags(flags, mode="FAST_COMPILE" if request.param == "numpy" else "FAST_RUN"):
        yield


@pytest.fixture(params=VALUES)
def value(request):
    return copy.deepcopy(VALUES[request.param])


def elements(value):
    """The array that holds the value's numbers."""
    return value[0] if isinstance(value, list) else value.data if scipy.sparse.issparse(value) else value


def assert_apart(values):
    """Changes each value in turn, and finds the others as they were."""
    for position, value in enumerate(values):
        before = [elements(other).copy() for other in values]
        elements(value)[...] += 1
        changed = [k for k, other in enumerate(values) if not np.array_equal(elements(other), before[k])]
        assert changed == [position]


class Remembering(graphc.Op):
    """Adds 1 to its input in place, and gives the sum in a buffer that it uses for every node and call."""

    def __init__(self, buffer):
        self.buffer, self.seen = buffer, []

    def make_node(self, x):
        return graphc.Apply(self, [x], [x.type()])

    def perform(self, node, inputs, output_storage):
        (x,) = inputs
        if not isinstance(x, list):
            elements(x)[...] += 1
            self.seen.append(x)
        elements(self.buffer)[...] = elements(x)
        output_storage[0][0] = self.buffer


def test_results_and_updates(backend, value):
    read, first, second = shared(value), shared(value), shared(value)
    x, fixed = read.type(), read.type.make_constant(value)
    chosen = ifelse(shared(1) > 0, x, read)
    outputs = [x, Out(x, borrow=True), read, fixed, fixed, first, chosen]
    f = function([In(x, borrow=True, mutable=True)], outputs, updates=[(first, x), (second, x)])
    argument = copy.deepcopy(value)
    # A GPU's function walks, records and then replays.
    results = [y for _ in range(3) for y in f(argument)]
    assert_apart([argument, *results, *[w.get_value(borrow=True) for w in (read, first, second)]])
    assert np.array_equal(elements(f(argument)[3]), elements(value))
    assert_apart([argument, function([x], x)(argument), read.eval(), read.get_value(borrow=True)])


def test_defaults(backend, value):
    x, state = shared(value).type("x"), shared(value).type("state")
    f = function([In(x, value=value), In(state, value=value, update=x)], [x, state])
    later, expected = copy.deepcopy(value), elements(value).copy()
    held = [value, *f(), f["x"], f["state"]]
    f["x"] = later
    assert_apart([*held, later, *f()])
    assert all(np.array_equal(elements(y), expected) for y in [*f(), *f.copy()()])


def test_shared_variables_and_constants(backend, value):
    expected = elements(value).copy()
    made, assigned = shared(value), shared(copy.deepcopy(value))
    assigned.set_value(value)
    outputs = [made, assigned] + ([] if isinstance(value, list) else [made.type.make_constant(value)])
    f = function([], outputs)
    assert_apart([value, made.get_value(), assigned.get_value()])
    assert all(np.array_equal(elements(y), expected) for y in f())


def test_an_op_that_changes_its_input_and_keeps_its_output(backend, value):
    op, w, total = Remembering(copy.deepcopy(value)), shared(value), shared(value)
    x, start = w.type(), elements(value).copy()
    f = function([x], [op(x), op(op(w)), w], updates={total: op(x)})
    once, twice, same = f(value)
    if not isinstance(value, list):
        found = [value, same, w.get_value(), once, total.get_value(), twice]
        for y, steps in zip(found, [0, 0, 0, 1, 1, 2]):
            assert np.array_equal(elements(y), start + steps)
    assert_apart([value, once, twice, same, op.buffer, *op.seen, total.get_value(borrow=True)])


def test_a_python_function_that_works_in_place(backend):
    @graphc.as_op([T.dvector], [T.dvector])
    def doubled(a):
        a *= 2
        return a

    x, given = T.dvector(), np.ones(2)
    assert function([x], doubled(x) + x)(given).tolist() == [3, 3] and given.tolist() == [1, 1]


def test_arrays_on_the_device(gpu):
    x, w = T.dvector(), shared(np.ones(3))
    f = function([x], [gpu_from_host(y) for y in (x, x, w)], updates={w: x})
    given = to_gpu(np.ones(3))
    arrays = [given, *[y for _ in range(3) for y in f(given)], w.get_value(True, return_internal_type=True)]
    assert len({array._block.ptr for array in arrays}) == len(arrays)


def test_a_handle_passes_through(backend):
    x, lock = Generic()(), threading.Lock()
    assert function([x], x)(lock) is lock
