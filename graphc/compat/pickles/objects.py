"""Stand-ins for Theano's classes.

An unpickler calls no constructor: it makes a bare object, and later gives it a state. At that moment, a
stand-in changes its class to graphc's own.
"""

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from graphc.compat.modes import function
from graphc.compat.ordered import MRG_RandomStreams, RandomStreams
from graphc.compat.pickles.records import Record, record_class
from graphc.compat.pickles.translation import MissingOp, State, translate
from graphc.compile import Function, In
from graphc.graph.basic import Apply, Constant, Generic, Tag, Type, Variable, as_list
from graphc.graph.dtypes import real_dtypes
from graphc.graph.origin import Origin
from graphc.graph.shared import Container, SharedVariable, TensorSharedVariable
from graphc.graph.tensor import TensorConstant, TensorVariable
from graphc.graph.tensor_type import TensorType
from graphc.ops.sparse.types import SparseConstant, SparseTensorSharedVariable, SparseType, SparseVariable

#: For each kind of type, the classes of its plain variables, its constants and its shared variables.
_CLASSES: dict[type, tuple[type, type, type]] = {
    TensorType: (TensorVariable, TensorConstant, TensorSharedVariable),
    SparseType: (SparseVariable, SparseConstant, SparseTensorSharedVariable),
}
_OTHER_CLASSES = (Variable, Constant, SharedVariable)
#: The attributes of a variable that are Theano's own. Any other is the user's, and is kept.
_THEANOS_ATTRIBUTES = "type name data container tag auto_name cached _fn_cache fgraph clients"


def _become(item: object, cls: type, *arguments: object) -> None:
    """Turns `item` into `cls(*arguments)` in place, since other objects already refer to it."""
    item.__class__ = cls
    item.__init__(*arguments)  # type: ignore[misc]


class _Type:
    def __setstate__(self, state: State) -> None:
        # The first GPU back end had no dtype but float32.
        dtype = str(state.get("dtype", "float32"))
        if dtype not in real_dtypes:
            _become(self, Generic)
        elif "format" in state:
            _become(self, SparseType, state["format"], dtype)
        else:
            _become(self, TensorType, dtype, state.get("broadcastable", ()))


class _Variable(SharedVariable):
    """It starts as a shared variable, since a dict of updates may check it before it has its state."""

    def __setstate__(self, state: State) -> None:
        waiting = vars(self).pop("_waiting", [])
        kind = Generic() if isinstance(state["type"], Record) else state["type"]
        plain, constant, shared = _CLASSES.get(type(kind), _OTHER_CLASSES)
        if "container" in state:
            container = _container(state["container"], kind)
            _become(self, shared, state["name"], kind, None, False, None, container)
        elif "data" in state:
            _become(self, constant, _constant_type(kind, state["data"]), state["data"], state["name"])
        else:
            _become(self, plain, kind, None, None, state["name"])
        theanos = _THEANOS_ATTRIBUTES.split()
        vars(self).update({name: value for name, value in state.items() if name not in theanos})
        vars(self.tag).update(vars(state["tag"]))
        self.origin, self.serial = _origin(vars(self.tag).pop("trace", None)), -1
        _finish(waiting)


def _constant_type(kind: Type, data: object) -> Type:
    """`kind` with the static shape of `data`. A length of 1 stays free if Theano did not broadcast it."""
    if not isinstance(kind, TensorType):
        return kind
    return kind.clone(shape=[old if n == 1 else n for n, old in zip(getattr(data, "shape", ()), kind.shape)])


def _container(record: Record, kind: Type) -> Container:
    state = vars(record)
    # Clones of a shared variable have one container.
    if "made" not in state:
        state["made"] = Container(kind, state["storage"][0], state["strict"], state.get("allow_downcast"))
    return state["made"]


def _origin(trace: object) -> Origin | None:
    """The innermost frame of a stack, or of the last of a list of stacks."""
    while isinstance(trace, list) and trace:
        trace = trace[-1]
    return Origin(*trace[:2]) if isinstance(trace, tuple) and len(trace) == 4 else None


class _Node(Apply):
    """It turns into an `Apply` once its variables have their states, and its inputs' nodes have turned."""

    def __setstate__(self, state: State) -> None:
        self.pickled_op = op = state["op"]
        self.op = MissingOp(op.full_name) if isinstance(op, Record) else op
        self.inputs, self.outputs, self.tag = state["inputs"], state["outputs"], Tag()
        _finish([self])


def _finish(nodes: list[Apply]) -> None:
    """Finishes each node that is ready. Any other waits, on the first variable or node that is not."""
    while nodes:
        node = nodes.pop()
        unready: list[object] = [x for x in node.inputs + node.outputs if "type" not in vars(x)]
        unready = unready or [x.owner for x in node.inputs if isinstance(x.owner, _Node)]
        if unready:
            vars(unready[0]).setdefault("_waiting", []).append(node)
            continue
        node.__class__ = Apply
        nodes += vars(node).pop("_waiting", [])
        if isinstance(op := vars(node).pop("pickled_op"), Record):
            translate(op, node)


def _streams(cls: type) -> type:
    """The stand-in for random streams. They and their variables go on where they stopped."""

    class Streams:
        def __setstate__(self, state: State) -> None:
            # The first releases of MRG_RandomStreams kept no seed.
            _become(self, cls, state.get("default_instance_seed", state.get("rstate")))
            vars(self).update({name: state[name] for name in ("rstate", "gen_seedgen") if name in state})
            self.state_updates = [tuple(entry[:2]) for entry in state["state_updates"]]

    return Streams


class PickledFunction:
    """A function that Theano compiled. At its first use it is compiled anew, from its graph as written."""

    def __init__(self, maker: Record, *storage: object) -> None:
        self._maker = maker

    @functools.cached_property
    def _function(self) -> Function:
        # Old releases pickled the arguments of the maker, rather than its state.
        maker = self._maker.arguments[0] if self._maker.arguments else vars(self._maker)
        given = [vars(record) for record in maker["inputs"]]
        shared = [x for x in given if isinstance(x["variable"], SharedVariable)]
        options = ("variable", "name", "value", "update", "mutable", "strict", "allow_downcast")
        inputs = [In(*map(x.get, options)) for x in given if not isinstance(x["variable"], SharedVariable)]
        is_list = isinstance(maker["outputs"], list | tuple)
        outputs: Any = [record.variable for record in as_list(maker["outputs"])]
        if keys := maker.get("output_keys"):
            outputs = dict(zip(keys, outputs))
        elif outputs and (maker.get("unpack_single") or not is_list):
            (outputs,) = outputs
        updates = [(x["variable"], x["update"]) for x in shared if x["update"] is not None]
        return function(inputs, outputs, updates=updates, no_default_updates=True, on_unused_input="ignore")

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return self._function(*arguments, **keywords)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._function, name)


def _host_array(array: np.ndarray, *context: object) -> np.ndarray:
    return array


_STAND_INS: dict[str, Callable[..., object]] = {
    **dict.fromkeys(["TensorType", "Scalar", "SparseType", "CudaNdarrayType", "GpuArrayType"], _Type),
    **dict.fromkeys(["CudaNdarray_unpickler", "GpuArray_unpickler"], _host_array),
    "Apply": _Node,
    "RandomStreams": _streams(RandomStreams),
    "MRG_RandomStreams": _streams(MRG_RandomStreams),
    "_constructor_Function": PickledFunction,
}
_VARIABLE_KINDS = "Tensor Scalar Sparse SparseTensor CudaNdarray GpuArray RandomState Slice"
for _kind in ["", *_VARIABLE_KINDS.split()]:
    _STAND_INS |= {_kind + role: _Variable for role in ("Variable", "Constant", "SharedVariable")}


def stand_in(module: str, name: str, own: object) -> object:
    """What an unpickler gets for `module.name`. `own` is what a program would get, or None."""
    head, _, rest = name.partition(".")
    if rest:
        return types.SimpleNamespace(**{rest.partition(".")[0]: stand_in(f"{module}.{head}", rest, None)})
    if name in _STAND_INS:
        return _STAND_INS[name]
    # A name with a capital is a class in Theano, even where it is a function here.
    is_function = own is not None and not isinstance(own, type) and not name[0].isupper()
    is_plain_class = isinstance(own, type) and issubclass(own, dict | Exception)
    return own if is_function or is_plain_class else record_class(module, name)
