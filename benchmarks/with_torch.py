"""The workloads in PyTorch: eager, or through `torch.compile`."""

import functools
from types import SimpleNamespace

import networks
import torch
import torch.nn.functional as F
from tasks import DEVICE, LEARNING_RATE, Task
from torch.autograd import grad

VERSION = torch.__version__
# On a GPU the default would round convolutions to 10 bits.
torch.backends.cudnn.allow_tf32 = False
wait = torch.cuda.synchronize


def build(formula, task, inputs):
    """A function without arguments that does the task once, and one that reads the variables."""
    variables, data, vectors = ([torch.tensor(x, device=DEVICE) for x in group] for group in inputs[:3])
    for variable in variables:
        variable.requires_grad_(task is not Task.VALUE)
    value = functools.partial(formula, *variables, *data)

    def forward_and_backward():
        result = value()
        return [result.detach(), *grad(result, variables, vectors or None)]

    def step():
        loss, *slopes = forward_and_backward()
        with torch.no_grad():
            torch._foreach_sub_(variables, slopes, alpha=LEARNING_RATE)
        return [loss]

    run = {
        Task.VALUE: lambda: [value()],
        Task.GRADIENT: lambda: grad(value(), variables),
        Task.VALUE_AND_GRADIENT: forward_and_backward,
        Task.HESSIAN_PRODUCT: lambda: grad(grad(value(), variables, create_graph=True), variables, vectors),
        Task.FORWARD_AND_BACKWARD: forward_and_backward,
        Task.STEP: step,
    }[task]
    return run, lambda: [variable.detach().cpu().numpy() for variable in variables]


def build_compiled(formula, task, inputs):
    """The same as `build`, with the formula and its backward pass compiled."""
    if task is Task.HESSIAN_PRODUCT or formula in (garch, lstm_step):
        raise NotImplementedError("torch.compile has no second derivatives, and unrolls loops.")
    return build(torch.compile(formula), task, inputs)


def call(x, y):
    return x * y + 1


def logp(slopes, offsets, log_spread, x, group, outcome):
    odds = x @ slopes + offsets[group]
    prior = torch.sum(slopes**2) / 2 + torch.sum((offsets * torch.exp(-log_spread)) ** 2 / 2 + log_spread)
    return torch.sum(outcome * odds - F.softplus(odds)) - prior


def garch(theta, returns):
    omega, alpha, beta = theta
    history = [returns.new_ones(())]
    for news in omega + alpha * returns[:-1] ** 2:
        history.append(news + beta * history[-1])
    variances = torch.stack(history[1:])
    return -torch.sum(torch.log(variances) + returns[1:] ** 2 / variances)


def elemwise(x, y):
    return torch.tanh(x) * torch.sigmoid(y) + torch.exp(-x * x) * (y + 1)


def softmax(logits, targets):
    return -torch.mean(torch.sum(targets * F.log_softmax(logits, dim=1), dim=1))


def maxpool2(x):
    return F.max_pool2d(x, 2)


def maxpool3_grad(x):
    return torch.sum(F.max_pool2d(x, 3, stride=2, padding=1) ** 2)


def avgpool3_grad(x):
    return torch.sum(F.avg_pool2d(x, 3, stride=2, padding=1) ** 2)


def conv_grad(x, filters):
    return torch.sum(F.conv2d(x, filters, padding=1) ** 2)


def mlp_step(w1, b1, w2, b2, w3, x, targets):
    for w, b in [(w1, b1), (w2, b2)]:
        x = torch.relu(torch.addmm(b, x, w))
    return softmax(x @ w3, targets)


def lenet_step(w1, w2, w3, w4, x, targets):
    for filters in (w1, w2):
        x = maxpool2(torch.tanh(F.conv2d(x, filters)))
    return softmax(torch.tanh(x.flatten(1) @ w3) @ w4, targets)


def lstm_step(w, u, b, xs):
    hiddens = [cell := xs.new_zeros(xs.shape[1], len(u))]
    for projected in xs @ w + b:
        write, keep, new, show = torch.addmm(projected, hiddens[-1], u).chunk(4, dim=1)
        cell = torch.sigmoid(keep) * cell + torch.sigmoid(write) * torch.tanh(new)
        hiddens.append(torch.sigmoid(show) * torch.tanh(cell))
    return torch.mean(torch.stack(hiddens[1:]) ** 2)


maxpool_gradgrad = maxpool3_grad
lenet_hvp = lenet_step


def pool_channels_last(x):
    # The permutations copy nothing: the first gives a tensor in the memory format `channels_last`.
    return F.max_pool2d(x.permute(0, 3, 1, 2), 3, stride=2, padding=1).permute(0, 2, 3, 1)


def pool_3d(x):
    return F.max_pool3d(x, 2)


def conv_depthwise(x, filters):
    return F.conv2d(x, filters, padding=1, groups=len(filters))


def conv_transposed(x, filters):
    return F.conv_transpose2d(x, filters, stride=2, padding=1)


def conv_3d(x, filters):
    return F.conv3d(x, filters, padding=1)


def resize_bilinear(x):
    return F.interpolate(x, scale_factor=2, mode="bilinear")


def batch_norm(x, scale, bias):
    return F.batch_norm(x, None, None, scale, bias, training=True)


def lrn(x):
    return F.local_response_norm(x, 5)


_OPS = SimpleNamespace(
    conv=lambda x, filters, stride, pad: F.conv2d(x, filters, stride=stride, padding=pad),
    batch_norm=lambda x, scale, bias: F.batch_norm(x, None, None, scale, bias, training=True),
    layer_norm=lambda x, scale, bias: F.layer_norm(x, scale.shape, scale, bias),
    attention=F.scaled_dot_product_attention,
    relu=F.relu,
    loss=softmax,
)
resnet_step = functools.partial(networks.resnet, _OPS)
transformer_step = functools.partial(networks.transformer, _OPS)
