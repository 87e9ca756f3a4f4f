"""The public names and signatures are those of `public_api.txt`. That list may grow, but no line may go.

`python -m tests.test_public_api` writes it anew.
"""

import importlib
import inspect
import pkgutil
from pathlib import Path

import graphc

LIST = Path(__file__).with_name("public_api.txt")
#: Packages of which no module is public, and those whose own modules are all internal but for these.
INTERNAL = {"autodiff", "backends", "cli", "formats", "graph", "loops", "numpy", "ops", "rewrite"}
FACADES = {"compat", "compile", "distributed", "ir", "testing"}
ALSO = ["backends.cuda", "compile.builders", "compile.mode", "compile.ops", "compile.sharedvalue"]


def public_modules():
    paths = [module.name.split(".")[1:] for module in pkgutil.walk_packages(graphc.__path__, "graphc.")]
    paths = [p for p in paths if p[0] not in INTERNAL and p[-1][0] != "_" and not (p[0] in FACADES and p[1:])]
    names = ["graphc", *sorted(f"graphc.{name}" for name in [*map(".".join, paths), *ALSO])]
    return list(map(importlib.import_module, names))


def signature(value):
    """Without annotations, and with only the defaults that print alike everywhere."""
    if not (inspect.isfunction(value) or (inspect.isclass(value) and inspect.isfunction(value.__init__))):
        return ""
    parameters = []
    for parameter in inspect.signature(value).parameters.values():
        is_plain = parameter.default is parameter.empty or isinstance(
            parameter.default, int | float | str | tuple | None
        )
        parameters.append(
            parameter.replace(annotation=parameter.empty, default=parameter.default if is_plain else ...)
        )
    return str(inspect.Signature(parameters))


def members(cls):
    """Its public methods. Those of a built-in Op are the protocol's, which `Op` and `TensorOp` list."""
    if issubclass(cls, graphc.Op) and cls not in (graphc.Op, graphc.TensorOp):
        return []
    found = inspect.getmembers(cls, lambda member: inspect.isfunction(member) or isinstance(member, property))
    is_own = {name: getattr(member, "__module__", None) != "unittest.case" for name, member in found}
    return [(name, member) for name, member in found if name[0] != "_" and is_own[name]]


def lines():
    """Each name of each module. A signature stands with the first name of its object."""
    seen = set()
    for module in public_modules():
        for name in sorted(module.__all__):
            value = getattr(module, name)
            is_new = id(value) not in seen
            seen.add(id(value))
            yield f"{module.__name__}.{name}{signature(value) if is_new else ''}"
            for member, method in members(value) if is_new and inspect.isclass(value) else ():
                yield f"{module.__name__}.{name}.{member}{signature(method)}"


def test_the_public_names_and_signatures_are_the_listed_ones():
    assert list(lines()) == LIST.read_text(encoding="utf-8").splitlines()


def test_each_public_function_and_class_has_a_docstring():
    values = {f"{m.__name__}.{name}": getattr(m, name) for m in public_modules() for name in m.__all__}
    documented = {
        name: value for name, value in values.items() if inspect.isfunction(value) or inspect.isclass(value)
    }
    assert [name for name, value in documented.items() if not inspect.getdoc(value)] == []


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in lines()), encoding="utf-8")
