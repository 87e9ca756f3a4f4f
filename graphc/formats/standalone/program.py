"""An encoded program and its weights as C."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphc.backends.c.bytecode.encoded import Encoded, KernelSource, translation_unit
from graphc.backends.c.bytecode.messages import messages_of
from graphc.backends.c.toolchain.compiler import FOLDER
from graphc.formats.standalone.sources import Sources

#: A kernel is printed for one size of vectors, so there is a set for each, of which the compiler takes one.
VECTOR_WIDTHS = (16, 32, 64)
STEPS_FOR_THE_TARGET = """\
#if defined(__AVX512VL__) && defined(__AVX512DQ__)
#include "{name}_runtime/steps64.h"
#elif defined(__AVX2__)
#include "{name}_runtime/steps32.h"
#else
#include "{name}_runtime/steps16.h"
#endif
"""
_BYTES_IN_A_LINE = 96
#: A compiler reads a string many times faster than a list of numbers. A ? could start a trigraph.
_ESCAPES = {b: f"\\{b:03o}" for b in range(256) if not 32 <= b < 127 or chr(b) in '"\\?'}


def c_string(data: bytes) -> str:
    """A literal of any bytes."""
    return f'"{data.decode("latin-1").translate(_ESCAPES)}"'


def initializer(items: Iterable[Any]) -> str:
    """The braces of an array. C has no empty one, so that gets a 0."""
    text = textwrap.fill(
        ", ".join(map(str, items)) or "0", 110, initial_indent="    ", subsequent_indent="    "
    )
    return f"{{\n{text}\n}}"


def weights(sources: Sources, values: Sequence[np.ndarray]) -> Iterator[str]:
    """The file that defines the cells, in parts."""
    yield sources.adapted('#include "host.h"\n')
    yield '\n#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__\n#error "The weights are little-endian."\n#endif\n'
    for number, value in enumerate(values):
        data = np.asarray(value, value.dtype.newbyteorder("<")).tobytes()
        yield f"\nstatic int64_t shape{number}[] = {{{', '.join(map(str, value.shape)) or 0}}};\n"
        yield f"static _Alignas(64) const char data{number}[] = /* {value.dtype.name} */"
        for start in range(0, len(data) or 1, _BYTES_IN_A_LINE):
            yield "\n" + c_string(data[start : start + _BYTES_IN_A_LINE])
        yield ";\n"
    cells = "".join(f"    {{(void *)data{number}, shape{number}}},\n" for number in range(len(values)))
    yield sources.renamed(f"\ngc_tensor gc_cells[] = {{\n{cells}    {{0}},\n}};\n")


def steps(sources: Sources, encoded: Encoded, routines: Mapping[Any, str]) -> str:
    """The header that defines the kernels, `functions`, `words` and `messages`."""
    names = [routines.get(key) or f"kernel{number}" for number, key in enumerate(encoded.functions)]
    kernels = [(name, key) for name, key in zip(names, encoded.functions) if isinstance(key, KernelSource)]
    # The host needs no dtype, only to know that there is one.
    words = [
        1 if isinstance(word, str) else "INT64_MIN" if word == -(2**63) else word for word in encoded.words
    ]
    parts = [
        translation_unit(kernels).replace("\nGC_KERNEL(", "\nstatic GC_KERNEL("),
        "".join(f"int {symbol}(void *const *, const int64_t *);\n" for symbol in routines.values()),
        f"static void *const functions[] = {initializer(names)};\n",
        f"static const int64_t words[] = {initializer(words)};\n",
        "static const gc_message messages[] = {\n",
    ]
    text = sources.adapted("\n".join(parts), FOLDER / "include", is_unit=False)
    rows = [f"    {{{row.failure}, {row.code}, {c_string(row.text)}}},\n" for row in messages_of(encoded)]
    return text + "".join(rows) + "    {0},\n};\n"
