"""The few functions of higher layers that the methods of graph objects call.

`graphc/_bindings.py` sets them when the package is imported. Operators such as `x + y` need no entry here:
`graphc.methods` adds them to their classes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from graphc.graph.basic import Variable
    from graphc.graph.op import Op
    from graphc.graph.shared import OnDevice
    from graphc.graph.tensor import Tensor
    from graphc.graph.tensor_type import TensorType


class _Compiler(Protocol):
    def __call__(self, inputs: Sequence[Variable], outputs: Variable, /) -> Callable[..., object]: ...


class _Hooks:
    #: For `Variable.eval`: `graphc.function`, and the one that Theano's programs get.
    function: _Compiler
    theano_function: _Compiler
    #: For `SharedVariable.set_value`: takes over a GPU array of any library, and checks it against a type.
    on_device: Callable[[object, TensorType | None], OnDevice]
    #: For the default `Op.R_op`.
    transpose_gradient: Callable[[Op, Sequence[Tensor], Sequence[Tensor | None]], Sequence[Variable]]


late = _Hooks()
