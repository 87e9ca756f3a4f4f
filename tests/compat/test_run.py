"""`graphc run` behaves as `python` does, so most of these tests compare the two."""

import sys

import pytest

from graphc.compat import python2

RUN = ("-m", "graphc", "run")
SHOW = """
    import atexit, pickle, sys
    class Model: pass
    print(__name__, __file__, __package__, sys.argv, sys.path[0], sorted(globals()))
    atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Model())))))
    sys.exit(3)
"""


def outcome(done):
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("program.py", "--", "-m", "--help", "a b"),
        ("-m", "program", "-h", "--version"),
        ("-m", "tool"),
        ("tool",),
    ],
)
def test_a_program_sees_what_it_would_under_python(run, tmp_path, arguments):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/__main__.py").write_text("import sys; print(__name__, sys.argv); sys.exit(3)")
    done = run(SHOW, *RUN, *arguments)
    assert outcome(done) == outcome(run(SHOW, *arguments)) and done.returncode == 3


@pytest.mark.parametrize(
    "statement", ["1 / 0", "raise KeyboardInterrupt", "raise SystemExit('bye')", "x = ("]
)
def test_tracebacks_and_the_status_are_the_programs_own(run, statement):
    source = f"def fail():\n    {statement}\nfail()\n"
    done = run(source)
    assert outcome(done) == outcome(run(source, "program.py")) and done.returncode != 0


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ((), 2, "name a script"),
        (("no.py",), 2, "cannot open the file no.py"),
        (("-m", "a.b"), 1, "named a.b"),
    ],
)
def test_a_missing_program_is_named(run, arguments, status, message):
    done = run("", *RUN, *arguments)
    assert done.returncode == status and message in done.stderr and "Traceback" not in done.stderr


def test_python_2_gets_an_error_that_says_how_to_convert_it(run, tmp_path):
    (tmp_path / "old.py").write_text('print "hello"\n')
    done = run("import old")
    assert done.returncode == 1 and "old.py" in done.stderr and "Python 2" in done.stderr
    assert "2to3 -w" in done.stderr


@pytest.mark.parametrize(
    ("source", "is_old"),
    [
        ("print 'x'", True),
        ("try: pass\nexcept ValueError, e: pass\n1 +", sys.version_info < (3, 14)),  # Later, it is a tuple.
        ("raise ValueError, 'x'", True),
        ("n = 10L", True),
        ("mode = 0777", True),
        ("f = lambda (a, b): a", True),
        ("1 <> 2", True),
        ("xrange(3)", True),
        ("import cPickle", True),
        ("{}.iteritems()", True),
        ("x = (1", False),
        ("print(1 +)", False),
        ("undefined", False),
    ],
)
def test_python_2_is_told_from_other_faults(source, is_old):
    with pytest.raises((SyntaxError, NameError, ImportError, AttributeError)) as caught:
        exec(source, {})
    assert python2.is_from_python2(caught.value) == is_old


def test_a_plain_import_patches_nothing(run):
    source = """
        import collections, importlib.util, sys, time
        import numpy as np
        before = list(sys.meta_path), list(sys.path)
        import graphc, graphc.compat
        assert (sys.meta_path, sys.path) == before and importlib.util.find_spec("theano") is None
        assert not (hasattr(np, "float") or hasattr(collections, "Iterable") or hasattr(time, "clock"))
        graphc.compat.install()
        graphc.compat.install()
        import theano
        assert theano.shared is graphc.shared and np.float is float
        assert graphc.__version__ != theano.__version__ == "1.0.5" and not hasattr(graphc.tensor, "cov")
    """
    assert outcome(run(source, "program.py", THEANO_FLAGS="floatX=float32")) == (0, "", "")


def test_removed_names_work(run):
    source = """
        import collections, inspect, time
        import numpy as np
        from numpy import *
        from scipy.misc import logsumexp
        import scipy.misc, scipy.stats
        assert (np.float, np.int, np.object, np.str, np.complex) == (float, int, object, str, complex)
        assert np.isnan(NaN) and np.infty == Inf == np.inf and np.float_ is np.float64
        assert np.product([2, 3]) == 6 and np.alltrue([1, 1]) and np.asscalar(np.ones(1)) == 1
        assert np.cast["float32"](0.5).dtype == np.cast[np.float32]([1]).dtype == "float32"
        assert isinstance([], collections.Iterable) and isinstance({}, collections.MutableMapping)
        assert tuple(inspect.getargspec(lambda a, b=1, *c, **d: 0)) == (["a", "b"], "c", "d", (1,))
        assert inspect.getargspec(lambda **d: 0).keywords == "d" and time.clock() > 0
        assert np.isclose(scipy.misc.logsumexp([[0, 0]], axis=1), np.log(2))
    """
    assert outcome(run(source)) == (0, "", "")


@pytest.mark.parametrize(("flags", "has_float"), [((), True), (("--no-restore-names",), False)])
def test_a_spawned_worker_has_the_same_alias(run, flags, has_float):
    source = """
        import multiprocessing
        import theano.tensor as T
        import numpy as np
        def work():
            return T.vector().dtype, hasattr(np, "float")
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(work(), pool.apply(work))
    """
    done = run(source, *RUN, *flags, "program.py", THEANO_FLAGS="floatX=float32")
    assert done.stdout == f"('float32', {has_float}) ('float32', {has_float})\n", done.stderr


def test_another_theano_must_not_be_imported_first(run, tmp_path):
    (tmp_path / "theano.py").write_text("")
    done = run("import theano, graphc.compat; graphc.compat.install()", "program.py")
    assert "is already imported. Call graphc.compat.install() before" in done.stderr
