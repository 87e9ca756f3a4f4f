"""Results of Theano 1.0.5 that real programs rely on, each through the alias."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest


def raises(error, call, *arguments, **options):
    with pytest.raises(error):
        call(*arguments, **options)


@pytest.fixture
def v(T):
    return SimpleNamespace(f=T.fvector(), d=T.dvector(), i=T.ivector(), m=T.dmatrix(), s=T.dscalar())


@pytest.fixture
def single(theano):
    return lambda: theano.change_flags(floatX="float32")


@pytest.fixture
def at(theano, mode):
    """`at(y, x, value)` is `y` for that value of `x`, as lists. It also makes `mode` the default."""

    def at(y, *pairs):
        return theano.function(list(pairs[::2]), y)(*pairs[1::2]).tolist()

    with theano.change_flags(mode=mode):
        yield at


def dtypes(*variables):
    return " ".join(x.dtype for x in variables)


def test_numbers_beside_unsigned_integers_are_signed(T, at):
    pixels = T.vector(dtype="uint8")
    assert at(pixels - 128, pixels, [0, 255]) == [-128, 127] and (pixels + 1).dtype == "int16"


def test_numpy_scalars_keep_their_dtype(v, single):
    with single():
        assert dtypes(v.f * 0.1, v.f * np.float64(0.1)) == "float32 float64"


def test_promotion(T, v):
    assert dtypes(v.f * 2, v.f * v.i, v.f / v.f.shape[0]) == "float32 float64 float64"
    assert dtypes(v.f + T.alloc(0.0, 2), T.zeros((2,)), T.arange(3)) == "float32 float64 int64"


def test_integer_arithmetic(T, v, at, single):
    assert at(T.stack(v.i // 2, v.i % 2), v.i, [-7]) == [[-4], [1]] and (v.i / v.i).dtype == "float64"
    with single():
        assert dtypes(v.i / v.i, T.exp(v.i), v.i.mean()) == "float32 float64 float64"


def test_sums(v, at):
    assert dtypes((v.i > 0).sum(), v.i.sum(), v.i.cumsum(), v.f.sum()) == "int64 int64 int32 float32"
    assert at(v.f.sum(), v.f, [1e8, 1, -1e8]) == 1


def test_comparisons(v):
    b = v.f > 0
    assert dtypes(b, (1 - b) * v.f, b * v.f, b.mean()) == "bool float32 float32 float64"
    raises(TypeError, lambda: b - b)
    raises(TypeError, lambda: -b)


def test_rounding(T, v, at):
    assert at(T.round(v.d), v.d, [0.5, 1.5, 2.5]) == [0, 2, 2]


def test_arguments_widen_but_do_not_narrow(theano, T, v, at, single):
    assert at(v.d, v.d, np.ones(1, "float32")) == [1] and at(v.f, v.f, [0.5, 1]) == [0.5, 1]
    s = T.fscalar()
    for x, value in [(v.f, np.ones(1)), (v.i, np.ones(1, "int64")), (v.f, [0.1]), (s, 0.1)]:
        raises(TypeError, at, x, x, value)
    with single():
        assert at(s, s, 0.1) == np.float32(0.1)
    raises(TypeError, theano.shared(np.ones(1, "float32")).set_value, np.ones(1))
    assert theano.function([v.i], v.i, allow_input_downcast=True)([1.5]) == [1]


def test_the_forms_of_results(theano, v, at):
    result = theano.function([v.s], v.s)(1)
    assert type(result) is np.ndarray and result.shape == ()
    assert theano.function([v.s], (v.s,))(1) == [1] and theano.function([], None)() == []
    assert not np.shares_memory(theano.function([v.d], v.d)(given := np.ones(2)), given)


def test_shared_values(theano, single):
    with single():
        assert dtypes(theano.shared(0), theano.shared(0.0)) == "int64 float64"
    assert type(theano.shared(0).get_value()) is np.ndarray
    array = np.ones(2)
    assert theano.shared(array).get_value(borrow=True) is not array
    w = theano.shared(array, borrow=True)
    assert w.get_value(borrow=True) is array
    w.set_value(np.ones(3))
    assert w.get_value().shape == (3,)


def test_which_extents_of_1_broadcast(theano, T, v, at):
    draw = theano.sandbox.rng_mrg.MRG_RandomStreams().uniform((1, 3))
    for x in [
        T.constant(np.ones((1, 3))),
        T.zeros((1, 3)),
        v.m.reshape((1, -1)),
        v.m.sum(0, keepdims=True),
        draw,
    ]:
        assert x.broadcastable == (True, False)
    for x in [theano.shared(np.ones((1, 3))), v.m[:1], v.m.squeeze()]:
        assert x.broadcastable == (False, False)
    other = T.dmatrix()
    raises(ValueError, at, v.m + other, v.m, np.ones((1, 2)), other, np.ones((3, 2)))


def test_updates(theano, T, at):
    a, b = theano.shared(np.float32(1)), theano.shared(np.float32(2))
    assert theano.function([], a, updates=[(a, b), (b, a)])() == 1 and (a.get_value(), b.get_value()) == (
        2,
        1,
    )
    raises(ValueError, theano.function, [], updates=[(a, b), (a, a)])
    for dtype in ("float64", "int8"):
        raises(TypeError, theano.function, [], updates=[(a, T.cast(b, dtype))])
    theano.function([], updates=[(a, 0)])()
    assert a.get_value() == 0


def test_default_updates(theano, at):
    w = theano.shared(0.0)
    assert not hasattr(w, "default_update")
    w.default_update = w + 1
    (0 * w).eval()
    theano.function([], w, no_default_updates=True)()
    assert w.get_value() == 1


def test_a_clone_shares_its_storage(theano, at):
    w = theano.shared(0.0)
    twin = theano.clone(w, share_inputs=False)
    twin.default_update = twin + 1
    twin.eval()
    assert twin is not w and w.get_value() == 1 and not hasattr(w, "default_update")


def test_inputs_and_givens(theano, v, at):
    half, w = v.s / 2, theano.shared(np.zeros(1))
    assert at(half + 1, half, 5) == 6
    raises(TypeError, theano.function, [w], w)
    theano.function([], updates=[(w, w + v.d)], givens={v.d: np.array([3.0])})()
    assert w.get_value() == 3


def test_error_classes(theano, v):
    assert theano.compile.UnusedInputError.__bases__ == theano.gof.MissingInputError.__bases__ == (Exception,)
    assert issubclass(theano.gradient.DisconnectedInputError, ValueError)
    assert issubclass(theano.gradient.NullTypeGradError, TypeError)
    f = theano.function([v.d], v.d)
    for call in [lambda: theano.grad(v.d, v.d), lambda: f([[1.0]]), f, lambda: f([1.0], [1.0])]:
        raises(TypeError, call)


def test_identity_and_truth(T, v):
    assert v.d == v.d and v.d + 1 != v.d + 1 and len({v.d, v.d, v.d + 0}) == 2 and v.d and T.eq(v.d, 0)
    for convert, x in [(bool, v.d > 0), (len, v.d), (float, v.s)]:
        raises(TypeError, convert, x)


def test_iteration(T, v):
    assert [len(list(x)) for x in (v.m.shape, v.m.shape[1:], T.constant([1, 2]), T.stack([v.s, v.s]))] == [
        2,
        1,
        2,
        2,
    ]
    raises(ValueError, list, v.d)
    raises(ValueError, v.d.reshape, v.i)


def test_numpy_gives_way(T, v):
    for x in [np.ones(2) * v.d, np.float32(2) * v.d, np.exp(v.d), np.sqrt(v.s), np.prod([v.m.shape[0], 2])]:
        assert isinstance(x, T.TensorVariable)


def test_attributes(theano, T, v):
    v.d._keras_shape = (None,)
    assert pickle.loads(pickle.dumps(v.d))._keras_shape == (None,) and not hasattr(v.d + 1, "_keras_shape")
    assert (
        type(v.d.dtype) is str and not hasattr(v.d, "get_value") and not hasattr(T.constant(1), "get_value")
    )
    assert not any(isinstance(x, T.TensorVariable) for x in (theano.shared(1), T.constant(1)))


def test_doing_nothing_returns_the_same_object(T, v):
    assert T.cast(v.d, "float64") is T.as_tensor_variable(v.d) is T.unbroadcast(v.d, 0) is v.d


def test_loose_arguments(T, v, at):
    assert at(T.zeros((2, 3, 4, 5)).flatten(2).shape) == [2, 60] and at(T.zeros(3)) == [0] * 3
    assert at(T.stack(T.add(v.s, v.s, v.s), T.sum([v.s, v.s])), v.s, 1) == [3, 2]
    assert at(T.sum(T.dot(v.s, v.m), axis=()), v.s, 2, v.m, [[1, 2]]) == [[2, 4]]


def test_network_functions(T, v, at):
    assert at(T.nnet.softmax(v.d), v.d, [0, 0]) == [[0.5, 0.5]]
    assert at(T.nnet.categorical_crossentropy(v.m, v.i), v.m, [[0.5, 1]], v.i, [1]) == [0]
    assert at(T.nnet.hard_sigmoid(v.s), v.s, 1) == pytest.approx(0.7)


def test_gradients_at_kinks(T, v, at):
    s = v.s
    costs = [
        T.maximum(s, 0),
        T.minimum(s, 0),
        T.clip(s, 0, 1),
        T.nnet.relu(s),
        abs(s),
        T.cast(s, "int32") * 1.5,
    ]
    assert at(T.stack([T.grad(cost, s) for cost in costs]), s, 0) == [1, 1, 1, 0.5, 0, 0]
    assert at(T.grad(v.d.max(), v.d), v.d, [2, 1, 2]) == [0.5, 0, 0.5]
    assert T.grad((v.f * v.d).sum(), v.f).dtype == "float64"


def test_the_branch_not_taken_does_not_poison_a_gradient(theano, T, v):
    for branch, point in [(T.sqrt(v.s), -1), (v.s * T.log(v.s), 0)]:
        assert theano.function([v.s], T.grad(T.switch(v.s > 0, branch, 0), v.s), "FAST_RUN")(point) == 0


def test_writing_to_a_subtensor(T, v, at):
    assert at(T.inc_subtensor(v.d[[0, 0]], 1), v.d, [0]) == [2]
    assert at(T.set_subtensor(v.d[[0, 0]], [1, 2]), v.d, [0]) == [2]
    assert at(T.set_subtensor(v.m[0][1], 5), v.m, [[1, 2], [3, 4]]) == [1, 5]
    assert T.set_subtensor(v.f[0], v.s).dtype == "float32"


def test_what_scan_returns(theano, T, v, at):
    sums, updates = theano.scan(lambda a, b, h: [h + a + b], [v.d, v.d[1:]], [T.zeros(())])
    assert isinstance(updates, theano.OrderedUpdates) and at(sums, v.d, [1, 2, 3]) == [3, 8]


def test_the_order_of_scan(theano, T, v, at):
    backwards, _ = theano.scan(lambda a, h: h * 10 + a, v.d, T.zeros(()), go_backwards=True)
    assert at(backwards, v.d, [1, 2, 3]) == [3, 32, 321]
    tapped, _ = theano.scan(
        lambda old, new: old * 10 + new, None, [{"initial": v.d, "taps": [-2, -1]}], n_steps=1
    )
    assert at(tapped, v.d, [1, 2]) == [12]
    stopped, _ = theano.scan(lambda a: (a, theano.scan_module.until(a > 1)), v.d)
    assert at(stopped, v.d, [1, 2, 3]) == [1, 2]


def test_the_checks_of_scan(theano, T, v, at):
    raises(ValueError, theano.scan, lambda a, h: h + a, v.d, np.int8(0))
    rows, _ = theano.scan(lambda a, h: h + a, v.m, T.zeros((1,)))
    assert at(rows, v.m, [[1], [2]]) == [[1], [3]]
    w = theano.shared(0.0)
    raises(theano.gof.MissingInputError, theano.scan, lambda a: a + w, v.d, strict=True)
    counted, updates = theano.scan(lambda: (w + 0, {w: w + 1}), n_steps=2)
    assert at(counted) == [0, 1] and w.get_value() == 0
    theano.function([], updates=updates)()
    assert w.get_value() == 2


def test_draws(theano, at):
    streams = theano.sandbox.rng_mrg.MRG_RandomStreams(1)
    u = streams.uniform((2,))
    f = theano.function([], [u, u - u])
    (first, zeros), (second, _) = f(), f()
    streams.seed(1)
    assert not zeros.any() and (first != second).all() and (f()[0] == first).all()
    assert dtypes(streams.binomial((2,)), streams.normal((2,)), u) == "int64 float64 float64"


def test_draws_and_gradients(theano, T, v, at):
    streams, d = theano.sandbox.rng_mrg.MRG_RandomStreams(1), v.d
    assert at(T.grad((d * streams.binomial(d.shape, p=1.0)).sum(), d), d, [5]) == [1]
    for draw in (streams.binomial(d.shape, p=d), streams.normal(d.shape, avg=d)):
        raises(theano.gradient.NullTypeGradError, T.grad, (d * draw).sum(), d)
    assert 1.9 < at(abs(streams.normal((5000,), truncate=True)).max()) <= 2
    assert at(streams.truncated_normal((5000,), std=3).std()) == pytest.approx(3, rel=0.03)


def test_convolution(T, at):
    x, w = T.dtensor4(), T.dtensor4()
    line, taps = [[[[1, 2, 3]]]], [[[[1, 10]]]]
    assert at(T.nnet.conv2d(x, w, image_shape=(None, 1, None, 3)), x, line, w, taps) == [[[[12, 23]]]]
    half = T.nnet.conv2d(x, w, border_mode="half")
    assert at(half.shape, x, np.ones((1, 1, 4, 4)), w, np.ones((1, 1, 2, 2))) == [1, 1, 5, 5]
    raises(ValueError, at, T.nnet.conv2d(x, w, input_shape=(None, 1, 1, 4)), x, line, w, taps)


def test_pooling_keeps_the_border(T, v, at):
    assert at(T.signal.pool.pool_2d(v.m, (2, 2)), v.m, np.ones((5, 5))) == [[1] * 3] * 3


def test_batch_normalization(T, v, at):
    y, mean, inverse = T.nnet.bn.batch_normalization_train(v.m, T.ones((1, 1)), T.zeros((1, 1)), "spatial")
    scale = 1 / np.sqrt(1 + 1e-4)
    assert np.allclose(
        at(T.concatenate([y, mean, inverse]), v.m, [[1], [3]]), [[-scale], [scale], [2], [scale]]
    )


def test_one_import_gives_the_submodules(run):
    source = """
        import theano.tensor
        T = theano.tensor
        T.nnet.bn, T.nlinalg, T.extra_ops, T.xlogx, T.shared_randomstreams
        theano.gradient, theano.printing, theano.scan_module
        from theano.tensor.var import TensorVariable
        assert isinstance(T.var(T.vector()), TensorVariable)
    """
    assert run(source).stderr == ""
