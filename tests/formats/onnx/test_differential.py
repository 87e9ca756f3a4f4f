"""Imported operators give what ONNX Runtime gives. `differential.py` has the long run."""

import numpy as np
import pytest
from onnx import parser

from graphc.formats.onnx.operators import OPERATORS
from graphc.onnx import Backend
from tests.formats.onnx.differential import DIFFERENT, SAME, UNCHECKED, run_in_onnx_runtime, verdict
from tests.formats.onnx.draws import DRAWS, SEQUENCES

#: They are newer than any opset that ONNX Runtime runs.
TOO_NEW = {"Expm1", "Log1p"}
#: The operators that have many options or indices get more models.
COUNTS = dict.fromkeys(["Resize", "Slice", "AveragePool", "BitCast", "RNN", "RoiAlign", "TensorScatter"], 30)
COUNTS |= dict.fromkeys(["ReverseSequence", "Split", *SEQUENCES], 15)


def test_every_operator_is_drawn():
    assert OPERATORS.keys() <= {*DRAWS, *SEQUENCES}


@pytest.mark.parametrize("name", sorted({*DRAWS, *SEQUENCES} - TOO_NEW))
def test_random_models(name):
    verdicts = {seed: verdict(name, seed) for seed in range(COUNTS.get(name, 5))}
    assert {seed: found for seed, found in verdicts.items() if found[0] in (DIFFERENT, UNCHECKED)} == {}
    assert (SAME, "") in verdicts.values()


def model_of(nodes, x):
    header = '<ir_version: 9, opset_import: ["" : 20]>'
    return parser.parse_model(f"{header} graph (float[{','.join('?' * x.ndim)}] x) => (y) {{ {nodes} }}")


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>() "


NEAREST = 'coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"'


def test_nearest_resize_picks_the_pixels_that_pytorch_does(mode):
    x = np.arange(10, dtype="float32")
    model = model_of(f"s = Constant<value_floats = [0.6]>()  y = Resize<{NEAREST}>(x, , s)", x)
    assert Backend.prepare(model, mode=mode).run(x)[0].tolist() == [0, 1, 3, 5, 6, 8]


@pytest.mark.parametrize("size", [7, 26, 41, 82])
def test_nearest_resize_to_a_size_rounds_as_onnx_runtime_does(size, mode):
    model = model_of(ints("s", size) + f"y = Resize<{NEAREST}>(x, , , s)", np.zeros(1))
    prepared = Backend.prepare(model, mode=mode)
    for x in (np.arange(n, dtype="float32") for n in range(2, 50, 4)):
        assert prepared.run(x)[0].tolist() == run_in_onnx_runtime(model, {"x": x})[0].tolist()


@pytest.mark.parametrize(
    ("shape", "nodes"),
    [
        ((2, 20), "n = Constant<value_int = 8>()  step = Constant<value_int = 3>()  y = STFT(x, step, , n)"),
        ((4,), ints("a", -9) + ints("b", -9) + ints("step", -1) + "y = Slice(x, a, b, , step)"),
        ((4,), ints("a", 2) + ints("b", 2**63 - 1) + ints("step", -1) + "y = Slice(x, a, b, , step)"),
        ((1, 2, 3), ints("size", 1, 1, 3, 1) + "y = AffineGrid<align_corners = 1>(x, size)"),
        ((1, 1, 4), 'y = MaxPool<auto_pad = "VALID", ceil_mode = 1, kernel_shape = [3], strides = [3]>(x)'),
        ((1, 1, 4), "y = AveragePool<count_include_pad=1, ceil_mode=1, kernel_shape=[3], strides=[3]>(x)"),
        ((1, 5), 's = Constant<value_floats = [1.0, 1.1]>()  y = Resize<mode = "linear">(x, , s)'),
        ((2,), "zero = Sub(x, x)  z = Div(x, zero)  y = Clip(z)"),
    ],
)
def test_a_case_that_the_standard_leaves_open_or_that_is_easy_to_miss(shape, nodes, mode):
    x = np.arange(1, 1 + np.prod(shape), dtype="float32").reshape(shape)
    model = model_of(nodes, x)
    (expected,) = run_in_onnx_runtime(model, {"x": x})
    assert expected.size
    np.testing.assert_allclose(Backend.prepare(model, mode=mode).run(x)[0], expected, 1e-5, 1e-4, strict=True)
