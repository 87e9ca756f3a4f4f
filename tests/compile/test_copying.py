"""Pickles, deep copies and `Function.copy`."""

import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import graphc
import graphc.tensor as T
from graphc.compile.function import Function
from graphc.graph.equality import equal_computations
from graphc.graph.traversal import graph_inputs, toposort

WAYS = {
    "pickle": lambda item: pickle.loads(pickle.dumps(item)),
    "protocol 0": lambda item: pickle.loads(pickle.dumps(item, 0)),
    "Python's pickler": lambda item: pickle._loads(pickle._dumps(item)),
    "deepcopy": copy.deepcopy,
}
each_way = pytest.mark.parametrize("again", WAYS.values(), ids=WAYS)
pickled = WAYS["pickle"]


def chain(depth):
    steps = [T.dscalar("x")]
    for _ in range(depth):
        steps.append(T.sin(steps[-1]))
    return steps


@pytest.mark.parametrize(("way", "depth"), list(zip(WAYS, [20_000, 2000, 2000, 20_000])))
def test_a_deep_graph_comes_back(way, depth):
    x, *_, y = chain(depth)
    y2, x2 = WAYS[way]([y, x])
    assert graph_inputs([y2]) == [x2] and x2 is not x and x2.name == "x" and y2.origin == y.origin
    assert equal_computations([y], [y2], [x], [x2])


def test_a_deep_function_comes_back():
    x, *_, y = chain(2000)
    f = graphc.function([x], y, "FAST_COMPILE")
    assert pickled(f)(1.0) == copy.deepcopy(f)(1.0) == f(1.0)


@pytest.mark.parametrize("order", [1, -1])
def test_many_variables_of_one_graph_cost_little_more_than_one(order):
    steps = chain(1500)
    assert len(pickle.dumps(steps[::order])) < 1.3 * len(pickle.dumps(steps[-1]))
    twins = pickled(steps[::order])[::order]
    assert [node.inputs[0] for node in toposort(twins[-1:])] == twins[:-1]


@each_way
def test_long_chains_of_default_updates_and_tags_come_back(again):
    states = [graphc.shared(float(number)) for number in range(600)]
    for state, following in zip(states, states[1:] + states[:1]):
        state.default_update, state.tag.following = state + following, following
    state = first = again(states[0])
    for number in range(600):
        assert state.get_value() == number and state.default_update.owner.inputs == [
            state,
            state.tag.following,
        ]
        state = state.tag.following
    assert state is first


@each_way
def test_a_shared_variable_is_copied_with_its_value_and_its_clones_stay_tied(again):
    w = graphc.shared(np.arange(3.0), "w")
    matrix = graphc.shared(scipy.sparse.eye(2, format="csr"))
    w2, clone, matrix2 = again([w, w.clone(), matrix])
    w2.set_value(w2.get_value() + 1)
    assert w.get_value().tolist() == [0, 1, 2] and clone.get_value().tolist() == [1, 2, 3]
    assert matrix2.get_value().toarray().tolist() == [[1, 0], [0, 1]]


def test_a_shallow_copy_of_a_variable_keeps_its_owner():
    y = T.dscalar() + 1
    assert copy.copy(y).owner is y.owner and copy.copy(y.owner).inputs == y.owner.inputs


def test_a_variable_that_the_caller_supplies_is_left_alone():
    w = graphc.shared(2.0)
    container, y = w.container, w * 3
    assert copy.deepcopy(y, {id(w): w}).owner.inputs[0] is w and w.container is container


def test_picklers_that_take_turns_or_fail_do_not_disturb_each_other():
    files = io.BytesIO(), io.BytesIO()
    picklers, chains = list(map(pickle.Pickler, files)), [chain(400), chain(400)]
    bad = chains[0][-1] + 1
    bad.owner.tag.unpicklable = lambda: None
    with pytest.raises((pickle.PicklingError, AttributeError)) as still_held:
        pickle._dumps(bad)
    for steps in [*chains, *chains]:
        for pickler in picklers:
            pickler.dump(steps[-1])
    for file in files:
        unpickler = pickle.Unpickler(io.BytesIO(file.getvalue()))
        assert [len(toposort([unpickler.load()])) for _ in range(4)] == [400] * 4
    assert "lambda" in str(still_held.value)


def counter(mode):
    x, total = T.dvector("x"), graphc.shared(0.0, "total")
    sums, _ = graphc.scan(lambda v, s: s + v, x, T.constant(0.0, dtype="float64"))
    noise = T.shared_randomstreams.RandomStreams(3).uniform(())
    outputs = {"sum": sums[-1] + total, "noise": noise}
    return total, graphc.function([x], outputs, mode, {total: total + 1}, name="counter")


@pytest.mark.parametrize("again", [pickled, copy.deepcopy])
def test_a_function_carries_on_from_its_state_and_apart_from_the_original(again, mode):
    total, f = counter(mode)
    f([1.0])
    f.note = "mine"
    total2, g = again(again((total, f)))
    assert isinstance(g, Function) and g.name == "counter" and g.note == "mine"
    assert [g([1.0, 2.0]) for _ in range(2)] == [f([1.0, 2.0]) for _ in range(2)]
    assert g([5.0])["sum"] == 8 and (total.get_value(), total2.get_value()) == (3, 4)
    assert type(g) is Function and g.maker.mode.linker == mode.linker


def test_a_function_keeps_its_givens_defaults_and_stateful_inputs():
    x, step, state, hidden = T.dscalars("x", "step", "state", "hidden")
    inputs = [x, graphc.In(step, value=1.0), graphc.In(state, value=0.0, update=state + step)]
    f = graphc.function(inputs, state + hidden, "FAST_COMPILE", givens={hidden: 10 * x})
    f["step"] = 2.0
    f(0)
    for g in (pickled(f), f.copy()):
        assert [g(1), g(x=1)] == [12, 14]
    frozen = f.copy(delete_updates=True)
    assert [frozen(1), frozen(1), f(1)] == [12, 12, 12]


@each_way
def test_a_variable_may_refer_to_the_function_that_computes_it(again):
    x = T.dscalar()
    y = x * 2
    y.tag.compiled = graphc.function([x], y, "FAST_COMPILE")
    assert again(y).tag.compiled(4) == 8


@graphc.as_op([T.dscalar], [T.dscalar])
def tripled(x):
    return np.asarray(3 * x)


def test_an_op_from_a_decorated_function_pickles():
    x = T.dscalar()
    assert pickled(graphc.function([x], tripled(x), "FAST_COMPILE"))(2) == 6


def test_a_function_runs_in_another_process():
    _, f = counter("FAST_RUN")
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([1.0, 2.0])['sum'])"
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(f), capture_output=True)
    assert done.stdout.strip() == b"3.0", done.stderr


def test_a_copy_shares_swaps_or_freezes_the_shared_variables(mode):
    total, f = counter(mode)
    other = graphc.shared(100.0)
    assert copy.copy(f)([1.0])["sum"] == 1 and total.get_value() == 1
    swapped = f.copy(swap={total: other}, name="swapped")
    assert swapped([1.0])["sum"] == 101 and (total.get_value(), other.get_value()) == (1, 101)
    frozen = f.copy(share_memory=True, delete_updates=True)
    assert frozen([1.0]) == frozen([1.0]) and total.get_value() == 1
    assert (swapped.name, frozen.name) == ("swapped", "counter copy")


def test_two_shared_variables_can_change_places():
    a, b = graphc.shared(5.0), graphc.shared(3.0)
    assert graphc.function([], a - b, "FAST_COMPILE").copy(swap={a: b, b: a})() == -2


def test_a_bad_swap_is_refused():
    total, f = counter("FAST_COMPILE")
    with pytest.raises(ValueError, match="not a shared variable of this function"):
        f.copy(swap={graphc.shared(0.0): total})
    for wrong in (graphc.shared(0), T.dscalar(), 1.0):
        with pytest.raises(TypeError, match="only for a shared variable of"):
            f.copy(swap={total: wrong})
