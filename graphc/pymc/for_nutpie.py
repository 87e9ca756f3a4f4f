"""`compile_model`: a model in the forms that `nutpie.sample` takes."""

import dataclasses
import itertools
import threading
import types
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas
import pymc
import pytensor
from numpy.typing import ArrayLike
from nutpie.compile_pymc import CompiledPyMCModel
from nutpie.compiled_pyfunc import PyFuncModel, from_pyfunc
from nutpie.sample import CompiledModel
from pymc.initial_point import make_initial_point_fn

from graphc.backends.c.native_call import runtime_address
from graphc.pymc.functions import ModelFunctions

#: How many initial points are tried, for one at which the model can be computed.
_TRIES = 10


def compile_model(
    model: pymc.Model | None = None,
    *,
    initial_points: Mapping[Any, ArrayLike] | None = None,
    jitter_rvs: Collection[Any] | None = None,
    default_initialization_strategy: str = "support_point",
    var_names: Collection[str] | None = None,
) -> CompiledModel:
    """A model of continuous variables, compiled for `nutpie.sample`.

    The options are those of `nutpie.compile_pymc_model`. `with_data(name=value)` on the result gives the same
    model with other data, which may have another length.
    """
    model = pymc.modelcontext(model)
    if model.discrete_value_vars or not model.free_RVs:
        raise ValueError(
            "nutpie needs continuous free variables, but the model has "
            f"{model.discrete_value_vars or 'none'}. graphc.pymc.sample also takes discrete ones."
        )
    if jitter_rvs is None and default_initialization_strategy == "support_point":
        jitter_rvs = model.free_RVs
    # PyTensor would compile C for a function that runs once for each chain.
    with pytensor.config.change_flags(cxx=""):
        draw_point = make_initial_point_fn(
            model=model,
            overrides=initial_points,
            jitter_rvs=set(jitter_rvs or ()),
            default_strategy=default_initialization_strategy,
        )
    binder = _Binder(model, draw_point, var_names)
    return binder.bound([x.get_value() for x in binder.functions.data])


class _Binder:
    """Gives a compiled model its data."""

    def __init__(
        self,
        model: pymc.Model,
        draw_point: Callable[[int], dict[str, np.ndarray]],
        var_names: Collection[str] | None,
    ) -> None:
        self._draw_point, self._lock = draw_point, threading.Lock()
        self._free_shapes = {name: value.shape for name, value in draw_point(0).items()}
        self.functions = ModelFunctions(model, self._free_shapes, var_names)
        self._coords, self._dims = dict(model.coords), dict(model.named_vars_to_dims)
        #: For each transformed variable, the name of the one that it stands for.
        self._originals = {
            model.rvs_to_values[x].name: x.name for x in model.free_RVs if model.rvs_to_transforms[x]
        }

    def initial_point(self, seed: int) -> np.ndarray:
        """Where a chain starts. Each chain's thread asks for itself."""
        with self._lock:
            return np.concatenate([x.ravel() for x in self._draw_point(seed).values()], dtype="float64")

    def with_data(self, data: list[Any], updates: Mapping[str, ArrayLike]) -> CompiledModel:
        """The model on `data`, with these changes."""
        names, data = [x.name for x in self.functions.data], list(data)
        for name, value in updates.items():
            if names.count(name) != 1:
                raise KeyError(
                    f"The model reads {names.count(name)} data variables named {name!r}, among {names}."
                )
            position = names.index(name)
            data[position] = self.functions.density.maker.convert(1 + position, value)
        return self.bound(data)

    def bound(self, data: list[Any]) -> CompiledModel:
        """The model on `data`: by C addresses, unless some of its work needs Python."""
        point, values = self._example(data)
        shapes = dict(zip(self.functions.names, [value.shape for value in values]))
        fields = self._labels(shapes) | {
            "reparameterized_names": list(self._originals),
            "rebind": lambda updates: self.with_data(data, updates),
        }
        try:
            calls = [f.native(point, *data) for f in (self.functions.density, self.functions.draw)]
        except NotImplementedError:
            return self._through_python(data, len(point), shapes, fields)
        fields |= {
            "compiled_logp_func": types.SimpleNamespace(address=runtime_address("gc_native_density")),
            "compiled_expand_func": types.SimpleNamespace(address=runtime_address("gc_native_draw")),
            "user_data": np.array([call.data for call in calls], np.uintp),
            "logp_func": calls[0],
            "expand_func": calls[1],
            "initial_point_func": self.initial_point,
            "n_expanded": sum(value.size for value in values),
            "shape_info": (list(shapes), None, list(shapes.values())),
            "_n_dim": len(point),
            "_shapes": shapes,
        }
        return _made(_NativeModel, fields)

    def _example(self, data: list[Any], seed: int = 0) -> tuple[np.ndarray, list[np.ndarray]]:
        """A point at which no check fails, and the draw there."""
        point = self.initial_point(seed)
        try:
            self.functions.density(point, *data)
            return point, self.functions.draw(point, *data)
        except Exception:
            if seed + 1 == _TRIES:
                raise
        return self._example(data, seed + 1)

    def _labels(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
        """The dimensions and the coordinates. One whose length has changed with the data is numbered."""
        dims = {
            name: self._dims[name] for name in shapes if name in self._dims and None not in self._dims[name]
        }
        for name, original in self._originals.items():
            if original in dims and shapes[original] == shapes[name]:
                dims[name] = dims[original]
        coords = {name: pandas.Index(labels) for name, labels in self._coords.items() if labels is not None}
        for dim, length in (pair for name in dims for pair in zip(dims[name], shapes[name])):
            if dim not in coords or len(coords[dim]) != length:
                coords[dim] = pandas.RangeIndex(length)
        coords["unconstrained_parameter"] = pandas.Index(
            [
                f"{name}_{'.'.join(map(str, index))}" if index else name
                for name, shape in self._free_shapes.items()
                for index in itertools.product(*map(range, shape))
            ]
        )
        return {"dims": dims, "_coords": coords}

    def _through_python(
        self, data: list[Any], length: int, shapes: Mapping[str, tuple[int, ...]], fields: Mapping[str, Any]
    ) -> CompiledModel:
        def density(point: np.ndarray) -> tuple[float, np.ndarray]:
            try:
                value, gradient = self.functions.density(point, *data)
            except (ValueError, AssertionError, ArithmeticError):
                return np.nan, np.zeros(length)
            return float(value), gradient

        def draw(point: np.ndarray) -> dict[str, np.ndarray]:
            return dict(zip(shapes, self.functions.draw(point, *data)))

        made = from_pyfunc(
            length,
            lambda: density,
            lambda *seeds: draw,
            [np.dtype(float)] * len(shapes),
            list(shapes.values()),
            list(shapes),
            make_initial_point_fn=self.initial_point,
        )
        return _made(_PythonModel, {**vars(made), **fields})


def _made(kind: type, fields: Mapping[str, Any]) -> CompiledModel:
    """An instance with those of the fields that this release of nutpie has. Any other is None."""
    return kind(**{field.name: fields.get(field.name) for field in dataclasses.fields(kind)})


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Rebinding:
    rebind: Callable[[Mapping[str, ArrayLike]], CompiledModel]

    def with_data(self, **updates: ArrayLike) -> CompiledModel:
        """The same model with other values of its data variables. Nothing is compiled again."""
        return self.rebind(updates)


@dataclasses.dataclass(frozen=True)
class _NativeModel(_Rebinding, CompiledPyMCModel):
    pass


@dataclasses.dataclass(frozen=True)
class _PythonModel(_Rebinding, PyFuncModel):
    pass
