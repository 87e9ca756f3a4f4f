"""A device for tests: it compiles the CUDA source with the host's compiler, and runs it thread by thread.

It is strict where a GPU would give any result. See emulator.c for the threads and the memory.
"""

import bisect
import collections
import ctypes
import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphc.backends.c.toolchain import cache
from graphc.backends.c.toolchain.compiler import current_toolchain, digest
from graphc.backends.c.toolchain.target import HOST
from graphc.backends.cuda.devices.base import (
    INCLUDES,
    CudaSource,
    Device,
    DeviceMemory,
    Dimensions,
    Gemm,
    GpuError,
    Matrix,
)

_FOLDER = Path(__file__).parent
_KERNEL_FLAGS = ["-O0", "-ffp-contract=off", *[f"-I{folder}" for folder in (_FOLDER, *INCLUDES)]]
#: By the codes that `gc_emulate` returns.
_FAULTS = {
    1: "touched memory outside its arrays",
    2: "has a barrier or a shuffle that some of its threads do not reach",
}
_MAX_GRID, _MAX_BLOCK, _MAX_THREADS, _MAX_PARAMETERS = (
    (2**31 - 1, 65535, 65535),
    (1024, 1024, 64),
    1024,
    512,
)
_DLPACK_CPU = 1


class _Memory:
    """A block of the emulator. NumPy sees it as bytes."""

    def __init__(self, device: "Emulator", ptr: int, size: int) -> None:
        self.ptr, self._dropped = ptr, device.dropped
        self.__array_interface__ = {"data": (ptr, False), "shape": (size,), "typestr": "|u1", "version": 3}

    def __del__(self) -> None:
        # The collector may run at any time and in any thread, so the device does the rest.
        self._dropped.append(self.ptr)


class _Adopted:
    """Memory that `owner` holds."""

    def __init__(self, ptr: int, owner: Any) -> None:
        self.ptr, self.owner = ptr, owner


class Emulator(Device):
    """The emulated GPU. `capacity` is the size of its memory, and `sources` has every kernel that it got."""

    dlpack_device = _DLPACK_CPU, 0

    def __init__(self) -> None:
        if not HOST.can_emulate_a_gpu:
            raise GpuError(f"The emulated GPU needs Linux, not {HOST}. Unset config.cuda.emulate.")
        super().__init__()
        self.capacity = 8 << 30
        self.sources: list[CudaSource] = []
        self.dropped: collections.deque[int] = collections.deque()
        self._sizes: dict[int, int] = {}
        self._starts: list[int] = []
        self._pool: dict[int, list[int]] = collections.defaultdict(list)
        self._mapped: dict[int, np.ndarray] = {}
        self._captured: list[Callable[[], None]] | None = None
        files = [path for folder in (_FOLDER, INCLUDES[0]) for path in sorted(folder.glob("*.[ch]"))]
        self._identity = digest(*_KERNEL_FLAGS[:2], *[path.read_bytes() for path in files])
        self._runtime = _runtime(self._identity)

    def _allocate(self, size: int) -> DeviceMemory:
        self._collect()
        if size > self.capacity - (sum(self._sizes.values()) if size > 4096 else 0):
            raise MemoryError
        start = self._pool[size].pop() if self._pool[size] else self._runtime.gc_map(size)
        if not start:
            raise MemoryError
        self._runtime.gc_poison(start, size)
        self._sizes[start] = size
        bisect.insort(self._starts, start)
        return _Memory(self, start, size)

    def _collect(self) -> None:
        while self.dropped:
            start = self.dropped.popleft()
            del self._starts[bisect.bisect_left(self._starts, start)]
            self._pool[self._sizes.pop(start)].append(start)
        if len(self._pool) > 256:
            for size in list(self._pool)[:128]:
                for start in self._pool.pop(size):
                    self._runtime.gc_unmap(start, size)

    def _owner(self, address: int, size: int = 0) -> int:
        """The start of the live block that holds these bytes."""
        self._collect()
        position = bisect.bisect_right(self._starts, address)
        if not position or address + size > (start := self._starts[position - 1]) + self._sizes[start]:
            raise GpuError(f"The {size} bytes at {address:#x} are not memory of the emulated GPU.")
        return start

    def _bytes(self, address: int, size: int) -> np.ndarray:
        self._owner(address, size)
        return np.frombuffer(memoryview((ctypes.c_byte * size).from_address(address)), "uint8")

    def _upload(self, address: int, array: np.ndarray) -> None:
        self.synchronize()
        self._owner(address, array.nbytes)
        assert array.flags.c_contiguous
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def _download(self, array: np.ndarray, address: int) -> None:
        self.synchronize()
        self._owner(address, array.nbytes)
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def synchronize(self) -> None:
        if self._captured is not None:
            raise GpuError("A CUDA graph cannot wait for the device.")

    def _queue(self, work: Callable[..., None], *arguments: Any) -> None:
        if self._captured is None:
            work(*arguments)
        else:
            self._captured.append(lambda: work(*arguments))

    def capture(self, issue: Callable[[], None]) -> Callable[[], None]:
        graph = self._captured = []
        try:
            issue()
        finally:
            self._captured = None

        def replay() -> None:
            for work in graph:
                work()

        return replay

    def copy(self, addresses: Sequence[int], size: int) -> None:
        source, target = addresses
        self._queue(lambda: np.copyto(self._bytes(target, size), self._bytes(source, size)))

    def launch(
        self, addresses: Sequence[int], source: CudaSource, grid: Dimensions, block: Dimensions, *numbers: int
    ) -> None:
        words = [*addresses, *numbers]
        fits = all(0 < n <= most for n, most in zip(grid + block, _MAX_GRID + _MAX_BLOCK, strict=True))
        if not fits or math.prod(block) > _MAX_THREADS:
            raise GpuError(f"CUDA cannot launch the grid {grid} of blocks {block}.")
        is_word = [type(word) is int and -(2**63) <= word < 2**63 for word in words]
        if not (all(is_word) and len(words) == source.parameter_count <= _MAX_PARAMETERS):
            raise GpuError(f"{source.name} takes {source.parameter_count} integers, not {words}.")
        self._queue(self._run, source, addresses, (ctypes.c_int64 * (6 + len(words)))(*grid, *block, *words))

    def _run(self, source: CudaSource, addresses: Sequence[int], launch: Any) -> None:
        blocks = {self._owner(address) for address in addresses if address and address not in self._mapped}
        fault = self._runtime.gc_emulate(self.kernel(source), launch)
        fault = fault or any(not self._runtime.gc_is_intact(start, self._sizes[start]) for start in blocks)
        if fault:
            raise GpuError(f"The kernel {source.name} {_FAULTS[fault]}:\n{source.text}")

    def gemm(self, addresses: Sequence[int], product: Gemm) -> None:
        self._queue(self._multiply, addresses, product)

    def _multiply(self, addresses: Sequence[int], product: Gemm) -> None:
        dtype, batch, m, n, k, a, b = product
        size = np.dtype(dtype).itemsize

        def view(address: int, matrix: Matrix, rows: int, columns: int) -> np.ndarray:
            rows, columns = (columns, rows) if matrix.is_transposed else (rows, columns)
            if not (
                0 < rows <= matrix.leading < 2**31 and 0 < columns < 2**31 and matrix.stride >= 0 < batch
            ):
                raise GpuError(f"cuBLAS does not take {product}.")
            span = (batch - 1) * matrix.stride + (columns - 1) * matrix.leading + rows
            strides = matrix.stride * size, size, matrix.leading * size
            stored: np.ndarray = np.ndarray(
                (batch, rows, columns), dtype, self._bytes(address, span * size), 0, strides
            )
            return stored.mT if matrix.is_transposed else stored

        result = view(addresses[2], Matrix(False, m, m * n), m, n)
        with np.errstate(all="ignore"):
            result[...] = view(addresses[0], a, m, k) @ view(addresses[1], b, k, n)

    def _load(self, sources: Sequence[CudaSource]) -> list[Any]:
        toolchain = current_toolchain()
        paths = {
            source: toolchain.folder / f"emulated_{digest(self._identity, source.name)}.so"
            for source in sources
        }
        if missing := [source for source in sources if not cache.is_sound(paths[source])]:
            # Starting the compiler costs more than a kernel does, so all go into one library.
            with toolchain.build_folder() as folder:
                file, library = Path(folder, "kernels.c"), Path(folder, "kernels.so")
                file.write_text("\n".join(['#include "emulator.h"', *map(_with_entry, missing)]))
                toolchain.run(*_KERNEL_FLAGS, "-shared", file, "-o", library, "-lm")
                cache.seal(library)
                for source in missing:
                    os.link(library, entry := Path(folder, source.name))
                    entry.replace(paths[source])
        self.sources += sources
        found = [ctypes.c_char.in_dll(ctypes.CDLL(str(paths[s])), f"{s.name}_entry") for s in sources]
        return list(map(ctypes.addressof, found))

    def mapped_word(self) -> np.ndarray:
        word = np.zeros(1, "int32")
        return self._mapped.setdefault(word.ctypes.data, word)

    def export(self, block: DeviceMemory, shape: tuple[int, ...], dtype: np.dtype, **options: Any) -> Any:
        size = math.prod(shape) * dtype.itemsize
        return np.asarray(block)[:size].view(dtype).reshape(shape).__dlpack__(**options)

    def adopt(self, array: Any) -> tuple[DeviceMemory, tuple[int, ...], np.dtype]:
        found = getattr(array, "__cuda_array_interface__", None)
        if found is None or found.get("strides") is not None:
            raise TypeError("The emulator takes only contiguous arrays in its own memory.")
        shape, dtype, (address, _) = tuple(found["shape"]), np.dtype(found["typestr"]), found["data"]
        if math.prod(shape):
            self._owner(address, math.prod(shape) * dtype.itemsize)
        return _Adopted(address, array), shape, dtype


def _with_entry(source: CudaSource) -> str:
    """A kernel's file, and the description that `gc_emulate` takes."""
    words = range(source.parameter_count)
    types, arguments = ", ".join("int64_t" for _ in words), ", ".join(f"words[{k}]" for k in words)
    cooperates = re.search("__sync|__shfl|GC_TEAM|GC_BLOCK", source.text) is not None
    return f"{source.text}GC_ENTRY({source.name}, {int(cooperates)}, ({types}), ({arguments}))\n"


def _runtime(identity: str) -> Any:
    toolchain = current_toolchain()
    path = toolchain.folder / f"emulator_{identity}.so"
    if not cache.is_sound(path):
        with toolchain.build_folder() as folder:
            toolchain.run("-shared", _FOLDER / "emulator.c", "-o", Path(folder, path.name))
            cache.seal(Path(folder, path.name)).replace(path)
    # Kernels call into it. It keeps the GIL, since it runs one kernel at a time.
    runtime = ctypes.PyDLL(str(path), ctypes.RTLD_GLOBAL)
    runtime.gc_map.restype, runtime.gc_map.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
    for function in runtime.gc_unmap, runtime.gc_poison, runtime.gc_is_intact:
        function.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    runtime.gc_emulate.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
    return runtime
