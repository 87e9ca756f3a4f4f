"""The Ops of a function that runs on a GPU. Each holds a host Op, whose lowering gives its kernels."""

from collections.abc import Sequence
from typing import Any

from graphc.graph.basic import Apply
from graphc.ir import Builder
from graphc.loops.loop import Loop
from graphc.ops.base import TensorOp
from graphc.ops.control.gradient_control import ViewOp
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.indexing.sparse_update import SparseUpdate
from graphc.ops.indexing.subtensor import IncSubtensor, Subtensor
from graphc.ops.linalg.products import BatchedDot, Dot
from graphc.ops.random.draw import Draw
from graphc.ops.reductions.reduce import Reduction
from graphc.ops.reductions.softmax import LogSoftmax, Softmax, SoftmaxAndLog
from graphc.ops.windows.convolution.ops import ConvolutionOp
from graphc.ops.windows.pooling.ops import AveragePoolGrad, DownsampleFactorMaxGradGrad, MaxPoolGrad, Pool


class GpuFromHost(ViewOp):
    """Copies a value to the device. A function's result that is wrapped in it stays there."""

    takes_complex = True


class HostFromGpu(ViewOp):
    """Copies a value to the host."""

    takes_complex = True


gpu_from_host = GpuFromHost()
gpu_from_host.__doc__ = "Copies an array to the GPU. As a function's output, it stays there."


class GpuOp(TensorOp):
    """`host_op`, on the device. The common Ops have subclasses, so that a graph is easy to search."""

    __props__ = ("host_op",)
    #: The classes of the host Ops that this one stands for.
    stands_for: tuple[type, ...] = ()

    def __init__(self, host_op: TensorOp) -> None:
        self.host_op = host_op
        self.has_effects, self.keeps_float16 = host_op.has_effects, host_op.keeps_float16
        self.takes_complex = host_op.takes_complex

    @staticmethod
    def of(host_op: TensorOp) -> "GpuOp":
        """The Op that stands for `host_op`."""
        kinds = [kind for kind in GpuOp.__subclasses__() if isinstance(host_op, kind.stands_for)]
        return (kinds[0] if kinds else GpuOp)(host_op)

    def make_node(self, *inputs: Any) -> Apply:
        node = self.host_op.make_node(*inputs)
        return Apply(self, node.inputs, [y.type() for y in node.outputs])

    def lower(self, b: Builder, *inputs: Any) -> Any:
        return self.host_op.lower(b, *inputs)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[list[Any]]) -> None:
        self.host_op.perform(node, inputs, output_storage)

    def __str__(self) -> str:
        return f"Gpu{self.host_op}"


class GpuElemwise(GpuOp):
    """Elementwise work, fused as on the host."""

    stands_for = (Elemwise,)


class GpuReduction(GpuOp):
    """A sum, a product, an extreme or its position. Warps and blocks share each row."""

    stands_for = (Reduction,)


class GpuSoftmax(GpuOp):
    """A softmax or its logarithm, as one kernel."""

    stands_for = (Softmax, LogSoftmax, SoftmaxAndLog)


class GpuDot(GpuOp):
    """A matrix product. One of floats goes to cuBLAS."""

    stands_for = (Dot, BatchedDot)


class GpuConv(GpuOp):
    """A convolution or one of its gradients, as products of cuBLAS."""

    stands_for = (ConvolutionOp,)


class GpuPool(GpuOp):
    """`Pool`."""

    stands_for = (Pool,)


class GpuMaxPoolGrad(GpuOp):
    """`MaxPoolGrad`."""

    stands_for = (MaxPoolGrad,)


class GpuAveragePoolGrad(GpuOp):
    """`AveragePoolGrad`."""

    stands_for = (AveragePoolGrad,)


class GpuDownsampleFactorMaxGradGrad(GpuOp):
    """`DownsampleFactorMaxGradGrad`."""

    stands_for = (DownsampleFactorMaxGradGrad,)


class GpuSubtensor(GpuOp):
    """Indexing, by slices or by arrays."""

    stands_for = (Subtensor,)


class GpuIncSubtensor(GpuOp):
    """`set_subtensor` or `inc_subtensor`."""

    stands_for = (IncSubtensor, SparseUpdate)


class GpuRandom(GpuOp):
    """A random draw. It gives the host's numbers."""

    stands_for = (Draw,)


class GpuLoop(GpuOp):
    """A loop whose state stays on the device."""

    stands_for = (Loop,)
