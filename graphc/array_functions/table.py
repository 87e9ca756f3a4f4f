"""The table of NumPy's functions, and the conversion of their arguments."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph.basic import Variable
from graphc.graph.conversions import plain_array
from graphc.graph.dialect import is_tracing
from graphc.graph.dtypes import complex_dtypes, continuous_dtypes, float_dtypes, holds
from graphc.graph.tensor import Tensor, TensorConstant
from graphc.ops import weak
from graphc.ops.control.checks import checked
from graphc.ops.convert import as_tensor_variable, constant, holds_variables
from graphc.ops.elemwise import math
from graphc.ops.shapes.join import stack

ArrayLike = Tensor | np.ndarray | np.generic | float | Sequence["ArrayLike"]
Integer = int | Tensor
Axes = int | Sequence[int] | None
Shape = Integer | Sequence[Integer]
DType = DTypeLike | None
#: A parameter whose argument may be anything array-like. The function gets it as a tensor.
Operand = Annotated[Tensor, "converted"]
#: A parameter of NumPy's for which any argument but the default is an error.
Unsupported = Annotated[object, "refused"]
Result = TypeVar("Result")

#: Each function by its full name, such as "numpy.linalg.norm".
FUNCTIONS: dict[str, Callable[..., object]] = {}


def provide(module: str, function: Callable[..., Result]) -> Callable[..., Result]:
    """Enters `function` under its name in NumPy's `module`. Its calls obey `Operand` and `Unsupported`."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: object, **options: object) -> Result:
        bound = signature.bind(*arguments, **options)
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if parameter.annotation == Unsupported:
                _require_default(parameter, value)
            elif parameter.annotation == Operand and parameter.kind is parameter.VAR_POSITIONAL:
                bound.arguments[name] = tuple(map(as_operand, value))
            elif parameter.annotation in (Operand, Operand | None) and value is not parameter.default:
                bound.arguments[name] = as_operand(value)
        return function(*bound.args, **bound.kwargs)

    FUNCTIONS[f"{module}.{function.__name__}"] = call
    return call


def in_numpy(function: Callable[..., Result]) -> Callable[..., Result]:
    """Enters `function` as NumPy's function of that name."""
    return provide("numpy", function)


def also_named(name: str, function: Callable[..., object]) -> None:
    """Enters a function under another name that it has in NumPy."""
    FUNCTIONS[f"numpy.{name}"] = function


def _require_default(parameter: inspect.Parameter, value: object) -> None:
    is_default = type(value) is type(parameter.default) and value == parameter.default
    if not is_default and (parameter.name, str(value)) != ("device", "cpu"):
        raise unsupported_argument(parameter.name)


def unsupported_argument(name: str) -> TypeError:
    """The error for an argument that NumPy takes and graphc does not."""
    ways_out = {
        "out": "A variable cannot be written into an array. Use the result: `a = a + x`, not `a += x`.",
        "where": "Mask the operand or the result with np.where.",
    }
    return TypeError(
        f"The argument `{name}` is not supported for variables. {ways_out.get(name, 'Leave it out.')}"
    )


def one_of(name: str, value: object, *supported: object) -> None:
    """Requires an argument to have one of the values that are supported."""
    if value not in supported:
        choices = ", ".join(map(repr, supported))
        raise TypeError(f"{name}={value!r} is not supported for variables. Use one of {choices}.")


def as_operand(value: object) -> Tensor:
    """`value` as a tensor, in the dtype that `np.asarray` would give it."""
    if isinstance(value, Variable) or hasattr(value, "_as_TensorVariable"):
        return as_tensor_variable(value)
    if isinstance(value, list | tuple | np.ndarray) and holds_variables(value):
        return stack([as_operand(item) for item in value])
    return constant(plain_array(value))


def as_operands(values: Sequence[ArrayLike] | Tensor) -> list[Tensor]:
    """Each item of a sequence as a tensor. A tensor stands for its rows, if their number is known."""
    if isinstance(values, Tensor):
        static_length(values, 0)
    return [as_operand(value) for value in values]


def static_length(x: Tensor, axis: int) -> int:
    """The length of an axis, for a function that gives or takes one array for each position."""
    if (length := x.type.shape[axis]) is None:
        raise TypeError(f"The length of axis {axis} of {x} must be known. State it with specify_shape.")
    return length


def is_python_number(value: object) -> bool:
    """Whether `value` takes the dtype of the array that it meets, as an int or a float does in NumPy."""
    return type(value) in (int, float, complex)


def weak_operands(values: Sequence[object]) -> list[Tensor | float]:
    """The operands of one elementwise function as tensors. Python numbers stay as they are."""
    operands = [as_operand(value) for value in values if not is_python_number(value)]
    tensors = iter(operands if is_tracing() else weak.adapted(operands))
    return [value if is_python_number(value) else next(tensors) for value in values]  # type: ignore[misc]


def as_promoted(x: Tensor | float) -> np.dtype | complex:
    """What stands for an operand in NumPy's promotion. In a traced function, a weak tensor is a number."""
    if not isinstance(x, Tensor):
        return x
    if x.weak is None or not is_tracing():
        return np.dtype(x.dtype)
    return 0j if x.dtype in complex_dtypes else 0.0 if x.dtype in float_dtypes else 0


def as_weak(x: Tensor) -> Tensor:
    """Marks the new variable `x` as one that stands for a Python number."""
    if x.dtype != "bool" and not isinstance(x, TensorConstant):
        x.weak = (1.0,) if x.dtype in continuous_dtypes else weak.UNBOUNDED
    return x


def in_dtype(x: Tensor | float, dtype: DTypeLike) -> Tensor:
    """A tensor or a number in `dtype`. An integer that does not fit is an OverflowError, as in NumPy."""
    if not isinstance(x, Tensor):
        return constant(np.asarray(x, dtype))
    if x.weak is not None and np.dtype(dtype).kind in "iu" and not holds(np.dtype(dtype).name, x.weak):
        limits = np.iinfo(np.dtype(dtype).name)
        if not np.can_cast(x.dtype, dtype):
            fits = (x >= limits.min) & (x <= min(limits.max, 2**63 - 1))
            x = checked(x, fits, f"A Python integer is out of bounds for {limits.dtype}.", OverflowError)
    return math.cast(x, dtype)


def promoted(*values: object) -> list[Tensor]:
    """The values as tensors of their common dtype, by NumPy's rules."""
    operands = weak_operands(values)
    dtype = np.result_type(*map(as_promoted, operands))
    return [in_dtype(x, dtype) for x in operands]


def in_double(x: Tensor) -> Tensor:
    """`x` as float64, or as complex128 if it is complex."""
    return math.cast(x, np.result_type(x.dtype, "float64"))


def converted(x: Tensor, dtype: DType) -> Tensor:
    """`x` in `dtype`, if one is given."""
    return x if dtype is None else math.cast(x, dtype)


def floating(x: Tensor) -> Tensor:
    """`x`, as float64 if it holds integers or bools."""
    return x if x.dtype in continuous_dtypes else math.cast(x, "float64")
