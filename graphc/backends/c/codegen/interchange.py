"""Loop interchange. The row loop moves inside the column loop, for a *band* of a few rows at a time.

That suits two kinds of kernel. One that sums its columns keeps the sums in registers. One that reads a
transposed array takes a square of it at a time, and transposes that in registers.
"""

import dataclasses

from graphc import ir
from graphc.backends.c.codegen.inner_loop import InnerLoop
from graphc.backends.c.codegen.stores import Accumulator, store_vector
from graphc.backends.printing.printer import Scope
from graphc.ir import Expr, polynomial
from graphc.ir.polynomial import ONE
from graphc.ir.scalar import substitute

#: The position of the loop within a band.
STEP = 98
#: The rows of a band that only reduces, and their greatest length. Long rows stream better one by one.
REDUCED_ROWS, MAX_REDUCED_WIDTH = 8, 256
#: A body of more operations hides the cost of keeping its totals in memory.
LIGHT_BODY = 12


def _slope(index: Expr, counter: Expr) -> Expr | None:
    line = None if index.has_loads else polynomial.linear_part(index, counter)
    return line and line[0]


class Interchange:
    """Prints the columns from `first` up to `last`, of `height` rows, for the kernel that `row` has."""

    def __init__(self, row: InnerLoop) -> None:
        self.row, self.printer = row, row.printer
        self.down, self.across = row.kernel.axes[-2:]
        self.transposed = [part for part in row.moving if part.op == "load" and self._is_transposed(part)]
        self.reducing = [s for s in row.stores if s.is_reduction and self.down not in s.offset.axes]
        self.max_rows = row.lanes if self.transposed else REDUCED_ROWS
        self.step = polynomial.axis(STEP, ir.index(self.max_rows))

    def _is_transposed(self, load: Expr) -> bool:
        (offset,) = load.args
        uses_both = {self.down, self.across} <= load.axes <= set(self.row.kernel.axes)
        if load.is_speculative or not uses_both or _slope(offset, self.down) is not ONE:
            return False
        return self.printer.shuffle_of(self._at(offset, self.down, self.across + self.printer.lane)) is None

    def _at(self, value: Expr, down: Expr, across: Expr) -> Expr:
        return substitute(value, {self.down: down, self.across: across})

    @property
    def pays(self) -> bool:
        """Whether the kernel may run in bands, and gains by it."""
        row = self.row
        if row.unit > 1 or any(_slope(offset, self.across) is not ONE for offset in row.offsets):
            return False
        if self.down.extent.value in (2, 3) or self.across.extent.value in (2, 3):
            return False
        only_reduces = len(self.reducing) == len(row.stores) and len(row.moving) <= LIGHT_BODY
        return bool(self.transposed) or only_reduces

    def print(self, band: Scope) -> None:
        """Appends the loops to `band`."""
        printer, across, stores = self.printer, self.across, self.row.stores
        strip = self.row.partial_scope(band)
        body = strip.inner(self.step)

        def in_body(value: Expr) -> Expr:
            return self._at(value, self.down + self.step, across + printer.lane)

        for load in self.transposed:
            body.names["vector", in_body(load)] = f"{self._transpose(strip, load)}[{self.step}]"
        totals = {store: Accumulator(printer, strip, store) for store in self.reducing}
        terms = [in_body(term) for term in self.row.terms]
        placed = {store: dataclasses.replace(store, offset=in_body(store.offset)) for store in stores}
        printer.plan_loads(terms, is_partial=True)
        for store, term in zip(stores, terms):
            if store in totals:
                totals[store].add_all(body, printer.vector(body, term))
            else:
                store_vector(printer, body, placed[store], printer.vector(body, term))
        body.close(self._steps("height"))
        for store, total in totals.items():
            total.store_parts(strip, placed[store])
        strip.close(f"for (int64_t {across} = first; {across} < last; {across} += {printer.lanes})")

    def _steps(self, count: str | None) -> str:
        return f"for (int64_t {self.step} = 0; {self.step} < {count}; {self.step}++)"

    def _transpose(self, strip: Scope, load: Expr) -> str:
        """Reads a square column by column. Returns the name of the array of its rows."""
        printer, lanes = self.printer, self.printer.lanes
        type, square = printer.type(load.dtype), printer.new_name()
        strip.home(()).lines.append(f"{type} {square}[{lanes}] = {{0}};")
        column = dataclasses.replace(strip.inner(self.step), active="height")
        values = self._at(load, self.down + printer.lane, self.across + self.step)
        printer.plan_loads([values], is_partial=True)
        column.lines.append(f"{square}[{self.step}] = {printer.vector(column, values)};")
        column.close(self._steps(strip.active))
        # Each round interleaves the first half of the vectors with the second.
        vectors, half = [f"{square}[{number}]" for number in range(lanes)], lanes // 2
        zips = [[start + lane // 2 + lane % 2 * lanes for lane in range(lanes)] for start in (0, half)]
        for _ in range(half.bit_length()):
            texts = [printer.shuffle(pair, picks) for pair in zip(vectors, vectors[half:]) for picks in zips]
            vectors = [printer.declare(strip, type, text) for text in texts]
        strip.lines += [f"{square}[{number}] = {vector};" for number, vector in enumerate(vectors)]
        return square
