"""graphc behind ONNX's interface for runtimes, which its conformance suite drives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from graphc.formats.onnx.errors import NotStatic, UnsupportedError
from graphc.formats.onnx.reading import Reader, real_inputs
from graphc.formats.onnx.tensors import dtype_of
from graphc.graph.tensor_type import TensorType
from graphc.graph.traversal import graph_inputs
from graphc.ops.convert import constant


class Prepared(base.BackendRep):
    """A model that is ready to run.

    If a rank or an option depends on an input, as with the axes of `Squeeze`, the model is compiled at the
    call: for the shapes of the inputs, and for the values of those that matter.
    """

    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        self._model, self._options = model, options
        self._names = [value.name for value in real_inputs(model.graph)]
        self._results = base.namedtupledict("Outputs", [value.name for value in model.graph.output])
        #: The last function that was compiled for a call: the inputs' shapes, the fixed values, and itself.
        self._special: tuple[Any, dict[str, np.ndarray], Any] = (None, {}, None)
        try:
            self._function: Any = Reader(model).model().function(**options)
        except NotStatic:
            self._function = None

    def run(self, inputs: Any, **_: object) -> tuple[Any, ...]:
        """The outputs, by position and by name. `inputs` is a list, a dict by name, or one array."""
        if not isinstance(inputs, Mapping):
            inputs = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            if len(inputs) != len(self._names):
                raise TypeError(f"The model takes the inputs {self._names}, but got {len(inputs)} values.")
            inputs = dict(zip(self._names, inputs))
        if set(inputs) != set(self._names):
            raise TypeError(f"The model takes the inputs {self._names}, not {list(inputs)}.")
        if self._function is not None:
            return self._results(*self._function(*[inputs[name] for name in self._names]))
        arrays = {name: np.asarray(inputs[name]) for name in self._names}
        shapes, fixed, function = self._special
        is_same = shapes == [x.shape for x in arrays.values()]
        if not (is_same and all(np.array_equal(arrays[name], x) for name, x in fixed.items())):
            _, fixed, function = self._special = self._specialised(arrays)
        return self._results(*function(*[x for name, x in arrays.items() if name not in fixed]))

    def _specialised(self, arrays: dict[str, np.ndarray]) -> tuple[Any, dict[str, np.ndarray], Any]:
        given = {
            value.name: TensorType(
                dtype_of(value.type.tensor_type.elem_type), shape=arrays[value.name].shape
            )()
            for value in real_inputs(self._model.graph)
        }
        fixed: dict[str, np.ndarray] = {}
        while True:
            try:
                function = Reader(self._model).model(given).function(**self._options)
                return [x.shape for x in arrays.values()], fixed, function
            except NotStatic as error:
                roots = set(graph_inputs([error.variable]))
                needed = [name for name, x in given.items() if x in roots and name not in fixed]
                if not needed:
                    raise
                for name in needed:
                    fixed[name] = given[name].type.filter(arrays[name]).copy()
                    given[name] = constant(fixed[name])


class Backend(base.Backend):
    """Runs ONNX models on the CPU. The options of `prepare` are those of `graphc.function`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **_: Any) -> bool:
        """Whether the model can be imported, as far as can be told without its inputs."""
        try:
            Reader(model).model()
        except UnsupportedError as error:
            return isinstance(error, NotStatic) and cls.supports_device(device)
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> Prepared:
        """Imports and compiles the model, or raises UnsupportedError."""
        if not cls.supports_device(device):
            raise UnsupportedError(f"The device must be 'CPU', not {device!r}.")
        # The conformance suite passes its tolerances on to the backend.
        return Prepared(model, {name: x for name, x in options.items() if name not in ("rtol", "atol")})

    @classmethod
    def run_node(
        cls, node: Any, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any
    ) -> tuple[Any, ...]:
        """The outputs of one node, in the opset `opset_version` or the newest."""
        version = options.pop("opset_version", onnx.defs.onnx_opset_version())
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = helper.make_graph([node], "node", declared, outputs)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)])
        return cls.prepare(model, device, **options).run(arrays)
