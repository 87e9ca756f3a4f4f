"""What becomes of a loop in the native program."""

import subprocess
import sys

import numpy as np
import pytest
from graphc.scan_module import until

import graphc
import graphc.tensor as T
from graphc import function, grad, scan
from graphc.ifelse import ifelse
from graphc.loops.loop import Loop
from graphc.planner.loop_steps import MAX_SCALAR_STEPS
from graphc.planner.pipeline import COMMON_PASSES, make_program, run_passes
from graphc.planner.program import Choose, Launch, Repeat
from graphc.planner.work import Call

x, n = T.dvector("x"), T.lscalar("n")
rows, h, w, u = T.dtensor3("rows"), T.dmatrix("h"), T.dmatrix("w"), T.dmatrix("u")


def rewritten(inputs, outputs):
    return function(inputs, outputs, graphc.Mode("py", "fast_run")).maker.fgraph


def loops_of(fgraph):
    return [node.op for node in fgraph.toposort() if isinstance(node.op, Loop)]


def test_only_the_products_of_the_state_stay_in_the_loops():
    bias = h * 2
    stack, _ = scan(lambda row, h: T.tanh(T.dot(row, w) + T.dot(h, u.T) + T.dot(bias, u)), rows, h)
    cost = (stack**2).sum()
    fgraph = rewritten([rows, h, w, u], [cost, *grad(cost, [w, u])])
    assert [op.backwards for op in loops_of(fgraph) if op.name != "total"] == [False, True]
    loops = [
        loop
        for name, plan in run_passes(fgraph, (), COMMON_PASSES)
        if name == "hoist"
        for loop in plan.loops()
    ]
    assert [sum(isinstance(item, Call) for item in loop.body.items) for loop in loops if loop.segments] == [
        1,
        1,
    ]


def test_only_what_is_used_is_kept():
    (first, _, _), _ = scan(lambda p, q: [p * 2, q + p, p * q], None, [x, x, None], n_steps=n)
    (op,) = loops_of(rewritten([x, n], first[-1:] + first[-2]))
    assert op.split_outputs(op.body.outputs).rows == []
    assert op.state_count == 2


def test_equal_loops_run_once():
    stacks = [scan(lambda e, h: h * e, x, x[0])[0] for _ in range(2)]
    assert len(loops_of(rewritten([x], stacks))) == 1


@pytest.mark.parametrize("stops", [False, True])
def test_long_scalar_loops(stops):
    limit = T.dscalar()
    sums, _ = scan(lambda e, h: [h + e, *[until(h + e >= limit)] * stops], x, np.float64(0))
    f = function([x, limit], [sums, grad(sums.sum(), x)], "FAST_RUN", on_unused_input="ignore")
    length = 2 * MAX_SCALAR_STEPS + 5
    for last in (MAX_SCALAR_STEPS, MAX_SCALAR_STEPS + 1, length + 1):
        done = min(last, length) if stops else length
        found, gradient = f(np.ones(length), last)
        np.testing.assert_array_equal(found, np.arange(1, done + 1))
        np.testing.assert_array_equal(gradient, np.maximum(done - np.arange(length), 0))


def kernels_in_loops(steps, depth=0):
    for step in steps:
        if isinstance(step, Launch) and depth:
            yield from (use.kernel for use in step.kernels)
        elif isinstance(step, Repeat):
            yield from kernels_in_loops(step.body, depth + 1)
        elif isinstance(step, Choose):
            yield from kernels_in_loops(step.if_true + step.if_false, depth)


#: Each takes the library, its choice, the step's number, the state and a table.
TINY_STEPS = {
    "stacked": lambda lib, choose, t, s, x: lib.stack([s[1], s[2] * x[0], s[0] - s[1]]) / 2,
    "indexed": lambda lib, choose, t, s, x: s[::-1] / 2 + x[t] - x[-1 - t],
    "reduced": lambda lib, choose, t, s, x: lib.sin(lib.outer(s, s).sum(0)) + s.max() / 4,
    "chosen": lambda lib, choose, t, s, x: choose(s[0] > 0, s - 1, lib.sqrt(-s[0]) + s),
}


@pytest.mark.parametrize("step", TINY_STEPS.values(), ids=TINY_STEPS)
def test_a_tiny_body_is_one_kernel(step, rng):
    start = T.tensor("float64", shape=(3,))
    stack, _ = scan(lambda t, s: step(T, ifelse, t, s, x), T.arange(n), start)
    f = function([start, x, n], stack, "FAST_RUN", on_unused_input="ignore")
    (kernel,) = kernels_in_loops(make_program(f.maker.fgraph).steps)
    assert kernel.is_sequential
    states, table = [rng.normal(size=3)], rng.normal(size=9)
    with np.errstate(invalid="ignore"):
        for t in range(9):
            states.append(step(np, np.where, t, states[-1], table))
    first = states[0].copy()
    np.testing.assert_allclose(f(first, table, 9), states[1:], rtol=1e-9)
    np.testing.assert_array_equal(first, states[0])


@pytest.mark.parametrize("bad", [4, -5, 2**63 - 1, -(2**63)])
def test_a_check_in_a_tiny_body_raises_at_its_step_and_not_after_the_end(bad):
    picks = T.lvector()
    sums, _ = scan(lambda k, total: (total + x[k], until(total + x[k] > 100)), picks, np.float64(0))
    f = function([picks, x], sums, "FAST_RUN")
    with pytest.raises(IndexError, match=f"Index {bad} is out of bounds"):
        f([0, 1, bad, 2], [1, 2, 3, 200])
    assert f([0, -1, bad], [1, 2, 3, 200]).tolist() == [1, 201]


INTERRUPTED = """
import signal, threading
import graphc, graphc.tensor as T

signal.signal(signal.SIGINT, signal.default_int_handler)
n, count = T.lscalar(), graphc.shared(0)
for start, value in [(T.dscalar(), 0), (T.dvector(), [0, 0]), (T.dvector(), [0] * 9999)]:
    stack, _ = graphc.scan(lambda h: h + 1, None, start, n_steps=n)
    f = graphc.function([start, n], stack[-1].max(), "FAST_RUN", {count: count + 1})
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    try:
        f(value, 10**15)
    except KeyboardInterrupt:
        print(f(value, 3), count.get_value())
"""


def test_ctrl_c_ends_a_loop_and_the_function_still_works():
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED], capture_output=True, text=True, timeout=120, check=False
    )
    assert done.stdout.split() == ["3.0", "1", "3.0", "2", "3.0", "3"], done.stderr
