"""The elementwise operations on complex tensors, in terms of their parts."""

import functools
from collections.abc import Callable
from math import log

from graphc.graph.dtypes import complex_dtype, part_dtype, upcast
from graphc.graph.tensor import Tensor
from graphc.ops.complex.elementary import HOLOMORPHIC, minus, plus
from graphc.ops.complex.parts import complex, imag, real
from graphc.ops.elemwise import math
from graphc.ops.elemwise.masking import mask_nan
from graphc.ops.elemwise.op import Elemwise, ScalarOp
from graphc.ops.shapes.create import uniform_value

#: A constant whole exponent up to this size becomes products, as in NumPy.
MAX_MULTIPLIED_POWER = 100


def _parts(*operands: Tensor) -> list[Tensor]:
    """The real and the imaginary part of each, in the one dtype that they share."""
    dtype = part_dtype(complex_dtype(upcast(*[x.dtype for x in operands])))
    parts = [part for x in operands for part in (real(x), imag(x))]
    return [part if part.dtype == dtype else math.cast(part, dtype) for part in parts]


def _each(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The form of an operation that treats the real parts and the imaginary ones alike."""

    def form(*operands: Tensor) -> Tensor:
        parts = _parts(*operands)
        return complex(op(*parts[::2]), op(*parts[1::2]))

    return form


def _product(z: Tensor, w: Tensor) -> Tensor:
    a, b, c, d = _parts(z, w)
    return complex(minus(a * c, b * d), plus(a * d, b * c))


def _holomorphic(op: ScalarOp, *operands: Tensor) -> Tensor:
    parts = _parts(*operands)
    return complex(*[row(*parts) for row in HOLOMORPHIC[op]])


def _power(z: Tensor, exponent: Tensor) -> Tensor:
    known = uniform_value(exponent)
    if known is None or known.item() not in range(-MAX_MULTIPLIED_POWER, MAX_MULTIPLIED_POWER + 1):
        return _holomorphic(math.pow.scalar_op, z, exponent)
    count, z = int(known.real), math.fill(exponent, complex(*_parts(z, exponent)[:2]))
    result = z if count else z.ones_like()
    for bit in f"{abs(count):b}"[1:]:
        result = result * result * z if bit == "1" else result * result
    return 1 / result if count < 0 else result


def _scaled(z: Tensor, factor: float) -> Tensor:
    return _each(lambda part: part * math.like(factor, part))(z)


def _direction(z: Tensor) -> Tensor:
    size = math.switch(math.eq(z, 0), 1, abs(z))
    return _each(lambda part: part / size)(z)


def _compared(op: Elemwise, joined: Elemwise) -> Callable[..., Tensor]:
    def form(*operands: Tensor) -> Tensor:
        parts = _parts(*operands)
        return joined(op(*parts[::2]), op(*parts[1::2]))

    return form


_FORMS: dict[Elemwise, Callable[..., Tensor]] = {
    math.add: _each(plus),
    math.sub: _each(minus),
    math.mul: _product,
    math.pow: _power,
    math.sqr: lambda z: _product(z, z),
    math.inv: lambda z: 1 / z,
    math.abs_: lambda z: math.hypot(real(z), imag(z)),
    math.sgn: _direction,
    math.exp2: lambda z: math.exp(_scaled(z, log(2))),
    math.log2: lambda z: _scaled(math.log(z), 1 / log(2)),
    math.log10: lambda z: _scaled(math.log(z), 1 / log(10)),
    math.eq: _compared(math.eq, math.and_),
    math.neq: _compared(math.neq, math.or_),
    math.isnan: _compared(math.isnan, math.or_),
    math.isinf: _compared(math.isinf, math.or_),
    math.switch: lambda c, *zs: _each(lambda x, y: math.switch(math.cast(c, "bool"), x, y))(*zs),
    mask_nan: lambda z, kept: _each(lambda part: mask_nan(part, math.cast(kept, "bool")))(z),
    **{op: _each(op) for op in (math.neg, math.identity, math.round_half_to_even)},
}
#: For each operation that complex numbers have: the function from its operands to its result.
ELEMENTWISE: dict[ScalarOp, Callable[..., Tensor]] = {
    **{op: functools.partial(_holomorphic, op) for op in HOLOMORPHIC},
    **{op.scalar_op: form for op, form in _FORMS.items()},
}
