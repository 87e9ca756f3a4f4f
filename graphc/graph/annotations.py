"""The types of the arguments that many functions share."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from graphc.graph.basic import Variable
from graphc.graph.tensor import Tensor

#: What `as_tensor_variable` takes: a tensor, a number, an array, or nested sequences of them.
TensorLike: TypeAlias = Tensor | ArrayLike | Sequence["TensorLike"]
#: An integer, or a symbolic integer scalar.
IntLike: TypeAlias = int | np.integer | Tensor
#: The lengths of the axes: one integer, a sequence of them, or an integer vector.
ShapeLike: TypeAlias = IntLike | Sequence[IntLike] | np.ndarray
#: One axis, several, or None for all. An axis that is a tensor must be a constant.
Axes: TypeAlias = ShapeLike | None
#: One variable of any type, or a list of them.
Variables: TypeAlias = Variable | Sequence[Variable]
#: The same, where a number or an array may stand for a variable.
VariablesLike: TypeAlias = Variable | TensorLike | Sequence[Variable | TensorLike]
