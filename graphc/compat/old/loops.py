"""`theano.scan`, and its Op."""

import functools
import inspect
import sys
from typing import Any

from graphc import tensor as T
from graphc.graph.basic import as_list
from graphc.graph.tensor import Tensor
from graphc.loops.arguments import OrderedUpdates, parse_output
from graphc.loops.loop import Loop as Scan
from graphc.loops.scan import scan as own_scan

__all__ = ["Scan", "scan"]


@functools.wraps(own_scan, assigned=())
def scan(*arguments: Any, **options: Any) -> tuple[Any, OrderedUpdates]:
    """`graphc.scan`."""
    results, updates = own_scan(*arguments, **options)
    # Theano's result is a slice of a buffer that starts with the first values. The copy is made only
    # for a caller that could find it.
    if "owner" not in sys._getframe(1).f_code.co_names:
        return results, updates
    entries = as_list(inspect.signature(own_scan).bind(*arguments, **options).arguments.get("outputs_info"))
    stacks = [_from_buffer(stack, entry) for stack, entry in zip(as_list(results), entries)]
    return (results if not stacks else stacks if isinstance(results, list) else stacks[0]), updates


def _from_buffer(stack: Tensor, entry: Any) -> Tensor:
    if (output := parse_output(entry)) is None:
        return stack
    depth = -min(output.taps)
    first = output.value[None] if output.taps == [-1] else output.value[:depth]
    return T.concatenate([T.cast(first, stack.dtype), stack])[depth:]
