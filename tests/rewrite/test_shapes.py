import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.rewrite.engine import RULES, STAGES, Rule


class Doubled(graphc.Op):
    """A vector twice over. It counts its runs."""

    itypes = otypes = (T.dvector,)
    runs = 0

    def perform(self, node, inputs, output_storage):
        self.runs += 1
        output_storage[0][0] = np.tile(inputs[0], 2)


class OldSignature(Doubled):
    def infer_shape(self, node, shapes):
        return [(shapes[0][0] * 2,)]


class NewSignature(Doubled):
    def infer_shape(self, fgraph, node, shapes):
        return [[shapes[0][0] * 2]]


class AsksItself(Doubled):
    def infer_shape(self, node, shapes):
        return [(node.outputs[0].shape[0],)]


class WithEffects(OldSignature):
    has_effects = True


class Broken(Doubled):
    def infer_shape(self, node, shapes):
        return [()]


@pytest.mark.parametrize(
    ("op_class", "runs"),
    [(OldSignature, 0), (NewSignature, 0), (Doubled, 1), (AsksItself, 1), (WithEffects, 1)],
)
def test_a_shape_computes_the_tensor_only_if_it_must(op_class, runs, mode):
    x, op = T.dvector(), op_class()
    y = T.exp(op(x))[1:, None]
    found = graphc.function([x], [y.shape, y.size], mode)([1, 2, 3])
    assert (found[0].tolist(), found[1], op.runs) == ([5, 1], 5, runs)


def test_a_broken_infer_shape_warns_and_is_not_used(mode):
    x = T.dvector()
    with pytest.warns(UserWarning, match="one extent for each axis"):
        f = graphc.function([x], Broken()(x).shape, mode)
        assert f.maker.rewrites is not None
    assert f([1, 2]).tolist() == [4]


def test_a_gradient_does_not_compute_the_cost(fast):
    x, op = T.dvector(), OldSignature()
    y = T.dvector()
    f = graphc.function([x, y], graphc.grad((op(x) + y).mean(), y), fast)
    assert (f([1], [2, 3]).tolist(), op.runs) == ([0.5, 0.5], 0)


def test_a_tensor_that_is_computed_anyway_gives_its_own_shape(fast):
    x = T.dmatrix()
    y = T.dot(x, x.T)
    assert "lift_shape" not in dict(graphc.function([x], [y, y.shape], fast).maker.rewrites)


def test_shape_rules_go_by_theanos_tag(mode):
    x, op = T.dvector(), OldSignature()
    graphc.function([x], op(x).shape, mode.excluding("ShapeOpt"))([1])
    assert op.runs == 1


def test_a_chain_of_shapes_is_walked_once(monkeypatch):
    visits = []
    counter = Rule(
        "counter", lambda fgraph, node: visits.append(node), (T.Alloc,), STAGES, frozenset(["fast_run"])
    )
    monkeypatch.setitem(RULES, "counter", counter)
    h = x = T.dmatrix()
    for _ in range(60):
        h = h[1:] * 2
    f = graphc.function([x], graphc.grad(h.sum(), x), graphc.Mode("py", "fast_run"))
    assert f(np.ones((61, 1)))[:, 0].tolist() == [0] * 60 + [2.0**60]
    assert len(visits) < 10 * 60
