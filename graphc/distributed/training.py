"""Data parallelism: each rank has the same parameters, and its own part of each batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from graphc.autodiff import reverse
from graphc.distributed.collectives import all_reduce
from graphc.distributed.world import MPI, agree, communicator, rank, require_rank, size
from graphc.graph.basic import Variable, as_list, shaped_like
from graphc.graph.shared import SharedVariable, TensorSharedVariable
from graphc.graph.tensor import Tensor
from graphc.ops.shapes.join import concatenate
from graphc.ops.shapes.shape import extents, with_static_shape

BUCKET_BYTES = 32 << 20
_Rows = TypeVar("_Rows", np.ndarray, list[Any], tuple[Any, ...], range)


@overload
def grad(loss: Tensor, parameters: Tensor, **options: Any) -> Tensor: ...
@overload
def grad(loss: Tensor, parameters: Sequence[Tensor], **options: Any) -> list[Tensor]: ...
def grad(loss: Tensor, parameters: Tensor | Sequence[Tensor], **options: Any) -> Tensor | Sequence[Tensor]:
    """`graphc.grad`, averaged over the ranks: the gradient of the mean of their losses.

    It takes the options of `graphc.grad`. The gradients are sent together, in buckets of one dtype and about
    32 MB.
    """
    own = reverse.grad(loss, parameters, **options)
    if not MPI:
        return own
    gradients, wrt = as_list(own), as_list(parameters)
    for bucket in _buckets(gradients, wrt):
        mean = all_reduce(concatenate([gradients[k].flatten() for k in bucket]), "mean")
        start: Tensor | int = 0
        for k in bucket:
            end = start + wrt[k].size
            part = mean[start:end].reshape(extents(wrt[k]), ndim=wrt[k].ndim)
            gradients[k], start = with_static_shape(part, gradients[k].type.shape), end
    return shaped_like(own, gradients)


def _buckets(gradients: Sequence[Tensor | None], parameters: Sequence[Variable]) -> Iterator[list[int]]:
    """The positions in each bucket. Only their order and the parameters' sizes decide, so all ranks agree."""
    if others := [x for x, g in zip(parameters, gradients) if g is not None and not isinstance(g, Tensor)]:
        raise TypeError(f"Only dense gradients can be averaged, and that of {others[0]} is none.")
    for dtype in dict.fromkeys(g.dtype for g in gradients if g is not None):
        bucket: list[int] = []
        filled = 0
        for position in [k for k, g in enumerate(gradients) if g is not None and g.dtype == dtype]:
            x = parameters[position]
            bucket.append(position)
            filled += x.container.storage[0].nbytes if isinstance(x, SharedVariable) else 0
            if filled >= BUCKET_BYTES:
                yield bucket
                bucket, filled = [], 0
        if bucket:
            yield bucket


def broadcast_parameters(parameters: Iterable[TensorSharedVariable], root: int = 0) -> None:
    """Gives these shared variables, on every rank, the values and shapes that they have on `root`."""
    require_rank(root)
    if not MPI:
        return
    parameters = list(parameters)
    agree(f"broadcast_parameters from {root} of {[x.dtype for x in parameters]}")
    for x in parameters:
        value = np.asarray(x.get_value(borrow=True), order="C")
        shape = communicator.bcast(value.shape, root)
        value = value if rank() == root else np.empty(shape, value.dtype)
        communicator.Bcast(value.reshape(-1).view("uint8"), root)
        if rank() != root:
            x.set_value(value, borrow=True)


def shard(data: _Rows, even: bool = True) -> _Rows:
    """This rank's part of an array or a list, along its first axis.

    Parameters
    ----------
    even
        Whether all parts have the same length, so that the ranks take the same number of steps and their
        means have the same weight. Up to `size() - 1` rows at the end are then left out.
    """
    length = len(data) // size() * size() if even else len(data)
    return data[rank() * length // size() : (rank() + 1) * length // size()]
