"""What becomes of a loop in the native program."""

import subprocess
import sys

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc import function, grad, scan
from graphc.backends.planning import plan
from graphc.backends.program import Choose, Repeat
from graphc.backends.sequential import STEPS_AT_A_TIME
from graphc.backends.work import Call
from graphc.loops.loop import Loop
from graphc.scan_module import until

x, n = T.dvector("x"), T.lscalar("n")
rows, h, w, u = T.dtensor3("rows"), T.dmatrix("h"), T.dmatrix("w"), T.dmatrix("u")


def rewritten(inputs, outputs):
    return function(inputs, outputs, graphc.Mode("py", "fast_run")).maker.fgraph


def loops_of(fgraph):
    return [node.op for node in fgraph.toposort() if isinstance(node.op, Loop)]


def products(steps, depth=0):
    """For each matrix product, the number of loops around it."""
    for step in steps:
        if isinstance(step, Call) and step.routine == "matmul":
            yield depth
        elif isinstance(step, Repeat):
            yield from products(step.body, depth + 1)
        elif isinstance(step, Choose):
            yield from products(step.if_true + step.if_false, depth)


def test_only_the_products_of_the_state_stay_in_the_loops():
    bias = h * 2
    stack, _ = scan(lambda row, h: T.tanh(T.dot(row, w) + T.dot(h, u.T) + T.dot(bias, u)), rows, h)
    cost = (stack**2).sum()
    fgraph = rewritten([rows, h, w, u], [cost, *grad(cost, [w, u])])
    assert [op.backwards for op in loops_of(fgraph)] == [False, True]
    assert sum(products(plan(fgraph, []).steps)) == 2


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
    length = 2 * STEPS_AT_A_TIME + 5
    for last in (STEPS_AT_A_TIME, STEPS_AT_A_TIME + 1, length + 1):
        done = min(last, length) if stops else length
        found, gradient = f(np.ones(length), last)
        np.testing.assert_array_equal(found, np.arange(1, done + 1))
        np.testing.assert_array_equal(gradient, np.maximum(done - np.arange(length), 0))


INTERRUPTED = """
import os, signal, threading
import graphc, graphc.tensor as T

signal.signal(signal.SIGINT, signal.default_int_handler)
n, count = T.lscalar(), graphc.shared(0)
for start, value in [(T.dscalar(), 0), (T.dvector(), [0, 0])]:
    stack, _ = graphc.scan(lambda h: h + 1, None, start, n_steps=n)
    f = graphc.function([start, n], stack[-1].max(), "FAST_RUN", {count: count + 1})
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        f(value, 10**15)
    except KeyboardInterrupt:
        print(f(value, 3), count.get_value())
"""


def test_ctrl_c_ends_a_loop_and_the_function_still_works():
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED], capture_output=True, text=True, timeout=120, check=False
    )
    assert done.stdout.split() == ["3.0", "1", "3.0", "2"], done.stderr
