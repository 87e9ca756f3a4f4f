"""The protocol that every Op follows, built in or a user's."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from graphc.graph.basic import Apply, Type, Variable
from graphc.graph.late import late
from graphc.graph.origin import current_origin, inherit_origin
from graphc.graph.tensor import Tensor
from graphc.graph.test_values import attach_test_values, wants_test_values

#: Where `perform` puts its results: a list of one element for each output.
Storage = list[list[object]]


class MethodNotDefined(NotImplementedError):
    """An Op lacks a method that was needed."""


class Op:
    """An operation on variables. Calling it adds a node to the graph, and returns the node's outputs.

    A subclass defines `make_node` (or `itypes` and `otypes`) and `perform`. It may add `infer_shape`,
    `grad` or `L_op`, `R_op` and `connection_pattern`. It runs in Python: for native code, see `TensorOp`.

    Attributes
    ----------
    __props__
        The names of the attributes that make two instances equal. Without it, an instance equals only itself.
    itypes, otypes
        The types of the inputs and the outputs, for an Op that has no `make_node` of its own.
    default_output
        The position of the only output that a call returns. None stands for all.

    Examples
    --------
    >>> class Double(graphc.Op):
    ...     itypes = otypes = [T.dvector]
    ...
    ...     def perform(self, node, inputs, output_storage):
    ...         output_storage[0][0] = 2 * inputs[0]
    ...
    ...     def grad(self, inputs, output_grads):
    ...         return [2 * output_grads[0]]
    >>> x = T.dvector("x")
    >>> y = Double()(x)
    >>> graphc.function([x], [y, graphc.grad(y.sum(), x)])([1, 5])
    [array([ 2., 10.]), array([2., 2.])]
    """

    __props__: tuple[str, ...]
    itypes: Sequence[Type] | None = None
    otypes: Sequence[Type] | None = None
    default_output: int | None = None
    #: Whether running the Op does more than compute its outputs. Such nodes keep their order.
    has_effects = False
    #: Whether zero gradients of the outputs are sure to give zero gradients of the inputs.
    passes_zero_gradients = False
    #: For a Python Op: whether each output element depends only on the inputs' elements at its position.
    is_elementwise = False

    @property
    def runs_users_code(self) -> bool:
        """Whether `perform` is not graphc's own, and so may change or keep the values that it meets."""
        return not type(self).__module__.startswith("graphc.")

    def make_node(self, *inputs: Any) -> Apply:
        """Checks `inputs`, and returns the node that applies this Op to them."""
        if self.itypes is None or self.otypes is None:
            raise MethodNotDefined(f"{self} must define make_node, or itypes and otypes.")
        if len(inputs) != len(self.itypes):
            raise ValueError(f"{self} takes {len(self.itypes)} inputs, not {len(inputs)}.")
        converted = [type.filter_variable(value) for type, value in zip(self.itypes, inputs)]
        return Apply(self, converted, [type() for type in self.otypes])

    def __call__(self, *inputs: object, return_list: bool = False, **options: object) -> Any:
        # The line that counts is the one that applies the Op, even if make_node is the user's code too.
        with inherit_origin(current_origin()):
            outputs = self.make_node(*inputs, **options).outputs
        if wants_test_values():
            attach_test_values(outputs)
        if self.default_output is not None:
            outputs = [outputs[self.default_output]]
        return outputs[0] if len(outputs) == 1 and not return_list else list(outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Storage) -> None:
        """Computes the outputs in Python, and puts output `i` into `output_storage[i][0]`."""
        if hasattr(self, "make_thunk"):
            return _run_thunk(node, inputs, output_storage)
        hint = " graphc does not run an Op's own C code." if hasattr(self, "c_code") else ""
        raise MethodNotDefined(f"{self} cannot run: it must define perform.{hint}")

    def infer_shape(self, *arguments: Any) -> Any:
        """The symbolic shape of each output, from those of the inputs.

        Define it with the parameters `(node, shapes)` or `(fgraph, node, shapes)`.
        """
        raise MethodNotDefined(f"{self} does not define infer_shape.")

    def grad(self, inputs: Sequence[Tensor], output_grads: Sequence[Tensor]) -> Sequence[Variable]:
        """The gradient of a cost with respect to each input, given that with respect to each output."""
        if type(self).L_op is Op.L_op:
            raise MethodNotDefined(f"{self} cannot be differentiated: it must define grad or L_op.")
        return self.L_op(inputs, self.make_node(*inputs).outputs, output_grads)

    def L_op(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], output_grads: Sequence[Tensor]
    ) -> Sequence[Variable]:
        """The same as `grad`, for a rule that also uses the outputs."""
        return self.grad(inputs, output_grads)

    def R_op(
        self, inputs: Sequence[Tensor], eval_points: Sequence[Tensor | None]
    ) -> Sequence[Variable | None]:
        """How each output changes when the inputs change by `eval_points`. None stands for no change."""
        return late.transpose_gradient(self, inputs, eval_points)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """For each input, and for each output: whether the input's elements affect the output's."""
        return [[True] * len(node.outputs) for _ in node.inputs]

    def do_constant_folding(self, node: Apply) -> bool:
        """Whether a node with constant inputs may be computed when compiling."""
        return not self.has_effects

    def _props(self) -> tuple[object, ...]:
        return tuple([getattr(self, name) for name in self.__props__])

    def _props_dict(self) -> dict[str, object]:
        return dict(zip(self.__props__, self._props()))

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        return type(other) is type(self) and hasattr(self, "__props__") and self._props() == other._props()

    def __hash__(self) -> int:
        return hash((type(self), self._props())) if hasattr(self, "__props__") else object.__hash__(self)

    def __str__(self) -> str:
        props = ", ".join(f"{name}={getattr(self, name)}" for name in getattr(self, "__props__", ()))
        return type(self).__name__ + (f"{{{props}}}" if props else "")

    def __repr__(self) -> str:
        return str(self)


def _run_thunk(node: Apply, inputs: Sequence[object], output_storage: Storage) -> None:
    """Runs an Op whose `make_thunk` gives a function that reads and writes cells."""
    cells = {x: [value] for x, value in zip(node.inputs, inputs)} | dict(zip(node.outputs, output_storage))
    computed = {x: [x not in node.outputs] for x in cells}
    thunk = node.op.make_thunk(node, cells, computed, [])  # type: ignore[attr-defined]
    # A lazy thunk first names the inputs that it needs. All of them are there.
    while thunk() and getattr(thunk, "lazy", False):
        pass


def may_fold(node: Apply) -> bool:
    """Calls the `do_constant_folding` of the node's Op. That of Theano-PyMC takes a graph first."""
    method: Any = node.op.do_constant_folding
    return method(None, node) if method.__code__.co_argcount == 3 else method(node)


def call_infer_shape(node: Apply, shapes: Sequence[Sequence[Variable] | None], fgraph: object = None) -> Any:
    """Calls the `infer_shape` of the node's Op, with or without `fgraph` as its signature asks."""
    try:
        inspect.signature(node.op.infer_shape).bind(node, shapes)
    except TypeError:
        return node.op.infer_shape(fgraph, node, shapes)
    return node.op.infer_shape(node, shapes)
