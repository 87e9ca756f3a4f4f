"""Variants of graphc's functions in whose graphs a walk meets the operands in Theano's order.

Programs collect their parameters by such a walk: see `graphc.graph.operand_order`. Under `theano`, these
replace graphc's own functions, in whichever module has the name.
"""

from collections.abc import Callable
from types import ModuleType

from graphc import tensor as T
from graphc.graph.annotations import TensorLike
from graphc.graph.operand_order import found_in_order
from graphc.graph.tensor import Tensor
from graphc.legacy import abstract_conv, conv
from graphc.legacy.seeded import mrg_streams
from graphc.legacy.seeded.numpy_streams import RandomStreams
from graphc.tensor import extra_ops, nnet, slinalg
from graphc.tensor.nnet import bn

_RUNNING = "running_average_factor running_mean running_var"
#: What replaces each name.
ORDERED: dict[str, Callable[..., object]] = {}


def _ordered(module: ModuleType, name: str, order: str) -> Callable[..., object]:
    function = found_in_order(*order.split())(getattr(module, name))
    # A pickle finds a function by these two.
    function.__module__, function.__qualname__ = __name__, name
    return function


for _module, _name, _order in [
    (T, "choose", "a choices"),
    (T, "eye", "n m k"),
    (T, "tri", "N M k"),
    (extra_ops, "ravel_multi_index", "multi_index dims"),
    (extra_ops, "searchsorted", "x v sorter"),
    (extra_ops, "to_one_hot", "y nb_class"),
    (slinalg, "eigvalsh", "a b"),
    (nnet, "relu", "alpha x"),
    (nnet, "sigmoid_binary_crossentropy", "output target"),
    (nnet, "conv2d_transpose", "filters input"),
    (conv, "conv2d_grad_wrt_inputs", "filters output_grad"),
    (conv, "conv3d_grad_wrt_inputs", "filters output_grad"),
    (bn, "batch_normalization_test", "inputs gamma beta mean var epsilon"),
    (bn, "batch_normalization_train", f"inputs gamma beta epsilon {_RUNNING}"),
]:
    ORDERED[_name] = _ordered(_module, _name, _order)
globals().update(ORDERED)


def batch_normalization(
    inputs: TensorLike,
    gamma: TensorLike,
    beta: TensorLike,
    mean: TensorLike,
    std: TensorLike,
    mode: str = "low_mem",
) -> Tensor:
    """`(inputs - mean) * gamma / std + beta`. The modes differ only in the order of a walk."""
    order = "inputs mean std gamma beta" if mode == "low_mem" else "inputs mean gamma std beta"
    return found_in_order(*order.split())(bn.batch_normalization)(inputs, gamma, beta, mean, std, mode)


class AbstractConv2d_gradInputs(abstract_conv.AbstractConv2d_gradInputs):
    """The gradient for an image in two spatial axes, from `(kern, topgrad, shape)`."""

    __call__ = found_in_order("kern", "topgrad", "shape")(abstract_conv.AbstractConv2d_gradInputs.__call__)


class AbstractConv3d_gradInputs(abstract_conv.AbstractConv3d_gradInputs):
    """The gradient for an image in three spatial axes, from `(kern, topgrad, shape)`."""

    __call__ = AbstractConv2d_gradInputs.__call__


class MRG_RandomStreams(mrg_streams.MRG_RandomStreams):
    """Random variables from MRG31k3p. Walks meet the size of a draw, then its scale, and then its shift."""

    uniform = found_in_order("size", "high", "low")(mrg_streams.MRG_RandomStreams.uniform)
    normal = found_in_order("size", "std", "avg")(mrg_streams.MRG_RandomStreams.normal)
    multinomial = found_in_order("pvals", "n")(mrg_streams.MRG_RandomStreams.multinomial)
    truncated_normal = found_in_order("size", "std", "avg")(mrg_streams.MRG_RandomStreams.truncated_normal)


_CLASSES = AbstractConv2d_gradInputs, AbstractConv3d_gradInputs, RandomStreams, MRG_RandomStreams
ORDERED |= {item.__name__: item for item in (batch_normalization, *_CLASSES)}
ORDERED["MRG_RandomStream"] = MRG_RandomStreams
