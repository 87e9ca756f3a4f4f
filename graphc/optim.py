"""Optimisers for trees of parameters, with the names and the defaults of Optax.

An optimiser is a pair of pure functions. They work on arrays, and in a traced function.

Examples
--------
>>> optimiser, weights = graphc.optim.sgd(0.25), {"w": np.array([4.0])}
>>> state = optimiser.init(weights)
>>> gradients = graphc.func.grad(lambda p: np.sum(p["w"] ** 2))(weights)
>>> updates, state = optimiser.update(gradients, state, weights)
>>> graphc.optim.apply_updates(weights, updates)
{'w': array([2.])}
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from graphc.func.trees import Tree, tree_map
from graphc.graph.tensor import Tensor

__all__ = ["Optimizer", "State", "adam", "adamw", "apply_updates", "sgd"]

#: A number, or a schedule: a function from the number of earlier steps to a number.
Rate: TypeAlias = float | Tensor | Callable[[Tree], Tree]


class State(NamedTuple):
    """What an optimiser remembers: its number of steps, and running means of gradients and their squares."""

    count: Tree
    mean: Tree = None
    mean_square: Tree = None


class Optimizer(NamedTuple):
    """`init(params)` gives the first state. `update(grads, state, params)` gives updates and the next one."""

    init: Callable[[Tree], State]
    update: Callable[..., tuple[Tree, State]]


def _times(factor: Tree, x: Tree) -> Tree:
    """The product in the dtype of `x`."""
    dtype = np.result_type(x)
    return x * (factor.astype(dtype) if isinstance(factor, Tensor) else np.asarray(factor, dtype))


def _zeros(params: Tree) -> Tree:
    return tree_map(np.zeros_like, params)


def _descent(learning_rate: Rate, state: State, directions: Tree) -> Tree:
    rate = learning_rate(state.count) if callable(learning_rate) else learning_rate
    return tree_map(lambda direction: -_times(rate, direction), directions)


def apply_updates(params: Tree, updates: Tree) -> Tree:
    """The parameters plus their updates, each in its own dtype."""
    return tree_map(lambda p, update: p + update.astype(np.result_type(p)), params, updates)


def sgd(learning_rate: Rate, momentum: float | None = None, nesterov: bool = False) -> Optimizer:
    """Gradient descent. With `momentum`, it follows `mean = gradient + momentum * mean`.

    With `nesterov`, it follows `gradient + momentum * mean` for that new mean.
    """

    def init(params: Tree) -> State:
        return State(np.zeros((), "int64"), None if momentum is None else _zeros(params))

    def pushed(grads: Tree, means: Tree) -> Tree:
        return tree_map(lambda g, mean: g + _times(momentum, mean), grads, means)

    def update(grads: Tree, state: State, params: Tree = None) -> tuple[Tree, State]:
        mean = None if momentum is None else pushed(grads, state.mean)
        directions = grads if momentum is None else pushed(grads, mean) if nesterov else mean
        return _descent(learning_rate, state, directions), State(state.count + 1, mean)

    return Optimizer(init, update)


def adam(learning_rate: Rate, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8) -> Optimizer:
    """Kingma and Ba's Adam. `b1` and `b2` are the decays of the means of the gradient and of its square."""
    return adamw(learning_rate, b1, b2, eps, weight_decay=0)


def adamw(
    learning_rate: Rate, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8, *, weight_decay: float = 1e-4
) -> Optimizer:
    """`adam`, which also shrinks each parameter by `learning_rate * weight_decay` of itself in each step."""

    def init(params: Tree) -> State:
        return State(np.zeros((), "int64"), _zeros(params), _zeros(params))

    def update(grads: Tree, state: State, params: Tree = None) -> tuple[Tree, State]:
        count = state.count + 1
        mean = tree_map(lambda g, old: _times(b1, old) + _times(1 - b1, g), grads, state.mean)
        square = tree_map(lambda g, old: _times(b2, old) + _times(1 - b2, g * g), grads, state.mean_square)
        # Both means start at 0, and so are too small at first.
        first, second = (1 / (1 - np.float64(decay) ** count) for decay in (b1, b2))

        def direction(m: Tree, v: Tree) -> Tree:
            return _times(first, m) / (np.sqrt(_times(second, v)) + _times(eps, np.ones_like(v)))

        directions = tree_map(direction, mean, square)
        if isinstance(weight_decay, Tensor) or weight_decay:
            if params is None:
                raise ValueError("adamw needs the parameters: call update(grads, state, params).")
            directions = tree_map(lambda d, p: d + _times(weight_decay, p), directions, params)
        return _descent(learning_rate, state, directions), State(count, mean, square)

    return Optimizer(init, update)
