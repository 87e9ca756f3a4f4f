"""The types of gradients that are not numbers."""

from __future__ import annotations

from typing import NoReturn

from graphc.graph.basic import Generic, Type, Variable


class DisconnectedType(Generic):
    """The type of the gradient with respect to a variable that does not affect the cost."""

    def filter(self, value: object, strict: bool = False, allow_downcast: bool | None = None) -> NoReturn:
        """Raises TypeError, since a disconnected gradient has no value."""
        raise TypeError("A disconnected gradient has no value.")


class NullType(Type):
    """The type of a gradient that is undefined or not implemented. `why_null` says which."""

    def __init__(self, why_null: str = "(no explanation given)") -> None:
        self.why_null = why_null

    def filter(self, value: object, strict: bool = False, allow_downcast: bool | None = None) -> NoReturn:
        """Raises TypeError with the reason why the gradient has no value."""
        raise TypeError(f"A null gradient has no value. {self.why_null}")

    def __repr__(self) -> str:
        return "NullType"


disconnected_type = DisconnectedType()


def is_disconnected(gradient: Variable) -> bool:
    """Whether `gradient` stands for no dependence at all."""
    return isinstance(gradient.type, DisconnectedType)


def is_null(gradient: Variable) -> bool:
    """Whether `gradient` is undefined or not implemented."""
    return isinstance(gradient.type, NullType)


def grad_undefined(op: object, x_pos: int, x: Variable, comment: str = "") -> Variable:
    """What an Op's `grad` returns for an input where mathematics defines no gradient.

    Asking for a gradient that depends on it raises `NullTypeGradError`. The message names `op`, the input
    `x` and its position `x_pos`, and ends with `comment`.
    """
    return NullType(f"The gradient of {op} in input {x_pos} ({x}) is undefined. {comment}".strip())()


def grad_not_implemented(op: object, x_pos: int, x: Variable, comment: str = "") -> Variable:
    """What an Op's `grad` returns for an input whose gradient exists but was not written.

    It takes the arguments of `grad_undefined`, and differs only in the error's message.
    """
    return NullType(f"The gradient of {op} in input {x_pos} ({x}) is not implemented. {comment}".strip())()
