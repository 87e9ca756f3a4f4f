"""An export passes ONNX's checker, and gives our results in ONNX Runtime and after an import."""

import dataclasses

import numpy as np
import onnx
import onnxruntime
import pytest

import graphc
import graphc.tensor as T
from graphc import nn
from graphc.onnx import UnsupportedError, from_onnx, to_onnx
from tests.cases import all_cases

CASES = all_cases()
PLAIN = graphc.Mode("py", None)
TOLERANCES = {"float16": 1e-2, "float32": 2e-4, "float64": 1e-6}
#: Each holds an Op that has no ONNX form.
REFUSED = """arrays-effects layers-dropout layers-fractional_ratio linalg-pinv linalg-eigh linalg-eigh_upper
    linalg-eigvalsh linalg-svd linalg-svd_complete linalg-qr linalg-qr_complete linalg-expm linalg-norm
    linalg-float32 random-real_draws random-whole_draws random-apportion shapes-python-function
    sparse-routines sparse-dot sparse-structured_dot special-erf_erfc_erfcx_erfinv_erfcinv_float64
    special-polygamma special-erf_erfc_erfcx_erfinv_gammaln_psi_i0_j1_float32
    special-bessel_at_zero_and_around special-bessel_of_any_order special-incomplete_gamma
    shapes-python-scalar linalg-lu linalg-tridiagonal linalg-solve_or_nan loops-root special-ndtri_exp
    special-gammaincinv_gammainccinv special-betainc_betaincinv special-i0e_i1e special-ive_owens_t
    special-kve special-hyp2f1"""
#: ONNX does not define its pooling for an image smaller than the window, as this one's further samples are.
TOO_SMALL = "windows-max_border"


def session(model):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    loaded = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda *values: loaded.run(
        None, dict(zip([x.name for x in model.graph.input], map(np.asarray, values)))
    )


def assert_exports(inputs, outputs, samples, round_trip=True):
    model = to_onnx(inputs, outputs)
    ours = graphc.function(inputs, outputs, PLAIN, on_unused_input="ignore")
    others = [
        session(model),
        *([from_onnx(model).function(mode=PLAIN, on_unused_input="ignore")] if round_trip else []),
    ]
    tolerance = max(TOLERANCES.get(v.dtype, 0) for v in inputs + outputs)
    for sample in samples:
        for other in others:
            for found, expected in zip(other(*sample), ours(*sample), strict=True):
                assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
                np.testing.assert_allclose(found, expected, *[tolerance * (found.dtype.kind == "f")] * 2)
    return model


@pytest.mark.parametrize("name", CASES)
def test_a_case_of_the_op_checker(name):
    graph = dataclasses.replace(CASES[name], order=0).graph()
    if name in REFUSED.split() or name.startswith("complex-"):
        with pytest.raises(UnsupportedError):
            to_onnx(graph.inputs, graph.outputs)
    else:
        samples = [CASES[name].values, *(CASES[name].also if name != TOO_SMALL else ())]
        assert_exports(graph.inputs, graph.outputs, samples, round_trip=False)


LAYERS = {
    "conv": lambda x, w: nn.conv(x, w, stride=2, pad=1),
    "conv, same": lambda x, w: nn.conv(x, w, stride=2, pad="same_upper", dilation=(1, 2)),
    "conv, channels last": lambda x, w: nn.conv(
        *[a.dimshuffle(0, 2, 3, 1) for a in (x, w)], channel_last=True
    ),
    "conv_transpose": lambda x, w: nn.conv_transpose(x, w, stride=2, pad=1, output_padding=1),
    "max pool, ceil": lambda x, w: nn.pool(x, (3, 3), 2, 1, ceil_mode=True),
    "mean pool": lambda x, w: nn.pool(x, (3, 2), 2, 1, "average_exc_pad"),
    "pool, channels last": lambda x, w: nn.pool(x, (2, 2), channel_last=True),
    "max_unpool": lambda x, w: nn.max_unpool(2 * nn.pool(x, (2, 2)), x, (2, 2)),
    "unpool": lambda x, w: nn.unpool(x, (2, 3)),
    "resize": lambda x, w: nn.resize(x, scale=(2, 1.5), half_pixel=True),
    "batch_norm": lambda x, w: nn.batch_norm(x),
    "scan": lambda x, w: graphc.scan(lambda row, h: T.tanh(h * w.mean() + row), [x], [x[0]])[0],
}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_a_layer_and_its_gradient_at_two_batch_and_image_sizes(layer, dtype, rng):
    x, w = T.tensor4("x", dtype), graphc.shared(rng.uniform(-0.3, 0.3, (3, 3, 3, 3)).astype(dtype), "w")
    y = layer(x, w)
    outputs = [y, *graphc.Lop(y, [x, w], y / 8, disconnected_inputs="ignore")]
    shapes = [(2, 3, 7, 8), (3, 3, 10, 5)]
    samples = [[(rng.permutation(np.prod(shape)).reshape(shape) / 256 - 1).astype(dtype)] for shape in shapes]
    model = assert_exports([x], outputs, samples)
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "x_0"


def test_a_file_comes_back_with_its_names_and_trains(tmp_path):
    x, w = T.fmatrix("x"), graphc.shared(np.ones((3, 2), "float32"), "w")
    graphc.save(tmp_path / "model.onnx", [x], [T.tanh(x @ w)])
    model = graphc.load(tmp_path / "model.onnx")
    assert [v.name for v in model.inputs + model.parameters] == ["x", "w"]
    slope = graphc.grad(model.outputs[0].sum(), model.parameters[0])
    found = slope.eval({model.inputs[0]: np.float32([[1, -1, 0]])})
    assert found.tolist() == [[1, 1], [-1, -1], [0, 0]]


def test_an_op_without_a_form_is_named_and_no_file_is_written(tmp_path):
    x = T.dmatrix()
    with pytest.raises(UnsupportedError, match="SVD"):
        graphc.save(tmp_path / "model.onnx", [x], [T.nlinalg.svd(x)[1]])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("dtype", ["int64", "int8", "uint32"])
def test_a_quotient_of_1_stays_a_whole_number_in_a_product(dtype):
    x = T.vector(dtype=dtype)
    values = np.array([1, 2, 7, -1, -3]).astype(dtype)
    for formula in (lambda x: 1 % x), (lambda x: 1 // x * x):
        (found,) = session(to_onnx([x], [formula(x)]))(values)
        np.testing.assert_array_equal(found, formula(values))
