"""Complex tensors: branch cuts, ranges, dtypes, and the places where they enter and leave a function."""

import pickle
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc import func
from graphc.testing import GradientError, verify_grad
from tests.cases.complex import FUNCTIONS, numbers

NAMES = FUNCTIONS.split()


@pytest.fixture(scope="module", params=["complex128", "complex64"])
def native(request):
    z = T.vector(dtype=request.param)
    compiled = graphc.function([z], {name: getattr(T, name)(z) for name in NAMES}, "FAST_RUN")
    return lambda x, y: (
        values := np.stack([x, y], -1).astype(np.finfo(z.dtype).dtype).view(z.dtype).ravel(),
        compiled(values),
    )


def test_the_sign_of_a_zero_chooses_the_side_of_a_cut(native):
    parts = [-3, -1.5, -0.5, -0.0, 0.0, 0.5, 1.5, 3]
    z, found = native(*np.meshgrid(parts, parts))
    for name in NAMES:
        with np.errstate(all="ignore"):
            assert_allclose(found[name], getattr(np, name)(z), 2e-6, 1e-7, err_msg=name)


def test_each_function_keeps_its_digits_far_from_one(native, rng):
    is_single = native([0], [0])[0].dtype == "complex64"
    reach, tolerance = (30, 1e-6) if is_single else (250, 2e-15)
    exponents = np.r_[rng.uniform(-reach, reach, (40, 2)), rng.uniform(-9, 1.5, (40, 2))]
    z, found = native(*(10**exponents * rng.choice([-1, 1], (80, 2))).T)
    for name in NAMES:
        for number, value in zip(z, found[name]):
            if name.startswith(("arc", "log", "sqrt")) or abs(number) < 50:
                with mpmath.workprec(2000):
                    exact = complex(getattr(mpmath, name.replace("arc", "a"))(complex(number)))
                assert abs(value - exact) <= tolerance * abs(exact), (name, number)


def test_arithmetic_keeps_the_zeros_that_numpy_does(mode):
    z, values = T.vector(dtype="complex128"), np.array([4, complex(4, -0.0)])
    forms = [lambda z: 1 - z, lambda z: -z + 1, lambda z: -1 * z, lambda z: z / -1, lambda z: -z]
    found = graphc.function([z], [T.sqrt(form(z)) for form in forms], mode)(values)
    assert_allclose(found, [np.sqrt(form(values)) for form in forms])


def test_quotients_and_powers_at_the_ends(mode):
    z, w = (T.vector(dtype="complex128") for _ in "zw")
    a, b = np.array([1e300 + 1e300j, 1e-300j, 0, 0, 2j]), np.array([1e300 - 2e300j, 1e-300, 2.5, 0, 0])
    quotients, powers = graphc.function([z, w], [z / w, z**w], mode)(a, b)
    assert_allclose(quotients[:3], a[:3] / b[:3])
    assert_array_equal(powers[2:], [0, 1, 1])


def test_dtypes():
    f, i, c = T.fvector(), T.ivector(), T.vector(dtype="complex64")
    results = [f * 2j, c * 2, c + T.dvector(), i * 1j, abs(c), c.var(), T.sum(f, dtype="complex64"), c.mean()]
    expected = "complex64 complex64 complex128 complex128 float32 float32 complex64 complex64"
    assert [y.dtype for y in results] == expected.split()
    traced = func.jit(lambda x, z: (np.exp(0.1j * x) * z, np.fft.rfft(x)))(np.ones(4, "float32"), 0.3j)
    assert [y.dtype for y in traced] == ["complex64", "complex64"]


@pytest.mark.parametrize(
    "call",
    [
        lambda z: z.astype("float64"),
        lambda z: z < 1,
        lambda z: z.max(),
        T.erf,
        T.sort,
        T.nnet.softmax,
        T.nlinalg.qr,
        lambda z: z.real.at[0].set(z[0]),
        lambda z: T.inc_subtensor(z.real[0], 1j),
        lambda z: graphc.grad(z.sum(), z),
        lambda z: graphc.gradient.jacobian(z, z),
        lambda z: func.grad(lambda z: z.sum())(z),
        lambda z: func.jacfwd(np.conj)(z),
        lambda z: graphc.sparse.csr_matrix(dtype="complex128"),
        lambda z: graphc.function([z.real.type()], [], on_unused_input="ignore")([[1j]]),
    ],
)
def test_what_would_lose_the_imaginary_part_or_needs_an_order_is_refused(call):
    with pytest.raises(TypeError, match=r"omplex|real"):
        call(T.matrix(dtype="complex128"))


def test_derivatives_follow_jaxs_convention():
    assert func.grad(lambda z: z.real**2 + 3 * z.imag)(1 + 2j) == 2 - 3j
    assert_allclose(func.grad(np.sin, holomorphic=True)(1 + 2j), np.cos(1 + 2j))
    assert_allclose(func.jacrev(np.cumprod, holomorphic=True)(np.array([2j, 3])), [[1, 0], [3, 2j]])
    assert func.hessian(lambda x: abs(x * (1 + 2j)) ** 2)(0.0) == 10


def test_verify_grad_takes_complex_numbers():
    with graphc.change_flags(mode="FAST_COMPILE"):
        verify_grad(lambda z, x: T.exp(z.conj() * x), [numbers(2), np.array([0.5, -1])], order=2)
        with pytest.raises(GradientError):
            verify_grad(lambda z: T.complex(z.real, graphc.gradient.grad_scale(z.imag, -1)), [numbers(2)])


@pytest.mark.parametrize(
    "build",
    [
        lambda z: list(np.linalg.eigh(z[:2], "U")),
        lambda z: list(np.linalg.svd(z, False)),
        lambda z: list(np.linalg.svd(z.T, False)),
        lambda z: list(np.linalg.eig(z[:2])),
        lambda z: list(np.linalg.eig(z[:2].real + np.array([[0, -5], [5, 0]]))),
        lambda z: list(np.linalg.slogdet(z[:2])),
        lambda z: np.linalg.lstsq(z, z[:, 0] ** 2)[0],
        lambda z: T.slinalg.solve_upper_triangular(z[:2], z[2]),
        lambda z: np.linalg.cholesky(z[:2] + 9 * np.eye(2), upper=True),
    ],
)
def test_factorisations_have_second_derivatives(build):
    verify_grad(build, [numbers(3, 2)], order=2, mode="FAST_COMPILE", n_tests=1)


class Doubling(graphc.Op):
    __props__ = ()

    def make_node(self, z):
        return graphc.Apply(self, [z], [z.type()])

    def perform(self, node, inputs, outputs):
        assert inputs[0].dtype == "complex128"
        outputs[0][0] = inputs[0] * 2


def turn_and_store():
    z, total = T.matrix(dtype="complex128"), graphc.shared(np.zeros((2, 3), complex))
    step = graphc.function([z], [Doubling()(z), z.shape, T.constant([1j])], updates={total: total + z * 1j})
    values = numbers(3, 2).T
    for _ in range(3):
        doubled, shape, constant = step(values)
    assert_allclose([doubled, total.get_value()], [2 * values, 3j * values])
    assert (list(shape), list(constant)) == ([2, 3], [1j])


def test_arguments_shared_variables_and_users_ops(mode):
    with graphc.change_flags(mode=mode):
        turn_and_store()


def test_the_same_on_a_gpu(gpu):
    turn_and_store()


def test_pickles_and_model_files(tmp_path):
    z, w = T.vector(dtype="complex64"), graphc.shared(numbers(3, dtype="complex64"))
    f = graphc.function([z], T.sqrt(z * w + 1j), "FAST_COMPILE")
    f.save(tmp_path / "m.graphc")
    values = numbers(3, dtype="complex64", seed=1)
    for found in pickle.loads(pickle.dumps(f))(values), graphc.load(tmp_path / "m.graphc")(values)[0]:
        assert_allclose(found, np.sqrt(values * w.get_value() + 1j), 1e-6)


@pytest.mark.parametrize("dtype, tolerance", [("complex128", 1e-14), ("complex64", 3e-6)])
def test_transforms_of_any_length_along_any_axis(dtype, tolerance):
    z = T.tensor3(dtype=dtype)
    f = graphc.function([z], [np.fft.fftn(z), np.fft.ifftn(z)], "FAST_RUN")
    shapes = [(1, 1, 1), (2, 97, 3), (64, 5, 17), (3, 16, 1009), (1, 1000, 9), (41, 2, 512), (1, 2, 4096)]
    for values in (numbers(*shape, dtype=dtype) for shape in shapes):
        for found, transform in zip(f(values), (np.fft.fftn, np.fft.ifftn)):
            expected = transform(values.astype("complex128"))
            assert_allclose(found, expected, 0, tolerance * abs(expected).max())


def test_a_pickle_opens_in_a_process_that_has_made_no_complex_graph():
    z = T.scalar(dtype="complex128")
    code = "import pickle, sys; z, y = pickle.load(sys.stdin.buffer); print(y.eval({z: 1j}))"
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps((z, T.exp(z).real)))
    assert float(printed) == pytest.approx(np.cos(1))
