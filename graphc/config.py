"""Settings. Code overrides `GRAPHC_FLAGS`, which overrides the file `~/.graphcrc` (or `$GRAPHCRC`)."""

from __future__ import annotations

import configparser
import contextlib
import difflib
import os
import random
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

__all__ = ["change_flags", "config"]


_Value = TypeVar("_Value")


class Setting(Generic[_Value]):
    """An attribute of `config`. `parse` checks a new value, or reads it from text."""

    def __init__(self, default: _Value, parse: Callable[[Any], _Value]) -> None:
        self.default = self.value = default
        self.parse = parse

    def __get__(self, section: Section, owner: type) -> _Value:
        return self.value

    def __set__(self, section: Section, value: object) -> None:
        self.value = self.parse(value)


def _choice(default: str, *others: str) -> Setting[str]:
    def parse(value: str) -> str:
        if value not in (default, *others):
            raise ValueError(f"choose one of {', '.join((default, *others))}")
        return value

    return Setting(default, parse)


MODE_NAMES = "Mode", "FAST_RUN", "FAST_COMPILE", "DebugMode", "DEBUG_MODE", "NanGuardMode"


def _mode(value: object) -> object:
    if isinstance(value, str) and value not in MODE_NAMES:
        raise ValueError("choose FAST_RUN, FAST_COMPILE, DebugMode, NanGuardMode or a Mode object")
    return value


def _amount(value: str | float) -> float:
    if not 0 <= float(value) <= 1e9:
        raise ValueError("it must be a number from 0 to 1e9")
    return float(value)


def _count(value: int | str) -> int:
    if not re.fullmatch(r"\d+", str(value)):
        raise ValueError("give a whole number, 0 or more")
    return int(value)


def _seed(value: int | str) -> int:
    return random.SystemRandom().randrange(2**30) if value == "random" else _count(value)


def _flag(value: bool | str) -> bool:
    if str(value).lower() not in ("true", "false", "1", "0"):
        raise ValueError("choose True or False")
    return str(value).lower() in ("true", "1")


def _device(value: str) -> str:
    if not re.fullmatch(r"cpu|cuda[0-9]*", str(value)):
        raise ValueError("choose cpu, cuda, or a GPU by its number, as in cuda0")
    return value


def _default_cache_dir() -> str:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.join(os.path.expanduser("~"), ".cache")
    return os.environ.get("GRAPHC_CACHE_DIR") or os.path.join(base, "graphc")


class Section:
    """Settings as attributes. Their full names start with `_prefix`."""

    _prefix = ""

    def _settings(self) -> Iterator[tuple[str, Setting[object]]]:
        for name, member in vars(type(self)).items():
            if isinstance(member, Section):
                yield from member._settings()
            elif isinstance(member, Setting):
                yield self._prefix + name, member

    # A type checker that saw these two would accept any name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name.startswith("_"):
                raise AttributeError(name)
            return _setting(self._prefix + name).value

        def __setattr__(self, name: str, value: object) -> None:
            name = self._prefix + name
            try:
                _setting(name).__set__(self, value)
            except ValueError as error:
                raise ValueError(f"{value!r} is not a value of the setting {name}: {error}.") from None
            chosen.add(name)

    def __delattr__(self, name: str) -> None:
        setattr(self, name, SETTINGS[self._prefix + name].default)
        chosen.discard(self._prefix + name)

    def __dir__(self) -> list[str]:
        return [name for name in vars(type(self)) if not name.startswith("_")]

    def __repr__(self) -> str:
        return "\n".join(f"{name} = {setting.value!r}" for name, setting in SETTINGS.items())


class _Cuda(Section):
    _prefix = "cuda."
    emulate = Setting(False, _flag)


class _Unittests(Section):
    _prefix = "unittests."
    rseed = Setting(666, _seed)


class Config(Section):
    """The settings. Read and set them as attributes, such as `config.floatX` or `config.cuda.emulate`."""

    floatX = _choice("float64", "float32", "float16")
    device = Setting("cpu", _device)
    cuda = _Cuda()
    assert_no_cpu_op = _choice("ignore", "warn", "raise")
    #: A name, or a `Mode`, which this layer cannot import.
    mode: Setting[Any] = Setting("FAST_RUN", _mode)
    optimizer_including = Setting("", str)
    optimizer_excluding = Setting("", str)
    on_unused_input = _choice("raise", "warn", "ignore")
    compute_test_value = _choice("off", "ignore", "warn", "raise")
    print_test_value = Setting(False, _flag)
    warn_float64 = _choice("ignore", "warn", "raise")
    cache_dir = Setting(_default_cache_dir(), lambda path: os.path.expanduser(os.fspath(path)))
    cache_megabytes = Setting(2000, _count)
    cc = Setting(os.environ.get("CC") or "cc", str)
    cflags = Setting("", str)
    loop_megabytes = Setting(128.0, _amount)
    specialize = Setting(True, _flag)
    verify_plans = Setting(False, _flag)
    random_branch = Setting(0, _count)
    threads = Setting(0, _count)
    unittests = _Unittests()


config = Config()
#: Each setting by its full name.
SETTINGS = dict(config._settings())
#: The settings that code or `GRAPHC_FLAGS` has given. Theano's flags leave these alone.
chosen: set[str] = set()


def _setting(name: str) -> Setting[object]:
    if name in SETTINGS:
        return SETTINGS[name]
    close = [known for known in SETTINGS if known.lower() == name.lower()]
    close = close or difflib.get_close_matches(name, SETTINGS, n=1, cutoff=0.5)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise AttributeError(f"There is no setting {name!r}.{hint}")


def parse_flags(text: str, source: str) -> dict[str, str]:
    """Reads `name=value` pairs between commas. A value that holds a comma is quoted."""
    flags = {}
    for item in re.findall(r"""(?:[^,"']|"[^"]*"|'[^']*')+""", text):
        name, equals, value = item.partition("=")
        if equals:
            flags[name.strip()] = value.strip().strip("\"'")
        elif item.strip():
            raise ValueError(f"{source}: write {item.strip()!r} as name=value.")
    return flags


#: The start of a section or of a setting. One letter before a colon is a drive, in a path that goes on.
_ENTRY = re.compile(r"\s*(\[|[A-Za-z_][\w.]+\s*[=:])")


def parse_file(path: Path) -> dict[str, str]:
    """Reads an INI file. Settings without a dot stand under `[global]`, or before the first section.

    An indented line continues the value before it, unless it starts with a name and `=`.
    """
    parser = configparser.ConfigParser(
        inline_comment_prefixes=("#", ";"), interpolation=None, strict=False, default_section=""
    )
    parser.optionxform = str  # type: ignore[method-assign, assignment]
    data = path.read_bytes()
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    lines = [line.lstrip() if _ENTRY.match(line) else line for line in text.splitlines()]
    try:
        parser.read_file(["[DEFAULT]", "[global]", *lines])
    except configparser.ParsingError as error:
        number, line = error.errors[0]
        raise ValueError(f"{path}, line {number - 2}: write {line} as name = value.") from None
    flags = {}
    for section in parser.sections():
        prefix = "" if section.strip().lower() in ("global", "default") else f"{section.strip()}."
        for name, value in parser[section].items():
            flags[prefix + name] = value.replace("\n", " ").strip().strip("\"'")
    return flags


def apply_flags(flags: Mapping[str, str], source: str) -> None:
    """Sets each flag. An error names `source`."""
    for name, value in flags.items():
        try:
            setattr(config, name, value)
        except (AttributeError, ValueError) as error:
            raise ValueError(f"{source}: {error}") from None


class change_flags(contextlib.ContextDecorator):
    """Changes settings inside a `with` block, or while a decorated function runs.

    Parameters
    ----------
    flags
        New values by the settings' names. Use it for a name with a dot, such as "cuda.emulate".
    **more
        New values as keywords.

    Examples
    --------
    >>> with graphc.change_flags(floatX="float32"):
    ...     x = T.vector("x")
    >>> x.dtype
    'float32'
    """

    # This is a class, since a generator that was entered by hand would undo its changes when it is collected.
    _config: object = config

    def __init__(self, flags: Mapping[str, object] | None = None, **more: object) -> None:
        self._changes = dict(flags or {}) | more
        #: For each time that it has been entered: the values before, and which of them had been chosen.
        self._before: list[tuple[dict[str, object], set[str]]] = []

    def __enter__(self) -> None:
        self._before.append(({name: getattr(self._config, name) for name in self._changes}, set(chosen)))
        try:
            self._set(self._changes)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        values, was_chosen = self._before.pop()
        self._set(values)
        chosen.difference_update(values.keys() - was_chosen)

    def _set(self, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            setattr(self._config, name, value)


_file = Path(os.path.expanduser(os.environ.get("GRAPHCRC", "~/.graphcrc")))
if _file.is_file():
    apply_flags(parse_file(_file), str(_file))
    chosen.clear()
apply_flags(parse_flags(os.environ.get("GRAPHC_FLAGS", ""), "GRAPHC_FLAGS"), "GRAPHC_FLAGS")
