"""PyTensor's Ops that read and write parts of an array."""

from collections.abc import Iterator, Sequence

from graphc.graph.basic import Constant, Variable, applies
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.ops.indexing.subtensor import inc_subtensor, set_subtensor
from graphc.pytensor.translation import Performed, Site, translates
from graphc.pytensor.variables import in_dtype


def _index(x: Variable) -> object:
    """An operand as a part of a key. In PyTensor 2, a slice and None are operands too."""
    if isinstance(x, Tensor):
        return x.data.item() if isinstance(x, TensorConstant) and x.ndim == 0 and x.dtype != "bool" else x
    if applies(x.owner, Performed):
        return slice(*map(_index, x.owner.inputs))
    if isinstance(x, Constant):
        return x.data
    raise NotImplementedError("a slice is an input")


def _filled(entry: object, supply: Iterator[object]) -> object:
    if isinstance(entry, slice):
        return slice(*[_filled(bound, supply) for bound in (entry.start, entry.stop, entry.step)])
    return None if entry is None else next(supply)


def _key(site: Site, operands: Sequence[Variable]) -> tuple[object, ...]:
    supply = map(_index, operands)
    pattern = getattr(site.op, "idx_list", None)
    return tuple(supply) if pattern is None else tuple(_filled(entry, supply) for entry in pattern)


def _is_constant(entry: object) -> bool:
    parts = (entry.start, entry.stop, entry.step) if isinstance(entry, slice) else (entry,)
    return all(isinstance(part, int | None) for part in parts)


@translates("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
def _read(site: Site, x: Tensor, *operands: Variable) -> Tensor:
    key = _key(site, operands)
    if x in site.translator.traces and key and _is_constant(key[0]):
        # With these, the planner sees which rows of a loop are needed.
        count, rows, last = site.translator.traces[x]
        if key[0] == -1:
            return last[key[1:]] if key[1:] else last
        if key[0] == slice(count, None):
            return rows[(slice(None), *key[1:])] if key[1:] else rows
    return x[key]


@translates("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1")
def _write(site: Site, x: Tensor, y: Tensor, *operands: Variable) -> Tensor:
    part = x[_key(site, operands) or slice(None)] if x.ndim or operands else x[None]
    if site.op.set_instead_of_inc:
        changed = set_subtensor(part, in_dtype(y, x.dtype))
    elif getattr(site.op, "ignore_duplicates", False):
        changed = set_subtensor(part, in_dtype(part + y, x.dtype))
    else:
        changed = inc_subtensor(part, in_dtype(y, x.dtype))
    return changed
