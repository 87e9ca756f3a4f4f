"""The one checker of Ops: values, shapes and derivatives, on each backend."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphc.autodiff.forward import Rop
from graphc.autodiff.reverse import Lop
from graphc.compile.function import function
from graphc.compile.mode import Mode
from graphc.config import change_flags
from graphc.graph.basic import as_list
from graphc.graph.dtypes import float_dtypes
from graphc.graph.tensor_type import TensorType
from graphc.graph.traversal import toposort
from graphc.ops.control.conditional import certain_nodes
from graphc.ops.elemwise.op import Elemwise
from graphc.testing.compare import WrongValue, assert_allclose
from graphc.testing.seeds import fetch_seed
from graphc.testing.shapes import check_infer_shape

_PLAIN = Mode("py", None)
_REWRITTEN = Mode("py", "fast_run")
_COMPILED = Mode("c", None), Mode("c", "fast_run")

#: For each backend that `check_op` runs on: its mode without rewrites, and with them.
BACKENDS: dict[str, tuple[Mode, ...]] = {
    "numpy": (_PLAIN, _REWRITTEN),
    "native": tuple(mode.excluding("gpuarray") for mode in _COMPILED),
    "emulator": tuple(mode.including("gpuarray") for mode in _COMPILED),
    "cuda": tuple(mode.including("gpuarray") for mode in _COMPILED),
}


def available_backends() -> list[str]:
    """The names of `BACKENDS`, without "cuda" where there is no GPU."""
    from graphc.backends.cuda import is_available  # noqa: PLC0415  (slow to import)

    with change_flags({"cuda.emulate": False}):
        has_gpu = is_available()
    return [name for name in BACKENDS if has_gpu or name != "cuda"]


@dataclass(frozen=True)
class _Precision:
    """Tolerances for values, for two routes to one derivative and for a finite difference, and its step."""

    value: float
    derivative: float
    difference: float
    step: float


_PRECISIONS = {
    "float16": _Precision(1e-2, 2e-2, 1e-1, 3e-2),
    "float32": _Precision(1e-5, 1e-4, 1e-2, 1e-3),
    "float64": _Precision(1e-11, 1e-9, 1e-5, 1e-6),
}


def check_op(
    build: Callable[..., Any],
    values: Sequence[Any],
    reference: Callable[..., Any],
    *,
    also: Sequence[Sequence[Any]] = (),
    types: Sequence[Any] | None = None,
    dtype: str | Sequence[str] | None = None,
    order: int = 2,
    wrt: Collection[int] | None = None,
    smooth: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    backends: Collection[str] | None = None,
) -> None:
    """Raises WrongValue unless `build(*variables)` is right at the arrays `values` and at those in `also`.

    Values: on each of `backends` (by default all that can run here), with and without rewrites, the results
    equal `reference(*arrays)` and the arguments stay unchanged. Both functions give one result or a list.
    `dtype` is that of the results, or one for each. Integers must be exact; `rtol` and `atol` are 1e-11 for
    float64, 1e-5 where a float32 takes part and 1e-2 where a float16 does.

    Shapes: the static shape, `infer_shape` and the compiled `.shape` all agree with the value.

    Derivatives, up to `order`, in the float arguments or in those whose positions are in `wrt`: `Rop` and
    `Lop` match a finite difference, are each other's transposes, and are the same on each backend. Without
    `smooth` there are no finite differences, so that `values` may lie on a kink or hold ties. Derivatives
    are not judged at a sample whose arguments or results hold a NaN or an infinity.

    The variables have the dtypes and ranks of `values` and no static extents, except where `types` gives a
    type or a broadcastable pattern in place of None.
    """
    samples = [[np.array(value, order="C") for value in sample] for sample in (values, *also)]
    graph = CheckedGraph(build, samples[0], types, order, wrt)
    if dtype is not None:
        dtypes = [y.dtype for y in graph.outputs]
        if dtypes != ([dtype] * len(dtypes) if isinstance(dtype, str) else list(dtype)):
            raise WrongValue(f"The results have the dtypes {dtypes}, not {dtype}.")
    checker = _Checker(graph, smooth, rtol, atol)
    for sample in samples:
        checker.add(sample, reference)
    checker.check_shapes()
    for name in available_backends() if backends is None else backends:
        for mode in BACKENDS[name]:
            with change_flags({"cuda.emulate": name == "emulator"}):
                checker.check_mode(mode)


class _Level:
    """One more derivative of `results` in `variables`: forward along `tangents`, backward from `weights`."""

    def __init__(self, order: int, results: list[Any], variables: list[Any]) -> None:
        self.order, self.results, self.variables = order, results, variables
        self.tangents, self.weights = [x.type() for x in variables], [y.type() for y in results]
        self.forward = Rop(results, variables, self.tangents, disconnected_outputs="ignore")
        self.backward = Lop(results, variables, self.weights, disconnected_inputs="ignore")


class CheckedGraph:
    """The `inputs`, the `outputs` and the `derivatives` that `check_op` looks at."""

    def __init__(
        self,
        build: Callable[..., Any],
        values: Sequence[Any],
        types: Sequence[Any] | None,
        order: int,
        wrt: Collection[int] | None,
    ) -> None:
        self.inputs = [
            _declare(np.asarray(value), declared)
            for value, declared in zip(values, types or [None] * len(values), strict=True)
        ]
        self.outputs = as_list(build(*self.inputs))
        variables = _floats(self.inputs) if wrt is None else [self.inputs[position] for position in wrt]
        results = _floats(self.outputs)
        self.levels: list[_Level] = []
        while variables and results and len(self.levels) < order:
            level = _Level(len(self.levels) + 1, results, variables)
            self.levels.append(level)
            results, variables = level.backward, variables + level.weights
        self.directions = [v for level in self.levels for v in level.tangents + level.weights]
        self.derivatives = [d for level in self.levels for d in level.forward + level.backward]


def _declare(value: np.ndarray, declared: Any) -> Any:
    if isinstance(declared, TensorType):
        return declared()
    return TensorType(value.dtype, [False] * value.ndim if declared is None else declared)()


def _floats(variables: Sequence[Any]) -> list[Any]:
    return [variable for variable in variables if variable.dtype in float_dtypes]


def _always_run(outputs: Sequence[Any]) -> list[Any]:
    """The nodes behind `outputs`, without those on one side of an `ifelse`, which may not be able to run."""
    nodes = toposort(outputs)
    return list(filter(certain_nodes(nodes, outputs).__contains__, nodes))


def _evaluator(inputs: list[Any], outputs: list[Any], mode: Mode = _PLAIN) -> Callable[[dict[Any, Any]], Any]:
    """A function of a table of values, which checks that they stay as they were."""
    compiled = function(inputs, outputs, mode, on_unused_input="ignore")

    def evaluate(known: dict[Any, Any]) -> Any:
        arguments = [known[x].copy() for x in inputs]
        results = compiled(*arguments)
        for position, (x, argument) in enumerate(zip(inputs, arguments)):
            if argument.tobytes() != known[x].tobytes():
                raise WrongValue(f"Argument {position} was overwritten in {mode}.")
        return results

    return evaluate


class _Checker:
    """Holds, for each sample, the right value of each variable of a graph."""

    def __init__(self, graph: CheckedGraph, smooth: bool, rtol: float | None, atol: float | None) -> None:
        self.graph, self.smooth = graph, smooth
        dtypes = [v.dtype for v in _floats(graph.inputs + graph.outputs)]
        self.precision = _PRECISIONS[min(dtypes, key=float_dtypes.index, default="float64")]
        self.rtol, self.atol = (self.precision.value if given is None else given for given in (rtol, atol))
        self.rng = np.random.default_rng(fetch_seed())
        #: For each sample: the value of each input and direction, the results, and the derivatives or None.
        self.samples: list[tuple[dict[Any, Any], list[Any], list[Any] | None]] = []
        self._outputs = _evaluator(graph.inputs, graph.outputs)
        self._levels = []
        inputs = graph.inputs
        for level in graph.levels:
            results = _evaluator(inputs, level.results)
            inputs = inputs + level.tangents + level.weights
            self._levels.append((level, results, _evaluator(inputs, level.forward + level.backward)))

    def add(self, sample: list[np.ndarray], reference: Callable[..., Any]) -> None:
        known = dict(zip(self.graph.inputs, sample, strict=True))
        with np.errstate(all="ignore"):
            expected = reference(*[value.copy() for value in sample])
        is_list = len(self.graph.outputs) != 1 or (isinstance(expected, list | tuple) and len(expected) == 1)
        expected = [np.asarray(value) for value in (expected if is_list else [expected])]
        self._compare_outputs(expected, self._outputs(known), known, _PLAIN)
        is_finite = all(np.isfinite(value).all() for value in sample + expected)
        derivatives = []
        for level, results, differentiate in self._levels:
            shapes = [known[x].shape for x in level.variables] + [y.shape for y in results(known)]
            for direction, shape in zip(level.tangents + level.weights, shapes):
                known[direction] = np.asarray(self.rng.uniform(-1, 1, shape), direction.dtype)
            derivatives += (found := differentiate(known))
            if is_finite:
                self._check_level(level, known, found, results)
        self.samples.append((known, expected, derivatives if is_finite else None))

    def _check_level(self, level: _Level, known: dict[Any, Any], found: list[Any], results: Any) -> None:
        forward, backward = found[: len(level.results)], found[len(level.results) :]
        tangents, weights = [known[v] for v in level.tangents], [known[w] for w in level.weights]
        where = f"of order {level.order} {self._at(known)}"
        for name, derivatives, directions in (("Rop", forward, weights), ("Lop", backward, tangents)):
            for derivative, direction in zip(derivatives, directions):
                _compare_shapes(direction.shape, derivative.shape, f"{name} {where}")
                if not np.isfinite(derivative).all():
                    raise WrongValue(f"{name} {where} is not finite: {derivative}")
        pulled, pulled_size = _inner(backward, tangents)

        def compare_with_lop(changes: list[Any], tolerance: float, what: str) -> None:
            pushed, pushed_size = _inner(changes, weights)
            assert_allclose(pushed, pulled, 0, tolerance * (1 + max(pushed_size, pulled_size)), what=what)

        if self.smooth:
            step, tolerance = self.precision.step, self.precision.difference
            ahead, behind = (results(known | dict(_moved(level, known, by))) for by in (step, -step))
            slopes = [(a.astype("float64") - b) / (2 * step) for a, b in zip(ahead, behind)]
            compare_with_lop(slopes, tolerance, f"Against a finite difference, Lop {where}")
            for slope, value in zip(slopes, forward):
                what = f"Against a finite difference, Rop {where}"
                assert_allclose(slope, value, tolerance, tolerance, what=what)
        compare_with_lop(forward, self.precision.derivative, f"As the transpose of Rop, Lop {where}")

    def check_shapes(self) -> None:
        graph = self.graph
        own = _always_run(graph.outputs)
        derived = [node for node in _always_run(graph.derivatives) if not isinstance(node.op, Elemwise)]
        inputs = graph.inputs + graph.directions
        samples = [[known[x] for x in inputs] for known, _, _ in self.samples]
        check_infer_shape(inputs, list(dict.fromkeys(own + derived)), samples)
        # Alone, they meet the rewrites that a second reader of an intermediate value would hold back.
        shapes = _evaluator(graph.inputs, [y.shape for y in graph.outputs], _REWRITTEN)
        outputs = _evaluator(graph.inputs, graph.outputs, _REWRITTEN)
        for known, expected, _ in self.samples:
            self._compare_outputs(expected, outputs(known), known, _REWRITTEN)
            for position, (value, shape) in enumerate(zip(expected, shapes(known))):
                _compare_shapes(value.shape, tuple(shape), f"By .shape, result {position} {self._at(known)}")

    def check_mode(self, mode: Mode) -> None:
        """One function gives the results and all derivatives, since compiling is what takes time."""
        graph, count = self.graph, len(self.graph.outputs)
        evaluate = _evaluator(graph.inputs + graph.directions, graph.outputs + graph.derivatives, mode)
        tolerance = max(self.precision.derivative, self.rtol)
        names = [
            f"{name} of order {level.order}"
            for level in graph.levels
            for name in ["Rop"] * len(level.forward) + ["Lop"] * len(level.backward)
        ]
        for known, expected, derivatives in self.samples:
            found = evaluate(known)
            self._compare_outputs(expected, found[:count], known, mode)
            for name, wanted, value in zip(names, derivatives or (), found[count:]):
                what = f"{name} {self._at(known)} in {mode}"
                _compare_shapes(wanted.shape, value.shape, what)
                assert_allclose(wanted, value, tolerance, tolerance, what=what)

    def _compare_outputs(
        self, expected: list[Any], found: list[Any], known: dict[Any, Any], mode: Mode
    ) -> None:
        if len(expected) != len(found):
            raise WrongValue(f"There are {len(found)} results, but the reference gives {len(expected)}.")
        for position, (y, wanted, value) in enumerate(zip(self.graph.outputs, expected, found)):
            what = f"Result {position} {self._at(known)} in {mode}"
            _compare_shapes(wanted.shape, value.shape, what)
            if value.dtype != y.dtype or not y.type.admits(value.shape):
                raise WrongValue(f"{what} is a {value.dtype} of shape {value.shape}, and no {y.type}.")
            rtol, atol = (self.rtol, self.atol) if y.dtype in float_dtypes else (0, 0)
            assert_allclose(wanted, value, rtol, atol, what=what)

    def _at(self, known: dict[Any, Any]) -> str:
        return f"at the shapes {[known[x].shape for x in self.graph.inputs]}"


def _moved(level: _Level, known: dict[Any, Any], step: float) -> Iterator[tuple[Any, np.ndarray]]:
    for x, tangent in zip(level.variables, level.tangents):
        yield x, np.asarray(known[x] + step * known[tangent], x.dtype)


def _inner(left: list[Any], right: list[Any]) -> tuple[float, float]:
    """The inner product, and the norm of its terms, with which its rounding error grows."""
    terms = np.concatenate([np.ravel(a.astype("float64") * b) for a, b in zip(left, right)])
    return terms.sum(), float(np.linalg.norm(terms))


def _compare_shapes(expected: tuple[int, ...], found: tuple[int, ...], what: str) -> None:
    if expected != found:
        raise WrongValue(f"{what} has the shape {tuple(map(int, found))}, not {expected}.")
