"""A function has a version for each set of short lengths. None of that may show in what it computes."""

import pickle
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc.backends.c import function
from graphc.backends.c.function import MAX_VERSIONS, load_kernels
from graphc.backends.c.toolchain.compiler import Toolchain
from graphc.backends.profile import Profile
from graphc.tensor import nlinalg, slinalg

points, matrices = T.dmatrix("points"), T.dtensor3("matrices")


def lengths(**options):
    return graphc.function([points], T.sqrt((points * points).sum(axis=1)), "FAST_RUN", **options)


def powers(**options):
    start, table = T.dvector("start"), T.dmatrix("table")
    states, _ = graphc.scan(lambda x, h: T.tanh(table @ h + x), points, start)
    return graphc.function([points, start, table], states[-1], "FAST_RUN", **options)


def test_the_profile_lists_the_versions_that_calls_have_needed(rng):
    f = lengths(profile=True)
    for shape in (50, 3), (7, 3), (4, 100), (9, 2), (4, 9):
        x = rng.normal(size=shape)
        assert_allclose(f(x), np.linalg.norm(x, axis=1))
    assert f.profile.versions == ["axis 1 of points is 3", "any shapes", "axis 1 of points is 2"]


def test_an_elementwise_loop_on_a_short_vector_is_one_kernel(rng):
    start, inputs = T.dvectors("start", "inputs")
    levels, _ = graphc.scan(lambda value, level: level / 2 + value, inputs, start)
    f = graphc.function([start, inputs], levels[-1], "FAST_RUN")
    first, values = rng.normal(size=3), rng.normal(size=5)
    np.testing.assert_allclose(f(first, values), first / 32 + values @ 0.5 ** np.arange(4, -1, -1))
    assert "float64[3]" in f.plan()


def test_a_new_batch_size_or_series_length_compiles_nothing(monkeypatch):
    f, g = lengths(), powers()
    f(np.ones((40, 3))), g(np.ones((40, 2)), np.ones(2), np.eye(2))
    monkeypatch.delattr(Toolchain, "run")
    for count in 1, 2, 3, 16, 17, 5000:
        assert_allclose(f(np.ones((count, 3))), np.full(count, 3**0.5))
        assert g(np.zeros((count, 2)), np.zeros(2), np.eye(2)).tolist() == [0, 0]


def test_equal_calls_give_equal_bits_whatever_came_before(rng, monkeypatch):
    monkeypatch.setattr("graphc.backends.c.function.MAX_VERSIONS", 2)
    f, calls = lengths(), [rng.normal(size=(33, side)) for side in (2, 3, 7, 40)]
    first = [f(x) for x in calls]
    for other in f, lengths(), pickle.loads(pickle.dumps(f)):
        for x, expected in list(zip(calls, first))[::-1]:
            assert_array_equal(other(x), expected)
            assert_array_equal(other(x.tolist()), expected)
        assert len(other._linked._loaded) == 2 < MAX_VERSIONS


def test_a_shared_variable_may_change_its_short_length():
    w = graphc.shared(np.ones((5, 2)))
    f = graphc.function([], (w * w).sum(axis=1), "FAST_RUN")
    for side in 2, 3, 30, 2:
        w.set_value(np.ones((5, side)))
        assert f().tolist() == [side] * 5


def test_a_length_of_1_does_not_broadcast():
    row = T.dvector("row")
    f = graphc.function([points, row], (points - row).sum(axis=1), "FAST_RUN")
    assert f(np.ones((4, 1)), [3]).tolist() == [-2] * 4
    with pytest.raises(ValueError, match="shape"):
        f(np.ones((4, 3)), [3])


def test_the_setting_leaves_one_version():
    with graphc.change_flags(specialize=False):
        f = lengths(profile=True)
    f(np.ones((5, 2))), f(np.ones((5, 3)))
    assert f.profile.versions == ["any shapes"]


FACTORISATIONS = {
    "inverse": (nlinalg.matrix_inverse, np.linalg.inv),
    "det": (nlinalg.det, np.linalg.det),
    "slogdet": (lambda m: nlinalg.slogdet(m)[1], lambda m: np.linalg.slogdet(m)[1]),
    "solve": (lambda m: slinalg.solve(m, m[:, ::-1]), lambda m: np.linalg.solve(m, m[:, ::-1])),
}


@pytest.mark.parametrize("side", [1, 2, 3, 4])
@pytest.mark.parametrize(("symbolic", "numeric"), FACTORISATIONS.values(), ids=FACTORISATIONS)
def test_small_matrices_are_inline_code_that_pivots(symbolic, numeric, side, rng):
    f = graphc.function([matrices], symbolic(matrices), "FAST_RUN")
    x = rng.normal(size=(37, side, side))
    x[0] = np.eye(side)[::-1]
    x[1, 0, 0] = 1e-18
    assert_allclose(f(x), numeric(x), rtol=1e-9, atol=1e-11)
    assert "lapack" not in f.plan()


def test_a_matrix_that_inline_code_cannot_handle_goes_to_the_routine():
    count = graphc.shared(0)
    f = graphc.function([matrices], nlinalg.matrix_inverse(matrices), "FAST_RUN", {count: count + 1})
    usual = np.stack([2 * np.eye(2)] * 9)
    with pytest.raises(np.linalg.LinAlgError, match=r"(?i)singular"):
        f(np.concatenate([usual, np.ones((1, 2, 2))]))
    assert count.get_value() == 0
    found = f(np.concatenate([usual, np.full((1, 2, 2), np.nan)]))
    assert_array_equal(found[:9], usual / 4)
    assert np.isnan(found[9]).all() and count.get_value() == 1


def test_a_cholesky_that_fails_in_a_loop_raises_its_own_error():
    factors, _ = graphc.scan(lambda m, last: slinalg.cholesky(m + 0 * last), matrices, matrices[0])
    f = graphc.function([matrices], factors, "FAST_RUN")
    assert_array_equal(f([4 * np.eye(3)] * 5), [2 * np.eye(3)] * 5)
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        f([np.eye(3), -np.eye(3), np.eye(3)])


def test_compiling_a_version_is_no_part_of_a_call(monkeypatch):
    f, now = lengths(profile=Profile()), [0.0]
    monkeypatch.setattr("graphc.backends.profile.time", types.SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(function, "load_kernels", lambda *given: now.insert(0, 100.0) or load_kernels(*given))
    f(np.ones((5, 3)))
    assert f.profile.stages["C compiler"] == 100 and abs(f.profile.call_seconds) < 1e-9


def test_the_parts_of_a_complex_input_are_no_axis(rng):
    z = T.matrix("z", dtype="complex128")
    f = graphc.function([z], [z[:, 1] * z[:, 0], (z * z).sum(axis=1)], "FAST_RUN")
    for columns in 2, 3, 40:
        value = rng.normal(size=(9, columns)) + 1j * rng.normal(size=(9, columns))
        assert_allclose(f(value), [value[:, 1] * value[:, 0], (value * value).sum(axis=1)])
