"""`theano.config`, and the reading of `THEANO_FLAGS` and `.theanorc`."""

import difflib
import os
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from graphc.compile.mode import Mode, predefined_modes
from graphc.config import SETTINGS, chosen, parse_file, parse_flags
from graphc.config import change_flags as change_own_flags
from graphc.config import config as own_config

#: Checks and converts the value of a flag that a program has added.
Filter = Callable[[Any], object]

#: The flags that have no effect in graphc, with Theano's defaults. They keep the value that they are given.
#: `int_division` is among them because Python 3's `/` never looked at it.
_INERT: dict[str, object] = {
    "allow_gc": True, "cache_optimizations": False, "check_input": True, "check_stack_trace": "off",
    "compiledir_format": "", "compute_test_value_opt": "off", "contexts": "", "cycle_detection": "regular",
    "deterministic": "default", "exception_verbosity": "low", "force_device": False, "init_gpu_device": "",
    "int_division": "int", "nocleanup": False, "on_opt_error": "warn", "on_shape_error": "warn",
    "openmp": False, "openmp_elemwise_minsize": 200000, "optimizer_verbose": False, "pickle_test_value": True,
    "print_active_device": True, "print_global_stats": False, "profile": False, "profile_memory": False,
    "profile_optimizer": False, "reoptimize_unpickled_function": False, "unpickle_function": True,
    "blas.ldflags": "", "cuda.root": "", "dnn.enabled": "False", "gcc.cxxflags": "", "nvcc.flags": "",
    "scan.allow_output_prealloc": True, "tensor.cmp_sloppy": 0, "traceback.limit": 8,
}  # fmt: skip
#: The flags that `modes` reads, with their defaults.
_OF_MODES: dict[str, object] = {
    "DebugMode.check_c": True, "DebugMode.check_finite": True, "NanGuardMode.action": "raise",
    "NanGuardMode.big_is_error": True, "NanGuardMode.inf_is_error": True, "NanGuardMode.nan_is_error": True,
}  # fmt: skip
#: The flags whose other values would change results: each with its one value here, and the way out.
_FIXED: dict[str, tuple[object, str]] = {
    "cast_policy": ("custom", "Cast the values whose dtype matters, with theano.tensor.cast"),
    "optimizer_requiring": ("", "Choose rewrites by optimizer and optimizer_excluding"),
    "optdb.position_cutoff": (float("inf"), "Choose rewrites by optimizer and optimizer_excluding"),
}
_DEFAULTS = _INERT | _OF_MODES | {name: value for name, (value, _) in _FIXED.items()}
#: Any other flag in one of these sections is inert too, and is False until it is set.
_INERT_SECTIONS = """DebugMode NanGuardMode ProfileMode blas cmodule compile conv ctc cuda dnn dnn.conv
    experimental gcc gpu gpuarray gpuelemwise lib magma metaopt numpy nvcc optdb profiling pycuda scan tensor
    traceback unittests vm warn"""
_SECTIONS = frozenset(_INERT_SECTIONS.split())
#: graphc's name for each of Theano's levels of optimization.
_OPTIMIZERS = {"o1": "fast_compile", "o2": "stabilize"} | dict.fromkeys(["o3", "o4", "unsafe"], "fast_run")

#: The present value of each flag that is not one of graphc's settings.
_values: dict[str, Any] = _DEFAULTS | {"linker": "cvm", "optimizer": "o4", "cxx": own_config.cc}
_values |= dict.fromkeys(["base_compiledir", "compiledir"], own_config.cache_dir)
_filters: dict[str, Filter] = {}
#: The name that `theano.config.mode` gives for each mode that was made here from flags.
_mode_names: dict[Mode, str] = {}
_warned: set[str] = set()


def flag_names() -> list[str]:
    """The full name of each flag that has a value."""
    return [*SETTINGS, *_values]


def has_gpu() -> bool:
    """Whether `device=cuda` can run here."""
    from graphc.backends.cuda import is_available  # noqa: PLC0415  (slow to import)

    return is_available()


def _set_device(device: object) -> None:
    if not isinstance(device, str) or not re.fullmatch(r"cpu|(gpu|cuda|opencl)[\d:]*", device):
        raise ValueError("choose cpu, cuda or gpu, the last two with a number if you like")
    if device == "cpu" or (has_gpu() and not device.startswith("opencl")):
        own_config.device = device.replace("gpu", "cuda")
        return
    if _values["force_device"]:
        raise ValueError("there is no such GPU here, and force_device forbids the CPU")
    own_config.device = "cpu"
    if "device" not in _warned:
        _warned.add("device")
        warnings.warn(f"device={device} is not available, so graphc runs on the CPU.", stacklevel=2)


def _set_mode(mode: Mode | str) -> None:
    """As in Theano, `linker` and `optimizer` count only in the default mode."""
    if mode in ("Mode", "FAST_RUN"):
        made = Mode(_values["linker"], _OPTIMIZERS.get(_values["optimizer"], _values["optimizer"]))
        own_config.mode = "FAST_RUN" if mode == "FAST_RUN" or repr(made) == repr(Mode()) else made
    else:
        own_config.mode = Mode() if mode == "ProfileMode" else mode
    if isinstance(mode, str) and not isinstance(own_config.mode, str):
        _mode_names[own_config.mode] = mode


def parse_bool(value: object) -> bool:
    """A bool, from itself or from its text."""
    if str(value).lower() not in ("true", "false", "1", "0"):
        raise ValueError("choose True or False")
    return str(value).lower() in ("true", "1")


def _parse(name: str, value: object) -> object:
    """The value to store for a flag. A text is converted to the type of the default."""
    if name in _filters:
        return _filters[name](value)
    default = _DEFAULTS.get(name)
    if isinstance(value, str) and isinstance(default, int | float):
        value = parse_bool(value) if isinstance(default, bool) else type(default)(value)
    if name in _FIXED and value != _FIXED[name][0]:
        only, way_out = _FIXED[name]
        raise ValueError(f"it would change results, and graphc follows only {only!r}. {way_out}")
    if name == "NanGuardMode.action" and value not in ("raise", "warn"):
        raise ValueError("choose raise or warn")
    return value


def _get(name: str) -> Any:
    if name in SETTINGS:
        value = getattr(own_config, name)
        return _mode_names.get(value, value) if name == "mode" else value
    if name in _values:
        return _values[name]
    if name in _SECTIONS or any(known.startswith(f"{name}.") for known in _values):
        return OldConfig(f"{name}.")
    if name.rpartition(".")[0] in _SECTIONS:
        return False
    close = difflib.get_close_matches(name, flag_names(), n=1, cutoff=0)
    raise AttributeError(f"There is no flag {name}. The nearest that graphc has is {close[0]}.")


def _set(name: str, value: Any) -> None:
    if name in SETTINGS and name not in ("device", "mode"):
        setattr(own_config, name, value)
        return
    try:
        if name == "device":
            _set_device(value)
        elif name == "mode":
            _set_mode(value)
        elif name in ("linker", "optimizer"):
            Mode(**{name: _OPTIMIZERS.get(value, value)})
            _values[name] = value
            if _get("mode") in ("Mode", "FAST_RUN"):
                _set_mode("Mode")
        else:
            _values[name] = _parse(name, value)
    except ValueError as error:
        hint = f"choose one of {', '.join(predefined_modes)}" if name == "mode" else str(error).rstrip(".")
        raise ValueError(f"{value!r} is not a value of the flag {name}: {hint}.") from None


def _dotted(name: str) -> str:
    """Theano-PyMC writes `gcc__cxxflags` for `gcc.cxxflags`."""
    return re.sub(r"(?<=\w)__(?=[a-zA-Z])", ".", name)


class OldConfig:
    """graphc's settings under Theano's names, and Theano's flags that have no effect here.

    As in Theano, it takes any attribute.
    """

    def __init__(self, prefix: str = "") -> None:
        vars(self)["_prefix"] = prefix

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return change_flags if name == "change_flags" else _get(self._prefix + _dotted(name))

    def __setattr__(self, name: str, value: object) -> None:
        _set(self._prefix + _dotted(name), value)

    def __delattr__(self, name: str) -> None:
        if self._prefix + name in SETTINGS:
            delattr(own_config, self._prefix + name)
        elif self._prefix + name not in _DEFAULTS:
            _values.pop(self._prefix + name, None)

    def __dir__(self) -> list[str]:
        names = [n.removeprefix(self._prefix) for n in flag_names() if n.startswith(self._prefix)]
        return sorted({name.partition(".")[0] for name in names})

    def __repr__(self) -> str:
        return "\n".join(f"{name} = {_get(name)!r}" for name in flag_names())


config = OldConfig()


class change_flags(change_own_flags):
    """Changes flags inside a `with` block or a decorated function."""

    _config = config

    def __exit__(self, *exception: object) -> None:
        # A model of PyMC3 that is entered twice leaves its inner block twice.
        if self._before:
            super().__exit__(*exception)


def add_flag(name: str, default: object, filter: Filter) -> None:
    """Adds a program's own flag. What the environment gave for it is kept."""
    _filters[name] = filter
    _set(name, _values.get(name, default))


def _given() -> dict[str, tuple[str, str]]:
    """For each flag in the environment, its last value and the file or variable that gave it."""
    found: dict[str, tuple[str, str]] = {}

    def note(flags: Mapping[str, str], source: str) -> None:
        # Names in a file are not case-sensitive.
        spelling = {name.lower(): name for name in flag_names()}
        found.update(
            {
                spelling.get(_dotted(name).lower(), _dotted(name)): (value, source)
                for name, value in flags.items()
            }
        )

    files = os.environ.get("THEANORC", os.pathsep.join(["~/.theanorc", "~/.theanorc.txt"]))
    for entry in files.split(os.pathsep):
        if (path := Path(os.path.expanduser(entry))).is_file():
            note(parse_file(path), str(path))
    text = os.environ.get("THEANO_FLAGS", "").strip()
    # Windows' `set`, and a Dockerfile, keep the quotes around the whole value.
    text = text[1:-1] if re.fullmatch(r"""'[^']*'|"[^"]*\"""", text) else text
    items = re.findall(r"""(?:[^,"']|"[^"]*"|'[^']*')+""", text)
    if bare := [item.strip() for item in items if item.strip() and "=" not in item]:
        warnings.warn(f"THEANO_FLAGS: {bare[0]} has no value, and is ignored.", stacklevel=2)
    note(parse_flags(",".join(item for item in items if "=" in item), "THEANO_FLAGS"), "THEANO_FLAGS")
    return found


def read_environment() -> None:
    """Applies `.theanorc` and `THEANO_FLAGS`, but not to a setting that code or `GRAPHC_FLAGS` has given."""
    kept = chosen | {"linker", "optimizer"} if "mode" in chosen else chosen
    given = {name: found for name, found in _given().items() if name not in kept}
    # `device` looks at `force_device`, and a named mode overrides `linker` and `optimizer`.
    for name in sorted(given, key=lambda name: name in ("device", "mode")):
        value, source = given[name]
        is_known = name in SETTINGS or name in _values or name.rpartition(".")[0] in _SECTIONS
        if not is_known and (close := difflib.get_close_matches(name.rpartition(".")[2], SETTINGS, 1, 0.75)):
            warnings.warn(
                f"{source}: {name} has no effect. Did you mean {close[0]}, under [global]?", stacklevel=2
            )
        try:
            _set(name, value)
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from None
