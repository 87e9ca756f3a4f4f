"""The bases of users' scalar operations, the rules for their types, and the elementary ones."""

from graphc.graph import dtypes
from graphc.graph.dtypes import upcast
from graphc.legacy.scalar_classes import Composite, TypeGroup, scalar_names
from graphc.legacy.user_scalar import (
    BinaryScalarOp,
    Scalar,
    ScalarOp,
    UnaryScalarOp,
    float_out,
    int_out,
    same_out,
    specific_out,
    transfer_type,
    upcast_out,
    upgrade_to_float,
)
from graphc.ops.convert import as_tensor_variable as as_scalar
from graphc.ops.convert import constant
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import cast, clip

# Any Op in Python that does not ask for complex operands refuses them.
upgrade_to_float_no_complex, upcast_out_no_complex = upgrade_to_float, upcast_out
same_out_nocomplex = same_out_float_only = same_out
upgrade_to_float64, get_scalar_type = float_out, Scalar

__all__ = [
    "BinaryScalarOp", "Composite", "Scalar", "ScalarOp", "UnaryScalarOp", "as_scalar", "cast", "clip",
    "constant", "float_out", "get_scalar_type", "int_out", "same_out", "same_out_float_only",
    "same_out_nocomplex", "specific_out", "transfer_type", "upcast", "upcast_out", "upcast_out_no_complex",
    "upgrade_to_float", "upgrade_to_float64", "upgrade_to_float_no_complex",
]  # fmt: skip

_GROUPS = {
    "int": dtypes.int_dtypes, "uint": dtypes.uint_dtypes, "integer": dtypes.integer_dtypes,
    "discrete": dtypes.discrete_dtypes, "float": dtypes.float_dtypes, "continuous": dtypes.float_dtypes,
    "complex": [], "all": dtypes.real_dtypes,
}  # fmt: skip
_CLASSES = {
    "Abs": math.abs_, "Add": math.add, "AND": math.and_, "ArcCos": math.arccos, "ArcCosh": math.arccosh,
    "ArcSin": math.arcsin, "ArcSinh": math.arcsinh, "ArcTan": math.arctan, "ArcTan2": math.arctan2,
    "ArcTanh": math.arctanh, "Ceil": math.ceil, "Cos": math.cos, "Cosh": math.cosh, "Deg2Rad": math.deg2rad,
    "EQ": math.eq, "Exp": math.exp, "Exp2": math.exp2, "Expm1": math.expm1, "Floor": math.floor,
    "GE": math.ge, "GT": math.gt, "Identity": math.identity, "IntDiv": math.int_div, "Inv": math.inv,
    "Invert": math.invert, "IsInf": math.isinf, "IsNan": math.isnan, "LE": math.le, "Log": math.log,
    "Log10": math.log10, "Log1p": math.log1p, "Log2": math.log2, "LT": math.lt, "Maximum": math.maximum,
    "Minimum": math.minimum, "Mod": math.mod, "Mul": math.mul, "Neg": math.neg, "NEQ": math.neq,
    "OR": math.or_, "Pow": math.pow, "Rad2Deg": math.rad2deg,
    "RoundHalfAwayFromZero": math.round_half_away_from_zero, "RoundHalfToEven": math.round_half_to_even,
    "Second": math.second, "Sgn": math.sgn, "Sin": math.sin, "Sinh": math.sinh, "Sqr": math.sqr,
    "Sqrt": math.sqrt, "Sub": math.sub, "Switch": math.switch, "Tan": math.tan, "Tanh": math.tanh,
    "TrueDiv": math.true_div, "Trunc": math.trunc, "XOR": math.xor,
}  # fmt: skip

_NAMES = scalar_names(_CLASSES, __name__) | {dtype: Scalar(dtype) for dtype in dtypes.real_dtypes}
_NAMES |= {f"{kind}_types": TypeGroup(map(Scalar, group)) for kind, group in _GROUPS.items()}
globals().update(_NAMES)
__all__ += list(_NAMES)
