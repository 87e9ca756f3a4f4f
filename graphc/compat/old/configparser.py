"""`theano.configparser`: lets a program add flags of its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from graphc.compat.flags import Filter, add_flag, change_flags, config, flag_names, parse_bool

__all__ = [
    "AddConfigVar", "BoolParam", "ConfigParam", "EnumStr", "FloatParam", "IntParam", "StrParam",
    "_config_var_list", "change_flags", "config",
]  # fmt: skip


@dataclass
class ConfigParam:
    """A flag's default, and the function that checks and converts its values."""

    default: object
    filter: Filter | None = None
    allow_override: bool = True


@dataclass
class _Flag:
    """A flag as a descriptor, through which PyMC3 reads and sets it."""

    fullname: str

    def __get__(self, instance: object, owner: object = None) -> object:
        return getattr(config, self.fullname)

    def __set__(self, instance: object, value: object) -> None:
        setattr(config, self.fullname, value)


class _AllFlags:
    """The flags that there are now, with those that programs have added."""

    def __iter__(self) -> Iterator[_Flag]:
        return map(_Flag, flag_names())


_config_var_list = _AllFlags()


def _typed(convert: Filter) -> Callable[..., ConfigParam]:
    def declare(default: object, is_valid: Filter | None = None, allow_override: bool = True) -> ConfigParam:
        def checked(value: object) -> object:
            if is_valid is not None and not is_valid(convert(value)):
                raise ValueError("it fails the flag's check")
            return convert(value)

        return ConfigParam(default, checked, allow_override)

    return declare


StrParam, IntParam, FloatParam, BoolParam = _typed(str), _typed(int), _typed(float), _typed(parse_bool)


def EnumStr(default: str, *options: str, allow_override: bool = True) -> ConfigParam:
    """A flag that is one of these strings, by default the first."""
    return StrParam(default, lambda value: value in (default, *options), allow_override)


def AddConfigVar(
    name: str, doc: str, configparam: ConfigParam, root: object = None, in_c_key: bool = True
) -> None:
    """Adds a flag to `theano.config`."""
    default = configparam.default() if callable(configparam.default) else configparam.default
    add_flag(name, default, configparam.filter or (lambda value: value))
