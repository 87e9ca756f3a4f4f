"""NumPy's `RandomState` in a graph. A shared one is a vector of words, so that loops can stack it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import RandomState

from graphc.graph.basic import Generic
from graphc.graph.shared import TensorSharedVariable
from graphc.graph.tensor_type import TensorType

#: The Mersenne Twister's words. After them come its position, and the flag and bits of a spare normal value.
_KEY_WORDS = 624


def words_of(generator: RandomState) -> np.ndarray:
    """The state of a generator."""
    _, key, position, has_spare, spare = generator.get_state()
    return np.concatenate([key, np.array([position, has_spare], "uint32"), np.array([spare]).view("uint32")])


def restored(generator: RandomState, words: np.ndarray) -> RandomState:
    """`generator`, set to a state."""
    *key, position, has_spare = words[: _KEY_WORDS + 2].tolist()
    RandomState.set_state(generator, ("MT19937", key, position, has_spare, words[-2:].view("float64")[0]))
    return generator


class RandomStateType(Generic):
    """The type of an input whose value is a `RandomState`."""

    def filter(self, value: object, strict: bool = False, allow_downcast: bool | None = None) -> RandomState:
        """Returns a `RandomState` as it is, and refuses all else."""
        if not isinstance(value, RandomState):
            raise TypeError(f"A RandomState is needed here, not {type(value).__name__}.")
        return value


random_state_type = RandomStateType()


class RandomStateSharedVariable(TensorSharedVariable):
    """The state of a random variable. Its value is read and written as a `RandomState`."""

    @classmethod
    def seeded(cls, seed: int) -> RandomStateSharedVariable:
        """A new variable."""
        state = cls(None, TensorType("uint32", shape=(_KEY_WORDS + 4,)), words_of(RandomState(seed)))
        # Theano keeps this state in an object, and `scan` lists objects apart from tensors.
        state.tag.was_object = state.tag.is_rng = True
        return state

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A generator in this state. With `borrow`, its `seed` and `set_state` change this variable too."""
        return restored(_Borrowed(self) if borrow else RandomState(0), self.container.value)

    def set_value(self, new_value: object, borrow: bool = False) -> None:
        """Takes the state of a `RandomState`."""
        self.container.value = words_of(random_state_type.filter(new_value))


class _Borrowed(RandomState):
    def __init__(self, variable: RandomStateSharedVariable) -> None:
        super().__init__(0)
        self._variable = variable

    def seed(self, seed: Any = None) -> None:
        super().seed(seed)
        self._variable.set_value(self)

    def set_state(self, state: Any) -> None:
        super().set_state(state)
        self._variable.set_value(self)
