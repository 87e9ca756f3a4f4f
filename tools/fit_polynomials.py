"""Fits the polynomials of the elementary functions, and prints graphc/ir/elementary/coefficients.py.

Run: python tools/fit_polynomials.py > graphc/ir/elementary/coefficients.py
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mpmath import mp, mpf

mp.dps = 60
Function = Callable[[mpf], mpf]


@dataclass
class Fit:
    """`function(x)` is to be `fixed(x) + factor(x) * P(argument(x))` on `interval`."""

    name: str
    formula: str
    function: Function
    fixed: Function
    factor: Function
    argument: Function
    interval: tuple[float, float]
    #: How many coefficients float32 and float64 get. One that gets none is left out.
    lengths: tuple[int, int]

    def equations(self, length: int, count: int) -> tuple[list[list[mpf]], list[mpf]]:
        """The relative error at `count` Chebyshev points, as rows and targets of a linear system."""
        low, high = map(mpf, self.interval)
        points = [(low + high + (high - low) * mp.cospi((k + mpf(0.5)) / count)) / 2 for k in range(count)]
        if low == -high and self.argument(low) == self.argument(high):
            points = points[: count // 2]
        rows = [
            [self.factor(x) * self.argument(x) ** k / self.function(x) for k in range(length)] for x in points
        ]
        return rows, [1 - self.fixed(x) / self.function(x) for x in points]

    def solve(self, dtype: str, length: int) -> list[float]:
        """Least squares. Each coefficient is rounded in turn, and the later ones make up for that."""
        rows, targets = self.equations(length, 80)
        found = []
        for k in range(length):
            best = mp.lu_solve([row[k:] for row in rows], targets)[0]
            found.append(float(np.dtype(dtype).type(best)))
            targets = [target - row[k] * found[k] for row, target in zip(rows, targets)]
        return found

    def error(self, coefficients: list[float]) -> float:
        """The greatest relative error, in exact arithmetic."""
        rows, targets = self.equations(len(coefficients), 1000)
        return float(max(abs(mp.fdot(row, coefficients) - target) for row, target in zip(rows, targets)))


def scaled_erfcx(x: mpf) -> mpf:
    """What ERFCX fits."""
    y = 4 * x / (1 - x)
    return (1 + 2 * y) * mp.exp(y**2) * mp.erfc(y)


FITS = [
    Fit("EXP", "expm1(x) = x + x^2 P(x)", mp.expm1,
        lambda x: x, lambda x: x**2, lambda x: x, (-0.3467, 0.3467), (5, 10)),
    Fit("LOG", "log((1 + x) / (1 - x)) = 2 x + x^3 P(x^2)", lambda x: 2 * mp.atanh(x),
        lambda x: 2 * x, lambda x: x**3, lambda x: x**2, (-0.1716, 0.1716), (3, 7)),
    Fit("LOG_PRECISE", "3 atanh(x) = 3 x + x^3 + x^5 P(x^2)", lambda x: 3 * mp.atanh(x),
        lambda x: 3 * x + x**3, lambda x: x**5, lambda x: x**2, (-0.1716, 0.1716), (3, 7)),
    Fit("SIN", "sin(x) = x + x^3 P(x^2)", mp.sin,
        lambda x: x, lambda x: x**3, lambda x: x**2, (-0.787, 0.787), (3, 6)),
    Fit("COS", "cos(x) = 1 + x^2 P(x^2)", mp.cos,
        lambda x: 1, lambda x: x**2, lambda x: x**2, (-0.787, 0.787), (4, 7)),
    Fit("ERF_NEAR", "erf(x) = x + x P(x^2)", mp.erf,
        lambda x: x, lambda x: x, lambda x: x**2, (-1, 1), (7, 12)),
    Fit("ERF_FAR", "erf(x) = 1 + exp(-x^2) P(x - 1.5)", mp.erf,
        lambda x: 1, lambda x: mp.exp(-(x**2)), lambda x: x - 1.5, (1, 6), (8, 21)),
    Fit("ATAN", "atan(x) = x + x^3 P(x^2)", mp.atan,
        lambda x: x, lambda x: x**3, lambda x: x**2, (-0.5, 0.5), (5, 12)),
    Fit("GAMMALN", "gammaln(2 + x) = x P(x)", lambda x: mp.loggamma(2 + x),
        lambda x: 0, lambda x: x, lambda x: x, (-0.5, 0.5), (0, 19)),
    Fit("ERFCX", "With y = 4 x / (1 - x), (1 + 2 y) erfcx(y) = 1 + x P(x - 0.5)", scaled_erfcx,
        lambda x: 1, lambda x: x, lambda x: x - 0.5, (0, 1), (0, 24)),
]  # fmt: skip


def main() -> None:
    """Prints the module."""
    print('"""Polynomials P, from the constant term up. Written by tools/fit_polynomials.py."""')
    for fit in FITS:
        print(f"\n#: {fit.formula} on {list(fit.interval)}.\n{fit.name} = {{")
        for dtype, length in zip(("float32", "float64"), fit.lengths):
            if not length:
                continue
            found = fit.solve(dtype, length)
            digits = [str(np.dtype(dtype).type(coefficient)) for coefficient in found]
            print(f"    # Relative error {fit.error(found):.1e}.\n    {dtype!r}: (".replace("'", '"'))
            for start in range(0, length, 4):
                print(" " * 8 + ", ".join(digits[start : start + 4]) + ",")
            print("    ),")
        print("}  # fmt: skip")


if __name__ == "__main__":
    main()
