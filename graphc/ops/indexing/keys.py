"""Takes a key, as a user writes it in brackets, apart into a pattern and operands: see `selection`."""

import numpy as np

from graphc.graph.dtypes import integer_dtypes
from graphc.graph.tensor import Tensor
from graphc.ops.convert import as_integer, as_tensor_variable
from graphc.ops.indexing.nonzero import mask_indices
from graphc.ops.indexing.selection import ARRAY, GAP, INTEGER, NEW_AXIS, WHOLE, Kind, Pattern, axes_taken


def parse_key(x: Tensor, key: object) -> tuple[Pattern, list[Tensor]]:
    """A NumPy key as a pattern that covers all axes of `x`, and its operands."""
    # Old NumPy read a list that holds a slice, None or an ellipsis as a tuple.
    if isinstance(key, list) and any(isinstance(e, slice) or e is None or e is ... for e in key):
        key = tuple(key)
    pattern: list[Kind] = []
    operands: list[Tensor] = []
    # For each mask: where its index vectors start among the operands, and the entries before it.
    masks: list[tuple[int, list[Kind]]] = []
    for entry in key if isinstance(key, tuple) else [key]:
        if entry is None or entry is ...:
            pattern.append(NEW_AXIS if entry is None else GAP)
        elif isinstance(entry, slice):
            bounds = entry.start, entry.stop, entry.step
            pattern.append(tuple(bound is not None for bound in bounds))
            operands += [_as_bound(bound) for bound in bounds if bound is not None]
        else:
            index, count = as_index(entry, may_be_mask=True), 1
            if index.dtype == "bool":
                masks.append((len(operands), pattern.copy()))
                count = index.ndim
            pattern += [ARRAY if index.ndim else INTEGER] * count
            operands += [index] * count
    missing = x.ndim - axes_taken(pattern)
    if missing < 0 or pattern.count(GAP) > 1:
        raise IndexError(f"Too many indices, or more than one ellipsis, for a tensor of {x.ndim} dimensions.")
    for start, before in masks:
        mask, axis = operands[start], axes_taken(before) + (missing if GAP in before else 0)
        operands[start : start + mask.ndim] = mask_indices(mask, x, axis)
    at = pattern.index(GAP) if GAP in pattern else len(pattern)
    # An ellipsis that stands for no axis still separates two index arrays.
    separates = not missing and ARRAY in pattern and 0 < at < len(pattern) - 1
    pattern[at : at + 1] = [GAP] if separates else [WHOLE] * missing
    return tuple(pattern), operands


def _as_bound(bound: object) -> Tensor:
    if isinstance(bound, int | np.integer):
        # No axis is this long, and sums with a larger bound, such as sys.maxsize, could overflow.
        bound = max(-(2**62), min(int(bound), 2**62))
    return as_integer(bound, "A slice's bound")


def as_index(entry: object, may_be_mask: bool = False) -> Tensor:
    """An integer or an array of them as a tensor. With `may_be_mask`, an array of bools passes too."""
    if isinstance(entry, int | np.integer) and not isinstance(entry, bool):
        return as_integer(entry, "An index")
    is_empty_list = isinstance(entry, list | tuple | range) and len(entry) == 0
    variable = as_tensor_variable(np.zeros(0, "int64") if is_empty_list else entry)
    is_mask = may_be_mask and variable.dtype == "bool" and variable.ndim > 0
    if variable.dtype not in integer_dtypes and not is_mask:
        raise TypeError(f"An index must be of an integer dtype, but {variable} is a {variable.type}.")
    return variable
