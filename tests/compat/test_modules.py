import importlib
import pickle
import re
from pathlib import Path

import pytest

import graphc
from graphc.compat.modules import MODULES
from graphc.compat.removed import REMOVED

ROOT = Path(__file__).parent.parent.parent
#: The names that Lasagne, Keras, PyMC3 and Theano's tutorials use.
NAMES = (ROOT / "tests/data/theano_names.txt").read_text().split()


def test_every_name_that_real_programs_use_resolves(theano):
    for name in NAMES:
        parent, _, last = name.rpartition(".")
        found = importlib.import_module(parent) if parent in MODULES else eval(parent, {"theano": theano})
        assert hasattr(found, last), name


def test_every_path_imports_with_a_star(theano):
    for path in MODULES:
        exec(f"from {path} import *", names := {})
        assert names["theano"] is theano and "type" not in names


def test_a_function_keeps_the_name_that_it_shares_with_a_module(theano):
    exec("import theano.tensor.var, theano.tensor.sort, theano.compile.function, theano.scan_module.scan")
    assert theano.tensor.var is graphc.tensor.var and callable(theano.tensor.sort)
    assert theano.compile.function is theano.function and theano.scan_module.scan is theano.scan


def test_probes_for_the_old_gpu_back_ends_answer_no(theano):
    for backend in (theano.gpuarray, theano.sandbox.gpuarray, theano.sandbox.cuda):
        assert not (backend.pygpu_activated or backend.cuda_enabled or backend.cuda_available)
        assert not (backend.dnn.dnn_present() or backend.dnn.dnn_available())


@pytest.mark.parametrize(
    ("source", "error", "nearest"),
    [
        ("theano.tensor.nnet.sofmax", AttributeError, "theano.tensor.nnet.softmax"),
        ("theano.tensor.sigmoid", AttributeError, "theano.tensor.nnet.sigmoid"),
        ("from theano.tensor.signal.pool import pool2d", ImportError, "theano.tensor.signal.pool.pool_2d"),
        ("import theano.tensor.signals", ModuleNotFoundError, "theano.tensor.signal"),
        ("from theano.sandbox.cuda.dnn import dnn_conv", ImportError, "theano."),
    ],
)
def test_a_missing_name_names_the_nearest(theano, source, error, nearest):
    with pytest.raises(error, match=f"nearest that graphc has is {re.escape(nearest)}") as caught:
        exec(source, {"theano": theano})
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_manual_lists_every_restored_name():
    page = (ROOT / "docs/theano.md").read_text(encoding="utf-8")
    names = [name for module, lost in REMOVED.items() if module != "collections" for name in lost]
    assert [name for name in names if f"`{name}`" not in page] == []
