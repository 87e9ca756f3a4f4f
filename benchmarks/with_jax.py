"""The workloads of the suite `models` in JAX: jitted, with the arrays already on its device."""

import functools
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import networks
from jax import lax
from tasks import LEARNING_RATE, Task

VERSION = jax.__version__

# On a GPU the default would round products to 10 bits.
jax.config.update("jax_default_matmul_precision", "highest")
# Starting the backend belongs to the import, and not to the first workload.
jnp.zeros(()).block_until_ready()


def build(formula, task, inputs):
    """A function without arguments that does the task once, and one that reads the variables."""
    jax.config.update("jax_enable_x64", inputs.precision == "float64")
    variables, data, vectors = ([jnp.array(array) for array in group] for group in inputs[:3])
    count = len(variables), len(variables) + len(data)

    def compute(*arrays):
        at, data, vectors = list(arrays[: count[0]]), arrays[count[0] : count[1]], list(arrays[count[1] :])

        def value(variables):
            return formula(*variables, *data, *inputs.constants)

        match task:
            case Task.OUTPUTS:
                return jax.tree.leaves(value(at))
            case Task.VALUE:
                return [value(at)]
            case Task.GRADIENT:
                return jax.grad(value)(at)
            case Task.HESSIAN_PRODUCT:
                return jax.vjp(jax.grad(value), at)[1](vectors)[0]
        loss, slopes = jax.value_and_grad(value)(at)
        if task is Task.STEP:
            return [loss, *(variable - LEARNING_RATE * slope for variable, slope in zip(at, slopes))]
        return [loss, *slopes]

    if task is not Task.STEP:
        jitted, arrays = jax.jit(compute), variables + data + vectors
        return lambda: jax.block_until_ready(jitted(*arrays)), None
    jitted = jax.jit(compute, donate_argnums=range(len(variables)))

    def step():
        loss, *variables[:] = jax.block_until_ready(jitted(*variables, *data))
        return [loss]

    return step, lambda: variables


def wait():
    """Each call has waited already."""


def _windows(size, stride, pad):
    return (1, 1, size, size), (1, 1, stride, stride), [(0, 0), (0, 0), (pad, pad), (pad, pad)]


def call(x, y):
    return x * y + 1


def logp(slopes, offsets, log_spread, x, group, outcome):
    odds = x @ slopes + offsets[group]
    prior = jnp.sum(slopes**2) / 2 + jnp.sum((offsets * jnp.exp(-log_spread)) ** 2 / 2 + log_spread)
    return jnp.sum(outcome * odds - jax.nn.softplus(odds)) - prior


def garch(theta, returns):
    def step(variance, last):
        variance = theta[0] + theta[1] * last**2 + theta[2] * variance
        return variance, variance

    _, variances = lax.scan(step, 1.0, returns[:-1])
    return -jnp.sum(jnp.log(variances) + returns[1:] ** 2 / variances)


def elemwise(x, y):
    return jnp.tanh(x) * jax.nn.sigmoid(y) + jnp.exp(-x * x) * (y + 1)


def softmax(logits, targets):
    return -jnp.mean(jnp.sum(targets * jax.nn.log_softmax(logits), axis=1))


def maxpool2(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, *_windows(2, 2, 0))


def maxpool3_grad(x):
    return jnp.sum(lax.reduce_window(x, -jnp.inf, lax.max, *_windows(3, 2, 1)) ** 2)


def avgpool3_grad(x):
    return jnp.sum((lax.reduce_window(x, 0.0, lax.add, *_windows(3, 2, 1)) / 9) ** 2)


def conv_grad(x, filters):
    return jnp.sum(lax.conv(x, filters, (1, 1), "SAME") ** 2)


def mlp_step(w1, b1, w2, b2, w3, x, targets):
    for w, b in [(w1, b1), (w2, b2)]:
        x = jax.nn.relu(x @ w + b)
    return softmax(x @ w3, targets)


def lenet_step(w1, w2, w3, w4, x, targets):
    for filters in (w1, w2):
        x = maxpool2(jnp.tanh(lax.conv(x, filters, (1, 1), "VALID")))
    return softmax(jnp.tanh(lax.collapse(x, 1) @ w3) @ w4, targets)


def lstm_step(w, u, b, xs):
    def step(state, x):
        hidden, cell = state
        write, keep, new, show = jnp.split(x @ w + hidden @ u + b, 4, axis=1)
        cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(write) * jnp.tanh(new)
        hidden = jax.nn.sigmoid(show) * jnp.tanh(cell)
        return (hidden, cell), hidden

    start = jnp.zeros((xs.shape[1], len(u)), xs.dtype)
    _, hiddens = lax.scan(step, (start, start), xs)
    return jnp.mean(hiddens**2)


maxpool_gradgrad = maxpool3_grad
lenet_hvp = lenet_step


def _normalised(x, axes, scale, bias):
    centred = x - x.mean(axes, keepdims=True)
    return centred * lax.rsqrt(jnp.mean(centred**2, axes, keepdims=True) + 1e-5) * scale + bias


_OPS = SimpleNamespace(
    conv=lambda x, w, stride, pad: lax.conv_general_dilated(x, w, (stride, stride), [(pad, pad)] * 2),
    batch_norm=lambda x, scale, bias: _normalised(x, (0, 2, 3), scale[:, None, None], bias[:, None, None]),
    layer_norm=lambda x, scale, bias: _normalised(x, -1, scale, bias),
    attention=lambda q, k, v: jax.nn.softmax(q @ k.swapaxes(2, 3) / k.shape[3] ** 0.5) @ v,
    relu=jax.nn.relu,
    loss=softmax,
)
resnet_step = functools.partial(networks.resnet, _OPS)
transformer_step = functools.partial(networks.transformer, _OPS)
