"""The workloads in graphc."""

import functools
from types import SimpleNamespace

import networks
import numpy as np
from tasks import DEVICE, LEARNING_RATE, Task

import graphc
import graphc.tensor as T
from graphc import nn
from graphc.backends import cuda
from graphc.backends.cuda.devices import current_device
from graphc.tensor.signal.pool import pool_2d

VERSION = graphc.__version__
graphc.config.device = DEVICE


def build(formula, task, inputs):
    """A function without arguments that does the task once, and one that reads the variables."""
    with graphc.change_flags(floatX=inputs.precision):
        return _build(formula, task, inputs)


def _build(formula, task, inputs):
    variables, data, vectors = (
        [T.tensor(a.dtype.name, shape=[None] * a.ndim) for a in group] for group in inputs[:3]
    )
    if formula is conv_depthwise:
        formula = functools.partial(formula, groups=len(inputs.variables[1]))
    if task is Task.STEP:
        variables = [graphc.shared(array) for array in inputs.variables]
    value = formula(*variables, *data, *inputs.constants)
    match task:
        case Task.OUTPUTS:
            outputs = value
        case Task.VALUE:
            outputs = [value]
        case Task.GRADIENT:
            outputs = graphc.grad(value, variables)
        case Task.VALUE_AND_GRADIENT:
            outputs = [value, *graphc.grad(value, variables)]
        case Task.HESSIAN_PRODUCT:
            outputs = graphc.Lop(graphc.grad(value, variables), variables, vectors)
        case Task.FORWARD_AND_BACKWARD:
            outputs = [value, *graphc.Lop([value], variables, vectors)]
        case Task.STEP:
            pairs = zip(variables, graphc.grad(value, variables))
            updates = [(variable, variable - np.float32(LEARNING_RATE) * slope) for variable, slope in pairs]
            step = graphc.function(data, _staying([value]), updates=updates)
            return _bound(step, inputs.data), lambda: [v.get_value() for v in variables]
    function = graphc.function(variables + data + vectors, _staying(outputs))
    return _bound(function, [*inputs.variables, *inputs.data, *inputs.vectors]), None


def _staying(outputs):
    return outputs if DEVICE == "cpu" else list(map(cuda.gpu_from_host, outputs))


def _bound(function, arrays):
    return functools.partial(function, *(arrays if DEVICE == "cpu" else map(cuda.to_gpu, arrays)))


def wait():
    current_device().synchronize()


def call(x, y):
    return x * y + 1


def logp(slopes, offsets, log_spread, x, group, outcome):
    odds = T.dot(x, slopes) + offsets[group]
    prior = T.sum(slopes**2) / 2 + T.sum((offsets * T.exp(-log_spread)) ** 2 / 2 + log_spread)
    return T.sum(outcome * odds - T.nnet.softplus(odds)) - prior


def garch(theta, returns):
    def step(last, variance):
        return theta[0] + theta[1] * last**2 + theta[2] * variance

    variances, _ = graphc.scan(step, sequences=returns[:-1], outputs_info=np.float64(1))
    return -T.sum(T.log(variances) + returns[1:] ** 2 / variances)


def elemwise(x, y):
    return T.tanh(x) * T.nnet.sigmoid(y) + T.exp(-x * x) * (y + 1)


def softmax(logits, targets):
    return -T.mean(T.sum(targets * T.nnet.logsoftmax(logits), axis=1))


def maxpool2(x):
    return pool_2d(x, (2, 2), ignore_border=True)


def maxpool3_grad(x, mode="max"):
    return T.sum(pool_2d(x, (3, 3), ignore_border=True, stride=(2, 2), pad=(1, 1), mode=mode) ** 2)


def avgpool3_grad(x):
    return maxpool3_grad(x, "average_inc_pad")


def conv_grad(x, filters):
    return T.sum(T.nnet.conv2d(x, filters, border_mode="half", filter_flip=False) ** 2)


def mlp_step(w1, b1, w2, b2, w3, x, targets):
    for w, b in [(w1, b1), (w2, b2)]:
        x = T.maximum(T.dot(x, w) + b, 0)
    return softmax(T.dot(x, w3), targets)


def lenet_step(w1, w2, w3, w4, x, targets):
    for filters in (w1, w2):
        x = maxpool2(T.tanh(T.nnet.conv2d(x, filters, filter_flip=False)))
    return softmax(T.dot(T.tanh(T.dot(x.flatten(2), w3)), w4), targets)


def lstm_step(w, u, b, xs):
    size = u.get_value(borrow=True).shape[0]

    def step(x, hidden, cell):
        gates = T.dot(x, w) + T.dot(hidden, u) + b
        write, keep, new, show = (gates[:, k * size : (k + 1) * size] for k in range(4))
        cell = T.nnet.sigmoid(keep) * cell + T.nnet.sigmoid(write) * T.tanh(new)
        return T.nnet.sigmoid(show) * T.tanh(cell), cell

    start = T.zeros((xs.shape[1], size), xs.dtype)
    (hiddens, _), _ = graphc.scan(step, sequences=xs, outputs_info=[start, start])
    return T.mean(hiddens**2)


maxpool_gradgrad = maxpool3_grad
lenet_hvp = lenet_step


def pool_channels_last(x):
    return nn.pool(x, (3, 3), stride=2, pad=1, channel_last=True)


def pool_3d(x):
    return nn.pool(x, (2, 2, 2))


def conv_depthwise(x, filters, groups):
    return nn.conv(x, filters, pad=1, groups=groups)


def conv_transposed(x, filters):
    return nn.conv_transpose(x, filters, stride=2, pad=1)


def conv_3d(x, filters):
    return nn.conv(x, filters, pad=1)


def resize_bilinear(x):
    return nn.resize(x, scale=(2, 2), half_pixel=True)


def batch_norm(x, scale, bias):
    return nn.batch_norm(x, scale, bias)


def lrn(x):
    return nn.lrn(x, 5)


def _layer_norm(x, scale, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred / T.sqrt(T.mean(centred**2, -1, keepdims=True) + np.float32(1e-5)) * scale + bias


def _attention(queries, keys, values):
    scores = queries @ keys.swapaxes(2, 3) / T.sqrt(keys.shape[3].astype(keys.dtype))
    return T.nnet.softmax(scores) @ values


_OPS = SimpleNamespace(
    conv=lambda x, filters, stride, pad: nn.conv(x, filters, stride=stride, pad=pad),
    batch_norm=nn.batch_norm,
    layer_norm=_layer_norm,
    attention=_attention,
    relu=T.nnet.relu,
    loss=softmax,
)
resnet_step = functools.partial(networks.resnet, _OPS)
transformer_step = functools.partial(networks.transformer, _OPS)
