"""Mathematical functions written out in primitives: they vectorise, and give the same bits everywhere."""

from collections.abc import Callable

from graphc.ir.expr import Expr

#: For the name of a call: its value from its operands, or None to leave it to the library.
EXPANSIONS: dict[str, Callable[..., Expr | None]] = {}
