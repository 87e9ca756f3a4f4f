"""The C function of a kernel, and the file around several."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from graphc.backends.c.rows import Row
from graphc.backends.c.vectors import declaration
from graphc.backends.expansion import expand
from graphc.backends.kernel import Kernel
from graphc.backends.printer import Scope, c_type


@dataclass(frozen=True)
class Source:
    """A kernel's body, and what must be declared before it."""

    body: str
    vector_types: frozenset[tuple[str, int]]
    uses_special_functions: bool


def translation_unit(sources: Iterable[tuple[str, Source]]) -> str:
    """A C file that defines each source under its name."""
    sources = list(sources)
    types = {pair for _, source in sources for pair in source.vector_types}
    types |= {(f"int{dtype[-2:]}", lanes) for dtype, lanes in types if dtype.startswith("float")}
    lines = ['#include "kernel.h"', *['#include "vectors.h"'] * bool(types)]
    lines += ['#include "special.h"'] * any(source.uses_special_functions for _, source in sources)
    lines += ['#include "float16.h"'] * any("_float16" in source.body for _, source in sources)
    # Floating types build on the integer ones.
    lines += [declaration(*pair) for pair in sorted(types, key=lambda pair: (pair[0][0] == "f", pair))]
    lines += [f"\nGC_KERNEL({name}) {{\n{source.body}}}" for name, source in sources]
    return "\n".join(lines) + "\n"


@functools.lru_cache(maxsize=512)
def kernel_source(kernel: Kernel, vector_bytes: int) -> Source:
    """The C for `kernel`, on a machine whose vectors have `vector_bytes` bytes."""
    values = expand([part for store in kernel.stores for part in (store.offset, store.value)])
    parts = zip(kernel.stores, values[::2], values[1::2])
    stores = [dataclasses.replace(store, offset=offset, value=value) for store, offset, value in parts]
    kernel = dataclasses.replace(kernel, stores=tuple(stores))
    row, top = Row(kernel, vector_bytes), _preamble(kernel)
    if kernel.is_sequential:
        row.printer.steps(kernel, top)
    elif kernel.axes:
        _print_rows(kernel, row, top)
    else:
        for store in kernel.stores:
            row.printer.store(top, store, row.printer.scalar(top, store.value))
    body = "".join(f"    {line}\n" for line in top.lines)
    return Source(body, frozenset(row.printer.types), row.printer.uses_special_functions)


def _preamble(kernel: Kernel) -> Scope:
    """The outermost block of a kernel, which names its arrays and parameters."""
    top, written = Scope(), {store.target for store in kernel.stores}
    for array in kernel.operands:
        role = "OUTPUT" if array in written else "INPUT"
        top.lines.append(f"GC_{role}({c_type(array.dtype)}, {array}, {array.number});")
    top.lines += [f"const int64_t n{k} = parameters[{k}];" for k in range(kernel.parameter_count)]
    return top


def _print_rows(kernel: Kernel, row: Row, top: Scope) -> None:
    """Walks the range `begin` to `end` row by row: a row is one run of the innermost loop."""
    *outer, inner = kernel.axes
    if not outer:
        top.lines.append("const int64_t first = begin, last = end;")
        return row.print(top)
    extent = {axis: row.printer.scalar(top, axis.args[0]) for axis in kernel.axes}
    width = extent[inner]
    top.lines.append(f"int64_t first = begin % {width}, {outer[-1]} = begin / {width};")
    for above, below in reversed(list(itertools.pairwise(outer))):
        top.lines += [f"int64_t {above} = {below} / {extent[below]};", f"{below} %= {extent[below]};"]
    body = top.inner(*outer)
    body.lines.append(f"const int64_t last = first + left < {width} ? first + left : {width};")
    row.print(body)
    carry = f"++{outer[0]};"
    for axis in outer[1:]:
        carry = f"if (++{axis} == {extent[axis]}) {{ {axis} = 0; {carry} }}"
    body.lines += ["left -= last - first, first = 0;", carry]
    body.close("for (int64_t left = end - begin; left > 0;)")
