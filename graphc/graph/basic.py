"""The nodes of a graph: a `Variable` has a `Type`, and an `Apply` computes variables from variables."""

from __future__ import annotations

import copy
import itertools
import sys
import types
import typing
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeGuard, TypeVar, cast, overload

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph.conversions import as_object_array
from graphc.graph.dialect import is_theano_code
from graphc.graph.late import late
from graphc.graph.origin import Origin, current_origin
from graphc.graph.pickling import Linked

if TYPE_CHECKING:
    import typing_extensions

    from graphc.graph.op import Op
    from graphc.graph.tensor import Tensor

    # A bare `Apply` is one of any Op. Python's own TypeVar has no default before 3.13.
    _Op = typing_extensions.TypeVar("_Op", bound=Op, default=Op, covariant=True)
else:
    _Op = TypeVar("_Op")

_Item = TypeVar("_Item")
_Input = TypeVar("_Input", bound="Variable")

#: Numbers variables as they are made, so that a loop can tell what its step function has built.
next_serial = itertools.count().__next__


class Tag(types.SimpleNamespace):
    """Room for any attribute that a user wants to hang on a variable or a node."""


class Type:
    """The set of values that a variable can take.

    Calling a type makes a new variable. A subclass defines `filter`, `__eq__` and `__hash__`.
    """

    def filter(self, value: object, strict: bool = False, allow_downcast: bool | None = None) -> Any:
        """Returns `value` in this type's own form, or raises TypeError.

        Parameters
        ----------
        strict
            Whether to refuse a value that needs any conversion.
        allow_downcast
            Whether the conversion may lose precision.
        """
        raise NotImplementedError(f"{type(self).__name__} must define filter().")

    def is_valid_value(self, value: object) -> bool:
        """Whether `value` is of this type as it stands."""
        try:
            self.filter(value, strict=True)
        except (TypeError, ValueError):
            return False
        return True

    def filter_variable(self, other: object, allow_convert: bool = True) -> Variable:
        """Returns a variable of this type that equals `other`, or raises TypeError.

        A value that is no variable becomes a constant.
        """
        if not isinstance(other, Variable):
            return self.make_constant(other)
        if other.type != self:
            raise TypeError(f"{other} has the type {other.type}, where {self} is needed.")
        return other

    def make_variable(self, name: str | None = None) -> Variable:
        """A new variable of this type."""
        return Variable(self, name=name)

    def make_constant(self, value: object, name: str | None = None) -> Constant:
        """A new constant of this type."""
        return Constant(self, value, name)

    def values_eq(self, a: object, b: object) -> bool:
        """Whether two values of this type are the same."""
        return a == b

    def values_eq_approx(self, a: object, b: object) -> bool:
        """Whether two values of this type are the same up to rounding."""
        return self.values_eq(a, b)

    def __call__(self, name: str | None = None) -> Variable:
        return self.make_variable(name)


class Generic(Type):
    """The type of any Python object."""

    def filter(self, value: object, strict: bool = False, allow_downcast: bool | None = None) -> object:
        """Returns `value` as it is."""
        return value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return type(self).__name__


class Variable(Linked):
    """A symbolic value: an input of a graph, or an output of a node.

    Lists, sets and dicts find a variable by its identity.

    Attributes
    ----------
    type
        The values that it can take.
    owner, index
        The node that computes it, and its position among that node's outputs. Both are None for an input.
    name
        What printing and error messages call it. It may be None.
    tag
        Room for your own attributes, and for `test_value`.

    Examples
    --------
    >>> x = T.dvector("x")
    >>> y = T.exp(x)
    >>> y.type, y.owner.inputs, x.owner
    (TensorType(float64, vector), [x], None)
    """

    # For an instance that no constructor made, such as one that Theano pickled.
    origin: Origin | None = None
    serial = -1
    #: A weak tensor is made of Python numbers alone. It adapts to any dtype that holds these numbers.
    weak: tuple[int | float, ...] | None = None

    def __init__(
        self, type: Type, owner: Apply | None = None, index: int | None = None, name: str | None = None
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"A variable's name is a string, not {name!r}.")
        self.type = type
        # Both are None for an input. `| Any` is typeshed's way to say so without forcing a check at each use.
        self.owner: Apply | Any = owner
        self.index: int | Any = index
        self.name = name
        self.tag = Tag()
        self.origin = current_origin()
        self.serial = next_serial()

    def clone(self) -> Self:
        """A new variable of the same type and name, without an owner."""
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__(), owner=None, index=None, tag=Tag(**vars(self.tag)))
        twin.serial = next_serial()
        return twin

    @overload
    def eval(self: Tensor, inputs_to_values: Mapping[_Input, object] | None = None) -> np.ndarray: ...  # type: ignore[misc]
    @overload
    def eval(self, inputs_to_values: Mapping[_Input, object] | None = None) -> Any: ...
    def eval(self, inputs_to_values: Mapping[_Input, object] | None = None) -> Any:
        """Computes this variable. The compiled function is cached for the next call.

        Parameters
        ----------
        inputs_to_values
            A dict with a value for each input that the variable depends on.

        Examples
        --------
        >>> x, y = T.dvector("x"), T.dscalar("y")
        >>> (x * y).eval({x: [1, 2], y: 10})
        array([10., 20.])
        """
        values = dict(inputs_to_values or {})
        functions = vars(self).setdefault("_functions", {})
        function = late.theano_function if is_theano_code() else late.function
        key = function, *values
        if key not in functions:
            functions[key] = function(list(values), self)
        return functions[key](*values.values())

    def get_parents(self) -> list[Apply]:
        """The owner, in a list, if there is one."""
        return as_list(self.owner)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        # SciPy's sparse matrices leave an operator to an operand that becomes an array of objects.
        is_probe = sys._getframe(1).f_globals.get("__name__", "").startswith("scipy.sparse.")
        return as_object_array(self, dtype, is_expected=is_probe)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_functions"} | {"serial": -1}

    def __repr__(self) -> str:
        if self.name is not None:
            return self.name
        return f"<{self.type}>" if self.owner is None else f"{self.owner.op}.{self.index}"


class Constant(Variable):
    """A variable whose value, `data`, is known when the graph is built."""

    def __init__(self, type: Type, data: object, name: str | None = None) -> None:
        super().__init__(type, name=name)
        self.data = type.filter(data)

    @property
    def value(self) -> Any:
        """The same as `data`."""
        return self.data

    def signature(self) -> Hashable:
        """A key that is equal for constants that can stand for each other."""
        return self.type, id(self.data)

    def __repr__(self) -> str:
        if self.name is not None:
            return self.name
        text = " ".join(str(self.data).split())
        return f"{type(self).__name__}{{{text if len(text) <= 24 else text[:11] + '..' + text[-11:]}}}"


class Apply(Linked, typing.Generic[_Op]):
    """A node of a graph: one use of `op`, which computes `outputs` from `inputs`.

    In an annotation, `Apply[Dot]` is a node whose Op is a `Dot`.

    Examples
    --------
    >>> x = T.dmatrix("x")
    >>> node = T.dot(x, x).owner
    >>> node.op, node.inputs, node.outputs
    (Dot, [x, x], [Dot.0])
    """

    def __init__(self, op: _Op, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.op = op
        self.inputs, self.outputs = typed_as_tensors(inputs), typed_as_tensors(outputs)
        self.tag = Tag()
        for variable in self.inputs + self.outputs:
            if not isinstance(variable, Variable):
                raise TypeError(f"{op} was given {variable!r}, not a variable. Use as_tensor_variable.")
        for index, output in enumerate(self.outputs):
            if output.owner is not None:
                raise ValueError(f"An output of {op} must be a new variable, but {output} has an owner.")
            output.owner, output.index = self, index

    @property
    def origin(self) -> Origin | None:
        """The user's line that made this node."""
        return self.outputs[0].origin if self.outputs else None

    @property
    def out(self) -> Tensor:
        """The Op's default output, or the only one."""
        if self.op.default_output is None and len(self.outputs) != 1:
            raise AttributeError(f"{self.op} has {len(self.outputs)} outputs and no default_output.")
        return self.outputs[self.op.default_output or 0]

    @property
    def nin(self) -> int:
        """The number of inputs."""
        return len(self.inputs)

    @property
    def nout(self) -> int:
        """The number of outputs."""
        return len(self.outputs)

    def default_output(self) -> Tensor:
        """The same as `out`."""
        return self.out

    def get_parents(self) -> list[Tensor]:
        """The inputs, in a new list."""
        return list(self.inputs)

    def clone(self) -> Apply:
        """This node with new outputs."""
        return self.clone_with_new_inputs(self.inputs)

    def clone_with_new_inputs(self, inputs: Sequence[Variable], strict: bool = True) -> Apply:
        """A copy of this node that reads `inputs`.

        With `strict`, each input is converted to the type of the old one. Without it, the Op finds the
        outputs' types anew.
        """
        inputs = list(inputs)
        if any(old.type != new.type for old, new in zip(self.inputs, inputs, strict=True)):
            if not strict:
                return self.op.make_node(*inputs)
            inputs = [old.type.filter_variable(new) for old, new in zip(self.inputs, inputs)]
        twin = Apply(self.op, inputs, [output.clone() for output in self.outputs])
        twin.tag = copy.copy(self.tag)
        return twin

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(str, self.inputs))})"


def applies(node: object, op_class: type[_Op]) -> TypeGuard[Apply[_Op]]:
    """Whether `node` is a node whose Op is of this class. It may be None, as an input's owner is."""
    return isinstance(node, Apply) and isinstance(node.op, op_class)


def typed_as_tensors(variables: Iterable[Variable]) -> list[Tensor]:
    """The variables in a new list. Nothing is checked: this only informs a type checker.

    The variables of nodes and graphs are typed as tensors, since nearly all are. Code that can meet another
    kind, such as a sparse matrix or a disconnected gradient, asks with `isinstance`.
    """
    return list(variables)  # type: ignore[arg-type]


def as_list(items: Sequence[_Item] | _Item | None) -> list[_Item]:
    """A list or tuple as a list, None as an empty one, and anything else as a list of one."""
    if items is None:
        return []
    return list(items) if isinstance(items, list | tuple) else [cast("_Item", items)]


def shaped_like(template: object, items: Sequence[object]) -> Any:
    """Undoes `as_list`: `items` as the same kind of thing as `template`."""
    if isinstance(template, list | tuple):
        return tuple(items) if isinstance(template, tuple) else list(items)
    return items[0]
