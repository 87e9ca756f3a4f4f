"""A real GPU, through CuPy.

All work goes to CUDA's default stream, which CuPy and PyTorch use too, so their work and ours keep their
order. Only a capture uses another stream.
"""

import collections
import contextlib
import ctypes
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphc.backends.cuda.devices.base import CudaSource, Device, DeviceMemory, Dimensions, Gemm, GpuError
from graphc.backends.cuda.devices.libraries import INSTALL, Blas, cached_cubins, load_library
from graphc.config import config

_WAYS_OUT = "Set config.device to 'cpu' to run on the host, or config.cuda.emulate to test without a GPU."
_DLPACK_CUDA = 2


class Hardware(Device):
    """GPU `number`, as CUDA counts them."""

    def __init__(self, number: int) -> None:
        super().__init__()
        try:
            self._cupy = importlib.import_module("cupy")
        except ImportError as error:
            raise GpuError(
                f"Running on a GPU needs CuPy, which does not import. {INSTALL} {_WAYS_OUT}"
            ) from error
        self._cuda, self._runtime = self._cupy.cuda, self._cupy.cuda.runtime
        try:
            count = self._runtime.getDeviceCount()
        except RuntimeError as error:
            raise GpuError(f"CUDA finds no GPU, or no driver that fits: {error}. {_WAYS_OUT}") from error
        if number >= count:
            raise GpuError(f"There is no GPU cuda{number}: CUDA counts {count}. {_WAYS_OUT}")
        load_library("nvrtc")
        self.dlpack_device = _DLPACK_CUDA, number
        self._device = self._cuda.Device(number)
        self._stream = self._cuda.Stream.null
        self._blas: Blas | None = None
        #: For each `with` that is open: what undoes it, and the stream that was current before.
        self._entered: list[tuple[contextlib.ExitStack, Any]] = []
        self._adopted: collections.deque[tuple[Any, Sequence[DeviceMemory]]] = collections.deque()
        with self:
            self._architecture = f"sm_{self._device.compute_capability}"
            self._capturing_stream = self._cuda.Stream(non_blocking=True)

    def __enter__(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._lock)
            stack.enter_context(self._device)
            # CuPy's pool hands out memory for the current stream.
            if (theirs := self._cuda.get_current_stream()).ptr:
                stack.enter_context(self._cuda.Stream.null)
            self._entered.append((stack.pop_all(), theirs))

    def __exit__(self, *_: Any) -> None:
        self._entered.pop()[0].close()

    def _allocate(self, size: int) -> DeviceMemory:
        return self._cuda.alloc(size)

    def _upload(self, address: int, array: np.ndarray) -> None:
        # Unlike its asynchronous twin, this has read the array when it returns, even one in pinned memory.
        self._runtime.memcpy(address, array.ctypes.data, array.nbytes, self._runtime.memcpyHostToDevice)

    def _download(self, array: np.ndarray, address: int) -> None:
        self._runtime.memcpy(array.ctypes.data, address, array.nbytes, self._runtime.memcpyDeviceToHost)

    def copy(self, addresses: Sequence[int], size: int) -> None:
        source, target = addresses
        self._runtime.memcpyAsync(target, source, size, self._runtime.memcpyDeviceToDevice, self._stream.ptr)

    def _load(self, sources: Sequence[CudaSource]) -> list[Any]:
        kernels = []
        for source, cubin in zip(sources, cached_cubins(sources, self._architecture, config.cache_dir)):
            module = self._cuda.Module()
            module.load(cubin)
            kernels.append(module.get_function(source.name))
        return kernels

    def launch(
        self, addresses: Sequence[int], source: CudaSource, grid: Dimensions, block: Dimensions, *numbers: int
    ) -> None:
        # CuPy passes a Python integer as 64 bits, which is the size of each parameter.
        self.kernel(source)(grid, block, (*addresses, *numbers), 0, self._stream)

    def gemm(self, addresses: Sequence[int], product: Gemm) -> None:
        if self._blas is None:
            self._blas = Blas(self.allocate(Blas.WORKSPACE_BYTES))
        self._blas.gemm(addresses, product, self._stream.ptr)

    def synchronize(self) -> None:
        self._stream.synchronize()

    def capture(self, issue: Callable[[], None]) -> Callable[[], None]:
        default, self._stream = self._stream, self._capturing_stream
        try:
            self._stream.begin_capture()
            try:
                issue()
            finally:
                graph = self._stream.end_capture()
        finally:
            self._stream = default
        return lambda: graph.launch(default)

    def mapped_word(self) -> np.ndarray:
        address = self._runtime.hostAlloc(4, self._runtime.hostAllocPortable | self._runtime.hostAllocMapped)
        return np.ctypeslib.as_array((ctypes.c_int32 * 1).from_address(address))

    def export(self, block: DeviceMemory, shape: tuple[int, ...], dtype: np.dtype, **options: Any) -> Any:
        return self._cupy.ndarray(shape, dtype, block).__dlpack__(**options)

    def adopt(self, array: Any) -> tuple[DeviceMemory, tuple[int, ...], np.dtype]:
        if not isinstance(array, self._cupy.ndarray):
            # Either protocol makes the default stream wait for the array's producer.
            array = (self._cupy.from_dlpack if hasattr(array, "__dlpack__") else self._cupy.asarray)(array)
        elif (theirs := self._entered[0][1]).ptr:
            self._stream.wait_event(theirs.record())
        if array.size and array.device.id != self._device.id:
            raise TypeError(f"The array is on cuda{array.device.id}, but is needed on cuda{self._device.id}.")
        if not array.flags.c_contiguous:
            array = array.copy(order="C")
        return array.data, array.shape, array.dtype

    def keep_while_busy(self, blocks: Sequence[DeviceMemory]) -> None:
        while self._adopted and self._adopted[0][0].done:
            self._adopted.popleft()
        event = self._cuda.Event(disable_timing=True)
        self._adopted.append((self._stream.record(event), blocks))
