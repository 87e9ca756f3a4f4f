"""What must fuse does, and what is fused or overwritten still has the right value."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc
import graphc.tensor as T
from graphc.compile import FAST_RUN, Mode
from graphc.ifelse import ifelse
from graphc.ir.expr import walk
from graphc.ir.polynomial import ZERO
from graphc.planner.grouping import dependencies
from graphc.planner.pipeline import COMMON_PASSES, make_program, run_passes
from graphc.planner.program import Allocate, Launch
from graphc.planner.work import Stage
from graphc.tensor.signal.pool import pool_2d


@pytest.fixture(params=[Mode("c", None), FAST_RUN], ids=["native-plain", "native"])
def native(request):
    return request.param


def planned(inputs, outputs):
    return make_program(graphc.function(inputs, outputs, Mode("py", "fast_run")).maker.fgraph)


def launches(program):
    return [step for step in program.steps if isinstance(step, Launch)]


def temporaries(program):
    """The arrays that are allocated whole, and are no results."""
    views = [view for launch in launches(program) for use in launch.kernels for view in use.views]
    tiles = {view.array for view in views if view.per_worker is not ZERO or view.per_piece is not ZERO}
    allocated = {step.array for step in program.steps if isinstance(step, Allocate)}
    return allocated - tiles - {array for array, _ in program.outputs}


def test_an_elementwise_chain_is_one_flat_kernel_without_temporaries():
    x, y = T.ftensor3(), T.ftensor3()
    hidden = T.tanh(x * y + 1)
    program = planned([x, y], [T.exp(-hidden) * x, hidden / (y * y + 2)])
    ((use,),) = [launch.kernels for launch in launches(program)]
    assert (len(use.kernel.axes), len(use.kernel.operands)) == (1, 4)
    assert not temporaries(program)


def test_views_and_broadcasts_cost_no_copy():
    x, bias = T.dtensor3(), T.dvector()
    program = planned([x, bias], (x[::2, 1:].dimshuffle(1, 0, 2) + bias)[::-1] * 2)
    assert [len(launch.kernels) for launch in launches(program)] == [1]
    assert not temporaries(program)


def test_a_sum_stores_nothing_of_what_it_adds():
    x, y = T.dmatrix(), T.dmatrix()
    assert not temporaries(planned([x, y], T.exp(x - y).sum()))


def pooling_gradient(x):
    return graphc.grad(T.sqr(pool_2d(x, (3, 3), True, (2, 2))).sum(), x)


def standardised(x):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)


@pytest.mark.parametrize("build", [T.nnet.softmax, standardised, pooling_gradient])
def test_work_on_the_same_rows_is_one_launch_with_only_tiles_between(build):
    x = T.ftensor4()
    program = planned([x], build(x))
    assert len(launches(program)) == 1
    assert not temporaries(program)


def test_the_same_work_on_other_variables_is_the_same_kernel():
    x, y = T.dmatrix(), T.dtensor3()
    first, second = launches(planned([x, y], [T.exp(x) + x, T.exp(y) + y]))
    assert first.kernels[0].kernel == second.kernels[0].kernel


def test_a_reader_of_other_rows_waits_for_all_of_them(native, rng):
    x = T.dmatrix()
    y = T.exp(x) * x
    rows, columns = y.sum(1, keepdims=True), y.sum(0, keepdims=True)
    f = graphc.function([x], [y + y.T, y[::-1] - y, y[1:] - y[:-1], y * rows[::-1] - columns], native)
    for extent in (1, 5, 777):
        value = rng.uniform(0, 1, (extent, extent))
        y = np.exp(value) * value
        expected = [y + y.T, y[::-1] - y, y[1:] - y[:-1], y * y.sum(1, keepdims=True)[::-1] - y.sum(0)]
        for found, wanted in zip(f(value), expected, strict=True):
            assert_allclose(found, wanted, atol=1e-9, strict=True)


def test_a_view_keeps_an_extent_that_is_computed(native):
    x, flag = T.dvector(), T.bscalar()
    assert_array_equal(graphc.function([x], x[: (x > 1).sum()], native)(np.arange(5.0)), [0, 1, 2])
    f = graphc.function([flag, x], ifelse(flag, x[: T.argmax(x)], x), native)
    assert_array_equal(f(1, np.arange(5.0)), [0, 1, 2, 3])


def test_a_changed_copy_leaves_the_original_to_its_other_readers(native):
    x = T.dvector()
    y = T.sqrt(x) * x + x * x
    outputs = [T.set_subtensor(y[0], 7), T.inc_subtensor(y[1:], y[:-1]), y[::-1] * 1]
    for count in (2, 3):
        found = graphc.function([x], outputs[:count], native)([1, 4, 9])
        assert_array_equal(found, [[7, 24, 108], [2, 26, 132], [108, 24, 2]][:count])


@pytest.mark.parametrize("order", [1, -1])
def test_what_a_sparse_update_adds_is_not_overwritten_before_it(order, native):
    x, rows, table, other = T.dvector(), T.lvector(), graphc.shared(np.zeros(4)), graphc.shared(np.zeros(1))
    y = T.sqrt(x) * x + x * x
    updates = [(table, T.inc_subtensor(table[rows], y)), (other, T.set_subtensor(y[0], 7))]
    graphc.function([x, rows], [], native, updates[::order])([1, 4], [0, 3])
    assert_array_equal(table.get_value(), [2, 0, 0, 24])
    assert_array_equal(other.get_value(), [7, 24])


@pytest.mark.parametrize(
    "passed_on",
    [
        lambda table, flag: table,
        lambda table, flag: table.clone(),
        lambda table, flag: ifelse(flag, table, table * 2),
        lambda table, flag: graphc.scan(lambda a, b: (b, a), outputs_info=[table, table], n_steps=flag)[0][0][
            -1
        ],
    ],
    ids=["directly", "through a clone", "through a branch", "through a loop"],
)
def test_a_sparse_update_reads_the_old_value(passed_on, native):
    flag, table = T.bscalar(), graphc.shared(np.arange(6.0))
    update = T.inc_subtensor(table[np.arange(6)], passed_on(table, flag)[::-1])
    graphc.function([flag], [], native, {table: update}, on_unused_input="ignore")(1)
    assert_array_equal(table.get_value(), 5)


def test_sparse_updates_read_each_others_old_values(native):
    rows, a, b = T.lvector(), graphc.shared(np.array([1, 2, 0])), graphc.shared(np.array([10, 20, 30]))
    updates = {a: T.set_subtensor(a[rows], b[rows]), b: T.inc_subtensor(b[a[:2]], a[rows])}
    graphc.function([rows], [], native, updates)([0, 1])
    assert_array_equal([a.get_value(), b.get_value()], [[10, 20, 0], [10, 21, 32]])


def test_arithmetic_on_positions_wraps_as_any_other(native):
    def hashes(i):
        return [
            i * 1103515245 * 1103515245 * 77 % 7,
            i * 2**30 * 2**30 * 9,
            i * i * i * i // 3,
            (i**2 // 3).sum(),
        ]

    count = T.lscalar()
    found = graphc.function([count], hashes(T.arange(count)), native)(300_007)
    for result, expected in zip(found, hashes(np.arange(300_007)), strict=True):
        assert_array_equal(result, expected)


def test_dividing_by_an_empty_extent_gives_zero(mode):
    x = T.dmatrix()
    assert graphc.function([x], [x.shape[0] // x.shape[0], x.size // x.shape[0]], mode)(np.ones((0, 2))) == [
        0,
        0,
    ]


def test_a_check_holds_even_if_unified_extents_hide_the_mismatch(native):
    x, y, z = T.dvector(), T.dvector(), T.dvector()
    f = graphc.function([x, y, z], [x + y, y[1:] + z, (x[: T.argmax(y)] + z).sum()], native)
    assert f([1, 2, 3], [0, 0, 1], [1, 1])[2] == 5
    for arguments in [
        ([1, 2], [0, 0, 1], [1, 1]),
        ([1, 2, 3], [0, 0, 1], [1]),
        ([1, 2, 3], [0, 1, 0], [1, 1]),
    ]:
        with pytest.raises(ValueError):
            f(*arguments)


def test_a_product_reads_a_stored_operand_through_its_transpose():
    x, w = T.fmatrices("x", "w")
    hidden = T.maximum(T.dot(x, w), 0)
    f = graphc.function([x, w], [T.dot(hidden, w), T.dot(hidden.T, x)], graphc.Mode("py", "fast_run"))
    launches = [step for step in make_program(f.maker.fgraph).steps if isinstance(step, Launch)]
    assert [len(use.kernel.stores) for launch in launches for use in launch.kernels] == [1]


def test_a_join_of_many_parts_has_short_extents_and_few_dependencies(rng):
    parts, values = T.dmatrices(100), [rng.normal(size=(2, 1 + i % 3)) for i in range(100)]
    joined = T.concatenate(parts, axis=1)
    f = graphc.function(parts, [joined, *graphc.grad((joined**2).sum(), parts)], graphc.Mode("c", "fast_run"))
    found, *gradients = f(*values)
    np.testing.assert_array_equal(found, np.hstack(values))
    np.testing.assert_array_equal(np.hstack(gradients), 2 * np.hstack(values))
    *_, (_, plan) = run_passes(f.maker.fgraph, (), COMMON_PASSES)
    stages = [item for item in plan.block.items if isinstance(item, Stage)]
    assert max(len(walk([*stage.at, stage.value])) for stage in stages) < 40
    assert sum(map(len, dependencies(plan.block.items).values())) < 20 * len(stages)


def test_a_chain_of_stencils_is_one_kernel(rng):
    x = T.dvector()
    y, value = x, rng.normal(size=77)
    expected = value
    for _ in range(3):
        y = y + x * T.concatenate([T.ones(1), y[:-1]])
        expected = expected + value * np.concatenate([[1], expected[:-1]])
    f = graphc.function([x], y, "FAST_RUN")
    np.testing.assert_array_equal(f(value), expected)
    assert f.c_source().count("GC_KERNEL") == 1


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_sums_over_sorted_and_unsorted_groups(dtype, rng):
    groups, terms = T.lvector(), T.vector(dtype=dtype)
    f = graphc.function([groups, terms], T.inc_subtensor(T.zeros(9, dtype)[groups], terms * 2), "FAST_RUN")
    for names in rng.integers(-9, 9, 301), np.sort(rng.integers(9, size=301)), np.tile([3, 4, *[3] * 6], 9):
        values = rng.integers(99, size=len(names)).astype(dtype)
        np.testing.assert_array_equal(f(names, values), np.bincount(names % 9, 2 * values, 9))


def test_an_increment_that_reads_its_own_target_waits_for_its_indices():
    x, positions = T.dmatrix(), T.lvector()
    y = T.exp(x)
    picked = y[:, positions % 6 - 3]
    f = graphc.function([x, positions], T.inc_subtensor(picked, picked), "FAST_RUN")
    assert f(np.zeros((20, 30)), [0, 4, 4]).sum(axis=0).tolist() == [20, 60, *[20] * 25, 40, 20, 20]
