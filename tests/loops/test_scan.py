"""The arguments of `scan`, and what its step function may do."""

import pickle

import numpy as np
import pytest
from graphc.gof.graph import is_same_graph
from graphc.scan_module import until
from graphc.scan_module.scan_utils import equal_computations
from graphc.tensor.opt import assert_op

import graphc
import graphc.tensor as T
from graphc import function, grad, scan, shared
from graphc.ifelse import ifelse
from graphc.printing import Print, debugprint
from graphc.tensor.shared_randomstreams import RandomStreams

x, a, n = T.dvector("x"), T.dscalar("a"), T.lscalar("n")
ZERO = np.float64(0)


def digits(*values):
    return sum(value * 10**place for place, value in enumerate(reversed(values)))


def past(initial, *taps):
    return {"initial": np.array(initial, float), "taps": list(taps)}


def rows(*taps):
    return {"input": x, "taps": list(taps)}


#: Loops over x = [1, 2, 3, 4, 5], and their results.
FORMS = [
    (lambda: scan(lambda e, h: h * 10 + e, x[:3], ZERO, go_backwards=True), [3, 32, 321]),
    (lambda: scan(digits, rows(-2, 0)), [13, 24, 35]),
    (lambda: scan(digits, rows(1, -1)), [31, 42, 53]),
    (lambda: scan(digits, rows(2)), [3, 4, 5]),
    (lambda: scan(digits, rows(-3, -1)), [13, 24]),
    (lambda: scan(digits, rows(-1, 1), go_backwards=True), [35, 24, 13]),
    (lambda: scan(digits, [x, x[:2]], go_backwards=True), [52, 41]),
    (lambda: scan(digits, x, n_steps=2, go_backwards=True), [5, 4]),
    (lambda: scan(digits, None, past([1, 2], -2, -1), n_steps=2), [12, 32]),
    (lambda: scan(digits, None, past([1, 2, 3], -3), n_steps=4), [1, 2, 3, 1]),
    (lambda: scan(digits, np.arange(2.0), [{}], [x[2], 4]), [34, 134]),
    (lambda: scan(lambda e: ([e], {}, until(e > 2)), x), [1, 2, 3]),
    (lambda: scan(lambda e: (e, until(e - 3)), x), [1]),
    (lambda: scan(lambda e: (e, until(e > 9)), x), [1, 2, 3, 4, 5]),
    (lambda: scan(lambda e, h: e + h, x, 0, n_steps=1), [1]),
    (lambda: scan(lambda e, h: h | (e > 3), x, np.False_), [0, 0, 0, 1, 1]),
    (lambda: scan(lambda: x[1], n_steps=2), [2, 2]),
    (lambda: [scan(lambda e, h: h + e, x, ZERO)[0][-1:]], [15]),
    (lambda: [scan(lambda e, h: h + e, x[:0], ZERO)[0][-1:]], []),
    (lambda: graphc.map(lambda e, k: e * k, x, 2, go_backwards=True), [10, 8, 6, 4, 2]),
    (lambda: graphc.foldl(lambda e, h: h * 10 + e, x, ZERO), 12345),
    (lambda: graphc.foldr(lambda e, h: h * 10 + e, x, ZERO), 54321),
    (lambda: graphc.scan_checkpoints(lambda e, h: h + e, x, ZERO, save_every_N=2), [3, 10, 15]),
]


def test_forms_of_arguments(mode, assert_close):
    f = function([x], [build()[0] for build, _ in FORMS], mode)
    assert_close(f(np.arange(1.0, 6)), [expected for _, expected in FORMS])
    assert mode.linker == "py" or f.python_nodes == []


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: scan(lambda e, h: e + h, x, np.float32(0)), ValueError, "initial value"),
        (lambda: scan(lambda e, h: e, x, x), ValueError, "initial value"),
        (lambda: scan(lambda e, h: [e, h], x, a), ValueError, "outputs_info has 1"),
        (lambda: scan(digits, None, past([1], 0), n_steps=2), ValueError, "in the past"),
        (lambda: scan(digits, None, past([1], -1, -1), n_steps=2), ValueError, "must differ"),
        (lambda: scan(digits, None, a), ValueError, "needs n_steps"),
        (lambda: scan(digits, x, n_steps=a), ValueError, "integer"),
        (lambda: scan(digits, x, n_steps=-2), ValueError, "go_backwards"),
        (lambda: scan(digits, a), TypeError, "is a scalar"),
        (lambda: scan(lambda e: (until(e > 0), e), x), ValueError, "last thing"),
        (lambda: scan(lambda e: {a: e}, x), TypeError, "shared variable"),
    ],
)
def test_bad_arguments(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_a_sequence_cannot_be_replaced_by_one_of_another_dtype():
    with pytest.raises(TypeError, match="float32"):
        graphc.clone(scan(T.exp, x)[0], {x: T.fvector()}, strict=False)


def test_lists_of_results():
    assert isinstance(scan(lambda e: [e], x)[0], graphc.Variable)
    assert len(scan(lambda e: e, x, return_list=True)[0]) == 1
    stacks, updates = scan(lambda e: {shared(0.0): e}, x)
    assert stacks is None
    assert isinstance(updates, graphc.OrderedUpdates)


def test_strict_wants_shared_variables_to_be_passed():
    w = shared(2.0)
    scan(lambda e, _: e * w * a, x, non_sequences=w, strict=True)
    with pytest.raises(graphc.MissingInputError, match="strict"):
        scan(lambda e: e * w, x, strict=True)


def test_symbolic_steps(mode, assert_close):
    total = shared(1.0)
    powers, updates = scan(lambda e, h: (h * e, {total: total + e}), x, x[:2], n_steps=n)
    f = function([x, n], [powers, updates[total], grad(powers.sum(), x)], mode)
    assert_close(f([2, 3, 4], 0), [np.zeros((0, 2)), 1, [0, 0, 0]])
    assert_close(f([2, 3, 4], 1), [[[4, 6]], 3, [7, 2, 0]])
    for steps in (-1, 4):
        with pytest.raises(ValueError, match="steps"):
            f([2, 3, 4], steps)


def test_a_state_may_start_broadcastable(mode):
    m = T.dtensor3()
    sums, _ = scan(lambda row, h: h + row, m, T.zeros((1, 2), "float64"))
    assert function([m], sums, mode)(np.ones((2, 1, 2))).tolist() == [[[1, 1]], [[2, 2]]]


def test_shapes_must_not_change(mode):
    for stack, _ in [scan(lambda h: h[1:], None, x, n_steps=2), scan(lambda i: x[:i], T.arange(3))]:
        with pytest.raises(ValueError, match="shape"):
            function([x], stack, mode)([1, 2, 3])


def test_a_condition_or_an_extent_may_be_computed_from_constants(mode):
    def step(h):
        return ifelse(x.sum() > 0, h * 2, -h) + x[: (x > 0).sum()].prod()

    f = function([x], scan(step, None, x, n_steps=2)[0], mode)
    assert f([2, 3]).tolist() == [[10, 12], [26, 30]]
    assert f([2, -3]).tolist() == [[0, 5], [2, -3]]


def test_updates_apply_only_if_passed(mode, assert_close):
    count = shared(1.0)
    doubled = count * 2
    seen, updates = scan(lambda e, fixed: (doubled + fixed, [(count, count * e)]), x, None, count * 100)
    assert function([x], seen, mode)([2, 3]).tolist() == [102, 104]
    assert count.get_value() == 1
    f = function([x], [seen, *grad(updates[count], [x, count])], mode, updates)
    assert_close(f([2, 3]), [[102, 104], [3, 2], 6])
    assert count.get_value() == 6


def test_captured_variables_can_be_replaced(mode, assert_close):
    w, scale = shared(2.0), a + 1
    stack, _ = scan(lambda e, unused: e * w * scale, x, non_sequences=n)
    other = graphc.clone(stack, {scale: a})
    f = function([x, a, n], [stack, other, grad(stack.sum(), scale)], mode, givens={w: a * 10})
    assert_close(f([1, 2], 3, 0), [[120, 240], [90, 180], 90])


def dropout_loop():
    streams = RandomStreams(5)

    def inner(h):
        return h + streams.uniform(h.shape)

    def step(h):
        return [h * streams.binomial(h.shape, p=0.7) * 2, scan(inner, None, h * 0, n_steps=2)[0]]

    (kept, noise), updates = scan(step, None, [x, None], n_steps=3)
    return [kept, grad(kept[-1].sum(), x), noise], updates


@pytest.mark.parametrize("passes_updates", [True, False])
def test_draws_are_new_in_each_step_and_call(mode, passes_updates, assert_close):
    def calls(mode):
        outputs, updates = dropout_loop()
        f = function([x], outputs, mode, updates if passes_updates else None)
        return f(np.ones(50)) + f(np.ones(50))

    kept, gradient, noise, _, _, later_noise = results = calls(mode)
    assert set(kept[-1]) == {0, 8}
    assert_close([gradient], [kept[-1]])
    draws = np.diff([noise, later_noise], axis=2, prepend=0)
    assert len(np.unique(draws.round(12))) == draws.size
    assert_close(results, calls("FAST_COMPILE"))


def noting(log, name):
    return Print(name, global_fn=lambda op, value: log.append((op.message, value.tolist())))


def test_effects_happen_in_order_once_a_step(mode):
    log = []

    def step(e, h):
        return noting(log, "new")(T.sin(noting(log, "old")(h) * noting(log, "a")(a)) * 0 + h + e)

    sums, _ = scan(step, x, T.zeros(2, "float64"))
    function([x, a], [sums, grad((sums**2).sum(), a)], mode)([1, 2], 5)
    assert log == [("old", [0, 0]), ("a", 5), ("new", [1, 1]), ("old", [1, 1]), ("a", 5), ("new", [3, 3])]


def test_effects_of_inner_loops_keep_their_place(mode):
    log = []
    stack, _ = scan(lambda e: scan(lambda k: noting(log, "in")(k * e), x)[0], x)
    function([x, a], [noting(log, "before")(a), stack, noting(log, "after")(a)], mode)([2], 5)
    assert log == [("before", 5), ("in", 4), ("after", 5)]


def test_users_ops_run_in_each_step_unless_invariant(logged):
    stack, _ = scan(lambda e: logged(e) + logged(a), x)
    f = function([x, a], stack, "FAST_RUN")
    assert f([1, 2], 10).tolist() == [22, 24]
    assert sorted(logged.calls) == [1, 2, 10]


def test_an_error_names_the_line_and_changes_nothing(mode, logged):
    count = shared(0)

    def step(e, i):
        picked = x[i]
        return assert_op(logged(e), e < 100) + picked, {count: count + 1}

    indices = T.lvector()
    stack, updates = scan(step, [x, indices])
    f = function([x, indices], stack, mode, updates)
    for values, error, line in [
        (([1, 2], [0, 5]), IndexError, r"picked = x\[i\]"),
        (([1, -2], [0, 0]), ArithmeticError, "In Logged"),
        (([1, 200], [0, 0]), AssertionError, "return assert_op"),
    ]:
        with pytest.raises(error, match=line):
            f(*values)
        assert count.get_value() == 0
    assert f([1, 2], [1, 0]).tolist() == [4, 5]
    assert count.get_value() == 2


def test_a_loop_of_no_steps_raises_nothing(mode, logged, assert_close):
    m = T.dmatrix()
    stack, _ = scan(lambda h: h * x[7] * logged(a) + T.dot(m, x[::2]).sum(), None, x, n_steps=n)
    f = function([x, a, m, n], [stack, *grad(stack.sum(), [x, m])], mode)
    assert_close(f([1, 2], -1, np.ones((3, 1)), 0), [np.zeros((0, 2)), [0, 0], np.zeros((3, 1))])
    assert logged.calls == []


def test_steps_after_until_raise_nothing(mode):
    indices = T.lvector()
    stack, _ = scan(lambda i: (x[i], until(x[i] > 1)), indices)
    assert function([x, indices], stack, mode)([1, 2], [0, 1, 99]).tolist() == [1, 2]


def test_loops_can_be_pickled_and_compared(mode, assert_close):
    def products(x):
        return scan(lambda e, h: h * e, x, np.float64(1))[0]

    twin_x, twin = pickle.loads(pickle.dumps([x, products(x)]))
    assert_close(function([twin_x], [twin, grad(twin[-1], twin_x)], mode)([2, 3]), [[2, 6], [3, 2]])
    assert equal_computations([products(x)], [twin], [x], [twin_x])
    assert is_same_graph(products(x), twin, {twin_x: x})
    assert not is_same_graph(products(x), twin)
    assert not is_same_graph(products(x), scan(lambda e, h: h + e, x, np.float64(1))[0])


def test_debugprint_shows_the_body():
    text = debugprint(scan(T.tanh, x, name="squash")[0], file="str")
    assert "Loop{squash}" in text
    assert "tanh" in text
