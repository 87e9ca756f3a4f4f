"""Calls a user's function on variables. Outside `jit`, it also computes what that has built."""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import ParamSpec, TypeAlias

import numpy as np

from graphc.array_functions.table import as_operand, as_weak, is_python_number
from graphc.compile.function import function
from graphc.config import config
from graphc.func.trees import Structure, Tree, leaves_like, tree_flatten, tree_leaves
from graphc.graph.basic import Constant, Variable
from graphc.graph.conversions import plain_array
from graphc.graph.dialect import is_tracing, tracing
from graphc.graph.dtypes import complex_dtype, complex_dtypes, float_dtypes
from graphc.graph.origin import at_users_line
from graphc.graph.shared import SharedVariable
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.graph.tensor_type import TensorType
from graphc.graph.traversal import Memo, graph_inputs, rebuild
from graphc.ops.control.gradient_control import view_op
from graphc.ops.convert import constant
from graphc.ops.elemwise import math

#: A function from trees of arrays to a tree of arrays.
Traceable: TypeAlias = Callable[..., Tree]
_Parameters = ParamSpec("_Parameters")
#: Outside `jit`, a constant of more elements is passed as an argument, so that a new value compiles nothing.
MAX_CONSTANT_SIZE = 16
#: Whether the trace is one that is computed at once, for the arrays of this one call.
_is_eager: ContextVar[bool] = ContextVar("is_eager", default=False)


def is_array(leaf: object) -> bool:
    """Whether a leaf can be traced: a variable, a number, or anything that NumPy reads as an array."""
    return isinstance(leaf, int | float | complex) or hasattr(leaf, "__array__")


def input_like(leaf: object, name: str | None = None) -> Tensor:
    """A new variable for values with the dtype and the shape of `leaf`. That for a Python number is weak."""
    if not is_array(leaf) or (array := plain_array(leaf)).dtype.kind not in "biufc":
        raise TypeError(
            f"Only arrays and numbers can be traced, not {leaf!r}. Close over it, or name it in jit's "
            f"static_argnums or static_argnames.{at_users_line()}"
        )
    x = TensorType(array.dtype, shape=array.shape)(name)
    return as_weak(x) if is_python_number(leaf) else x


def traced(leaf: object) -> Tensor:
    """A leaf as a variable."""
    if isinstance(leaf, Tensor):
        return leaf
    x = input_like(leaf)
    if not _is_eager.get():
        return constant(leaf)
    x.tag.given = np.array(leaf)
    return x


def traced_leaves(tree: Tree) -> tuple[list[Tensor], Structure]:
    """The leaves of a tree as variables, and its structure."""
    leaves, structure = tree_flatten(tree)
    return list(map(traced, leaves)), structure


def fresh(x: Tensor) -> Tensor:
    """A new variable that equals `x`. A derivative in it leaves out the other uses of `x`."""
    twin = view_op(x)
    twin.weak = x.weak
    return twin


def stand_in(x: Tensor, skipped_axes: int = 0) -> Tensor:
    """A new input of the type of `x`, or of one of its rows."""
    inner = TensorType(x.dtype, shape=x.type.shape[skipped_axes:])()
    return inner if x.weak is None else as_weak(inner)


def in_floatx(y: Tensor) -> Tensor:
    """A result, which is no longer weak: a float that only Python's numbers have made is a `floatX`."""
    dtypes = {"f": config.floatX, "c": complex_dtype(config.floatX)}
    return y if y.weak is None else math.cast(y, dtypes.get(np.dtype(y.dtype).kind, y.dtype))


def kind_of(x: Tensor) -> int:
    """0 for integers and bools, 1 for floats and 2 for complex numbers. Each kind holds those before it."""
    return 2 if x.dtype in complex_dtypes else int(x.dtype in float_dtypes)


def matching(models: Sequence[Tensor], structure: Structure, tree: Tree, what: str) -> list[Tensor]:
    """The leaves of `tree` as variables of the types of `models`. An error calls it `what`."""
    found = []
    for model, leaf in zip(models, leaves_like(structure, tree, what)):
        x = traced(leaf)
        if x.weak is not None and kind_of(model) >= kind_of(x):
            x = math.cast(x, model.dtype)
        if x.dtype != model.dtype or not model.type.admits(x.type.shape):
            raise TypeError(
                f"{what} must be {_described(model)} where it is {_described(x)}. Convert one of them with "
                f"astype, or reshape it.{at_users_line()}"
            )
        found.append(model.type.filter_variable(x))
    return found


def _described(x: Tensor) -> str:
    return f"{x.dtype}{list(x.type.shape)}"


def staged(build: Callable[_Parameters, Tree]) -> Callable[_Parameters, Tree]:
    """`build` as users call it: in a trace or on variables it gives variables, and on arrays it gives arrays.

    On arrays it is traced at each call, so it sees all that has changed. The compiled code is cached.
    """

    @functools.wraps(build)
    def call(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> Tree:
        if is_tracing():
            return build(*arguments, **options)
        is_eager = not holds_variables((arguments, options))
        token = _is_eager.set(is_eager)
        try:
            with tracing():
                results = build(*arguments, **options)
        finally:
            _is_eager.reset(token)
        return _settled(results, is_eager)

    return call


def holds_variables(tree: Tree) -> bool:
    """Whether any leaf is a variable."""
    return any(isinstance(leaf, Variable) for leaf in tree_leaves(tree))


def given_values(outputs: Sequence[Variable]) -> dict[Variable, np.ndarray]:
    """The arguments of a call outside `jit` that `outputs` use, with their values."""
    return {x: x.tag.given for x in graph_inputs(outputs) if hasattr(x.tag, "given")}


def as_constants(values: dict[Variable, np.ndarray]) -> Memo:
    """For `rebuild`: a constant in the place of each of those arguments."""
    return {x: x.type.make_constant(value) for x, value in values.items()}


def _settled(results: Tree, is_eager: bool) -> Tree:
    """The tree with the value of each variable, or as a graph if that is wanted or has a symbolic input."""
    leaves, structure = tree_flatten(results)
    outputs = [in_floatx(y) for y in leaves if isinstance(y, Tensor)]
    values, sources = given_values(outputs), graph_inputs(outputs)
    found: Sequence[object]
    if is_eager and all(x in values or isinstance(x, Constant | SharedVariable) for x in sources):
        large = [x for x in sources if isinstance(x, TensorConstant) and x.data.size > MAX_CONSTANT_SIZE]
        lifted: Memo = {x: x.type() for x in large}
        values |= {lifted[x]: x.data for x in large}
        found = function(list(values), rebuild(outputs, lifted), on_unused_input="ignore")(*values.values())
    else:
        found = rebuild(outputs, as_constants(values))
    supply = iter(found)
    return structure.unflatten(next(supply) if isinstance(leaf, Tensor) else leaf for leaf in leaves)


def results_of(tree: Tree) -> tuple[list[Tensor], Structure]:
    """The leaves of what a traced function has returned, as variables, and its structure."""
    leaves, structure = tree_flatten(tree)
    if others := [leaf for leaf in leaves if not is_array(leaf)]:
        raise TypeError(
            f"A traced function may return only arrays and numbers, not {others[0]!r}.{at_users_line()}"
        )
    return [constant(leaf) if is_python_number(leaf) else as_operand(leaf) for leaf in leaves], structure
