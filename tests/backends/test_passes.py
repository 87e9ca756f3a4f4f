"""The plan can be printed after each pass, and the verifier notices a pass that breaks it."""

import re

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc import ir
from graphc.planner.pipeline import PASSES, make_program
from graphc.planner.program import Allocate, Partition
from graphc.planner.verify import PlanError
from graphc.planner.work import Stage


def recurrent_net():
    xs, first = T.ftensor3("xs"), T.fmatrix("first")
    w = graphc.shared(np.eye(3, dtype="float32"), "w")
    states, _ = graphc.scan(lambda x, h: T.tanh(x @ w + h @ w), [xs], [first])
    return graphc.function([xs, first], graphc.grad(states.sum(), w))


def test_each_pass_shows_its_work():
    f = recurrent_net()
    assert re.findall(r"^=== (\w+)", f.plan("all"), re.MULTILINE) == ["lower", *[p.__name__ for p in PASSES]]
    assert "batch=1," in f.plan("inline_views").split("repeat")[1]
    assert "= matmul(xs[" in f.plan("batch_steps").split("repeat")[0]
    assert "matmul_pack(w" in f.plan("pack_weights") and "matmul_pack" not in f.plan("hoist")
    assert "in parallel" in f.plan("split_rows") and "in parallel" not in f.plan("pack_weights")


def test_the_last_plan_names_the_kernels_of_the_c():
    f = recurrent_net()
    assert set(re.findall(r"kernel_\w+", f.plan())) == set(re.findall(r"kernel_\w+", f.c_source()))


def test_branches_python_and_updates_in_place_are_printed():
    x, i, table = T.dvector("x"), T.lvector("i"), graphc.shared(np.zeros(9), "table")
    y = graphc.ifelse.ifelse(x.sum() > 0, graphc.printing.Print()(x), T.sort(x))
    text = graphc.function([x, i], y, updates={table: T.inc_subtensor(table[i], x)}).plan("all")
    for expected in "python Print", "= order(", "else:", "once nothing can fail:", "= table, in place":
        assert expected in text


def test_a_value_that_is_used_twice_is_printed_once():
    x = y = T.dvector("x")
    for _ in range(30):
        y = T.sin(y) * y
    assert graphc.function([x], y).plan("lower").count("sin(") == 30


def test_a_gpu_has_its_own_passes(gpu):
    x = T.fmatrix("x")
    f = graphc.function([x], T.exp(x).sum(1))
    assert "+=" in f.plan("lower") and " for k" in f.plan("reductions_to_folds")
    assert re.search(r"kernel_\w+", f.plan())[0] in f.c_source()


def test_what_has_no_plan_is_refused():
    x = T.dscalar()
    with pytest.raises(ValueError, match=r"no pass 'hoisting'.*hoist"):
        graphc.function([x], x + 1).plan("hoisting")
    with pytest.raises(ValueError, match="runs on NumPy"):
        graphc.function([x], x + 1, "FAST_COMPILE").plan()


def first_stage(plan):
    return next(item for item in plan.block.items if isinstance(item, Stage))


def without(kind):
    def change(plan):
        plan.program.steps = [step for step in plan.program.steps if not isinstance(step, kind)]

    return change


FAULTS = {
    "unfinished": (0, lambda plan: plan.block.items.reverse()),
    "has no value": (0, lambda plan: plan.block.items.remove(first_stage(plan))),
    "another dtype": (0, lambda plan: setattr(first_stage(plan), "value", ir.constant(0, "int8"))),
    "foreign loop": (0, lambda plan: setattr(first_stage(plan), "axes", ())),
    "wrong combiner": (0, lambda plan: setattr(first_stage(plan), "combiner", None)),
    "must wait": (0, lambda plan: setattr(first_stage(plan), "after", frozenset(plan.block.items))),
    "lost work": (-1, lambda plan: plan.block.groups[0].pop()),
    "Launch uses float32": (len(PASSES), without(Allocate)),
    "Allocate uses n": (len(PASSES), without(Partition)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_the_verifier_names_the_pass_that_broke_the_plan(message):
    x, (position, change) = T.fmatrix("x"), FAULTS[message]
    fgraph = graphc.function([x], T.nnet.softmax(x), graphc.Mode("py", "fast_run")).maker.fgraph

    def faulty(plan):
        change(plan)

    with pytest.raises(PlanError, match=f"(?s){message}.*after the pass faulty"):
        make_program(fgraph, [], [*PASSES[:position], faulty, *PASSES[position:]])
