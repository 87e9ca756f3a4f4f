"""Unification of extents that checks have shown to be equal. Loops fuse only if theirs are written alike."""

from collections import defaultdict

from graphc.ir import Expr
from graphc.ir.expr import walk
from graphc.ir.polynomial import ONE, terms
from graphc.ir.scalar import rewrite


class Unifier:
    """Replaces each extent by the simplest one that is known to equal it."""

    def __init__(self, outer: "Unifier | None" = None) -> None:
        self._outer = outer
        self._simpler: dict[Expr, Expr] = {}
        self._holders: dict[Expr, list[Expr]] = defaultdict(list)
        self._memo: dict[Expr, Expr] = {}

    def add(self, a: Expr, b: Expr) -> None:
        """Notes that `a == b`."""
        simple, other = sorted((self.resolve(a), self.resolve(b)), key=_complexity)
        # A slice with an element joined to it has the length `max(0, n - 1) + 1`.
        constant = terms(other).get(ONE, 0)
        for old, new in ((other, simple), (simple, other), (other - constant, simple - constant)):
            if old.op not in ("const", "sum", "product") and old not in walk([new]):
                self._simpler[old] = new
                self._memo.clear()
                for part in walk([*old.args, *new.args]):
                    self._holders[part].append(old)
                # An equation that holds the replaced extent is now written differently, and is still true.
                holders = [h for h in dict.fromkeys(self._holders.pop(old, ())) if h in self._simpler]
                for holder, equal in [(h, self._simpler.pop(h)) for h in holders]:
                    self.add(equal, holder)
                return

    def resolve(self, value: Expr) -> Expr:
        """`value`, which may be any expression, with its extents in their simplest form."""
        if self._outer is not None:
            value = self._outer.resolve(value)
        return rewrite([value], self._memo, self._visit)[0] if self._simpler else value

    def _visit(self, part: Expr) -> Expr:
        simplest = part
        while simplest in self._simpler:
            simplest = self._simpler[simplest]
        return part if simplest is part else self.resolve(simplest)


def _complexity(extent: Expr) -> tuple[int, int]:
    if extent.op == "symbol":
        return 1 + extent.is_signed, extent.number
    return (0, 0) if extent.op == "const" else (3, len(walk([extent])))
