"""`verify_grad`: compares each element of a gradient with a finite difference."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc.autodiff.reverse import Lop
from graphc.compile.function import function
from graphc.graph.basic import as_list
from graphc.graph.dtypes import float_dtypes, gradient_dtype
from graphc.graph.suspension import checks_suspended
from graphc.graph.tensor_type import TensorType
from graphc.testing.seeds import fetch_seed

_STEPS = {"float16": 3e-2, "float32": 3e-4, "float64": 1e-7}
_TOLERANCES = {"float16": 5e-2, "float32": 1e-2, "float64": 1e-4}


class GradientError(Exception):
    """At `err_pos` of argument `arg`, the symbolic gradient `val1` is not the finite difference `val2`."""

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
    fun: Any = None,
    pt: Any = None,
    n_tests: int = 2,
    rng: Any = None,
    eps: float | None = None,
    out_type: Any = None,
    abs_tol: float | None = None,
    rel_tol: float | None = None,
    mode: Any = None,
    cast_to_output_type: bool = False,
    no_debug_ref: bool = True,
    *,
    order: int = 1,
    op: Any = None,
) -> None:
    """Raises GradientError unless the gradient of `fun` at the float arrays `pt` matches finite differences.

    `fun` maps variables to a variable or a list. Its results are summed with `n_tests` sets of weights from
    `rng`, of dtype `out_type`. An element fails if both its absolute and its relative error are too large.
    For float64 the step `eps` is 1e-7 and the tolerances are 1e-4; for float32 they are 3e-4 and 1e-2,
    and for float16 3e-2 and 5e-2.
    With `order` above 1 the gradient is checked in the same way, and its weights count as further
    arguments. `cast_to_output_type` rounds the gradient to the result's dtype. `no_debug_ref` has no effect,
    and `op` is another name for `fun`.
    """
    if not isinstance(pt, list | tuple):
        raise TypeError(f"pt must be a list with one array for each argument, not {pt!r}.")
    if order < 1 or n_tests < 1:
        raise ValueError(f"order and n_tests must be at least 1, not {order} and {n_tests}.")
    point = [np.array(value, order="C") for value in pt]
    for position, value in enumerate(point):
        if value.dtype.name not in float_dtypes:
            raise TypeError(
                f"Only floats have a gradient, but argument {position} is of dtype {value.dtype}."
            )
    rng = np.random.RandomState(fetch_seed()) if rng is None else rng
    eps = max(_STEPS[value.dtype.name] for value in point) if eps is None else eps
    usual = max(_TOLERANCES[value.dtype.name] for value in point)
    tolerances = usual if abs_tol is None else abs_tol, usual if rel_tol is None else rel_tol

    inputs = [TensorType(value.dtype, [n == 1 for n in value.shape])() for value in point]
    outputs = as_list((op if fun is None else fun)(*inputs))
    for level in range(1, order + 1):
        weights = [y.type.clone(out_type or gradient_dtype(y.dtype))() for y in outputs]
        gradients = Lop(outputs, inputs, weights, disconnected_inputs="ignore")
        if cast_to_output_type:
            gradients = [g.astype(gradient_dtype(outputs[0].dtype)) for g in gradients]
        forward = function(inputs, outputs, mode, on_unused_input="ignore")
        backward = function(inputs + weights, gradients, mode, on_unused_input="ignore")
        differences = _Differences(forward, point, eps, [w.dtype for w in weights], n_tests, rng)
        found = [backward(*point, *draw) for draw in differences.draws]
        failures = [
            failure
            for arg in range(len(point))
            for failure in differences.compare(arg, [one[arg] for one in found], *tolerances, level)
        ]
        if failures:
            raise max(failures, key=lambda failure: failure.abs_err)
        inputs, outputs, point = inputs + weights, gradients, point + differences.draws[0]


verify_grad.E_grad = GradientError  # type: ignore[attr-defined]


class _Differences:
    """Slopes of several weighted sums of a function's results, in one element of an argument at a time."""

    def __init__(
        self, forward: Any, point: list[np.ndarray], eps: float, dtypes: list[str], count: int, rng: Any
    ) -> None:
        self.forward, self.point, self.eps = forward, point, eps
        results = forward(*point)
        self.centre = _joined(results)
        self.draws = [
            [np.asarray(rng.uniform(0.5, 1.5, y.shape), dtype) for y, dtype in zip(results, dtypes)]
            for _ in range(count)
        ]
        self.weights = np.stack(list(map(_joined, self.draws)))

    def slopes(self, arg: int, offset: int, step: float) -> np.ndarray:
        moved = self.point[arg].copy()
        moved.flat[offset] += step
        results = self.forward(*self.point[:arg], moved, *self.point[arg + 1 :])
        # Rounding changes the step, and may swallow it.
        taken = np.float64(moved.flat[offset]) - self.point[arg].flat[offset]
        with np.errstate(all="ignore"):
            return self.weights @ (_joined(results) - self.centre) / taken

    def compare(
        self, arg: int, gradients: list[np.ndarray], abs_tol: float, rel_tol: float, order: int
    ) -> list[GradientError]:
        shape = self.point[arg].shape
        if gradients[0].shape != shape:
            raise ValueError(f"Argument {arg} has the shape {shape}, but its gradient {gradients[0].shape}.")

        def failures(offset: int, symbolic: np.ndarray, numeric: np.ndarray) -> list[GradientError]:
            absolute = np.abs(symbolic - numeric)
            relative = absolute / np.maximum(np.abs(symbolic) + np.abs(numeric), 1e-8)
            return [
                GradientError(arg, offset, shape, found, wanted, abs_err, rel_err, abs_tol, rel_tol, order)
                for found, wanted, abs_err, rel_err in zip(symbolic, numeric, absolute, relative)
                if abs_err > abs_tol and rel_err > rel_tol
            ]

        found = []
        for offset, symbolic in enumerate(np.stack([_joined([g]) for g in gradients], axis=1)):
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


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays], dtype="float64")
