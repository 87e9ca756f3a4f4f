"""Rebuilds a node that Theano pickled from graphc's Ops. A row takes the Op's state and the node's inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from graphc import gradient, scalar
from graphc import tensor as T
from graphc.compat.old import nnet as old_nnet
from graphc.compat.old import tensor as old_tensor
from graphc.graph.basic import Apply, Constant, Variable, as_list
from graphc.graph.op import MethodNotDefined, Op, Storage
from graphc.graph.origin import inherit_origin
from graphc.graph.suspension import checks_suspended
from graphc.graph.tensor import Tensor
from graphc.ifelse import ifelse
from graphc.legacy.seeded import mrg31k3p, mrg_streams, numpy_draws
from graphc.ops.control.gradient_control import view_op
from graphc.ops.convert import as_extents
from graphc.tensor import nnet
from graphc.tensor.signal import pool

if TYPE_CHECKING:
    from graphc.compat.pickles.records import Record

#: The attributes of a pickled object.
State = dict[str, Any]
Row = Callable[..., Tensor | Sequence[Tensor]]
_Key = tuple[Any, ...]


class MissingOp(Op):
    """An Op of a pickled graph that graphc cannot rebuild. The rest of the graph still works."""

    def __init__(self, name: str, reason: str = "") -> None:
        self.name, self.reason = name, reason

    def error(self) -> MethodNotDefined:
        """What using the Op raises."""
        return MethodNotDefined(
            f"The pickle holds the Op {self.name}, which graphc cannot rebuild.{self.reason} "
            "Its shared variables are whole: build the expression again from them."
        )

    def make_node(self, *inputs: object) -> NoReturn:
        raise self.error()

    def perform(self, node: Apply, inputs: Sequence[object], output_storage: Storage) -> NoReturn:
        raise self.error()

    def grad(self, inputs: Sequence[Tensor], output_grads: Sequence[Tensor]) -> NoReturn:
        raise self.error()

    def __str__(self) -> str:
        return self.name


class _SameObject(Op):
    """The identity, for a value that is no tensor."""

    __props__ = ()

    def perform(self, node: Apply, inputs: Sequence[object], output_storage: Storage) -> None:
        output_storage[0][0] = inputs[0]


_SCALARS: dict[str, Callable[..., Tensor]] = {
    "Clip": T.clip, "ScalarSigmoid": nnet.sigmoid, "ScalarSoftplus": nnet.softplus,
    "ScalarSoftsign": nnet.softsign, "UltraFastScalarSigmoid": nnet.ultra_fast_sigmoid,
    "XlogX": T.xlogx.xlogx, "XlogY0": T.xlogx.xlogy0, "TrueDiv": T.true_div,
    "BNComposite": lambda x, mean, std, gamma, beta: (x - mean) / std * gamma + beta,
}  # fmt: skip


def _elemwise(op: State, *inputs: Tensor) -> Tensor:
    operation = op["scalar_op"]
    if isinstance(operation, scalar.ScalarOp):
        return operation(*inputs)
    name = type(operation).__name__
    if name == "Cast":
        return T.cast(inputs[0], operation.o_type.dtype)
    row = _SCALARS.get(name) or getattr(getattr(scalar, name, None), "row", None)
    if row is None:
        raise NotImplementedError(f"Its scalar operation is {operation.full_name}.")
    return row(*inputs)


def _reduction(function: Row) -> Row:
    return lambda op, x: function(x, op["axis"], **{k: op[k] for k in ("dtype", "acc_dtype") if k in op})


def _any_reduction(op: State, x: Tensor) -> Tensor:
    functions: dict[str, Callable[..., Tensor]] = {
        "Add": T.sum,
        "Mul": T.prod,
        "Maximum": T.max,
        "Minimum": T.min,
    }
    return functions[type(op["scalar_op"]).__name__](x, op["axis"])


def _max_and_argmax(op: State, x: Tensor, axis: Constant | None = None) -> Sequence[Tensor]:
    return T.max_and_argmax(x, op["axis"] if axis is None else axis.data)


def _basic_key(op: State, operands: Sequence[Tensor]) -> _Key:
    """The key of a `Subtensor`. Its `idx_list` has a type wherever an operand goes."""
    supply = iter(operands)

    def entry(item: object) -> object:
        if isinstance(item, slice):
            return slice(entry(item.start), entry(item.stop), entry(item.step))
        return next(supply) if isinstance(item, T.TensorType) else item

    return tuple(map(entry, op["idx_list"]))


def _advanced_key(op: State, operands: Sequence[Tensor]) -> _Key:
    """The key of an `AdvancedSubtensor`. There, a slice or a None is an operand too."""

    def entry(x: Variable) -> object:
        if isinstance(x.type, T.TensorType):
            return x
        return x.data if isinstance(x, Constant) else slice(*map(entry, x.owner.inputs))

    return tuple(map(entry, operands))


def _indexing(name: str, written: str, key: Callable[[State, Sequence[Tensor]], _Key]) -> dict[str, Row]:
    """The rows of the Op `name` that reads at a key, and of the Op `written` that writes there."""

    def write(op: State, x: Tensor, y: Tensor, *operands: Tensor) -> Tensor:
        return T.inc_subtensor(x[key(op, operands)], y, set_instead_of_inc=op["set_instead_of_inc"])

    return {name: lambda op, x, *operands: x[key(op, operands)], written: write}


def _pooling(kind: type) -> Row:
    def row(op: State, *inputs: Tensor) -> Tensor:
        names = ("ds", "ignore_border", "st", "padding", "mode", "ndim")
        return kind(**{name: op[name] for name in names if name in op})(*inputs)

    return row


def _convolution(kind: type, flips: bool = True) -> Row:
    def row(op: State, *inputs: Tensor) -> Tensor:
        names = ("border_mode", "subsample", "filter_flip", "filter_dilation", "num_groups", "unshared")
        return kind(**{"filter_flip": flips} | {name: op[name] for name in names if name in op})(*inputs)

    return row


def _convolutions() -> Iterator[tuple[str, Row]]:
    for suffix in ("", "_gradInputs", "_gradWeights"):
        for rank, direct in [(2, "CorrMM"), (3, "Corr3dMM")]:
            kind = getattr(nnet.abstract_conv, f"AbstractConv{rank}d{suffix}")
            yield f"AbstractConv{rank}d{suffix}", _convolution(kind)
            yield direct + suffix, _convolution(kind, flips=False)


def _old_convolution(op: State, x: Tensor, w: Tensor) -> Tensor:
    if (op["imshp_logical"], op["kshp_logical"]) != (op["imshp"], op["kshp"]):
        raise NotImplementedError("It has logical shapes, as the gradient of a strided convolution does.")
    return nnet.conv2d(x, w, border_mode=op["out_mode"], subsample=(op["dx"], op["dy"]))


def _mrg_uniform(op: State, state: Tensor, size: Tensor) -> Sequence[Tensor]:
    kind = op["output_type"]
    return mrg31k3p.uniform_values(state, as_extents(size, kind.ndim), kind.dtype)


def _multinomial(op: State, p: Tensor, values: Tensor, n: Tensor | int = 1) -> Tensor:
    return mrg_streams.counts_of(p, values.reshape((n, p.shape[0])))


def _random_function(op: State, state: Variable, size: Tensor, *parameters: Tensor) -> Sequence[Any]:
    # The function is a method's name, or one of Theano's own, such as `choice_helper`.
    name = op["fn"] if isinstance(op["fn"], str) else op["fn"].__name__.removesuffix("_helper")
    if name == "choice" and T.get_vector_length(parameters[-1]) == 0:
        parameters = parameters[:-1]
    ndim = op["outtype"].ndim - op["ndim_added"]
    return getattr(numpy_draws, name)(state, size, *parameters, ndim=ndim, dtype=op["outtype"].dtype)


def _stateless(function: Row) -> Row:
    return lambda op, *inputs: function(*inputs)


_STATELESS: dict[str, Row] = {
    "Alloc": T.alloc, "BatchedDot": T.batched_dot, "ConsiderConstant": gradient.zero_grad,
    "CrossentropyCategorical1Hot": nnet.crossentropy_categorical_1hot,
    "CrossentropySoftmaxArgmax1HotWithBias": old_nnet.crossentropy_softmax_argmax_1hot_with_bias,
    "Det": T.nlinalg.det, "DisconnectedGrad": gradient.disconnected_grad, "Dot": T.dot,
    "LogSoftmax": nnet.logsoftmax, "MakeVector": old_tensor.make_vector,
    "MatrixInverse": T.nlinalg.matrix_inverse, "Shape": T.shape, "Softmax": nnet.softmax,
    "SoftmaxGrad": old_nnet.softmax_grad, "SoftmaxWithBias": old_nnet.softmax_with_bias,
    "SortOp": T.sort, "ArgSortOp": T.argsort, "SpecifyShape": T.specify_shape, "Join": T.join,
    "UndefinedGrad": gradient.undefined_grad, "ZeroGrad": gradient.zero_grad,
}  # fmt: skip
_STATELESS |= dict.fromkeys(
    ["DeepCopyOp", "GpuFromHost", "HostFromGpu", "ScalarFromTensor", "TensorFromScalar", "ViewOp"], view_op
)

_WITH_STATE: dict[str, Row] = {
    "AbstractBatchNormInference": lambda op, x, gamma, beta, mean, variance, epsilon: (
        (x - mean) * (gamma / T.sqrt(variance + epsilon)) + beta
    ),
    "ARange": lambda op, start, stop, step: T.arange(start, stop, step, op["dtype"]),
    "Argmax": lambda op, x: T.argmax(x, op["axis"]),
    "Assert": lambda op, *inputs: T.opt.Assert(op.get("msg", "Assert failed!"))(*inputs),
    "CAReduce": _any_reduction,
    "ConvOp": _old_convolution,
    "CumOp": lambda op, x: (T.cumsum if op["mode"] == "add" else T.cumprod)(x, op["axis"]),
    "DimShuffle": lambda op, x: x.dimshuffle(op["new_order"]),
    "Elemwise": _elemwise,
    "Eye": lambda op, n, m, k: T.eye(n, m, k, op["dtype"]),
    "Flatten": lambda op, x: T.flatten(x, op["outdim"]),
    "GradClip": lambda op, x: gradient.grad_clip(x, op["clip_lower_bound"], op["clip_upper_bound"]),
    "GradScale": lambda op, x: gradient.grad_scale(x, op["multiplier"]),
    "IfElse": lambda op, test, *sides: ifelse(test, list(sides[: op["n_outs"]]), list(sides[op["n_outs"] :])),
    "MaxAndArgmax": _max_and_argmax,
    "MultinomialFromUniform": _multinomial,
    "mrg_uniform": _mrg_uniform,
    "RandomFunction": _random_function,
    "Rebroadcast": lambda op, x: old_tensor.Rebroadcast(*op["axis"].items())(x),
    "Reshape": lambda op, x, shape: T.reshape(x, shape, op["ndim"]),
    "Shape_i": lambda op, x: x.shape[op["i"]],
    "Split": lambda op, x, axis, sizes: T.split(x, sizes, op["len_splits"], axis),
}

#: For each Op that can be rebuilt, by the name of its class.
ROWS: dict[str, Row] = {
    **_WITH_STATE,
    **{name: _stateless(function) for name, function in _STATELESS.items()},
    **_indexing("Subtensor", "IncSubtensor", _basic_key),
    **_indexing("AdvancedSubtensor", "AdvancedIncSubtensor", _advanced_key),
    **_indexing("AdvancedSubtensor1", "AdvancedIncSubtensor1", _advanced_key),
    **_indexing("AdvancedBooleanSubtensor", "AdvancedBooleanIncSubtensor", _advanced_key),
    **dict(_convolutions()),
    **{name: _reduction(getattr(T, name.lower())) for name in ("All", "Any", "Max", "Min", "Prod", "Sum")},
    **{name: _pooling(getattr(pool, name)) for name in ("Pool", "MaxPoolGrad", "AveragePoolGrad")},
    "DownsampleFactorMax": _pooling(pool.Pool),
    "DownsampleFactorMaxGrad": _pooling(pool.MaxPoolGrad),
}


def apply_pickled_op(op: Record, *inputs: Tensor) -> Tensor | Sequence[Tensor]:
    """The result of a pickled Op on any inputs. A layer may keep an Op as its activation function."""
    if (row := ROWS.get(type(op).__name__)) is None:
        raise MissingOp(op.full_name).error()
    return row(vars(op), *inputs)


@checks_suspended()
def translate(op: Record, node: Apply) -> None:
    """Makes graphc's Ops the owners of the outputs of `node`. If there are none for `op`, the node stays."""
    if type(op).__name__ not in ROWS:
        return
    try:
        with inherit_origin(node.origin):
            results = as_list(apply_pickled_op(op, *node.inputs))
            nodes = [_own_node(node, *pair) for pair in zip(node.outputs, results, strict=True)]
    except Exception as error:
        # Whatever is wrong with an expression, the parameters must still load.
        node.op = MissingOp(op.full_name, f" {error}")
        return
    for output, new in zip(node.outputs, nodes):
        output.type, output.owner = new.out.type, None
        Apply(new.op, new.inputs, [output])


def _own_node(node: Apply, output: Tensor, result: Tensor) -> Apply:
    """A node with one output, which is `result` with the dtype and the broadcastable axes of `output`."""
    if not isinstance(result, Tensor):
        return Apply(_SameObject(), [result], [result.type()])
    result = T.patternbroadcast(T.cast(result, output.dtype), output.broadcastable)
    is_own = result.owner is not None and result.owner.nout == 1 and result not in node.inputs
    return (result if is_own else view_op(result)).owner
