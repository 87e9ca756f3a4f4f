"""NVRTC and cuBLAS, through their C interfaces.

CuPy wraps both, but its NVRTC cannot be tested without the rest of it, and its cuBLAS refuses to be captured
in a CUDA graph. These are the same library files that CuPy loads.
"""

import concurrent.futures
import contextlib
import ctypes
import functools
import importlib
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_longlong, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from graphc.backends.c.toolchain import cache
from graphc.backends.c.toolchain.compiler import CompileError, digest
from graphc.backends.c.toolchain.cores import core_count
from graphc.backends.cuda.devices.base import INCLUDES, CudaSource, Gemm, GpuError

INSTALL = 'Install the extra "cuda" for CUDA 12, or "cuda13".'
#: A value has the same bits in every kernel only if the compiler fuses nothing by itself.
_OPTIONS = ["--fmad=false", "--device-as-default-execution-space", "--std=c++17", "--disable-warnings"]

_OPERAND = [c_void_p, c_int]
_SHAPE = [c_void_p, c_int, c_int, c_int, c_int, c_int]
_STRIDED = [*_OPERAND, c_longlong]
#: The parameters of each function. All return a status, which is 0 for success.
SIGNATURES: dict[str, dict[str, list[Any]]] = {
    "nvrtc": {
        "nvrtcVersion": [POINTER(c_int), POINTER(c_int)],
        "nvrtcCreateProgram": [POINTER(c_void_p), c_char_p, c_char_p, c_int, c_void_p, c_void_p],
        "nvrtcCompileProgram": [c_void_p, c_int, POINTER(c_char_p)],
        "nvrtcGetProgramLogSize": [c_void_p, POINTER(c_size_t)],
        "nvrtcGetProgramLog": [c_void_p, c_char_p],
        "nvrtcGetCUBINSize": [c_void_p, POINTER(c_size_t)],
        "nvrtcGetCUBIN": [c_void_p, c_char_p],
        "nvrtcDestroyProgram": [POINTER(c_void_p)],
    },
    "cublas": {
        "cublasCreate_v2": [POINTER(c_void_p)],
        "cublasSetStream_v2": [c_void_p, c_void_p],
        "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
        **{f"cublas{t}gemm_v2": [*_SHAPE, c_void_p, *_OPERAND * 2, c_void_p, *_OPERAND] for t in "SD"},
        **{
            f"cublas{t}gemmStridedBatched": [*_SHAPE, c_void_p, *_STRIDED * 2, c_void_p, *_STRIDED, c_int]
            for t in "SD"
        },
    },
}


@functools.cache
def load_library(name: str) -> Any:
    """One of NVIDIA's libraries, from a wheel or from the system."""
    try:
        path = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib(name).abs_path
        library = ctypes.CDLL(path)
    except (ImportError, OSError, RuntimeError) as error:
        raise GpuError(f"Cannot load NVIDIA's library {name}. {INSTALL} ({error})") from error
    for function, parameters in SIGNATURES[name].items():
        getattr(library, function).argtypes = parameters
    return library


def compile_cubin(text: str, architecture: str, *more_options: str) -> bytes:
    """The machine code of a CUDA file, for an architecture such as "sm_90"."""
    nvrtc, program = load_library("nvrtc"), c_void_p()
    options = [*_OPTIONS, *more_options, f"--gpu-architecture={architecture}"]
    options += [f"--include-path={folder}" for folder in (*INCLUDES, INCLUDES[0] / "nvrtc")]

    def fetch(what: str) -> bytes:
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, byref(size := c_size_t()))
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer := ctypes.create_string_buffer(size.value))
        return buffer.raw

    if status := nvrtc.nvrtcCreateProgram(byref(program), text.encode(), b"kernel.cu", 0, None, None):
        raise CompileError(f"NVRTC cannot start, with the status {status}.")
    try:
        encoded = (c_char_p * len(options))(*[option.encode() for option in options])
        if status := nvrtc.nvrtcCompileProgram(program, len(options), encoded):
            log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
            if "--gpu-architecture" in log:
                raise GpuError(unknown_architecture(architecture, _nvrtc_version()[0]))
            raise CompileError(f"NVRTC failed for {architecture}, with the status {status}:\n{log[-4000:]}")
        return fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(byref(program))


def _nvrtc_version() -> tuple[int, int]:
    load_library("nvrtc").nvrtcVersion(byref(major := c_int()), byref(minor := c_int()))
    return major.value, minor.value


def unknown_architecture(architecture: str, major: int) -> str:
    """What to do about a GPU that NVRTC does not know. CUDA 13 adds new ones, and drops the oldest."""
    old, new = ("cuda13", "cuda") if major >= 13 else ("cuda", "cuda13")
    return (
        f"The NVRTC of CUDA {major} does not know this GPU, {architecture}. "
        f'Install the extra "{new}" in place of "{old}", in a new environment.'
    )


@functools.cache
def compiler_identity() -> str:
    """A name for all that decides a kernel's machine code, besides its text and the architecture."""
    headers = [path.read_bytes() for folder in INCLUDES for path in sorted(folder.rglob("*.h"))]
    return digest(str(_nvrtc_version()), *_OPTIONS, *headers)


def cached_cubins(sources: Sequence[CudaSource], architecture: str, cache_dir: str) -> list[bytes]:
    """The machine code of each kernel. Those that the cache lacks are compiled, on all cores."""
    folder = Path(cache_dir, f"{architecture}_{compiler_identity()}")

    def cubin(source: CudaSource) -> bytes:
        path = folder / f"{source.name}.cubin"
        with contextlib.suppress(OSError):
            cache.make_private(folder)
            if (stored := cache.read(path)) is not None:
                return stored
        code = compile_cubin(source.text, architecture)
        with contextlib.suppress(OSError):
            cache.publish(path, code)
        return code

    with concurrent.futures.ThreadPoolExecutor(core_count()) as pool:
        return list(pool.map(cubin, sources))


class Blas:
    """A cuBLAS handle on the current device. Its default math mode keeps the full precision of float32."""

    #: What NVIDIA recommends for Hopper. With memory of its own, cuBLAS allocates none during a capture.
    WORKSPACE_BYTES = 32 << 20

    def __init__(self, workspace: Any) -> None:
        self._library, self._handle, self._workspace = load_library("cublas"), c_void_p(), workspace
        self._stream: int | None = None
        self._check(self._library.cublasCreate_v2(byref(self._handle)))

    def gemm(self, addresses: Sequence[int], product: Gemm, stream: int) -> None:
        """Queues a product on `stream`."""
        library, handle, (a, b, c) = self._library, self._handle, addresses
        if stream != self._stream:
            # Setting the stream resets the workspace.
            self._check(library.cublasSetStream_v2(handle, stream))
            self._check(library.cublasSetWorkspace_v2(handle, self._workspace.ptr, self.WORKSPACE_BYTES))
            self._stream = stream
        dtype, batch, m, n, k, left, right = product
        letter, number = ("S", ctypes.c_float) if dtype == "float32" else ("D", ctypes.c_double)
        head = handle, int(left.is_transposed), int(right.is_transposed), m, n, k, byref(number(1))
        beta = byref(number(0))
        if batch == 1:
            function = getattr(library, f"cublas{letter}gemm_v2")
            self._check(function(*head, a, left.leading, b, right.leading, beta, c, m))
        else:
            function = getattr(library, f"cublas{letter}gemmStridedBatched")
            operands = a, left.leading, left.stride, b, right.leading, right.stride
            self._check(function(*head, *operands, beta, c, m, m * n, batch))

    @staticmethod
    def _check(status: int) -> None:
        if status == 3:
            raise MemoryError("cuBLAS cannot allocate memory on the GPU. Work in smaller batches.")
        if status:
            raise GpuError(f"cuBLAS failed with the status {status}.")
