"""Theano-PyMC's names, and what Keras, Blocks and exoplanet ask for."""

import numpy as np
import pytest
import scipy.sparse

from graphc.testing import verify_grad


def test_theano_pymc_has_its_paths_and_its_flags(run):
    done = run(
        """
        import theano, theano.tensor as T
        from theano.graph.basic import Apply, graph_inputs
        from theano.graph.op import COp, Op
        from theano.graph.params_type import Params, ParamsType
        from theano.scan import until
        from theano.scan.op import Scan

        x = T.dscalar("x")
        stack, _ = theano.scan(lambda h: (2 * h, until(h > 3)), None, x, n_steps=9)
        with theano.config.change_flags(floatX="float32"):
            print(T.scalar().dtype, theano.config.gcc__cxxflags, theano.config.gcc.cxxflags)
        print(next(graph_inputs([-x])), stack.eval({x: 1}), Params(ParamsType(n=int), n=3).n, COp().__class__)
        """,
        THEANO_FLAGS="gcc__cxxflags=-O1,mode=FAST_COMPILE",
    )
    assert done.stdout.startswith("float32 -O1 -O1\nx [2. 4. 8.] 3"), done.stderr


def test_a_package_that_needs_theano_pymc_sees_its_version(run, tmp_path):
    (folder := tmp_path / "client-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: client\nVersion: 1\nRequires-Dist: Theano-PyMC==1.1.2\n")
    (tmp_path / "client.py").write_text("import theano\nseen = theano.__version__")
    assert run("import theano, client\nprint(theano.__version__, client.seen)").stdout == "1.0.5 1.1.2\n"


def test_aesara_points_to_pytensor(run):
    assert "import graphc.pytensor" in run("import aesara").stderr


def test_only_keras_gets_the_attributes_of_h5py_as_bytes(run, tmp_path):
    (tmp_path / "keras").mkdir()
    (tmp_path / "keras/saving.py").write_text(
        "def read(file):\n    return file.attrs.get('a'), file.attrs['b'][0], file.attrs['c'].dtype.kind"
    )
    done = run("""
        import h5py, keras.saving, scipy.signal
        with h5py.File("model.h5", "w") as file:
            file.attrs.update(a="é".encode(), b=[b"layer"], c=[])
            print(keras.saving.read(file) == ("é".encode(), b"layer", "S"), repr(file.attrs["b"][0]))
        print(scipy.signal.gaussian(1, 1))
    """)
    assert done.stdout == "True 'layer'\n[1.]\n", done.stderr


def test_a_recurrent_output_is_a_slice_of_its_buffer(theano, T):
    x = T.dscalar()
    (stack, squares), _ = theano.scan(lambda h: (2 * h, h * h), None, [x, None], n_steps=2)
    assert isinstance(stack.owner.op, T.subtensor.Subtensor)
    assert stack.owner.inputs[0].eval({x: 1}).tolist() == [1, 2, 4] and stack.eval({x: 1}).tolist() == [2, 4]
    loop = squares.owner.op
    assert set(theano.gof.graph.inputs(loop.outputs)) >= set(loop.inputs)


def test_a_walk_finds_the_parameters_and_the_tags_within_a_loop(theano, T):
    weights, x = theano.shared(np.eye(2)), T.dmatrix()

    def step(row, h):
        marked = T.tanh(h.dot(weights) + row).copy()
        marked.tag.roles = ["output"]
        return marked

    states, _ = theano.scan(step, x, T.zeros(2))
    graph = theano.gof.graph
    nodes = graph.io_toposort(graph.inputs([states]), [states])
    (loop,) = [node for node in nodes if isinstance(node.op, theano.scan_module.scan_op.Scan)]
    assert weights in loop.inputs
    assert [y.tag.roles for y in graph.ancestors(loop.op.outputs) if hasattr(y.tag, "roles")] == [["output"]]


def test_functions_add_to_the_profile_that_they_are_given(theano, T):
    x, stats = T.dscalar(), theano.compile.ProfileStats(atexit_print=False, message="both")
    assert [theano.function([x], y, profile=stats)(2) for y in (x + 1, x * x)] == [3, 4]
    assert (stats.name, stats.fct_callcount) == ("both", 2)


#: What Theano's FAST_RUN gave for x = [0, 0], i = [0, 0, 1] and y = [1, 2, 4].
STORES = {"a + y": [3, 4], "y + a": [3, 4], "a + -y": [-3, -4], "a - y": [-2, -4], "a + y + y * y": [6, 20]}


@pytest.mark.parametrize("value", STORES)
def test_a_store_of_a_sum_is_an_increment_as_in_theano(theano, T, value):
    x, i, y = T.dvector(), T.lvector(), T.dvector()
    stored = T.set_subtensor(x[i], eval(value, {"a": x[i], "y": y}))
    assert (
        theano.function([x, i, y], stored, "FAST_RUN")([0, 0], [0, 0, 1], [1, 2, 4]).tolist() == STORES[value]
    )


def test_a_value_of_length_one_stretches_over_an_index_array(T):
    x, y = T.dvector(), T.dvector()
    assert T.inc_subtensor(x[[0, 2, 0]], y).eval({x: [0, 0, 0], y: [5]}).tolist() == [10, 0, 5]


def test_functions_share_a_container(theano, T):
    total, x = T.dscalars("total", "x")
    up = theano.function([x, theano.In(total, value=0, update=total + x)], [])
    down = theano.function([x, theano.In(total, value=up.container[total], update=total - x)], [])
    up(5), down(2)
    assert up.value[total] == down.container["total"].data == 3


def test_the_axis_to_sort_may_be_a_variable(T, rng):
    axis, values = T.lscalar(), rng.normal(size=(3, 4, 2))
    for number in range(-3, 3):
        np.testing.assert_array_equal(T.sort(values, axis).eval({axis: number}), np.sort(values, number))


@pytest.mark.parametrize("name", ["__lt__", "__le__", "__gt__", "__ge__"])
def test_sparse_matrices_compare(theano, name, rng):
    a, b = rng.integers(-1, 2, (2, 4, 5))
    x, y = (theano.sparse.as_sparse(scipy.sparse.csr_matrix(dense)) for dense in (a, b))
    np.testing.assert_array_equal(getattr(x, name)(y).eval().toarray(), getattr(a, name)(b))
    np.testing.assert_array_equal(getattr(x, name)(b).eval(), getattr(a, name)(b))


def test_unshared_filters_differ_at_each_position(T, rng):
    x, w = rng.normal(size=(2, 3, 4, 5)), rng.normal(size=(2, 3, 2, 3, 2, 3))

    def convolve(x, w):
        return T.nnet.conv2d(x, w, subsample=(1, 2), filter_flip=False, unshared=True)

    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 3), (2, 3))[:, :, :, ::2]
    np.testing.assert_allclose(convolve(x, w).eval(), np.einsum("bcijuv,oijcuv->boij", windows, w))
    verify_grad(convolve, [x, w], mode="FAST_COMPILE")


def test_unbroadcast_gives_the_plain_type(T):
    assert T.unbroadcast(T.as_tensor_variable([T.dscalar(), T.dscalar()]), 0).type == T.dvector
