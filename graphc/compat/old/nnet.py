"""The rest of `theano.tensor.nnet`: fused forms, which graphc finds by itself, and two rarer functions."""

from graphc import tensor as T
from graphc.graph.annotations import IntLike, TensorLike
from graphc.graph.tensor import Tensor
from graphc.legacy.conv import abstract_conv2d, conv2d_grad_wrt_inputs
from graphc.tensor.nnet import sigmoid, softmax, softplus

__all__ = [
    "abstract_conv2d", "confusion_matrix", "conv2d_grad_wrt_inputs", "crossentropy_softmax_1hot",
    "crossentropy_softmax_1hot_with_bias", "crossentropy_softmax_argmax_1hot_with_bias", "h_softmax",
    "scalar_sigmoid", "softmax_grad", "softmax_graph", "softmax_with_bias",
]  # fmt: skip

scalar_sigmoid, scalar_softplus, softmax_graph = sigmoid.scalar_op, softplus.scalar_op, softmax


def softmax_with_bias(x: TensorLike, b: TensorLike) -> Tensor:
    """`softmax(x + b)`."""
    return softmax(T.add(x, b))


def softmax_grad(dy: Tensor, sm: Tensor) -> Tensor:
    """The gradient for the input of a softmax, from its result `sm` and the gradient `dy` for that."""
    return sm * (dy - T.sum(dy * sm, axis=-1, keepdims=True))


def crossentropy_softmax_argmax_1hot_with_bias(
    x: TensorLike, b: TensorLike, y_idx: TensorLike
) -> list[Tensor]:
    """The cross-entropies, the softmax and the likeliest labels of the logits `x + b`."""
    logits, labels = T.add(x, b), T.as_tensor_variable(y_idx)
    losses = -T.nnet.logsoftmax(logits)[T.arange(labels.shape[0]), labels]
    return [losses, softmax(logits), T.argmax(logits, axis=1).astype(labels.dtype)]


def crossentropy_softmax_1hot_with_bias(x: TensorLike, b: TensorLike, y_idx: TensorLike) -> list[Tensor]:
    """The cross-entropies and the softmax of the logits `x + b`."""
    return crossentropy_softmax_argmax_1hot_with_bias(x, b, y_idx)[:2]


def crossentropy_softmax_1hot(x: TensorLike, y_idx: TensorLike) -> list[Tensor]:
    """The cross-entropies and the softmax of the logits `x`."""
    return crossentropy_softmax_1hot_with_bias(x, 0, y_idx)


def h_softmax(
    x: TensorLike,
    batch_size: IntLike,
    n_outputs: int,
    n_classes: int,
    n_outputs_per_class: int,
    W1: TensorLike,
    b1: TensorLike,
    W2: TensorLike,
    b2: TensorLike,
    target: TensorLike | None = None,
) -> Tensor:
    """A softmax over classes times one within each class: for all outputs, or each row's `target`."""
    x, W2, b2 = T.as_tensor_variable(x), T.as_tensor_variable(W2), T.as_tensor_variable(b2)
    of_class = softmax(T.dot(x, W1) + b1)
    if target is None:
        joint = of_class[:, :, None] * softmax(T.tensordot(x, W2, (1, 1)) + b2)
        return joint.flatten(2)[:, :n_outputs]
    group, member = T.divmod(T.flatten(target), n_outputs_per_class)
    rows = T.arange(x.shape[0])
    return of_class[rows, group] * softmax(b2[group] + T.batched_dot(x, W2[group]))[rows, member]


def confusion_matrix(actual: TensorLike, pred: TensorLike) -> list[Tensor]:
    """How often each actual label (a row) got each predicted one (a column), and the labels in order."""
    actual, pred = T.as_tensor_variable(actual), T.as_tensor_variable(pred)
    if actual.ndim != 1 or pred.ndim != 1:
        raise ValueError("confusion_matrix takes two vectors of labels.")
    labels = T.unique(T.concatenate([actual, pred]))
    rows, columns = (T.eq(x[:, None], labels).astype("int64") for x in (actual, pred))
    return [T.dot(rows.T, columns), labels]
