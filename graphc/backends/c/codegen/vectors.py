"""Prints expressions as statements on vectors, in the vector extension of GCC and Clang.

The innermost loop's counter is replaced by a vector's start plus `lane`. What depends on `lane` is a vector.
A condition is a mask of integers as wide as the kernel's widest element.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from graphc import ir
from graphc.backends.c.codegen.lanes import LanePattern, lane_pattern
from graphc.backends.c.codegen.packing import LANE_OF, PACKED
from graphc.backends.printing.expansion import expand
from graphc.backends.printing.printer import INFIX, Printer, Scope, c_type
from graphc.ir import INDEX, Array, Expr, polynomial
from graphc.ir.expr import load, loads_in, walk
from graphc.planner.float16 import CONVERSIONS
from graphc.planner.kernel import MAX_UNROLLED_EXTENT

#: The position of the loop over a vector's lanes.
LANE = 99
#: So many operations on vectors are jumped over where they are not needed.
WORTH_A_BRANCH = 5
_FLOAT_HELPERS = ("fma", "sqrt", "floor", "ceil", "trunc", "rint")


def item_size(dtype: str) -> int:
    """The bytes of one element."""
    return 8 if dtype == INDEX else np.dtype(dtype).itemsize


class VectorPrinter(Printer):
    """Prints for vectors of `lanes` elements, of which the widest have `width` bytes."""

    def __init__(self, lanes: int, width: int) -> None:
        super().__init__()
        self.lanes, self.lane = lanes, polynomial.axis(LANE, ir.index(lanes))
        self.mask_dtype = f"int{8 * width}"
        #: The dtype and the lanes of each vector type that is used.
        self.types: set[tuple[str, int]] = set()
        self._windows: dict[tuple[Array, Expr], tuple[Expr, int]] = {}

    def type(self, dtype: str) -> str:
        """The name of the vector type for values of `dtype`."""
        dtype = {"bool": self.mask_dtype, INDEX: "int64"}.get(dtype, dtype)
        self.types.add((dtype, self.lanes))
        return vector_type(dtype, self.lanes)

    def half_type(self) -> str:
        """The name of the vector type of float64 that has half the lanes."""
        self.types.add(("float64", self.lanes // 2))
        return vector_type("float64", self.lanes // 2)

    def constants(self, dtype: str, values: Sequence[int]) -> str:
        """A vector literal."""
        return f"({self.type(dtype)}){{{', '.join(map(str, values))}}}"

    def shuffle(self, vectors: Sequence[str], picks: Sequence[int]) -> str:
        """The text that picks lanes from some vectors laid end to end."""
        if len(vectors) > 2:
            lanes, last = len(picks), len(picks) * (len(vectors) - 1)
            earlier = self.shuffle(vectors[:-1], [pick if pick < last else 0 for pick in picks])
            vectors = [earlier, vectors[-1]]
            picks = [lane if pick < last else pick - last + lanes for lane, pick in enumerate(picks)]
        return f"GC_SHUFFLE({vectors[0]}, {vectors[-1]}, {', '.join(map(str, picks))})"

    def define(self, scope: Scope, value: Expr, args: Sequence[str]) -> str:
        name = value.name if value.op == "call" else ""
        if name.startswith(LANE_OF):
            return f"{args[0]}[{name.removeprefix(LANE_OF)}]"
        if not name.startswith(PACKED):
            return super().define(scope, value, args)
        # The spare lanes repeat the first, so that they take no slow path of their own.
        listed = ", ".join([*args, *[args[0]] * (self.lanes - len(args))])
        operand = load(Array([self.lanes], value.dtype), [self.lane + sum(value.axes, polynomial.ZERO)])
        scope.names["vector", operand] = self.declare(scope, self.type(value.dtype), f"{{{listed}}}")
        return self.vector(scope, expand([ir.call(name.removeprefix(PACKED), operand)])[0])

    def vector(self, scope: Scope, value: Expr) -> str:
        """The name of the vector that holds `value` in `scope`."""
        pending = [value]
        while pending:
            part = pending[-1]
            if scope.find(("vector", part)):
                pending.pop()
            elif missing := [arg for arg in self._operands(part) if not scope.find(("vector", arg))]:
                pending += reversed(missing)
            else:
                home = scope.home(part.axes - {self.lane})
                home.names["vector", part] = self._compute(home, part)
        return scope.find(("vector", value)) or ""

    def _operands(self, value: Expr) -> Sequence[Expr]:
        """The arguments that must be vectors already. Indices are worked out where they are used."""
        if self.lane not in value.axes or value.op == "fold" or value.dtype == INDEX:
            return ()
        if self._is_skippable(value):
            return value.args[2:]
        return [arg for arg in value.args if arg.dtype != INDEX]

    def _is_skippable(self, value: Expr) -> bool:
        """Whether `value` guards much work by a position that all lanes share, as a window's rows do."""
        if value.op != "select" or value.args[2].op != "const" or value.args[0].has_loads:
            return False
        if self.lane in value.args[0].axes or not value.args[0].axes or self.lane not in value.axes:
            return False
        work = walk(value.args[1:2], lambda part: self.lane not in part.axes or part.dtype == INDEX)
        return len(work) >= WORTH_A_BRANCH

    def _branch(self, scope: Scope, select: Expr) -> str:
        condition, if_true, if_false = select.args
        result = self.declare(scope, self.type(select.dtype), self.vector(scope, if_false), "")
        # It stands beside `scope`, not in it, so that its work is not hoisted out of it.
        taken = dataclasses.replace(scope, lines=[], names=dict(scope.names))
        header = f"if ({self.scalar(scope, condition)})"
        taken.lines.append(f"{result} = {self.vector(taken, if_true)};")
        taken.close(header, scope)
        return result

    def _compute(self, scope: Scope, value: Expr) -> str:
        type = self.type(value.dtype)
        if self.lane not in value.axes:
            shared = self.scalar(scope, value)
            return self.declare(scope, type, f"{type}_of({_lane_value(shared, value.dtype)})")
        if value.op == "fold":
            return self._vector_fold(scope, value)
        if self._is_skippable(value):
            return self._branch(scope, value)
        if value.op == "load":
            text = self._vector_load(scope, value)
        elif value.dtype == INDEX or value.args[0].dtype == INDEX:
            text = self._from_index(scope, value)
        else:
            args = [scope.find(("vector", arg)) or "" for arg in value.args]
            if value.op == "rarely":
                return self._rarely(scope, value, args)
            text = self._operation(value, args)
            if text is None:
                return self._by_lane(scope, value, args)
        if text is None:
            return self._by_lane(scope, value, None)
        return text if text.isidentifier() else self.declare(scope, type, text)

    def lane_loop(self, scope: Scope) -> tuple[Scope, str]:
        """A block that runs for each lane that counts, and its header."""
        # Outside the innermost loop, a vector serves full and partial iterations alike.
        limit = scope.active or self.lanes
        header = f"for (int64_t {self.lane} = 0; {self.lane} < {limit}; {self.lane}++)"
        return scope.inner(self.lane), header if scope.active else f"GC_UNROLLED {header}"

    def _by_lane(self, scope: Scope, value: Expr, args: Sequence[str] | None) -> str:
        """What has no vector form: from its arguments' lanes, or without `args` wholly in scalars."""
        result = self.declare(scope, self.type(value.dtype), "{0}", "")
        body, header = self.lane_loop(scope)
        text = (
            self.scalar(body, value)
            if args is None
            else self.render(value, [f"{a}[{self.lane}]" for a in args])
        )
        body.lines.append(f"{result}[{self.lane}] = {_lane_value(text, value.dtype)};")
        body.close(header)
        return result

    def _rarely(self, scope: Scope, value: Expr, args: Sequence[str]) -> str:
        condition, usual, *operands = args
        result = self.declare(scope, self.type(value.dtype), usual, "")
        text = self.call(value.name, value.dtype, [f"{operand}[l]" for operand in operands])
        scope.lines.append(f"if (__builtin_expect({self.type('bool')}_any({condition}), 0))")
        scope.lines.append(f"    for (int l = 0; l < {scope.active or self.lanes}; l++)")
        scope.lines.append(f"        if ({condition}[l]) {result}[l] = {text};")
        return result

    def _vector_fold(self, scope: Scope, fold: Expr) -> str:
        counter, term = fold.args
        total = self.declare(
            scope, self.type(fold.dtype), self.vector(scope, ir.identity_of(fold.combiner, fold.dtype)), ""
        )
        body = scope.inner(counter)
        body.lines.append(
            f"{total} = {self.combine_vectors(fold.combiner, fold.dtype, total, self.vector(body, term))};"
        )
        body.close(self.counting(scope, counter))
        return total

    def combine_vectors(self, combiner: str, dtype: str, a: str, b: str) -> str:
        """The text for "add", "mul", "max" or "min" of two vectors."""
        if dtype == "bool" or combiner in INFIX:
            return self.combine(combiner, dtype, a, b)
        return f"{self.type(dtype)}_{combiner}({a}, {b})"

    def convert(self, text: str, source: str, dtype: str) -> str:
        """The text that converts a vector. gcc needs integers to change their size in steps of two."""
        size, wanted = item_size(source), item_size(dtype)
        while size not in (wanted // 2, wanted, wanted * 2) and not source.startswith("float"):
            size = size * 2 if size < wanted else size // 2
            text = f"__builtin_convertvector({text}, {self.type(f'int{8 * size}')})"
        return f"__builtin_convertvector({text}, {self.type(dtype)})"

    def as_mask(self, comparison: str, dtype: str) -> str:
        """The result of comparing vectors of `dtype`, as a mask."""
        if item_size(dtype) == item_size(self.mask_dtype):
            return f"({self.type('bool')})({comparison})"
        return self.convert(comparison, f"int{8 * item_size(dtype)}", self.mask_dtype)

    def blend(self, mask: str, dtype: str, if_true: str, if_false: str) -> str:
        """The text that chooses between two vectors, lane by lane."""
        bits = self.mask_dtype if dtype == "bool" else f"int{8 * item_size(dtype)}"
        mask = mask if bits == self.mask_dtype else self.convert(mask, self.mask_dtype, bits)
        return f"GC_BLEND({self.type(dtype)}, {self.type(bits)}, {mask}, {if_true}, {if_false})"

    def _operation(self, value: Expr, args: Sequence[str]) -> str | None:
        type, source = self.type(value.dtype), value.args[-1].dtype
        match value.op:
            case "lt" | "le" | "eq" | "ne":
                return self.as_mask(f"{args[0]} {INFIX[value.op]} {args[1]}", source)
            case "select":
                return self.blend(args[0], value.dtype, args[1], args[2])
            case "cast" if source == "bool":
                return self.convert(f"-{args[0]}", self.mask_dtype, value.dtype)
            case "cast":
                return self.convert(args[0], source, value.dtype)
            case "call" if value.name in CONVERSIONS:
                return f"gc_{value.name}_x{self.lanes}({args[0]})"
            case "bitcast":
                return f"({type}){args[0]}"
            case "neg" | "not":
                return ("-" if value.op == "neg" else "~") + args[0]
            case "max" | "min":
                return self._extreme(value, args)
            case "shl" | "shr" if value.args[1].op == "const":
                return f"{args[0]} {INFIX[value.op]} {value.args[1].value}"
            case op if op in INFIX:
                return f"{args[0]} {INFIX[op]} {args[1]}"
            case op if op in _FLOAT_HELPERS or op == "mulhi":
                return f"{type}_{op}({', '.join(args)})"
        return None

    def _extreme(self, value: Expr, args: Sequence[str]) -> str:
        # Beside a number that is no NaN, one instruction does it: that gives its second operand for a NaN.
        for known, names in zip(value.args, (args, args[::-1])):
            if value.dtype.startswith("float") and known.op == "const" and known.value == known.value:
                return f"{self.type(value.dtype)}_{value.op}_or_second({', '.join(names)})"
        return self.combine_vectors(value.op, value.dtype, *args)

    def _from_index(self, scope: Scope, value: Expr) -> str | None:
        """An index as a vector: compared with 0, or converted to a number."""
        found = lane_pattern(value if value.dtype == INDEX else value.args[0], self.lane)
        if found is None:
            return None
        if value.op == "nonnegative":
            least = ir.minimum(ir.maximum(-found.shared, found.least), found.greatest + 1)
            bound = f"{self.type(self.mask_dtype)}_of({self.scalar(scope, least)})"
            return self.as_mask(f"{self._steps(scope, found, self.mask_dtype)} >= {bound}", self.mask_dtype)
        dtype = "int64" if value.dtype.startswith("float") else value.dtype
        total = (
            f"{self.type(dtype)}_of({self.scalar(scope, found.shared)}) + {self._steps(scope, found, dtype)}"
        )
        return total if dtype == value.dtype else self.convert(total, dtype, value.dtype)

    def _steps(self, scope: Scope, pattern: LanePattern, dtype: str) -> str:
        """The vector of a pattern's constants."""
        rows = np.array(pattern.by_phase).astype("int64" if dtype == INDEX else dtype).tolist()
        if len(rows) == 1:
            return self.constants(dtype, rows[0])
        phase, table = self.scalar(scope, pattern.phase), self.new_name()
        listed = str(rows).replace("[", "{").replace("]", "}")
        scope.lines.append(f"static const {self.type(dtype)} {table}[] = {listed};")
        return f"{table}[{phase}]"

    def shuffle_of(self, offset: Expr) -> tuple[list[Expr], LanePattern] | None:
        """The starts of the few whole vectors that hold all lanes of a load, and the lanes' places."""
        found = lane_pattern(offset, self.lane)
        if found is None or self.lane not in offset.axes:
            return None
        if found.greatest - found.least >= (MAX_UNROLLED_EXTENT if found.steps else 1) * self.lanes:
            return None
        # Taps at 2 * i and 2 * i + 1 then read the same two vectors.
        shift = found.least - _constant_term(found.shared) % (found.stride or 1)
        picks = found._replace(by_phase=[[step - shift for step in row] for row in found.by_phase])
        return [found.shared + shift + start for start in range(0, picks.greatest + 1, self.lanes)], picks

    def plan_loads(self, values: Sequence[Expr], is_partial: bool) -> None:
        """Finds the vectors that `values` load and that may reach beyond their array.

        Those close to each other share a window, which is checked once.
        """
        exact, loose = set(), defaultdict(set)
        for read in loads_in(values):
            starts, picks = self.shuffle_of(read.args[0]) or ([], None)
            is_whole = picks is not None and sorted(picks.steps or ()) == list(range(self.lanes))
            if is_whole and not read.is_speculative and not is_partial:
                exact.add((read.array, starts[0]))
            for start in starts:
                loose[read.array, start - _constant_term(start)].add(_constant_term(start))
        self._windows = {}
        for (array, base), offsets in loose.items():
            remaining = sorted(offset for offset in offsets if (array, base + offset) not in exact)
            while remaining:
                near = [offset for offset in remaining if offset - remaining[0] <= 4 * self.lanes]
                window = base + near[0], near[-1] - near[0] + self.lanes
                self._windows |= {(array, base + offset): window for offset in near}
                remaining = remaining[len(near) :]

    @property
    def has_windows(self) -> bool:
        """Whether any planned load still needs a check."""
        return bool(self._windows)

    def take_windows(self, can_check: Callable[[Expr], bool]) -> list[tuple[Array, Expr, int]]:
        """Leaves to the caller the checks of those planned windows whose start it accepts."""
        taken = {key: window for key, window in self._windows.items() if can_check(window[0])}
        self._windows = {key: window for key, window in self._windows.items() if key not in taken}
        return list(dict.fromkeys((array, *window) for (array, _), window in taken.items()))

    def _vector_load(self, scope: Scope, load: Expr) -> str | None:
        if (found := self.shuffle_of(load.args[0])) is None:
            return None
        starts, pattern = found
        picks = pattern.steps
        dtype = "uint8" if load.dtype == "bool" else load.dtype
        if scope.active and pattern.stride == 1 and not load.is_speculative:
            start = self.scalar(scope, starts[0])
            text = f"GC_LOAD_FIRST({self.type(dtype)}, {load.array}, {start}, {scope.active})"
            parts = [self.declare(scope, self.type(dtype), text)]
        else:
            parts = [self._whole(scope, load.array, dtype, start) for start in starts]
        text = parts[0]
        bits = self.type(f"int{8 * item_size(dtype)}")
        if picks is None:
            text = f"GC_PERMUTE({text}, {self._steps(scope, pattern, f'int{8 * item_size(dtype)}')})"
        elif bits == "i32x8" and picks == list(range(picks[0], 16, 2)):
            text = f"GC_EVERY_OTHER({self.type(dtype)}, {parts[0]}, {parts[1]}, {picks[0]})"
        elif picks != list(range(self.lanes)):
            text = self.shuffle(parts, picks)
        return self.as_mask(f"{text} != 0", dtype) if load.dtype == "bool" else text

    def _whole(self, scope: Scope, array: Array, dtype: str, start: Expr) -> str:
        if not scope.find((array, start)):
            if (array, start) in self._windows:
                first, count = self._windows[array, start]
                place = f"{self._window(scope, array, first, count)} + {start - first}"
            else:
                place = f"{array} + {self.scalar(scope, start)}"
            scope.names[array, start] = self.declare(
                scope, self.type(dtype), f"{self.type(dtype)}_load({place})"
            )
        return scope.find((array, start)) or ""

    def _window(self, scope: Scope, array: Array, first: Expr, count: int) -> str:
        if not scope.find((array, first, count)):
            offset, name = self.scalar(scope, first), self.new_name()
            scope.lines.append(f"GC_WINDOW({c_type(array.dtype)}, {name}, {array}, {offset}, {count});")
            if not scope.active:
                # Windows on outer axes hop between many short runs, which the processor does not foresee.
                scope.lines.append(f"GC_PREFETCH({name});")
            scope.names[array, first, count] = name
        return scope.find((array, first, count)) or ""


def _lane_value(text: str, dtype: str) -> str:
    """A scalar as a vector's lane holds it. In a mask, true is all ones."""
    return f"-{text}" if dtype == "bool" else text


def _constant_term(index: Expr) -> int:
    return polynomial.terms(index).get(polynomial.ONE, 0)


def vector_type(dtype: str, lanes: int) -> str:
    """A name such as `f32x8`."""
    return f"{dtype[0]}{8 * item_size(dtype)}x{lanes}"


def declaration(dtype: str, lanes: int) -> str:
    """The line that makes vectors.h define a vector type and its helpers."""
    size, name = item_size(dtype), vector_type(dtype, lanes)
    lines = f"GC_VECTOR({name}, {c_type(dtype)}, {lanes})"
    if dtype.startswith("float"):
        return f"{lines} GC_FLOAT{8 * size}_{size * lanes}({name}, {vector_type(f'int{8 * size}', lanes)})"
    lines += f" GC_INTEGER({name}, {lanes})"
    return f"{lines} GC_MULHI_{size * lanes}({name})" if dtype == "uint32" else lines
