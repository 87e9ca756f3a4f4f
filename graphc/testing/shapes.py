"""Checks that `infer_shape` tells the shapes that the values have."""

import unittest
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc.compile.function import function
from graphc.compile.mode import Mode, get_mode
from graphc.graph.basic import Apply
from graphc.graph.op import MethodNotDefined, call_infer_shape
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.loops.from_graph import OpFromGraph
from graphc.ops.convert import as_tensor_variable
from graphc.ops.shapes.shape import extents
from graphc.testing.compare import WrongValue
from graphc.testing.seeds import seed_rng


def check_infer_shape(
    inputs: Sequence[Any], nodes: Sequence[Apply], samples: Sequence[Sequence[Any]]
) -> None:
    """Compares the `infer_shape` of each node that has one with its outputs, on each sample of `inputs`."""
    claims = []
    for node in nodes:
        try:
            shapes = call_infer_shape(
                node, [tuple(extents(x)) if _is_tensor(x) else None for x in node.inputs]
            )
        except MethodNotDefined:
            continue
        if len(shapes) != len(node.outputs):
            raise WrongValue(f"infer_shape of {node.op} gives {len(shapes)} shapes, not {len(node.outputs)}.")
        claims += [(y, shape) for y, shape in zip(node.outputs, shapes) if _is_tensor(y)]
    wanted = [as_tensor_variable(item) for y, shape in claims for item in (y, *shape)]
    evaluate = function(list(inputs), wanted, Mode("py", None), on_unused_input="ignore")
    for sample in samples:
        results = iter(evaluate(*sample))
        for y, shape in claims:
            actual, inferred = next(results).shape, tuple(int(next(results)) for _ in shape)
            if actual != inferred:
                raise WrongValue(f"infer_shape of {y.owner.op} gives {inferred}, but the shape is {actual}.")


def _is_tensor(variable: Any) -> bool:
    return isinstance(variable, Tensor)


class InferShapeTester(unittest.TestCase):
    """A base of tests of `infer_shape`, for unittest and pytest. They compile in `mode`, if that is set."""

    mode: Any = None

    def setUp(self) -> None:
        """Seeds NumPy's generator, and adds the rewrites of shapes to `mode`."""
        seed_rng()
        self.mode = self._shape_mode()

    def setup_method(self, method: Any = None) -> None:
        """`setUp` of this class, under pytest's name for it."""
        InferShapeTester.setUp(self)

    def _shape_mode(self) -> Mode:
        return get_mode(self.mode).including("canonicalize")

    def _compile_and_check(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        numeric_inputs: Sequence[Any],
        cls: Any,
        excluding: Sequence[str] | None = None,
        warn: bool = True,
        check_topo: bool = True,
    ) -> None:
        """Checks that the shapes of `outputs`, compiled alone, are those of their values.

        With `check_topo`, an Op of class `cls` must compute the values, and none may be needed for the
        shapes. `excluding` names rewrites to leave out. `warn` tells of inputs whose equal extents could
        hide a mix-up of axes.
        """
        mode = self._shape_mode().excluding(*excluding or ())
        for x, value in zip(inputs, numeric_inputs) if warn else ():
            free = (
                [n for n, fixed in zip(np.shape(value), x.broadcastable) if not fixed]
                if _is_tensor(x)
                else []
            )
            if len(set(free)) < len(free):
                message = f"Equal extents, as in {np.shape(value)}, can hide a fault in infer_shape."
                warnings.warn(message + " Pass warn=False if they are meant.", stacklevel=2)
        of_values = function(list(inputs), list(outputs), mode, on_unused_input="ignore")
        of_shapes = function(list(inputs), [y.shape for y in outputs], mode, on_unused_input="ignore")
        if check_topo:
            if any(isinstance(node.op, cls) for node in of_shapes.maker.fgraph.toposort()):
                raise AssertionError(f"The shapes cannot be had without running {cls}.")
            is_inlined = cls is OpFromGraph
            if not is_inlined and not any(isinstance(n.op, cls) for n in of_values.maker.fgraph.toposort()):
                raise AssertionError(f"No {cls} computes the outputs.")
        nodes = [node for node in toposort(outputs, inputs) if isinstance(node.op, cls)]
        check_infer_shape(inputs, nodes, [numeric_inputs])
        for y, value, shape in zip(outputs, of_values(*numeric_inputs), of_shapes(*numeric_inputs)):
            if value.shape != tuple(shape):
                raise WrongValue(f"The shape of {y} is {value.shape}, but is inferred to be {shape}.")
