"""The generator Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011)."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from graphc.ir.expr import Expr
from graphc.ir.scalar import primitive

ROUNDS = 10
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def philox(counter: Sequence[Any], key: Sequence[Any], mulhi: Callable[[Any, int], Any]) -> list[Any]:
    """Four random uint32 from the four of `counter` and the two of `key`: expressions, or NumPy arrays."""
    a, b, c, d = counter
    first, second = MULTIPLIERS
    for _ in range(ROUNDS):
        a, b, c, d = mulhi(c, second) ^ (b ^ key[0]), c * second, mulhi(a, first) ^ (d ^ key[1]), a * first
        key = [part + step for part, step in zip(key, KEY_STEPS)]
    return [a, b, c, d]


def philox_word(which: int, *operands: Expr) -> Expr:
    """One of the four words, from the counter followed by the key."""
    return philox(operands[:4], operands[4:], functools.partial(primitive, "mulhi"))[which]
