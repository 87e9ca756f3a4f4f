"""The results and gradients that real frameworks compute."""

import functools
import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import graphc
import graphc.tensor as T

GOLDEN = Path(__file__).parents[2] / "data" / "golden"
FAMILIES = ["pool", "conv", "unpool", "fractional", "deformable", "resize", "layers"]
#: So many cases share one compiled function.
BATCH = 12


def as_tuples(value):
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


@functools.cache
def load(family):
    with np.load(GOLDEN / f"{family}.npz") as arrays:
        return json.loads((GOLDEN / f"{family}.json").read_text()), dict(arrays)


def build(case, arrays):
    """The value of each input variable, and the key of the right value of each result."""
    given = {}

    def declare(key):
        variable = T.TensorType(arrays[key].dtype, [False] * arrays[key].ndim)(key)
        given[variable] = arrays[key]
        return variable

    inputs = [None if key is None else declare(key) for key in case["inputs"]]
    options = {name: as_tuples(value) for name, value in case["options"].items()}
    outputs = pkgutil.resolve_name(f"graphc.{case['function']}")(*inputs, **options)
    outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    results = list(zip(outputs, case["outputs"], strict=True))
    if case["cotangent"] is not None:
        cotangent = declare(case["cotangent"])
        pairs = zip(inputs, case["gradients"], strict=True)
        results += [(graphc.Lop(outputs[0], x, cotangent), key) for x, key in pairs if key is not None]
    return given, results


BATCHES = [(family, start) for family in FAMILIES for start in range(0, len(load(family)[0]), BATCH)]


@pytest.mark.parametrize(("family", "start"), BATCHES)
def test_matches_the_framework(family, start, mode):
    cases, arrays = load(family)
    given, expected = {}, []
    for case in cases[start : start + BATCH]:
        inputs, results = build(case, arrays)
        given |= inputs
        expected += [(result, key, case) for result, key in results]
    f = graphc.function(list(given), [result for result, _, _ in expected], mode)
    for value, (_, key, case) in zip(f(*given.values()), expected):
        where = f"{key} of {case['name']}"
        np.testing.assert_allclose(value, arrays[key], case["rtol"], case["atol"], err_msg=where, strict=True)
