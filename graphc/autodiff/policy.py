"""What to do with a derivative that turns out to be disconnected or null."""

import warnings
from dataclasses import dataclass

from graphc.autodiff.paths import zeros_for
from graphc.graph.basic import Variable
from graphc.graph.gradient_types import NullType, is_disconnected


class NullTypeGradError(TypeError):
    """A derivative that was asked for is undefined, or not implemented."""


class DisconnectedInputError(ValueError):
    """A derivative was asked for with respect to a variable that the result does not depend on."""


@dataclass
class Policy:
    """The caller's choices. `argument` is the name of the parameter that gave `on_disconnected`."""

    argument: str
    on_disconnected: str
    return_disconnected: str = "zero"
    null_gradients: str = "raise"

    def __post_init__(self) -> None:
        self.return_disconnected = self.return_disconnected.lower()
        for name, value, choices in [
            (self.argument, self.on_disconnected, ("raise", "warn", "ignore")),
            ("return_disconnected", self.return_disconnected, ("zero", "none", "disconnected")),
            ("null_gradients", self.null_gradients, ("raise", "return")),
        ]:
            if value not in choices:
                raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")

    def settle(self, derivative: Variable, variable: Variable) -> Variable | None:
        """What to return for the `derivative` that belongs to `variable`."""
        if isinstance(derivative.type, NullType) and self.null_gradients == "raise":
            raise NullTypeGradError(f"There is no derivative for {variable}. {derivative.type.why_null}")
        if not is_disconnected(derivative):
            return derivative
        where = f" It was made at:\n  {variable.origin}" if variable.origin else ""
        message = (
            f"No path joins {variable} to the other side of the derivative. "
            f"Pass {self.argument}='ignore' if that is meant.{where}"
        )
        if self.on_disconnected == "raise":
            raise DisconnectedInputError(message)
        if self.on_disconnected == "warn":
            warnings.warn(message, stacklevel=5)
        choices = {"zero": zeros_for(variable), "none": None, "disconnected": derivative}
        return choices[self.return_disconnected]
