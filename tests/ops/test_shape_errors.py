"""Extents that do not fit give an error of the same class on each backend, naming the Op and the line."""

import numpy as np
import pytest

import graphc
import graphc.tensor as T

#: Each is wrong for `a` of shape (2, 3), `b` of shape (1, 2) and `n` = -2. The name is part of the Op's.
AT_THE_CALL = [
    ("add", lambda a, b, n: a.T + b),
    ("Dot", lambda a, b, n: T.dot(a, b)),
    ("Dot", lambda a, b, n: T.dot(a, b[0])),
    ("BatchedDot", lambda a, b, n: T.batched_dot(a[:, :2], b)),
    ("SpecifyShape", lambda a, b, n: T.tensordot(a, a.T)),
    ("Reshape", lambda a, b, n: a.reshape((4, -1))),
    ("Reshape", lambda a, b, n: a.reshape((n, n - 1))),
    ("Join", lambda a, b, n: T.concatenate([a, b])),
    ("Split", lambda a, b, n: T.split(a, [1, 2], 2)[0]),
    ("Split", lambda a, b, n: T.split(a, [n, 2 - n], 2)[1]),
    ("Alloc", lambda a, b, n: T.zeros((n, 2))),
    ("Alloc", lambda a, b, n: T.alloc(b, 3, 2)),
    ("ARange", lambda a, b, n: T.arange(0, 5, n + 2)),
    ("ARange", lambda a, b, n: T.arange(a.sum() / (n + 2))),
    ("Max", lambda a, b, n: b[1:].max(axis=0)),
    ("Argmin", lambda a, b, n: b[1:].argmin()),
    ("StaticShape", lambda a, b, n: T.addbroadcast(a, 0)),
    ("SpecifyShape", lambda a, b, n: T.specify_shape(a, b.shape)),
]


@pytest.mark.parametrize(("name", "build"), AT_THE_CALL, ids=[name for name, _ in AT_THE_CALL])
def test_at_the_call(name, build, mode):
    inputs = [T.dmatrix(), T.dmatrix(), T.lscalar()]
    f = graphc.function(inputs, build(*inputs), mode, on_unused_input="ignore")
    with pytest.raises(ValueError, match=name) as caught:
        f(np.ones((2, 3)), np.ones((1, 2)), -2)
    assert f'"{__file__}", line {build.__code__.co_firstlineno}' in str(caught.value)


m, v, s = T.dmatrix(), T.dvector(), T.dscalar()
fixed = T.tensor("float64", shape=(2, 3))


@pytest.mark.parametrize(
    ("error", "build"),
    [
        (ValueError, lambda: fixed + fixed.T),
        (ValueError, lambda: T.dot(fixed, fixed)),
        (ValueError, lambda: fixed.reshape((4, 2))),
        (ValueError, lambda: m.reshape((-1, -1))),
        (ValueError, lambda: m.dimshuffle(0)),
        (ValueError, lambda: m.dimshuffle(0, 0, 1)),
        (ValueError, lambda: m.flatten(3)),
        (ValueError, lambda: m.sum(axis=2)),
        (ValueError, lambda: T.tensordot(m, v)),
        (ValueError, lambda: T.tensordot(m, m, ([0, 1], [0]))),
        (ValueError, lambda: T.batched_tensordot(m, m, (0, 1))),
        (ValueError, lambda: m @ s),
        (ValueError, lambda: T.concatenate([])),
        (ValueError, lambda: T.split(m, [1, 1], 3)),
        (IndexError, lambda: fixed[2]),
        (IndexError, lambda: T.stack([v, v], axis=2)),
        (TypeError, lambda: T.concatenate([m, v])),
        (TypeError, lambda: T.concatenate(m)),
        (TypeError, lambda: T.batched_dot(s, m)),
        (TypeError, lambda: T.alloc(m, 3)),
        (TypeError, lambda: T.zeros((s, 2))),
        (TypeError, lambda: T.arange(v)),
        (TypeError, lambda: T.set_subtensor(m, 0)),
        (TypeError, lambda: T.set_subtensor(m[0], m)),
        (TypeError, lambda: m.sum(acc_dtype="float32")),
        (TypeError, lambda: v & 1),
        (TypeError, lambda: T.exp(v, v)),
        (TypeError, lambda: T.as_tensor_variable([[1, 2], [3]])),
    ],
)
def test_while_the_graph_is_built(error, build):
    with pytest.raises(error):
        build()
