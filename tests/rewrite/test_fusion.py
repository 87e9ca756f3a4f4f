import pickle

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.compile import Mode
from graphc.rewrite.fusion import MAX_STEPS


def ops_of(inputs, outputs):
    return [
        node.op for node in graphc.function(inputs, outputs, Mode("py", "fast_run")).maker.fgraph.toposort()
    ]


def test_a_composite_is_a_value():
    def fused(last):
        x, y = T.dvector(), T.dvector()
        inner = T.exp(x) + y
        (op,) = ops_of([x, y], last(inner * inner))
        return op

    op = fused(T.sin)
    assert str(op) == "Elemwise{Composite{t0 = add(exp(i0), i1); sin(mul(t0, t0))}}"
    assert len({op, fused(T.sin), pickle.loads(pickle.dumps(op))}) == 1
    assert op != fused(T.cos)


def test_fusion_repeats_no_work():
    x, row = T.dmatrix(), T.drow()
    shared = T.exp(x)
    assert len(ops_of([x], [T.sin(shared), T.cos(shared)])) == 3
    assert len(ops_of([x, row], T.exp(row) * x)) == 2


def test_a_deep_chain_becomes_bounded_nodes():
    y = x = T.dvector()
    for _ in range(100 * MAX_STEPS):
        y = T.sin(y)
    assert [len(op.scalar_op.steps) for op in ops_of([x], y)] == [MAX_STEPS] * 100


def test_each_step_keeps_its_dtype(fast):
    b, f = T.bvector(), T.fvector()
    value = graphc.function([b, f], (b * b).astype("float64") + f / 3, fast)([100], [1])
    np.testing.assert_array_equal(value, [16 + float(np.float32(1) / np.float32(3))], strict=True)


def test_a_step_still_checks_its_operands(fast):
    i = T.ivector()
    f = graphc.function([i], i ** (i - 2) + 1, fast)
    assert f([2, 3]).tolist() == [2, 4]
    with pytest.raises(ValueError, match="negative integer powers"):
        f([2, 1])


def test_an_error_quotes_the_lines_that_can_fail(fast):
    x, y, z = T.dvectors(3)
    early = x + y
    harmless = T.exp(early)
    late = harmless * z
    with pytest.raises(ValueError) as caught:
        graphc.function([x, y, z], -late, fast)([1], [1, 2], [1])
    assert "early = x + y" in str(caught.value)
    assert "T.exp" not in str(caught.value)
