"""The GPU path: the Ops that stand in a function compiled for it, and arrays that stay on the device."""

from graphc.backends.cuda.arrays import GpuArray, to_gpu
from graphc.backends.cuda.devices import is_available
from graphc.backends.cuda.devices.base import GpuError
from graphc.backends.cuda.ops import (
    GpuAveragePoolGrad,
    GpuConv,
    GpuDot,
    GpuDownsampleFactorMaxGradGrad,
    GpuElemwise,
    GpuFromHost,
    GpuIncSubtensor,
    GpuLoop,
    GpuMaxPoolGrad,
    GpuOp,
    GpuPool,
    GpuRandom,
    GpuReduction,
    GpuSoftmax,
    GpuSubtensor,
    HostFromGpu,
    gpu_from_host,
)

__all__ = [
    "GpuArray",
    "GpuAveragePoolGrad",
    "GpuConv",
    "GpuDot",
    "GpuDownsampleFactorMaxGradGrad",
    "GpuElemwise",
    "GpuError",
    "GpuFromHost",
    "GpuIncSubtensor",
    "GpuLoop",
    "GpuMaxPoolGrad",
    "GpuOp",
    "GpuPool",
    "GpuRandom",
    "GpuReduction",
    "GpuSoftmax",
    "GpuSubtensor",
    "HostFromGpu",
    "gpu_from_host",
    "is_available",
    "to_gpu",
]
