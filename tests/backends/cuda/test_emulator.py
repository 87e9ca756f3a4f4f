"""The emulator catches what a GPU would get wrong in silence."""

import numpy as np
import pytest

from graphc.backends.cuda import GpuError
from graphc.backends.cuda.devices.base import CudaSource


def run(emulator, body, threads=64, blocks=1):
    """The 64 floats that a kernel leaves in fresh memory."""
    text = f'#include "device.h"\nGC_GLOBAL(NAME)(float *out) {{ const int i = threadIdx.x; {body} }}\n'
    with emulator:
        block = emulator.allocate(64 * 4)
        emulator.launch([block.ptr], CudaSource.named("test", text, 1), (blocks, 1, 1), (threads, 1, 1))
        return emulator.download(block.ptr, [64], "float32")


def test_an_unwritten_element_is_nan(emulator):
    assert np.isnan(run(emulator, "if (i) out[i] = 1;")).tolist() == [True] + [False] * 63


@pytest.mark.parametrize("body", ["out[i + 1] = 1;", "out[i - 1] = 1;", "out[i] = out[i + 100];"])
def test_a_stray_index_is_an_error(emulator, body):
    with pytest.raises(GpuError, match="outside its arrays"):
        run(emulator, body)
    assert run(emulator, "out[i] = i;").tolist() == list(range(64))


def test_shared_memory_needs_its_barrier(emulator):
    body = "__shared__ float s[64]; __syncthreads(); s[i] = i; {} out[i] = s[63 - i];"
    assert run(emulator, body.format("__syncthreads();")).tolist() == list(range(63, -1, -1))
    assert np.isnan(run(emulator, body.format(""))).any()


def test_a_shuffle_stays_in_its_warp(emulator):
    found = run(emulator, "out[i] = __shfl_xor_sync(GC_ALL_LANES, (float)i, 31);")
    assert found.tolist() == [i ^ 31 for i in range(64)]


@pytest.mark.parametrize("call", ["__syncthreads()", "__shfl_xor_sync(GC_ALL_LANES, i, 1)"])
def test_threads_that_diverge_are_an_error(emulator, call):
    with pytest.raises(GpuError, match="do not reach"):
        run(emulator, f"if (i % 2) {call};")


@pytest.mark.parametrize("sizes", [{"blocks": 0}, {"threads": 1025}])
def test_a_launch_beyond_cudas_limits_is_an_error(emulator, sizes):
    with pytest.raises(GpuError, match="cannot launch"):
        run(emulator, "", **sizes)


def test_the_hosts_memory_is_not_the_devices(emulator):
    with emulator, pytest.raises(GpuError, match="not memory of the emulated GPU"):
        emulator.download(np.zeros(4).ctypes.data, [4], "float64")
