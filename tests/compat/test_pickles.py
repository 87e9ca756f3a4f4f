"""Pickles that real Theano wrote. tests/data/theano_pickles describes them."""

import io
import lzma
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import graphc
from graphc.testing import assert_allclose

DATA = Path(__file__).parent.parent / "data" / "theano_pickles"
W = np.arange(6, dtype="float32").reshape(2, 3) / 4


def load(name, **options):
    return pickle.loads((DATA / name).read_bytes(), **options)


def load_graphs():
    with lzma.open(DATA / "graphs.pkl.xz") as file:
        return pickle.load(file), pickle.load(file)


@pytest.fixture(scope="module")
def stored(theano):
    return load_graphs()[0]


def check_parameters(params):
    w, b = params["W"], params["b"]
    assert type(w) is graphc.tensor.sharedvar.TensorSharedVariable
    assert (w.name, w.dtype, w.broadcastable, b.dtype) == ("W", "float32", (False, False), "float64")
    assert np.array_equal(w.get_value(), W) and b.get_value().tolist() == [-1, 0, 1]


@pytest.mark.parametrize("name", ["params_protocol0.pkl", "params_protocol2.pkl", "python2.pkl"])
@pytest.mark.parametrize("unpickler", [pickle.Unpickler, pickle._Unpickler])
def test_parameters_open(theano, name, unpickler):
    check_parameters(unpickler(io.BytesIO((DATA / name).read_bytes()), encoding="latin1").load())


def test_a_loaded_variable_is_a_full_one(theano, mode):
    w = load("shared.pkl")
    step = graphc.function([], [], mode, updates=[(w, w - graphc.grad((w**2).sum(), w) / 4)])
    step()
    assert w.get_value().tolist() == [[0.5, 1], [1.5, 2]]
    w.set_value(np.ones((1, 3)))
    step()
    assert pickle.loads(pickle.dumps(w)).get_value().tolist() == [[0.5] * 3]


def test_types_and_identity_are_kept(theano):
    row, ids, step, scalar, again = load("list.pkl")
    assert row.broadcastable == (True, False) and ids is again and ids.dtype == "int32"
    assert (step.get_value(), step.dtype, scalar.name, scalar.get_value()) == (7, "int64", None, 0.25)


def test_a_pickle_opens_before_theano_is_imported(run):
    source = f"""
        import pickle
        print(pickle.load(open({str(DATA / "shared.pkl")!r}, "rb")).get_value().sum())
    """
    assert run(source).stdout == "10.0\n"


def test_a_variable_from_the_first_gpu_back_end_opens_on_the_cpu(theano):
    array = pickle.dumps(W, 0)[:-1]
    state = (
        b"(dVname\nVW\nsVowner\nNsVindex\nNsVtag\nctheano.gof.utils\nscratchpad\n)\x81"
        b"sVtype\nctheano.sandbox.cuda.type\nCudaNdarrayType\n)\x81(dVbroadcastable\n(I00\nI00\ntsb"
        b"sVcontainer\nctheano.gof.link\nContainer\n)\x81(dVstrict\nI00\nsVstorage\n"
        b"(ctheano.sandbox.cuda.type\nCudaNdarray_unpickler\n(" + array + b"tRlsbs"
    )
    w = pickle.loads(b"ctheano.sandbox.cuda.var\nCudaNdarraySharedVariable\n)\x81" + state + b"b.")
    assert np.array_equal((w * 2).eval(), W * 2) and w.dtype == "float32"


def test_archives_open_and_are_written(theano):
    pkl_utils = theano.misc.pkl_utils
    with (DATA / "archive.zip").open("rb") as file:
        params = pkl_utils.load(file)
    check_parameters(params)
    params |= {"twin": graphc.shared(np.ones(1), "W"), "clash": graphc.shared(np.zeros(1), "pkl")}
    pkl_utils.dump(params, file := io.BytesIO())
    again = pkl_utils.load(file)
    check_parameters(again)
    assert (again["twin"].get_value(), again["clash"].get_value()) == (1, 0)
    file.seek(0)
    members = np.load(file)
    assert np.array_equal(members["W"], W) and members["W_2"] == 1


def test_expressions_give_what_theano_computed(stored):
    expressions = {name: y for name, y in stored["expressions"].items() if name != "deep"}
    for mode, outputs in [("FAST_COMPILE", stored["expressions"]), ("FAST_RUN", expressions)]:
        f = graphc.function(stored["inputs"], outputs, mode)
        for name, value in f(*stored["values"]).items():
            expected = stored["expected"][name]
            assert (value.dtype, value.shape) == (expected.dtype, expected.shape), name
            assert_allclose(expected, value, what=name)
    assert f.python_nodes == []


def test_a_loaded_expression_has_gradients_and_its_line(stored):
    cost = stored["expressions"]["cost"]
    gradient = graphc.function(stored["inputs"][:2], graphc.grad(cost, stored["W"]), "FAST_COMPILE")
    assert_allclose(stored["expected"]["gradient"], gradient(*stored["values"][:2]))
    assert cost.origin == ("model.py", 7)


@pytest.mark.parametrize("name", ["Scan", "Eig"])
def test_another_op_is_named_when_it_is_used(stored, mode, name):
    x = stored["inputs"][0]
    with pytest.raises(NotImplementedError, match=rf"theano\.[\w.]+\.{name}, which graphc cannot rebuild"):
        graphc.function([x], stored["lacking"][name], mode, on_unused_input="ignore")(stored["values"][0])


def test_another_op_is_named_in_a_gradient(stored):
    with pytest.raises(NotImplementedError, match=r"scan_op\.Scan"):
        graphc.grad(stored["lacking"]["Scan"].sum(), stored["W"])


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_compiled_functions_train_the_loaded_parameters(theano, is_saved_again):
    stored, (first, second, weights) = load_graphs()
    stored = pickle.loads(pickle.dumps(stored)) if is_saved_again else stored
    x, labels, _ = stored["values"]
    with graphc.change_flags(mode="FAST_COMPILE"):
        assert_allclose(stored["expected"]["softmax"], stored["predict"](x)["p"])
        assert_allclose([first, second], [stored["train"](x, labels), stored["train"](x, labels, 0.1)])
    assert_allclose(weights, stored["W"].get_value())


def test_what_else_a_model_holds_is_of_use(stored):
    x = np.array([[0.0, 1.0]])
    expected = [np.tanh(x), 1 / (1 + np.exp(-x)), np.exp(x) / np.exp(x).sum()]
    with graphc.change_flags(mode="FAST_COMPILE"):
        assert_allclose(expected, [f(graphc.tensor.constant(x)).eval() for f in stored["callables"]])
    assert stored["sparse"].get_value().toarray().tolist() == [[1, 0], [0, 1]]
    assert [(b.name, new.owner.inputs[0] is b) for b, new in stored["updates"].items()] == [("b", True)]


def test_a_load_leaves_no_names_behind(stored, theano):
    assert "theano.gof.vm" not in sys.modules and not hasattr(theano.gof, "vm")
    assert not hasattr(theano.tensor.nlinalg, "Eig")
    assert theano.tensor.elemwise.Elemwise is graphc.tensor.Elemwise
