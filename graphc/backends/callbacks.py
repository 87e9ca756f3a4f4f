"""Runs a node in Python, for a program that holds a complex array as pairs of reals."""

from collections.abc import Sequence
from typing import Any

from graphc.graph.basic import Apply
from graphc.graph.conversions import complex_view, pairs_view
from graphc.graph.evaluate import perform
from graphc.ops.convert import is_complex


def perform_on_pairs(node: Apply, operands: Sequence[Any], caller_copies_arrays: bool = False) -> list[Any]:
    """The results of `perform`."""
    given = [complex_view(value) if is_complex(x) else value for x, value in zip(node.inputs, operands)]
    results = perform(node, given, caller_copies_arrays=caller_copies_arrays)
    return [pairs_view(value) if is_complex(y) else value for y, value in zip(node.outputs, results)]
