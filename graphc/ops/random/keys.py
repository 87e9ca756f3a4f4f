"""Keys: the uint64 scalars from which a `random.Generator` derives all its draws.

A key never changes. Each draw pairs it with a number of its own, and each step of a loop derives another key
from it. So nothing is carried from draw to draw, and a `vmap` stays a batch.
"""

from collections.abc import Sequence

import numpy as np

from graphc.graph.annotations import IntLike
from graphc.graph.basic import applies
from graphc.graph.tensor import Tensor
from graphc.graph.traversal import Memo
from graphc.ops.control.gradient_control import ViewOp
from graphc.ops.elemwise.math import cast
from graphc.ops.random.draw import Draw
from graphc.ops.shapes.join import MakeVector


class RandomKey(ViewOp):
    """Marks a key, so that a loop knows it among the values that its step reads."""


def state_of(key: Tensor, number: IntLike) -> Tensor:
    """The state that `Draw` takes for the key's draw of that number."""
    return MakeVector()(key, cast(number, "uint64"))


def derived(key: Tensor, number: IntLike) -> Tensor:
    """An independent key for each integer."""
    # The numbers of draws are small, so with all bits flipped these differ from them.
    state = state_of(~key, ~cast(number, "uint64"))
    return Draw("integers", "uint64")(state, np.uint64(0), np.uint64(2**64 - 1))


def keys_for_step(constants: Sequence[Tensor], step: Tensor) -> Memo:
    """For `rebuild`: a key of the step's own, in the place of each key that it reads from outside."""
    return {key: derived(key, step) for key in constants if applies(key.owner, RandomKey)}
