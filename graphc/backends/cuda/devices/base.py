"""The one interface through which graphc touches a GPU."""

import abc
import contextlib
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from graphc.backends.c.toolchain import compiler as toolchain

#: Kernels build on the scalar arithmetic and the special functions of the C backend.
INCLUDES = Path(__file__).parents[1] / "include", toolchain.FOLDER / "include"

Dimensions = tuple[int, int, int]


class GpuError(RuntimeError):
    """There is no GPU to use, or it has failed."""


class DeviceMemory(Protocol):
    """Device memory. It goes back to its pool when the last reference is dropped."""

    ptr: int


@dataclass(frozen=True)
class CudaSource:
    """A CUDA file that defines the kernel `name`. Its parameters are addresses, then 64-bit integers."""

    name: str
    text: str = field(compare=False)
    parameter_count: int

    @classmethod
    def named(cls, kind: str, text: str, parameter_count: int) -> "CudaSource":
        """The source whose kernel, which `text` calls NAME, is named for its content."""
        name = f"{kind}_{toolchain.digest(text)}"
        return cls(name, text.replace("GC_GLOBAL(NAME)", f"GC_GLOBAL({name})"), parameter_count)


class Matrix(NamedTuple):
    """An operand of cuBLAS: column-major, with `leading` elements to a column and `stride` to a matrix."""

    is_transposed: bool
    leading: int
    stride: int


class Gemm(NamedTuple):
    """`batch` products C = op(A) op(B), in the terms of cuBLAS. C is `m` by `n`, and has no gaps."""

    dtype: str
    batch: int
    m: int
    n: int
    k: int
    a: Matrix
    b: Matrix


@dataclass
class Statistics:
    """What a device has done so far."""

    uploads: int = 0
    uploaded_bytes: int = 0
    downloads: int = 0
    downloaded_bytes: int = 0
    #: Calls that were one launch of a CUDA graph.
    replays: int = 0


class Queue(Protocol):
    """Takes work for a device, in order. The first argument of a command has all its addresses."""

    def allocate(self, size: int) -> DeviceMemory:
        """`size` bytes that hold anything."""

    def copy(self, addresses: Sequence[int], size: int) -> None:
        """Copies `size` bytes from the first address to the second."""

    def launch(
        self, addresses: Sequence[int], source: CudaSource, grid: Dimensions, block: Dimensions, *numbers: int
    ) -> None:
        """Runs a kernel. The grid is not empty."""

    def gemm(self, addresses: Sequence[int], product: Gemm) -> None:
        """Multiplies A by B into C. No extent is 0."""


class Device(Queue, abc.ABC):
    """One GPU, with one stream. All its methods are for use inside `with device:`."""

    #: Its kind and number in DLPack's terms.
    dlpack_device: tuple[int, int]

    def __init__(self) -> None:
        self.statistics = Statistics()
        self._lock = threading.RLock()
        self._kernels: dict[str, Any] = {}
        self._workspace: tuple[int, DeviceMemory | None] = 0, None

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: Any) -> None:
        self._lock.release()

    def allocate(self, size: int) -> DeviceMemory:
        with contextlib.suppress(MemoryError):
            if size < 2**48:
                return self._allocate(size)
        raise MemoryError(
            f"Cannot allocate {size:,} bytes on the GPU. Check the shapes, or work in smaller batches."
        )

    def workspace(self, size: int) -> DeviceMemory:
        """Memory for the temporaries of a replayed call. All functions share it, since they take turns."""
        held, block = self._workspace
        if block is None or held < size:
            self._workspace = 0, (block := None)
            self._workspace = size, (block := self.allocate(size))
        return block

    def upload(self, address: int, array: np.ndarray) -> None:
        """Copies a contiguous array to the device. The caller may change it afterwards."""
        if array.nbytes:
            self._upload(address, array)
            self.statistics.uploads += 1
            self.statistics.uploaded_bytes += array.nbytes

    def uploaded(self, array: np.ndarray) -> DeviceMemory:
        """New memory with the elements of any array."""
        block = self.allocate(array.nbytes)
        self.upload(block.ptr, np.asarray(array, order="C"))
        return block

    def download(self, address: int, shape: Sequence[int], dtype: Any) -> np.ndarray:
        """A new array with what lies at `address` once all earlier work is done."""
        array = np.empty(shape, dtype)
        if array.nbytes:
            self._download(array, address)
            self.statistics.downloads += 1
            self.statistics.downloaded_bytes += array.nbytes
        return array

    def load(self, sources: Iterable[CudaSource]) -> None:
        """Compiles the kernels that are not ready yet, all together."""
        if missing := list({s.name: s for s in sources if s.name not in self._kernels}.values()):
            self._kernels.update(zip([source.name for source in missing], self._load(missing)))

    def kernel(self, source: CudaSource) -> Any:
        """What `_load` gave for `source`."""
        if source.name not in self._kernels:
            self.load([source])
        return self._kernels[source.name]

    @abc.abstractmethod
    def _allocate(self, size: int) -> DeviceMemory: ...

    @abc.abstractmethod
    def _upload(self, address: int, array: np.ndarray) -> None: ...

    @abc.abstractmethod
    def _download(self, array: np.ndarray, address: int) -> None: ...

    @abc.abstractmethod
    def _load(self, sources: Sequence[CudaSource]) -> list[Any]: ...

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Waits for all earlier work."""

    @abc.abstractmethod
    def capture(self, issue: Callable[[], None]) -> Callable[[], None]:
        """A function that runs, as one CUDA graph, the commands that `issue` gives. They do not run now."""

    @abc.abstractmethod
    def mapped_word(self) -> np.ndarray:
        """One int32 of the host's memory, which kernels can write at the same address."""

    @abc.abstractmethod
    def export(self, block: DeviceMemory, shape: tuple[int, ...], dtype: np.dtype, **options: Any) -> Any:
        """The DLPack capsule of an array, for the arguments of `__dlpack__`."""

    @abc.abstractmethod
    def adopt(self, array: Any) -> tuple[DeviceMemory, tuple[int, ...], np.dtype]:
        """The memory, shape and dtype of another library's array. One that is not contiguous is copied."""

    def keep_while_busy(self, blocks: Sequence[DeviceMemory]) -> None:
        """Holds adopted memory until the work so far is done, so that its owner does not reuse it."""
