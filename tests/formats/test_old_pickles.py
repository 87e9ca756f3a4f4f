"""Pickles that the first release wrote open whole."""

import importlib
import io
import lzma
import pickle
from pathlib import Path

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.graph.traversal import graph_inputs, toposort

FOLDER = Path(__file__).parent / "version1"
STORED = pickle.loads(lzma.decompress((FOLDER / "pickles.xz").read_bytes()))
PLAIN = graphc.Mode("py", None)


def assert_same(found, expected):
    for got, wanted in zip(found, expected, strict=True):
        got, wanted = (x.toarray() if hasattr(x, "toarray") else x for x in (got, wanted))
        tolerance = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-7}.get(wanted.dtype.name, 0)
        np.testing.assert_allclose(got, wanted, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("name", STORED["cases"])
def test_a_graph_of_each_op_means_what_it_meant(name):
    inputs, outputs, derivatives, rewritten, values, expected = pickle.load(io.BytesIO(STORED["cases"][name]))
    # Each Op makes its node again, so it has all the attributes that it needs.
    for node in toposort(outputs + derivatives + rewritten.outputs):
        assert [y.dtype for y in node.op.make_node(*node.inputs).outputs] == [y.dtype for y in node.outputs]
    states = [x for x in graph_inputs(outputs) if hasattr(x, "container")]
    assert_same(graphc.function(inputs, outputs, PLAIN, on_unused_input="ignore")(*values), expected)
    if not states:
        f = graphc.function(rewritten.inputs, rewritten.outputs, PLAIN, on_unused_input="ignore")
        assert [np.shape(y) for y in f(*values)] == [np.shape(y) for y in expected]


def test_a_function_and_its_streams_go_on_where_they_stopped():
    stored, results, draws = STORED["objects"]
    found = pickle.loads(stored)
    assert found["w"].get_value().tolist() == [2, 3] and found["train"].name == "train"
    outputs = found["train"]()
    assert list(outputs) == list(results) and found["w"].get_value().tolist() == [3, 5]
    assert_same(outputs.values(), results.values())
    assert_same([graphc.function([], found[name].uniform((2,)))() for name in ("streams", "mrg")], draws)


def test_modes_and_models_still_compile():
    found, x = pickle.loads(STORED["objects"][0]), T.dvector()
    assert [graphc.function([x], x * 2 + 1, mode)([1]).tolist() for mode in found["modes"]] == [[3]] * 3
    assert found["model"].function()([[1, 0], [0, 1]])[0].tolist() == [[1, 0], [1, 3]]


def test_each_class_and_function_is_found_under_its_old_module():
    missing = []
    for module, *names in map(str.split, (FOLDER / "names.txt").read_text().splitlines()):
        missing += [
            f"{module}.{name}" for name in names if not hasattr(importlib.import_module(module), name)
        ]
    assert missing == []
