"""Makes the modules of `theano` from the table in `modules`, and leaves graphc's own as they are."""

import difflib
import importlib
import importlib.abc
import importlib.metadata
import sys
import types
from importlib.machinery import ModuleSpec, PathFinder

from graphc._aliases import names_in
from graphc.compat import flags, modes
from graphc.compat.modules import MODULES
from graphc.compat.old import root
from graphc.compat.ordered import ORDERED
from graphc.compat.pickles import lookup
from graphc.graph.late import late

_NO_AESARA = (
    "graphc has no alias for aesara, which lives on as PyTensor. Write `import pytensor` instead, and "
    "`import graphc.pytensor` to run it on graphc with mode='GRAPHC'."
)


def _names_of(path: str) -> dict[str, object]:
    found = names_in(MODULES.get(path, ""))
    # A submodule is reached under its alias instead.
    return {n: ORDERED.get(n, value) for n, value in found.items() if not isinstance(value, types.ModuleType)}


def _children(path: str) -> list[str]:
    return [other.rpartition(".")[2] for other in MODULES if other.rpartition(".")[0] == path]


def _nearest(path: str, name: str) -> str:
    """The end of an error message: the name that is most like `path.name`."""
    # A name that several modules have is offered from `path`, or else from the shortest path.
    paths = [*sorted(MODULES, key=len, reverse=True), path]
    known = {n: other for other in paths for n in [*_names_of(other), *_children(other)]}
    own = [n for n, other in known.items() if other == path]
    close = [name] if name in known else difflib.get_close_matches(name, own, 1, cutoff=0.75)
    close = close or difflib.get_close_matches(name, known, 1, cutoff=0)
    return f"The nearest that graphc has is {known[close[0]]}.{close[0]}."


class _Message(str):
    """An error message that looks for the nearest name only when shown: `hasattr` never shows it."""

    path: str
    name: str

    def __str__(self) -> str:
        return f"{self[:]} {_nearest(self.path, self.name)}"


def _missing_name(path: str, name: str) -> str:
    message = _Message(f"{path}.{name} is not among the names of Theano that graphc has.")
    message.path, message.name = path, name
    return message


def _needs_theano_pymc(module: str) -> bool:
    found = importlib.metadata.distributions(name=module.partition(".")[0] or "__main__")
    return any(need.lower().startswith("theano-pymc") for each in found for need in each.requires or ())


class AliasModule(types.ModuleType):
    """A module of `theano`. Its submodules are there without being imported first."""

    def __getattribute__(self, name: str) -> object:
        if name == "__version__" and _needs_theano_pymc(sys._getframe(1).f_globals.get("__name__", "")):
            # One that a program has set stays.
            return "1.1.2" if (found := super().__getattribute__(name)) == root.__version__ else found
        return lookup.for_unpickler(self, name) or super().__getattribute__(name)

    def __getattr__(self, name: str) -> types.ModuleType:
        if name.startswith("__"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if name == "theano" or f"{self.__name__}.{name}" in MODULES:
            return importlib.import_module(name if name == "theano" else f"{self.__name__}.{name}")
        raise AttributeError(_missing_name(self.__name__, name))

    def __setattr__(self, name: str, value: object) -> None:
        # `tensor.var` stays the function when the module of that path is imported.
        if not (isinstance(value, AliasModule) and name in vars(self)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *_children(self.__name__)})


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname == "aesara" and PathFinder.find_spec(fullname) is None:
            raise ModuleNotFoundError(_NO_AESARA, name=fullname)
        if fullname.partition(".")[0] != "theano":
            return None
        if fullname not in MODULES and not lookup.is_wanted(fullname):
            parent, _, name = fullname.rpartition(".")
            # `from theano.tensor import name` ends here too, and would swallow an error that had a `name`.
            raise ModuleNotFoundError(_missing_name(parent, name))
        return ModuleSpec(fullname, self, origin=__file__, is_package=True)

    def create_module(self, spec: ModuleSpec) -> AliasModule:
        return AliasModule(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        path = module.__name__
        if path == "theano":
            flags.read_environment()
            late.theano_function = modes.function
        names = _names_of(path)
        children = [child for child in _children(path) if child not in ("type", "random")]
        public = [name for name in [*names, *children] if not name.startswith("_")]
        vars(module).update(names, __all__=[*dict.fromkeys(public), "theano"], __file__=__file__)


FINDER = _Finder()
