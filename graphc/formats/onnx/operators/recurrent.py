"""Recurrent layers: one loop, around three kinds of cell."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from graphc.formats.onnx.operators.control import loop
from graphc.formats.onnx.operators.indexing import checked_lengths
from graphc.formats.onnx.operators.table import OPERATORS, Node, chosen, operator
from graphc.graph.tensor import Tensor
from graphc.ops.elemwise import math
from graphc.ops.elemwise.math import like
from graphc.ops.linalg.products import dot
from graphc.ops.shapes.create import arange, zeros
from graphc.ops.shapes.join import split, stack
from graphc.ops.shapes.shape import dimshuffle, shape_padright, swapaxes

_ACTIVATIONS = (
    "Relu",
    "Tanh",
    "Sigmoid",
    "LeakyRelu",
    "ThresholdedRelu",
    "HardSigmoid",
    "Elu",
    "Softsign",
    "Softplus",
)
#: For each value of `direction`: whether each pass goes backwards.
_PASSES = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}

#: Gives the next states, from the pass, its activations, the projected input, the recurrent weights and
#: their bias, and the states.
Cell = Callable[..., list[Any]]


def _activations(
    node: Node, names: Sequence[str], alphas: Any, betas: Any, clip: float | None
) -> Iterator[Any]:
    """Each activation takes the next of `alphas` and of `betas`, if it has such an option."""
    supplies = {"alpha": list(alphas or ()), "beta": list(betas or ())}
    rows = {name.lower(): OPERATORS[name] for name in _ACTIVATIONS}
    for name in names:
        row = chosen(rows, name.lower())
        taken = inspect.signature(row).parameters
        options = {key: supply.pop(0) for key, supply in supplies.items() if key in taken and supply}
        yield functools.partial(_clipped, functools.partial(row, node, **options), clip)


def _clipped(activation: Any, clip: float | None, x: Tensor, clips: bool = True) -> Any:
    return activation(math.clip(x, like(-clip, x), like(clip, x)) if clip is not None and clips else x)


def _gates(x: Tensor, count: int) -> list[Any]:
    return split(x, [x.shape[-1] // count] * count, count, -1)


def _recur(
    node: Node,
    cell: Cell,
    usual: list[str],
    x: Tensor,
    weights: tuple[Any, Any, Any],
    lengths: Any,
    initial: list[Any],
    *,
    direction: str,
    layout: int = 0,
    hidden_size: int | None = None,
    clip: float | None = None,
    activations: Any = None,
    activation_alpha: Any = None,
    activation_beta: Any = None,
) -> list[Any]:
    passes, (w, r, bias) = chosen(_PASSES, direction), weights
    functions = list(_activations(node, activations or usual * 2, activation_alpha, activation_beta, clip))
    if layout:
        x, initial = swapaxes(x, 0, 1), [a if a is None else swapaxes(a, 0, 1) for a in initial]
    count, batch, _ = node.shape(x)
    lengths = None if lengths is None else checked_lengths(lengths, count)

    def run(i: int, order: slice) -> list[Any]:
        outer_bias, inner_bias = (like(0, x),) * 2 if bias is None else _gates(bias[i], 2)
        own, recurrent = functions[i * len(usual) :][: len(usual)], r[i].T
        first = [zeros([batch, node.shape(r)[2]], x.dtype) if a is None else a[i] for a in initial]

        def step(states: list[Any], rows: list[Any]) -> Any:
            following = cell(i, own, rows[0], recurrent, inner_bias, *states)
            if lengths is None:
                return following, following[:1], []
            is_running = shape_padright(rows[1] < lengths)
            following = [math.switch(is_running, new, old) for new, old in zip(following, states)]
            return following, [math.switch(is_running, following[0], 0)], []

        sequences = [dot(x, w[i].T) + outer_bias, arange(count)]
        states, (outputs,), _ = loop(node, count, first, [a[order] for a in sequences], step)
        if lengths is not None:
            states = [math.switch(shape_padright(lengths > 0), state, 0) for state in states]
        return [outputs[order], *states]

    results = [run(i, slice(None, None, -1 if backwards else None)) for i, backwards in enumerate(passes)]
    outputs, *last = zip(*results)
    y = stack(outputs, 1)
    return [dimshuffle(y, (2, 0, 1, 3)) if layout else y, *[stack(states, layout) for states in last]]


@operator("RNN", options_of=_recur)
def _rnn(
    node: Node, x: Tensor, w: Any, r: Any, b: Any = None, lengths: Any = None, h: Any = None, **options: Any
) -> Any:
    def cell(i: int, functions: Any, projected: Any, r: Any, bias: Any, h: Any) -> list[Any]:
        return [functions[0](projected + dot(h, r) + bias)]

    return _recur(node, cell, ["Tanh"], x, (w, r, b), lengths, [h], **options)


@operator("GRU", options_of=_recur)
def _gru(
    node: Node, x: Tensor, w: Any, r: Any, b: Any = None, lengths: Any = None, h: Any = None,
    *, linear_before_reset: int, **options: Any,
) -> Any:  # fmt: skip
    def cell(i: int, functions: Any, projected: Any, r: Any, bias: Any, h: Any) -> list[Any]:
        (f, g), outer, matrices = functions, _gates(projected, 3), _gates(r, 3)
        biases = _gates(bias, 3) if bias.ndim else [bias] * 3
        update, reset = (f(outer[k] + dot(h, matrices[k]) + biases[k]) for k in (0, 1))
        if linear_before_reset:
            inner = reset * (dot(h, matrices[2]) + biases[2])
        else:
            inner = dot(reset * h, matrices[2]) + biases[2]
        return [(1 - update) * g(outer[2] + inner) + update * h]

    return _recur(node, cell, ["Sigmoid", "Tanh"], x, (w, r, b), lengths, [h], **options)


@operator("LSTM", options_of=_recur)
def _lstm(
    node: Node, x: Tensor, w: Any, r: Any, b: Any = None, lengths: Any = None, h: Any = None, c: Any = None,
    peepholes: Any = None, *, input_forget: int, **options: Any,
) -> Any:  # fmt: skip
    def cell(i: int, functions: Any, projected: Any, r: Any, bias: Any, h: Any, c: Any) -> list[Any]:
        f, g, squash = functions
        *gates, candidate = _gates(projected + dot(h, r) + bias, 4)

        def gate(k: int, memory: Any) -> Any:
            return f(gates[k] if peepholes is None else gates[k] + _gates(peepholes[i], 3)[k] * memory)

        admitted = gate(0, c)
        c = (1 - admitted if input_forget else gate(2, c)) * c + admitted * g(candidate)
        return [gate(1, c) * squash(c, clips=False), c]

    return _recur(node, cell, ["Sigmoid", "Tanh", "Tanh"], x, (w, r, b), lengths, [h, c], **options)
