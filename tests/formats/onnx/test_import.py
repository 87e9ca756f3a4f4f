"""ONNX's own tests of the window operators and normalisations, and what a model may and may not hold."""

import numpy as np
import onnx
import pytest
from onnx import parser

import graphc
from graphc.onnx import Backend, UnsupportedError, from_onnx
from tests.formats.onnx.conformance import PASSED, node_tests, verdict

#: Those in float types, without the copies that spell an operator out in simpler ones.
WINDOWS = [
    test
    for test in node_tests("(?i)pool|conv|norm|lrn|mvn")
    if "expanded" not in test.name
    and all(x.type.tensor_type.elem_type in (1, 7, 10, 11) for x in test.model.graph.input)
]


@pytest.mark.parametrize("test", WINDOWS, ids=lambda test: test.name)
def test_a_node_test_of_onnx(test):
    assert verdict(test) == (PASSED, "")


def model_of(text, opset=17):
    return parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}, "other" : 1]> graph {text}')


def test_the_backend_is_onnxs_kind():
    assert issubclass(Backend, onnx.backend.base.Backend)
    assert len(WINDOWS) > 100


@pytest.mark.parametrize("opset, expected", [(7, 1 / 4), (11, 1 / 4), (13, 1 / 2)])
def test_an_operator_means_what_it_did_in_its_opset(opset, expected):
    model = from_onnx(model_of("(float[1,2,2] x) => (float[1,2,2] y) { y = Softmax(x) }", opset))
    assert (model.function()(np.zeros((1, 2, 2), "float32"))[0] == expected).all()


def test_shape_computations_become_extents():
    text = """(float[N,3,W] x) => (float[N,M] y) <int64[1] zero = {0}, int64[1] rest = {-1}> {
        shape = Shape(x)  batch = Gather(shape, zero)  new = Concat<axis = 0>(batch, rest)
        y = Reshape(x, new) }"""
    model = from_onnx(model_of(text))
    assert model.outputs[0].ndim == 2
    f = model.function()
    assert [f(np.zeros((n, 3, w), "float32"))[0].shape for n, w in [(2, 5), (1, 1)]] == [(2, 15), (1, 3)]


def test_all_unsupported_operators_are_named_in_one_error():
    text = "(float[2] x) => (float[2] y) { a = other.First(x)  b = Relu(a)  y = other.Second(b) }"
    with pytest.raises(UnsupportedError, match=r"other\.First, other\.Second"):
        from_onnx(model_of(text))


@pytest.fixture
def external(tmp_path):
    """A model in a folder of its own, with its weights in a file beside it."""
    model = model_of("(float[2] x) => (float[2] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    (tmp_path / "model").mkdir()
    path = tmp_path / "model/model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    return path


def test_external_data_is_read(external):
    assert graphc.load(external).function()([1, 1])[0].tolist() == [2, 3]


@pytest.mark.parametrize("location", ["../outside", "{folder}/outside", "link", "missing", "short"])
def test_external_data_must_lie_whole_under_the_models_folder(external, tmp_path, location, symlinks):
    external.with_name("weights").rename(tmp_path / "outside")
    external.with_name("link").symlink_to(tmp_path / "outside")
    external.with_name("short").write_bytes(b"abcd")
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(folder=tmp_path)
    external.write_bytes(model.SerializeToString())
    with pytest.raises(graphc.ModelFileError):
        graphc.load(external)


@pytest.mark.parametrize("store", ["repository/blobs", "blobs/0f"])
def test_a_model_hubs_cache_holds_links_to_blobs(external, tmp_path, store, symlinks):
    snapshot, blobs = tmp_path / "repository/snapshots/main/onnx", tmp_path / "repository/blobs"
    for folder in (snapshot, blobs, tmp_path / store):
        folder.mkdir(parents=True, exist_ok=True)
    external.rename(blobs / "first")
    external.with_name("weights").rename(tmp_path / store / "stored")
    (blobs / "second").symlink_to(tmp_path / store / "stored")
    (snapshot / "model.onnx").symlink_to("../../../blobs/first")
    (snapshot / "weights").symlink_to("../../../blobs/second")
    assert graphc.load(snapshot / "model.onnx").function()([1, 1])[0].tolist() == [2, 3]

    (tmp_path / store / "stored").rename(tmp_path / "outside")
    for link in (blobs / "second", snapshot / "weights"):
        link.unlink()
        link.symlink_to(tmp_path / "outside")
        with pytest.raises(graphc.ModelFileError, match="leads out"):
            graphc.load(snapshot / "model.onnx")


def test_a_link_to_the_model_does_not_open_a_folder_above_it(external, tmp_path, symlinks):
    for name in ("model.onnx", "weights"):
        external.with_name(name).rename(tmp_path / name)
        external.with_name(name).symlink_to(tmp_path / name)
    with pytest.raises(graphc.ModelFileError, match="leads out"):
        graphc.load(external)


def test_a_truncated_file_is_an_error(external):
    external.write_bytes(external.read_bytes()[:40])
    with pytest.raises(graphc.ModelFileError, match="truncated"):
        graphc.load(external)
