"""What a function for a GPU holds, transfers and gives."""

import pickle

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.backends import cuda
from graphc.compile import FAST_COMPILE, FAST_RUN
from graphc.tensor.signal.pool import DownsampleFactorMaxGradGrad, pool_2d

HOST = FAST_RUN.excluding("gpuarray")


def classes(function):
    return [type(node.op) for node in function.maker.fgraph.toposort()]


def test_the_gradient_of_a_pooling_gradient_is_substituted(gpu, rng):
    a, value = T.dtensor4(), rng.normal(size=(2, 3, 6, 7))
    y = graphc.Lop(graphc.grad((pool_2d(a, (2, 2), True) ** 2).sum(), a), a, a)
    on_gpu, on_host = graphc.function([a], y), graphc.function([a], y, HOST)
    assert {cuda.GpuPool, cuda.GpuMaxPoolGrad, cuda.GpuDownsampleFactorMaxGradGrad} <= set(classes(on_gpu))
    assert DownsampleFactorMaxGradGrad not in classes(on_gpu)
    assert DownsampleFactorMaxGradGrad in classes(on_host)
    assert not any(issubclass(cls, cuda.GpuOp) for cls in classes(on_host))
    np.testing.assert_array_equal(on_gpu(value), on_host(value))


def test_the_tag_chooses_the_gpu_and_the_users_graph_stays():
    x = T.fvector()
    y = T.exp(x) + 1
    with graphc.change_flags({"cuda.emulate": True}):
        f = graphc.function([x], y, FAST_RUN.including("gpuarray"))
        assert classes(f) == [cuda.GpuFromHost, cuda.GpuElemwise, cuda.HostFromGpu]
        assert "GC_GLOBAL" in f.c_source()
        assert "GC_GLOBAL" not in graphc.function([x], y).c_source()
    assert y.owner.inputs[0].owner.inputs == [x]
    assert f([0, 0]).tolist() == [2, 2]
    with pytest.raises(ValueError, match="NumPy cannot include 'gpuarray'"):
        graphc.function([x], y, FAST_COMPILE.including("gpuarray"))


def test_shape_arithmetic_stays_on_the_host(gpu):
    x = T.fmatrix()
    f = graphc.function([x], (2 * x).reshape((x.shape[0] * x.shape[1],)))
    assert classes(f).count(cuda.GpuFromHost) == classes(f).count(cuda.HostFromGpu) == 1
    before = gpu.statistics.downloads
    assert f([[1, 2], [3, 4]]).tolist() == [2, 4, 6, 8]
    assert gpu.statistics.downloads == before + 1


def test_a_step_transfers_only_its_batch_and_its_loss_and_is_replayed(gpu, rng):
    def train(mode):
        w = graphc.shared(np.linspace(-1, 1, 15).reshape(5, 3))
        x, labels = T.dmatrix(), T.lvector()
        loss = T.nnet.categorical_crossentropy(T.nnet.softmax(x @ w), labels).mean()
        return w, graphc.function([x, labels], loss, mode, [(w, w - graphc.grad(loss, w))])

    (w, step), (host_w, host_step) = train(None), train(FAST_COMPILE)
    for number in range(7):
        batch, before = (rng.normal(size=(8, 5)), rng.integers(3, size=8)), vars(gpu.statistics).copy()
        np.testing.assert_allclose(step(*batch), host_step(*batch), 1e-12)
        done = {name: count - before[name] for name, count in vars(gpu.statistics).items()}
        if number:
            assert (done["uploaded_bytes"], done["downloaded_bytes"]) == (8 * 5 * 8 + 8 * 8, 8)
            assert done["replays"] == 1
    np.testing.assert_allclose(w.get_value(), host_w.get_value(), 1e-12)


def test_new_shapes_and_new_extents_are_not_replayed_wrongly(gpu):
    x, n = T.dvector(), T.lscalar()
    f, g = graphc.function([x, n], x[:n].sum()), graphc.function([x], x[x > 0])
    for length, count in [(5, 2), (5, 2), (5, 2), (5, 4), (9, 4), (5, 2), (0, 0), (0, 0), (0, 0)]:
        value = np.arange(length) - count + 0.0
        assert f(value, count) == value[:count].sum()
        assert g(value).tolist() == value[value > 0].tolist()


@pytest.mark.parametrize("good_calls", [0, 1, 3])
def test_a_bad_index_is_an_error_that_changes_nothing(gpu, good_calls):
    table, calls, i = graphc.shared(np.zeros(4)), graphc.shared(0.0), T.lvector()
    f = graphc.function([i], table[i], updates=[(table, T.inc_subtensor(table[i], 1)), (calls, calls + 1)])
    for _ in range(good_calls):
        f([1, 1])
    with pytest.raises(IndexError, match="9"):
        f([1, 9])
    assert f([1, 0]).tolist() == [2 * good_calls, 0]
    assert table.get_value().tolist() == [1, 2 * good_calls + 1, 0, 0]
    assert calls.get_value() == good_calls + 1


def test_host_and_gpu_functions_share_a_variable(gpu):
    v = graphc.shared(np.ones(3))
    doubles, adds = (
        graphc.function([], updates=[(v, v * 2)]),
        graphc.function([], [], HOST, [(v, T.inc_subtensor(v[[0]], 1))]),
    )
    expected = np.ones(3)
    for _ in range(4):
        doubles(), doubles(), adds(), doubles()
        expected = (4 * expected + [1, 0, 0]) * 2
        np.testing.assert_array_equal(v.get_value(), expected)
    np.testing.assert_array_equal(graphc.function([], v + 0, FAST_COMPILE)(), expected)
    assert type(pickle.loads(pickle.dumps(v)).get_value(return_internal_type=True)) is np.ndarray
    v.set_value([1.0])
    doubles()
    assert v.get_value().tolist() == [2]


def test_device_arrays_go_in_and_out_and_are_never_overwritten(gpu):
    x = T.fvector()
    f = graphc.function([x], cuda.gpu_from_host(x + 1))
    held = [cuda.to_gpu(np.zeros(3, "float32"))]
    before = gpu.statistics.downloads + gpu.statistics.uploads
    for _ in range(8):
        held.append(f(held[-1]))
    assert gpu.statistics.downloads + gpu.statistics.uploads == before
    assert [array.get().tolist() for array in held] == [[k] * 3 for k in range(9)]
    assert held[1].__cuda_array_interface__["shape"] == (3,)
    with pytest.raises(TypeError, match="very type"):
        f(cuda.to_gpu(np.zeros(3)))

    v = graphc.shared(held[2])
    step, kept = graphc.function([], updates=[(v, v * 2)]), []
    for _ in range(6):
        step()
        kept.append(v.get_value(borrow=True, return_internal_type=True))
    assert [array.get()[0] for array in [held[2], *kept]] == [2, 4, 8, 16, 32, 64, 128]


def test_another_librarys_device_array_is_an_input(gpu):
    ours = cuda.to_gpu(np.arange(3.0))
    theirs = type("Theirs", (), {"__cuda_array_interface__": ours.__cuda_array_interface__})()
    x = T.dvector()
    assert graphc.function([x], x * 2)(theirs).tolist() == [0, 2, 4]


def test_an_op_without_a_cuda_form_runs_on_the_host_or_is_refused(gpu):
    x = T.dvector()
    y = T.sort(x * 2) + 1
    f = graphc.function([x], y)
    assert classes(f).count(cuda.HostFromGpu) == 2
    assert [f([3, k, 2]).tolist() for k in (0, 1, 4)] == [[1, 5, 7], [3, 5, 7], [5, 7, 9]]
    with graphc.change_flags(assert_no_cpu_op="warn"), pytest.warns(UserWarning, match="no CUDA form"):
        graphc.function([x], y)
    with graphc.change_flags(assert_no_cpu_op="raise"):
        graphc.function([x], (x * x.shape[0]).cumsum())
        with pytest.raises(AssertionError, match=r"(?s)no CUDA form.*T.sort\(x \* 2\)"):
            graphc.function([x], y)
        with pytest.raises(AssertionError, match="no CUDA form"):
            graphc.function([x], graphc.scan(lambda h: T.sort(-h), outputs_info=[x], n_steps=3)[0])


def test_a_loop_keeps_its_state_on_the_device(gpu, rng):
    w, h, xs = T.dmatrix(), T.dmatrix(), T.dtensor3()
    last = graphc.scan(lambda x, h: T.tanh(x + h @ w), [xs], [h])[0][-1]
    values = rng.normal(size=(4, 4)), rng.normal(size=(3, 4)), rng.normal(size=(6, 3, 4))
    f, expected = graphc.function([w, h, xs], last), values[1]
    for x in values[2]:
        expected = np.tanh(x + expected @ values[0])
    before = gpu.statistics.downloads
    for _ in range(3):
        np.testing.assert_allclose(f(*values), expected, 1e-12)
    assert gpu.statistics.downloads == before + 3


def test_random_streams_give_the_hosts_numbers(gpu):
    draws = []
    for mode in None, HOST:
        f = graphc.function([], T.shared_randomstreams.RandomStreams(5).uniform((70,)), mode)
        draws.append([f() for _ in range(4)])
    np.testing.assert_array_equal(*draws)


def test_running_out_of_memory_is_an_error(gpu):
    n = T.lscalar()
    f = graphc.function([n], T.arange(n) * 2)
    with pytest.raises(MemoryError, match="on the GPU"):
        f(2**42)
    assert f(2).tolist() == [0, 2]


def test_a_missing_gpu_is_an_error_and_no_fall_back():
    x = T.dvector()
    with graphc.change_flags(device="cuda99"), pytest.raises(cuda.GpuError, match=r"cuda\.emulate"):
        graphc.function([x], x + 1)


def test_the_profile_times_kernels(gpu):
    x = T.dmatrix()
    f = graphc.function([x], T.tanh(x @ x), profile=True)
    f(np.eye(3))
    assert len([step for step in f.profile.steps if step.seconds > 0]) == 2
    f.profile.call_count = 0
