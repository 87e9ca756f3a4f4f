"""The types of gradients that are not numbers."""

from typing import Any

from graphc.graph.basic import Generic, Type, Variable


class DisconnectedType(Generic):
    """The gradient with respect to a variable that does not affect the cost."""

    def filter(self, value: Any, strict: bool = False, allow_downcast: bool | None = None) -> Any:
        raise TypeError("A disconnected gradient has no value.")


class NullType(Type):
    """A gradient that is undefined or not implemented; `why_null` says which."""

    def __init__(self, why_null: str = "(no explanation given)") -> None:
        self.why_null = why_null

    def filter(self, value: Any, strict: bool = False, allow_downcast: bool | None = None) -> Any:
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


def grad_undefined(op: Any, x_pos: int, x: Variable, comment: str = "") -> Variable:
    """What an Op's `grad` returns for an input where mathematics defines no gradient."""
    return NullType(f"The gradient of {op} in input {x_pos} ({x}) is undefined. {comment}".strip())()


def grad_not_implemented(op: Any, x_pos: int, x: Variable, comment: str = "") -> Variable:
    """What an Op's `grad` returns for an input whose gradient exists but was not written."""
    return NullType(f"The gradient of {op} in input {x_pos} ({x}) is not implemented. {comment}".strip())()
