"""What is asked of a formula, and how its inputs are made."""

import enum
import inspect
import math
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

#: `run.py` tells each system's process where to run: "cpu" or "cuda". Arrays are there before the timing.
DEVICE = os.environ.get("BENCHMARK_DEVICE", "cpu")
LEARNING_RATE = 1e-3


class Task(enum.Enum):
    """What one call computes."""

    VALUE = enum.auto()
    GRADIENT = enum.auto()
    VALUE_AND_GRADIENT = enum.auto()
    #: The Hessian times the vectors.
    HESSIAN_PRODUCT = enum.auto()
    #: The value, which is an array, and the vector times its Jacobian.
    FORWARD_AND_BACKWARD = enum.auto()
    #: The value, and an update of the variables by gradient descent.
    STEP = enum.auto()
    #: A list of arrays. The formula takes its own derivatives.
    OUTPUTS = enum.auto()


class Inputs(NamedTuple):
    """A formula takes the variables, the data and the constants. Derivatives are in the variables."""

    variables: Sequence[np.ndarray]
    data: Sequence[np.ndarray] = ()
    vectors: Sequence[np.ndarray] = ()
    constants: Sequence[object] = ()

    @property
    def precision(self) -> str:
        """The dtype of the floats that a formula makes."""
        return "float64" if self.variables[0].dtype == "float64" else "float32"


class Draw:
    """Seeded random arrays."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)

    def normal(self, *shape: int, scale: float = 1, dtype: str = "float32") -> np.ndarray:
        return np.asarray(self.rng.normal(0, scale, shape), dtype)

    def distinct(self, *shape: int) -> np.ndarray:
        """Values without ties, which each system would break in its own way."""
        count = math.prod(shape)
        bits = np.float32(1).view("int32") - self.rng.permutation(count).astype("int32")
        return bits.view("float32").reshape(shape)

    def one_hot(self, rows: int, classes: int) -> np.ndarray:
        return (self.rng.integers(classes, size=(rows, 1)) == np.arange(classes)).astype("float32")


class Workload(NamedTuple):
    """A task, and the function that makes its inputs. That function's keywords are the sizes."""

    task: Task
    make: Callable[..., Inputs]
    #: In a deep network, float32's rounding flips some rectifiers, differently in each system. The results
    #: of such a workload are compared in float64, on a batch of 2.
    is_deep: bool = False

    @property
    def sizes(self) -> dict[str, int]:
        _, *parameters = inspect.signature(self.make).parameters.values()
        return {parameter.name: parameter.default for parameter in parameters}

    def inputs(self, sizes: dict[str, int]) -> Inputs:
        return self.make(Draw(), **{name: sizes.get(name, size) for name, size in self.sizes.items()})

    def exact_inputs(self, sizes: dict[str, int]) -> Inputs:
        groups = self.inputs(sizes | {"batch": 2})
        return Inputs(*[[array.astype("float64") for array in group] for group in groups])
