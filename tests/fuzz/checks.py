"""What must hold for a random program, and the search for a smaller one on which it does not."""

import numpy as np

import graphc
from graphc.compile import Mode
from graphc.graph.traversal import ancestors, toposort
from graphc.ops.control.conditional import certain_nodes
from graphc.testing.shapes import check_infer_shape
from tests.fuzz.programs import REFUSALS, Program, dtypes_behind
from tests.fuzz.steps import is_float

REFERENCE = Mode("py", None)
MODES = {
    "rewritten": Mode("c", "fast_run"),
    "plain": Mode("c", None),
    "emulated": Mode().including("gpuarray"),
}
#: The emulator runs thread by thread.
MAX_EMULATED = 20_000


def outcome(program, function, data):
    """The results and then the updated values, or the error."""
    for variable, value in (data | program.states).items():
        if variable not in program.inputs:
            variable.set_value(value)
    try:
        results = function(*[data[x] for x in program.inputs])
    except REFUSALS as error:
        for variable in program.updates:
            np.testing.assert_array_equal(variable.get_value(), data[variable])
        return error
    return [*results, *[variable.get_value() for variable in program.updates]]


def assert_agree(found, expected, has_float32, is_rewritten, label):
    """Integers are exact. Rewriting may mend a NaN or an infinity, and must keep all else."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), label
    if found.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected, label)
        return
    is_finite = np.isfinite(expected)
    tolerance = 1e-4 if has_float32 or found.dtype == "float32" else 1e-9
    judged = is_finite | (not is_rewritten)
    bound = tolerance * np.abs(expected[is_finite]).max(initial=1)
    np.testing.assert_allclose(found[judged], expected[judged], 0, bound, err_msg=label)


def is_too_large(program, data, limit):
    """The probes can miss how a size grows. Asking for the sizes computes little, and may fail first."""
    variables = ancestors(
        [*[value.variable for value in program.values], *program.outputs, *program.updates.values()]
    )
    sizes = [x.size for x in variables if isinstance(x, graphc.Tensor) and x.ndim]
    function = graphc.function(program.inputs, sizes, Mode("py", "fast_run"), on_unused_input="ignore")
    found = outcome(program, function, data)
    return not isinstance(found, list) or max(found[: len(sizes)], default=0) > limit


def check_values(program, names, large):
    """Compares the backends with NumPy on the graph as it was built. Returns the number of comparisons."""

    def compiled(mode):
        with graphc.change_flags({"cuda.emulate": True}):
            return graphc.function(
                program.inputs, program.outputs, mode, program.updates, on_unused_input="ignore"
            )

    reference, functions, compared = compiled(REFERENCE), {name: compiled(MODES[name]) for name in names}, 0
    for run, extents in enumerate(program.shapes(large)):
        data = {x: program.data(x.dtype, shape, extents, run == 1) for x, shape in program.sources.items()}
        if large and is_too_large(program, data, 8 * large):
            continue
        before = {x: value.copy() for x, value in data.items()}
        expected = outcome(program, reference, data)
        for name, function in functions.items():
            if name == "emulated" and program.largest(extents) > MAX_EMULATED:
                continue
            found, label = outcome(program, function, data), f"{name}, run {run}, {extents}"
            # Rewriting may drop what fails.
            if name != "plain" and isinstance(expected, Exception):
                continue
            assert isinstance(found, list) == isinstance(expected, list), (label, found, expected)
            if isinstance(expected, list):
                compared += 1
                for position, pair in enumerate(zip(found, expected, strict=True)):
                    assert_agree(*pair, program.has_float32, name != "plain", f"{label}, output {position}")
        for x, value in data.items():
            np.testing.assert_array_equal(value, before[x], "An argument was changed.")
    return compared


def first_probe(program):
    """The value of each source in the first probe, on which all steps are known to run."""
    data = {value.variable: value.probes[0] for value in program.values if value.variable in program.sources}
    for variable in data.keys() - set(program.inputs):
        variable.set_value(data[variable])
    return data


def check_shapes(program):
    data, nodes = first_probe(program), toposort(program.results)
    nodes = list(filter(certain_nodes(nodes, program.results).__contains__, nodes))
    check_infer_shape(program.inputs, nodes, [[data[x] for x in program.inputs]])


def check_derivatives(program):
    """`Rop` is the transpose of `Lop`, and for a smooth program both match a finite difference."""
    xs, ys = list(filter(is_float, program.sources)), list(filter(is_float, program.results))
    if not ys:
        return
    data, known = first_probe(program), {value.variable: value.probes[0] for value in program.values}
    tangents, weights = (
        [program.rng.uniform(-1, 1, known[v].shape).astype(v.dtype) for v in vs] for vs in (xs, ys)
    )
    constants = [[v.type.make_constant(a) for v, a in zip(*pair)] for pair in [(xs, tangents), (ys, weights)]]
    forward = graphc.Rop(ys, xs, constants[0], disconnected_outputs="ignore")
    backward = graphc.Lop(ys, xs, constants[1], disconnected_inputs="ignore")

    def evaluator(outputs):
        function = graphc.function(program.inputs, outputs, REFERENCE, on_unused_input="ignore")
        return lambda step: outcome(
            program,
            function,
            data | {x: np.asarray(data[x] + step * t, x.dtype) for x, t in zip(xs, tangents)},
        )

    def terms(arrays, directions):
        return np.concatenate([np.ravel(a.astype("float64") * d) for a, d in zip(arrays, directions)])

    found = evaluator(forward + backward)(0)
    assert isinstance(found, list), found
    pushed, pulled = terms(found, weights), terms(found[len(ys) :], tangents)
    if not np.isfinite(terms([known[y] for y in ys], weights)).all():
        return
    size = 1 + np.abs(pushed).sum() + np.abs(pulled).sum()
    # A derivative is rounded to the dtype of each value on its way.
    has_float16 = any("float16" in dtypes_behind(y) for y in ys)
    tolerance = 1e-9 if program.is_smooth else np.finfo("float16").eps if has_float16 else 1e-4
    gap = abs(pushed.sum() - pulled.sum()) / size
    assert gap <= tolerance, f"Rop is not Lop's transpose, by {gap}"
    if program.is_smooth:
        ahead, behind = map(evaluator(ys), [1e-6, -1e-6])
        noise = 1e-8 * np.abs(terms(ahead, weights)).sum()
        slope = (terms(ahead, weights) - terms(behind, weights)).sum() / 2e-6
        assert abs(slope - pulled.sum()) <= 1e-5 * size + noise, (
            f"Lop gives {pulled.sum()}, a difference {slope}"
        )


def check(seed, left_out=frozenset(), emulate=True):
    """All checks. Each eighth program also runs without rewrites, and each sixteenth on large arrays."""
    program = Program(seed, left_out)
    names = ["rewritten", *["emulated"] * emulate, *["plain"] * (seed % 8 == 2)]
    with np.errstate(all="ignore"):
        compared = check_values(program, names, 1_000_000 if seed % 16 == 3 else 0)
        check_shapes(program)
        check_derivatives(program)
    return compared


def shrink(program, fails):
    """The turns without which the program still `fails(left_out)`, as many as can be found one by one."""
    left_out, before = frozenset(), None
    while left_out != before:
        before = left_out
        for turn in reversed(program.turns):
            if turn not in left_out and fails(left_out | {turn}):
                left_out |= {turn}
    return left_out
