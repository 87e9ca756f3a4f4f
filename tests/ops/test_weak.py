"""Python numbers are int64 or floatX by themselves, and take the dtype of a tensor that they meet."""

import operator
import pickle

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.graph.dtypes import all_dtypes
from graphc.ifelse import ifelse

x, s, v, c = T.dvector("x"), T.dscalar("s"), T.fvector("v"), T.bscalar("c")


def test_a_function_of_a_number_has_all_its_digits(mode):
    found = graphc.function([s], [s * T.sqrt(2.0), s * T.exp(100.0), s * T.log(3), T.constant(1) / 3], mode)(
        1
    )
    np.testing.assert_allclose(found, [np.sqrt(2), np.exp(100), np.log(3), 1 / 3], rtol=4e-16)


def test_a_float64_tensor_gets_the_whole_number_whatever_floatx_is(mode):
    with graphc.change_flags(floatX="float32"):
        outputs = [s * 0.1, s * 1e300, T.cast(0.1, "float64"), T.iscalar().ones_like() * 0.1]
        f = graphc.function([s], outputs[:3], mode)
    assert f(1) == [0.1, 1e300, 0.1] and outputs[3].dtype == "float64"


def test_counts_do_not_wrap(mode):
    outputs = [T.switch(x > 0, 1, 0).cumsum()[-1], (T.where(x > 0, 100, 0) * 2)[0], ((x > 0) * 100 + 100)[0]]
    outputs += [ifelse(x[0] > 0, 100, 0) * 2, T.alloc(100, 2)[0] * 2, (T.stack([100, 100]) * 2)[0]]
    outputs.append(T.ones_like(x, "int8")[0] + (T.where(x > 0, 100, 0) * 2)[0])
    assert graphc.function([x], outputs, mode)(np.ones(300)) == [300, 200, 200, 200, 200, 200, 201]


def test_a_state_that_starts_as_a_number_is_wide(mode):
    counts, _ = graphc.scan(lambda i: i + 1, outputs_info=0, n_steps=300)
    thirds, _ = graphc.scan(lambda y: y / 3, outputs_info=1.0, n_steps=100)
    count, third = graphc.function([], [counts[-1], thirds[-1]], mode)()
    assert count == 300 and np.isclose(third, 3.0**-100, 1e-13, 0)


@pytest.mark.parametrize("start", [0, 0.0])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_state_that_starts_as_a_number_takes_the_dtype_of_its_step(start, dtype, mode):
    rows = T.vector(dtype=dtype)
    (totals, doubled), _ = graphc.scan(lambda row, total: (total * 2 + row, total * 2), rows, [start, None])
    found = graphc.function([rows], [totals, doubled, graphc.grad(totals[-1], rows)], mode)([0.5, 1, 2])
    np.testing.assert_array_equal(found, np.array([[0.5, 2, 6], [0, 1, 4], [4, 2, 1]], dtype), strict=True)


@pytest.mark.parametrize("floatX", ["float32", "float64"])
@pytest.mark.parametrize(
    "build",
    [
        lambda: v * T.switch(v > 0, 1, 0),
        lambda: v * T.switch(v > 0, 0.5, -1),
        lambda: v * (1 - (v > 0)),
        lambda: v * ((v > 0) * 0.5),
        lambda: v * T.sqrt(2.0),
        lambda: v / T.sqrt(2),
        lambda: v * 100_000,
        lambda: v * T.switch(v > 0, 1, 0).cumsum(),
        lambda: T.dot(v, T.switch(v > 0, 1, 0)),
        lambda: T.einsum("i,i", v, T.switch(v > 0, 1, 0)),
        lambda: T.concatenate([T.alloc(0.0, 3), v, T.alloc(1, 2)[::-1]]),
        lambda: T.stack([v[0], 0, 0.5]),
        lambda: T.add(1, 2, v),
        lambda: T.clip(v, 0, 1),
        lambda: ifelse(c, v[0], 0),
        lambda: v * ifelse(c, 0.5, 1),
        lambda: T.arange(0, v[0], 0.5),
        lambda: v * T.nnet.relu(T.switch(v > 0, 1, -1)),
        lambda: T.nnet.binary_crossentropy(0.5, v),
        lambda: v * graphc.scan(lambda i: i + 1, outputs_info=0, n_steps=3)[0],
        lambda: graphc.scan(lambda mask, h: mask * h, [T.switch(v > 0, 1, 0)], v[0])[0],
        lambda: v + T.zeros_like(1 - (v > 0)),
        lambda: v * pickle.loads(pickle.dumps(T.sqrt(2.0))),
        lambda: (graphc.sparse.csr_matrix(dtype="float32") * 2).toarray(),
        lambda: graphc.grad((v * T.switch(v > 0, 1, 0.5)).sum(), v),
    ],
)
def test_float32_stays_float32(build, floatX):
    with graphc.change_flags(floatX=floatX):
        assert build().dtype == "float32"


def test_a_dtype_that_is_asked_for_is_not_weak():
    assert (v * T.cast(0.5, "float64")).dtype == (v * T.sqrt(2.0).astype("float64")).dtype == "float64"
    assert (v * T.constant(0.5, dtype="float64")).dtype == (v * np.float64(0.5)).dtype == "float64"


def test_a_weak_value_updates_a_narrow_variable(mode):
    flag, weight = graphc.shared(np.int8(0)), graphc.shared(np.float32(0))
    graphc.function([c], [], mode, updates={flag: T.switch(c, 1, 0), weight: T.switch(c, 0.5, 0)})(1)
    assert (flag.get_value(), weight.get_value()) == (1, 0.5)
    with pytest.raises(TypeError, match="int8"):
        graphc.function([c], [], updates={flag: T.switch(c, 300, 0)})


def test_compiling_leaves_a_number_weak_and_apart_from_its_strong_twin():
    half = T.constant(0.5)
    f = graphc.function([v, x], [x * half, v * -np.float64(0.5) * -1, half])
    assert [y.dtype for y in f([1], [1])] == ["float64"] * 3 and (v * half).dtype == "float32"


class Both:
    """A variable, and NumPy's value for it. Where the variable is weak, that is a Python number."""

    def __init__(self, variable, value):
        self.variable, self.value = variable, value


OPERATORS = [operator.add, operator.sub, operator.mul, operator.lt, "maximum", "where"]


def random_expression(rng, tensors, depth):
    if depth == 0 or rng.random() < 0.2:
        number = [1, 2, 3, 100, 0.5, 1.25][rng.integers(6)]
        return tensors[rng.integers(len(tensors))] if rng.random() < 0.4 else Both(T.constant(number), number)
    a, b = (random_expression(rng, tensors, depth - 1) for _ in range(2))
    match OPERATORS[rng.integers(len(OPERATORS))]:
        case "maximum":
            variable, value = T.maximum(a.variable, b.variable), np.maximum(a.value, b.value)
        case "where":
            variable, value = T.where(c, a.variable, b.variable), np.where(True, a.value, b.value)
        case function:
            variable, value = function(a.variable, b.variable), function(a.value, b.value)
    value = np.asarray(value)
    numbers = [type(y.value) in (int, float) for y in (a, b)]
    # NumPy has no weak arrays, so it forgets that a mask or an integer did not ask for the dtype.
    kinds = [np.asarray(y.value).dtype.kind for y, is_number in zip((a, b), numbers) if not is_number]
    if len(kinds) == 1 and kinds != ["f"] and value.dtype.kind not in (*kinds, "b"):
        raise OverflowError
    if all(numbers) and value.dtype.kind == "i":
        np.array(value.item(), tensors[0].value.dtype)  # It must fit, also in a branch that is not taken.
    return Both(variable, value.item() if all(numbers) and value.dtype != bool else value)


@pytest.mark.parametrize("dtype", [dtype for dtype in all_dtypes if dtype not in ("bool", "float16")])
def test_random_expressions_of_numbers_and_tensors_have_numpys_dtypes_and_values(dtype, mode, rng):
    a, b = T.scalar(dtype=dtype), T.scalar(dtype=dtype)
    values, found = [np.array(7, dtype), np.array(120, dtype)], []
    while len(found) < 40:
        try:
            with np.errstate(over="ignore"):
                found.append(random_expression(rng, list(map(Both, [a, b], values)), 3))
        except (OverflowError, TypeError):  # NumPy refuses a number that does not fit, and `-` of bools.
            continue
    f = graphc.function([a, b, c], [y.variable for y in found], mode, on_unused_input="ignore")
    for y, result in zip(found, f(*values, 1)):
        np.testing.assert_array_equal(result, np.asarray(y.value), graphc.pp(y.variable), strict=True)


@pytest.mark.parametrize(("dtype", "number"), [("int8", 300), ("uint8", -1), ("int32", 2**40), ("bool", 200)])
def test_an_integer_that_does_not_fit_gives_int64(dtype, number, mode):
    y = T.scalar(dtype=dtype)
    found = graphc.function([y], y * number, mode)(np.array(1, dtype))
    assert found == number and found.dtype == "int64"
