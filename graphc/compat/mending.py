"""Removed names and habits of packages that a program may never import. Each is mended when it is."""

import functools
import importlib.abc
import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np


def _restore(owner: object, **names: object) -> None:
    for name, value in names.items():
        if not hasattr(owner, name):
            setattr(owner, name, value)


def _is_called_by_keras() -> bool:
    """Whether the caller's caller is Keras. A mapping's `get` and `items` may stand in between."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("h5py.", "collections.abc")):
        frame = frame.f_back
    return frame.f_globals.get("__name__", "").startswith("keras.")


def _h5py(h5py: Any) -> None:
    read, open_file = h5py.AttributeManager.__getitem__, h5py.File.__init__

    def as_before_version_3(self: object, name: str) -> object:
        value = read(self, name)
        if not _is_called_by_keras():
            return value
        # An empty list of names is stored as floats. Keras would ask for its truth, which NumPy now refuses.
        if isinstance(value, np.ndarray) and value.size == 0:
            return value.astype("S1")
        if isinstance(value, np.ndarray) and value.dtype == object:
            return np.array([text.encode() if isinstance(text, str) else text for text in value])
        return value.encode() if isinstance(value, str) else value

    def open_or_create(
        self: object, name: object, mode: str | None = None, *more: Any, **options: Any
    ) -> None:
        is_new = mode is None and _is_called_by_keras() and not os.path.exists(str(name))
        open_file(self, name, mode or ("a" if is_new else "r"), *more, **options)

    _restore(h5py.File, fid=h5py.File.id)
    h5py.AttributeManager.__getitem__, h5py.File.__init__ = as_before_version_3, open_or_create


def _yaml(yaml: Any) -> None:
    load = yaml.load

    @functools.wraps(load)
    def as_before_version_6(stream: object, Loader: type | None = None) -> object:
        return load(stream, Loader or yaml.FullLoader)

    yaml.load = as_before_version_6


def _pandas(pandas: Any) -> None:
    for kind in (pandas.Series, pandas.DataFrame):
        _restore(kind, iteritems=kind.items, as_matrix=lambda self: self.to_numpy())


def _signal(signal: Any) -> None:
    names = "bartlett blackman boxcar gaussian hamming hann kaiser triang tukey"
    _restore(signal, **{name: getattr(signal.windows, name) for name in names.split()})


def _keras_kernels(module: Any) -> None:
    """NumPy no longer takes a list of slices as a key, which Keras's own function relies on."""
    if hasattr(module, "convert_kernel"):
        module.convert_kernel = lambda kernel: np.flip(kernel, tuple(range(np.ndim(kernel) - 2))).copy()


def _pymc3_batches(module: Any) -> None:
    """So does `Minibatch`."""
    make_key = module.Minibatch.make_static_slices

    def as_tuple(size: object) -> object:
        key = make_key(size)
        return tuple(key) if isinstance(key, list) else key

    module.Minibatch.make_static_slices = staticmethod(as_tuple)


def _pymc3_traces(module: Any) -> None:
    """NumPy no longer stores a vector of one element as a scalar. Metropolis gives such statistics."""
    record = module.NDArray.record

    def with_scalars(self: object, point: object, sampler_stats: Any = None) -> None:
        if sampler_stats is not None:
            sampler_stats = [
                {
                    name: x.item() if isinstance(x, np.ndarray) and x.size == 1 else x
                    for name, x in stats.items()
                }
                for stats in sampler_stats
            ]
        record(self, point, sampler_stats)

    module.NDArray.record = with_scalars


#: What to do with each module, once it has been imported.
MENDS: dict[str, Callable[[Any], None]] = {
    "h5py": _h5py,
    "keras.utils.conv_utils": _keras_kernels,
    "pymc3.data": _pymc3_batches,
    "pymc3.backends.ndarray": _pymc3_traces,
    "yaml": _yaml,
    "pandas": _pandas,
    "scipy.signal": _signal,
    "scipy.linalg": lambda linalg: _restore(linalg, tril=np.tril, triu=np.triu),
    "scipy.integrate": lambda module: _restore(module, trapz=module.trapezoid, simps=module.simpson),
}


class _Watcher(importlib.abc.MetaPathFinder):
    """Lets Python find each awaited module as usual, and mends it right after it has run."""

    def __init__(self) -> None:
        self.awaited = dict(MENDS)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (mend := self.awaited.pop(fullname, None)) is None:
            return None
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self.awaited[fullname] = mend
        if spec is not None and spec.loader is not None:
            run = spec.loader.exec_module

            def run_and_mend(module: ModuleType) -> None:
                run(module)
                mend(module)

            spec.loader.exec_module = run_and_mend  # type: ignore[method-assign]
        return spec


@functools.cache
def mend_packages() -> None:
    """Mends the packages that have been imported, and from now on each other one."""
    for name in MENDS.keys() & sys.modules.keys():
        MENDS[name](sys.modules[name])
    sys.meta_path.insert(0, _Watcher())
