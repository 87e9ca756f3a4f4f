"""The name and the fields under which each built-in Op is stored.

Names and fields are a promise to old files: a class or an attribute may be renamed, and its row then follows.
"""

import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphc.formats.native.fields import (
    AXIS,
    BODY,
    COUNT,
    DTYPE,
    FLAG,
    MAX_AXES,
    NUMBER,
    POSITIVE,
    SHAPE,
    TEXT,
    JsonObject,
    Kind,
    Reader,
    Writer,
    choice,
    either,
    expect,
    integer,
    members,
    named,
    optional,
    per_axis,
    record,
    several,
)
from graphc.formats.native.operands import (
    are_axes,
    fit_branch,
    fit_draw,
    fit_key,
    fit_loop,
    have_one_rank,
    matches,
)
from graphc.formats.native.overrides import KINDS, Override, forward_override, reverse_override
from graphc.graph.basic import Apply, Variable
from graphc.graph.dtypes import real_dtypes
from graphc.graph.op import Op
from graphc.graph.tensor import Tensor
from graphc.ir.routines import SCIPY_FUNCTIONS
from graphc.loops import equations
from graphc.loops.body import Body
from graphc.loops.branch import Branch
from graphc.loops.from_graph import OpFromGraph
from graphc.loops.loop import Loop
from graphc.nn import deformable
from graphc.ops.base import TensorOp
from graphc.ops.complex import elementary, factorisations  # noqa: F401  (a file may name its rows)
from graphc.ops.complex import parts as complex_parts
from graphc.ops.complex.running import ComplexRecurrence
from graphc.ops.control import agreement, checks, conditional, gradient_control
from graphc.ops.control.print import Print
from graphc.ops.elemwise import math
from graphc.ops.elemwise.by_scipy import SciPyFunction
from graphc.ops.elemwise.composite import Composite
from graphc.ops.elemwise.op import SCALAR_OPS, Elemwise, ScalarOp
from graphc.ops.indexing import extremes, nonzero, selection, subtensor
from graphc.ops.indexing.sparse_update import SparseUpdate
from graphc.ops.layers import resize
from graphc.ops.layers.moments import Moments
from graphc.ops.linalg import (
    determinants,
    elimination,
    exponential,
    fourier,
    norms,
    orthogonal,
    products,
    systems,
)
from graphc.ops.linalg.base import NoDerivative
from graphc.ops.random.categories import Apportion
from graphc.ops.random.draw import DISTRIBUTIONS, Draw
from graphc.ops.random.keys import RandomKey
from graphc.ops.reductions import cumulative, reduce, softmax, sorting
from graphc.ops.shapes import broadcast, create, join, rearrange, shape
from graphc.ops.sparse import arithmetic, kernels, parts, structure
from graphc.ops.sparse import products as sparse_products
from graphc.ops.sparse.full_gradient import FullGradient
from graphc.ops.windows import neighbours
from graphc.ops.windows.convolution.ops import Conv, ConvFilterGrad, ConvInputGrad, ConvolutionOp
from graphc.ops.windows.geometry import BORDER_PADS, SAME_PADS, Pad, Sliding
from graphc.ops.windows.pooling import fractional, sequences
from graphc.ops.windows.pooling.base import PoolingOp
from graphc.ops.windows.pooling.ops import AveragePoolGrad, DownsampleFactorMaxGradGrad, MaxPoolGrad, Pool
from graphc.ops.windows.pooling.settings import MODES, Pooling


class Row:
    """How the Op class `cls` is stored.

    Reading calls `build`, or else `cls`, on the `fields` in order. The operands of a node must match
    `signature`, and pass `fit(op, *operands)`: see operands.py.
    """

    def __init__(
        self,
        cls: type[Op],
        signature: str,
        fit: Callable[..., bool] = lambda *_: True,
        build: Callable[..., Op] | None = None,
        **fields: Kind,
    ) -> None:
        self.cls, self.signature, self.fit, self.fields = cls, signature, fit, fields
        self.kind = record(build or cls, **fields)

    def apply(self, op: Op, operands: Sequence[Variable]) -> Apply:
        """The node of `op`, whose types the Op itself works out."""
        if not (matches(self.signature, operands) and self.fit(op, *operands)):
            shown = ", ".join(str(x.type) for x in operands[:8])
            raise ValueError(f"{op} cannot take these {len(operands)} operands: {shown}.")
        # Reshape would take its shape apart and put it together, so a graph would grow with each save.
        if isinstance(op, shape.Reshape):
            return TensorOp.make_node(op, *operands)
        return op.make_node(*operands)


def _has_axis(op: Any, x: Tensor, *_: Tensor) -> bool:
    return op.axis < x.ndim


def _share_axis(op: Op, *operands: Tensor) -> bool:
    return have_one_rank(*operands) and _has_axis(op, *operands)


def _has_axes(op: Any, x: Tensor, *_: Tensor) -> bool:
    return are_axes(op.axes, x)


def _has_each_length(op: Op, x: Tensor, *lengths: Tensor) -> bool:
    return len(lengths) == x.ndim


def _composite(input_count: int, steps: Sequence[tuple[ScalarOp, tuple[int, ...]]]) -> Composite:
    for known, (function, operands) in enumerate(steps, input_count):
        expect(len(operands) == function.nin and max(operands) < known, "earlier steps", operands)
    return Composite(input_count, steps)


def _format_string(data: object, reader: Reader) -> str:
    """A message whose fields are all `{}`. A name could reach attributes, and a width fill the memory."""
    text = TEXT.read(data, reader)
    fields = [parsed[1:] for parsed in string.Formatter().parse(text)]
    is_plain = set(fields) <= {(None, None, None), ("", "", None)} and fields.count(("", "", None)) <= 2
    return expect(is_plain, "a message with up to two {}", text)


def _plain_print(op: Print) -> Sequence[str]:
    if op.global_fn is not Print().global_fn:
        raise NotImplementedError("its global_fn is Python code, which a model file never holds.")
    return op.attrs


def _sliding(
    pads: tuple[Pad | None, ...], dilation: tuple[int, ...], rounding: str, fewest: int | None
) -> Sliding:
    expect(len(dilation) == len(pads) > 0, "a dilation for each padded axis", dilation)
    return Sliding(pads, dilation, rounding, fewest)


def _convolution(cls: type[ConvolutionOp]) -> Callable[..., Op]:
    def build(sliding: Sliding, stride: tuple[int, ...], groups: int) -> Op:
        return cls(sliding, expect(len(stride) == sliding.ndim, "a stride for each axis", stride), groups)

    return build


def _fit_convolution(op: ConvolutionOp, first: Tensor, second: Tensor, *lengths: Tensor) -> bool:
    return len(lengths) == (0 if isinstance(op, Conv) else op.ndim)


def _fit_taps(op: deformable.TapPositions, x: Tensor, w: Tensor, *fields: Tensor) -> bool:
    return op.conv.ndim == 2 and x.ndim >= 3 and w.ndim == 4 and len(fields) in (1, 2)


def _from_graph(
    body: Body,
    connections: Sequence[Sequence[bool]],
    reverse: Override | None,
    forward: Override | None,
    name: str | None,
) -> OpFromGraph:
    lengths = [len(body.outputs)] * len(body.inputs)
    expect(list(map(len, connections)) == lengths, "a flag for each input and output", connections)
    return OpFromGraph(
        body.inputs,
        body.outputs,
        lop_overrides=reverse or "default",
        rop_overrides=forward or "default",
        connection_pattern=list(map(list, connections)),
        name=name,
    )


#: The arguments of `FullGradient` for each sparse operation, and the names of its options.
_LINEAR: dict[str, tuple[Any, ...]] = {
    "add": (arithmetic.add, arithmetic._to_both, True),
    "neg": (arithmetic.neg, arithmetic._negated, False),
    "mul": (arithmetic.mul, arithmetic._by_the_other, False),
    "sum": (arithmetic.sp_sum, arithmetic._spread, False, "axis"),
    "dot": (sparse_products._product, sparse_products._by_the_other, False),
    "to_dense": (structure.as_dense, structure._unchanged, False),
    "from_dense": (structure._from_dense, structure._made_dense, False, "format"),
    "transpose": (structure.transpose, structure._transposed, False),
    "cast": (structure.cast, structure._cast_back, False, "dtype"),
    "remove0": (structure.remove0, structure._unchanged, False),
    "sort_indices": (structure.ensure_sorted_indices, structure._unchanged, False),
    "stack": (structure._stack, structure._unstacked, True, "axis", "format"),
}


def _full_gradient(
    operation: tuple[Any, ...], axis: int | None, format: str | None, dtype: str | None
) -> FullGradient:
    function, transpose, is_sum, *names = operation
    options = {"axis": axis, "format": format, "dtype": dtype}
    return FullGradient(function, transpose, is_sum, **{name: options[name] for name in names})


def _option(name: str, kind: Kind) -> Kind:
    return optional(kind).of(lambda op: dict(op.options).get(name))


_AXES = per_axis(AXIS)
_REDUCED_AXES = optional(per_axis(integer(-MAX_AXES, MAX_AXES - 1))).of("axis")
_TRIANGLE = named({"lower": "L", "upper": "U"}, "triangle").of("UPLO")
_FORMAT = choice("csr", "csc")
_FUNCTION = named(SCALAR_OPS, "elementwise function")
_STEP = record(
    lambda *step: step, function=_FUNCTION.of(lambda s: s[0]), operands=several(COUNT).of(lambda s: s[1])
)
_FUSED = record(_composite, inputs=integer(1, 2**16).of("nin"), steps=several(_STEP, range(1, 2**16)))
_ENTRIES = {"integer": selection.INTEGER, "array": selection.ARRAY, "new": selection.NEW_AXIS}
_ENTRIES |= {"gap": selection.GAP}
_ENTRY = either(lambda entry: isinstance(entry, str), named(_ENTRIES, "index"), several(FLAG, 3))
_KEY = several(_ENTRY, range(129)).of("pattern")
_ERRORS = [AssertionError, IndexError, NotImplementedError, RuntimeError, TypeError, ValueError]
_ERRORS += [ZeroDivisionError, FloatingPointError, OverflowError, np.linalg.LinAlgError]
#: Print calls a method by its name, so only those that leave an array alone are allowed.
_PRINTED = "__str__ __repr__ shape dtype ndim size min max mean std var sum argmin argmax any all tolist"
_PAD = either(lambda pad: isinstance(pad, str), choice(*SAME_PADS, *BORDER_PADS), several(COUNT, 2))
_SLIDING = record(
    _sliding,
    pads=per_axis(optional(_PAD)),
    dilation=per_axis(POSITIVE),
    rounding=choice("floor", "ceil", "ceil_inside", "all_starts"),
    fewest_windows=optional(integer(0, 1)).of("fewest"),
)
_CONVOLUTION = {"sliding": _SLIDING, "stride": per_axis(POSITIVE), "groups": POSITIVE}
_POOLING: dict[str, Any] = {
    "mode": choice(*MODES).of("pooling.mode"),
    "sliding": _SLIDING.of("pooling.sliding"),
    "channel_last": FLAG.of("pooling.channel_last"),
    "ties": choice("all", "first", "exclusive").of("pooling.ties"),
    "allowed_pad": choice("any", "zero", "narrow").of("pooling.allowed_pad"),
}
_OVERRIDE = optional(record(Override, kinds=several(choice(*KINDS)), body=BODY))
_NEIGHBOURS = choice("valid", "ignore_borders", "half", "full", "wrap_centered")
_STRUCTURES = "general symmetric hermitian banded diagonal toeplitz lower_triangular upper_triangular"


def _reduction(cls: type[Op], **fields: Any) -> Row:
    return Row(cls, "tensor", axes=_REDUCED_AXES, **fields)


def _recurrence(cls: type[Op]) -> Row:
    return Row(cls, "tensor tensor", _share_axis, axis=AXIS, reverse=FLAG)


def _conv(cls: type[ConvolutionOp]) -> Row:
    return Row(cls, "float float integer*", _fit_convolution, _convolution(cls), **_CONVOLUTION)


def _pool(cls: type[PoolingOp], array_count: int) -> Row:
    signature = "tensor " * array_count + "integers integers integers"
    return Row(cls, signature, build=lambda *fields: cls.of(Pooling(*fields)), **_POOLING)


ROWS: dict[str, Row] = {
    # Elements
    "Elemwise": Row(
        Elemwise,
        "tensor*",
        function=either(lambda f: isinstance(f, dict | Composite), _FUSED, _FUNCTION).of("scalar_op"),
    ),
    "Cast": Row(
        math.Cast,
        "tensor",
        build=lambda dtype: math.Cast(SCALAR_OPS[f"cast_{dtype}"]),
        dtype=choice(*real_dtypes).of(lambda op: op.scalar_op.name.removeprefix("cast_")),
    ),
    "SciPy": Row(SciPyFunction, "tensor*", function=choice(*SCIPY_FUNCTIONS).of("name")),
    # Complex numbers
    "Part": Row(complex_parts.Part, "complex", position=integer(0, 1)),
    "Complex": Row(complex_parts.Complex, "float float"),
    "AsPairs": Row(complex_parts.AsPairs, "complex"),
    "FromPairs": Row(complex_parts.FromPairs, "float"),
    "ComplexRecurrence": Row(
        ComplexRecurrence, "float64 float64", lambda op, *xs: have_one_rank(*xs) and xs[0].ndim > 1
    ),
    "ComplexDet": Row(factorisations.ComplexDet, "float"),
    "ComplexEigh": Row(factorisations.ComplexEigh, "float", triangle=_TRIANGLE),
    "ComplexSVD": Row(factorisations.ComplexSVD, "float", full_matrices=FLAG, vectors=FLAG.of("compute_uv")),
    "Eig": Row(factorisations.Eig, "float", real=FLAG.of("is_real")),
    # Shapes
    "Shape": Row(shape.Shape, "dense"),
    "Extent": Row(shape.Shape_i, "dense", lambda op, x: op.i < x.ndim, axis=AXIS.of("i")),
    "DimShuffle": Row(
        shape.DimShuffle,
        "tensor",
        broadcastable=per_axis(FLAG).of("input_broadcastable"),
        order=per_axis(either(lambda axis: axis == "x", choice("x"), AXIS)).of("new_order"),
    ),
    "Reshape": Row(
        shape.Reshape,
        "tensor integers",
        lambda op, x, lengths: lengths.type.shape == (op.ndim,),
        rank=integer(0, MAX_AXES).of("ndim"),
    ),
    "StaticShape": Row(shape.StaticShape, "tensor", shape=SHAPE),
    "SpecifyShape": Row(
        shape.SpecifyShape,
        "tensor integer*",
        lambda op, x, *lengths: are_axes(op.axes, x) and len(lengths) == len(op.axes),
        axes=_AXES,
    ),
    "Alloc": Row(create.Alloc, "tensor integer*", lambda op, x, *lengths: len(lengths) <= MAX_AXES),
    "ARange": Row(create.ARange, "scalar scalar scalar", dtype=DTYPE),
    "BroadcastTo": Row(broadcast.BroadcastTo, "tensor integer*", _has_each_length),
    "SumTo": Row(broadcast.SumTo, "tensor integer*", _has_each_length),
    "MakeVector": Row(join.MakeVector, "scalar scalar*"),
    "Join": Row(join.Join, "tensor tensor*", _share_axis, axis=AXIS),
    "Split": Row(join.Split, "tensor integer integer*", _has_axis, axis=AXIS),
    "Roll": Row(rearrange.Roll, "tensor integer", _has_axis, axis=AXIS),
    # Indexing
    "Subtensor": Row(
        subtensor.Subtensor, "tensor index*", lambda op, x, *key: fit_key(op.pattern, key), key=_KEY
    ),
    "IncSubtensor": Row(
        subtensor.IncSubtensor,
        "tensor tensor index*",
        lambda op, x, y, *key: fit_key(op.pattern, key),
        key=_KEY,
        overwrite=FLAG.of("set_instead_of_inc"),
    ),
    "ExtremeSubtensor": Row(
        extremes.ExtremeSubtensor,
        "tensor tensor index*",
        lambda op, x, y, *key: fit_key(op.pattern, key),
        key=_KEY,
        combiner=choice("max", "min"),
    ),
    "SparseUpdate": Row(
        SparseUpdate,
        "float tensor scalar index*",
        lambda op, x, y, rest, *key: fit_key(op.pattern, key),
        key=_KEY,
    ),
    "FlatNonzero": Row(nonzero.FlatNonzero, "tensor integer*", lambda op, x, *n: len(n) in (0, x.ndim)),
    # Reductions
    "Sum": _reduction(reduce.Sum, dtype=optional(DTYPE), accumulator=optional(DTYPE).of("acc_dtype")),
    "Prod": _reduction(reduce.Prod, dtype=optional(DTYPE), accumulator=optional(DTYPE).of("acc_dtype")),
    "Mean": Row(reduce.Mean, "float", axes=_REDUCED_AXES),
    "Max": _reduction(reduce.Max),
    "Min": _reduction(reduce.Min),
    "Argmax": _reduction(reduce.Argmax),
    "Argmin": _reduction(reduce.Argmin),
    "All": _reduction(reduce.All),
    "Any": _reduction(reduce.Any_),
    "LogSumExp": _reduction(softmax.LogSumExp),
    "Softmax": Row(softmax.Softmax, "float", _has_axes, axes=optional(_AXES)),
    "LogSoftmax": Row(softmax.LogSoftmax, "float", _has_axes, axes=optional(_AXES)),
    "SoftmaxAndLog": Row(softmax.SoftmaxAndLog, "float", _has_axes, axes=optional(_AXES)),
    "Moments": Row(
        Moments, "float scalar*", lambda op, x, *eps: _has_axes(op, x) and len(eps) < 2, axes=_AXES
    ),
    "Norm": Row(norms.Norm, "float scalar", _has_axes, axes=_AXES),
    "Cumulative": Row(
        cumulative.CumOp, "tensor", _has_axis, axis=AXIS, mode=choice("add", "mul"), reverse=FLAG
    ),
    "Recurrence": _recurrence(cumulative.Recurrence),
    "ScaledRecurrence": _recurrence(cumulative.ScaledRecurrence),
    # Order
    "Sort": Row(sorting.Sort, "tensor", _has_axis, axis=AXIS),
    "TopK": Row(sorting.TopK, "tensor integer", _has_axis, axis=AXIS),
    "RowOrder": Row(sorting.RowOrder, "matrix"),
    "SearchSorted": Row(sorting.SearchSorted, "vector tensor", side=choice("left", "right")),
    # Linear algebra
    "Dot": Row(products.Dot, "tensor tensor"),
    "BatchedDot": Row(products.BatchedDot, "tensor tensor"),
    "MaskedDot": Row(products.MaskedDot, "tensor tensor", masking=integer(0, 1)),
    "MaskedBatchedDot": Row(products.MaskedBatchedDot, "tensor tensor", masking=integer(0, 1)),
    "Det": Row(determinants.Det, "tensor"),
    "SLogDet": Row(determinants.SLogDet, "tensor"),
    "Adjugate": Row(determinants.Adjugate, "tensor"),
    "Diagonalization": Row(determinants.Diagonalization, "tensor"),
    "DetDerivative": Row(
        determinants.DetDerivative, "float tensor float*", lambda op, *xs: have_one_rank(*xs)
    ),
    "NoDerivative": Row(
        NoDerivative, "tensor tensor", lambda op, x, at: have_one_rank(x, at) and at.dtype == "bool"
    ),
    "Expm": Row(exponential.Expm, "tensor"),
    "Eigh": Row(orthogonal.Eigh, "tensor", triangle=_TRIANGLE),
    "SVD": Row(orthogonal.SVD, "tensor", full_matrices=FLAG, vectors=FLAG.of("compute_uv")),
    "QR": Row(orthogonal.QR, "tensor", mode=choice("reduced", "complete", "r")),
    "Cholesky": Row(systems.Cholesky, "tensor", lower=FLAG.of("is_lower"), on_error=choice("raise", "nan")),
    "SolveOrNaN": Row(
        systems.SolveOrNaN, "tensor tensor", structure=choice(*_STRUCTURES.split()).of("A_structure")
    ),
    "Solve": Row(systems.Solve, "tensor tensor", structure=choice(*_STRUCTURES.split()).of("A_structure")),
    "LU": Row(elimination.LU, "tensor"),
    "SolveTridiagonal": Row(
        elimination.SolveTridiagonal, "tensor tensor", lambda op, *xs: have_one_rank(*xs)
    ),
    "MatrixInverse": Row(systems.MatrixInverse, "tensor"),
    "MatrixPinv": Row(systems.MatrixPinv, "tensor"),
    "RealFourier": Row(fourier.RealFourier, "tensor", lambda op, x: x.ndim > 0),
    "InverseRealFourier": Row(fourier.InverseRealFourier, "tensor integer", lambda op, x, n: x.ndim > 1),
    "Fourier": Row(fourier.Fourier, "tensor", lambda op, x: op.axis < x.ndim - 1, axis=AXIS, inverse=FLAG),
    # Windows
    "Conv": _conv(Conv),
    "ConvInputGrad": _conv(ConvInputGrad),
    "ConvFilterGrad": _conv(ConvFilterGrad),
    "Pool": _pool(Pool, 1),
    "AveragePoolGrad": _pool(AveragePoolGrad, 2),
    "MaxPoolGrad": _pool(MaxPoolGrad, 3),
    "MaxPoolGradGrad": _pool(DownsampleFactorMaxGradGrad, 3),
    "Images2Neibs": Row(neighbours.Images2Neibs, "tensor integers integers", mode=_NEIGHBOURS),
    "Neibs2Images": Row(neighbours.Neibs2Images, "matrix integers integers integers", mode=_NEIGHBOURS),
    "TapPositions": Row(
        deformable.TapPositions,
        "tensor tensor tensor*",
        _fit_taps,
        convolution=record(_convolution(Conv), **_CONVOLUTION).of("conv"),
        deformable_groups=POSITIVE,
    ),
    "RegionTaps": Row(
        fractional.RegionTaps, "integers integer", lambda op, x, n: x.dtype == "int64", overlapping=FLAG
    ),
    "RegionCount": Row(
        sequences.RegionCount, "integer scalar", lambda op, n, ratio: ratio.dtype == "float32"
    ),
    "ResizeSources": Row(
        resize.ResizeSources,
        "integer integer",
        grid=choice("starts", "corners", "half_pixel", "centres"),
        dtype=choice("float32", "float64"),
    ),
    # Random numbers
    "Draw": Row(Draw, "state tensor*", fit_draw, distribution=choice(*DISTRIBUTIONS), dtype=DTYPE),
    "RandomKey": Row(RandomKey, "integer"),
    "Apportion": Row(
        Apportion, "float64 float64 float64", lambda op, u, p, n: u.ndim == p.ndim == n.ndim + 1
    ),
    # Sparse matrices
    "SparseFromParts": Row(parts.CSM, "vector integers integers integers", format=_FORMAT, canonical=FLAG),
    "SparseParts": Row(parts.CSMProperties, "any", canonical=FLAG),
    "SparseProduct": Row(kernels.SparseProduct, "vector matrix integers integers integer", transposed=FLAG),
    "SampledProduct": Row(kernels.SampledProduct, "matrix matrix integers integers"),
    "FullGradient": Row(
        FullGradient,
        "any any any*",
        build=_full_gradient,
        operation=named(_LINEAR, "sparse operation").of(
            lambda op: (op.function, op.transpose, op.is_sum, *dict(op.options))
        ),
        axis=_option("axis", integer(0, 1)),
        format=_option("format", _FORMAT),
        dtype=_option("dtype", DTYPE),
    ),
    # Control
    "IfElse": Row(
        conditional.IfElse,
        "scalar any*",
        lambda op, c, *xs: len(xs) == 2 * op.n_outs,
        count=POSITIVE.of("n_outs"),
    ),
    "Branch": Row(
        Branch,
        "scalar any*",
        fit_branch,
        if_true=BODY.of(lambda op: op.bodies[0]),
        if_false=BODY.of(lambda op: op.bodies[1]),
    ),
    "Loop": Row(
        Loop,
        "integer any*",
        fit_loop,
        body=BODY,
        states=COUNT.of("state_count"),
        sequences=COUNT.of("sequence_count"),
        has_stop=FLAG,
        backwards=FLAG,
        truncate=integer(-1, 2**63 - 1),
        name=optional(TEXT),
        recomputes=FLAG,
    ),
    "OpFromGraph": Row(
        OpFromGraph,
        "any*",
        build=_from_graph,
        body=BODY.of(lambda op: op.bodies[0]),
        connections=several(several(FLAG)).of(lambda op: op.connection_pattern(None)),
        reverse=_OVERRIDE.of(reverse_override),
        forward=_OVERRIDE.of(forward_override),
        name=optional(TEXT),
    ),
    "Solution": Row(
        equations.Solution,
        "float any*",
        lambda op, x, *_: x.ndim == 1 and [y.type for y in op.body.outputs] == [x.type],
        body=BODY,
        settings=record(
            equations.Settings,
            method=choice(*equations.METHODS),
            rtol=NUMBER,
            atol=NUMBER,
            max_steps=POSITIVE,
            raises=FLAG,
        ),
    ),
    # Checks and printing
    "Check": Row(
        checks.Check,
        "tensor scalar*",
        error=named({error.__name__: error for error in _ERRORS}, "exception"),
        message=TEXT.of("msg"),
    ),
    "Assert": Row(checks.Assert, "tensor scalar*", message=TEXT.of("msg")),
    "Agreement": Row(
        agreement.Agreement,
        "tensor integer*",
        lambda op, x, *lengths: len(lengths) % 2 == 0,
        message=Kind(_format_string, TEXT.write),
    ),
    "Print": Row(Print, "any", message=TEXT, attributes=several(choice(*_PRINTED.split())).of(_plain_print)),
    # Steering derivatives
    "Identity": Row(gradient_control.ViewOp, "tensor"),
    "ZeroGrad": Row(gradient_control.ZeroGrad, "tensor"),
    "DisconnectedGrad": Row(gradient_control.DisconnectedGrad, "tensor"),
    "UndefinedGrad": Row(gradient_control.UndefinedGrad, "tensor"),
    "GradClip": Row(
        gradient_control.GradClip, "tensor", low=NUMBER.of("lower_bound"), high=NUMBER.of("upper_bound")
    ),
    "GradScale": Row(gradient_control.GradScale, "tensor", multiplier=NUMBER),
}
#: The name of each class. A user's subclass may behave otherwise, so it has none.
NAMES = {row.cls: name for name, row in ROWS.items()}


def write_op(op: Op, writer: Writer) -> JsonObject:
    """The JSON of an Op."""
    if (name := NAMES.get(type(op))) is None:
        raise NotImplementedError("it is not built in, and a model file holds no code.")
    return {"op": name, **ROWS[name].kind.write(op, writer)}


def read_op(data: object, reader: Reader) -> tuple[Row, Op]:
    """The row and the Op that some JSON stands for."""
    fields = dict(members(data, ["op"], allowed=None))
    if (name := TEXT.read(fields.pop("op"), reader)) not in ROWS:
        raise ValueError(f"there is no Op {name[:40]!r}. Is the file from a later release of graphc?")
    return ROWS[name], ROWS[name].kind.read(fields, reader)
