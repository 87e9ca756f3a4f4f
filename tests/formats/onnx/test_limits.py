"""A large model passes through no copies, and a file that asks for too much is refused."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphc
import graphc.tensor as T
from graphc.onnx import from_onnx, to_onnx
from tests.formats.onnx.test_import import model_of


@pytest.mark.parametrize("name", ["model.onnx", "model.graphc"])
def test_a_model_is_saved_and_loaded_in_about_its_own_size(name, tmp_path, rng):
    x, weights = T.fmatrix("x"), rng.normal(size=(2000, 2000)).astype("float32")
    y, path = x @ graphc.shared(weights, "w") + graphc.shared(np.ones(2000, "float32"), "b"), tmp_path / name
    peaks = []
    for action in lambda: graphc.save(path, [x], [y]), lambda: graphc.load(path):
        tracemalloc.start()
        model = action()
        peaks.append(tracemalloc.get_traced_memory()[1] / weights.nbytes)
        tracemalloc.stop()
    np.testing.assert_array_equal(model.parameters[0].get_value(), weights)
    assert peaks[0] < 1.2 and peaks[1] < 1.3
    if name.endswith(".onnx"):
        assert onnx.load(path) == to_onnx([x], [y])
        path.write_bytes(path.read_bytes()[: weights.nbytes // 2])
        with pytest.raises(graphc.ModelFileError, match="truncated"):
            graphc.load(path)


def test_a_file_of_6_gb_is_not_read(tmp_path):
    with open(path := tmp_path / "huge.onnx", "wb") as file:
        file.truncate(6 * 10**9)
    with pytest.raises(graphc.ModelFileError, match="under 2 GB"):
        graphc.load(path)


@pytest.mark.parametrize("side", [20, 20_000])
def test_a_sparse_initializer_must_be_in_proportion(side):
    model = model_of("() => (float[N,N] y) { y = Relu(w) }")
    values, places = numpy_helper.from_array(np.float32([3]), "w"), numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [side, side]))
    if side == 20:
        assert from_onnx(model).function()()[0][0, :2].tolist() == [0, 3]
    else:
        with pytest.raises(graphc.ModelFileError, match="far more than"):
            from_onnx(model)


@pytest.mark.parametrize(
    "nodes, cause",
    [
        (
            """axis = Loop(huge, yes, zero) <body = step (int64 i, bool go, int64 a) => (bool on, int64 b) {
                on = Identity(go)  b = Mul(a, a) }>  y = Unsqueeze(x, axis)""",
            "too long",
        ),
        ("all = Range(zero, huge, one)  axis = ReduceMin(all)  y = Unsqueeze(x, axis)", "too long"),
        ("all = Range(zero, huge, one)  y = Reshape(x, all)", "limit"),
        ("all = Range(zero, huge, one)  parts = SplitToSequence(all)  y = SequenceAt(parts, one)", "limit"),
    ],
)
def test_constants_that_take_too_long_are_refused(nodes, cause):
    constants = "int64 zero = {0}, int64 one = {1}, int64 huge = {1000000000}, bool yes = {1}"
    with pytest.raises(graphc.ModelFileError, match=cause):
        from_onnx(model_of(f"(float[2] x) => (float[1,2] y) <{constants}> {{ {nodes} }}"))


def test_functions_that_double_at_each_level_are_refused():
    model = model_of("(float[2] x) => (float[2] y) { y = other.F30(x) }")
    for level in range(31):
        name, domain = (f"F{level - 1}", "other") if level else ("Relu", "")
        nodes = [helper.make_node(name, [a], [b], domain=domain) for a, b in ("xh", "hy")]
        model.functions.append(
            helper.make_function("other", f"F{level}", "x", "y", nodes, model.opset_import)
        )
    with pytest.raises(graphc.ModelFileError, match="written out"):
        from_onnx(model)


@pytest.mark.parametrize("length", ["N", "2"])
def test_a_length_that_is_squared_again_and_again_stays_short(length):
    squares = [
        f"c{i} = Unsqueeze(v{i}, one) m{i} = Mul(c{i}, v{i}) v{i + 1} = Reshape(m{i}, all)" for i in range(40)
    ]
    head = f"(float[{length}] v0) => (float[M] v40) <int64[1] one = {{1}}, int64[1] all = {{-1}}>"
    model = model_of(f"{head} {{ {' '.join(squares)} }}")
    if length == "N":
        assert from_onnx(model).outputs[0].ndim == 1
    else:
        with pytest.raises(graphc.ModelFileError):
            from_onnx(model)
