"""The nodes of a graph: a `Variable` has a `Type`, and an `Apply` computes variables from variables."""

from __future__ import annotations

import copy
import itertools
import sys
import types
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph.conversions import as_object_array
from graphc.graph.dialect import is_theano_code
from graphc.graph.late import late
from graphc.graph.origin import Origin, current_origin
from graphc.graph.pickling import Linked

if TYPE_CHECKING:
    from graphc.graph.op import Op


#: Numbers variables as they are made, so that a loop can tell what its step function has built.
next_serial = itertools.count().__next__


class Tag(types.SimpleNamespace):
    """Room for any attribute that a user wants to hang on a variable or a node."""


class Type:
    """The set of values that a variable can take."""

    def filter(self, value: Any, strict: bool = False, allow_downcast: bool | None = None) -> Any:
        """Returns `value` in this type's own form, or raises TypeError."""
        raise NotImplementedError(f"{type(self).__name__} must define filter().")

    def is_valid_value(self, value: Any) -> bool:
        """Whether `value` is of this type as it stands."""
        try:
            self.filter(value, strict=True)
        except (TypeError, ValueError):
            return False
        return True

    def filter_variable(self, other: Any, allow_convert: bool = True) -> Any:
        """Returns a variable of this type that equals `other`, or raises TypeError."""
        if not isinstance(other, Variable):
            return self.make_constant(other)
        if other.type != self:
            raise TypeError(f"{other} has the type {other.type}, where {self} is needed.")
        return other

    def make_variable(self, name: str | None = None) -> Any:
        """A new variable of this type."""
        return Variable(self, name=name)

    def make_constant(self, value: Any, name: str | None = None) -> Any:
        """A new constant of this type."""
        return Constant(self, value, name)

    def values_eq(self, a: Any, b: Any) -> bool:
        """Whether two values of this type are the same."""
        return a == b

    def values_eq_approx(self, a: Any, b: Any) -> bool:
        """Whether two values of this type are the same up to rounding."""
        return self.values_eq(a, b)

    def __call__(self, name: str | None = None) -> Any:
        return self.make_variable(name)


class Generic(Type):
    """Any Python object."""

    def filter(self, value: Any, strict: bool = False, allow_downcast: bool | None = None) -> Any:
        return value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return type(self).__name__


class Variable(Linked):
    """A symbolic value: an input of a graph, or output `index` of the node `owner`. Compared by identity."""

    # For an instance that no constructor made, such as one that Theano pickled.
    origin: Origin | None = None
    serial = -1
    #: For a tensor that is made of Python numbers alone: those that a dtype must hold for it to take that.
    weak: tuple[int | float, ...] | None = None

    def __init__(
        self, type: Any, owner: Apply | None = None, index: int | None = None, name: str | None = None
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"A variable's name is a string, not {name!r}.")
        self.type: Any = type
        self.owner: Any = owner
        self.index: Any = index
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

    def eval(self, inputs_to_values: Mapping[Any, Any] | None = None) -> Any:
        """Computes this variable from the given values. The compiled function is kept for the next time."""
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

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_functions"} | {"serial": -1}

    def __repr__(self) -> str:
        if self.name is not None:
            return self.name
        return f"<{self.type}>" if self.owner is None else f"{self.owner.op}.{self.index}"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


class Constant(Variable):
    """A variable whose value, `data`, is known when the graph is built."""

    def __init__(self, type: Any, data: Any, name: str | None = None) -> None:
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


class Apply(Linked):
    """One use of an Op: it computes `outputs` from `inputs`."""

    def __init__(self, op: Op, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.op: Any = op
        self.inputs: list[Any] = list(inputs)
        self.outputs: list[Any] = list(outputs)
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
    def out(self) -> Any:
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

    def default_output(self) -> Any:
        """The same as `out`."""
        return self.out

    def get_parents(self) -> list[Any]:
        """The inputs, in a new list."""
        return list(self.inputs)

    def clone(self) -> Apply:
        """This node with new outputs."""
        return self.clone_with_new_inputs(self.inputs)

    def clone_with_new_inputs(self, inputs: Sequence[Any], strict: bool = True) -> Apply:
        """This node on other inputs. They are converted to the old types, or without `strict` retype it."""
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


def as_list(items: Any) -> list[Any]:
    """A list or tuple as a list, None as an empty one, and anything else as a list of one."""
    if items is None:
        return []
    return list(items) if isinstance(items, list | tuple) else [items]


def shaped_like(template: Any, items: Sequence[Any]) -> Any:
    """Undoes `as_list`: `items` as the same kind of thing as `template`."""
    if isinstance(template, list | tuple):
        return tuple(items) if isinstance(template, tuple) else list(items)
    return items[0]
