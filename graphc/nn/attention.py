"""Scaled dot-product attention."""

from graphc.graph.annotations import TensorLike
from graphc.graph.tensor import Tensor
from graphc.nn.activations import as_floats, beside, softmax
from graphc.ops.concrete import also_on_arrays
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import math
from graphc.ops.shapes.diagonals import tri
from graphc.ops.shapes.rearrange import repeat
from graphc.ops.shapes.shape import extent, swapaxes


@also_on_arrays
def dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    bias: TensorLike | None = None,
    mask: TensorLike | None = None,
    *,
    scale: TensorLike | None = None,
    is_causal: bool = False,
) -> Tensor:
    """`softmax(scale * query @ key.T + bias) @ value` for each head. The result has the axes of `query`.

    Parameters
    ----------
    query, key, value
        Of the shape `(batch, length, heads, width)`, or without the batch. `key` and `value` may have fewer
        heads, each of which then serves a group of the query's.
    bias, mask
        They broadcast to `(batch, heads, queries, keys)`. A query sees only the keys where `mask` is true,
        and gives zeros if it sees none.
    scale
        By default `1 / sqrt(width)`.
    is_causal
        Whether a query sees no key after its own position.
    """
    operands = list(map(as_floats, (query, key, value)))
    if (ranks := {x.ndim for x in operands}) not in ({3}, {4}):
        raise TypeError(
            f"Attention needs a query, a key and a value of 3 or of 4 axes, not of {sorted(ranks)}."
        )
    q, k, v = (swapaxes(x, -2, -3) for x in operands)
    if q.type.shape[-3] is None or q.type.shape[-3] != k.type.shape[-3]:
        k, v = (repeat(x, extent(q, -3) // extent(k, -3), -3) for x in (k, v))
    factor = 1 / math.sqrt(math.cast(extent(q, -1), q.dtype)) if scale is None else beside(scale, q)
    scores = (q * factor) @ swapaxes(k, -1, -2)
    scores = scores if bias is None else scores + beside(bias, q)
    masks = [] if mask is None else [math.cast(as_tensor_variable(mask), "bool")]
    masks += [tri(extent(q, -2), extent(k, -2), dtype="bool")] if is_causal else []
    return swapaxes(softmax(scores, where=math.and_(*masks) if masks else None) @ v, -2, -3)
