"""The C function of a kernel."""

import dataclasses
import functools
import itertools

from graphc.backends.c.bytecode.encoded import KernelSource
from graphc.backends.c.codegen.inner_loop import InnerLoop
from graphc.backends.c.codegen.interchange import MAX_REDUCED_WIDTH, Interchange
from graphc.backends.c.codegen.packing import pack_calls
from graphc.backends.c.codegen.vectors import declaration
from graphc.backends.printing.expansion import expand
from graphc.backends.printing.printer import Scope, c_type
from graphc.planner.kernel import Kernel


@functools.lru_cache(maxsize=512)
def kernel_source(kernel: Kernel, vector_bytes: int) -> KernelSource:
    """The C for `kernel`, on a machine whose vectors have `vector_bytes` bytes."""
    values = [part for store in kernel.stores for part in (store.offset, store.value)]
    values = expand(pack_calls(values, vector_bytes) if kernel.is_sequential else values)
    parts = zip(kernel.stores, values[::2], values[1::2])
    stores = [dataclasses.replace(store, offset=offset, value=value) for store, offset, value in parts]
    kernel = dataclasses.replace(kernel, stores=tuple(stores))
    row, top = InnerLoop(kernel, vector_bytes), _preamble(kernel)
    if kernel.is_sequential:
        row.printer.steps(kernel, top)
    elif kernel.axes:
        _print_loops(row, top)
    else:
        for store in kernel.stores:
            row.printer.store(top, store, row.printer.scalar(top, store.value))
    body = "".join(f"    {line}\n" for line in top.lines)
    # Floating types build on the integer ones.
    types = {(f"int{dtype[-2:]}", lanes) for dtype, lanes in row.printer.types if dtype.startswith("float")}
    declarations = [
        (int(dtype[0] == "f"), declaration(dtype, n)) for dtype, n in [*types, *row.printer.types]
    ]
    return KernelSource(body, frozenset(declarations), row.printer.uses_special_functions)


def _preamble(kernel: Kernel) -> Scope:
    """The outermost block of a kernel, which names its arrays and parameters."""
    top, written = Scope(), {store.target for store in kernel.stores}
    for array in kernel.operands:
        role = "OUTPUT" if array in written else "INPUT"
        top.lines.append(f"GC_{role}({c_type(array.dtype)}, {array}, {array.number});")
    top.lines += [f"const int64_t n{k} = parameters[{k}];" for k in range(kernel.parameter_count)]
    return top


def _print_loops(row: InnerLoop, top: Scope) -> None:
    *outer, inner = row.kernel.axes
    if any(axis.extent.value == 0 for axis in row.kernel.axes):
        return
    if not outer:
        top.lines.append("const int64_t first = begin, last = end;")
        row.print(top)
    elif not (band := Interchange(row)).pays:
        _print_rows(row, top)
    elif band.transposed:
        _print_rows(row, top, band)
    else:
        short, long = top.inner(), top.inner()
        width = row.printer.scalar(top, inner.extent)
        _print_rows(row, short, band)
        _print_rows(row, long)
        short.close(f"if ({width} <= {MAX_REDUCED_WIDTH})")
        long.close("else")


def _print_rows(row: InnerLoop, top: Scope, band: Interchange | None = None) -> None:
    """Walks the range `begin` to `end` by rows, which are runs of the innermost loop, or by bands."""
    *outer, inner = row.kernel.axes
    extent = {axis: row.printer.scalar(top, axis.extent) for axis in row.kernel.axes}
    width = extent[inner]
    first, last = (
        ("0", width) if row.kernel.has_whole_rows else (f"begin % {width}", f"GC_LESSER(left, {width})")
    )
    top.lines.append(f"int64_t first = {first}, {outer[-1]} = begin / {width};")
    for above, below in reversed(list(itertools.pairwise(outer))):
        top.lines += [f"int64_t {above} = {below} / {extent[below]};", f"{below} %= {extent[below]};"]
    body = top.inner(*outer)
    body.lines.append(f"const int64_t last = {last};")
    if band:
        rows = f"GC_LESSER({extent[band.down]} - {band.down}, {band.max_rows})"
        body.lines.append(f"const int64_t height = gc_band_height({rows}, first, left, {width});")
        band.print(body)
        body.lines.append(f"{band.down} += height - 1, left -= (height - 1) * {width};")
    else:
        row.print(body)
    carry = f"++{outer[0]};"
    for axis in outer[1:]:
        carry = f"if (++{axis} == {extent[axis]}) {{ {axis} = 0; {carry} }}"
    body.lines.append(carry)
    body.close(f"for (int64_t left = first + end - begin; left > 0; left -= {width}, first = 0)")
