"""The few functions of higher layers that the methods of graph objects call.

`graphc/_bindings.py` sets them when the package is imported. Operators such as `x + y` need no entry here:
`graphc.methods` adds them to their classes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphc.graph.basic import Variable
    from graphc.graph.op import Op
    from graphc.graph.shared import OnDevice
    from graphc.graph.tensor import Tensor
    from graphc.graph.tensor_type import TensorType


class _Hooks:
    #: For `Variable.eval`: `graphc.function`, and the one that Theano's programs get.
    function: Callable[..., Callable[..., object]]
    theano_function: Callable[..., Callable[..., object]]
    #: For `SharedVariable.set_value`: takes over a GPU array of any library, and checks it against a type.
    on_device: Callable[[object, TensorType | None], OnDevice]
    #: For the default `Op.R_op`.
    transpose_gradient: Callable[[Op, Sequence[Tensor], Sequence[Tensor | None]], Sequence[Variable]]
    #: For `Tensor.__array_namespace__`: gives `graphc.numpy`.
    array_namespace: Callable[[], ModuleType]
    #: For `Function.save`: `graphc.save`.
    save: Callable[..., None]


late = _Hooks()
