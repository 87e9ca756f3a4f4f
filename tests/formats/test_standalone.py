"""`export_c`: what it writes is built with the C compiler alone, and run."""

import concurrent.futures
import ctypes
import itertools
import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import digits
import lenet
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy_openblas32
from common import adam, batches

import graphc
import graphc.tensor as T
from graphc import export_c
from graphc.backends.c.toolchain.compiler import FOLDER, find_compiler
from graphc.graph.traversal import rebuild
from graphc.scipy import linalg, special
from tests.cases import all_cases

CC = [*find_compiler(graphc.config.cc), *shlex.split(os.environ.get("GRAPHC_TEST_EXPORT_FLAGS", ""))]
#: What starts a program that was built for another processor.
EMULATOR = shlex.split(os.environ.get("GRAPHC_TEST_EMULATOR", ""))
LIBC = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
OK, BAD_ARGUMENT, CHECK_FAILED, NO_MEMORY = range(4)


def build(folder, target, *flags, libraries=()):
    """Compiles every C file of `folder` in one command, which must print nothing."""
    sources = sorted(path.name for path in folder.glob("*.c"))
    command = [*CC, *flags, *sources, "-o", target, *libraries, "-lm", "-pthread"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return folder / target


class Exported:
    """A model in a shared library, called as its header says."""

    def __init__(self, library, name, inputs, outputs):
        self.library, self.name, self.inputs, self.outputs = ctypes.CDLL(str(library)), name, inputs, outputs

    @classmethod
    def make(cls, folder, inputs, outputs, updates=None, flags=("-O1",), libraries=()):
        export_c(folder, inputs, outputs, "net", updates)
        return cls(
            build(folder, "net.so", "-shared", "-fPIC", *flags, libraries=libraries), "net", inputs, outputs
        )

    def error(self):
        function = self.library[f"{self.name}_error"]
        function.restype = ctypes.c_char_p
        return function().decode()

    def run(self, *structs):
        """Each struct is a pointer and the extents, so an array of int64."""
        pointers = [None if struct is None else ctypes.c_void_p(struct.ctypes.data) for struct in structs]
        return self.library[f"{self.name}_run"](*pointers)

    def __call__(self, *values):
        """The results, or the error's code."""
        arrays = [np.asarray(value, x.dtype, order="C") for x, value in zip(self.inputs, values, strict=True)]
        structs = [np.full(1 + y.ndim, -1, "int64") for y in self.outputs]
        if code := self.run(*[np.array([a.ctypes.data, *a.shape], "int64") for a in arrays], *structs):
            assert all(struct[0] == 0 for struct in structs)
            return code
        results = []
        for y, (address, *shape) in zip(self.outputs, map(np.ndarray.tolist, structs)):
            data = ctypes.string_at(address, int(np.prod(shape)) * np.dtype(y.dtype).itemsize)
            results.append(np.frombuffer(data, y.dtype).reshape(shape))
            LIBC.free(ctypes.c_void_p(address))
        return results


CLASSIFY = r"""
#include <stdio.h>
#include <stdlib.h>
#include "lenet.h"

int main(void) {
    static float pixels[1000 * 784];
    int64_t count = fread(pixels, 784 * sizeof(float), 1000, fopen("pixels", "rb"));
    lenet_input0 images = {pixels, {count, 1, 28, 28}};
    lenet_output0 labels;
    lenet_output1 probabilities;
    if (lenet_run(&images, &labels, &probabilities) != LENET_OK) return fputs(lenet_error(), stderr), 1;
    for (int64_t i = 0; i < labels.shape[0]; i++)
        printf("%d %.9g\n", (int)labels.data[i], probabilities.data[10 * i + labels.data[i]]);
    free(labels.data);
    free(probabilities.data);
    return 0;
}
"""


def test_a_trained_lenet_classifies_the_same_digits_alike(tmp_path):
    training, held_out = digits.load()
    rng = np.random.default_rng(0)
    model, images, labels = lenet.LeNet(rng), T.ftensor4("images"), T.lvector("labels")
    probabilities = model(images)
    loss = T.nnet.categorical_crossentropy(probabilities, labels).mean()
    train = graphc.function([images, labels], loss, updates=adam(loss, model.weights + model.biases, 1e-3))
    for rows in batches(rng, len(training.labels), 64, 1):
        train(training.images[rows], training.labels[rows])
    expected = graphc.function([images], probabilities)(held_out.images)

    export_c(tmp_path, [images], [probabilities.argmax(axis=1), probabilities], name="lenet")
    (tmp_path / "main.c").write_text(CLASSIFY)
    program = build(tmp_path, "classify", "-O2", "-std=c11")
    for count in (1000, 1):
        held_out.images[:count].tofile(tmp_path / "pixels")
        done = subprocess.run([*EMULATOR, program], cwd=tmp_path, capture_output=True, env={})
        found = np.array(done.stdout.split(), float).reshape(count, 2)
        np.testing.assert_array_equal(found[:, 0], expected[:count].argmax(axis=1))
        np.testing.assert_allclose(found[:, 1], expected[:count].max(axis=1), atol=1e-5)
    assert np.mean(expected.argmax(axis=1) == held_out.labels) > 0.9
    assert b"libpython" not in program.read_bytes() and b"openblas" not in program.read_bytes()


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    """Looks up rows, runs them through a loop that may stop early, and counts its calls."""
    name = '*/ "\\\n#error %s%n ??/ gc_x \0\1'
    table = graphc.shared(np.arange(12.0).reshape(6, 2), name)
    x, rows, limit = T.TensorType("float64", shape=(None, 2))(name), T.lvector("rows"), T.lscalar("limit")
    history = graphc.shared(np.zeros(0, "int64"))
    steps, _ = graphc.scan(
        lambda v, total: (total + v, graphc.scan_module.until((total + v).sum() > 100)),
        x * table[rows],
        T.zeros((2,), "float64"),
    )
    outputs = [T.opt.Assert(name)(steps, limit > 0), history, T.ones((limit,), "float16"), x > 1, x]
    updates = {history: T.concatenate([history, [limit]])}
    return Exported.make(tmp_path_factory.mktemp("loop"), [x, rows, limit], outputs, updates)


def test_free_extents_loops_and_state(loop):
    before = loop(np.ones((0, 2)), [], 7)[1].tolist()
    steps, history, ones, is_large, x = loop([[1, 1], [2, 2], [9, 9], [1, 1]], [0, 1, -1, 0], 3)
    assert steps.tolist() == [[0, 1], [4, 7], [94, 106]] and history.tolist() == [*before, 7]
    assert ones.tolist() == [1, 1, 1] and is_large.sum() == 4 and x[2, 0] == 9


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ((np.ones((1, 3)), [0], 1), BAD_ARGUMENT, "Axis 1 of input 0 must have the extent 2, not 3."),
        ((np.ones((2, 2)), [0, 1, 2], 1), CHECK_FAILED, "the shapes (2, 2) and (3, 2) differ in axis 0"),
        (
            (np.ones((1, 2)), [6], 1),
            CHECK_FAILED,
            "Index 6 is out of bounds for axis 0 of extent 6. In Subtensor",
        ),
        ((np.ones((1, 2)), [0], 0), CHECK_FAILED, '*/ "\\\n#error %s%n ??/ gc_x'),
        ((np.ones((1, 2)), [0], 2**60), NO_MEMORY, "not enough memory"),
    ],
)
def test_an_error_gives_a_code_and_a_message_and_changes_no_state(loop, arguments, code, message):
    before = loop(np.ones((1, 2)), [0], 5)[1].tolist()
    assert loop(*arguments) == code and message in loop.error()
    assert loop(np.ones((1, 2)), [0], 1)[1].tolist() == [*before, 5] and loop.error() == ""


@pytest.mark.parametrize(
    ("first", "message"),
    [(None, "NULL"), ([0, 1, 2], "NULL"), ([8, -1, 2], "extent -1"), ([8, 2**62, 2], "cannot have")],
)
def test_a_bad_struct_is_refused(loop, first, message):
    others = [np.zeros(3, "int64") for _ in range(7)]
    assert loop.run(first and np.array(first), *others) == BAD_ARGUMENT and message in loop.error()


def test_threads_take_turns_at_the_state(loop):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        lengths = sorted(pool.map(lambda _: len(loop(np.ones((1, 2)), [0], 1)[1]), range(200)))
    assert lengths == list(range(lengths[0], lengths[0] + 200))
    assert loop.library.net_set_threads(0) == loop.library.net_set_threads(999) == BAD_ARGUMENT


def test_two_models_link_into_one_program_and_draw_what_graphc_would(tmp_path):
    x, matrix = T.dvector(), graphc.shared(scipy.sparse.csr_matrix([[0, 2.0], [3, 0]]))
    noise = [T.shared_randomstreams.RandomStreams(5).random_integers((4,), 0, 999)]
    others = [T.sort(x), T.cumsum(x), graphc.sparse.dot(matrix, x)]
    export_c(tmp_path, [], noise, "gc")
    export_c(tmp_path, [x], others, "gc_b")
    library = build(tmp_path, "both.so", "-shared", "-fPIC")
    draw, f = Exported(library, "gc", [], noise), graphc.function([], noise, "FAST_COMPILE")
    assert [draw()[0].tolist() for _ in range(2)] == [f()[0].tolist() for _ in range(2)]
    assert [y.tolist() for y in Exported(library, "gc_b", [x], others)([5, 1])] == [[1, 5], [5, 6], [2, 15]]


def test_an_export_replaces_the_earlier_one_and_nothing_else(tmp_path):
    x = T.fmatrix()
    export_c(tmp_path / "fresh", [x], x + 1)
    export_c(tmp_path / "used", [x], T.dot(x, x))
    (tmp_path / "used/model_mine.c").write_text("/* mine */\n")
    export_c(tmp_path / "used", [x], x + 1)
    fresh, used = ({p.relative_to(d) for p in d.rglob("*")} for d in (tmp_path / "fresh", tmp_path / "used"))
    assert [path.name for path in fresh ^ used] == ["model_mine.c"]
    with pytest.raises(FileExistsError, match=r"model_mine\.c is not from an export"):
        export_c(tmp_path / "used", [x], x + 1, "model_mine")
    assert [path.read_text() for path in tmp_path.glob("used/model_mine*")] == ["/* mine */\n"]


def test_what_cannot_be_exported_is_named_and_nothing_is_written(tmp_path):
    x = T.dmatrix("x")
    with pytest.raises(NotImplementedError, match=r"(?s)Print.* needs Python, .*i0e.* needs SciPy.*made at"):
        export_c(tmp_path, [x], special.i0e(graphc.printing.Print()(x)))
    with pytest.raises(NotImplementedError, match="only dense tensors"):
        export_c(tmp_path, [x], graphc.sparse.csr_from_dense(x))
    for name in ("", "../x", "a;b", "1a", "a\n", None):
        with pytest.raises(ValueError, match="The name is a letter"):
            export_c(tmp_path, [x], x, name)
    assert list(tmp_path.iterdir()) == []


def factorised(linalg, a, b):
    """Results that do not depend on the signs of any vectors. `linalg` is SciPy's or graphc's."""
    square, (u, s, vh), (q, r) = a.T @ a, np.linalg.svd(a, False), np.linalg.qr(a)
    (values, vectors), full = np.linalg.eigh(square), np.linalg.svd(a)[0]
    results = [np.linalg.solve(square[::-1], b), np.linalg.cholesky(square), np.linalg.inv(square[::-1])]
    results += [
        *np.linalg.slogdet(square[::-1]),
        values,
        abs(vectors),
        s,
        u * s @ vh,
        abs(r),
        q @ r,
        full @ full.T,
    ]
    results += [
        linalg.solve_triangular(square, b),
        linalg.lu_factor(square[::-1])[0],
        linalg.expm(square / 99),
    ]
    return [*results, np.linalg.pinv(a.T)]


def test_linear_algebra_needs_no_lapack(tmp_path, rng):
    a, b = T.dmatrices(2)
    model = Exported.make(tmp_path, [a, b], factorised(linalg, a, b), flags=())
    for rows, columns in (1, 1), (3, 2), (20, 13):
        values = rng.normal(size=(rows, columns)), rng.normal(size=(columns, 2))
        for found, expected in zip(model(*values), factorised(scipy.linalg, *values), strict=True):
            np.testing.assert_allclose(found, expected, 1e-9, 1e-11)
    assert model(np.zeros((2, 2)), np.ones((2, 1))) == CHECK_FAILED


def test_a_users_lapack_is_linked(tmp_path, rng):
    z, folder = T.matrix(dtype="complex64"), scipy_openblas32.get_lib_dir()
    model = Exported.make(
        tmp_path, [z], [np.linalg.eigvals(z).sum(), np.linalg.inv(z)],
        flags=["-Dnet_GC_LAPACK", "-Dnet_GC_LAPACK_PREFIX=scipy_"],
        libraries=[f"-L{folder}", f"-Wl,-rpath,{folder}", "-lscipy_openblas"],
    )  # fmt: skip
    values = rng.normal(size=(30, 30, 2)) @ [1, 1j]
    for found, expected in zip(model(values), [values.trace(), np.linalg.inv(values)]):
        np.testing.assert_allclose(found, expected, 1e-3, 1e-4)
    assert "It needs LAPACK" in (tmp_path / "net.h").read_text()


#: The linker sends the model's calls of the allocator here.
FLAT = r"""
#include <stdio.h>
#include <stdlib.h>
#include "net.h"

#define FORBID(name) void __wrap_##name(void) { abort(); }
FORBID(malloc) FORBID(calloc) FORBID(realloc) FORBID(aligned_alloc) FORBID(posix_memalign) FORBID(mmap)
FORBID(pthread_create) FORBID(pthread_mutex_lock)

static char work[1 << 22];
static double x[90 * 90], y[90 * 90], total;

int main(void) {
    int64_t shape[2];
    if (fread(x, sizeof x, 1, stdin) != 1) return 1;
    printf("%d ", net_eval(x, 90, 90, y, 90 * 90, shape, &total, work, 999));
    printf("%d ", net_eval(x, 90, 90, y, 90 * 89, shape, &total, work, sizeof work));
    printf("%d ", net_eval(x, 90, 90, y, 90 * 90, NULL, &total, work, sizeof work));
    printf("%d ", net_eval(x, 90, 90, y, 90 * 90, shape, &total, work + 1, net_work_bytes()));
    printf("%d %.17g %.17g", (int)shape[1], y[91], total);
    return 0;
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It needs the option --wrap of GNU's linker.")
def test_the_flat_entry_allocates_nothing(tmp_path, rng):
    def results(x):
        return [np.linalg.solve(x, x.T @ x), (abs(np.fft.fft2(x)) * np.sort(x)).sum()]

    x, values = T.dmatrix(), rng.normal(size=(90, 90))
    export_c(tmp_path, [x], results(x), "net")
    (tmp_path / "main.c").write_text(FLAT)
    wrapped = [f"-Wl,--wrap={name}" for name in re.findall(r"FORBID\((\w+)\)", FLAT)[1:]]
    printed = subprocess.check_output([*EMULATOR, build(tmp_path, "flat", *wrapped)], input=values.tobytes())
    y, total = results(values)
    expected = [NO_MEMORY, BAD_ARGUMENT, OK, OK, 90, y[1, 1], total]
    np.testing.assert_allclose(np.array(printed.split(), float), expected, 1e-9)


def test_fast_math_is_refused(tmp_path):
    x = T.dscalar()
    export_c(tmp_path, [x], x + 1)
    done = subprocess.run([*CC, "-ffast-math", "-E", tmp_path / "model.c"], capture_output=True, text=True)
    assert done.returncode and "without -ffast-math" in done.stderr


#: Some of each family that can be exported. Between them, they call each routine of the runtime.
SOME_CASES = """arrays-masks arrays-irfft elemwise-casts elemwise-smooth indexing-advanced layers-dropout
    loops-rnn loops-until loops-branch_in_loop nnet-softmax-float32 ordering-sort ordering-cumsum
    ordering-running_dtypes ordering-searchsorted ordering-searchsorted_integers products-dot-float32
    random-apportion reductions-positions shapes-joins sparse-routines special-incomplete_gamma windows-max
    windows-conv windows-conv_gradients complex-single"""


def with_stored_inputs(case):
    """The first results of a case, from shared variables, so that one model can hold many cases."""
    graph = replace(case, order=0).graph()
    stored = {x: graphc.shared(np.asarray(v), shape=x.type.shape) for x, v in zip(graph.inputs, case.values)}
    return rebuild(graph.outputs[:8], stored)


def can_export(folder, outputs):
    try:
        export_c(folder, [], outputs)
    except NotImplementedError:
        return False
    return True


def routines_in(paths):
    """The routines that these C files define or declare, without their dtypes."""
    pattern = r"^(?:int |DEFINE_SEARCH\()(?:GC_TYPED\(|net_)?gc_(\w+?)(?:_float\d+)?\b"
    return {name for path in paths for name in re.findall(pattern, path.read_text(), re.MULTILINE)}


def test_the_cases_of_the_op_checker(tmp_path):
    """Some cases, or all of them if GRAPHC_TEST_EXPORT_FLAGS is set, which takes minutes."""
    cases = all_cases()
    if "GRAPHC_TEST_EXPORT_FLAGS" in os.environ:
        results = [ys for ys in map(with_stored_inputs, cases.values()) if can_export(tmp_path / "trial", ys)]
        assert len(results) > 140
    else:
        results = [with_stored_inputs(cases[name]) for name in SOME_CASES.split()]
    # Only a derivative calls the sampled product.
    (product,) = with_stored_inputs(cases["sparse-routines"])
    outputs = [*itertools.chain(*results), *graphc.grad(product.sum(), graphc.Model([], product).parameters)]

    # A model has its own copy of the runtime to build, so each holds many results.
    for start in range(0, len(outputs), 100):
        group = outputs[start : start + 100]
        found = Exported.make(tmp_path / f"group{start}", [], group, flags=())()
        for y, got, expected in zip(group, found, graphc.function([], group, "FAST_COMPILE")(), strict=True):
            tolerance = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-7}.get(y.real.dtype, 0)
            np.testing.assert_allclose(
                got, expected, tolerance, tolerance, strict=True, err_msg=str(y.origin)
            )
    defined = routines_in(
        path
        for path in FOLDER.glob("runtime/routines/*.c")
        if not re.match("lapack|scipy|imports", path.name)
    )
    assert routines_in(tmp_path.glob("group*/net_runtime/steps16.h")) == defined > {"matmul"}
