"""What Python's `if` makes of a tensor, and of `==` on one. Neither may guess at a value."""

from __future__ import annotations

import opcode
from types import FrameType

import numpy as np

from graphc.graph.conversions import has_no_value
from graphc.graph.dialect import is_theano_code, is_tracing
from graphc.graph.origin import at_users_line, is_own
from graphc.graph.tensor import Tensor, TensorVariable
from graphc.ops.concrete import evaluated
from graphc.ops.elemwise import math
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.shapes.create import known_value

_INEQUALITIES = math.lt, math.le, math.gt, math.ge
_WAY_OUT = "Choose by a value with tensor.switch or ifelse. To ask whether it is given, write `is not None`."
_TRACED_WAY_OUT = (
    "Choose with np.where or graphc.func.cond, and loop with graphc.func.while_loop. For an argument that is "
    "a setting, give jit its static_argnums."
)


def truth_of(x: Tensor, asker: FrameType) -> bool:
    """`bool(x)`, for the code that runs in the frame `asker`.

    Of an array of numbers, NumPy refuses the question. It can only mean Theano's: whether `x` is given.
    """
    if is_tracing() and not is_own(asker):
        if (known := _constant_value(x)) is None:
            raise TypeError(f"A traced value has no truth value. {_TRACED_WAY_OUT}{at_users_line()}")
        return bool(known)
    if is_own(asker) or (x.dtype != "bool" and x.ndim > 0):
        return True
    # Theano refuses only the result of an inequality.
    if is_theano_code() and (x.owner is None or x.owner.op not in _INEQUALITIES):
        return True
    if (known := known_value(x)) is None or known.size != 1:
        raise TypeError(f"{x} is symbolic, so it has no truth value. {_WAY_OUT}")
    return bool(known)


def number_of(x: Tensor, asker: FrameType) -> np.generic:
    """The scalar `x` as a number, for the code in `asker`. That needs a constant or a static length."""
    if x.ndim == 0 and not (is_own(asker) or is_theano_code()) and (known := _constant_value(x)) is not None:
        return known.flat[0]
    raise has_no_value(x, "a Python number")


def _constant_value(x: Tensor) -> np.ndarray | None:
    """The value of `x`, if it follows from constants and static lengths."""
    if (known := known_value(x)) is not None or not is_tracing():
        return known
    return None if (value := evaluated(x)) is x else value


def is_written_comparison(asker: FrameType) -> bool:
    """Whether the user's code in `asker` is at an `==` or `!=`, and not searching, as `x in [0, y]` does."""
    return asker.f_code.co_code[asker.f_lasti] == opcode.opmap["COMPARE_OP"] and not is_own(asker)


def is_search(asker: FrameType) -> bool:
    """Whether the code in `asker` is graphc's own or is at an `in`, as `x in [array, y]` is."""
    return asker.f_code.co_code[asker.f_lasti] == opcode.opmap["CONTAINS_OP"] or is_own(asker)


def _equals_value(x: Tensor, value: object, must_know: bool) -> bool:
    """`bool(x == value)` for a number or a sequence, as in `x.shape == (3, 4)`."""
    if is_theano_code():
        return False
    if (known := known_value(x)) is not None:
        return bool(known.tolist() == (list(value) if isinstance(value, tuple) else value))
    if must_know:
        raise TypeError(f"Whether {x} equals {value} is not known before the call. {_WAY_OUT}")
    return False


class Equality(TensorVariable):
    """What `==` and `!=` give. As an operand it compares elements, and becomes an ordinary variable.

    Lists and dicts find a variable by `==` too. So the truth of two variables' equality is their identity,
    and no node is made until one is needed.
    """

    def __init__(self, op: Elemwise, left: Tensor, right: object, must_know: bool) -> None:
        self._comparison = op, left, right, must_know

    def __bool__(self) -> bool:
        op, left, right, must_know = self._comparison
        is_equal = left is right if isinstance(right, Tensor) else _equals_value(left, right, must_know)
        return is_equal == (op is math.eq)

    def __getattr__(self, attribute: str) -> object:
        op, left, right, _ = self._comparison
        result = op(left, right)
        del self._comparison
        vars(self).update(vars(result) | vars(self))
        self.__class__ = TensorVariable  # type: ignore[assignment]
        result.owner.outputs[0] = self
        return getattr(self, attribute)
