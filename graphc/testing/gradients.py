"""`verify_grad`: compares each element of a gradient with a finite difference."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from graphc.autodiff.reverse import Lop
from graphc.compile.function import Function, function
from graphc.compile.mode import Mode
from graphc.graph.basic import as_list
from graphc.graph.conversions import pairs_view
from graphc.graph.dtypes import complex_dtypes, continuous_dtypes, gradient_dtype, part_dtype
from graphc.graph.suspension import checks_suspended
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType
from graphc.testing.seeds import fetch_seed

#: What is checked: an Op, or a function from tensors to a tensor or a list of them.
GraphBuilder = Callable[..., Tensor | Sequence[Tensor]]
Arrays = Sequence[np.ndarray]

_STEPS = {"float16": 3e-2, "float32": 3e-4, "float64": 1e-7}
_TOLERANCES = {"float16": 5e-2, "float32": 1e-2, "float64": 1e-4}


class GradientError(Exception):
    """A gradient differs from the finite difference. The attributes describe its worst element.

    Parameters
    ----------
    arg, shape, err_pos
        The argument's position, its shape, and the element's index in the flattened argument.
    val1, val2
        The symbolic gradient, and the finite difference.
    abs_err, rel_err, abs_tol, rel_tol
        The absolute and the relative error, and their tolerances.
    order
        The order of the derivative that is wrong.
    """

    def __init__(
        self,
        arg: int,
        err_pos: int,
        shape: tuple[int, ...],
        val1: float,
        val2: float,
        abs_err: float,
        rel_err: float,
        abs_tol: float,
        rel_tol: float,
        order: int = 1,
    ) -> None:
        super().__init__(arg, err_pos, shape, val1, val2, abs_err, rel_err, abs_tol, rel_tol, order)
        self.arg, self.err_pos, self.shape, self.val1, self.val2 = arg, err_pos, shape, val1, val2
        self.abs_err, self.rel_err, self.abs_tol, self.rel_tol = abs_err, rel_err, abs_tol, rel_tol
        self.order = order

    def __str__(self) -> str:
        position = tuple(map(int, np.unravel_index(self.err_pos, self.shape)))
        return (
            f"The gradient of order {self.order} differs from the finite difference. The worst element is at "
            f"position {position} of argument {self.arg}, whose shape is {self.shape}:\n"
            f"  symbolic gradient {self.val1:.9g}, finite difference {self.val2:.9g}\n"
            f"  absolute error {self.abs_err:.3g} (tolerance {self.abs_tol:g})\n"
            f"  relative error {self.rel_err:.3g} (tolerance {self.rel_tol:g})"
        )


@checks_suspended()
def verify_grad(
    fun: GraphBuilder | None = None,
    pt: Sequence[ArrayLike] | None = None,
    n_tests: int = 2,
    rng: np.random.RandomState | np.random.Generator | None = None,
    eps: float | None = None,
    out_type: DTypeLike | None = None,
    abs_tol: float | None = None,
    rel_tol: float | None = None,
    mode: Mode | str | None = None,
    cast_to_output_type: bool = False,
    no_debug_ref: bool = True,
    *,
    order: int = 1,
    op: GraphBuilder | None = None,
) -> None:
    """Raises GradientError unless the gradient of a function matches its finite differences.

    Parameters
    ----------
    fun
        An Op, or a function from tensors to a tensor or a list of them.
    pt
        The point at which to check: a list with one float or complex array for each argument. An error
        shows the parts of a complex one as a further axis.
    n_tests, rng, out_type
        The results are summed with random weights, to give a scalar. These are how many sets of weights are
        tried, their generator and their dtype.
    eps
        The step: by default 1e-7 for float64, 3e-4 for float32 and 3e-2 for float16.
    abs_tol, rel_tol
        An element fails only if it exceeds both. By default they are 1e-4 for float64, 1e-2 for float32 and
        5e-2 for float16.
    mode
        The mode in which to compile.
    cast_to_output_type
        Whether to round the gradient to the dtype of the result.
    no_debug_ref
        It has no effect. Theano's programs pass it.
    order
        The highest derivative to check. Each gradient is checked as a function of the arguments and of the
        weights, so an error may count the weights as further arguments.
    op
        Another name for `fun`.

    Examples
    --------
    >>> from graphc.testing import GradientError, verify_grad
    >>> verify_grad(lambda a, b: T.tanh(a @ b), [np.eye(2), np.array([0.5, -1.0])], order=2)

    Here the gradient of the second argument is twice what it should be:

    >>> try:
    ...     verify_grad(lambda a, b: a * graphc.gradient.grad_scale(b, 2), [np.ones(3), np.ones(3)])
    ... except GradientError as error:
    ...     print(error.arg, round(error.val1 / error.val2))
    1 2
    """
    if not isinstance(pt, list | tuple):
        raise TypeError(f"pt must be a list with one array for each argument, not {pt!r}.")
    if order < 1 or n_tests < 1:
        raise ValueError(f"order and n_tests must be at least 1, not {order} and {n_tests}.")
    point = [np.array(value, order="C") for value in pt]
    for position, value in enumerate(point):
        if value.dtype.name not in continuous_dtypes:
            raise TypeError(
                f"Only floats have a gradient, but argument {position} is of dtype {value.dtype}."
            )
    rng = np.random.RandomState(fetch_seed()) if rng is None else rng
    eps = max(_STEPS[part_dtype(value.dtype.name)] for value in point) if eps is None else eps
    usual = max(_TOLERANCES[part_dtype(value.dtype.name)] for value in point)
    abs_tol, rel_tol = usual if abs_tol is None else abs_tol, usual if rel_tol is None else rel_tol

    if (fun := op if fun is None else fun) is None:
        raise TypeError("verify_grad needs the function or the Op to check.")
    inputs: list[Tensor] = [TensorType(value.dtype, [n == 1 for n in value.shape])() for value in point]
    outputs = as_list(fun(*inputs))
    for level in range(1, order + 1):
        weights = [y.type.clone(out_type or gradient_dtype(y.dtype))() for y in outputs]
        gradients = Lop(outputs, inputs, weights, disconnected_inputs="ignore")
        if cast_to_output_type:
            gradients = [g.astype(gradient_dtype(outputs[0].dtype)) for g in gradients]
        forward = function(inputs, outputs, mode, on_unused_input="ignore")
        backward = function(inputs + weights, gradients, mode, on_unused_input="ignore")
        results = forward(*point)
        draws = [
            [random_array(rng, 0.5, 1.5, y.shape, w.dtype) for y, w in zip(results, weights)]
            for _ in range(n_tests)
        ]
        differences = _Differences(forward, point, results, draws, eps)
        failures: list[GradientError] = []
        for arg, symbolic in enumerate(zip(*[backward(*point, *draw) for draw in draws])):
            failures += differences.compare(arg, symbolic, abs_tol, rel_tol, level)
        if failures:
            raise max(failures, key=lambda failure: failure.abs_err)
        inputs, outputs, point = inputs + weights, gradients, point + draws[0]


verify_grad.E_grad = GradientError  # type: ignore[attr-defined]


def random_array(
    rng: np.random.RandomState | np.random.Generator,
    low: float,
    high: float,
    shape: Sequence[int],
    dtype: str,
) -> np.ndarray:
    """Uniform numbers. A complex one has two such parts."""
    real = rng.uniform(low, high, shape)
    return np.asarray(real + 1j * rng.uniform(low, high, shape) if dtype in complex_dtypes else real, dtype)


class _Differences:
    """Slopes of several weighted sums of a function's results, in one element of an argument at a time."""

    def __init__(
        self, forward: Function, point: Arrays, results: Arrays, draws: Sequence[Arrays], eps: float
    ) -> None:
        self.forward, self.point, self.eps = forward, point, eps
        self.centre = _flattened(results)
        #: A row for each weighted sum.
        self.weights = np.stack([_flattened(list(map(np.conj, draw))) for draw in draws])

    def slopes(self, arg: int, offset: int, step: float) -> np.ndarray:
        """The slope of each sum, when one element of argument `arg` moves by `step`."""
        moved = self.point[arg].copy()
        pairs_view(moved).flat[offset] += step
        results = self.forward(*self.point[:arg], moved, *self.point[arg + 1 :])
        # Rounding changes the step, and may swallow it.
        taken = np.float64(pairs_view(moved).flat[offset]) - pairs_view(self.point[arg]).flat[offset]
        with np.errstate(all="ignore"):
            return self.weights @ (_flattened(results) - self.centre) / taken

    def compare(
        self, arg: int, gradients: Arrays, abs_tol: float, rel_tol: float, order: int
    ) -> list[GradientError]:
        """An error for each wrong element of `gradients`, which has one array for each sum."""
        shape = self.point[arg].shape
        if gradients[0].shape != shape:
            raise ValueError(f"Argument {arg} has the shape {shape}, but its gradient {gradients[0].shape}.")

        shape = pairs_view(self.point[arg]).shape

        def failures(offset: int, symbolic: np.ndarray, numeric: np.ndarray) -> list[GradientError]:
            absolute = np.abs(symbolic - numeric)
            relative = absolute / np.maximum(np.abs(symbolic) + np.abs(numeric), 1e-8)
            return [
                GradientError(arg, offset, shape, found, wanted, abs_err, rel_err, abs_tol, rel_tol, order)
                for found, wanted, abs_err, rel_err in zip(symbolic, numeric, absolute, relative)
                if abs_err > abs_tol and rel_err > rel_tol
            ]

        found = []
        for offset, symbolic in enumerate(np.stack([_flattened([np.conj(g)]) for g in gradients], axis=1)):
            ahead = self.slopes(arg, offset, self.eps)
            if not (np.isfinite(symbolic).all() and np.isfinite(ahead).all()):
                raise ValueError(
                    f"At element {offset} of argument {arg}, the gradient of order {order} is {symbolic[0]} "
                    f"and the difference is {ahead[0]}. Both must be finite: choose another point or eps."
                )
            # Where the function curves strongly, only the central difference is close enough.
            if failed := failures(offset, symbolic, ahead):
                central = (ahead + self.slopes(arg, offset, -self.eps)) / 2
                found += failures(offset, symbolic, central) if np.isfinite(central).all() else failed
        return found


def _flattened(arrays: Arrays) -> np.ndarray:
    return np.concatenate([np.ravel(pairs_view(np.asarray(array))) for array in arrays], dtype="float64")
