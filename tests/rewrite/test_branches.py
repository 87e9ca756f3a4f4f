import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.compile import Mode

# The first three derivatives at 4. At 0 and -1 the other branch is taken.
BRANCHES = {
    "sqrt": (T.sqrt, [1 / 4, -1 / 32, 3 / 256]),
    "log": (T.log, [1 / 4, -1 / 16, 1 / 32]),
    "x log x": (lambda x: x * T.log(x), [np.log(4) + 1, 1 / 4, -1 / 16]),
    "power": (lambda x: x**-0.5, [-1 / 16, 3 / 128, -15 / 1024]),
    "reused": (lambda x: (root := T.sqrt(x)) * root * root, [3, 3 / 8, -3 / 64]),
    "narrowed": (lambda x: T.sqrt(x).astype("float32"), [1 / 4, -1 / 32, 3 / 256]),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_the_branch_not_taken_puts_no_nan_in_any_derivative(name, fast):
    branch, expected = BRANCHES[name]
    x = T.dvector()
    y = T.switch(x > 0, branch(x), 3 * x)
    derivatives = [y := graphc.grad(y.sum(), x) for _ in range(3)]
    found = graphc.function([x], derivatives, fast)([4, 0, -1])
    np.testing.assert_allclose(found, np.transpose([expected, [3, 0, 0], [3, 0, 0]]))


def test_masks_pass_sums_broadcasts_and_each_other(fast):
    x, s = T.dvector(), T.dscalar()
    root = T.sqrt(x)
    costs = [
        (T.switch(x > 0, root, 0) + T.switch(x > 5, root, 0)).sum(),
        T.switch(x > 5, 0, T.switch(x > 0, root, 0)).mean() * 3,
        T.switch(x > 0, (root[:, None] * np.ones(2)).sum(axis=1), 0).sum(),
        T.switch(s > 0, root.sum(), 0),
    ]
    found = graphc.function([x, s], [graphc.grad(cost, x) for cost in costs], fast)([4, 16, -1], -1)
    np.testing.assert_allclose(found, [[0.25, 0.25, 0], [0.25, 0, 0], [0.5, 0.25, 0], [0, 0, 0]])


def test_nested_switches_grow_the_graph_linearly():
    def work(depth):
        h = x = T.dvector()
        weights = [T.dvector() for _ in range(depth)]
        for w in weights:
            h = T.maximum(h * w, 0) + T.switch(h > 1, h, 0)
        f = graphc.function([x, *weights], graphc.grad(h.sum(), weights), Mode("py", "fast_run"))
        return len(f.maker.rewrites)

    assert work(40) < 2.2 * work(20)
