"""What a row of the table of operators is, and what it may ask of its node."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from graphc.formats.onnx.errors import NotStatic, UnsupportedError
from graphc.formats.onnx.extents import Extents
from graphc.formats.onnx.limits import ConstantFolder, parts
from graphc.graph.annotations import TensorLike
from graphc.graph.basic import Constant
from graphc.graph.shared import SharedVariable
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import graph_inputs
from graphc.ops.convert import normalize_axis
from graphc.ops.elemwise.math import cast
from graphc.ops.shapes.shape import flatten

Choice = TypeVar("Choice")
Row = Callable[..., Any]
#: Integers that an older opset gives as an attribute, and a newer one as an input.
Integers = Tensor | Sequence[int]

#: A row takes the `Node`, the inputs by position and the attributes by their names in lower case, and gives
#: an output or a list of them. An absent input is None. An attribute that a later opset made an input
#: arrives in the same parameter.
OPERATORS: dict[str, Row] = {}
_DELEGATES: dict[Row, Row] = {}


def operator(*names: str, options_of: Row | None = None) -> Callable[[Row], Row]:
    """Makes a function the row of these operators. It passes its `**options` on to `options_of`."""

    def register(row: Row) -> Row:
        if options_of is not None:
            _DELEGATES[row] = options_of
        OPERATORS.update(dict.fromkeys(names, row))
        return row

    return register


@functools.cache
def attribute_names(row: Row) -> set[str]:
    """The attributes that a row understands. Any other is refused, since it would change the result."""
    return {*inspect.signature(row).parameters, *inspect.signature(_DELEGATES.get(row, row)).parameters}


def chosen(choices: Mapping[str, Choice], name: str) -> Choice:
    """The entry that the value of an attribute names."""
    if name not in choices:
        raise UnsupportedError(f"The option {name!r} is not one of {', '.join(choices)}.")
    return choices[name]


def scalar(x: Any) -> Any:
    """A tensor of one element as a scalar. Numbers and None stay."""
    return flatten(x)[0] if isinstance(x, Tensor) and x.ndim else x


@dataclass(frozen=True)
class Node:
    """One use of an operator."""

    #: The opset in which the operator last changed.
    version: int
    #: For each output, whether the model names it.
    outputs: list[bool]
    extents: Extents
    fold: ConstantFolder

    def shape(self, x: Tensor) -> list[int | Tensor]:
        """The extents of `x`: numbers where they are static, and else scalars."""
        return self.extents.shape(x)

    def wants(self, position: int) -> bool:
        """Whether the model names this output."""
        return position < len(self.outputs) and self.outputs[position]

    def value(self, x: TensorLike | None) -> np.ndarray | None:
        """The value of `x`, unless it depends on inputs. An initializer counts as a constant here."""
        if not isinstance(x, Tensor):
            return None if x is None else np.asarray(x)
        roots = [root for root in graph_inputs([x]) if not isinstance(root, Constant)]
        values = [root.get_value(borrow=True) for root in roots if isinstance(root, SharedVariable)]
        return self.fold(roots, x, values) if len(values) == len(roots) else None

    def known(self, x: TensorLike, what: str) -> Any:
        """The value of `x` as a number or a list, which the graph's structure depends on."""
        if (value := self.value(x)) is None:
            raise NotStatic(x, what)
        return value.tolist()

    def axes(self, axes: Integers | int | None, ndim: int) -> list[int]:
        """Axes that must be known, from 0 to `ndim` - 1 and in their order. None stands for all."""
        listed = range(ndim) if axes is None else np.ravel(self.known(axes, "An axis")).tolist()
        return [normalize_axis(axis, ndim) for axis in listed]

    def integers(self, x: Integers) -> list[int | Tensor]:
        """The elements of a vector whose length is known: numbers where they are known, and else scalars."""
        if not isinstance(x, Tensor):
            return list(x)
        if None in x.type.shape:
            return np.ravel(self.known(x, "The length of a shape")).tolist()
        x = flatten(cast(x, "int64"))
        parts(self.extents.array(x).size.value, "The length of a shape")
        return [x[i] if n is None else n for i, n in enumerate(self.extents.elements(x))]
