"""What goes wrong between graphc and ONNX."""

from typing import Any


class UnsupportedError(NotImplementedError):
    """A valid model needs something that graphc lacks, or a graph has an Op that ONNX lacks."""


class NotStatic(UnsupportedError):
    """A rank or an option depends on `variable`, whose value is not known before the call."""

    def __init__(self, variable: Any, what: str) -> None:
        super().__init__(f"{what} must be known when the model is loaded, but depends on its inputs.")
        self.variable = variable
