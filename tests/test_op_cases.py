"""Every built-in Op goes through the one Op checker."""

import importlib
import pkgutil

import pytest

import graphc
from graphc.backends.cuda.placement import place_on_gpu
from graphc.graph.traversal import graph_inputs, toposort
from graphc.ops.elemwise.math import true_div
from graphc.ops.elemwise.op import SCALAR_OPS, Elemwise, Variadic
from graphc.testing import available_backends
from tests.cases import all_cases

CASES = all_cases()


@pytest.mark.parametrize("backend", available_backends())
@pytest.mark.parametrize("name", CASES)
def test_case(name, backend):
    CASES[name].check(backend)


def reached_ops():
    """The Ops of all cases and of their derivatives, and those that rewriting puts in."""
    ops = set()
    for case in CASES.values():
        graph = case.graph()
        rewritten = graphc.function(
            graph.inputs, graph.outputs, graphc.Mode("py", "fast_run"), on_unused_input="ignore"
        )
        nodes = toposort(graph.outputs + graph.derivatives) + rewritten.maker.fgraph.toposort()
        results = graph.outputs + graph.derivatives
        placed = graphc.FunctionGraph(
            [x for x in graph_inputs(results) if not isinstance(x, graphc.Constant)], results
        )
        place_on_gpu(placed, len(placed.inputs), [False] * len(results))
        ops.update(node.op for node in nodes + placed.toposort())
    return ops


def built_in_op_classes():
    for module in pkgutil.walk_packages(graphc.ops.__path__, "graphc.ops."):
        importlib.import_module(module.name)
    found, pending = set(), [graphc.Op]
    while pending:
        subclasses = pending.pop().__subclasses__()
        found.update(subclasses)
        pending += subclasses
    own = {
        cls for cls in found if cls.__module__.startswith(("graphc.ops", "graphc.loops", "graphc.backends"))
    }
    # These two are never in a graph: they build other Elemwise nodes.
    return own - {Variadic, type(true_div)}


def test_cases_reach_every_op_class_and_every_elementwise_row():
    reached = reached_ops()
    classes = {cls for op in reached for cls in type(op).__mro__}
    assert sorted(cls.__name__ for cls in built_in_op_classes() - classes) == [], "Add to tests/cases."
    rows = {op.scalar_op.name for op in reached if isinstance(op, Elemwise)}
    assert sorted(set(SCALAR_OPS) - rows) == []
