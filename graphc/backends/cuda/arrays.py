"""Arrays in the memory of a GPU."""

import math
from typing import Any

import numpy as np

from graphc.backends.cuda.devices import current_device
from graphc.backends.cuda.devices.base import Device, DeviceMemory
from graphc.graph.shared import OnDevice, is_device_array
from graphc.graph.tensor_type import TensorType

#: The default stream, in the terms of `__cuda_array_interface__`.
_DEFAULT_STREAM = 1


class GpuArray(OnDevice):
    """A contiguous array on a GPU. It speaks DLPack and `__cuda_array_interface__`, and `get` copies it back.

    Functions and `to_gpu` make these.
    """

    def __init__(
        self,
        device: Device,
        block: DeviceMemory,
        shape: tuple[int, ...],
        dtype: np.dtype,
        host: np.ndarray | None = None,
    ) -> None:
        self._device, self._block, self.shape, self.dtype = device, block, shape, dtype
        #: The array that it was copied from, for as long as that is sure to have the same elements.
        self._host = host
        #: Whether the user has it. graphc then never overwrites it.
        self._is_lent = False

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self.size * self.dtype.itemsize

    def get(self) -> np.ndarray:
        """A copy on the host."""
        if self._host is not None:
            return self._host.copy()
        with self._device:
            return self._device.download(self._block.ptr, self.shape, self.dtype)

    def _to_host(self) -> np.ndarray:
        return self.get() if self._host is None else self._host

    def _lend(self) -> "GpuArray":
        self._is_lent, self._host = True, None
        return self

    def _copy(self) -> "GpuArray":
        with self._device:
            block = self._device.allocate(self.nbytes)
            if self.nbytes:
                self._device.copy([self._block.ptr, block.ptr], self.nbytes)
                if self._is_lent:
                    self._device.keep_while_busy([self._block])
        return GpuArray(self._device, block, self.shape, self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("An array on a GPU cannot reach the host without a copy.")
        return np.asarray(self.get() if copy else self._to_host(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = self._lend()._block.ptr if self.size else 0, False
        layout = {"shape": self.shape, "typestr": self.dtype.str, "strides": None}
        return {"data": data, "stream": _DEFAULT_STREAM, "version": 3, **layout}

    def __dlpack__(self, **options: Any) -> Any:
        with self._device:
            return self._device.export(self._lend()._block, self.shape, self.dtype, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device.dlpack_device

    def __reduce__(self) -> Any:
        # A pickle must open on a machine without a GPU.
        return self.get().__reduce__()

    def __repr__(self) -> str:
        return f"GpuArray(shape={self.shape}, dtype={self.dtype})"


def to_gpu(array: Any) -> GpuArray:
    """`array` on the GPU that `config` names. One that lies there already, of any library, is not copied."""
    device = current_device()
    with device:
        return on_device(device, array if is_device_array(array) else np.asarray(array))._lend()


def on_device(device: Device, array: Any) -> GpuArray:
    """A NumPy array, or a device array of any library, as an array of `device`."""
    if isinstance(array, GpuArray):
        return array if array._device is device else on_device(device, array._to_host())
    if not isinstance(array, np.ndarray):
        return GpuArray(device, *device.adopt(array))._lend()
    if array.dtype.kind not in "biufc" or not array.dtype.isnative:
        raise TypeError(f"A GPU holds numbers in its own byte order, not the dtype {array.dtype}.")
    return GpuArray(device, device.uploaded(array), array.shape, array.dtype, array)


def checked(type: TensorType, array: GpuArray) -> GpuArray:
    """`array`, if it has this type. Nothing is converted on the device."""
    if array.dtype != type.dtype or not type.admits(array.shape):
        raise TypeError(
            f"An array on a GPU must have the very type {type}, "
            f"but this one is {array.dtype} of shape {array.shape}. Convert it first."
        )
    return array


def shared_value(array: Any, type: TensorType | None = None) -> GpuArray:
    """What a shared variable of `type` stores for a device array of any library."""
    found = array._lend() if isinstance(array, GpuArray) else to_gpu(array)
    return found if type is None else checked(type, found)
