"""Teaches the pooling Ops the spellings of older Theano releases. Importing this module does it.

Until Theano 0.8 the constructor took the geometry, as `Pool(ds, ignore_border, st, padding, mode)`, and the
Op was applied to the arrays alone. Programs mix the two forms, and compare Ops and classes of both. So the
old form is translated at the entry of the same classes.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from graphc import ir
from graphc.graph.annotations import IntLike, ShapeLike
from graphc.graph.basic import Apply, Variable
from graphc.graph.tensor_type import TensorType
from graphc.ops.convert import as_extents
from graphc.ops.shapes.shape import extents
from graphc.ops.windows.options import is_sequence, whole_numbers
from graphc.ops.windows.pooling.base import PoolingOp, Shapes
from graphc.ops.windows.pooling.ops import AveragePoolGrad, DownsampleFactorMaxGradGrad, MaxPoolGrad, Pool

_OLD_ORDER = ("ds", "ignore_border", "st", "padding", "mode", "openmp")
_OLD_NAMES = {"ws": "ds", "stride": "st", "pad": "padding"}


def newer_spelling(name: str, value: Any, old_name: str, old_value: object, default: object = None) -> Any:
    """The value of an argument that has two names."""
    if old_value is None:
        return value
    if value is not None and value is not default:
        raise ValueError(f"{old_name} is another name for {name}. Give only one of them.")
    return old_value


def _with_old_arguments(construct: Callable[..., None]) -> Callable[..., None]:
    """A constructor that also takes the geometry, and `openmp`, which has no effect."""
    current = list(inspect.signature(construct).parameters)[1:]

    @functools.wraps(construct)
    def either(op: PoolingOp, *arguments: object, **keywords: object) -> None:
        order = _OLD_ORDER if arguments and is_sequence(arguments[0]) else (*current, "openmp")
        others = [name for name in (*_OLD_ORDER, "ndim") if name not in order]
        parameters = [
            inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None) for n in order
        ]
        parameters += [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None) for n in others]
        renamed = {_OLD_NAMES.get(name, name): value for name, value in keywords.items()}
        bound = inspect.Signature(parameters).bind(*arguments, **renamed).arguments
        given = {name: value for name, value in bound.items() if value is not None}
        if "ds" in given:
            given.setdefault("ndim", len(given["ds"]))
        elif "st" in given or "padding" in given:
            raise TypeError(
                "Give the stride and the padding with the window: all here, or all with the image."
            )
        construct(op, **{name: given[name] for name in current if name in given})
        geometry = (
            _geometry(op, given["ds"], given.get("st"), given.get("padding", 0)) if "ds" in given else None
        )
        PoolingOp.__init__(
            op, dataclasses.replace(op.pooling, mode=given.get("mode", op.mode), geometry=geometry)
        )

    return either


def _geometry(
    op: PoolingOp, ds: ShapeLike, st: ShapeLike | None, padding: ShapeLike
) -> tuple[tuple[int, ...], ...]:
    """The window, the stride and the padding, checked now as they would be on any image."""
    geometry = (
        whole_numbers(ds, op.ndim, "The window"),
        whole_numbers(ds if st is None else st, op.ndim, "The stride"),
        whole_numbers(padding, op.ndim, "The padding", least=0),
    )
    b = ir.Builder()
    op.pooling.windows(
        b, tuple(b.symbol() for _ in range(op.ndim)), *[tuple(map(ir.index, v)) for v in geometry]
    )
    return geometry


def _with_own_geometry(make_node: Callable[..., Apply]) -> Callable[..., Apply]:
    """A `make_node` that, if it is given no window, uses the geometry that the constructor was given."""
    signature = inspect.signature(make_node)

    @functools.wraps(make_node)
    def either(op: PoolingOp, *arguments: object, **keywords: object) -> Apply:
        given = signature.bind_partial(op, *arguments, **keywords).arguments
        if given.get("ws") is None:
            if op.pooling.geometry is None:
                raise TypeError(f"{op} needs a window: pass ws.")
            given |= {n: own for n, own in zip(_OLD_NAMES, op.pooling.geometry) if given.get(n) is None}
        return make_node(**given)

    return either


def _with_leading_fgraph(infer_shape: Callable[..., Shapes]) -> Callable[..., Shapes]:
    """An `infer_shape` that also takes the form of Theano's successors: `(fgraph, node, shapes)`."""
    return functools.wraps(infer_shape)(lambda op, *arguments: infer_shape(op, *arguments[-2:]))


def _own_geometry(position: int) -> property:
    return property(lambda op: op.pooling.geometry and op.pooling.geometry[position])


def out_shape(
    imgshape: Sequence[IntLike | None],
    ws: ShapeLike | None = None,
    ignore_border: bool = False,
    stride: ShapeLike | None = None,
    pad: ShapeLike | None = None,
    ndim: int = 2,
    ds: ShapeLike | None = None,
    st: ShapeLike | None = None,
    padding: ShapeLike | None = None,
) -> list[IntLike | None]:
    """The shape of a pooled image. A length is an integer where it is known, and symbolic elsewhere."""
    window = newer_spelling("ws", ws, "ds", ds)
    stride, pad = newer_spelling("stride", stride, "st", st), newer_spelling("pad", pad, "padding", padding)
    given = list(imgshape)
    pooled = given[-ndim:]
    static = [None if length is None or isinstance(length, Variable) else int(length) for length in pooled]
    op = MaxPoolGrad(ignore_border, ndim).derivative(Pool)
    node = op.make_node(TensorType("float32", shape=static)(), window, stride, pad)
    spatial = as_extents([0 if length is None else length for length in pooled])
    (inferred,) = op.infer_shape(node, [spatial, *map(extents, node.inputs[1:])])
    found = zip(pooled, node.outputs[0].type.shape, inferred)
    return given[:-ndim] + [m if n is None or m is not None else symbolic for n, m, symbolic in found]


for _kind in Pool, MaxPoolGrad, DownsampleFactorMaxGradGrad, AveragePoolGrad:
    _kind.__init__ = _with_old_arguments(_kind.__init__)  # type: ignore[method-assign]
    _kind.make_node = _with_own_geometry(_kind.make_node)  # type: ignore[method-assign]
    _kind.infer_shape = _with_leading_fgraph(_kind.infer_shape)  # type: ignore[method-assign]
PoolingOp.ds, PoolingOp.st, PoolingOp.padding = map(_own_geometry, range(3))  # type: ignore[attr-defined]
PoolingOp.out_shape = staticmethod(out_shape)  # type: ignore[attr-defined]
