"""Theano's algebra, in which `0 * nan` is 0, holds in what the alias compiles and nowhere else."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import graphc
import graphc.tensor as T

x = T.dvector("x")
#: `0 * x`, compiled and pickled by version 1, which kept the rule in the process and not in the mode.
OLD_PICKLE = (Path(__file__).parent.parent / "formats/version1/times_zero.pkl").read_bytes()


def hides_nan(f):
    (value,) = f([np.nan])
    assert value == 0 or np.isnan(value)
    return value == 0


def test_every_way_to_compile_under_the_alias(theano):
    modes = theano.compile
    for function in (theano.function, modes.function, modes.function_module.function, modes.pfunc):
        assert hides_nan(function([x], 0 * x))
    debug = modes.DebugMode(check_isfinite=False)
    for mode in ("FAST_RUN", modes.get_default_mode(), theano.Mode("py", "stabilize"), debug):
        assert hides_nan(theano.function([x], 0 * x, mode))
        assert not hides_nan(graphc.function([x], 0 * x, mode))
    assert hides_nan(theano.function(inputs=[x], outputs=theano.map(lambda a: 0 * a, x)[0]))


def test_a_mode_can_leave_it_out(theano):
    for tag in ("theano", "times_zero", "local_mul_zero", "canonicalize"):
        assert not hides_nan(theano.function([x], 0 * x, theano.compile.FAST_RUN.excluding(tag)))
        with theano.change_flags(optimizer_excluding=tag):
            assert not hides_nan(theano.function([x], 0 * x))
    assert not hides_nan(theano.function([x], 0 * x, "FAST_COMPILE"))


def test_a_plain_mode_has_it_only_by_name():
    assert not hides_nan(graphc.function([x], 0 * x, graphc.Mode("py", None).including("canonicalize")))
    for tag in ("theano", "times_zero"):
        assert hides_nan(graphc.function([x], 0 * x, graphc.Mode("py").including(tag)))


@pytest.mark.parametrize("twin", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def test_copies_keep_their_algebra(theano, twin):
    names = {"twin": twin, "theano": theano, "pickle": pickle}
    for function, hides in [(theano.function, True), (graphc.function, False)]:
        f = function([x], 0 * x)
        assert hides_nan(twin(twin(f))) == hides
        assert hides_nan(eval("pickle.loads(pickle.dumps(twin(f)))", names | {"f": f})) == hides


def test_eval_and_old_pickles_follow_the_calling_code(theano):
    names = {"x": x, "y": 0 * x, "pickle": pickle, "data": OLD_PICKLE}
    for module in (theano, graphc, theano):
        for source in ("lambda value: y.eval({x: value})", "pickle.loads(data)"):
            assert hides_nan(eval(source, names | {"module": module})) == (module is theano)


def test_importing_the_alias_changes_no_plain_function(run):
    done = run(
        """
        import graphc
        import graphc.tensor as T

        def slope(function):
            w = T.dvector()
            cost = w.sum() + 0.0 * T.sqrt((w**2).sum())
            return function([w], graphc.grad(cost, w))([0])[0]

        print(slope(graphc.function))
        import theano
        print(slope(theano.function), slope(graphc.function))
        """
    )
    assert done.stdout.split() == ["nan", "1.0", "nan"], done.stderr
