"""Variables whose value lives between calls."""

from __future__ import annotations

import copy
import threading
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, Literal, Self, overload

import numpy as np

from graphc.graph.basic import Generic, Type, Variable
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

    def _lend(self) -> OnDevice:
        """Marks the array as one that the user holds too, and returns it."""
        raise NotImplementedError

    def _copy(self) -> OnDevice:
        raise NotImplementedError


def is_device_array(value: object) -> bool:
    """Whether `value` is an array on a GPU, of any library."""
    if isinstance(value, OnDevice | np.ndarray):
        return isinstance(value, OnDevice)
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(value, "__cuda_array_interface__")


class Container:
    """The storage behind a shared variable and its clones. Compiled functions read `storage[0]`."""

    def __init__(
        self, type: Type, value: object, strict: bool = False, allow_downcast: bool | None = None
    ) -> None:
        self.type, self.strict, self.allow_downcast = type, strict, allow_downcast
        self.storage: list[Any] = [None]
        #: Held by a call that updates the value, so that such calls take turns.
        self.lock = threading.RLock()
        self.value = value

    @classmethod
    def empty(cls, type: Type) -> Container:
        """A container that holds None until it is given a value."""
        container = cls(Generic(), None)
        container.type = type
        return container

    @property
    def value(self) -> Any:
        """The stored value, or a copy of one that lies on a device. A new one must pass the type's filter."""
        value = self.storage[0]
        return value.get() if isinstance(value, OnDevice) else value

    @value.setter
    def value(self, value: object) -> None:
        if isinstance(self.type, TensorType) and is_device_array(value):
            filtered = late.on_device(value, self.type)
        else:
            filtered = self.type.filter(value, strict=self.strict, allow_downcast=self.allow_downcast)
        with self.lock:
            self.storage[0] = filtered

    #: Theano's other name.
    data = value

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, lock=threading.RLock())


class SharedVariable(Variable):
    """A variable that keeps its value between calls. `shared` makes one.

    It is an implicit input of every function that uses it. A clone shares its storage.

    Attributes
    ----------
    default_update
        Absent until you set it to an expression. Each function that uses the variable then stores that
        expression in it, unless its `updates` give another.
    """

    default_update: Tensor | Any

    def __init__(
        self,
        name: str | None,
        type: Type,
        value: object,
        strict: bool = False,
        allow_downcast: bool | None = None,
        container: Container | None = None,
    ) -> None:
        super().__init__(type, name=name)
        self.container = container or Container(type, value, strict, allow_downcast)

    def clone(self) -> Self:
        """A new variable on the same storage, without a `default_update`."""
        twin = super().clone()
        vars(twin).pop("default_update", None)
        return twin

    @overload
    def get_value(  # type: ignore[misc]
        self: Tensor, borrow: bool = False, return_internal_type: Literal[False] = False
    ) -> np.ndarray: ...
    @overload
    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any: ...
    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A copy of the value.

        Parameters
        ----------
        borrow
            Whether to return the stored object itself, and no copy.
        return_internal_type
            Whether a value on a GPU stays there. Otherwise it is copied to the host.
        """
        if isinstance(value := self.container.storage[0], OnDevice):
            if not return_internal_type:
                return value.get()
            return value._lend() if borrow else value._copy()._lend()
        return self.container.value if borrow else copy.deepcopy(self.container.value)

    def set_value(self, new_value: object, borrow: bool = False) -> None:
        """Stores a copy of `new_value`, or with `borrow` the object itself.

        The shape may change, but the dtype and the number of axes stay.

        Examples
        --------
        >>> w = graphc.shared(np.zeros(2))
        >>> w.set_value([1, 2, 3])
        >>> w.get_value()
        array([1., 2., 3.])
        """
        self.container.value = new_value if borrow else _own_copy(new_value)


class TensorSharedVariable(Tensor, SharedVariable):
    """A shared variable that holds an array."""

    def zero(self, borrow: bool = False) -> None:
        """Sets all elements to 0."""
        self.container.value = np.zeros_like(self.container.value)


def with_default_update(variables: Iterable[Variable]) -> list[SharedVariable]:
    """The shared variables among `variables` that have a `default_update`."""
    return [x for x in variables if isinstance(x, SharedVariable) and hasattr(x, "default_update")]


def _own_copy(value: object) -> object:
    if isinstance(value, Variable):
        raise TypeError(f"A shared variable holds a value, not the symbolic variable {value}.")
    if is_device_array(value):
        return late.on_device(value, None)._copy()
    return value.copy(order="C") if isinstance(value, np.ndarray) else copy.deepcopy(value)


#: Each takes the arguments of `shared` but `borrow`, and returns None for a value that is not its kind.
shared_constructors: list[Callable[..., SharedVariable | None]] = []


@overload
def shared(
    value: np.ndarray | np.generic | float,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    broadcastable: Iterable[int] | None = None,
    *,
    shape: Iterable[int | None] | None = None,
) -> TensorSharedVariable: ...
@overload
def shared(
    # Nearly anything but an array. Were this `object`, mypy would take an array of unknown dtype for either.
    value: Hashable | Sequence[object] | Mapping[Any, object] | AbstractSet[object],
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    broadcastable: Iterable[int] | None = None,
    *,
    shape: Iterable[int | None] | None = None,
) -> Any: ...
def shared(
    value: object,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    broadcastable: Iterable[int] | None = None,
    *,
    shape: Iterable[int | None] | None = None,
) -> SharedVariable:
    """A variable that keeps its value between calls, such as a model's parameter.

    Parameters
    ----------
    value
        The first value. An array or a number gives a tensor, and a SciPy matrix a sparse variable. Anything
        else, a list too, is kept as a Python object.
    strict
        Whether `set_value` takes only arrays of exactly this dtype.
    allow_downcast
        Whether `set_value` may lose precision.
    borrow
        Whether to keep `value` itself, and no copy.
    broadcastable, shape
        Either fixes the lengths of some axes, as in `TensorType`. By default all may change.

    Examples
    --------
    >>> total, x = graphc.shared(0.0, "total"), T.dscalar("x")
    >>> add = graphc.function([x], total, updates={total: total + x})
    >>> add(2), add(3)
    (array(0.), array(2.))
    >>> total.get_value()
    array(5.)
    """
    if isinstance(value, Variable) or not borrow:
        value = _own_copy(value)
    for constructor in shared_constructors:
        if (variable := constructor(value, name, strict, allow_downcast)) is not None:
            return variable
    array: OnDevice | np.ndarray
    if is_device_array(value):
        array = late.on_device(value, None)
    elif isinstance(value, np.ndarray | np.generic | int | float | complex):
        array = np.asanyarray(value)
    else:
        require_plain(value)
        if isinstance(value, dict) and any(isinstance(x, np.ndarray | dict) for x in value.values()):
            message = (
                "shared() keeps a dict as one Python object, which no Op can compute with. For a variable "
                "of each array, write graphc.func.tree_map(graphc.shared, arrays)."
            )
            warnings.warn(message, stacklevel=2)
        return SharedVariable(name, Generic(), value, strict, allow_downcast)
    if broadcastable is None and shape is None:
        shape = (None,) * len(array.shape)
    type = TensorType(array.dtype, broadcastable, shape=shape)
    return TensorSharedVariable(name, type, array, strict, allow_downcast)
