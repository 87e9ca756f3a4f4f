"""Files that an earlier release wrote open whole."""

from pathlib import Path

import numpy as np

import graphc

FOLDER = Path(__file__).parent / "version1"


def test_a_model_opens_with_its_names_types_updates_and_random_state(mode):
    model = graphc.load(FOLDER / "model.graphc")
    assert [(x.name, x.dtype, x.type.shape) for x in model.inputs] == [("x", "float32", (None, 2))]
    assert [y.name for y in model.outputs] == ["rows", None, "noise"]
    assert [x.name for x in model.parameters] == ["w", "calls", "table", None]
    f = model.function(mode=mode)
    for noise in ([99, 12, 17], [26, 84, 69]):
        results = f([[1, 0], [0, 1]])
        assert [y.tolist() for y in results] == [[[1, 0], [1, 3]], [[0, 1], [2, 0]], noise]
    assert model.parameters[1].get_value() == 2


def test_every_op_opens_and_means_what_it_meant():
    results = graphc.load(FOLDER / "every_op.graphc").function(mode=graphc.Mode("py", None))()
    with np.load(FOLDER / "every_op.npz") as stored:
        for got, expected in zip(results, stored.values(), strict=True):
            tolerance = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-7}.get(expected.dtype.name, 0)
            np.testing.assert_allclose(got, expected, tolerance, tolerance, strict=True)
