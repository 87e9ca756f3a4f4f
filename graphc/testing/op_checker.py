"""The one checker of Ops: values, shapes and derivatives, on each backend."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphc.autodiff.forward import Rop
from graphc.autodiff.reverse import Lop
from graphc.backends.c.toolchain.target import HOST
from graphc.compile.function import function
from graphc.compile.mode import Mode
from graphc.config import change_flags
from graphc.graph.basic import Apply, as_list
from graphc.graph.dtypes import continuous_dtypes, float_dtypes, part_dtype
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.graph.traversal import toposort
from graphc.ops.control.conditional import certain_nodes
from graphc.ops.elemwise.op import Elemwise
from graphc.testing.compare import WrongValue, assert_allclose
from graphc.testing.gradients import Arrays, GraphBuilder, random_array
from graphc.testing.seeds import fetch_seed
from graphc.testing.shapes import check_infer_shape

#: The right results for some arrays: one result, or a list of them.
Reference = Callable[..., ArrayLike | Sequence[ArrayLike]]
#: For each argument: its type, its broadcastable pattern, or None for the default.
Types = Sequence[TensorType | Sequence[int | None] | None]
_Values = dict[Tensor, np.ndarray]
_Evaluator = Callable[[_Values], list[np.ndarray]]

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
    """The names of `BACKENDS`, without "cuda" where there is no GPU. Only Linux has "emulator"."""
    from graphc.backends.cuda import is_available  # noqa: PLC0415  (slow to import)

    with change_flags({"cuda.emulate": False}):
        has_gpu = is_available()
    is_there = {"cuda": has_gpu, "emulator": HOST.can_emulate_a_gpu}
    return [name for name in BACKENDS if is_there.get(name, True)]


@dataclass(frozen=True)
class _Precision:
    """The tolerances for a value, a derivative and a finite difference, and the step of that difference."""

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
    build: GraphBuilder,
    values: Sequence[ArrayLike],
    reference: Reference,
    *,
    also: Sequence[Sequence[ArrayLike]] = (),
    types: Types | None = None,
    dtype: str | Sequence[str] | None = None,
    order: int = 2,
    wrt: Collection[int] | None = None,
    smooth: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    backends: Collection[str] | None = None,
) -> None:
    """Raises WrongValue unless an Op has the right values, shapes and derivatives, on every backend.

    - Values: with and without rewrites, the results equal the reference and the arguments stay unchanged.
    - Shapes: the static shape, `infer_shape` and the compiled `.shape` all agree with the value.
    - Derivatives: `Rop` and `Lop` match a finite difference, are each other's transposes, and are the same on
      each backend. They are not judged where an argument or a result holds a NaN or an infinity.

    Parameters
    ----------
    build
        The Op, or a function from tensors to a tensor or a list of them.
    values
        An array for each argument. The variables take their dtypes and ranks, and have no static lengths.
    reference
        A function from the arrays to the right result, or to a list of them.
    also
        More lists like `values`, such as ones of other shapes.
    types
        For each argument, a type or a broadcastable pattern for its variable, or None for the default.
    dtype
        The dtype that all results must have, or one for each.
    order
        The highest derivative to check, or 0 for none.
    wrt
        The positions of the arguments to differentiate in. By default, those that are floats.
    smooth
        False leaves out the finite differences, so that `values` may lie on a kink or hold ties.
    rtol, atol
        The tolerances for float results: by default 1e-11, or 1e-5 if a float32 takes part, or 1e-2 if a
        float16 does. Integers must be exact.
    backends
        Names from `BACKENDS`. By default, all that can run here.

    Examples
    --------
    >>> from graphc.testing import WrongValue, check_op
    >>> x = np.array([0.5, 1.0, 3.0])
    >>> check_op(T.log1p, [x], np.log1p, backends=["numpy"])
    >>> try:
    ...     check_op(T.log1p, [x], np.log, backends=["numpy"])
    ... except WrongValue as error:
    ...     print(error)  # doctest: +ELLIPSIS
    Result 0 at the shapes [(3,)] in ... is wrong in 3 of 3 elements, with rtol=1e-11 and atol=1e-11. ...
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

    def __init__(self, order: int, results: list[Tensor], variables: list[Tensor]) -> None:
        self.order, self.results, self.variables = order, results, variables
        self.tangents: list[Tensor] = [x.type() for x in variables]
        self.weights: list[Tensor] = [y.type() for y in results]
        self.forward = Rop(results, variables, self.tangents, disconnected_outputs="ignore")
        self.backward = Lop(results, variables, self.weights, disconnected_inputs="ignore")


class CheckedGraph:
    """The `inputs`, the `outputs` and the `derivatives` that `check_op` looks at."""

    def __init__(
        self,
        build: GraphBuilder,
        values: Sequence[ArrayLike],
        types: Types | None,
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


def _declare(value: np.ndarray, declared: TensorType | Sequence[int | None] | None) -> Tensor:
    if isinstance(declared, TensorType):
        return declared()
    return TensorType(value.dtype, [False] * value.ndim if declared is None else declared)()


def _floats(variables: Sequence[Tensor]) -> list[Tensor]:
    return [variable for variable in variables if variable.dtype in continuous_dtypes]


def _always_run(outputs: Sequence[Tensor]) -> list[Apply]:
    """The nodes behind `outputs`, without those on one side of an `ifelse`, which may not be able to run."""
    nodes = toposort(outputs)
    return list(filter(certain_nodes(nodes, outputs).__contains__, nodes))


def _evaluator(inputs: list[Tensor], outputs: list[Tensor], mode: Mode = _PLAIN) -> _Evaluator:
    """Compiles `outputs`. A call looks its arguments up in a dict, and checks that it overwrites none."""
    compiled = function(inputs, outputs, mode, on_unused_input="ignore")

    def evaluate(known: _Values) -> list[np.ndarray]:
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
        dtypes = [part_dtype(v.dtype) for v in _floats(graph.inputs + graph.outputs)]
        self.precision = _PRECISIONS[min(dtypes, key=float_dtypes.index, default="float64")]
        self.rtol, self.atol = (self.precision.value if given is None else given for given in (rtol, atol))
        self.rng = np.random.default_rng(fetch_seed())
        #: For each sample: the value of each input and direction, the results, and the derivatives or None.
        self.samples: list[tuple[_Values, Arrays, Arrays | None]] = []
        self._outputs = _evaluator(graph.inputs, graph.outputs)
        self._levels = []
        inputs = graph.inputs
        for level in graph.levels:
            results = _evaluator(inputs, level.results)
            inputs = inputs + level.tangents + level.weights
            self._levels.append((level, results, _evaluator(inputs, level.forward + level.backward)))

    def add(self, sample: list[np.ndarray], reference: Reference) -> None:
        """Checks a sample on NumPy without rewrites, and keeps its values for the other checks."""
        known = dict(zip(self.graph.inputs, sample, strict=True))
        with np.errstate(all="ignore"):
            given: Any = reference(*[value.copy() for value in sample])
        # For a single result, a longer list is that result's elements.
        is_list = len(self.graph.outputs) != 1 or (isinstance(given, list | tuple) and len(given) == 1)
        expected = [np.asarray(value) for value in (given if is_list else [given])]
        self._compare_outputs(expected, self._outputs(known), known, _PLAIN)
        is_finite = all(np.isfinite(value).all() for value in sample + expected)
        derivatives = []
        for level, results, differentiate in self._levels:
            shapes = [known[x].shape for x in level.variables] + [y.shape for y in results(known)]
            for direction, shape in zip(level.tangents + level.weights, shapes):
                known[direction] = random_array(self.rng, -1, 1, shape, direction.dtype)
            derivatives += (found := differentiate(known))
            if is_finite:
                self._check_level(level, known, found, results)
        self.samples.append((known, expected, derivatives if is_finite else None))

    def _check_level(self, level: _Level, known: _Values, found: Arrays, results: _Evaluator) -> None:
        forward, backward = found[: len(level.results)], found[len(level.results) :]
        tangents, weights = [known[v] for v in level.tangents], [known[w] for w in level.weights]
        where = f"of order {level.order} {self._at(known)}"
        for name, derivatives, directions in (("Rop", forward, weights), ("Lop", backward, tangents)):
            for derivative, direction in zip(derivatives, directions):
                _compare_shapes(direction.shape, derivative.shape, f"{name} {where}")
                if not np.isfinite(derivative).all():
                    raise WrongValue(f"{name} {where} is not finite: {derivative}")
        # Lop is right if <Lop(weights), tangents> equals <weights, the change along the tangents>.
        by_lop, lop_norm = _inner(backward, tangents)

        def compare_with_lop(changes: Arrays, tolerance: float, what: str) -> None:
            expected, norm = _inner(changes, weights)
            assert_allclose(expected, by_lop, 0, tolerance * (1 + max(norm, lop_norm)), what=what)

        if self.smooth:
            step, tolerance = self.precision.step, self.precision.difference
            ahead, behind = (results(_moved(level, known, by)) for by in (step, -step))
            slopes = [(a * np.float64(1) - b) / (2 * step) for a, b in zip(ahead, behind)]
            compare_with_lop(slopes, tolerance, f"Against a finite difference, Lop {where}")
            for slope, value in zip(slopes, forward):
                what = f"Against a finite difference, Rop {where}"
                assert_allclose(slope, value, tolerance, tolerance, what=what)
        compare_with_lop(forward, self.precision.derivative, f"As the transpose of Rop, Lop {where}")

    def check_shapes(self) -> None:
        """Compares `infer_shape` and the compiled `.shape` with the shapes of the values."""
        graph = self.graph
        own = _always_run(graph.outputs)
        derived = [node for node in _always_run(graph.derivatives) if not isinstance(node.op, Elemwise)]
        inputs = graph.inputs + graph.directions
        samples = [[known[x] for x in inputs] for known, _, _ in self.samples]
        check_infer_shape(inputs, list(dict.fromkeys(own + derived)), samples)
        # Each is compiled alone: a second reader of an intermediate value would prevent some rewrites.
        shapes = _evaluator(graph.inputs, [y.shape for y in graph.outputs], _REWRITTEN)
        outputs = _evaluator(graph.inputs, graph.outputs, _REWRITTEN)
        for known, expected, _ in self.samples:
            self._compare_outputs(expected, outputs(known), known, _REWRITTEN)
            for position, (value, shape) in enumerate(zip(expected, shapes(known))):
                _compare_shapes(value.shape, tuple(shape), f"By .shape, result {position} {self._at(known)}")

    def check_mode(self, mode: Mode) -> None:
        """Checks the results and all derivatives. One function gives them all, since compiling is slow."""
        graph, count = self.graph, len(self.graph.outputs)
        evaluate = _evaluator(graph.inputs + graph.directions, graph.outputs + graph.derivatives, mode)
        tolerance = max(self.precision.derivative, self.rtol)
        names = []
        for level in graph.levels:
            names += [f"Rop of order {level.order}"] * len(level.forward)
            names += [f"Lop of order {level.order}"] * len(level.backward)
        for known, expected, derivatives in self.samples:
            found = evaluate(known)
            self._compare_outputs(expected, found[:count], known, mode)
            for name, wanted, value in zip(names, derivatives or (), found[count:]):
                what = f"{name} {self._at(known)} in {mode}"
                _compare_shapes(wanted.shape, value.shape, what)
                assert_allclose(wanted, value, tolerance, tolerance, what=what)

    def _compare_outputs(self, expected: Arrays, found: Arrays, known: _Values, mode: Mode) -> None:
        if len(expected) != len(found):
            raise WrongValue(f"There are {len(found)} results, but the reference gives {len(expected)}.")
        for position, (y, wanted, value) in enumerate(zip(self.graph.outputs, expected, found)):
            what = f"Result {position} {self._at(known)} in {mode}"
            _compare_shapes(wanted.shape, value.shape, what)
            if value.dtype != y.dtype or not y.type.admits(value.shape):
                raise WrongValue(f"{what} is a {value.dtype} of shape {value.shape}, and no {y.type}.")
            rtol, atol = (self.rtol, self.atol) if y.dtype in continuous_dtypes else (0, 0)
            assert_allclose(wanted, value, rtol, atol, what=what)

    def _at(self, known: _Values) -> str:
        return f"at the shapes {[known[x].shape for x in self.graph.inputs]}"


def _moved(level: _Level, known: _Values, step: float) -> _Values:
    """The values after a step along the level's tangents."""
    pairs = zip(level.variables, level.tangents)
    return known | {x: np.asarray(known[x] + step * known[tangent], x.dtype) for x, tangent in pairs}


def _inner(left: Arrays, right: Arrays) -> tuple[float, float]:
    """The inner product, and the norm of its terms, with which its rounding error grows."""
    terms = np.concatenate([np.ravel(a * np.float64(1) * b).real for a, b in zip(left, right)])
    return terms.sum(), float(np.linalg.norm(terms))


def _compare_shapes(expected: tuple[int, ...], found: tuple[int, ...], what: str) -> None:
    if expected != found:
        raise WrongValue(f"{what} has the shape {tuple(map(int, found))}, not {expected}.")
