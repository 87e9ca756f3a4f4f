"""PyTensor's scalar Ops, alone and under `Elemwise`, and its reductions."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from pytensor.graph import Constant as TheirConstant
from pytensor.graph import Op as TheirOp
from pytensor.graph.traversal import toposort

from graphc.array_functions import special
from graphc.graph.tensor import Tensor
from graphc.ops.complex import parts
from graphc.ops.convert import constant, is_complex
from graphc.ops.elemwise import bessel, incomplete, math, stable
from graphc.ops.elemwise.special import polygamma, tri_gamma
from graphc.ops.layers.activations import xlogx, xlogy0
from graphc.ops.reductions import reduce
from graphc.ops.reductions.softmax import LogSoftmax, LogSumExp, Softmax
from graphc.pytensor.control import looped
from graphc.pytensor.translation import TABLE, Site, Translator, plainly, translates
from graphc.pytensor.variables import in_dtype

_MATH = """Add ArcCos ArcCosh ArcSin ArcSinh ArcTan ArcTan2 ArcTanh Ceil Cos Cosh Deg2Rad Exp Exp2 Expm1 Floor
    Identity Invert Log Log10 Log1p Log2 Maximum Minimum Mod Mul Neg Pow Rad2Deg Sigmoid Sin Sinh Softplus Sqr
    Sqrt Sub Tan Tanh Trunc XOR"""
_SPECIAL = """BetaInc BetaIncInv Erf Erfc Erfcinv Erfcx Erfinv Gamma GammaInc GammaIncC GammaIncCInv
    GammaIncInv GammaLn Hyp2F1 I0 I1 Iv Ive J0 J1 Jv Kve Owens_t Psi"""
#: These compute in the dtype of their result.
_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(math, name.lower()) for name in _MATH.split()},
    **{name: special.FORMULAS[name.lower()] for name in _SPECIAL.split()},
    "Abs": math.abs_,
    "AND": math.and_,
    "Angle": parts.angle,
    "Clip": lambda x, low, high: math.switch(x < low, low, math.switch(x > high, high, x)),
    "Conj": parts.conj,
    "GammaL": incomplete.gammal,
    "GammaU": incomplete.gammau,
    "Imag": parts.imag,
    "IntDiv": math.int_div,
    "Log1mexp": stable.log1mexp,
    "NdtriExp": incomplete.ndtri_exp,
    "OR": math.or_,
    "Real": parts.real,
    "Reciprocal": math.inv,
    "RoundHalfAwayFromZero": math.round_half_away_from_zero,
    "RoundHalfToEven": math.round_half_to_even,
    "Sign": math.sgn,
    "TriGamma": tri_gamma,
    "TrueDiv": math.true_div,
}
#: These take their operands as they are.
_OTHERS: dict[str, Callable[..., Tensor]] = {
    **{
        name: getattr(math, name.lower())
        for name in ["EQ", "GE", "GT", "IsInf", "IsNan", "LE", "LT", "NEQ", "Second", "Switch"]
    },
    "Cast": lambda x: x,
    "Complex": parts.complex,
    "PolyGamma": polygamma,
}


def _in_result_dtype(function: Callable[..., Tensor], site: Site, *operands: Tensor) -> Tensor:
    dtype = site.node.outputs[0].type.dtype
    return function(
        *[x if is_complex(x) and "complex" not in dtype else in_dtype(x, dtype) for x in operands]
    )


TABLE.update({f"scalar.{name}": functools.partial(_in_result_dtype, f) for name, f in _ARITHMETIC.items()})
TABLE.update({f"scalar.{name}": plainly(f) for name, f in _OTHERS.items()})
#: These classes lie outside `pytensor.scalar`.
_ELSEWHERE: dict[str, Callable[..., Tensor]] = {
    "I0e": bessel.i0e,
    "I1e": bessel.i1e,
    "LogAddExp": lambda *terms: functools.reduce(stable.logaddexp, terms),
    "XLog1PY": lambda x, y: math.switch(math.eq(x, 0), 0, x * math.log1p(y)),
    "XlogX": xlogx,
    "XlogY0": xlogy0,
}
TABLE.update({name: functools.partial(_in_result_dtype, f) for name, f in _ELSEWHERE.items()})


@translates("Elemwise")
def _elemwise(site: Site, *operands: Tensor) -> Tensor | list[Tensor]:
    site.op = site.op.scalar_op
    return site.translator.translation_of(site.op)(site, *operands)


def _on_each(translator: Translator, op: TheirOp, operands: Sequence[Tensor]) -> list[Tensor]:
    """The outputs of a scalar Op's graph, for tensors in the place of its scalars."""
    known = dict(zip(op.fgraph.inputs, operands, strict=True))

    def value(x: TheirConstant) -> Tensor:
        return known[x] if x in known else constant(x.data, dtype=x.type.dtype)

    for node in toposort(op.fgraph.outputs):
        results = translator.translation_of(node.op)(Site(translator, node), *map(value, node.inputs))
        for y, result in zip(node.outputs, results if isinstance(results, list) else [results]):
            known[y] = in_dtype(result, y.type.dtype)
    return list(map(value, op.fgraph.outputs))


def _spread(x: Tensor, others: Sequence[Tensor]) -> Tensor:
    return functools.reduce(lambda x, other: math.fill(other, x), others, x)


@translates("scalar.Composite")
def _composite(site: Site, *operands: Tensor) -> list[Tensor]:
    return [_spread(y, operands) for y in _on_each(site.translator, site.op, operands)]


@translates("scalar.ScalarLoop")
def _scalar_loop(site: Site, limit: Tensor, *operands: Tensor) -> list[Tensor]:
    """All elements take their steps together. One that has ended keeps its values."""
    op, count = site.op, len(site.op.fgraph.outputs) - site.op.is_while
    *firsts, has_ended = (_spread(x, [limit, *operands]) for x in [*operands[:count], constant(False)])

    def step(number: Tensor, has_ended: Tensor, *states: Tensor) -> tuple[list[Tensor], list[Tensor], Tensor]:
        values = _on_each(site.translator, op, [*states, *operands[count:]])
        is_active = ~has_ended & (number < limit)
        has_ended = has_ended | is_active & math.cast(values[-1], "bool") if op.is_while else has_ended
        nexts = [math.switch(is_active, new, old) for new, old in zip(values, states)]
        return [number + 1, has_ended, *nexts], [], (has_ended | (number + 1 >= limit)).all()

    most = reduce.max(np.append(limit, 0))
    _, has_ended, *lasts = looped(most, [constant(0, dtype="int64"), has_ended, *firsts], [], step).states
    return [*lasts, has_ended] if op.is_while else lasts


def _axes(site: Site, x: Tensor) -> tuple[int, ...]:
    axis = site.op.axis
    return tuple(range(x.ndim)) if axis is None else tuple(sorted(k % x.ndim for k in np.atleast_1d(axis)))


def _extreme(reduction: Callable[..., Tensor], site: Site, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """With an initial value, a reduction over no elements has a result."""
    initial = getattr(site.op, "initial", None)
    if initial is None:
        return reduction(x, axes)
    start = constant(initial, dtype=x.dtype)
    if all(x.type.shape[axis] for axis in axes):
        return (math.maximum if reduction is reduce.max else math.minimum)(reduction(x, axes), start)
    for axis in reversed(axes):
        x = reduction(np.pad(x, [(k == axis, 0) for k in range(x.ndim)], constant_values=start), axis)
    return x


@translates("CAReduce", "Sum", "Prod", "Max", "Min", "All", "Any", "ProdWithoutZeros")
def _reduction(site: Site, x: Tensor) -> Tensor:
    axes, dtype, name = _axes(site, x), site.node.outputs[0].type.dtype, type(site.op.scalar_op).__name__
    if name in ("Add", "Mul"):
        return (reduce.sum if name == "Add" else reduce.prod)(x, axes, dtype)
    if name in ("Maximum", "Minimum"):
        return _extreme(reduce.max if name == "Maximum" else reduce.min, site, x, axes)
    if name in ("AND", "OR") and dtype == "bool":
        return (reduce.all if name == "AND" else reduce.any)(x, axes)
    if name == "MulWithoutZeros":
        return reduce.prod(math.switch(math.eq(x, 0), 1, x), axes, dtype) * reduce.any(x, axes)
    raise NotImplementedError


TABLE.update(
    Argmax=lambda site, x: reduce.argmax(x, _axes(site, x)),
    LogSumExp=lambda site, x: LogSumExp(_axes(site, x))(x),
    LogSoftmax=lambda site, x: LogSoftmax(_axes(site, x))(x),
    Softmax=lambda site, x: Softmax(_axes(site, x))(x),
    SoftmaxGrad=lambda site, g, y: g * y - (g * y).sum(_axes(site, y), keepdims=True) * y,
)
