"""The printer's dialect for CUDA: narrow indices, cheap division, and integers that wrap."""

from collections.abc import Sequence

import numpy as np

from graphc.backends.cuda.kernels.building import GridStore
from graphc.backends.printing.printer import Printer, Scope, as_value, c_type
from graphc.ir import INDEX, Array, Expr
from graphc.ir.builder import is_extent
from graphc.ir.expr import walk
from graphc.ir.polynomial import TRUE

_BOUNDED = {"const", "symbol", "axis", "sum", "product", "floordiv", "min", "max", "select"}
#: The dtypes that `atomicAdd` takes, and the one in which it takes each.
_ATOMIC_SUMS = {dtype: dtype for dtype in ("float32", "float64", "int32", "uint32", "uint64")} | {
    "int64": "uint64"
}


class CudaPrinter(Printer):
    """Prints the kernel whose expressions are `roots`, and notes what that needs from its caller."""

    def __init__(self, roots: Sequence[Expr]) -> None:
        super().__init__()
        #: The indices whose size the parameters bound. They have the type `index_t`, and all others 64 bits.
        self.bounded: dict[Expr, None] = {}
        #: The extents for which the kernel gets a magic number, and the arrays for which it gets a size.
        self.divisors: dict[Expr, int] = {}
        self.sized: dict[Array, None] = {}
        self.admit(*roots)

    def admit(self, *roots: Expr) -> None:
        """Makes expressions known, before they are printed."""
        for part in walk(roots, self.bounded.__contains__):
            indices = [arg for arg in part.args if arg.dtype == INDEX]
            if part.dtype == INDEX and part.op in _BOUNDED and all(arg in self.bounded for arg in indices):
                self.bounded[part] = None

    def extent(self, scope: Scope, value: Expr) -> str:
        """The name of an extent that the kernel's own expressions need not hold."""
        self.admit(value)
        return self.scalar(scope, value)

    def type_of(self, value: Expr) -> str:
        return "index_t" if value in self.bounded else super().type_of(value)

    def unravel(self, scope: Scope, position: str, axes: Sequence[Expr]) -> None:
        """Declares the counters `axes`, from their row-major `position`."""
        for axis in axes[:0:-1]:
            extent = self.extent(scope, axis.extent)
            outer = self.declare(scope, "index_t", self._quotient(position, extent, axis.extent))
            scope.lines.append(f"const index_t {axis} = {position} - {outer} * {extent};")
            position = outer
        scope.lines += [f"const index_t {axis} = {position};" for axis in axes[:1] if repr(axis) != position]

    def _quotient(self, a: str, b: str, divisor: Expr) -> str:
        """For an `a` of 0 or more."""
        if divisor.op == "const":
            return f"(index_t)((count_t){a} / {max(divisor.value, 1)})"
        return f"GC_DIVIDE({a}, {b}, magic{self.divisors.setdefault(divisor, len(self.divisors))})"

    def _division(self, value: Expr, a: str, b: str) -> str:
        dividend, divisor = value.args
        is_shift = divisor.op == "const" and value.dtype == INDEX and divisor.value.bit_count() == 1
        if is_shift or value not in self.bounded or not is_extent(divisor) or divisor.bounds[0] < 0:
            return super()._division(value, a, b)
        if dividend.bounds[0] >= 0:
            return self._quotient(a, b, divisor)
        return f"{a} < 0 ? ~{self._quotient(f'~{a}', b, divisor)} : {self._quotient(a, b, divisor)}"

    def _load(self, load: Expr, offset: str) -> str:
        array, is_speculative = load.array, load.is_speculative
        element = as_value(f"{array}[{offset}]", load.dtype)
        if not is_speculative:
            return element
        self.sized[array] = None
        unsigned = "count_t" if load.args[0] in self.bounded else "uint64_t"
        return f"({unsigned}){offset} < (count_t){array}_size ? {element} : 0"

    def render(self, value: Expr, args: Sequence[str]) -> str:
        if value.op in ("sum", "product") and value not in self.bounded:
            args = [f"(int64_t){arg}" for arg in args]
        elif value.op in ("add", "sub", "mul", "neg", "shl"):
            args = [_wrapping(value.dtype, arg) for arg in args]
        return super().render(value, args)

    def combine(self, combiner: str, dtype: str, a: str, b: str) -> str:
        if combiner in ("add", "mul"):
            a, b = _wrapping(dtype, a), _wrapping(dtype, b)
        return super().combine(combiner, dtype, a, b)

    def call(self, name: str, dtype: str, args: Sequence[str]) -> str:
        return super().call(name, dtype, args).removeprefix("__builtin_")

    def stores(self, scope: Scope, stores: Sequence[GridStore]) -> None:
        """Appends the stores. All their loads come first, so that those are under way together."""
        values = {store: self.scalar(scope, store.value) for store in stores}
        pending = list(stores)
        while pending:
            store = pending.pop(0)
            place = f"{store.target}[{self.scalar(scope, store.offset)}]"
            if neighbour := next((other for other in pending if _are_pair(store, other)), None):
                pending.remove(neighbour)
                both = values[store], values[neighbour], self.scalar(scope, neighbour.condition)
                text = f"GC_STORE_PAIR({c_type(store.target.dtype)}, &{place}, {', '.join(both)})"
            else:
                text = self._statement(store, place, values[store])
            scope.lines.append(
                text if store.condition is TRUE else f"if ({self.scalar(scope, store.condition)}) {text}"
            )

    def _statement(self, store: GridStore, place: str, value: str) -> str:
        dtype = store.target.dtype
        if store.combiner is None:
            return f"{place} = {value};"
        if not store.is_atomic:
            return f"{place} = {self.combine(store.combiner, dtype, place, value)};"
        if store.combiner == "add" and dtype in _ATOMIC_SUMS:
            type = c_type(_ATOMIC_SUMS[dtype])
            return f"atomicAdd(({type} *)&{place}, ({type}){value});"
        bits = 8 * np.dtype(dtype).itemsize
        combined = self.combine(store.combiner, dtype, "old", value)
        return f"GC_ATOMIC({c_type(dtype)}, uint{bits}_t, uint{max(bits, 32)}_t, &{place}, {combined})"


def _wrapping(dtype: str, text: str) -> str:
    """An operand in a type whose overflow is defined. NVRTC has no option that defines it for all."""
    if dtype in ("int8", "int16", "uint16", "int32", "int64"):
        return f"({'uint64_t' if dtype == 'int64' else 'uint32_t'}){text}"
    return text


def _are_pair(first: GridStore, second: GridStore) -> bool:
    """Whether these are neighbouring phases of one store. The second exists only where the first does."""
    is_plain = first.combiner is None and second.combiner is None and bool(first.offset.axes)
    return is_plain and first.target == second.target and (second.offset - first.offset).value == 1
