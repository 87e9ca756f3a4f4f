"""What a release's reference showed still exists, and takes the calls that it took.

`public_api.txt` only grows. `python -m tests.test_public_api` adds the names that the reference has gained.
"""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import graphc

LIST = Path(__file__).with_name("public_api.txt")
REFERENCE = Path(__file__).parent.parent / "docs/reference.md"


def shown():
    """Each name of the reference with its object, and the methods of each class. An object comes once."""
    found = {}
    for path in re.findall(r"^::: (\S+)", REFERENCE.read_text(encoding="utf-8"), re.MULTILINE):
        module = importlib.import_module(path)
        found |= {f"{path}.{name}": getattr(module, name) for name in module.__all__}
    for name, cls in list(found.items()):
        # The methods of a built-in Op are the protocol's, which `Op` and `TensorOp` show.
        if inspect.isclass(cls) and (cls in (graphc.Op, graphc.TensorOp) or not issubclass(cls, graphc.Op)):
            for member, value in inspect.getmembers(cls):
                is_own = isinstance(value, property) or (
                    inspect.isfunction(value) and "graphc" in value.__module__
                )
                if member[0] != "_" and is_own and all(value is not other for other in found.values()):
                    found[f"{name}.{member}"] = value
    return found


def signature(value):
    """Without annotations, and with `...` for a default that is no literal. None if it is no function."""
    if not (inspect.isfunction(value) or (inspect.isclass(value) and inspect.isfunction(value.__init__))):
        return None
    parameters = []
    for p in inspect.signature(value).parameters.values():
        is_plain = p.default is p.empty or isinstance(p.default, int | float | str | tuple | None)
        parameters.append(p.replace(annotation=p.empty, default=p.default if is_plain else ...))
    return inspect.Signature(parameters)


def parsed(text):
    scope = {}
    exec(f"def function{text}: pass", scope)
    return inspect.signature(scope["function"])


def broken_calls(old, new):
    """The calls that the signature `old` took and that `new` refuses or reads differently."""
    was, now = list(old.parameters.values()), new.parameters
    faults = []
    for position, p in enumerate(was):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) or p.name == "self":
            continue
        if p.name not in now:
            faults.append(f"{p.name} is gone")
        elif p.kind != p.KEYWORD_ONLY and (list(now).index(p.name), now[p.name].kind) != (position, p.kind):
            faults.append(f"{p.name} has moved")
        elif p.default not in (p.empty, ...) and now[p.name].default != p.default:
            faults.append(f"{p.name} has another default")
    if not any(p.kind == p.VAR_POSITIONAL for p in was):
        added = [p for p in list(now.values())[len(was) :] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        faults += [f"{p.name} is new and required" for p in added if p.default is p.empty]
    return faults


def listed():
    lines = LIST.read_text(encoding="utf-8").splitlines()
    return {name: "".join(rest) for name, *rest in (line.partition("(") for line in lines)}


def test_each_listed_name_exists_and_takes_the_calls_that_it_took():
    faults = {}
    for name, text in listed().items():
        now = signature(pkgutil.resolve_name(name))
        if text and now and (found := broken_calls(parsed(text), now)):
            faults[name] = found
    assert faults == {}


def test_a_changed_signature_is_noticed():
    old = parsed("(x, axis=None)")
    assert broken_calls(old, parsed("(x, axis=None, keepdims=False)")) == []
    for changed in "(a, axis=None)", "(x, *, axis=None)", "(x, axis=0)", "(x, axis=None, *, dtype)":
        assert broken_calls(old, parsed(changed))


def new_lines():
    known = listed()
    return [f"{name}{signature(value) or ''}" for name, value in shown().items() if name not in known]


def test_all_that_the_reference_shows_is_listed():
    assert new_lines() == []


if __name__ == "__main__":
    lines = [*LIST.read_text(encoding="utf-8").splitlines(), *new_lines()]
    LIST.write_text("".join(f"{line}\n" for line in sorted(lines)), encoding="utf-8")
