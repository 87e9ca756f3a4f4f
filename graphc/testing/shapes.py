"""Checks that `infer_shape` gives the shapes that the values have."""

from __future__ import annotations

import unittest
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from graphc.compile.function import function
from graphc.compile.mode import Mode, get_mode
from graphc.graph.basic import Apply, Variable
from graphc.graph.op import MethodNotDefined, Op, call_infer_shape
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import toposort
from graphc.loops.from_graph import OpFromGraph
from graphc.ops.convert import as_tensor_variable
from graphc.ops.shapes.shape import extents
from graphc.testing.compare import WrongValue
from graphc.testing.seeds import seed_rng


def check_infer_shape(
    inputs: Sequence[Variable], nodes: Sequence[Apply], samples: Sequence[Sequence[object]]
) -> None:
    """Compares the `infer_shape` of each node that has one with its outputs, on each sample of `inputs`."""
    claims = []
    for node in nodes:
        input_shapes = [tuple(extents(x)) if isinstance(x, Tensor) else None for x in node.inputs]
        try:
            shapes = call_infer_shape(node, input_shapes)
        except MethodNotDefined:
            continue
        if len(shapes) != len(node.outputs):
            raise WrongValue(f"infer_shape of {node.op} gives {len(shapes)} shapes, not {len(node.outputs)}.")
        claims += [(y, shape) for y, shape in zip(node.outputs, shapes) if isinstance(y, Tensor)]
    wanted = [as_tensor_variable(item) for y, shape in claims for item in (y, *shape)]
    evaluate = function(list(inputs), wanted, Mode("py", None), on_unused_input="ignore")
    for sample in samples:
        results = iter(evaluate(*sample))
        for y, shape in claims:
            actual, inferred = next(results).shape, tuple(int(next(results)) for _ in shape)
            if actual != inferred:
                raise WrongValue(f"infer_shape of {y.owner.op} gives {inferred}, but the shape is {actual}.")


class InferShapeTester(unittest.TestCase):
    """A base class for tests of `infer_shape`, under unittest or pytest.

    A test calls `self._compile_and_check(inputs, outputs, values, OpClass)`, as in Theano. It compiles in
    `self.mode`, if that is set.
    """

    mode: Mode | str | None = None

    def setUp(self) -> None:
        """Seeds NumPy's generator, and adds the rewrites of shapes to `mode`."""
        seed_rng()
        self.mode = self._shape_mode()

    def setup_method(self, method: object = None) -> None:
        """`setUp` of this class, under pytest's name for it."""
        InferShapeTester.setUp(self)

    def _shape_mode(self) -> Mode:
        return get_mode(self.mode).including("canonicalize")

    def _compile_and_check(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Tensor],
        numeric_inputs: Sequence[ArrayLike],
        cls: type[Op] | tuple[type[Op], ...],
        excluding: Sequence[str] | None = None,
        warn: bool = True,
        check_topo: bool = True,
    ) -> None:
        """Checks that the shapes of `outputs`, compiled alone, are those of their values.

        With `check_topo`, an Op of class `cls` must compute the values, and none may be needed for the
        shapes. `excluding` names rewrites to leave out. `warn` warns of an input with two axes of the same
        length, which could hide a mix-up of the two.
        """
        mode = self._shape_mode().excluding(*excluding or ())
        for x, value in zip(inputs, numeric_inputs):
            if not (warn and isinstance(x, Tensor)):
                continue
            free = [n for n, is_fixed in zip(np.shape(value), x.broadcastable) if not is_fixed]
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
