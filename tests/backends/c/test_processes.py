"""What shows only across processes: the cache, the compiler, the thread count, fork and exit."""

import gc
import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.backends.c.toolchain.compiler import CompileError, Toolchain, current_toolchain, find_compiler
from graphc.backends.c.toolchain.library import load_runtime
from graphc.backends.c.toolchain.target import HOST
from graphc.compile import FAST_RUN
from graphc.config import change_flags, config

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork.")

PROGRAM = """
import hashlib, os, subprocess
import numpy as np
import graphc, graphc.tensor as T

def build():
    x = T.fmatrix()
    y = T.exp(x.astype("float64"))
    states, _ = graphc.scan(lambda h: T.tanh(T.dot(h, x[:333]) / 9), None, x[:45], n_steps=4)
    outputs = [states, y.sum(), y.sum(0), y.sum(1), T.nnet.softmax(x), T.dot(x.T, x)]
    return graphc.function([x], outputs, "FAST_RUN")

def digest(f):
    value = np.random.default_rng(0).normal(size=(3001, 333)).astype("float32")
    return hashlib.sha256(b"".join(result.tobytes() for result in f(value))).hexdigest()
"""


def run(code, **environment):
    """What a new process prints. It must exit cleanly."""
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM + code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.fixture(scope="module")
def expected():
    """The digest from one thread. Its process leaves the kernels in the cache."""
    return run("print(digest(build()))", OMP_NUM_THREADS="1")


@pytest.mark.parametrize("threads", ["2", "7"])
def test_results_do_not_depend_on_the_thread_count(threads, expected):
    assert run("print(digest(build()))", OMP_NUM_THREADS=threads) == expected


def test_a_second_process_starts_no_compiler(expected):
    code = (
        "from graphc.backends.c.toolchain import compiler\ndel compiler.Toolchain.run\nprint(digest(build()))"
    )
    assert run(code, PYTHONHASHSEED="12345") == expected


@needs_fork
def test_a_child_of_fork_has_threads_of_its_own(expected):
    code = """
f = build()
digest(f)
if (child := os.fork()) == 0:
    print(digest(f), flush=True)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
print(digest(f))
"""
    assert run(code, OMP_NUM_THREADS="3") == expected * 2


def test_functions_and_results_may_live_until_the_exit(expected):
    code = "f = build()\nf.cycle = f, f(np.ones((99, 99), 'float32'))\nos.kept = f\nprint(digest(f))"
    assert run(code) == expected


def test_long_shapes_and_a_function_built_again_compile_nothing(monkeypatch):
    def build():
        x = T.dmatrix()
        return graphc.function([x], (x * x).sum(0), FAST_RUN)

    first = build()
    first(np.ones((99, 99)))
    monkeypatch.delattr(Toolchain, "run")
    for f in (first, build()):
        for shape in [(0, 30), (1, 9), (5, 17), (2000, 300)]:
            assert f(np.ones(shape)).tolist() == [shape[0]] * shape[1]


@pytest.fixture
def runtime():
    """This process has its runtime, so a new cache costs only kernels."""
    return load_runtime(current_toolchain())


def doubles():
    x = T.dvector()
    return graphc.function([x], x * 2, FAST_RUN)([1, 2]).tolist() == [2, 4]


def test_the_cache_may_have_any_path_and_be_cleared_at_any_time(runtime, tmp_path):
    quote = "" if HOST.system == "win32" else '"'
    folder = tmp_path / f"a cache's {quote}own{quote} $HOME; ünï 日本"
    with change_flags(cache_dir=folder):
        assert doubles()
        assert list(folder.glob(f"*/kernel_*{HOST.library_suffix}"))
        gc.collect()  # Windows keeps a library that is loaded.
        shutil.rmtree(folder)
        x = T.dscalar()
        assert graphc.function([x], x * 3, FAST_RUN)(2) == 6
    assert list(tmp_path.iterdir()) == [folder]


def test_a_routine_is_built_when_it_is_first_needed_and_says_so(runtime, tmp_path, capsys):
    with change_flags(cache_dir=tmp_path):
        assert doubles()
        assert not list(tmp_path.glob("*/*/matmul*"))
        x = T.fmatrix()
        for factor in (1, 2):
            product = graphc.function([x], T.dot(x, x) * factor, FAST_RUN)
            assert (product(np.ones((3, 3), "float32")) == 3 * factor).all()
    (library,) = tmp_path.glob(f"*/*/*{HOST.library_suffix}")
    assert library.stem == "matmul_float32"
    assert capsys.readouterr().err == f"graphc: building {library.name}, once for this machine...\n"


def test_the_compiler_may_have_spaces_in_its_path(runtime, tmp_path):
    command = find_compiler(config.cc)
    if HOST.system == "win32":
        (script := tmp_path / "my compiler.bat").write_text(f"@{subprocess.list2cmdline(command)} %*")
    else:
        (script := tmp_path / "my compiler").write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        script.chmod(0o700)
    with change_flags(cc=f'"{script}"', cache_dir=tmp_path):
        assert doubles()


def test_a_compiler_that_fails_is_named_and_harms_no_later_function(runtime, tmp_path):
    with (
        change_flags(cache_dir=tmp_path, cflags="--no-such-flag"),
        pytest.raises(CompileError, match="no-such-flag"),
    ):
        doubles()
    assert doubles()


def test_without_a_compiler_there_is_one_warning_and_numpy_runs():
    with (
        change_flags(cc="no-such-compiler"),
        pytest.warns(UserWarning, match="no C compiler.*ziglang.*NumPy") as seen,
    ):
        assert doubles() and doubles()
    assert len(seen) == 1


@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_multiprocessing_works_after_the_pool_has_started(method, expected, tmp_path):
    code = f"""
import multiprocessing
f = build()
def work(_):
    return digest(f)
if __name__ == "__main__":
    digest(f)
    with multiprocessing.get_context({method!r}).Pool(2) as pool:
        print(*pool.map(work, range(3)))
"""
    (script := tmp_path / "script.py").write_text(PROGRAM + code)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert done.stdout.split() == expected * 3, done.stderr
