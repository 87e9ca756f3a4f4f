"""The rest of `theano.compile`."""

from collections.abc import Callable

from graphc.backends.profile import Profile
from graphc.compat.modes import function
from graphc.compile import In, MonitorMode, Out
from graphc.graph.basic import Variable
from graphc.graph.shared import SharedVariable, shared_constructors
from graphc.graph.tensor import Tensor
from graphc.ops.control.gradient_control import ViewOp, view_op
from graphc.ops.shapes.shape import extent, patternbroadcast

__all__ = [
    "DeepCopyOp", "MonitorMode", "Param", "ProfileStats", "Rebroadcast", "SymbolicInput",
    "SymbolicOutput", "deep_copy_op", "pfunc", "shared_constructor",
]  # fmt: skip

SymbolicInput, SymbolicOutput, pfunc = In, Out, function
# No Op overwrites what another may read, so a view is as good as a copy.
DeepCopyOp, deep_copy_op = ViewOp, view_op


class ProfileStats(Profile):
    """A profile to pass to `function`."""

    def __init__(
        self, atexit_print: bool = True, *_: object, message: str | None = None, **__: object
    ) -> None:
        super().__init__(message)
        if atexit_print:
            self.print_at_exit()


class Param(In):
    """`In`, as it was before Theano 0.8."""

    def __init__(
        self,
        variable: Variable,
        default: object = None,
        name: str | None = None,
        mutable: bool = False,
        strict: bool = False,
        allow_downcast: bool | None = None,
        implicit: bool | None = None,
        borrow: bool | None = None,
    ) -> None:
        super().__init__(
            variable, name, default, None, mutable, strict, allow_downcast, True, implicit, borrow
        )
        # Copies of an `In` are made through its constructor.
        self.__class__ = In  # type: ignore[assignment]


def Rebroadcast(*axis: tuple[int, bool]) -> Callable[[Tensor], Tensor]:
    """The function that sets, for each (axis, flag), whether that axis broadcasts."""
    return lambda x: patternbroadcast(x, [dict(axis).get(i, flag) for i, flag in enumerate(x.broadcastable)])


def shape_i(var: Tensor, i: int, fgraph: object = None) -> Tensor:
    """The length of axis `i`."""
    return extent(var, i)


def shared_constructor(ctor: Callable[..., SharedVariable]) -> Callable[..., SharedVariable]:
    """A decorator. `shared` tries the function first, and goes on if that raises TypeError."""

    def attempt(
        value: object, name: str | None, strict: bool, allow_downcast: bool | None
    ) -> SharedVariable | None:
        try:
            return ctor(value, name=name, strict=strict, allow_downcast=allow_downcast)
        except TypeError:
            return None

    shared_constructors.insert(0, attempt)
    return ctor
