"""graphc's own model files: what they keep, and what a bad one does."""

import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import graphc
import graphc.tensor as T
from graphc import ModelFileError, load, save, sparse
from graphc.graph.traversal import toposort
from graphc.ops.control.agreement import agreeing
from graphc.printing import Print

NUMPY = "FAST_COMPILE"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.graphc"


def again(path, inputs, outputs, updates=None):
    save(path, inputs, outputs, updates)
    return load(path)


def test_names_types_and_values_come_back(path):
    x = T.TensorType("float32", shape=(None, 3))("größe\n\ud800")
    w = graphc.shared(
        np.asfortranarray(np.arange(6, dtype="float32").reshape(3, 2)), "w", strict=True, borrow=True
    )
    b = graphc.shared(np.ones((1, 2), "float16"), "b", broadcastable=(True, False))
    y = T.dot(x, w) + b
    y.name = "y"
    model = again(path, [x], y)
    before, after = [x, y, w, b], model.inputs + model.outputs + model.parameters
    assert [(v.name, v.type) for v in after] == [(v.name, v.type) for v in before]
    assert model.parameters[0].container.strict and not model.parameters[1].container.strict
    for batch in (1, 5):
        values = np.ones((batch, 3), "float32")
        np.testing.assert_array_equal(model.function(mode=NUMPY)(values)[0], values @ w.get_value() + 1)


def test_a_loaded_model_is_differentiated_extended_and_trained(path, mode):
    x, w = T.dvector("x"), graphc.shared(0.0, "w")
    sums, _ = graphc.scan(lambda v, total: total + w * v, x, T.constant(0.0, dtype="float64"))
    model = again(path, [x], sums[-1])
    (weight,) = model.parameters
    cost = (model.outputs[0] - 6) ** 2
    step = graphc.function(model.inputs, cost, mode, {weight: weight - 0.05 * graphc.grad(cost, weight)})
    for _ in range(20):
        step([1.0, 2.0])
    assert weight.get_value() == pytest.approx(2) and w.get_value() == 0


def test_updates_and_random_state_carry_on(path):
    streams, total = T.shared_randomstreams.RandomStreams(7), graphc.shared(np.zeros(2), "total")
    rows, updates = graphc.scan(lambda: streams.normal((2,), dtype="float64"), n_steps=3)
    outputs = [rows, streams.uniform((4,)), total]
    updates[total] = total + rows[0]
    original = graphc.function([], outputs, NUMPY, updates)
    first = original()
    model = again(path, [], outputs, updates)
    loaded = model.function(mode=NUMPY)
    for _ in range(2):
        for got, expected, earlier in zip(loaded(), original(), first):
            np.testing.assert_array_equal(got, expected)
            assert not np.array_equal(got, earlier)


def test_clones_of_a_shared_variable_stay_tied(path):
    average = graphc.shared(1.0, "average")
    clone = average.clone()
    clone.default_update = average * 2
    f = again(path, [], average + 0 * clone).function(mode=NUMPY)
    assert [f(), f(), f()] == [[1], [2], [4]]


def test_sparse_inputs_constants_and_parameters(path):
    eye = scipy.sparse.eye(3, format="csr")
    x, w = sparse.csr_matrix("x", "float64"), graphc.shared(2 * eye, "w")
    y = sparse.dense_from_sparse(x + w + sparse.as_sparse_variable(eye.tocsc()))
    np.testing.assert_array_equal(again(path, [x], y).function(mode=NUMPY)(eye)[0], 4 * np.eye(3))


def test_a_model_may_start_in_the_middle_of_a_graph(path):
    x = T.dmatrix("x")
    sign, logarithm = T.nlinalg.slogdet(x)
    model = again(path, [x, sign], [sign * logarithm, sign, T.constant(3)])
    assert model.function(mode=NUMPY)([[np.e]], 5) == [5, 5, 3]


def test_types_survive_a_replacement_that_knows_more_or_less(path):
    n, x = T.lscalar("n"), T.dvector("x")
    fixed = x.reshape((n,))
    outputs = graphc.clone([T.ones((n,)), fixed], {n: T.constant(1, dtype="int64")})
    assert [y.type.shape for y in again(path, [x], outputs).outputs] == [(None,), (None,)]


def test_overridden_derivatives_are_kept(path):
    a, b, w = *T.dscalars("a", "b"), graphc.shared(3.0)
    op = graphc.OpFromGraph(
        [a, b],
        [a * b * w],
        grad_overrides=[lambda inputs, grads: 100 * grads[0], "default"],
        rop_overrides=lambda inputs, points: [points[0] - points[1]],
    )
    model = again(path, [a, b], op(a, b))
    (y,), one = model.outputs, T.constant(1.0, dtype="float64")
    derivatives = [
        *graphc.grad(y, model.inputs + model.parameters),
        graphc.Rop(y, model.inputs, [5 * one, one]),
    ]
    assert graphc.function(model.inputs, derivatives, NUMPY, on_unused_input="ignore")(2, 7) == [
        100,
        6,
        14,
        4,
    ]


def test_printing_asserting_and_infinite_bounds(path, capsys):
    x = T.dvector("x")
    y = T.opt.Assert("{positive}")(
        Print("x", ["max"])(graphc.gradient.grad_clip(x, -np.inf, 1)), T.all(x > 0)
    )
    f = again(path, [x], y).function(mode=NUMPY)
    f([1, 2])
    assert capsys.readouterr().out == "x max = 2.0\n"
    with pytest.raises(AssertionError, match=r"\{positive\}"):
        f([-1])


def test_a_deep_graph(path):
    y = x = T.dscalar()
    for _ in range(3000):
        y = T.sin(y)
    assert len(toposort(again(path, [x], y).outputs)) == 3000


def test_floatx_does_not_matter_and_saving_again_gives_the_same_bytes(path, tmp_path):
    with graphc.change_flags(floatX="float32"):
        x, n = T.matrix("x"), T.ivector("n")
        save(path, [x, n], [T.nnet.softmax(x * 0.1).reshape((-1,)).mean(), n / 3, T.exp(n)])
    with graphc.change_flags(floatX="float64"):
        load(path).save(tmp_path / "second")
    assert path.read_bytes() == (tmp_path / "second").read_bytes()


def test_what_a_file_cannot_hold_is_named_and_the_earlier_file_stays(path):
    class Mine(type(T.dot(T.dvector(), T.dvector()).owner.op)):
        pass

    path.write_bytes(b"earlier")
    x = T.dvector("x")
    inside, _ = graphc.scan(lambda v: Mine()(x, x) * v, x)
    with pytest.raises(NotImplementedError, match="Cannot save Mine: it is not built in"):
        save(path, [x], inside)
    with pytest.raises(NotImplementedError, match="Cannot save table, of the type Generic"):
        save(path, [], graphc.shared({}, "table"))
    assert path.read_bytes() == b"earlier" and os.listdir(path.parent) == [path.name]


def test_a_kill_while_saving_leaves_the_earlier_file(path):
    save(path, [], graphc.shared(1.0))
    code = """if True:
        import os, sys, numpy, graphc
        numpy.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), 9)
        graphc.save(sys.argv[1], [], graphc.shared(2.0))"""
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == (9 if os.name == "nt" else -9)
    assert load(path).parameters[0].get_value() == 1


@pytest.fixture
def members(path):
    """Those of a small model, with the JSON parsed."""
    x, w = T.dmatrix("x"), graphc.shared(np.arange(4.0), "w")
    save(path, [x], T.cumsum(agreeing(x, [x.shape[1]], [w.shape[0]], "{} {}") * w, axis=1))
    with zipfile.ZipFile(path) as archive:
        found = {name: archive.read(name) for name in archive.namelist()}
    return found | {"graph.json": json.loads(found["graph.json"])}


def zipped(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data if isinstance(data, bytes) else json.dumps(data))
    return path


def npy(array, **header):
    stream = io.BytesIO()
    if not header:
        np.save(stream, array)
        return stream.getvalue()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False} | header)
    return stream.getvalue() + array.tobytes()


def test_a_file_may_be_zipped_anew_and_come_from_a_big_endian_machine(path, members):
    members["arrays/0.npy"] = npy(np.arange(4, dtype=">f8"))
    f = load(zipped(path, members, zipfile.ZIP_DEFLATED)).function(mode=NUMPY)
    assert f(np.ones((1, 4)))[0].tolist() == [[0, 1, 3, 6]]


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("The file was unpickled.",)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (npy(np.zeros(4), shape=(10**12,)), "declares 8,000,000,000,000 bytes.*holds 32"),
        (npy(np.zeros(4), shape=(3,)), "declares 24 bytes"),
        (npy(np.zeros(4), shape=(-2, -2)), "negative"),
        (npy(np.array([Bomb()])), "dtype object, not plain numbers"),
        (npy(np.zeros(4, "float32")), "dtype float64"),
        (npy(np.zeros((2, 2))), "Wrong number of dimensions"),
        (npy(np.full(4, 2, "uint8"), shape=(4,), descr="|b1"), "neither 0 nor 1"),
        (b"", "arrays/0.npy is corrupt"),
        (None, "no member arrays/0.npy"),
    ],
    ids=range(9),
)
def test_a_bad_array_is_named(path, members, array, message):
    members = {name: data for name, data in (members | {"arrays/0.npy": array}).items() if data is not None}
    with pytest.raises(ModelFileError, match=message):
        load(zipped(path, members))


def op(graph, name):
    return next(op for op in graph["ops"] if op["op"] == name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: g.update(version=2, anything="new"), "version 2, which is newer.*Upgrade graphc"),
        (lambda g: g.update(version="1"), "expected a format version"),
        (lambda g: g.pop("format"), "no graphc model"),
        (lambda g: op(g, "Cumulative").update(op="os.system"), "no Op 'os.system'.*later release"),
        (lambda g: op(g, "Cumulative").update(exclusive=True), "'exclusive' is unknown"),
        (lambda g: op(g, "Cumulative").update(mode="recurrence"), "mode: expected one of add, mul"),
        (lambda g: op(g, "Cumulative").update(axis=2), "cannot take these 1 operands"),
        (lambda g: op(g, "Cumulative").update(axis="0); abort("), "axis: expected an integer"),
        (lambda g: op(g, "Elemwise").update(function="abort"), "a known elementwise function"),
        (lambda g: op(g, "Agreement").update(message="{0.__class__}"), "up to two {}"),
        (lambda g: g["nodes"][0].update(inputs=[5]), "an earlier variable"),
        (lambda g: g["nodes"][-1]["outputs"][0]["type"].update(dtype="int8"), r"where TensorType\(int8"),
        (lambda g: g["inputs"][0]["type"].update(shape=[1] * 65), "from 0 to 64 entries"),
        (lambda g: g.update(updates=[[0, 0]]), "Only a shared variable can be updated"),
    ],
)
def test_a_bad_graph_is_named(path, members, change, message):
    change(members["graph.json"])
    with pytest.raises(ModelFileError, match=f"Cannot load .*model.graphc: .*{message}"):
        load(zipped(path, members))


def test_an_extent_that_a_file_only_claims_is_checked_when_it_runs(path, members):
    members["graph.json"]["nodes"][-1]["outputs"][0]["type"]["shape"] = [1000, None]
    with pytest.raises(ValueError, match="declared to be"):
        load(zipped(path, members)).function(mode="FAST_RUN")(np.ones((1, 4)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data.replace(np.float64(3).tobytes(), np.float64(4).tobytes()), "corrupt.*CRC"),
        (lambda data: pickle.dumps(Bomb()), "it is a pickle"),
        (lambda data: b"\x08\x07\x12\x07pytorch", "ends in .onnx"),
    ],
)
def test_a_damaged_file_is_named(path, members, change, message):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ModelFileError, match=message):
        load(path)


def test_a_zip_that_declares_or_expands_to_too_much_is_refused(path, members):
    data = bytearray(path.read_bytes())
    size = data.rindex(b"PK\x01\x02") + 24
    data[size : size + 4] = (2**31).to_bytes(4, "little")
    path.write_bytes(data)
    with pytest.raises(ModelFileError, match=r"declares 2,147,\d+,\d+ bytes of data, but holds only"):
        load(path)
    with pytest.raises(ModelFileError, match="compressed to"):
        load(zipped(path, members | {"arrays/0.npy": npy(np.zeros(3 << 20))}, zipfile.ZIP_DEFLATED))
    with pytest.raises(ModelFileError, match=r"graph\.json is corrupt"):
        load(zipped(path, {"graph.json": b"[" * 100_000}))


def test_names_in_a_file_never_reach_the_c(path):
    name = "*/ abort(); /*"
    x, w = T.dvector(name), graphc.shared(2.0, name)
    y, _ = graphc.scan(lambda v: T.opt.Assert(name)(v * w, v > 0), x, name=name)
    f = again(path, [x], y).function(mode="FAST_RUN")
    assert f([1.0])[0] == 2 and "abort" not in f.c_source()


@pytest.mark.skipif(sys.platform != "linux", reason="Its caps on memory and time are Linux's.")
def test_2000_mutated_files_give_clean_errors_or_models_under_caps():
    command = [sys.executable, "-m", "tests.formats.mutation", "2000"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    assert (
        outcomes["loaded"] + outcomes["refused"] == 2000
        and min(outcomes["loaded"], outcomes["refused"]) > 200
    )


def test_importing_graphc_imports_no_format():
    code = "import sys, graphc; print([name for name in sys.modules if name.startswith('graphc.formats.')])"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == "['graphc.formats.model']"
