"""The CUDA text of a kernel, in one of four forms: flat, tiled, by rows, or sequential."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import cast

from graphc import ir
from graphc.backends.cuda.devices.base import CudaSource
from graphc.backends.cuda.extents import evaluator, magnitudes
from graphc.backends.cuda.kernels.building import GridStore, roots_of, with_roots
from graphc.backends.cuda.kernels.dialect import CudaPrinter
from graphc.backends.cuda.kernels.teams import has_nested_folds, is_team_fold, team_folds, unnest
from graphc.backends.printing.expansion import expand
from graphc.backends.printing.printer import Scope, c_type, literal
from graphc.ir import Expr, polynomial
from graphc.ir.expr import loads_in, walk
from graphc.planner.kernel import Kernel

#: A tile of a transposed operand has this side, and a block runs so many of its lines at a time.
TILE, TILE_LINES = 32, 8
MAX_TILES = 4
#: A loop with more operations or loads than these keeps the memory busy without being unrolled.
MAX_UNROLLED_OPERATIONS, MAX_UNROLLED_LOADS = 150, 6


class KernelText:
    """The text of a kernel, and what its launch must compute.

    Its parameters are: the operands, the flag of a failed check, with `splits` room for partial results,
    the kernel's own parameters, a magic number for each of `divisors`, the size of each of `sized`, and with
    `splits` the number of partial results that this launch is to combine.
    """

    def __init__(self, kernel: Kernel, tiled: Expr | None = None) -> None:
        """With `tiled`, the loads that run along that axis, not along the last, go through shared memory."""
        stores = cast(Sequence[GridStore], kernel.stores)
        self._stores = with_roots(stores, expand(roots_of(stores)))
        self.kernel = dataclasses.replace(kernel, stores=tuple(self._stores))
        roots = roots_of(self._stores)
        self.folds = team_folds(*roots)
        #: Whether several blocks may share a row, each with a partial result.
        self.splits = bool(self.folds) and not any(s.inner for s in stores) and not has_nested_folds(*roots)
        self.is_unrolled = _is_light(roots)
        self._printer, self._top = CudaPrinter([*kernel.axes, *roots]), Scope()
        loops = [unnest(fold)[0] for fold in self.folds] + [store.inner for store in stores if store.inner]
        count = _count(kernel.axes)
        if kernel.is_sequential:
            self._top.lines.append(
                f"const index_t begin = 0, end = {self._printer.extent(self._top, count)};"
            )
            self._printer.steps(self.kernel, self._top)
        elif loops:
            self._print_rows()
        elif tiled is not None:
            count = self._print_tiles(tiled)
        else:
            self._print_flat()
        self.sized = list(map(self.kernel.operands.index, self._printer.sized))
        #: Each takes the kernel's parameters. `counts` gives the positions of its grid, then those of each
        #: loop within a row.
        self.counts = evaluator([count, *map(_count, loops)])
        self.divisors = evaluator(list(self._printer.divisors))
        self.magnitudes = magnitudes(list(self._printer.bounded))

    @functools.cached_property
    def narrow(self) -> CudaSource:
        """The kernel with indices of 32 bits."""
        return self._source(32)

    @functools.cached_property
    def wide(self) -> CudaSource:
        """The kernel with indices of 64 bits."""
        return self._source(64)

    def _source(self, bits: int) -> CudaSource:
        kernel, printer, written = self.kernel, self._printer, {store.target for store in self._stores}
        pointers = {a: f"{c_type(a.dtype)} *__restrict__ {a}" for a in kernel.operands}
        arrays = [text if a in written else f"const {text}" for a, text in pointers.items()]
        arrays.append("const int32_t *failed")
        numbers = [f"p{k}" for k in range(kernel.parameter_count)]
        numbers += [f"magic{k}" for k in printer.divisors.values()] + [f"{a}_size" for a in printer.sized]
        if self.splits:
            arrays.append("uint64_t *partials")
            numbers.append("combined")
        parameters = arrays + [f"int64_t {name}" for name in numbers]
        body = [
            f"typedef int{bits}_t index_t;",
            f"typedef uint{bits}_t count_t;",
            "if (failed && *failed) return;",
        ]
        body += [f"const index_t n{k} = p{k};" for k in range(kernel.parameter_count)]
        headers = ["device.h", "special.h"] if printer.uses_special_functions else ["device.h"]
        lines = [f'#include "{header}"' for header in headers]
        lines += ["", f"GC_GLOBAL(NAME)({', '.join(parameters)}) {{"]
        lines += [f"    {line}" for line in body + self._top.lines]
        return CudaSource.named("kernel", "\n".join([*lines, "}\n"]), len(parameters))

    def _loop(self, scope: Scope, axes: Sequence[Expr], position: str) -> Scope:
        """A block in which `axes` have the values for their row-major `position`."""
        body = scope.inner(*axes)
        self._printer.unravel(body, position, axes)
        return body

    def _print_flat(self) -> None:
        """A thread for each position, in a loop that strides by the grid."""
        axes, top = self.kernel.axes, self._top
        if not axes:
            return self._printer.stores(top, self._stores)
        body = self._loop(top, axes, "position")
        self._printer.stores(body, self._stores)
        count = self._printer.extent(top, _count(axes))
        _close(body, f"position, GC_GRID_FIRST, {count}, GC_GRID_STEP", self.is_unrolled)

    def _print_tiles(self, tiled: Expr) -> Expr:
        """A block for each tile reads along `tiled`, and writes along the last axis. Gives their count."""
        printer, top, last = self._printer, self._top, self.kernel.axes[-1]
        others = [axis for axis in self.kernel.axes[:-1] if axis is not tiled]
        down, across = (
            polynomial.axis(len(self.kernel.axes) + k, ir.maximum((axis.extent + TILE - 1) // TILE, 0))
            for k, axis in enumerate([tiled, last])
        )
        loops = [axis for axis in [*others, down, across] if axis.op == "axis"]
        tile = self._loop(top, loops, "tile")
        is_inside = " && ".join(f"{axis} < {printer.extent(top, axis.extent)}" for axis in (tiled, last))

        def line_loop(fast: Expr, body: Scope) -> None:
            lines = tile.inner()
            for axis, corner in (tiled, down), (last, across):
                lines.lines.append(
                    f"const index_t {axis} = {corner} * {TILE} + {'threadIdx.x' if axis is fast else 'line'};"
                )
            body.close(f"if ({is_inside})", lines)
            lines.lines.insert(0, f"const unsigned line = threadIdx.y + turn * {TILE_LINES};")
            tile.lines.append("__syncthreads();")
            lines.close(f"GC_UNROLL for (unsigned turn = 0; turn < {TILE // TILE_LINES}; turn++)")

        reading, writing = tile.inner(tiled, last), tile.inner(tiled, last)
        for number, load in enumerate(transposed_loads(self.kernel)[tiled][:MAX_TILES]):
            # The spare column puts the elements of a column into different banks.
            top.lines.append(f"__shared__ {c_type(load.dtype)} tile{number}[{TILE}][{TILE + 1}];")
            reading.lines.append(f"tile{number}[line][threadIdx.x] = {printer.scalar(reading, load)};")
            writing.names[load] = printer.declare(
                writing, c_type(load.dtype), f"tile{number}[threadIdx.x][line]"
            )
        printer.stores(writing, self._stores)
        line_loop(tiled, reading)
        line_loop(last, writing)
        _close(tile, f"tile, blockIdx.x, {printer.extent(top, _count(loops))}, gridDim.x")
        return _count(loops)

    def _print_rows(self) -> None:
        """A team for each row. One beyond the last row repeats that, since barriers need all threads."""
        printer, top, axes = self._printer, self._top, self.kernel.axes
        top.lines.append("__shared__ uint64_t team_memory[GC_MAX_THREADS];")
        top.lines.append(f"const index_t rows = {printer.extent(top, _count(axes))};")
        top.lines.append("const count_t teams = blockDim.x * blockDim.z;")
        # It has no parent, so that no fold is hoisted out of it.
        row = Scope(bound=frozenset(axes))
        row.lines.append("const index_t own_row = first_row + threadIdx.z * blockDim.x + threadIdx.x;")
        row.lines.append("const bool exists = own_row < rows;")
        row.lines.append("const index_t row = exists ? own_row : rows - 1;")
        printer.unravel(row, "row", axes)
        for number, fold in enumerate(self.folds):
            row.names[fold] = self._print_fold(row, fold, number)
        if self.splits:
            row.lines.append("if (gridDim.y > 1) continue;")
        for inner in dict.fromkeys(store.inner for store in self._stores):
            stores = [store for store in self._stores if store.inner == inner]
            body = self._loop(row, inner, "position")
            printer.stores(body, stores)
            if inner:
                count = f"exists ? {printer.extent(row, _count(inner))} : 0"
                _close(body, f"position, threadIdx.y, {count}, blockDim.y", _is_light(roots_of(stores)))
            else:
                body.close("if (exists && threadIdx.y == 0)")
        row.parent = top
        _close(row, "first_row, blockIdx.x * teams, rows, gridDim.x * teams")

    def _print_fold(self, row: Scope, fold: Expr, number: int) -> str:
        printer, (counters, term) = self._printer, unnest(fold)
        type, combine = c_type(fold.dtype), functools.partial(printer.combine, fold.combiner, fold.dtype)
        total = printer.declare(row, type, literal(ir.identity_of(fold.combiner, fold.dtype)), "")
        body = self._loop(row, counters, "position")
        body.lines.append(f"{total} = {combine(total, printer.scalar(body, term))};")
        count = ("combined ? 0 : " if self.splits else "") + printer.extent(row, _count(counters))
        first, step = "blockIdx.y * blockDim.y + threadIdx.y", "gridDim.y * blockDim.y"
        _close(body, f"position, {first}, {count}, {step}", _is_light([term]))

        def partial(piece: str) -> str:
            return f"*({type} *)&partials[((int64_t){piece} * {len(self.folds)} + {number}) * rows + row]"

        if self.splits:
            pieces = row.inner()
            pieces.lines.append(
                f"{total} = {combine(total, printer.declare(pieces, type, partial('piece')))};"
            )
            _close(pieces, "piece, threadIdx.y, combined, blockDim.y")
        row.lines.append(f"GC_TEAM_REDUCE({type}, {total}, {combine(total, 'other')})")
        if self.splits:
            row.lines.append(
                f"if (gridDim.y > 1 && exists && threadIdx.y == 0) {partial('blockIdx.y')} = {total};"
            )
        return total


def transposed_loads(kernel: Kernel) -> dict[Expr, list[Expr]]:
    """The loads whose neighbouring elements lie along another axis than the last, by that axis."""
    found: dict[Expr, list[Expr]] = {}
    for load in loads_in([store.value for store in kernel.stores]) if len(kernel.axes) > 1 else ():
        (offset,) = load.args
        if load.is_speculative or offset.has_loads or not load.axes <= set(kernel.axes):
            continue
        slopes = [
            (polynomial.linear_part(offset, axis) or [polynomial.ZERO])[0].value for axis in kernel.axes
        ]
        if 1 in slopes[:-1] and (slopes[-1] is None or abs(slopes[-1]) >= TILE // 2):
            found.setdefault(kernel.axes[slopes.index(1)], []).append(load)
    return found


def _count(axes: Sequence[Expr]) -> Expr:
    return ir.product(ir.maximum(axis.extent, 0) for axis in axes)


def _is_light(roots: Sequence[Expr]) -> bool:
    parts = walk(roots, lambda part: not part.axes or is_team_fold(part))
    loads = sum(part.op == "load" for part in parts)
    is_straight = not any(
        part.op == "fold" or (part.op in ("call", "rarely") and "float16" not in part.name) for part in parts
    )
    return is_straight and 0 < loads <= MAX_UNROLLED_LOADS and len(parts) <= MAX_UNROLLED_OPERATIONS


def _close(body: Scope, header: str, is_unrolled: bool = False) -> None:
    """Appends `body` to its parent, as a loop of device.h."""
    assert body.parent is not None
    body.close(f"{'GC_FOR_4' if is_unrolled else 'GC_FOR'}({header},")
    body.parent.lines[-1] += ")"
