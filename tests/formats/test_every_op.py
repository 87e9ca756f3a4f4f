"""Every built-in Op has a stable name, and comes back from a file as it was."""

import dataclasses
import importlib
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import graphc
from graphc.formats.model import load, save
from graphc.formats.native.operators import NAMES, ROWS
from graphc.graph.traversal import toposort
from graphc.legacy.user_scalar import PythonElemwise
from graphc.loops.body import GraphOp
from graphc.ops.control.from_function import FromFunctionOp
from graphc.ops.elemwise.math import true_div
from graphc.ops.elemwise.op import Variadic
from tests.cases import all_cases

CASES = all_cases()
PLAIN = graphc.Mode("py", None)
REWRITING = graphc.Mode("py", "fast_run")
MANUAL = Path(__file__).parents[2] / "docs/models.md"
HOLDING_CODE = ["arrays-effects", "shapes-python-function", "shapes-python-scalar"]


def outline(outputs):
    """All that decides what a graph computes, but for the values of its constants."""
    numbers, lines = {}, []
    for node in toposort(outputs):
        operands = [(numbers.setdefault(x, len(numbers)), x.type) for x in node.inputs]
        numbers.update({y: len(numbers) + y.index for y in node.outputs})
        bodies = [outline(body.outputs) for body in node.op.bodies] if isinstance(node.op, GraphOp) else None
        settings = str(node.op) if bodies or hasattr(node.op, "pooling") else node.op
        lines.append((type(node.op), settings, bodies, operands, [(y.type, y.name) for y in node.outputs]))
    return lines


def results(inputs, outputs, values):
    return graphc.function(inputs, outputs, PLAIN, on_unused_input="ignore")(*values)


def assert_same_results(before, after, values):
    inputs, outputs = after.inputs[: len(before.inputs)], after.outputs[: len(before.outputs)]
    expected = results(before.inputs, before.outputs, values)
    for got, wanted in zip(results(inputs, outputs, values), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("name", [name for name in CASES if name not in HOLDING_CODE])
def test_a_case_survives_with_its_derivatives(name, tmp_path):
    graph, path = CASES[name].graph(), tmp_path / "model"
    save(path, graph.inputs + graph.directions, graph.outputs + graph.derivatives)
    loaded = load(path)
    assert outline(loaded.outputs) == outline(graph.outputs + graph.derivatives)
    assert_same_results(graph, loaded, CASES[name].values)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(("loops", "nnet"))])
def test_what_only_rewriting_makes_survives(name, tmp_path):
    graph, path = dataclasses.replace(CASES[name], order=0).graph(), tmp_path / "model"
    f = graphc.function(graph.inputs, graph.outputs, REWRITING, on_unused_input="ignore")
    save(path, f.maker.fgraph.inputs, f.maker.fgraph.outputs)
    values = [*CASES[name].values, *[variable.get_value() for variable in f.get_shared()]]
    assert_same_results(f.maker.fgraph, load(path), values)


@pytest.mark.parametrize("name", HOLDING_CODE)
def test_a_case_that_holds_a_python_function_is_refused(name, tmp_path):
    graph = CASES[name].graph()
    with pytest.raises(
        NotImplementedError, match=r"(?s)Cannot save (Print|FromFunctionOp|Elemwise).*code.*made at"
    ):
        save(tmp_path / "model", graph.inputs, graph.outputs)
    assert list(tmp_path.iterdir()) == []


def test_every_built_in_op_class_has_a_stable_name():
    for package in (graphc.ops, graphc.loops):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    found, pending = set(), [graphc.Op]
    while pending:
        found.add(cls := pending.pop())
        pending += [
            c for c in cls.__subclasses__() if c.__module__.startswith(("graphc.ops", "graphc.loops"))
        ]
    bases = {base for cls in found for base in cls.__bases__}
    # The first two are never in a graph, and the others hold a Python function.
    assert found - bases - NAMES.keys() - {Variadic, type(true_div), FromFunctionOp, PythonElemwise} == set()


def test_the_names_and_fields_are_those_of_the_manual():
    """The manual is the promise: its lists may grow, but an entry never changes or goes."""
    text = MANUAL.read_text(encoding="utf-8")
    table = text[text.index("| Ops | fields |") :].split("\n\n")[0].splitlines()[2:]
    promised = {}
    for line in table:
        names, fields = (re.findall(r"`(\w+)`", cell) for cell in line.split("|")[1:3])
        promised |= dict.fromkeys(names, fields)
    assert {name: list(row.fields) for name, row in ROWS.items()} == promised
