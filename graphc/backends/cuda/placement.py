"""The last rewrite of a function for a GPU: it substitutes the GPU's Ops, and places the transfers."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from graphc.backends.cuda.ops import GpuFromHost, GpuOp, HostFromGpu
from graphc.backends.cuda.routines import ROUTINES
from graphc.config import config
from graphc.graph.basic import Apply, Constant
from graphc.graph.fgraph import FunctionGraph
from graphc.graph.origin import blame, inherit_origin
from graphc.graph.tensor import Tensor
from graphc.ir import Array
from graphc.ir.routines import Routine
from graphc.loops.body import GraphOp
from graphc.ops.base import Inference, TensorOp, may_be_shape
from graphc.ops.shapes.shape import Shape


def is_asked_on_device(result: Any) -> bool:
    """Whether the user wants this result as a `GpuArray`."""
    return result.owner is not None and isinstance(result.owner.op, GpuFromHost)


def place_on_gpu(fgraph: FunctionGraph, argument_count: int, stays: Sequence[bool]) -> None:
    """Changes `fgraph`. The inputs after the arguments, and the outputs that stay, are on the device."""
    on_device = {x for x in fgraph.inputs[argument_count:] if isinstance(x, Tensor)}
    copies: dict[Any, Any] = {}

    def supply(reader: Any, position: int, x: Any, is_wanted_on_device: bool) -> None:
        if isinstance(x, Tensor) and not isinstance(x, Constant) and (x in on_device) != is_wanted_on_device:
            if x not in copies:
                with inherit_origin(x.origin):
                    copies[x] = (
                        (GpuFromHost() if is_wanted_on_device else HostFromGpu()).make_node(x).outputs[0]
                    )
            fgraph.change_input(reader, position, copies[x])

    for node in fgraph.toposort():
        for stray in _host_nodes(node):
            _report(stray)
        if isinstance(node.op, Shape):
            continue
        is_arithmetic = all(map(may_be_shape, node.inputs + node.outputs)) and on_device.isdisjoint(
            node.inputs
        )
        runs_on_device = not is_arithmetic and _has_device_form(node)
        for position, x in enumerate(list(node.inputs)):
            # Extents and the like reach a kernel as its parameters.
            if not (runs_on_device and x.owner and may_be_shape(x)):
                supply(node, position, x, runs_on_device)
        if runs_on_device and isinstance(node.op, TensorOp):
            node.op = GpuOp.of(node.op)
            on_device.update(node.outputs)
    for position, (y, is_wanted_on_device) in enumerate(zip(list(fgraph.outputs), stays, strict=True)):
        supply("output", position, y, is_wanted_on_device)


class _RoutineFinder(Inference):
    def __init__(self) -> None:
        super().__init__(checks=False)
        self.routines: set[str] = set()

    def call(self, routine: Routine, operands: Sequence[Array], results: Sequence[Array]) -> None:
        self.routines.add(routine.name)


def _has_device_form(node: Apply) -> bool:
    if not isinstance(node.op, TensorOp):
        return False
    finder = _RoutineFinder()
    if not isinstance(node.op, GraphOp):
        finder.lower(node.op, node.inputs, depth=0)
    return finder.routines <= ROUTINES.keys()


def _host_nodes(node: Apply) -> Iterator[Apply]:
    """Those among the node and the nodes of its bodies that the user wants to hear of."""
    if config.assert_no_cpu_op == "ignore":
        return
    if not _has_device_form(node):
        yield node
    for body in node.op.bodies if isinstance(node.op, GraphOp) else ():
        for inner in body.nodes:
            yield from _host_nodes(inner)


def _report(node: Apply) -> None:
    message = (
        "An Op has no CUDA form, so it runs on the host between two transfers. "
        f"Set config.assert_no_cpu_op to 'ignore' to allow that.{blame(node.op, node.origin)}"
    )
    if config.assert_no_cpu_op == "raise":
        raise AssertionError(message)
    warnings.warn(message, stacklevel=2)
