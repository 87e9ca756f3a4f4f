"""Variables whose value lives between calls."""

import copy
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from graphc.graph.basic import Generic, Variable
from graphc.graph.conversions import require_plain
from graphc.graph.late import late
from graphc.graph.tensor import Tensor
from graphc.graph.tensor_type import TensorType

#: DLPack's codes for a GPU's memory: plain, and managed.
_DLPACK_CUDA = 2, 13


class OnDevice:
    """The base of a backend's arrays that lie in a device's memory."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def get(self) -> np.ndarray:
        """A copy on the host."""
        raise NotImplementedError

    def _lend(self) -> "OnDevice":
        """The array itself, which is from now on the user's too."""
        raise NotImplementedError

    def _copy(self) -> "OnDevice":
        raise NotImplementedError


def is_device_array(value: Any) -> bool:
    """Whether `value` is an array on a GPU, of any library."""
    if isinstance(value, OnDevice | np.ndarray):
        return isinstance(value, OnDevice)
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(value, "__cuda_array_interface__")


class Container:
    """The storage behind a shared variable and its clones. Compiled functions read `storage[0]`."""

    def __init__(
        self, type: Any, value: Any, strict: bool = False, allow_downcast: bool | None = None
    ) -> None:
        self.type, self.strict, self.allow_downcast = type, strict, allow_downcast
        self.storage: list[Any] = [None]
        #: Held by a call that updates the value, so that such calls take turns.
        self.lock = threading.RLock()
        self.value = value

    @property
    def value(self) -> Any:
        """The stored value, or a copy of one that lies on a device. A new one must pass the type's filter."""
        value = self.storage[0]
        return value.get() if isinstance(value, OnDevice) else value

    @value.setter
    def value(self, value: Any) -> None:
        if isinstance(self.type, TensorType) and is_device_array(value):
            filtered = late.on_device(value, self.type)
        else:
            filtered = self.type.filter(value, strict=self.strict, allow_downcast=self.allow_downcast)
        with self.lock:
            self.storage[0] = filtered

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())


class SharedVariable(Variable):
    """An implicit input of every function that uses it. A clone shares its storage.

    If the attribute `default_update` is set, each such function also stores that expression in it.
    """

    def __init__(
        self,
        name: str | None,
        type: Any,
        value: Any,
        strict: bool = False,
        allow_downcast: bool | None = None,
        container: Container | None = None,
    ) -> None:
        super().__init__(type, name=name)
        self.container = container or Container(type, value, strict, allow_downcast)

    def clone(self) -> Any:
        twin = super().clone()
        vars(twin).pop("default_update", None)
        return twin

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A copy of the value, or with `borrow` the stored object itself.

        A value on a GPU is copied to the host, unless `return_internal_type` asks for a device array.
        """
        if isinstance(value := self.container.storage[0], OnDevice):
            return (value if borrow else value._copy())._lend() if return_internal_type else value.get()
        return self.container.value if borrow else copy.deepcopy(self.container.value)

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        """Stores a copy of `new_value`, or with `borrow` the object itself. Its shape may be new."""
        self.container.value = new_value if borrow else _own_copy(new_value)


class TensorSharedVariable(Tensor, SharedVariable):
    """A shared variable that holds an array."""

    def zero(self, borrow: bool = False) -> None:
        """Sets all elements to 0."""
        self.container.value = np.zeros_like(self.container.value)


def _own_copy(value: Any) -> Any:
    if isinstance(value, Variable):
        raise TypeError(f"A shared variable holds a value, not the symbolic variable {value}.")
    if is_device_array(value):
        return late.on_device(value, None)._copy()
    return value.copy(order="C") if isinstance(value, np.ndarray) else copy.deepcopy(value)


#: Each takes the arguments of `shared` but `borrow`, and returns None for a value that is not its kind.
shared_constructors: list[Callable[..., SharedVariable | None]] = []


def shared(
    value: Any,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    broadcastable: Any = None,
    *,
    shape: Any = None,
) -> Any:
    """A shared variable that starts as a copy of `value`, or with `borrow` as `value` itself.

    All extents of an array are free, unless `broadcastable` or `shape` fixes some.
    """
    if isinstance(value, Variable) or not borrow:
        value = _own_copy(value)
    for constructor in shared_constructors:
        if variable := constructor(value, name, strict, allow_downcast):
            return variable
    if is_device_array(value):
        array = late.on_device(value, None)
    elif isinstance(value, np.ndarray | np.generic | int | float | complex):
        array = np.asanyarray(value)
    else:
        require_plain(value)
        return SharedVariable(name, Generic(), value, strict, allow_downcast)
    if broadcastable is None and shape is None:
        shape = (None,) * array.ndim
    type = TensorType(array.dtype, broadcastable, shape=shape)
    return TensorSharedVariable(name, type, array, strict, allow_downcast)
