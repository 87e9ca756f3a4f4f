"""The C backend's own files, copied so that they build with no include paths or macros as options."""

import re
from pathlib import Path

from graphc.backends.c.toolchain.building import Unit, routine_units
from graphc.backends.c.toolchain.compiler import FOLDER

_HERE = Path(__file__).parent
_RUNTIME = FOLDER / "runtime"
_INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
#: What the backend passes as flags. Clang has no pragmas for the first two, so the header lists them.
_PRELUDE = """\
#if defined(__FAST_MATH__)
#error "This code relies on IEEE arithmetic. Build it without -ffast-math."
#elif defined(__clang__)
#pragma clang fp contract({contract})
#else
#pragma GCC optimize("wrapv", "no-strict-aliasing", "no-math-errno", "fp-contract={contract}"{more})
#endif
#pragma GCC diagnostic ignored "-Wpsabi"
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
"""
KERNEL_PRELUDE = _PRELUDE.format(contract="off", more=', "no-tree-vectorize"')


def banner(name: str) -> str:
    """The first line of each exported file."""
    return f"/* Part of the model {name}, written by graphc.export_c. An export replaces it. */\n"


def _resolve(include: str, beside: Path) -> Path:
    candidates = [folder / include for folder in (beside, _RUNTIME)]
    return next(path for path in candidates if path.exists()).resolve()


def _needs_python(path: Path) -> bool:
    included = [_resolve(include, path.parent) for include in _INCLUDE.findall(path.read_text())]
    return path.name == "python.h" or any(map(_needs_python, included))


def _belongs(unit: Unit, routine: str) -> bool:
    """Whether an exported routine needs this one of the units of its library."""
    stem = unit.source.stem
    return not stem.endswith("imports") and (stem != "lapack_complex" or "complex" in routine)


class Sources:
    """Collects `files`: each unit beside the model's header, and what they include in a folder."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.files: dict[str, str] = {}
        #: Whether linking a LAPACK is "unused", "optional" or "needed".
        self.lapack = "unused"
        for path in [_HERE / "host.c", *sorted(_RUNTIME.glob("*.c"))]:
            if not _needs_python(path):
                self._add_unit(path, 0)

    def renamed(self, text: str) -> str:
        """`text` with the runtime's symbols made this model's own, so that a program can link several."""
        return re.sub(r"\b(gc|GC)_", rf"{self.name}_\g<0>", text)

    def adapted(self, text: str, beside: Path = _HERE, is_unit: bool = True) -> str:
        """`text` for its new place. The headers that it includes, from the folder `beside`, are added."""

        def include(match: re.Match[str]) -> str:
            path = _resolve(match[1], beside)
            header = f"{path.parent.name}_{path.stem}.h"
            if (key := f"{self.name}_runtime/{header}") not in self.files:
                self.files[key] = ""
                self.files[key] = self.adapted(path.read_text(), path.parent, is_unit=False)
            return f'#include "{key if is_unit else header}"'

        return _INCLUDE.sub(include, self.renamed(text))

    def _add_unit(self, path: Path, bits: int) -> None:
        prelude = _PRELUDE.format(contract="fast", more="") + f"#define GC_BITS {bits}\n\n"
        key = f"{self.name}_{path.stem}{f'_{bits}' if bits else ''}.c"
        self.files[key] = self.adapted(prelude + path.read_text(), path.parent)

    def add_routine(self, routine: str, dtype: str) -> str:
        """Adds the files of a routine, and gives its symbol."""
        units = [unit for unit in routine_units(routine, dtype) if _belongs(unit, routine)]
        if routine.startswith("lapack"):
            self.lapack = "needed" if "complex" in routine or self.lapack == "needed" else "optional"
            self._add_unit(_HERE / "lapack_table.c", int(dtype[-2:]))
        for unit in units:
            self._add_unit(unit.source, unit.bits)
        text = "".join(unit.source.read_text() for unit in units)
        is_generic = re.search(rf"\bgc_{routine}[(,]", text) and f"GC_TYPED(gc_{routine})" not in text
        return f"gc_{routine}" if is_generic else f"gc_{routine}_{dtype}"
