import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.backends.c import programs
from graphc.backends.c.toolchain.compiler import current_toolchain
from graphc.planner import pipeline
from graphc.tensor.signal.pool import pool_2d

VALUES = np.arange(12.0).reshape(3, 4)


@pytest.fixture
def plans(monkeypatch):
    """The graphs that are planned from now on."""
    planned, lower = [], pipeline.lower
    monkeypatch.setattr(pipeline, "lower", lambda graph, *rest: planned.append(graph) or lower(graph, *rest))
    return planned


def compiled(build):
    x = T.dmatrix()
    return graphc.function([x], build(x), mode="FAST_RUN")


def test_a_cached_program_is_not_planned_again_and_reads_its_own_variables(plans):
    def scaled(factor):
        w = graphc.shared(factor)
        return compiled(lambda x: graphc.map(lambda row: pool_2d(row[None] * w, (1, 2), True), x)[0])

    first = scaled(2.0)
    first(VALUES)
    plans.clear()
    second = scaled(3.0)
    np.testing.assert_array_equal(first(VALUES)[:, 0], 2 * VALUES[:, 1::2])
    np.testing.assert_array_equal(second(VALUES)[:, 0], 3 * VALUES[:, 1::2])
    assert not plans
    assert second.maker.fgraph.toposort()


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (lambda lib, x, k: x + k, [1.0, 2.0, np.arange(4.0), np.ones(4)]),
        (lambda lib, x, k: x.sum(k), [0, 1]),
        (lambda lib, x, k: [x[0], x[1]][k] - [x[0], x[1]][1 - k], [0, 1]),
        (lambda lib, x, k: getattr(lib, k)(x), ["sqrt", "exp"]),
    ],
)
def test_graphs_from_the_same_lines_do_not_share_a_program_if_they_differ(build, settings):
    for k in settings:
        found = compiled(lambda x, k=k: build(T, x, k))(VALUES)
        np.testing.assert_allclose(found, build(np, VALUES, k))


def test_a_users_op_is_never_taken_from_the_cache():
    for factor in (2, 3):
        scale = graphc.as_op([T.dmatrix], [T.dmatrix])(lambda x, factor=factor: x * factor)
        np.testing.assert_array_equal(compiled(scale)(VALUES), VALUES * factor)


def test_a_cached_program_quotes_its_own_line():
    first = compiled(lambda x: x[7] + 0.5)
    second = compiled(lambda x: x[7] + 0.5)
    for function, name in ((first, "first ="), (second, "second =")):
        with pytest.raises(IndexError, match=name):
            function(VALUES)


def test_a_damaged_program_is_made_again(plans, monkeypatch):
    monkeypatch.setattr(programs, "digest", lambda name, part: f"damaged_{part == 'axes'}")
    for path in "program_damaged_True.pickle", "program_damaged_False.pickle":
        (current_toolchain().folder / path).write_bytes(b"\x80\x05 cut short")
    np.testing.assert_array_equal(compiled(lambda x: -x)(VALUES), -VALUES)
    assert len(plans) == 1


def test_an_op_that_holds_a_graph_is_cached_by_that_graph():
    inner = T.dmatrix()
    for factor in (2, 3):
        np.testing.assert_array_equal(
            compiled(graphc.OpFromGraph([inner], [inner * factor]))(VALUES), VALUES * factor
        )
